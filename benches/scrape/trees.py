"""The cgroups that are scraped, and the floor's files in them."""

import contextlib
import os
import subprocess
import time
import uuid
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

from harness.exporter import REPOSITORY

ROOT = Path("/sys/fs/cgroup")
IS_V2 = (ROOT / "cgroup.controllers").exists()

# Seventeen files on either version: eleven of usage, then six limits.
V1_FILES = """
    cpuacct.usage cpuacct.stat cpu.stat memory.usage_in_bytes memory.stat memory.failcnt
    memory.max_usage_in_bytes memory.kmem.usage_in_bytes blkio.throttle.io_serviced_recursive
    blkio.throttle.io_service_bytes_recursive pids.current
    cpu.shares cpu.cfs_quota_us cpu.cfs_period_us memory.limit_in_bytes
    memory.soft_limit_in_bytes pids.max
"""
V2_FILES = """
    cpu.stat memory.current memory.stat memory.peak memory.swap.current memory.events io.stat
    cpu.pressure memory.pressure io.pressure pids.current
    cpu.max cpu.weight memory.max memory.min memory.swap.max pids.max
"""
FILES = (V2_FILES if IS_V2 else V1_FILES).split()
SETTLE_SECONDS = 3


def mount_of(file: str) -> Path:
    return ROOT if IS_V2 else (ROOT / file.split(".")[0]).resolve()


def floor_files(cgroups: list[str]) -> list[str]:
    mounts = {file: mount_of(file) for file in FILES}
    return [f"{mounts[file]}/{cgroup}/{file}" for cgroup in cgroups for file in FILES]


def pod_paths(top: str, count: int) -> list[str]:
    """Named as Kubernetes would: pods of three containers, with ids that do not compress."""
    paths = [top]
    for index in range(count - 1):
        digest = sha256(str(index).encode()).hexdigest()
        if index % 4 == 0:
            pod = f"{top}/kubepods-pod{str(uuid.UUID(digest[:32])).replace('-', '_')}.slice"
        paths.append(f"{pod}/cri-containerd-{digest}.scope" if index % 4 else pod)
    return paths


@contextlib.contextmanager
def empty_cgroups(count: int) -> Iterator[list[str]]:
    """A fresh subtree for each program, so that each pays for the inodes that it looks up."""
    paths = pod_paths(f"cgstat-bench-{os.getpid()}", count)
    with contextlib.ExitStack() as made:
        # The kernel frees removed cgroups in the background.
        made.callback(time.sleep, SETTLE_SECONDS)
        for mount in {mount_of(file) for file in FILES}:
            for path in paths:
                (mount / path).mkdir()
                made.callback((mount / path).rmdir)
                if IS_V2 and not path.endswith(".scope"):
                    (mount / path / "cgroup.subtree_control").write_text("+cpu +memory +io +pids")
        yield paths


def fleet(count: int) -> list[str]:
    """In a guest: cgroups with limits and a process each."""
    subprocess.run([REPOSITORY / "tests/guest/populate", "fleet", str(count)], check=True)
    top = ROOT / "kubepods.slice"
    return [str(Path(folder).relative_to(ROOT)) for folder, _, _ in os.walk(top)]


def kernel_bytes() -> int:
    """Kernel memory charged to this process's cgroup, which the measured programs inherit."""
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = {name: path for _, names, path in lines for name in names.split(",")}
    if not IS_V2:
        return int(Path(f"{ROOT}/memory{own['memory']}/memory.kmem.usage_in_bytes").read_text())
    stat = Path(f"{ROOT}{own['']}/memory.stat").read_text().splitlines()
    return int(dict(line.split() for line in stat)["kernel"])
