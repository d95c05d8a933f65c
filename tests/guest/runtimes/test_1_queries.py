"""The queries of common dashboards and alerts, answered by a real Prometheus.

Expected values come from the runtime and the kernel. The files are numbered because the later
ones change containers that Prometheus would still remember here.
"""

import os
import subprocess

import pytest
from harness.cgroups import MIB
from harness.runtimes import IMAGE, RUNTIME
from harness.wait import eventually

KUBERNETES = RUNTIME == "cri"
WEB_ADDRESS = "172.31.0.2" if KUBERNETES else "172.30.0.10"


@pytest.fixture(scope="module", autouse=True)
def busy_web(containers, deployments, lean):
    """While Prometheus watches, web serves, writes, is OOM-killed, fills up and is throttled."""
    web = containers["web"].cgroup
    write = "/usr/bin/dd if=/dev/zero of=/disk/web bs=64k count=4 oflag=direct"
    assert web.start(write).wait() == 0
    for deployment in (*deployments.values(), lean):
        deployment.prometheus.wait_for_scrapes("cgstat", 1)
    subprocess.run(["curl", "-fso", "/dev/null", f"http://{WEB_ADDRESS}/blob"], check=True)
    assert web.start(write).wait() == 0
    web.run_out_of_memory()
    assert web.start(f"fallocate -l {54 * MIB} /dev/shm/web").wait() == 0
    spinner = web.start("while :; do :; done")
    web.configure({"cpu.max": "2000 100000"}, {"cpu.cfs_quota_us": 2000})
    yield
    web.configure({"cpu.max": "50000 100000"}, {"cpu.cfs_quota_us": 50000})
    spinner.kill()
    spinner.wait()
    os.remove("/dev/shm/web")


class Between:
    def __init__(self, low, high=float("inf")):
        self.low, self.high = low, high

    def __eq__(self, value):
        return self.low <= value <= self.high

    def __repr__(self):
        return f"{self.low}..{self.high}"


ANY = Between(0)
POSITIVE = Between(1e-9)


@pytest.fixture
def expect(deployment, lean):
    """Waits until a query gives exactly the expected series, keyed by the values of some labels.

    It has to under the lean preset too.
    """

    def expect(promql, expected, by=""):
        def check():
            for asked in (deployment, lean):
                result = asked.prometheus.query(promql)
                keys = ["/".join(s.labels.get(name, "") for name in by.split()) for s in result]
                assert len(set(keys)) == len(keys)
                assert dict(zip(keys, (s.value for s in result), strict=True)) == expected

        eventually(check)

    return expect


def for_the_pod(value, key="shop/web-0"):
    return {key: value} if KUBERNETES else {}


def test_cpu_per_container(expect, containers):
    query = 'sum by (name) (rate(container_cpu_usage_seconds_total{name!=""}[5m]))'
    expected = {container.name: Between(0, 1) for container in containers.values()}
    expect(query, expected | {containers["web"].name: Between(1e-9, 0.6)}, by="name")


def test_cpu_per_pod_with_its_node(expect):
    query = """sum by (namespace,pod) (rate(container_cpu_usage_seconds_total{image!=""}[5m]))
        * on (namespace,pod) group_left (node) kube_pod_info"""
    expect(query, for_the_pod(POSITIVE, "shop/web-0/guest"), by="namespace pod node")


def test_cpu_against_quota(expect, containers):
    query = """sum by (id) (rate(container_cpu_usage_seconds_total[5m]))
        / sum by (id) (container_spec_cpu_quota / container_spec_cpu_period)"""
    expect(query, {containers["web"].cgroup.id: Between(0.01, 25)}, by="id")


def test_throttled_fraction(expect, containers):
    query = """rate(container_cpu_cfs_throttled_periods_total[5m])
        / rate(container_cpu_cfs_periods_total[5m]) > 0.25"""
    expect(query, {containers["web"].name: Between(0.25, 1)}, by="name")


def test_memory_against_limit(expect, containers):
    query = "container_memory_working_set_bytes / (container_spec_memory_limit_bytes > 0) > 0.8"
    expect(query, {containers["web"].name: Between(54 / 64, 1)}, by="name")


