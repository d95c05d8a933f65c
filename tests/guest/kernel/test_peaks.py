"""Unreclaimable memory, and spikes that no scrape sees."""

import contextlib
import mmap
import multiprocessing
import os
import re
import struct
import time
from pathlib import Path

import pytest
from harness.cgroups import BUSYBOX, MIB, SLEEP, V2
from harness.inotify import ACCESS, MODIFY, Inotify
from harness.page_cache import assert_hot, fill_cache, stat
from harness.wait import eventually, until

NOW = "cgstat_memory_unreclaimable_bytes"
PEAK = "cgstat_memory_unreclaimable_peak_bytes"
CPU_PEAK = "cgstat_cpu_peak_cores"
FAMILIES = "cgstat_(?:memory_unreclaimable|cpu_peak|exporter)_"
PEAKS = ["--collector.peaks", "--peaks.window=1h"]
# 1.5 times the default interval.
SPIKE_SECONDS = 1.5


def mib(exporter, family, group):
    value = exporter.scrape(FAMILIES).value(family, id=group.id)
    return None if value is None else value / MIB


@contextlib.contextmanager
def heap(size_mib):
    with mmap.mmap(-1, size_mib * MIB, mmap.MAP_PRIVATE | mmap.MAP_POPULATE):
        yield


def run_in(group, work, *arguments):
    def join_and_work():
        group.join(os.getpid())
        work(*arguments)

    process = multiprocessing.Process(target=join_and_work, daemon=True)
    process.start()
    return process


def spike(size_mib):
    with heap(size_mib):
        time.sleep(SPIKE_SECONDS)


def test_page_cache_and_dentries_do_not_move_it_but_heap_and_tmpfs_do(start, top):
    group = (top / "a.service").create()
    group.start(SLEEP)
    exporter = start()
    idle = mib(exporter, NOW, group)

    fill_cache(group, Path("/disk/hot"), 48, times=3)
    assert group.start(f"{BUSYBOX} dd if=/dev/zero of=/disk/dirty bs=1M count=16").wait() == 0
    if V2:
        lookups = run_in(group, lambda: [os.path.exists(f"/disk/{it}") for it in range(30_000)])
        lookups.join()
        eventually(lambda: assert_above(stat(group, "slab_reclaimable"), 4 * MIB))
    assert_hot(group, 40)
    eventually(lambda: assert_near(mib(exporter, NOW, group), idle))

    assert group.start(f"{BUSYBOX} dd if=/dev/zero of=/dev/shm/held bs=1M count=10").wait() == 0
    try:
        eventually(lambda: assert_near(mib(exporter, NOW, group), idle + 10))
        group.start(f"{BUSYBOX} dd if=/dev/zero bs=20M count=1 | {SLEEP}")
        eventually(lambda: assert_near(mib(exporter, NOW, group), idle + 30))
    finally:
        for path in ("/dev/shm/held", "/disk/hot", "/disk/dirty"):
            os.remove(path)


def assert_above(value, floor):
    assert value > floor


def assert_near(value, expected):
    assert value == pytest.approx(expected, abs=2)


