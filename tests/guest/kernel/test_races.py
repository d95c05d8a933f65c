"""Cgroups change under the exporter, between scrapes and during them."""

import time

import pytest
from harness.cgroups import MIB, MOUNTS, SYSFS, V2
from harness.load import Repeating, churn

MEMORY_LIMIT = "container_spec_memory_limit_bytes"
OOM_KILLS = "container_oom_events_total"
PRESSURE = "container_pressure_cpu_waiting_seconds_total"
# Unlike the total, it has a series before the cgroup has run.
USER_CPU = "container_cpu_user_seconds_total"


def test_churn_costs_no_stable_series_and_leaves_no_ghost(exporter, top):
    for index in range(4):
        (top / f"{'az'[index % 2]}-stable-{index}").create()
    stable = exporter.scrape().cgroups()
    glimpsed = set()
    with churn(top) as churning:
        while churning.short_of(200) or (churning.running() and len(glimpsed) < 40):
            seen = exporter.scrape().cgroups()
            assert {path: seen.get(path) for path in stable} == stable
            glimpsed |= seen.keys() - stable.keys()
    after = exporter.scrape()
    assert after.cgroups() == stable
    assert after.errors() == {}


def test_a_reused_name_starts_afresh(exporter, top):
    group = (top / "a").create()
    group.limit_memory(8 * MIB)
    group.run_out_of_memory()
    assert exporter.scrape().value(OOM_KILLS, id=group.id) == 1
    group.remove()
    group.create()
    scrape = exporter.scrape()
    for family in (OOM_KILLS, MEMORY_LIMIT, USER_CPU):
        assert scrape.value(family, id=group.id) == 0
    assert scrape.errors() == {}


def test_no_scrape_mixes_a_cgroup_with_its_successor(exporter, top):
    groups = [(top / f"replaced-{index}").create() for index in range(4)]

    def replace(step):
        group, mark = groups[step % len(groups)], (step + 1) * MIB
        group.remove()
        group.create().configure(
            {"memory.max": mark, "memory.min": mark, "memory.swap.max": mark},
            {"memory.limit_in_bytes": mark, "memory.soft_limit_in_bytes": mark},
        )

    marked = [MEMORY_LIMIT, "container_spec_memory_reservation_limit_bytes"]
    marked.append("container_spec_memory_swap_limit_bytes")
    generations = set()
    with Repeating(replace) as replacing:
        while replacing.running() and len(generations) < 60:
            scrape = exporter.scrape()
            for group in groups:
                marks = {scrape.value(family, id=group.id) for family in marked} - {None, 0}
                assert len(marks) <= 1
                generations |= marks
    assert exporter.scrape().errors() == {}


@pytest.mark.modes("v2")
def test_a_controller_is_turned_off_and_on(exporter, top):
    def toggle(*changes):
        for change in changes:
            top.file("cgroup.subtree_control").write_text(change)
        return exporter.scrape()

    group = (top / "a").create()
    group.limit_memory(8 * MIB)
    whole = exporter.scrape().cgroups()[group.id]

    left = toggle("-memory").cgroups()[group.id]
    assert left == {
        family for family in whole if "memory" not in family or "pressure" in family
    } - {OOM_KILLS}
    back = toggle("+memory")
    assert back.cgroups()[group.id] == whole
    assert back.value(MEMORY_LIMIT, id=group.id) == 0

    # The kernel resets limits and counters without telling the cgroup's watchers.
    group.limit_memory(8 * MIB)
    group.run_out_of_memory()
    assert exporter.scrape().value(OOM_KILLS, id=group.id) == 1
    # While io is on, the kernel only hides the memory controller, and keeps its counters.
    unseen = toggle("-io -memory -cpu", "+io +memory +cpu")
    assert unseen.cgroups()[group.id] >= whole
    assert unseen.value(MEMORY_LIMIT, id=group.id) == 0
    assert unseen.value(OOM_KILLS, id=group.id) == 0
    assert unseen.errors() == {}


@pytest.mark.modes("v2")
def test_files_that_were_missing_appear(exporter, top):
    parent = (top / "a").create()
    group = (parent / "b").create()
    before = exporter.scrape().cgroups()[group.id]
    assert USER_CPU in before
    assert "container_memory_usage_bytes" not in before
    parent.file("cgroup.subtree_control").write_text("+memory")
    assert "container_memory_usage_bytes" in exporter.scrape().cgroups()[group.id]


@pytest.mark.modes("v2", "hybrid")
def test_pressure_is_turned_off_and_on(exporter, top):
    group = (top / "a").create()
    switch = (SYSFS if V2 else SYSFS / "unified") / "test/a/cgroup.pressure"
    whole = exporter.scrape().cgroups()[group.id]
    assert PRESSURE in whole
    switch.write_text("0")
    # Pressure is read at most once a second.
    time.sleep(1)
    assert exporter.scrape().cgroups()[group.id] == {f for f in whole if "pressure" not in f}
    for values in ("1", "01"):
        for value in values:
            switch.write_text(value)
        time.sleep(1)
        assert exporter.scrape().cgroups()[group.id] == whole
    assert exporter.scrape().errors() == {}


@pytest.mark.modes("v2")
def test_a_threaded_cgroup_has_no_process_list(start, top):
    group = ((top / "a").create() / "threads").create()
    group.file("cgroup.type").write_text("threaded")
    scrape = start("--collector.process").scrape()
    assert scrape.value(USER_CPU, id=group.id) == 0
    assert scrape.value("container_processes", id=group.id) is None
    assert scrape.errors() == {}


@pytest.mark.modes("v1")
def test_a_rename_moves_the_label(exporter, top):
    ((top / "a").create() / "child").create().limit_memory(8 * MIB)
    exporter.scrape()
    for mount in MOUNTS:
        (mount / "test/a").rename(mount / "test/b")
    scrape = exporter.scrape()
    assert set(scrape.cgroups(top.id)) == {"/test/b", "/test/b/child"}
    assert scrape.value(MEMORY_LIMIT, id="/test/b/child") == 8 * MIB
    (top / "b/child").limit_memory(4 * MIB)
    assert exporter.scrape().value(MEMORY_LIMIT, id="/test/b/child") == 4 * MIB


@pytest.mark.modes("v1", "hybrid")
def test_a_cgroup_in_some_hierarchies_only(exporter):
    def reported():
        families = exporter.scrape().cgroups().get("/test/a", ())
        usage = {"memory": "container_memory_usage_bytes", "cpu": USER_CPU}
        return {name for name, family in usage.items() if family in families}

    (SYSFS / "memory/test/a").mkdir()
    assert reported() == {"memory"}
    (SYSFS / "cpu/test/a").mkdir()
    assert reported() == {"memory", "cpu"}
    (SYSFS / "memory/test/a").rmdir()
    assert reported() == {"cpu"}
    assert exporter.scrape().errors() == {}
