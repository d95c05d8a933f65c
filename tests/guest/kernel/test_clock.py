"""Start and exit times, when the wall clock is stepped and when the kernel forgets an inode."""

import contextlib
import time

import pytest
from harness.cgroups import SLEEP, drop_caches
from harness.wait import until

STARTED = "container_start_time_seconds"
TIMES = (STARTED, "cgstat_exited_start_time_seconds", "cgstat_exited_time_seconds")
# Start times are whole seconds.
ROUNDING = 2
STEPS = pytest.mark.parametrize("step", [-7200, 7200])


@contextlib.contextmanager
def clock_stepped(seconds):
    time.clock_settime(time.CLOCK_REALTIME, time.time() + seconds)
    try:
        yield
    finally:
        time.clock_settime(time.CLOCK_REALTIME, time.time() - seconds)


def times(exporter):
    """By family and id. None may be in the future."""
    scrape = exporter.scrape("|".join(TIMES))
    found = {(it, path): at for it in TIMES for path, at in scrape.by("id", it).items()}
    assert {key: at for key, at in found.items() if at > time.time()} == {}
    return found


def run_and_end(exporter, group):
    process = group.create().start(SLEEP)
    exporter.own_metrics()
    process.kill()
    process.wait()
    group.remove()


@STEPS
def test_ages_stay_true_when_the_clock_is_stepped(step, start, top):
    (top / "old.service").create().start(SLEEP)
    exporter = start()
    run_and_end(exporter, top / "ended.service")
    before = times(exporter)
    # The shipped alerts know a step by the root's start time.
    assert {(STARTED, "/"), (TIMES[2], "/test/ended.service")} <= before.keys()

    with clock_stepped(step):
        stepped = time.time()
        (top / "new.service").create().start(SLEEP)
        run_and_end(exporter, top / "brief.service")
        after = times(exporter)
    expected = {key: at + step for key, at in before.items()}
    assert {key: after[key] for key in before} == pytest.approx(expected, abs=ROUNDING)
    new = [at for key, at in after.items() if key not in before]
    assert len(new) == 3
    assert min(new) > stepped - ROUNDING


@STEPS
def test_the_clock_was_stepped_before_the_start(step, start, top):
    (top / "empty").create()
    (top / "running").create().start(SLEEP)
    with clock_stepped(step):
        stepped = time.time()
        # Within 2 s of its own first lookup, the exporter does not go by a process's start.
        time.sleep(ROUNDING + 1)
        exporter = start()
        found = times(exporter)
        process_start = exporter.scrape("process_").value("process_start_time_seconds")
    assert found[STARTED, "/test/running"] <= stepped + 1
    assert found[STARTED, "/test/empty"] <= process_start


def test_a_start_after_the_kernel_has_dropped_the_inodes(start, top):
    def is_forgotten():
        drop_caches()
        return all(it.stat().st_mtime > ran + ROUNDING + 1 for it in running.directories())

    empty, running = (top / "empty").create(), (top / "running").create()
    running.start(SLEEP)
    ran = time.time()
    time.sleep(ROUNDING + 1)
    until("the inodes to be dropped", is_forgotten)
    running.start(SLEEP)
    drop_caches()

    # Without inotify, nothing looks at a cgroup before the first scrape.
    for exporter in (start("--max-watches=0"), start()):
        time.sleep(1)
        scrape = exporter.scrape(f"process_|{STARTED}")
        started = scrape.by("id", STARTED)
        assert started[running.id] <= ran + 1
        assert empty.id in started
        assert max(started.values()) <= scrape.value("process_start_time_seconds")