def test_100_of_100_spikes_are_caught_though_page_cache_fills_each_limit(start, top):
    """Each begins at another moment of the interval, and none is there during a scrape."""
    limit, size, count = 12, 7, 100

    def work(index, ready, begin):
        with open(f"/disk/cache-{index}", "w+b", buffering=0) as file:
            os.remove(file.name)
            file.truncate((limit + 1) * MIB)
            while file.read(256 << 10):
                pass
            ready.release()
            begin.acquire()
            spike(size)
            ready.release()
            time.sleep(86400)

    def trial(parent):
        groups = [(parent / f"{index}.service").create() for index in range(count)]
        ready, begin = multiprocessing.Semaphore(0), multiprocessing.Semaphore(0)
        for index, group in enumerate(groups):
            group.limit_memory(limit * MIB)
            run_in(group, work, index, ready, begin)
            assert ready.acquire(timeout=180)
        exporter = start(*PEAKS, f"--cgroup.include={parent.id}")
        until("samples", lambda: len(exporter.scrape(CPU_PEAK).samples(CPU_PEAK)) == count)
        before = exporter.scrape(f"{PEAK}|container_memory_usage_bytes")
        for group in groups:
            assert before.value("container_memory_usage_bytes", id=group.id) > (limit - 1) * MIB
            assert before.value(PEAK, id=group.id) < (size - 2) * MIB

        for _ in groups:
            begin.release()
            time.sleep(0.13)
        assert all(ready.acquire(timeout=180) for _ in groups)
        after = exporter.scrape(FAMILIES)
        assert max(after.by("id", NOW).values()) < (size - 2) * MIB
        peaks = after.by("id", PEAK).values()
        parent.destroy()
        return sum(size * MIB <= peak <= limit * MIB for peak in peaks), after.degraded()

    caught, degraded = trial((top / "first").create(parent=True))
    # A busy host can stop the whole guest for longer than a spike. The exporter has to say so.
    if caught < count and "peaks" in degraded:
        caught, degraded = trial((top / "second").create(parent=True))
    assert caught == count, degraded


def test_page_cache_that_comes_and_goes_makes_no_peak(start, top):
    group = (top / "a.service").create()
    group.start(SLEEP)
    exporter = start(*PEAKS, "--peaks.interval=100ms")
    until("a sample", lambda: mib(exporter, PEAK, group))
    churn = f"{BUSYBOX} dd if=/dev/zero of=/disk/churn bs=64k count=768; {BUSYBOX} rm /disk/churn; "
    assert group.start(churn * 12).wait() == 0
    usage = exporter.scrape().value("container_memory_max_usage_bytes", id=group.id)
    assert usage > 40 * MIB
    assert mib(exporter, PEAK, group) < 6


def test_a_workload_that_lives_between_two_scrapes_keeps_its_peaks(start, top):
    def work():
        with heap(30):
            end = time.monotonic() + 4
            while time.monotonic() < end:
                pass

    exporter = start(*PEAKS)
    exporter.scrape()
    group = (top / "brief.scope").create()
    group.limit_cpus(0.3)
    run_in(group, work).join()
    group.remove()
    until("its peaks", lambda: mib(exporter, PEAK, group))
    scrape = exporter.scrape(FAMILIES)
    assert 30 * MIB <= scrape.value(PEAK, id=group.id) < 36 * MIB
    # A guest that is kept waiting charges the time to whatever was running.
    assert 0.2 < scrape.value(CPU_PEAK, id=group.id) < (1.01 if scrape.degraded() else 0.8)
    assert scrape.value(NOW, id=group.id) is None


def test_sampling_reads_three_files_and_an_idle_workloads_memory_stat_only_once(start, top):
    def touched(events):
        offset = 0
        while offset < len(events):
            _, mask, _, length = struct.unpack_from("iIII", events, offset)
            offset += 16 + length
            yield mask, events[offset - length : offset].rstrip(b"\0").decode()

    group = (top / "a.service").create()
    group.start(SLEEP)
    exporter = start(*PEAKS, "--peaks.interval=100ms")
    until("it to be idle", lambda: exporter.scrape(CPU_PEAK).samples(CPU_PEAK, id=group.id))
    cheap = {"cpu.stat", "memory.current"} if V2 else {"cpuacct.usage", "memory.usage_in_bytes"}
    with Inotify() as files:
        for directory in group.directories():
            files.watch(directory, ACCESS | MODIFY)

        def assert_reads(names):
            time.sleep(1)
            assert set(touched(files.drain())) == {(ACCESS, name) for name in names}

        eventually(lambda: assert_reads(cheap))
        run_in(group, lambda: [spike(size) for size in range(1, 200)])
        eventually(lambda: assert_reads(cheap | {"memory.stat"}))
    io = Path(f"/proc/{exporter.process.pid}/task").glob("*/comm")
    (sampler,) = (name.with_name("io") for name in io if name.read_text() == "peaks\n")
    assert re.search(r"^syscw: 0$", sampler.read_text(), re.MULTILINE)
