"""The part of `compare` that runs in the guest: stages each case, and prints the crates' answers.

The true room is what the asking process can then take before it is killed or meets memory.high.
"""

import platform
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from harness.cgroups import MIB, MODE, ROOT, SLEEP, V2, Cgroup
from harness.wait import until

AS_CONTAINER = str(Path(__file__).with_name("as-container"))
LIMIT = 160 * MIB
SHARED = Path("/dev/shm/shared")
POD = ROOT / "pod"
APP = POD / "app"

# What one crate says: its memory limit and available memory in bytes, and its CPUs. "-" is nothing.
Answers = dict[str, list[str]]


def run(cgroup: Cgroup, script: str) -> None:
    if cgroup.start(script).wait() != 0:
        raise RuntimeError(f"failed: {script}")


def alone() -> None:
    APP.limit_memory(LIMIT)


def beside_sibling() -> None:
    POD.limit_memory(LIMIT)
    # dd keeps its buffer while it waits to write it.
    sibling = (POD / "sibling").create()
    sibling.start(f"/usr/bin/dd if=/dev/zero bs=100M count=1 | {SLEEP}")
    anon = "anon" if V2 else "rss"
    until("the sibling's memory", lambda: sibling.counters("memory.stat")[anon] >= 100 * MIB)


def hot_cache() -> None:
    alone()
    write = "/usr/bin/dd if=/dev/zero of=/disk/hot bs=1M count=120 conv=fsync"
    run(APP, write + " && /usr/bin/cat /disk/hot" * 3)


def shared_memory() -> None:
    alone()
    run(APP, f"/usr/bin/dd if=/dev/zero of={SHARED} bs=1M count=100")


def high() -> None:
    APP.configure({"memory.high": 48 * MIB}, {})


def parent_quota() -> None:
    POD.configure({"cpu.max": 150000}, {"cpu.cfs_quota_us": 150000})


def cpuset() -> None:
    APP.configure({"cpuset.cpus": "0-1"}, {"cpuset.cpus": "0-1"})


def nothing() -> None:
    pass


def ask(
    program: str, stage: Callable[[], None], *, hidden: bool, fill: bool
) -> tuple[Answers, int]:
    """Returns the answers, and the MiB that could then be taken."""
    # The programs' own pages are then charged here, and not to the case. Filling evicts them.
    Path(program).read_bytes()
    subprocess.run([AS_CONTAINER, "/", "choom", "-n", "0", "true"], check=True)
    POD.create(parent=True)
    APP.create()
    stage()
    container = ["/usr/bin/unshare", "--cgroup", AS_CONTAINER, APP.id] if hidden else []
    command = [*APP.wrapper(), *container, "choom", "-n", "1000", program]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) as process:
        assert process.stdin and process.stdout
        answers: Answers = {}
        while words := process.stdout.readline().decode().split():
            answers[words[0]] = words[1:]
        if not answers:
            raise RuntimeError(f"{program} gave no answers")
        taken = 0
        while fill and process.stdin.write(b"\n") and process.stdout.readline():
            if V2 and APP.counters("memory.events")["high"]:
                break
            taken += 1
    SHARED.unlink(missing_ok=True)
    POD.destroy()
    return answers, taken


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def memory_cell(limit: str, available: str, _cpus: str) -> str:
    return "none" if limit == "-" else f"{int(available) // MIB} of {int(limit) // MIB}"


def main(program: str) -> None:
    crates = ["cgstat", "sysinfo", "cgroups-rs", *["cgroupfs"] * V2]

    print(f"\n{MODE}, Linux {platform.release()}\n")
    row("MiB available, of the limit", "True room", *crates)
    for name, stage, hidden in [
        ("Alone under a limit", alone, False),
        ("Beside a sibling", beside_sibling, False),
        ("Hot page cache", hot_cache, False),
        ("Shared memory", shared_memory, False),
        *[("memory.high", high, False)] * V2,
        ("No limit", nothing, False),
        ("In a namespace, alone", alone, True),
        ("In a namespace, beside a sibling", beside_sibling, True),
    ]:
        answers, room = ask(program, stage, hidden=hidden, fill=True)
        row(name, room, *(memory_cell(*answers[crate]) for crate in crates))

    print()
    crates.append("std")
    row("CPUs", *crates)
    for name, stage, hidden in [
        ("No limit", nothing, False),
        ("A parent's quota of 1.5", parent_quota, False),
        ("A cpuset of 2", cpuset, False),
        ("In a namespace, a parent's quota of 1.5", parent_quota, True),
    ]:
        answers, _ = ask(program, stage, hidden=hidden, fill=False)
        row(name, *(answers[crate][2].replace("-", "none") for crate in crates))


if __name__ == "__main__":
    main(sys.argv[1])
