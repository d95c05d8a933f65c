"""Which limit a budget finds, wherever the program runs and whatever is hidden from it."""

import os
from pathlib import Path

import pytest
from harness.cgroups import MIB, ROOT, V2
from harness.probe import (
    UNMOUNT,
    WITH_THE_HOSTS_MOUNTS,
    WITHOUT_ROOT,
    in_container,
    with_mounts,
    with_only,
)

CPUS = os.cpu_count()
HOST = ["Host", None, None]
NO_MEMINFO = "mount -t proc -o subset=pid proc /proc"


def meminfo(key):
    rows = map(str.split, Path("/proc/meminfo").read_text().splitlines())
    return next(int(row[1]) * 1024 for row in rows if row[0] == f"{key}:")


def assert_the_hosts(budget, unseen=()):
    assert budget["memory_limit"] == meminfo("MemTotal")
    assert budget["memory_available"] == pytest.approx(meminfo("MemAvailable"), abs=64 * MIB)
    assert (budget["cpus"], budget["threads"]) == (CPUS, CPUS)
    bounds = [budget[f"{name}_bound"] for name in ("memory_limit", "memory_available", "cpus")]
    assert bounds == [HOST] * 3
    assert budget["unseen"] == list(unseen)


def cpus(budget):
    return budget["cpus"], budget["threads"], budget["cpus_bound"]


def test_with_no_limit(app, probe):
    assert_the_hosts(probe(app).budget())


def test_in_the_root(probe):
    assert_the_hosts(probe(ROOT).budget())


def test_with_limits_above_the_hosts(app, probe):
    app.limit_memory(1 << 40)
    app.limit_cpus(64)
    assert_the_hosts(probe(app).budget())


def test_with_no_cgroups_mounted(app, probe):
    app.limit_memory(64 * MIB)
    assert_the_hosts(probe(app, with_mounts(UNMOUNT)).budget(), unseen=["Cgroups"])


@pytest.mark.modes("v2")
def test_in_a_leaf_without_controllers(app, probe):
    leaf = (app / "leaf").create()
    assert not leaf.file("memory.max").exists()
    asked = probe(leaf)
    assert_the_hosts(asked.budget())
    app.limit_memory(64 * MIB)
    app.limit_cpus(1.5)
    budget = asked.budget()
    assert budget["memory_limit"] == 64 * MIB
    assert budget["memory_available_bound"] == ["MemoryMax", app.id, 1]
    assert cpus(budget) == (1.5, 1, ["CpuQuota", app.id, 1])


@pytest.mark.modes("v1", "hybrid")
def test_a_unit_that_is_not_in_the_memory_and_cpu_trees(pod, probe):
    pod.limit_memory(64 * MIB)
    unit = (pod / "unit").create()
    for file in ("memory.stat", "cpu.stat"):
        unit.file(file).parent.rmdir()
    watcher = probe(ROOT)
    watcher.ask(f"watch {unit.id}")
    for views in watcher.ask("views"):
        assert_the_hosts(views["budget"], unseen=["Cgroups"])
        assert views["throttling"] == "NotFound"


def test_without_meminfo(app, probe):
    asked = probe(app, with_mounts(NO_MEMINFO))
    budget = asked.budget()
    assert budget["memory_limit"] == meminfo("MemTotal")
    assert budget["memory_available"] == pytest.approx(meminfo("MemFree"), abs=64 * MIB)
    assert budget["unseen"] == ["HostCache"]
    app.limit_memory(64 * MIB)
    assert asked.budget()["memory_available_bound"] == ["MemoryMax", app.id, 0]


@pytest.mark.parametrize(
    "wrapper",
    [[], WITHOUT_ROOT, WITH_THE_HOSTS_MOUNTS, [*WITH_THE_HOSTS_MOUNTS, *WITHOUT_ROOT]],
    ids=["root", "user", "namespace", "user-in-namespace"],
)
def test_each_figure_names_its_own_level(top, pod, app, sibling, probe, wrapper):
    app.limit_memory(48 * MIB)
    pod.limit_memory(56 * MIB)
    top.limit_cpus(2.5)
    probe(sibling).ask("allocate 24")
    budget = probe(app, wrapper).budget()
    assert budget["memory_limit"] == 48 * MIB
    assert budget["memory_limit_bound"] == ["MemoryMax", app.id, 0]
    assert 26 * MIB < budget["memory_available"] < 32 * MIB
    assert budget["memory_available_bound"] == ["MemoryMax", pod.id, 1]
    assert cpus(budget) == (2.5, 2, ["CpuQuota", top.id, 2])
    assert budget["unseen"] == []


@pytest.mark.parametrize("kind", ["namespace", "bind"])
def test_a_container_is_told_that_its_ancestors_are_hidden(pod, app, probe, kind):
    pod.limit_memory(96 * MIB)
    asked = probe(app, in_container() if kind == "namespace" else with_only(app))
    budget = asked.budget()
    if V2:
        assert_the_hosts(budget, unseen=["Ancestors"])
    else:
        # v1 gives the tightest limit above a cgroup, but not whose it is.
        assert budget["memory_limit"] == 96 * MIB
        assert 88 * MIB < budget["memory_available"] < 96 * MIB
        assert budget["memory_limit_bound"] == ["MemoryMax", None, None]
        assert budget["unseen"] == ["Ancestors"]

    app.limit_memory(64 * MIB)
    app.limit_cpus(0.5)
    budget = asked.budget()
    assert (budget["memory_limit"], budget["unseen"]) == (64 * MIB, ["Ancestors"])
    assert budget["memory_limit_bound"] == ["MemoryMax", "/", 0]
    assert cpus(budget) == (0.5, 1, ["CpuQuota", "/", 0])


def test_the_tightest_of_quotas_cpuset_and_affinity_binds(pod, app, probe):
    asked = probe(app)
    pod.limit_cpus(3.5)
    assert cpus(asked.budget()) == (3.5, 3, ["CpuQuota", pod.id, 1])
    app.file("cpuset.cpus").write_text("0,2-3")
    assert cpus(asked.budget()) == (3, 3, ["Cpuset", app.id, 0])
    app.limit_cpus(2.5)
    assert cpus(asked.budget()) == (2.5, 2, ["CpuQuota", app.id, 0])
    os.sched_setaffinity(asked.process.pid, {2, 3})
    assert cpus(asked.budget()) == (2, 2, ["Affinity", None, None])
    assert cpus(probe(ROOT).ask(f"budget-of {asked.process.pid}")) == cpus(asked.budget())
    app.limit_cpus(0.5)
    assert cpus(asked.budget()) == (0.5, 1, ["CpuQuota", app.id, 0])


@pytest.mark.modes("v2")
def test_a_parents_cpuset_binds(pod, app, probe):
    pod.file("cpuset.cpus").write_text("1-2")
    assert cpus(probe(app).budget()) == (2, 2, ["Cpuset", pod.id, 1])


def test_affinity_counts_with_no_cgroups_mounted(app, probe):
    budget = probe(app, ["taskset", "-c", "1", *with_mounts(UNMOUNT)]).budget()
    assert cpus(budget) == (1, 1, ["Affinity", None, None])
