"""The hosts that are scraped, and the floor's files on them."""

import contextlib
import itertools
import os
import random
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from plan import CHURN_PERCENT

ROOT = Path("/sys/fs/cgroup")
IS_V2 = (ROOT / "cgroup.controllers").exists()

# What a scrape needs, of a cgroup that has no CPU quota on v1. Limits seldom change.
V1_FILES = """
    cpuacct.usage cpuacct.stat memory.usage_in_bytes memory.stat memory.failcnt memory.oom_control
    memory.max_usage_in_bytes memory.kmem.usage_in_bytes blkio.bfq.io_serviced_recursive
    blkio.throttle.io_serviced_recursive pids.current pids.events
"""
V2_FILES = """
    cpu.stat memory.current memory.peak memory.swap.current memory.stat memory.events io.stat
    pids.current pids.events cpu.pressure memory.pressure io.pressure
"""
SETTLE_SECONDS = 3
# cAdvisor first reads a new cgroup up to two of its periods after finding it.
GRACE_PERIODS = 3

# The id of a cgroup that was removed, and of the one that was made for it.
Replacement = tuple[str, str]


def _files_by_mount() -> dict[Path, list[str]]:
    if IS_V2:
        return {ROOT: V2_FILES.split()}
    # An empty cgroup exists in the cpu hierarchy too, though nothing there is read each time.
    mounts: dict[Path, list[str]] = {(ROOT / "cpu").resolve(): []}
    for file in V1_FILES.split():
        mounts.setdefault((ROOT / file.split(".")[0]).resolve(), []).append(file)
    return mounts


FILES = _files_by_mount()


def floor_files(cgroup: str) -> dict[str, list[str]]:
    """Names by directory. Not every cgroup has all of them."""
    return {f"{mount}{cgroup}": names for mount, names in FILES.items() if names}


@dataclass
class Host:
    top: str
    """The cgroup that the workloads are below."""
    workloads: dict[str, str]
    """The name of each by its cgroup, which is empty unless a runtime gave it one."""
    others: list[str]
    """The cgroups that are not workloads."""
    is_busy: bool
    """Whether every workload uses some CPU in every period."""
    network_pids: list[int] = field(default_factory=list)
    """A process in each network namespace."""
    replace: Callable[[str], str] | None = None
    """With churn: removes a workload, makes another, and returns the new one's id."""
    _recent: deque[list[str]] = field(default_factory=lambda: deque(maxlen=GRACE_PERIODS))
    _random: random.Random = field(default_factory=lambda: random.Random(0))

    def cgroups(self) -> list[str]:
        return [*self.others, *self.workloads]

    def young(self) -> set[str]:
        return set(itertools.chain(*self._recent))

    def churn(self) -> list[Replacement]:
        """Replaces workloads that are scattered over the tree."""
        if not self.replace:
            return []
        count = max(1, round(len(self.cgroups()) * CHURN_PERCENT / 100))
        chosen = self._random.sample(list(self.workloads), count)
        replacements = [(old, self.replace(old)) for old in chosen]
        for old, new in replacements:
            self.workloads[new] = self.workloads.pop(old)
        self._recent.append([new for _, new in replacements])
        return replacements

    def floor_files(self) -> dict[str, list[str]]:
        files = {f"/proc/{pid}/net": ["dev"] for pid in self.network_pids}
        for cgroup in self.cgroups():
            files |= floor_files(cgroup)
        return files


@contextlib.contextmanager
def empty_cgroups(count: int, has_churn: bool = False) -> Iterator[Host]:
    """A subtree of our own, named as Kubernetes would: pods of three, with ids that look random."""
    digests = (sha256(str(index).encode()).hexdigest() for index in itertools.count())
    made: dict[Path, None] = {}

    def make(cgroup: str) -> str:
        for mount in FILES:
            (directory := mount / cgroup[1:]).mkdir()
            made[directory] = None
            if IS_V2 and not cgroup.endswith(".scope"):
                (directory / "cgroup.subtree_control").write_text("+cpu +memory +io +pids")
        return cgroup

    def make_workload(pod: str) -> str:
        return make(f"{pod}/cri-containerd-{next(digests)}.scope")

    def replace(old: str) -> str:
        for mount in FILES:
            (mount / old[1:]).rmdir()
            del made[mount / old[1:]]
        return make_workload(os.path.dirname(old))

    try:
        top = make(f"/cgstat-bench-{os.getpid()}")
        host = Host(top, {}, [top], is_busy=False, replace=replace if has_churn else None)
        for index in range(count - 1):
            if index % 4 == 0:
                uid = str(uuid.UUID(next(digests)[:32])).replace("-", "_")
                host.others.append(make(f"{top}/kubepods-pod{uid}.slice"))
            else:
                host.workloads[make_workload(host.others[-1])] = ""
        yield host
    finally:
        for directory in reversed(made):
            directory.rmdir()
        # The kernel frees removed cgroups in the background.
        time.sleep(SETTLE_SECONDS)
