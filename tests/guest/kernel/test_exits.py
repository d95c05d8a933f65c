"""The last counters of cgroups that have ended."""

import re
import signal
import time

import pytest
from harness import promtool
from harness.cgroups import MIB, SLEEP, V2, linger
from harness.exporter import PATIENT
from harness.server import get
from harness.wait import eventually

KILLS = "cgstat_exited_oom_kills"
COUNTER = "container_oom_events_total"
EXITED = "cgstat_exited_time_seconds"


def victim(parent, name):
    group = (parent / name).create()
    group.limit_memory(2 * MIB)
    return group


@pytest.mark.modes("v2")
def test_100_of_100_kills_between_two_scrapes(start, top):
    exporter = start()
    exporter.scrape()
    for index in range(100):
        group = victim(top, f"job-{index}")
        group.run_out_of_memory()
        linger()
        group.remove()
    scrape = exporter.scrape()
    expected = {f"/test/job-{index}": 1 for index in range(100)}
    assert scrape.by("id", KILLS) == expected
    assert {path: n for path, n in scrape.by("id", COUNTER).items() if n} == expected
    assert scrape.cgroups(top.id) == {path: {COUNTER} for path in expected}
    assert scrape.value("cgstat_subtree_oom_kills_total", id=top.id) == 100
    assert scrape.errors() == {}


@pytest.mark.modes("v2", "hybrid")
def test_final_counters_of_a_cgroup_that_no_scrape_saw(start, top):
    exporter = start()
    exporter.scrape()
    parent = (top / "new-parent").create(parent=True)
    group = victim(parent, "job")
    began = time.time()
    group.run_out_of_memory()
    time.sleep(2)
    if V2:
        used = group.counters("cpu.stat")["usage_usec"] / 1e6
    else:
        used = int(group.file("cpuacct.usage").read_text()) / 1e9
    peak = int(group.file("memory.peak" if V2 else "memory.max_usage_in_bytes").read_text())
    parent.destroy()

    for scrape in (exporter.scrape(), exporter.scrape()):
        assert {path: n for path, n in scrape.by("id", KILLS).items() if n} == {group.id: 1}
        # A dying process leaves its cgroup a moment before it stops using the CPU.
        assert used / 2 < scrape.value("cgstat_exited_cpu_usage_seconds", id=group.id) <= used
        assert scrape.value("cgstat_exited_memory_peak_bytes", id=group.id) == peak
        assert began < scrape.value(EXITED, id=group.id) < time.time()
        assert scrape.cgroups(top.id) == {group.id: {COUNTER}}
    assert [name for name in promtool.complaints(scrape.text) if name.startswith("cgstat")] == []


def test_the_page_is_not_silent_about_a_kill_that_lost_the_race(start, top):
    exporter = start()
    parent = (top / "pool").create(parent=True)
    exporter.scrape()
    victim(parent, "stays").run_out_of_memory()
    seen = victim(parent, "seen")
    seen.run_out_of_memory()
    exporter.scrape()
    seen.remove()
    exporter.process.send_signal(signal.SIGSTOP)
    try:
        for index in range(2):
            unseen = victim(parent, f"unseen-{index}")
            unseen.run_out_of_memory()
            unseen.remove()
    finally:
        exporter.process.send_signal(signal.SIGCONT)

    def check():
        page = get(exporter.port, "/", PATIENT).body.decode()
        kills = dict(re.findall(r"<b>OOM kill</b> <bdi>(.*)</bdi> <span>(\d+) ", page))
        named = {"/test/pool/stays": "1", "/test/pool/seen": "1"}
        assert kills == ({**named, parent.id: "2"} if V2 else named)
        # Only v2 counts a kill in the cgroups above it.
        assert ("kills in cgroups that went before they were read" in page) != V2

    eventually(check, 20)


def test_a_kill_that_a_scrape_saw_is_kept(exporter, top):
    group = victim(top, "job")
    group.run_out_of_memory()
    assert exporter.scrape().value(COUNTER, id=group.id) == 1
    group.remove()
    scrape = exporter.scrape()
    assert scrape.by("id", KILLS) == {group.id: 1}
    assert scrape.value(COUNTER, id=group.id) == 1
    assert scrape.cgroups(top.id) == {group.id: {COUNTER}}


def test_a_reused_name_repeats_no_series(exporter, top):
    for _ in range(3):
        group = victim(top, "job")
        group.run_out_of_memory()
        exporter.scrape()
        group.remove()
    group.create()
    scrape = exporter.scrape()
    assert scrape.value(KILLS, id=group.id) == 3
    assert scrape.value(COUNTER, id=group.id) == 0


def test_quiet_exits_are_kept_for_workloads_other_than_scopes(start, top):
    exporter = start()
    container = (top / f"docker-{'c' * 64}.scope").create()
    job = ((top / "slurmstepd.scope").create(parent=True) / "job_7").create()
    kept = [container, job, (top / "lxc.payload.box").create(), (top / "a.service").create()]
    groups = [*kept, (top / "a.scope").create(), (top / "plain").create()]
    processes = [group.start(SLEEP) for group in groups]
    assert exporter.scrape().by("id", EXITED) == {}
    for group, process in zip(groups, processes, strict=True):
        process.kill()
        process.wait()
        group.remove()
    assert exporter.scrape().by("id", KILLS) == {group.id: 0 for group in kept}
