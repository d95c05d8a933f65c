"""Containers that Docker's command line did not start: those of `ctr`, and Swarm's tasks."""

import subprocess

import pytest
from harness.cgroups import MIB
from harness.exporter import Exporter
from harness.runtimes import IMAGE, cli, inspect, layer_bytes
from harness.wait import eventually, until
from harness.workloads import heads, output

pytestmark = pytest.mark.runtimes("docker")
USAGE = "container_memory_usage_bytes"


@pytest.fixture(scope="module")
def ctr():
    cli("save", IMAGE, "--output=/disk/image.tar")
    output("ctr", "--namespace=shop", "image", "import", "/disk/image.tar")
    return ["ctr", "--namespace=shop", "run", "--null-io", f"--memory-limit={32 * MIB}"]


def test_a_container_of_ctr_has_its_name_image_labels_and_size(exporter, ctr):
    script = "dd if=/dev/zero of=/big bs=1M count=5 conv=fsync; exec sleep 86400"
    output(*ctr, "--detach", "--label=team=cache", IMAGE, "redis", "/bin/sh", "-c", script)
    labels = {"id": "/shop/redis", "name": "redis", "image": IMAGE, "container_label_team": "cache"}
    scrape = exporter.scrape()
    assert scrape.value("container_spec_memory_limit_bytes", **labels) == 32 * MIB
    assert heads(scrape)["/shop/redis"]["workload"] == "redis"
    assert scrape.value("cgstat_exporter_unnamed_containers") == 0

    def check():
        size = only_containers.scrape().value("container_fs_usage_bytes", **labels)
        assert size == pytest.approx(5 * MIB, abs=128 << 10)

    with Exporter("-docker_only") as only_containers:
        eventually(check)


def test_the_kill_of_a_removed_container_of_ctr_keeps_its_name(exporter, ctr):
    hog = "sleep 1; exec dd if=/dev/zero of=/dev/null bs=64M count=1"
    with Exporter() as unscraped:
        unscraped.scrape()
        assert subprocess.call([*ctr, "--rm", IMAGE, "doomed", "/bin/sh", "-c", hog]) == 137
        assert unscraped.scrape().value("cgstat_exited_oom_kills", name="doomed", image=IMAGE) == 1


def test_a_task_of_swarm_has_its_name_state_health_and_size(exporter):
    cli("swarm", "init", "--advertise-addr=127.0.0.1", "--listen-addr=127.0.0.1:2377")
    options = [
        "--detach",
        "--no-resolve-image",
        "--container-label=com.docker.stack.namespace=shop",
    ]
    check = ["--health-cmd=true", "--health-interval=10s", "--health-timeout=5m"]
    script = "dd if=/dev/zero of=/big bs=1M count=6 conv=fsync; exec sleep 86400"
    cli("service", "create", "--name=api", *options, *check, IMAGE, "sh", "-c", script)
    task = until(
        "the task", lambda: cli("ps", "-q", "--filter=name=api", "--filter=health=healthy")
    )
    [name] = inspect(task)
    labels = {"name": name, "container_label_com_docker_swarm_service_name": "api"}

    def check_task():
        scrape = exporter.scrape()
        assert scrape.samples(USAGE, **labels)
        assert scrape.value("cgstat_container_state", state="running", **labels) == 1
        assert scrape.value("container_health_state", **labels) == 1
        size = latecomer.scrape().value("container_fs_usage_bytes", **labels)
        assert size == pytest.approx(layer_bytes(name), abs=128 << 10)

    with Exporter() as latecomer:
        eventually(check_task)
