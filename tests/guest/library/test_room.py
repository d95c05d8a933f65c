"""A cache that grows while `memory_available()` leaves 8 MiB is safe, and gets most of the room.

The true room is found without the library: a program allocates there until it is killed.
"""

import re
import subprocess
from pathlib import Path

import pytest
from harness.cgroups import BUSYBOX, MIB, MODE, V2
from harness.page_cache import assert_hot, fill_cache, stat
from harness.probe import PROGRAMS, Killed, in_container
from harness.wait import until

FILE = Path("/disk/room")
SHARED = Path("/dev/shm/room")
UNKILLABLE = ["choom", "-n", "-1000", "--"]
LOCK = f"""
import ctypes, mmap, time
with open("{FILE}", "r+b") as file:
    pages = mmap.mmap(file.fileno(), 0)
start = ctypes.byref(ctypes.c_char.from_buffer(pages))
assert ctypes.CDLL(None).mlock(start, len(pages)) == 0
print(flush=True)
time.sleep(86400)
"""


@pytest.fixture(autouse=True)
def no_files():
    yield
    FILE.unlink(missing_ok=True)
    SHARED.unlink(missing_ok=True)


@pytest.fixture
def swap():
    script = "fallocate -l 256M $0; chmod 600 $0; mkswap -q $0; swapon $0"
    subprocess.run(["sh", "-ec", script, "/disk/swap"], check=True)
    yield
    subprocess.run(["sh", "-ec", "swapoff $0; rm $0", "/disk/swap"], check=True)


@pytest.fixture
def compare(request, capsys):
    """Requires 80% of the true room, and prints the share."""

    def compare(cached, room):
        with capsys.disabled():
            print(f"\n{MODE} {request.node.name}: {cached} of {room} MiB, {cached / room:.0%}")
        assert 0.8 * room <= cached < room

    return compare


def size_cache(app, bound, wrapper=()):
    """Runs the example, which must survive and name `bound`. Returns the MiB that it cached."""
    command = [*app.wrapper(), *wrapper, PROGRAMS / "size_cache"]
    output = subprocess.check_output(command, text=True)
    assert app.oom_kills() == 0
    cached, named = re.fullmatch(r"cached (\d+) MiB\nbound by (.+)\n", output).groups()
    assert re.fullmatch(bound, named)
    return int(cached)


def limit_of(cgroup):
    return f"{'memory.max' if V2 else 'memory.limit_in_bytes'} of {cgroup.id}"


def write(cgroup, path, mib):
    assert cgroup.start(f"{BUSYBOX} dd if=/dev/zero of={path} bs=1M count={mib}").wait() == 0


def stalled_microseconds(cgroup):
    return int(cgroup.file("memory.pressure").read_text().split()[4].removeprefix("total="))


def assert_never_reclaimed(limited):
    """With no page cache to drop, the limit must not even have been touched."""
    if V2:
        events = limited.counters("memory.events")
        assert (events["high"], events["max"], stalled_microseconds(limited)) == (0, 0, 0)
    else:
        assert limited.file("memory.failcnt").read_text() == "0\n"


def test_alone(app, probe, compare):
    app.limit_memory(64 * MIB)
    cached = size_cache(app, limit_of(app))
    assert_never_reclaimed(app)
    compare(cached, probe(app).exhaust())


@pytest.fixture
def crowded(pod, sibling, probe):
    """The sibling holds 100 MiB of the pod's 160."""
    pod.limit_memory(160 * MIB)
    probe(sibling, UNKILLABLE).ask("allocate 100")


def test_beside_a_sibling(pod, app, crowded, probe, compare):
    # The app's own limit is the lower one, but the pod has less room.
    app.limit_memory(128 * MIB)
    cached = size_cache(app, limit_of(pod))
    assert_never_reclaimed(pod)
    compare(cached, probe(app).exhaust())


def test_the_limit_less_the_working_set_is_killed_beside_a_sibling(app, crowded, probe):
    with pytest.raises(Killed):
        probe(app).ask("fit-working-set")
    assert app.oom_kills() == 1


def test_over_hot_page_cache(app, probe, compare):
    app.limit_memory(100 * MIB)
    fill_cache(app, FILE, 88, times=3)
    assert_hot(app, 80)
    cached = size_cache(app, limit_of(app))
    fill_cache(app, FILE, 88, times=3)
    compare(cached, probe(app).exhaust())


@pytest.mark.modes("v2")
@pytest.mark.parametrize("cache", [0, 48])
def test_under_memory_high(pod, app, probe, compare, cache):
    pod.file("memory.high").write_text(str(64 * MIB))
    if cache:
        fill_cache(app, FILE, cache, times=3)
    cached = size_cache(app, f"memory.high of {pod.id}")
    if cache:
        # Each crossing is undone by dropping cache. Only use that stays above is made to sleep.
        assert int(pod.file("memory.peak").read_text()) < 67 * MIB
    else:
        assert_never_reclaimed(pod)
    # Past memory.high a program crawls instead of dying, so the room is measured as a hard limit.
    pod.file("memory.high").write_text("max")
    pod.limit_memory(64 * MIB)
    compare(cached, probe(app).exhaust())


