"""The status page and `--top` name each culprit with its cause, and nobody else."""

import html
import re
import subprocess
import time
from dataclasses import dataclass
from unittest.mock import ANY

import pytest
from harness.cgroups import MIB, ROOT
from harness.exporter import PATIENT, binary
from harness.incidents import FILLED, reason_of_kill
from harness.runtimes import DOCKER_HOST, IMAGE, cli, inspect, unix_time
from harness.server import get
from harness.terminal import Terminal
from harness.wait import eventually

TOP = ("--top", DOCKER_HOST, "--disk.cpu-percent=2")
# Each with a pattern for its evidence.
LASTING = {
    ("spike-die", "OOM kill"): "and is down",
    ("spike-child", "OOM kill"): "it lives on; limit 100 MiB",
    ("spike-restart", "OOM kill"): "killed.*; limit 100 MiB",
    ("crashloop", "crash loop"): r"\d+ restarts in .*; exit code 7,",
    ("unhealthy", "unhealthy"): "fails its health check",
    ("paused", "paused"): "frozen",
    ("killed", "killed"): r"exit code 137 \(signal 9\)",
    ("bad-cmd", "failed start"): "code 127",
    ("throttled", "throttled"): r"quota of 0\.05 cores",
    ("starved", "starved"): "not for a quota; hog uses most",
}
FILLERS = [
    ("fill-volume", "volume data"),
    ("fill-stopped (exited)", "writable layer"),
    ("fill-layer", "writable layer"),
    ("fill-log", "log"),
]


@dataclass
class View:
    """Findings by name and cause; states by name, in the table's order; MiB by who and what."""

    findings: dict
    states: dict
    disk: dict


def read_page(exporter):
    page = get(exporter.port, "/", PATIENT).body.decode()
    findings = re.findall(r"<b>(.*)</b> <bdi>(.*)</bdi> <span>(.*)</span>", page)
    disk = re.findall(r"<tr><td>(.*?)<td>(.*?)<td>([\d.]+) MiB", page)
    return View(
        {(name, cause): html.unescape(evidence) for cause, name, evidence in findings},
        dict(re.findall(r'<td title=".*?">(.*?)<.*?<td>([a-z]+)<', page)),
        {(who, what): float(size) for who, what, size in disk},
    )


def read_text(text, states):
    # The disk's lines begin with a number, and the table's have no colon before a space.
    findings = re.findall(r"^ *([a-zA-Z]+(?: [a-z]+)?) +(\S+): (.*)", text, re.MULTILINE)
    disk = re.findall(r"^ +([\d.]+) MiB  (.*): (.*)", text, re.MULTILINE)
    notes = ("Missing", "Not")
    return View(
        {(name, cause): why for cause, name, why in findings if cause not in notes},
        states,
        {(who, what): float(size) for size, who, what in disk},
    )


def read_top(top):
    states = dict(re.findall(r"^(\S+) +container +(\w+)", top.wait_for("KIND"), re.MULTILINE))
    top.press("a")
    text = top.wait_for("scroll")
    top.press("d")
    text += top.wait_for("Most disk space")
    top.press("d")
    top.wait_for("KIND")
    return read_text(text, states)


def repeat_deaths(incidents):
    for name in ("spike-die", "spike-child"):
        incidents.run_out_of_memory(name)
    cli("start", "killed")
    cli("kill", "killed")
    cli("rm", "bad-cmd")
    with pytest.raises(subprocess.CalledProcessError):
        cli("run", "--name=bad-cmd", "--network=none", IMAGE, "/nope")


@pytest.fixture(scope="module")
def top(incidents):
    # Beside the hog, Docker would take three times as long, and might miss a kill.
    freeze = (ROOT / "docker" / inspect("hog")["hog"]["Id"]).file("cgroup.freeze")
    freeze.write_text("1")
    # Deaths are news for a quarter of an hour, which the other tests may have used up.
    if time.time() - unix_time(inspect("bad-cmd")["bad-cmd"]["Created"]) > 7 * 60:
        repeat_deaths(incidents)
    with Terminal([binary(), *TOP], columns=160, lines=60) as terminal:
        terminal.wait_for("hog")
        # Docker forgets this kill as it restarts the container, so `--top` has to see it happen.
        incidents.run_out_of_memory("spike-restart")
        freeze.write_text("0")
        yield terminal


@pytest.fixture(params=["page", "top"])
def look(request, exporter, top):
    return lambda: read_page(exporter) if request.param == "page" else read_top(top)


def assert_findings(view, expected):
    # What is no container is held to a third of the CPU, and so it does starve at times.
    found = view.findings.keys() - {("/daemons", "starved"), ("spike-near", "near limit")}
    # Docker does not always note an OOM kill. Its own account, SIGKILL, then stands beside ours.
    for name, cause in [("spike-restart", "restarted"), ("spike-die", "killed")]:
        if "(signal 9)" in view.findings.get((name, cause), "") and reason_of_kill(name) is ANY:
            found.remove((name, cause))
    wrong = {key: view.findings.get(key) for key in found ^ expected.keys()}
    assert not wrong, str(wrong)
    for key, evidence in expected.items():
        assert re.search(evidence, view.findings[key]), key


def test_each_incident_is_found_and_no_innocent_is_blamed(look):
    eventually(lambda: assert_findings(look(), LASTING))


def test_a_spike_that_is_over_is_found(incidents, exporter, top):
    def check():
        for view in (read_page(exporter), read_top(top)):
            evidence = view.findings.get(("spike-near", "near limit"), "")
            assert re.fullmatch(r"peaked at (8[89]|9\d)% of its 100 MiB; 3\d% now", evidence)

    incidents.spike()
    eventually(check)


def test_the_hog_comes_first_and_what_cannot_run_comes_last(look):
    def check():
        states = look().states
        states.pop("/daemons", None)
        assert next(iter(states)) == "hog"
        states.pop("crashloop")
        assert list(states.values())[-7:] == ["paused", *["exited"] * 4, "created", "created"]
        assert (states["unhealthy"], states["never-started"]) == ("unhealthy", "created")

    eventually(check)


def test_those_who_fill_the_disk_are_named(look):
    def check():
        large = {key: size for key, size in look().disk.items() if size > 2}
        assert list(large) == FILLERS
        for (who, _), size in large.items():
            assert size == pytest.approx(FILLED[who.split()[0]] / MIB, abs=1)

    eventually(check)


@pytest.mark.usefixtures("top")
def test_one_plain_table_finds_what_has_left_a_trace():
    # Docker forgets why a container died once it runs again, and its cgroup is a new one.
    expected = {key: evidence for key, evidence in LASTING.items() if key[0] != "spike-restart"}
    expected["spike-restart", "restarted"] = "with a code that was not seen"
    expected["spike-child", "OOM kill"] = "killed"

    def check():
        text = subprocess.check_output([binary(), *TOP], text=True)
        assert_findings(read_text(text, {}), expected)

    eventually(check)
