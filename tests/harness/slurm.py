"""Jobs of the Slurm that tests/guest/workloads/host started, and what Slurm says of them."""

import functools
import os
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from harness.cgroups import MIB, SYSFS, Cgroup
from harness.wait import until
from harness.workloads import User, output, pids, wait_until_gone

GATE = "read -r _ </tmp/gate"
"""In a job's script, waits for `open_gate`."""
SLEEP = "sleep 86400"
WORK = "dd if=/dev/urandom of=/dev/null bs=20M count=5"
"""Uses some CPU time and 20 MiB."""

_GATE = Path(GATE.partition("<")[2])


@dataclass(frozen=True)
class Job:
    number: str
    sluid: str
    """Empty before Slurm 26.05, which is the first to name cgroups by it."""
    user: User
    cpus: int
    memory: int
    started: float
    cgroup: Cgroup

    def wait_for_program(self, name: str) -> None:
        """The extern step does not count, as Slurm 24.11 runs a `sleep` of its own there."""

        def runs() -> bool:
            try:
                tasks = set(pids(self.cgroup)) - set(pids(self.cgroup / "step_extern"))
                return any(Path(f"/proc/{pid}/comm").read_text() == f"{name}\n" for pid in tasks)
            except OSError:
                return False

        until(f"job {self.number} to run {name}", runs)

    def wait_for_end(self) -> str:
        """Returns the job's last state, once its cgroup has gone."""

        def last_state() -> str:
            state = _squeue(f"--jobs={self.number}", "--format=%T")
            return "" if state in ("CONFIGURING", "RUNNING", "COMPLETING") else state

        state = until(f"job {self.number} to end", last_state)
        wait_until_gone(self.cgroup)
        return state

    def cancel(self) -> None:
        output("scancel", self.number)
        self.wait_for_end()


def submit(user: User, script: str, *options: str) -> list[Job]:
    """Returns the job, or each task of an array, once Slurm has started it."""
    if not _GATE.exists():
        os.mkfifo(_GATE)
    command = user.command("sbatch", "--parsable", *options, f"--wrap={script}")
    chosen = f"--jobs={output(*command)}"
    until("the job to start", lambda: "PENDING" not in _squeue(chosen, "--format=%T"))
    columns = "JobID,UserName,NumCPUs,MinMemory,StartTime" + (",SLUID" if _has_sluids() else "")
    return [_job(*line.split()) for line in _squeue(chosen, f"--Format={columns}").splitlines()]


def open_gate() -> None:
    _GATE.write_text("\n")


def _job(number: str, user: str, cpus: str, memory: str, start: str, sluid: str = "") -> Job:
    [scope] = SYSFS.glob("system.slice/*slurmstepd.scope")
    cgroup = Cgroup(f"/system.slice/{scope.name}") / (sluid or f"job_{number}")
    started = datetime.fromisoformat(start).timestamp()
    limit = int(memory.removesuffix("M")) * MIB
    return Job(number, sluid, User(user), int(cpus), limit, started, cgroup)


def _squeue(*options: str) -> str:
    return output("squeue", "--noheader", "--states=all", *options)


@functools.cache
def _has_sluids() -> bool:
    return int(output("squeue", "--version").split()[1].split(".")[0]) >= 26
