"""Gives a cgroup page cache, and reads how much it has."""

from pathlib import Path

from harness.cgroups import BUSYBOX, MIB, V2, Cgroup
from harness.wait import eventually


def stat(cgroup: Cgroup, key: str) -> int:
    return cgroup.counters("memory.stat")[key if V2 else f"total_{key}"]


def fill_cache(cgroup: Cgroup, path: Path, mib: int, times: int = 1) -> None:
    """Fills the page cache with a clean file, at the cost of `cgroup`."""
    with path.open("wb") as file:
        file.truncate(mib * MIB)
    assert cgroup.start(f"{BUSYBOX} dd if={path} of=/dev/null bs=256k; " * times).wait() == 0
    eventually(lambda: assert_cached(cgroup, mib))


def assert_cached(cgroup: Cgroup, mib: int) -> None:
    assert stat(cgroup, "active_file") + stat(cgroup, "inactive_file") > (mib - 2) * MIB


def assert_hot(cgroup: Cgroup, mib: int) -> None:
    # The multi-generational LRU of 6.12 does not call pages active for being read.
    if Path("/sys/kernel/mm/lru_gen/enabled").read_text() == "0x0000\n":
        assert stat(cgroup, "active_file") > mib * MIB
