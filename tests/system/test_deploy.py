"""The dashboard, units and Compose file, judged by their tools. tests/guest/deploy runs them."""

import json
import os
import re
from pathlib import Path

import pytest
import yaml
from harness.command import run
from harness.exporter import FIXTURES, REPOSITORY, Exporter, binary, scrape
from harness.server import LOOPBACK, Server, free_port
from harness.wait import eventually, until

DEPLOY = REPOSITORY / "deploy"
SERVICE = DEPLOY / "systemd/cgstat-exporter.service"


def test_the_dashboard_is_current():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    python = cache / "cgstat-ci/venv/bin/python"
    if not python.exists():
        pytest.skip("Grafana's SDK is not installed; .ci/steps/10-install does that")
    generated = run(python, DEPLOY / "grafana/generate-dashboard").stdout
    assert generated == (DEPLOY / "grafana/dashboards/cgstat.json").read_text()


def shipped_flags():
    compose = yaml.safe_load((DEPLOY / "compose.yaml").read_text())
    daemon_set = yaml.safe_load((DEPLOY / "kubernetes/exporter/daemonset.yaml").read_text())
    [unit] = re.findall(
        r"(?m)^ExecStart=\S+ --web.systemd-socket (.*) \$ARGS$", SERVICE.read_text()
    )
    return {
        "compose": compose["services"]["exporter"]["entrypoint"][1:],
        "systemd": unit.split(),
        "kubernetes": daemon_set["spec"]["template"]["spec"]["containers"][0]["args"],
    }


@pytest.mark.parametrize("deployment", ["compose", "systemd", "kubernetes"])
def test_a_deployment_has_peaks_unless_its_user_turns_them_off(deployment):
    flags = [f"--path.rootfs={FIXTURES}/docker-v2/root", *shipped_flags()[deployment]]
    family = "cgstat_memory_unreclaimable_peak_bytes"
    with Exporter(*flags) as shipped, Exporter(*flags, "--no-collector.peaks") as overridden:
        overridden.scrape()
        until("a peak", lambda: shipped.scrape().value(family, name="web"))
        assert not overridden.scrape().samples(family)


def test_systemd_has_no_complaint_about_the_units(tmp_path):
    for unit in SERVICE.parent.iterdir():
        text = unit.read_text().replace("/usr/local/bin", str(binary().parent))
        (tmp_path / unit.name).write_text(text)
    result = run("systemd-analyze", "verify", *tmp_path.iterdir())
    # It also judges the host's own units, which ours depend on.
    assert "cgstat" not in result.stdout + result.stderr


def test_the_service_is_confined():
    # The scale runs from 0 to 100.
    run("systemd-analyze", "security", "--offline=true", "--threshold=15", SERVICE)


def test_the_mounts_of_the_compose_file_give_every_size(tmp_path):
    """Lays out a host, and copies from it only what the file mounts."""
    host, seen, container = tmp_path / "host", tmp_path / "seen", "ab" * 32
    layer = "var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/7/fs"
    record = {"Name": "/web", "Driver": "overlayfs", "State": {"Running": True, "Pid": 5}}
    for path, text in {
        "etc/passwd": "",
        "sys/fs/cgroup/cgroup.controllers": "cpu io memory pids",
        f"sys/fs/cgroup/docker/{container}/cgroup.controllers": "",
        "proc/5/cgroup": f"0::/docker/{container}",
        "proc/5/mountinfo": f"2 1 0:9 / / rw - overlay overlay upperdir=/{layer}",
        f"{layer}/file": "written",
        f"srv/docker/containers/{container}/config.v2.json": json.dumps(record),
        f"srv/docker/containers/{container}/{container}-json.log": "logged",
        "srv/docker/volumes/data/_data/file": "kept",
    }.items():
        (host / path).parent.mkdir(parents=True, exist_ok=True)
        (host / path).write_text(text)
    service = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["exporter"]
    assert service["cap_add"] == ["DAC_READ_SEARCH"]
    variables = {"DOCKER_DATA_ROOT": "/srv/docker"}
    for mount in service["volumes"]:
        expanded = re.sub(r"\${(\w+):-(.*?)}", lambda it: variables.get(*it.groups()), mount)
        source, target, options = expanded.split(":")
        assert options == ("ro,rslave" if source == "/srv/docker" else "ro")
        Path(f"{seen}{target}").parent.mkdir(parents=True, exist_ok=True)
        run("cp", "-r", f"{host}{source}", f"{seen}{target}")

    def check():
        metrics = exporter.scrape()
        assert metrics.value("container_fs_usage_bytes", name="web")
        assert metrics.value("cgstat_container_log_bytes", name="web") == len("logged")
        assert metrics.value("cgstat_volume_usage_bytes", volume="data")
        assert "sizes" not in metrics.missing()

    with Exporter(f"--path.rootfs={seen}/rootfs") as exporter:
        eventually(check)


def test_a_connection_activates_the_exporter():
    port = free_port()
    activate = ["systemd-socket-activate", f"--listen={LOOPBACK}:{port}"]
    with Server([*activate, binary(), "--web.systemd-socket"], port) as exporter:
        assert scrape(port).value("cgstat_exporter_cgroups") > 0
        assert exporter.stop() == 0