def test_memory_per_namespace(expect, containers):
    query = 'sum by (namespace) (container_memory_rss{container!=""})'
    stats = [containers[name].cgroup.counters("memory.stat") for name in ("web", "client")]
    anon = sum(stat["anon"] for stat in stats)
    expect(query, for_the_pod(pytest.approx(anon, rel=0.2), "shop"), by="namespace")


def test_share_of_memory(expect, containers):
    query = 'sum(container_memory_usage_bytes{image!=""}) / sum(machine_memory_bytes)'
    used = sum(int(c.cgroup.file("memory.current").read_text()) for c in containers.values())
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    expect(query, {"": pytest.approx(used / total, rel=0.25)})


def test_share_of_cpu(expect):
    query = 'sum(rate(container_cpu_user_seconds_total{image!=""}[5m])) / sum(machine_cpu_cores)'
    expect(query, {"": Between(1e-9, 1)})


def test_traffic_per_container(expect, containers):
    query = 'sum by (name) (rate(container_network_receive_bytes_total{name!=""}[5m]))'
    if KUBERNETES:
        expected = {containers["sandbox"].name: POSITIVE}
    else:
        # As with cAdvisor, a borrowed namespace is repeated for Docker and not for Podman.
        borrowers = {"sidecar", "member"} if RUNTIME == "podman" else set()
        expected = dict.fromkeys(containers.keys() - borrowers, ANY) | {"web": POSITIVE}
    expect(query, expected, by="name")


def test_traffic_per_pod(expect):
    query = """sum by (namespace,pod) (rate(container_network_transmit_bytes_total[5m]))
        and on (namespace,pod) kube_pod_info{host_network="false"}"""
    expect(query, for_the_pod(POSITIVE), by="namespace pod")
    # The pod has sent its 1 MiB file twice through eth0, and once more through loopback.
    sent = 'sum by (namespace,pod) (container_network_transmit_bytes_total{pod!=""})'
    expect(sent, for_the_pod(Between(2 * MIB, 2.5 * MIB)), by="namespace pod")


def test_iops(expect, containers):
    query = """rate(container_fs_reads_total{device=~"/dev/.+"}[5m])
        + rate(container_fs_writes_total[5m])"""
    web = f'container_last_seen{{name="{containers["web"].name}"}}'
    expect(f"({query}) and on (id) {web}", {"/dev/vda": POSITIVE}, by="device")


def test_no_container_has_vanished(expect, containers):
    expect('count(container_last_seen{name!=""})', {"": len(containers)})
    expect('container_last_seen{name!=""} < time() - 60', {}, by="name")


def test_a_named_container_is_down(expect, containers):
    expect('absent(container_memory_usage_bytes{name="db"})', {"db": 1}, by="name")
    expect(f'absent(container_memory_usage_bytes{{name="{containers["web"].name}"}})', {})


def test_inventory(expect, containers):
    query = 'count by (image) (container_last_seen{name!=""})'
    # The exception is the exporter's own container, or the one that holds the pod open.
    count = len(containers) - 1
    expect(f'{query} and on (image) container_last_seen{{image="{IMAGE}"}}', {"": count})
    expect(f'{query} and on (image) container_last_seen{{image!="",image!="{IMAGE}"}}', {"": 1})


def test_uptime(expect, containers):
    query = 'time() - container_start_time_seconds{name!=""}'
    # Only Docker's files hold the start time. The others' are written a little before it.
    slack = 1 if RUNTIME == "docker" else 30
    starts = {c.name: Between(c.started - slack, c.started + slack) for c in containers.values()}
    expect(f"time() - ({query})", starts, by="name")


def test_oom_kills(expect, containers):
    query = "sum by (namespace) (increase(container_oom_events_total[10m])) > 0"
    expect(query, {"shop" if KUBERNETES else "": POSITIVE}, by="namespace")
    expect("container_oom_events_total > 0", {containers["web"].name: 1}, by="name")


def test_memory_per_compose_service(expect):
    label = "container_label_com_docker_compose_service"
    expected = {"": POSITIVE} | ({} if KUBERNETES else {"web": Between(54 * MIB, 64 * MIB)})
    expect(f"sum by ({label}) (container_memory_usage_bytes)", expected, by=label)
