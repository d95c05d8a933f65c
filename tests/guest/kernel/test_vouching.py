"""A file that is not read, because another vouches for it, still has the value that is exported."""

import contextlib
import ctypes
import os
import random
import subprocess
from pathlib import Path

import pytest
from harness.cgroups import BUSYBOX, MIB, SLEEP, SYSFS, V2
from harness.wait import until

MS_REMOUNT = 32
SWAP_FILE = "/disk/swap"
DISK = Path("/sys/block/vda/dev").read_text().strip()


@pytest.fixture
def tree(top):
    """Two pods of two leaves each, and every cgroup from the top down."""
    pods = [(top / name).create(parent=True) for name in ("a", "b")]
    leaves = [(pod / name).create() for pod in pods for name in ("x", "y")]
    return pods, leaves, [top, *pods, *leaves]


@pytest.fixture
def swap(tree):
    script = "fallocate -l 64M $0; chmod 600 $0; mkswap -q $0; swapon $0"
    subprocess.run(["sh", "-ec", script, SWAP_FILE], check=True)
    yield
    # What is swapped out might not fit its limit again.
    for pod in tree[0]:
        pod.destroy()
    subprocess.run(["swapoff", SWAP_FILE], check=True)
    os.remove(SWAP_FILE)


def number(group, name):
    return int(group.file(name).read_text())


def reads(group):
    if V2:
        fields = group.file("io.stat").read_text().split()
        return sum(int(it.removeprefix("rios=")) for it in fields if it.startswith("rios="))
    lines = group.file("blkio.throttle.io_serviced_recursive").read_text().splitlines()
    return sum(int(line.split()[2]) for line in lines if " Read " in line)


def in_files(group):
    values = {
        "container_threads": number(group, "pids.current"),
        "container_fs_reads_total": reads(group),
    }
    if not V2:
        values["container_oom_events_total"] = group.oom_kills()
        values["container_memory_failcnt"] = number(group, "memory.failcnt")
        return values
    if group.file("pids.events.local").exists():
        values["cgstat_pids_refused_forks_total"] = group.counters("pids.events.local")["max"]
    return values | {
        "cgstat_subtree_oom_kills_total": group.oom_kills(),
        "container_memory_events_max_total": group.counters("memory.events")["max"],
        "container_memory_swap": number(group, "memory.swap.current"),
    }


def check(exporter, groups, after):
    """Swap is freed in the background, so a value may be that from before the scrape or after."""
    before = [in_files(group) for group in groups]
    scrape = exporter.scrape()
    for group, earlier in zip(groups, before, strict=True):
        for family, later in in_files(group).items():
            found = sum(sample.value for sample in scrape.samples(family, id=group.id))
            low, high = sorted([earlier[family], later])
            assert low <= found <= high, f"{family} of {group.id} after {after}"
    assert scrape.errors() == {}


def kill(leaf):
    """The limit has come and gone by the next scrape."""
    leaf.limit_memory(16 * MIB)
    leaf.configure({"memory.swap.max": 0}, {"memory.memsw.limit_in_bytes": 32 * MIB})
    leaf.run_out_of_memory()
    unlimited = {"memory.memsw.limit_in_bytes": -1, "memory.limit_in_bytes": -1}
    leaf.configure({"memory.max": "max", "memory.swap.max": "max"}, unlimited)


def read_disk(leaf):
    script = "/usr/bin/dd if=/dev/vda of=/dev/null bs=4096 count=2 iflag=direct"
    assert leaf.start(script).wait() == 0


def test_every_event_is_in_the_next_scrape(exporter, tree, swap):
    """A write to a cgroup makes it be read anyway, so here the limits stay as they are."""
    _, leaves, groups = tree
    killed, swapping, forking, _ = leaves
    killed.limit_memory(16 * MIB)
    killed.configure({"memory.swap.max": 0}, {"memory.memsw.limit_in_bytes": 16 * MIB})
    swapping.limit_memory(8 * MIB)
    forking.file("pids.max").write_text("2")
    if not V2:
        killed.file("blkio.throttle.read_bps_device").write_text(f"{DISK} {1024 * MIB}")
    events = {
        "nothing": lambda: None,
        "a kill": killed.run_out_of_memory,
        "a read": lambda: read_disk(killed),
        "a read elsewhere": lambda: read_disk(leaves[3]),
        "a refused fork": lambda: forking.start("sleep 0.1 & sleep 0.1 & wait").wait(),
        "a start": lambda: leaves[3].start(SLEEP),
    }
    order = [*events, *events, "nothing", "nothing", "nothing"]
    random.Random(1).shuffle(order)
    for name in order:
        events[name]()
        check(exporter, groups, name)
    # Until now there was no swap, and its 0 was vouched for.
    swapping.start(f"{BUSYBOX} dd if=/dev/zero bs=12M count=1 | {BUSYBOX} sleep 86400")
    in_swap = "memory.swap.current" if V2 else "memory.failcnt"
    until("the hoard to pass its limit", lambda: number(swapping, in_swap))
    check(exporter, groups, "swapping")
    assert killed.oom_kills() == 2 and reads(killed) >= 4


def test_a_limit_that_comes_and_goes_between_two_scrapes(exporter, tree):
    _, leaves, groups = tree
    for leaf in leaves[:2]:
        for _ in range(3):
            check(exporter, groups, "nothing")
        kill(leaf)
    check(exporter, groups, "a kill")
    assert V2 or number(leaves[1], "memory.failcnt") > 0


@pytest.mark.modes("v2")
def test_a_controller_that_is_switched_off_and_on_resets_the_children(exporter, tree):
    pods, leaves, groups = tree
    kill(leaves[0])
    read_disk(leaves[0])
    for _ in range(2):
        check(exporter, groups, "a kill")
    for switch in ("-memory -io -pids", "+memory +io +pids"):
        pods[0].file("cgroup.subtree_control").write_text(switch)
    check(exporter, groups, "a reset")
    assert (pods[0].oom_kills(), leaves[0].oom_kills()) == (1, 0)


@contextlib.contextmanager
def mounted_with(options):
    """Uses the system call, since `mount` would keep the option when asked to drop it."""

    def remount(options):
        assert ctypes.CDLL(None).mount(None, bytes(SYSFS), None, MS_REMOUNT, options) == 0

    remount(options)
    try:
        yield
    finally:
        remount(b"")


@pytest.mark.modes("v2")
def test_a_parent_that_does_not_count_its_children_vouches_for_nothing(start, tree):
    pods, leaves, groups = tree
    leaves[0].limit_memory(16 * MIB)
    with mounted_with(b"memory_localevents"):
        exporter = start()
        for _ in range(3):
            check(exporter, groups, "nothing")
        leaves[0].run_out_of_memory()
        check(exporter, groups, "a kill")
        assert (pods[0].oom_kills(), leaves[0].oom_kills()) == (0, 1)


def test_files_that_are_vouched_for_are_not_held(start, tree):
    """One that had to be read a second time would be."""
    _, _, groups = tree
    exporter = start()
    for _ in range(3):
        check(exporter, groups, "nothing")
    links = (it.readlink() for it in Path(f"/proc/{exporter.process.pid}/fd").iterdir())
    held = {link.name for link in links if link.parent.name == "x"}
    spared = {"memory.events", "memory.swap.current", "io.stat", "pids.events"} if V2 else set()
    assert "memory.stat" in held
    assert not held & (spared | {"pids.current", "memory.failcnt", "memory.oom_control"})
