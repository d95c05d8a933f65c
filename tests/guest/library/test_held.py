"""Held views give what unheld ones do, open nothing, and notice when their files go."""

import contextlib
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness.cgroups import BUSYBOX, MIB, MODE, ROOT, SLEEP
from harness.page_cache import fill_cache
from harness.wait import eventually

CONTROLLERS = ["memory", "cpu", "io", "pids", "cpuset"]


def watch(probe, cgroup):
    watcher = probe(ROOT)
    watcher.ask(f"watch {cgroup.id}")
    return watcher


def views(watcher):
    """The held views, once they equal the unheld: two readings can straddle a change."""
    found = []

    def agree():
        found[:] = watcher.ask("views")
        for budget in (it["budget"] for it in found if isinstance(it["budget"], dict)):
            if budget["memory_available_bound"][0] == "Host":
                del budget["memory_available"]
        assert found[0] == found[1]

    eventually(agree, timeout=30)
    return found[0]


def limit(cgroup, amount):
    cgroup.limit_memory(amount * MIB)
    cgroup.limit_cpus(amount / 100)
    cgroup.file("pids.max").write_text(str(amount))


def assert_limited(seen, amount):
    assert seen["memory"]["limit"] == seen["budget"]["memory_limit"] == amount * MIB
    assert (seen["cpu"]["quota"], seen["budget"]["cpus"]) == (amount * 1000, amount / 100)
    assert seen["pids"]["limit"] == amount


def toggle(parent, sign):
    parent.file("cgroup.subtree_control").write_text(" ".join(sign + it for it in CONTROLLERS))


@contextlib.contextmanager
def opens_nothing(watcher):
    log = Path("/tmp/strace")
    command = ["strace", "-o", log, "-p", str(watcher.process.pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as strace:
        try:
            assert "attached" in strace.stderr.readline()
            yield
        finally:
            strace.terminate()
    calls = Counter(line.partition("(")[0] for line in log.read_text().splitlines())
    assert calls["pread64"] >= 30, calls
    assert not [call for call in calls if "open" in call], calls


@pytest.fixture
def cached():
    """Gives a cgroup 16 MiB of clean page cache."""
    files = []

    def cached(cgroup):
        files.append(Path(f"/disk/cached-{len(files)}"))
        fill_cache(cgroup, files[-1], 16)

    yield cached
    for file in files:
        file.unlink()


def test_held_views_follow_the_cgroup(app, probe):
    watcher = watch(probe, app)
    assert views(watcher)["pids"]["current"] == 0
    limit(app, 50)
    app.run_out_of_memory()
    write = f"{BUSYBOX} dd if=/dev/zero of=/disk/held bs=1M count=2 oflag=direct; rm /disk/held"
    assert app.start(write).wait() == 0
    app.start(SLEEP)
    seen = views(watcher)
    assert_limited(seen, 50)
    assert (seen["memory"]["oom_kills"], seen["pids"]["current"]) == (1, 1)
    assert MODE != "v2" or seen["io"]["written_bytes"] >= 2 * MIB


@pytest.mark.parametrize("where", ["limited", "root", "no-controllers"])
def test_polling_opens_nothing(pod, app, probe, where):
    limit(pod, 90)
    cgroup = {"limited": app, "root": ROOT, "no-controllers": (app / "leaf").create()}[where]
    watcher = probe(cgroup)
    watcher.ask("watch self")
    watcher.ask("poll 1")
    with opens_nothing(watcher):
        watcher.ask("poll 3")


def test_growing_beside_page_cache_opens_nothing(pod, app, sibling, probe, cached):
    pod.limit_memory(96 * MIB)
    cached(sibling)
    cache = probe(app)
    with opens_nothing(cache):
        assert cache.ask("fit") > 64


@pytest.mark.modes("v2")
@pytest.mark.parametrize("whose", ["app", "pod"])
def test_each_change_of_protection_is_seen_at_once(pod, app, sibling, probe, cached, whose):
    pod.limit_memory(96 * MIB)
    cached(app)
    cached(sibling)
    watcher = watch(probe, {"app": app, "pod": pod}[whose])

    def room():
        held, unheld = (it["budget"]["memory_available"] / MIB for it in watcher.ask("views"))
        assert held == pytest.approx(unheld, abs=2)
        return held

    whole = room()
    sibling.file("memory.min").write_text(str(12 * MIB))
    assert room() == pytest.approx(whole - 12, abs=2)
    # The number of children stays the same. The old one's cache is still charged to the pod.
    sibling.remove()
    sibling.create().file("memory.min").write_text(str(4 * MIB))
    assert room() == pytest.approx(whole - 4, abs=2)
    (pod / "late").create().file("memory.min").write_text(str(8 * MIB))
    assert room() == pytest.approx(whole - 12, abs=2)


@pytest.mark.modes("v2")
def test_controllers_that_come_and_go_are_noticed(pod, app, probe):
    toggle(pod, "-")
    watcher, inside = watch(probe, app), probe(app)
    assert views(watcher)["memory"] == "NotFound"
    for amount in (60, 70):
        toggle(pod, "+")
        limit(app, amount)
        assert_limited(watcher.ask("views")[0], amount)
        assert inside.budget()["memory_limit"] == amount * MIB
        toggle(pod, "-")
        seen = views(watcher)
        assert (seen["memory"], seen["pids"], seen["io"]) == ("NotFound",) * 3
        assert inside.budget()["memory_limit_bound"][0] == "Host"


@pytest.mark.modes("v2")
def test_controllers_that_went_and_came_between_two_readings_are_noticed(pod, app, probe):
    limit(app, 60)
    watcher, inside = watch(probe, app), probe(app)
    assert_limited(views(watcher), 60)
    assert inside.budget()["memory_limit"] == 60 * MIB
    toggle(pod, "-")
    toggle(pod, "+")
    limit(app, 70)
    assert_limited(watcher.ask("views")[0], 70)
    assert inside.budget()["memory_limit"] == 70 * MIB


@pytest.mark.parametrize("was_read", [True, False])
def test_a_removed_cgroup_stays_removed(app, probe, was_read):
    watcher = watch(probe, app)
    if was_read:
        views(watcher)
    for change in (app.remove, app.create):
        change()
        held, unheld = watcher.ask("views")
        if MODE == "v1":
            del held["pressure"]
        assert held == dict.fromkeys(held, "Removed")
        assert unheld["budget"] == "Removed"
        assert set(unheld.values()) <= {"Removed", "NotFound"}
