"""Fast reads of a cgroup's pressure erase it for every reader, so the exporter reads it slowly.

A busy host slows a guest enough to hide that. The suite `pressure` runs these tests on a clock that
counts instructions.
"""

import multiprocessing
import os
import time

import pytest
from harness.cgroups import SYSFS, V2
from harness.exporter import PATIENT
from harness.inotify import ACCESS, Inotify
from harness.server import get

pytestmark = pytest.mark.modes("v2", "hybrid")

WAITING = "container_pressure_cpu_waiting_seconds_total"
# Seconds. The work is far shorter than a jiffy, and a second has more than a jiffy of it.
PERIOD, WORK = 0.1, 0.0005


def pressure_file(group, resource):
    return (SYSFS if V2 else SYSFS / "unified") / group.id[1:] / f"{resource}.pressure"


@pytest.mark.parametrize("flags", [[], ["--max-held-files=0", "--max-watches=0"]])
def test_pressure_is_read_at_most_once_a_second(flags, start, top):
    exporter = start(*flags)
    with Inotify() as reads:
        for resource in ("cpu", "memory", "io"):
            reads.watch(pressure_file(top, resource), ACCESS)
        began, readings = time.monotonic(), 0
        while readings < 3:
            assert exporter.scrape(WAITING).value(WAITING, id=top.id) is not None
            readings += bool(reads.drain())
            assert time.monotonic() < began + 60, "the pressure is never read again"
        assert time.monotonic() - began > 1.9


def work_briefly():
    """Two of these wake together, so one waits for the other, and neither for anything else."""
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    while True:
        time.sleep(PERIOD - time.monotonic() % PERIOD)
        end = time.monotonic() + WORK
        while time.monotonic() < end:
            pass


def test_ten_scrapes_a_second_do_not_erase_light_pressure(start, top):
    """A read drops the stalls since the last one, if the cgroup was busy for under a jiffy."""

    def stalled():
        some = pressure_file(group, "cpu").read_text().split()[4]
        return int(some.removeprefix("total=")) / 1e6

    group = (top / "light").create()
    exporter = start(f"--cgroup.include={group.id}")
    exporter.own_metrics()
    for _ in range(2):
        process = multiprocessing.Process(target=work_briefly, daemon=True)
        process.start()
        group.join(process.pid)
    time.sleep(1)
    began, before = time.monotonic(), stalled()
    while time.monotonic() < began + 3:
        assert get(exporter.port, "/metrics", PATIENT).status == 200
        time.sleep(0.1 - time.monotonic() % 0.1)
    assert stalled() - before > 3 / PERIOD * WORK / 2
