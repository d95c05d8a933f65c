"""Whatever changed before a scrape began is in that scrape. Nothing here waits or retries."""

import subprocess

import pytest
from harness.cgroups import MIB, SLEEP, V2, drop_caches

MEMORY_LIMIT = "container_spec_memory_limit_bytes"


def test_cgroups_come_and_go(exporter, top):
    def seen():
        return {path.removeprefix("/test/") for path in exporter.scrape().cgroups(top.id)}

    a = (top / "a").create(parent=True)
    assert seen() == {"a"}
    below_leaf = (a / "b").create(parent=True)
    deeper = (below_leaf / "c").create()
    assert seen() == {"a", "a/b", "a/b/c"}

    drop_caches()
    deeper.remove()
    (below_leaf / "same-count").create()
    assert seen() == {"a", "a/b", "a/b/same-count"}
    a.destroy()
    assert seen() == set()
    assert exporter.scrape().errors() == {}


def test_every_limit(exporter, top):
    group = (top / "a").create()
    for n in (1, 2, 3):
        exporter.scrape()
        if n == 2:
            drop_caches()
        # On v1 the limit with swap may never be below the limit without.
        size = (100 - n) * MIB
        if not V2:
            group.limit_memory(size)
        group.configure(
            {
                "memory.max": size,
                "memory.swap.max": size + MIB,
                "memory.min": n * MIB,
                "memory.low": 2 * n * MIB,
                "memory.high": size - MIB,
                "cpu.max": f"{n}000 {n}0000",
                "cpu.weight": n,
                "pids.max": n,
            },
            {
                "memory.memsw.limit_in_bytes": size + MIB,
                "memory.soft_limit_in_bytes": n * MIB,
                "cpu.cfs_period_us": n * 10000,
                "cpu.cfs_quota_us": n * 1000,
                "cpu.shares": 10 * n,
                "pids.max": n,
            },
        )
        expected = {
            MEMORY_LIMIT: size,
            "container_spec_memory_swap_limit_bytes": size + MIB,
            "container_spec_memory_reservation_limit_bytes": n * MIB,
            "container_spec_cpu_period": n * 10000,
            "container_spec_cpu_quota": n * 1000,
            "container_threads_max": n,
        }
        if V2:
            expected["cgstat_memory_low_bytes"] = 2 * n * MIB
            expected["cgstat_memory_high_bytes"] = size - MIB
            expected["cgstat_cpu_weight"] = n
        else:
            expected["container_spec_cpu_shares"] = 10 * n
            # Kernels that have deprecated the soft limit ignore the write.
            if int(group.file("memory.soft_limit_in_bytes").read_text()) != n * MIB:
                expected["container_spec_memory_reservation_limit_bytes"] = 0
        scrape = exporter.scrape()
        assert {name: scrape.value(name, id=group.id) for name in expected} == expected

    group.configure(
        {"memory.max": "max", "cpu.max": "max"},
        {"memory.memsw.limit_in_bytes": -1, "memory.limit_in_bytes": -1, "cpu.cfs_quota_us": -1},
    )
    scrape = exporter.scrape()
    assert scrape.value(MEMORY_LIMIT, id=group.id) == 0
    assert scrape.value("container_spec_cpu_quota", id=group.id) is None


def test_a_limit_of_an_ancestor(exporter, top):
    leaf = ((top / "a").create(parent=True) / "b").create()
    for limit in (None, 64 * MIB, 32 * MIB):
        if limit:
            top.limit_memory(limit)
        assert exporter.scrape().value("cgstat_memory_effective_limit_bytes", id=leaf.id) == limit


@pytest.mark.modes("v2")
def test_changes_made_inside_a_cgroup_namespace(exporter, top, tmp_path):
    group = (top / "a").create()
    exporter.scrape()
    enter = f'echo $$ >{group.file("cgroup.procs")} && exec unshare --cgroup --mount sh -ec "$0"'
    inside = (
        f"mount -t cgroup2 none {tmp_path}; cd {tmp_path}; mkdir b; echo {64 * MIB} >memory.max"
    )
    subprocess.run(["sh", "-c", enter, inside], check=True)
    scrape = exporter.scrape()
    assert set(scrape.cgroups(top.id)) == {"/test/a", "/test/a/b"}
    assert scrape.value(MEMORY_LIMIT, id=group.id) == 64 * MIB


def test_usage(exporter, top):
    group = (top / "a").create()
    group.limit_memory(8 * MIB)
    used = 0
    for count in (1, 2):
        exporter.scrape()
        group.run_out_of_memory()
        group.start(SLEEP)
        scrape = exporter.scrape()
        assert scrape.value("container_oom_events_total", id=group.id) == count
        assert scrape.value("container_threads", id=group.id) == count
        used, before = scrape.value("container_cpu_usage_seconds_total", id=group.id), used
        assert used > before
