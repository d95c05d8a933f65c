"""Labels, counters and secrets, against what the runtime and the kernel say."""

from pathlib import Path

import pytest
from harness import runtimes
from harness.exporter import ALL_COLLECTORS, AS_NOBODY, Exporter, scrape
from harness.runtimes import IMAGE, RUNTIME, SECRET
from harness.server import get
from harness.wait import until

USAGE = "container_memory_usage_bytes"
UNNAMED = "cgstat_exporter_unnamed_containers"
SENT = "container_network_transmit_bytes_total"


def names(scraped):
    return {s.labels["id"]: s.labels["name"] for s in scraped.samples(USAGE) if "name" in s.labels}


def bytes_sent(pid):
    rows = (line.split() for line in Path(f"/proc/{pid}/net/dev").read_text().splitlines()[2:])
    return {row[0].rstrip(":"): int(row[9]) for row in rows}


def test_exactly_one_cgroup_is_named_for_each_container(deployment, containers):
    scraped = deployment.scrape()
    assert names(scraped) == {c.cgroup.id: c.name for c in containers.values()}
    assert set(scraped.by("id", USAGE)) - set(names(scraped)) == {
        sample.labels["id"] for sample in scraped.samples(USAGE, image="")
    }
    assert scraped.value(UNNAMED) == 0
    assert scraped.errors() == {}


def test_each_container_is_one_workload(deployment, containers):
    def workload(name):
        if RUNTIME != "cri":
            return name
        return "shop/web-0" if name == "sandbox" else f"shop/web-0/{name}"

    heads = deployment.scrape().samples("cgstat_workload_info")
    keys = ("id", "name", "kind", "workload", "uid")
    assert sorted(tuple(head.labels.get(key) for key in keys) for head in heads) == sorted(
        (c.cgroup.id, c.name, "container", workload(name), None) for name, c in containers.items()
    )


@pytest.mark.runtimes("cri")
def test_kubelet_labels(deployment, containers):
    scraped = deployment.scrape()
    in_pod = scraped.samples(USAGE, namespace="shop", pod="web-0")
    pod = containers["web"].cgroup.id.rpartition("/")[0]
    assert {sample.labels["id"]: sample.labels.get("container") for sample in in_pod} == {
        pod: None,
        containers["sandbox"].cgroup.id: None,
        containers["web"].cgroup.id: "web",
        containers["client"].cgroup.id: "client",
    }


def test_traffic_of_a_container_and_of_the_host(deployment, containers):
    owner = containers["sandbox" if RUNTIME == "cri" else "web"]
    before = bytes_sent(owner.pid)["eth0"]
    scraped = deployment.scrape()
    [sent] = scraped.samples(SENT, name=owner.name)
    assert sent.labels["interface"] == "eth0"
    assert 1 << 20 < before <= sent.value <= bytes_sent(owner.pid)["eth0"]
    reported = {sample.labels["interface"] for sample in scraped.samples(SENT, id="/")}
    assert reported == {n for n in bytes_sent(1) if not n.startswith(("lo", "veth", "docker"))}


@pytest.mark.runtimes("docker", "podman")
def test_stopped_containers(deployment):
    scraped = deployment.scrape()
    assert scraped.by("name", "cgstat_container_exit_code") == {"exited": 3, "oom": 137}
    assert scraped.value("cgstat_container_restarts_total", name="web") == 0


def test_no_secret_leaks(deployment, containers):
    assert SECRET.encode() in Path(f"/proc/{containers['web'].pid}/environ").read_bytes()
    assert deployment.scrape().samples(USAGE, name=containers["web"].name, image=IMAGE)
    page = get(deployment.port, "/").body.decode()
    for output in (deployment.scrape().text, page, deployment.log()):
        assert SECRET not in output
        assert "SECRET_TOKEN" not in output


def test_collectors_that_are_off_by_default(containers):
    with Exporter(*ALL_COLLECTORS, "--log.level=debug") as exporter:
        scraped = exporter.scrape()
        assert scraped.value("container_processes", name=containers["client"].name) == 1
        assert scraped.value("container_sockets", name=containers["web"].name) == 1
        assert scraped.errors() == {}
        assert SECRET not in scraped.text + exporter.log()


def test_the_size_of_a_writable_layer(containers):
    # The pod has no writer, but its web has written the file that it serves.
    name, size = (containers["web"].name, 1 << 20) if RUNTIME == "cri" else ("writer", 4 << 20)
    with Exporter() as exporter:
        layer = until(
            "the writable layer's size",
            lambda: exporter.scrape().value("container_fs_usage_bytes", name=name),
        )
    assert size <= layer < size + (256 << 10)


def test_without_root_only_names_are_lost_and_it_says_so(containers):
    # Sizes are lost too, but their thread says so at a time of its own.
    with Exporter("--no-collector.disk", wrapper=AS_NOBODY) as exporter:
        exporter.scrape()
        log = exporter.log()
        scraped = exporter.scrape()
        assert exporter.log() == log
    assert {c.cgroup.id for c in containers.values()} <= set(scraped.by("id", USAGE))
    assert scraped.value(UNNAMED) == len(containers)
    assert "permission" in log.lower()


@pytest.mark.runtimes("docker")
def test_with_the_mounts_of_a_cadvisor_deployment(image, containers):
    mounts = ["/:/rootfs", "/var/run:/var/run", "/sys:/sys", "/var/lib/docker:/var/lib/docker"]
    with runtimes.exporter_container("drop-in", image, mounts) as port:
        scraped = scrape(port)
    assert set(names(scraped).values()) == {*containers, "drop-in"}
    assert scraped.value(SENT, name="web") > 1 << 20
    assert scraped.errors() == {}
