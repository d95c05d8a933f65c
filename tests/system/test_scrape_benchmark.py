"""The scrape benchmark refuses work left undone, and reports what it measured."""

import gzip
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness.exporter import REPOSITORY

sys.path.append(str(REPOSITORY / "benches/scrape"))

import launch
import plan
import programs
import trees
from audit import CPU, MEMORY, PEAKS, WorkUndone, audit

DOCKER = plan.PARTS["docker"]
ENTRANTS = {
    "default": plan.exporter(Path("ours"), "default"),
    "peaks": plan.exporter(Path("ours"), "peaks"),
    **plan.cadvisors(Path("cadvisor"), DOCKER),
    "peer": plan.peer("peer=program {port}")[1],
}


def docker_host() -> trees.Host:
    return trees.Host("/docker", {"/docker/a1": "web", "/docker/b2": "db"}, ["/"], is_busy=True)


def scrape(cpu: int) -> str:
    labels = ['id="/"', 'id="/docker/a1",name="web"', 'id="/docker/b2",name="db"']
    families = {name: [f"{{{it}}} {cpu}" for it in labels] for name in (MEMORY, CPU, *PEAKS)}
    families["cgstat_exporter_errors_total"] = ['{kind="read"} 0']
    families["cgstat_exporter_degraded"] = ['{reason="watches"} 0']
    return "".join(
        f"# TYPE {name} gauge\n" + "".join(f"{name}{it}\n" for it in samples)
        for name, samples in families.items()
    )


def audit_of(name: str, last: str, host: trees.Host | None = None) -> plan.Figures:
    bodies = (gzip.compress(text.encode()) for text in (scrape(cpu=1), last))
    return audit(ENTRANTS[name], host or docker_host(), *bodies)


@pytest.mark.parametrize("name", ENTRANTS)
def test_a_complete_scrape_is_counted(name: str) -> None:
    assert audit_of(name, scrape(cpu=2))["series"] == 14


@pytest.mark.parametrize(
    ("name", "right", "wrong", "complaint"),
    [
        *((name, "/docker/b2", "/elsewhere", "unreported.*b2") for name in ENTRANTS),
        ("default", 'id="/"', 'id="/elsewhere"', "unreported"),
        ("cadvisor", 'id="/"', 'id="/elsewhere"', "unreported"),
        ("default", ',name="db"', "", "unnamed.*b2"),
        ("cadvisor-tuned", 'name="db"', 'name="b2"', "unnamed.*b2"),
        ("default", '"read"} 0', '"read"} 1', "errors.*read"),
        ("default", '"watches"} 0', '"watches"} 1', "degraded.*watches"),
        ("default", '"db"} 2', '"db"} 1', "stale.*b2"),
        ("peaks", PEAKS[1], "other", f"without {PEAKS[1]}"),
    ],
)
def test_work_left_undone_is_refused(name: str, right: str, wrong: str, complaint: str) -> None:
    with pytest.raises(WorkUndone, match=complaint):
        audit_of(name, scrape(cpu=2).replace(right, wrong))


def test_only_cadvisor_may_lack_a_new_cgroup() -> None:
    host = trees.Host("/docker", {"/docker/a1": ""}, ["/"], False, replace=lambda _: "/docker/new")
    assert host.churn() == [("/docker/a1", "/docker/new")]
    audit_of("cadvisor", scrape(cpu=2), host)
    with pytest.raises(WorkUndone, match="unreported.*new"):
        audit_of("default", scrape(cpu=2), host)


def test_churn_replaces_two_in_a_hundred() -> None:
    before = {f"/{index}": "" for index in range(400)}
    host = trees.Host("/", dict(before), ["/pod"] * 100, False, replace=lambda old: f"{old}-next")
    host.churn()
    assert len(before.keys() - host.workloads.keys()) == 10
    assert len(host.workloads) == 400


def test_the_floor_reads_whole_files_and_follows_churn(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(trees, "FILES", {tmp_path: ["cpu.stat", "absent"]})
    for name, size in {"old": 10, "new": 5000}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "cpu.stat").write_bytes(bytes(size))
    host = trees.Host("/", {"/old": ""}, [], False, replace=lambda _: "/new")
    entrant = plan.Entrant("floor", launch.build_floor(tmp_path))
    with programs.start(entrant, host) as floor:
        assert floor.scrape() == b"1 10\n"
        floor.notice(host.churn())
        answer = floor.scrape()
    assert answer == b"1 5000\n"
    assert audit(entrant, host, b"", answer) == {"held_files": 1}
    with pytest.raises(WorkUndone, match="1 of 2 files"):
        audit(entrant, replace(host, others=["/old"]), b"", answer)


def run(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    command = [REPOSITORY / "benches/scrape/run", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_report_is_made_from_the_parts_that_are_there(tmp_path: Path) -> None:
    def figures(cpu: float, series: float, size: float, rss: float) -> plan.Figures:
        fixed = {"scrapes": 8, "latency_ms": 1, "kernel_mib": 2}
        return {"cpu_ms": cpu, "series": series, "bytes": size, "peak_rss_mib": rss, **fixed}

    ours = {"default": figures(8, 100, 3000, 8), "lean": figures(4, 25, 900, 7)}
    others = {"cadvisor-tuned": figures(280, 50, 1000, 48), "<peer>": figures(16, 1, 1, 1)}
    launch.Outcome(plan.PARTS["native"], "6.1", 1, ours).save(tmp_path / "native.json")
    launch.Outcome(DOCKER, "6.12", 1, ours | others).save(tmp_path / "docker.json")
    assert run("report", "--out", tmp_path).returncode == 0

    tables = (tmp_path / "tables.md").read_text()
    for row in (
        "|  | 30 Docker containers | Native: 1,000 empty cgroups |",
        "| CPU: tuned cAdvisor ÷ cgstat | 35.0 |  |",
        "| CPU: <peer> ÷ cgstat | 2.00 |  |",
        "| Series: lean cgstat ÷ cgstat | 0.25 | 0.25 |",
        "| Compressed bytes per series: cgstat ÷ tuned cAdvisor | 1.50 |  |",
        "| RSS plus kernel memory: cgstat ÷ tuned cAdvisor | 0.20 |  |",
    ):
        assert row in tables.splitlines()
    assert "only reading" not in tables.lower()
    texts = [element.text for element in ElementTree.parse(tmp_path / "scrape-cpu.svg").getroot()]
    assert texts.index("30 Docker containers") < texts.index("1,000 empty cgroups")
    assert "280 M (35×)" in texts


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["busy"], "no such part"),
        (["--programs=defaults"], "no such program"),
        (["--programs=cadvisor-tuned"], "only with --cadvisor"),
        (["--peer=other=/bin/true"], "needs {port}"),
        (["--peer=floor=/bin/true {port}"], "a name of its own"),
        (["--cadvisor=/nonexistent"], "no such file"),
        (["--periods=0"], "at least 1"),
    ],
)
def test_bad_arguments_are_refused(tmp_path: Path, arguments: list[str], complaint: str) -> None:
    result = run("report", "--out", tmp_path, *arguments)
    assert result.returncode == 2
    assert complaint in result.stderr
