"""Layers, logs and volumes, against `ps --size`, `inspect` and `du`."""

import json
from pathlib import Path

import pytest
from harness import runtimes
from harness.cgroups import MIB
from harness.exporter import Exporter, scrape
from harness.runtimes import RUNTIME, cli, inspect
from harness.wait import eventually
from harness.workloads import output

USAGE = "container_fs_usage_bytes"
LOGS = "cgstat_container_log_bytes"
VOLUMES = "cgstat_volume_usage_bytes"
# The runtimes add up lengths and the exporter blocks, of which each folder and small file has one.
SLACK = 128 << 10


def du(path):
    return int(output("du", "-sxB1", path).split()[0])


def log_bytes(report):
    log = Path(report.get("LogPath") or report["HostConfig"]["LogConfig"]["Path"])
    return sum(path.stat().st_size for path in log.parent.glob(f"{log.name}*"))


@pytest.fixture(scope="module")
def check_sizes():
    """Compares a scrape with what the runtime says of a running and a stopped container."""
    reports = inspect("web", "failed")
    layers = {name: runtimes.layer_bytes(name) for name in reports}
    logs = {name: log_bytes(report) for name, report in reports.items()}
    # Podman 5 counts the log as part of the size.
    if RUNTIME == "podman" and int(cli("version", "--format={{.Version}}").split(".")[0]) >= 5:
        layers = {name: size - logs[name] for name, size in layers.items()}
    assert layers["web"] >= 2 * MIB and layers["failed"] >= 4 * MIB and logs["web"] > 2 * MIB
    folders = json.loads(cli("volume", "inspect", "data", "unused"))
    volumes = {volume["Name"]: du(volume["Mountpoint"]) for volume in folders}
    assert volumes["data"] > 3 * MIB

    def check(scraped):
        for name in reports:
            assert scraped.value(LOGS, name=name) == logs[name]
            expected = pytest.approx(layers[name] + logs[name], abs=SLACK)
            assert scraped.value(USAGE, name=name) == expected
            assert scraped.value("cgstat_container_disk_age_seconds", name=name) is not None
        assert scraped.by("volume", VOLUMES) == volumes
        [mount] = scraped.samples("cgstat_container_volume_info")
        assert (mount.labels["name"], mount.labels["volume"]) == ("web", "data")

    return check


def test_a_new_exporter_has_each_size_within_a_minute(check_sizes):
    with Exporter() as exporter:
        eventually(lambda: check_sizes(exporter.scrape()), timeout=60)


def test_sizes_follow_containers_that_came_later(exporter, check_sizes):
    eventually(lambda: check_sizes(exporter.scrape()), timeout=600)


@pytest.mark.runtimes("docker")
@pytest.mark.parametrize("rootfs", [["/:/rootfs"], []], ids=["with-rootfs", "without-rootfs"])
def test_the_mounts_of_a_cadvisor_deployment_give_names_and_states(rootfs, check_sizes, image):
    root = cli("info", "--format={{.DockerRootDir}}")
    mounts = [*rootfs, "/var/run:/var/run", "/sys:/sys", f"{root}:/var/lib/docker"]
    with runtimes.exporter_container("drop-in", image, mounts, "--cap-add=DAC_READ_SEARCH") as port:

        def check():
            scraped = scrape(port)
            assert scraped.by("name", "cgstat_container_state").keys() == inspect().keys()
            assert scraped.samples("container_last_seen", name="web")
            assert scraped.errors() == {}
            if rootfs:
                check_sizes(scraped)
            else:
                assert "traffic" in scraped.missing()

        eventually(check)


@pytest.fixture(scope="module")
def image():
    return runtimes.import_exporter_image()
