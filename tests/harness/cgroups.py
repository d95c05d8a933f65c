"""Makes cgroups in a guest, in every hierarchy at once, and runs processes in them."""

import contextlib
import errno
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.wait import until

if not os.path.ismount("/status"):
    raise SystemExit("this changes cgroups, so it runs only inside a guest of tests/guest/vm")

MIB = 1 << 20
BUSYBOX = "/boot/busybox"
SLEEP = f"exec {BUSYBOX} sleep 86400"
SYSFS = Path("/sys/fs/cgroup")
V2 = (SYSFS / "cgroup.controllers").exists()
MODE = "v2" if V2 else "hybrid" if (SYSFS / "unified").exists() else "v1"
MOUNTS = [SYSFS] if V2 else [m for m in sorted(SYSFS.iterdir()) if not m.is_symlink()]

Settings = Mapping[str, object]


@dataclass(frozen=True)
class Cgroup:
    id: str

    def __truediv__(self, name: str) -> "Cgroup":
        return Cgroup(f"{self.id.rstrip('/')}/{name}")

    def directories(self) -> list[Path]:
        return [mount / self.id[1:] for mount in MOUNTS]

    def file(self, name: str) -> Path:
        """On v1, the name's prefix chooses the hierarchy."""
        return (SYSFS if V2 else SYSFS / name.split(".")[0]) / self.id[1:] / name

    def counters(self, name: str) -> dict[str, int]:
        lines = self.file(name).read_text().splitlines()
        return {key: int(value) for key, value in map(str.split, lines)}

    def create(self, *, parent: bool = False) -> "Cgroup":
        """A parent hands its controllers down, so on v2 it cannot hold processes itself."""
        for directory in self.directories():
            directory.mkdir()
            if V2 and parent:
                names = (directory / "cgroup.controllers").read_text().split()
                (directory / "cgroup.subtree_control").write_text(" ".join(f"+{n}" for n in names))
            if directory.is_relative_to(SYSFS / "cpuset") and not V2:
                for name in ("cpuset.cpus", "cpuset.mems"):
                    (directory / name).write_text((directory.parent / name).read_text())
        return self

    def configure(self, v2: Settings, v1: Settings) -> None:
        for name, value in (v2 if V2 else v1).items():
            self.file(name).write_text(str(value))

    def limit_memory(self, limit: int) -> None:
        self.configure({"memory.max": limit}, {"memory.limit_in_bytes": limit})

    def limit_cpus(self, cpus: float) -> None:
        quota = round(cpus * 100_000)
        self.configure({"cpu.max": f"{quota} 100000"}, {"cpu.cfs_quota_us": quota})

    def oom_kills(self) -> int:
        return self.counters("memory.events" if V2 else "memory.oom_control")["oom_kill"]

    def wrapper(self) -> list[str]:
        """A command that executes its arguments in this cgroup."""
        joins = (f"echo $$ >{shlex.quote(f'{it}/cgroup.procs')}" for it in self.directories())
        return [BUSYBOX, "sh", "-ec", f'{"; ".join(joins)}; exec "$@"', "sh"]

    def join(self, pid: int) -> None:
        for directory in self.directories():
            (directory / "cgroup.procs").write_text(str(pid))

    def start(self, script: str) -> subprocess.Popen[bytes]:
        """Runs a shell script, which is in the cgroup before it does anything."""
        quiet = subprocess.DEVNULL
        shell = [BUSYBOX, "sh", "-c", f"read -r _; {script}"]
        process = subprocess.Popen(shell, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
        assert process.stdin
        with process.stdin:
            self.join(process.pid)
        return process

    def run_out_of_memory(self) -> None:
        """Has the OOM killer end one process here. Needs a limit of at most 64 MiB."""
        volunteer = "echo 1000 >/proc/self/oom_score_adj"
        hog = self.start(f"{volunteer}; exec {BUSYBOX} dd if=/dev/zero of=/dev/null bs=80M count=1")
        if hog.wait() != -signal.SIGKILL:
            raise RuntimeError(f"{self.id}: expected an OOM kill, got status {hog.returncode}")

    def remove(self) -> None:
        """Removes a cgroup that has no children and whose processes have ended."""
        for directory in self.directories():
            _remove_directory(directory)

    def destroy(self) -> None:
        """Kills the processes of the whole subtree, and removes it."""
        for top in self.directories():
            for directory, _, _ in os.walk(top, topdown=False):
                # A threaded cgroup refuses to list processes.
                threads = Path(directory, "cgroup.threads")
                members = threads if threads.exists() else threads.with_name("tasks")
                for pid in members.read_text().split():
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(int(pid), signal.SIGKILL)
                _remove_directory(Path(directory))


ROOT = Cgroup("/")


def drop_caches() -> None:
    """Makes the kernel forget inodes that nothing holds, and with them some notifications."""
    Path("/proc/sys/vm/drop_caches").write_text("2")


def linger() -> None:
    """Waits as a runtime does before it removes an empty cgroup.

    That is 50 ms, in slices: the guest's clock runs on while a busy host keeps it waiting.
    """
    for _ in range(10):
        time.sleep(0.005)


def _remove_directory(directory: Path) -> None:
    def removed() -> bool:
        try:
            directory.rmdir()
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            return False
        return True

    until(f"{directory} to empty", removed)
