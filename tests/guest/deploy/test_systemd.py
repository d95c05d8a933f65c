"""deploy/systemd under a real systemd, whose confinement must cost no metric."""

import shutil
import subprocess
from pathlib import Path

import pytest
from harness.cgroups import BUSYBOX, Cgroup
from harness.exporter import ALL_COLLECTORS, Exporter, scrape
from harness.prometheus import Prometheus, job
from harness.wait import eventually, until

PORT = 8080
SERVICE, SOCKET = "cgstat-exporter.service", "cgstat-exporter.socket"
UNITS = Path("/etc/systemd/system")
LOG = Path("/tmp/exporter.log")


def systemctl(*arguments):
    return subprocess.check_output(["systemctl", *arguments], text=True).strip()


@pytest.fixture(scope="module", autouse=True)
def installed(static_exporter):
    subprocess.run(["mount", "-t", "tmpfs", "bin", "/usr/local/bin"], check=True)
    shutil.copy(static_exporter, "/usr/local/bin")
    shutil.copytree("deploy/systemd", UNITS, dirs_exist_ok=True)
    Path("/etc/default").mkdir(exist_ok=True)
    Path("/etc/default/cgstat-exporter").write_text(f"ARGS={' '.join(ALL_COLLECTORS)}\n")
    # The guest has no journal.
    (UNITS / f"{SERVICE}.d").mkdir()
    (UNITS / f"{SERVICE}.d/log.conf").write_text(f"[Service]\nStandardOutput=append:{LOG}\n")
    systemctl("daemon-reload")
    systemctl("start", SOCKET)
    yield
    systemctl("stop", SOCKET, SERVICE)
    print(LOG.read_text())


def test_a_scrape_starts_the_service_confined():
    systemctl("stop", SERVICE)
    assert scrape(PORT).value("cgstat_exporter_watches") > 0
    process = Path("/proc", systemctl("show", "--value", "--property=MainPID", SERVICE))
    status = dict(line.split(":\t", 1) for line in (process / "status").read_text().splitlines())
    assert "0" not in status["Uid"].split()
    assert (int(status["CapEff"], 16), status["Seccomp"]) == (1 << 2, "2")
    assert (process / "ns/net").readlink() != Path("/proc/1/ns/net").readlink()
    [limits] = [line for line in (process / "limits").read_text().splitlines() if "files" in line]
    assert limits.split()[3] == limits.split()[4], "the soft limit was not raised"


def test_the_service_has_the_series_that_root_has():
    def series(metrics):
        return {
            (family, *sorted(sample.labels.items()))
            for family, samples in metrics.families.items()
            for sample in samples
            # A socket's owner shows only to who may trace the process.
            if family != "container_sockets"
        }

    def check():
        confined = scrape(PORT)
        assert confined.samples("container_network_receive_bytes_total", name="web")
        assert confined.samples("container_fs_usage_bytes", name="writer")
        assert series(confined) == series(unconfined.scrape())
        assert confined.errors() == {}

    with Exporter(*ALL_COLLECTORS, "--collector.peaks") as unconfined:
        eventually(check)


def test_the_dashboard_is_filled_by_services(check_dashboard):
    def service(name, *properties):
        options = [f"--property={setting}" for setting in ("OOMPolicy=continue", *properties)]
        sleep = [BUSYBOX, "sleep", "86400"]
        subprocess.run(["systemd-run", f"--unit={name}", *options, *sleep], check=True)
        return name, Cgroup(f"/system.slice/{name}")

    with Prometheus(job("cgstat", PORT), interval=4) as prometheus:
        check_dashboard(
            prometheus.port,
            busy=service("busy.service", "MemoryMax=64M", "CPUQuota=50%", "IOAccounting=yes"),
            victim=service("victim.service"),
            end=lambda: systemctl("stop", "victim.service"),
            networked="web",
        )


def test_a_reload_reaches_the_service_and_does_not_restart_it():
    scrape(PORT)
    before = systemctl("show", "--value", "--property=MainPID", SERVICE)
    systemctl("reload", SERVICE)
    until("the reload is logged", lambda: "SIGHUP" in LOG.read_text())
    assert systemctl("show", "--value", "--property=MainPID", SERVICE) == before


def test_the_service_stops_cleanly():
    scrape(PORT)
    systemctl("stop", SERVICE)
    assert systemctl("show", "--value", "--property=Result", SERVICE) == "success"
