"""The Prometheus collector, through the example export_metrics."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest
from harness.cgroups import BUSYBOX, MIB, SLEEP
from harness.exposition import Scrape
from harness.wait import until

PROGRAM = Path(os.environ["CGSTAT_EXAMPLES"], "export_metrics")
HAS_STAT_LOCAL = tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 6)


@contextlib.contextmanager
def exporting(*cgroups):
    """Yields a function that gathers one registry, which has a collector for each cgroup."""
    command = [PROGRAM, *(cgroup.id for cgroup in cgroups)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def read():
            lines = []
            while (line := process.stdout.readline()).strip():
                lines.append(line)
            return Scrape(b"".join(lines))

        def gather():
            process.stdin.write(b"\n")
            process.stdin.flush()
            return read()

        read()
        yield gather


def test_the_room_leaves_out_what_a_sibling_holds(top):
    top.limit_memory(160 * MIB)
    app, sibling = (top / "app").create(), (top / "sibling").create()
    app.start(SLEEP)
    # dd fills its buffer, and then blocks on a pipe that nobody reads.
    sibling.start(f"{BUSYBOX} dd if=/dev/zero bs=100M count=1 | {BUSYBOX} sleep 86400")
    with exporting(app, sibling) as gather:
        until(
            "the sibling to fill",
            lambda: gather().value("cgroup_memory_anon_bytes", cgroup=sibling.id) >= 99 * MIB,
        )
        scrape = gather()

    def mib(family):
        return scrape.value(family, cgroup=app.id) / MIB

    assert mib("cgroup_memory_limit_bytes") - mib("cgroup_memory_working_set_bytes") > 150
    assert mib("cgroup_budget_memory_limit_bytes") == 160
    assert 45 < mib("cgroup_budget_memory_available_bytes") <= 61
    assert scrape.by("what", "cgroup_budget_unseen")["ancestors"] == 0
    assert scrape.by("cgroup", "cgroup_read_error") == {app.id: 0, sibling.id: 0}


def test_a_parents_quota_shows_as_throttling(top):
    top.limit_cpus(0.05)
    app = (top / "app").create()
    app.start("while :; do :; done")
    throttled = "cgroup_cpu_quota_throttled_periods_total"
    with exporting(app) as gather:
        first = until("throttling", lambda: gather().value(throttled, levels_up="1"))
        until("more of it", lambda: gather().value(throttled, levels_up="1") >= first + 5)
        scrape = gather()
    assert scrape.value("cgroup_cpu_throttled_periods_total") == 0
    assert scrape.by("levels_up", throttled).keys() == {"1"}
    assert scrape.value("cgroup_cpu_quota_periods_total") >= first + 5
    assert scrape.value("cgroup_budget_cpu_cores") == 0.05
    held_back = scrape.value("cgroup_cpu_effective_throttled_seconds_total")
    assert held_back > 0 if HAS_STAT_LOCAL else held_back is None


@pytest.mark.modes("v2")
def test_memory_high_is_the_budgets_limit(top):
    app = (top / "app").create()
    app.file("memory.high").write_text(str(48 * MIB))
    with exporting(app) as gather:
        scrape = gather()
    assert scrape.value("cgroup_memory_limit_bytes") is None
    assert scrape.value("cgroup_memory_high_bytes") == 48 * MIB
    assert scrape.value("cgroup_budget_memory_limit_bytes") == 48 * MIB


def test_a_removed_cgroup_is_a_read_error_even_if_its_name_is_reused(top):
    job = (top / "job").create()
    with exporting(job) as gather:
        assert gather().value("cgroup_read_error") == 0
        for change in (job.remove, job.create):
            change()
            scrape = gather()
            assert scrape.families.keys() == {"cgroup_read_error"}
            assert scrape.value("cgroup_read_error") == 1
