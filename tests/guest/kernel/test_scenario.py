"""Real workloads, scraped by an exporter that has no flags and no privileges."""

import os
import subprocess

import pytest
from harness.cgroups import MIB, MODE, ROOT, V2
from harness.exporter import ALL_COLLECTORS, AS_NOBODY, REPOSITORY, binary, scrape
from harness.exposition import Scrape
from harness.server import Server, get

DEMO = ROOT / "demo"


@pytest.fixture(scope="module")
def demo():
    subprocess.run([REPOSITORY / "tests/guest/populate", "scenario"], check=True)
    with Server([*AS_NOBODY, binary()], 8080) as server:
        assert get(server.port, "/healthz").status == 200
        yield scrape(server.port)
        assert server.stop() == 0
    DEMO.destroy()


def test_every_cgroup_is_there_without_errors(demo):
    names = ["empty", "throttled", "oom", "io", "cache", "pids", "hugetlb"]
    names += [r"systemd\x2dfsck@dev.service", 'spaces and "quotes" é']
    assert set(demo.cgroups()) == {"/", "/demo", *(f"/demo/{name}" for name in names)}
    assert demo.errors() == {}


def test_throttling(demo):
    group = DEMO / "throttled"
    stat = group.counters("cpu.stat")
    throttled = stat["throttled_usec"] / 1e6 if V2 else stat["throttled_time"] / 1e9
    used = stat["usage_usec"] / 1e6 if V2 else int(group.file("cpuacct.usage").read_text()) / 1e9
    assert stat["nr_throttled"] > 0
    expected = {
        "container_cpu_cfs_throttled_periods_total": stat["nr_throttled"],
        "container_cpu_cfs_throttled_seconds_total": throttled,
        "container_spec_cpu_quota": 10000,
        "container_spec_cpu_period": 100000,
        "cgstat_cpu_effective_quota_cores": 0.1,
    }
    assert {name: demo.value(name, id=group.id) for name in expected} == pytest.approx(expected)
    usage = demo.value("container_cpu_usage_seconds_total", id=group.id, cpu="total")
    assert usage == pytest.approx(used)
    assert set(demo.by("id", "container_spec_cpu_quota")) == {group.id}


def test_two_oom_kills_are_counted_once(demo):
    kills = demo.by("id", "container_oom_events_total")
    assert {path: count for path, count in kills.items() if count} == {"/demo/oom": 2}
    assert demo.value("container_spec_memory_limit_bytes", id="/demo/oom") == 32 * MIB
    assert demo.value("cgstat_subtree_oom_kills_total", id="/demo") == (2 if V2 else None)


@pytest.mark.modes("v2")
def test_block_io(demo):
    disk = {"id": "/demo/io", "device": "/dev/vda"}
    assert demo.value("container_fs_writes_bytes_total", **disk) == 8 * MIB
    assert 4 * MIB <= demo.value("container_fs_reads_bytes_total", **disk) < 5 * MIB


def test_page_cache(demo):
    assert demo.value("container_memory_cache", id="/demo/cache") >= 15 * MIB
    assert demo.value("container_memory_working_set_bytes", id="/demo/cache") < 8 * MIB


def test_threads(demo):
    assert demo.value("container_threads_max", id="/demo/pids") == 3
    assert demo.value("container_threads", id="/demo/oom") == 1
    assert demo.value("cgstat_pids_refused_forks_total", id="/demo/pids") >= 1


def test_pressure_comes_from_the_v2_mount(demo):
    waited = demo.value("container_pressure_cpu_waiting_seconds_total", id="/demo/throttled")
    assert waited is None if MODE == "v1" else waited > 0


def test_the_machine(demo):
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert demo.value("machine_memory_bytes") == memory
    assert demo.value("machine_cpu_cores") == os.cpu_count()


def test_only_last_seen_has_a_timestamp(demo):
    stamped = {name for name, found in demo.families.items() if any(s.timestamp for s in found)}
    assert stamped == {"container_last_seen"}


def test_collectors_that_are_off_by_default(demo):
    once = Scrape(subprocess.check_output([binary(), "--once", *ALL_COLLECTORS]))
    assert once.errors() == {}
    assert once.value("container_processes", id="/demo/oom") == 1
    assert once.value("container_file_descriptors", id="/demo/oom") == 3
    assert once.value("container_hugetlb_usage_bytes", id="/demo/empty", pagesize="2MB") == 0
    assert once.samples("container_memory_numa_pages", id="/demo/cache", node="0")
    assert set(once.by("cpu", "container_cpu_usage_seconds_total")) == {"total" if V2 else "cpu00"}
    assert "container_processes" not in demo.families
