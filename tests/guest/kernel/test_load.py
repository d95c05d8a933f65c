"""Too few descriptors, too many scrapers, inotify in trouble, and a read that never returns."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness.cgroups import MIB, SLEEP, V2, linger
from harness.exporter import PATIENT
from harness.exposition import Scrape
from harness.inotify import SHORT_QUEUE, inotify_limit, overflow
from harness.load import churn
from harness.server import get
from harness.stall import stallable
from harness.wait import until

SCRAPERS = 30
MEMORY_LIMIT = "container_spec_memory_limit_bytes"


def fill(top, count, **options):
    return [(top / f"c{index}").create(**options) for index in range(count)]


def at_once(count, request):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: request(), range(count)))


@pytest.mark.parametrize("descriptors", [64, 400, 100000])
def test_30_scrapers_each_get_a_whole_scrape(descriptors, start, top):
    fill(top, 40)
    whole = start().scrape().cgroups()
    exporter = start(wrapper=["prlimit", f"--nofile={descriptors}"])
    replies = at_once(SCRAPERS, lambda: get(exporter.port, "/metrics", PATIENT))
    assert [reply.status for reply in replies] == [200] * SCRAPERS
    for body in {reply.body for reply in replies}:
        scrape = Scrape(body)
        assert scrape.cgroups() == whole
        assert scrape.errors() == {}


def change_much(top, groups):
    """Returns the limit that each cgroup below `top` has afterwards."""
    groups.pop().remove()
    groups += [(group / "new").create() for group in groups[:1]] + [(top / "new").create()]
    for group in groups:
        group.limit_memory(16 * MIB)
    return {group.id: 16 * MIB for group in groups}


def limits_below(top, scrape):
    limits = scrape.by("id", MEMORY_LIMIT)
    return {path: limits.get(path) for path in scrape.cgroups(top.id)}


@pytest.mark.parametrize(("limit", "value"), [("max_user_instances", 0), ("max_user_watches", 5)])
def test_inotify_is_refused(limit, value, start, top):
    groups = fill(top, 20, parent=True)
    with inotify_limit(limit, value):
        exporter = start("--max-watches=10000")
        exporter.scrape()
        assert exporter.handles().watches <= value
        expected = change_much(top, groups)
        scrape = exporter.scrape()
    assert limits_below(top, scrape) == expected
    assert scrape.degraded() == {"watches"}
    assert set(scrape.errors()) <= {"watch"}
    assert len(exporter.log().splitlines()) < 15


def start_with_short_queues(start):
    with inotify_limit("max_queued_events", SHORT_QUEUE):
        exporter = start()
        assert exporter.scrape().errors() == {}
    return exporter


def test_cgroups_and_limits_are_followed_again_after_an_overflow(start, top):
    groups = fill(top, 10, parent=True)
    exporter = start_with_short_queues(start)
    with overflow(exporter, top):
        expected = change_much(top, groups)
    assert limits_below(top, exporter.scrape()) == expected
    errors = exporter.scrape().errors()
    assert set(errors) == {"watch"}

    # One is older than the overflow, and the other was made during it.
    for group in (groups[1], groups[-1]):
        child = (group / "later").create()
        group.limit_memory(8 * MIB)
        expected[group.id] = 8 * MIB
        assert set(exporter.scrape().cgroups(group.id)) == {child.id}
        child.remove()
        scrape = exporter.scrape()
        assert limits_below(top, scrape) == expected
        assert scrape.errors() == errors
    # Without watches every scrape would list the tree, and be just as right.
    assert exporter.handles().watches == start_with_short_queues(start).handles().watches


@pytest.mark.modes("v2", "hybrid")
def test_exits_are_caught_again_after_an_overflow_and_none_is_repeated(start, top):
    def service(name):
        group = (top / f"{name}.service").create()
        group.limit_memory(2 * MIB)
        return group

    def exit_time(group):
        return exporter.scrape().value("cgstat_exited_time_seconds", id=group.id)

    names = ["ancient", "old", "running", "brief", "waiting"]
    ancient, old, running, brief, waiting = map(service, names)
    ancient.run_out_of_memory()
    running.run_out_of_memory()
    sleeper = running.start(SLEEP)
    exporter = start_with_short_queues(start)
    old.run_out_of_memory()
    linger()
    ended = until("the first exit", lambda: exit_time(old))
    with overflow(exporter, top):
        sleeper.kill()
        sleeper.wait()
        brief.run_out_of_memory()
        unheard_of = service("unheard-of")
    until("the exits that were not notified", lambda: exit_time(running) and exit_time(brief))
    errors = exporter.scrape().errors()
    assert set(errors) == {"watch"}

    # No scrape falls between these kills and the removal of their cgroups.
    caught = [waiting, unheard_of, service("later")]
    for group in caught:
        group.run_out_of_memory()
        linger()
        group.remove()
    scrape = exporter.scrape()
    expected = {group.id: 1 for group in (old, running, brief, *caught)}
    assert scrape.by("id", "cgstat_exited_oom_kills") == expected
    assert exit_time(old) == ended
    assert scrape.errors() == errors


def test_a_read_hangs(start, top):
    def status(path, timeout="1"):
        return get(exporter.port, path, {"X-Prometheus-Scrape-Timeout-Seconds": timeout}).status

    group = (top / "a").create()
    with stallable(group.file("memory.stat"), b"anon 42\nrss 42\ntotal_rss 42\n") as flowing:
        exporter = start()
        before = exporter.scrape()
        assert before.value("container_memory_rss", id=group.id) == 42
        threads = len(list(Path(f"/proc/{exporter.process.pid}/task").iterdir()))

        flowing.clear()
        assert at_once(5, lambda: status("/metrics")) == [503] * 5
        began = time.monotonic()
        assert status("/metrics", timeout="15") == 503
        assert 7 < time.monotonic() - began < 30
        until("/healthz to fail", lambda: status("/healthz") == 503)
        assert len(list(Path(f"/proc/{exporter.process.pid}/task").iterdir())) == threads

        # The collection that hung began too early to know of this one.
        late = (top / "late").create()
        flowing.set()
        until("/healthz to recover", lambda: status("/healthz") == 200)
        assert set(exporter.scrape().cgroups()) == {*before.cgroups(), late.id}


def test_descriptors_and_watches_return(start, top):
    exporter = start()
    exporter.scrape()
    idle = exporter.handles()
    groups = fill(top, 30)
    for group in groups[:5]:
        group.start(SLEEP)
    exporter.scrape()
    full = exporter.handles()
    assert full.descriptors > idle.descriptors + len(groups)
    assert full.watches >= idle.watches + len(groups)

    with churn(top) as churning:
        while churning.short_of(1000 if V2 else 200):
            exporter.scrape()
    for group in groups:
        group.destroy()
    exporter.scrape()
    assert exporter.handles() == idle