def test_after_a_resize(app, probe, compare):
    cache = probe(app)
    sizes = {}
    # The kernel kills or refuses if a limit is put below use, so each cut fits in the reserve.
    for limit in (56, 80, 74, 68, 62):
        app.limit_memory(limit * MIB)
        sizes[limit] = cache.ask("fit")
    assert cache.ask("fit-unheld") == pytest.approx(sizes[62], abs=1)
    assert sizes[56] < sizes[62] < sizes[68] < sizes[74] < sizes[80]
    assert_never_reclaimed(app)
    cache.stop()
    for limit in (80, 62):
        app.limit_memory(limit * MIB)
        compare(sizes[limit], probe(app).exhaust())


def test_shared_memory_is_not_room(app, probe, compare):
    app.limit_memory(112 * MIB)
    write(app, SHARED, 48)
    compare(size_cache(app, limit_of(app)), probe(app).exhaust())


def test_locked_pages_are_not_room(pod, app, sibling, probe, compare):
    pod.limit_memory(112 * MIB)
    fill_cache(sibling, FILE, 40)
    command = [*sibling.wrapper(), *UNKILLABLE, "python3", "-Sc", LOCK]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as locker:
        try:
            assert locker.stdout.readline()
            until("the pages to be locked", lambda: stat(sibling, "unevictable") > 38 * MIB)
            compare(size_cache(app, limit_of(pod)), probe(app).exhaust())
        finally:
            locker.kill()


def test_dirty_cache_is_room_once_it_is_written(app, probe, compare):
    app.limit_memory(96 * MIB)
    write(app, FILE, 48)
    # The kernel may write it out at any time, so here the cache need only survive.
    size_cache(app, limit_of(app))
    write(app, FILE, 48)
    subprocess.run(["sync", FILE], check=True)
    compare(size_cache(app, limit_of(app)), probe(app).exhaust())


def test_a_siblings_clean_cache_is_room(pod, app, sibling, probe, compare):
    pod.limit_memory(96 * MIB)
    fill_cache(sibling, FILE, 64, times=3)
    compare(size_cache(app, limit_of(pod)), probe(app).exhaust())


@pytest.mark.modes("v2")
@pytest.mark.parametrize("owner", ["sibling", "app"])
def test_cache_that_memory_min_protects_is_not_room(pod, app, sibling, probe, compare, owner):
    pod.limit_memory(112 * MIB)
    protected = {"sibling": sibling, "app": app}[owner]
    protected.file("memory.min").write_text(str(112 * MIB if owner == "app" else 64 * MIB))
    # Protection ends when a cgroup has no processes.
    probe(protected)
    fill_cache(protected, FILE, 48)
    cached = size_cache(app, limit_of(pod))
    compare(cached, probe(app).exhaust())


@pytest.mark.modes("v1", "hybrid")
def test_a_limit_on_memory_and_swap(swap, pod, app, sibling, probe, compare):
    pod.limit_memory(96 * MIB)
    pod.file("memory.memsw.limit_in_bytes").write_text(str(96 * MIB))
    # What the sibling has in swap is not in the pod's usage, but counts against that limit.
    sibling.limit_memory(8 * MIB)
    probe(sibling, UNKILLABLE).ask("allocate 32")
    assert stat(sibling, "swap") > 20 * MIB
    cached = size_cache(app, f"memory.memsw.limit_in_bytes of {pod.id}")
    compare(cached, probe(app).exhaust())


def test_in_a_container(app, probe, compare):
    app.limit_memory(64 * MIB)
    cached = size_cache(app, r"memory\.\w+ of /", in_container())
    compare(cached, probe(app).exhaust())


@pytest.mark.modes("v2")
@pytest.mark.parametrize("way", ["fit", "fit-unheld"])
def test_protection_that_comes_later(pod, app, sibling, probe, compare, way):
    pod.limit_memory(112 * MIB)
    cache = probe(app)
    sibling.file("memory.min").write_text(str(64 * MIB))
    probe(sibling)
    fill_cache(sibling, FILE, 48)
    cached = cache.ask(way)
    cache.stop()
    compare(cached, probe(app).exhaust())


@pytest.mark.modes("v2")
def test_protection_further_down_the_same_branch(top, pod, app, sibling, probe, compare):
    top.limit_memory(144 * MIB)
    for protected in (pod, sibling):
        protected.file("memory.min").write_text(str(52 * MIB))
    probe(sibling)
    fill_cache(sibling, FILE, 48)
    compare(size_cache(app, limit_of(top)), probe(app).exhaust())
