"""Drives crates/cgstat/tests/probe in a cgroup, and hides parts of the host from it."""

import json
import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.cgroups import BUSYBOX, MOUNTS, SYSFS, V2, Cgroup

PROGRAMS = Path(os.environ["CGSTAT_EXAMPLES"])
# Given a bare name, the shell of BusyBox runs its own version, which lacks options.
UNSHARE = "/usr/bin/unshare"


class Killed(Exception):
    """The probe got SIGKILL, which here only the OOM killer sends."""


class Probe:
    def __init__(self, cgroup: Cgroup, wrapper: Sequence[str] = ()) -> None:
        """`wrapper` is a command that runs in the cgroup, and executes its arguments."""
        self.process = subprocess.Popen(
            [*cgroup.wrapper(), *wrapper, PROGRAMS / "probe"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.ask("allocate 0")

    def ask(self, command: str) -> Any:
        print(command, file=self.process.stdin, flush=True)
        assert self.process.stdout
        if answer := self.process.stdout.readline():
            return json.loads(answer)
        if self.process.wait() == -signal.SIGKILL:
            raise Killed(command)
        raise RuntimeError(f"{command}: the probe ended with status {self.process.returncode}")

    def budget(self) -> Any:
        """The held budget, which must agree with a fresh one but for the room, as that moves."""
        held, fresh = self.ask("budget")
        assert {**held, "memory_available": 0} == {**fresh, "memory_available": 0}
        slack = 64 << 20 if held["memory_available_bound"][0] == "Host" else 2 << 20
        assert abs(held["memory_available"] - fresh["memory_available"]) < slack, (held, fresh)
        return held

    def exhaust(self) -> int:
        """Allocates without asking until it is killed, and returns how many MiB it had by then."""
        answers, _ = self.process.communicate("exhaust\n")
        assert self.process.returncode == -signal.SIGKILL
        return int(answers.split()[-1])

    def stop(self) -> None:
        with self.process:
            self.process.kill()


def with_mounts(*commands: str, cgroup_namespace: bool = False) -> list[str]:
    """A wrapper that runs shell commands in a new mount namespace first."""
    unshare = [UNSHARE, "--mount", *(["--cgroup"] if cgroup_namespace else [])]
    return [*unshare, BUSYBOX, "sh", "-ec", "; ".join([*commands, 'exec "$@"']), "sh"]


def in_container() -> list[str]:
    """A wrapper that makes a cgroup namespace with mounts of its own, as runtimes do on v2."""
    commands = [UNMOUNT] if V2 else [UNMOUNT, f"mount -t tmpfs tmpfs {SYSFS}"]
    for mount in MOUNTS:
        if V2 or mount.name == "unified":
            kind = "cgroup2"
        else:
            kind = "cgroup -o " + ("none,name=systemd" if mount.name == "systemd" else mount.name)
        commands += [f"mkdir -p {mount}", f"mount -t {kind} cgroup {mount}"]
    return with_mounts(*commands, cgroup_namespace=True)


def with_only(cgroup: Cgroup) -> list[str]:
    """A wrapper that binds one cgroup over each mount, as runtimes do on v1."""
    pairs = zip(cgroup.directories(), MOUNTS, strict=True)
    return with_mounts(*(f"mount --bind {directory} {mount}" for directory, mount in pairs))


UNMOUNT = f"umount -l {SYSFS}"
WITH_THE_HOSTS_MOUNTS = [UNSHARE, "--cgroup"]
WITHOUT_ROOT = ["/usr/bin/setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
