"""Measures one part in a guest where a nanosecond is an instruction. See ./run."""

import contextlib
import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import launch
import programs
from cost import MIB, WARM_UP_PERIODS, Meter, Schedule
from harness.cgroups import ROOT, SYSFS, Cgroup, drop_caches
from harness.exporter import REPOSITORY
from plan import Entrant, Figures, Part, Plan, Results
from trees import Host

GUEST_SCRIPTS = REPOSITORY / "tests/guest"
MEASURED = ROOT / "measured"
# dockerd, containerd and its shims, as tests/guest/containers places them.
DAEMONS = ROOT / "daemons"


def present_cgroups() -> list[str]:
    """With the one that each program will run in."""
    found = [folder.removeprefix(str(SYSFS)) or "/" for folder, _, _ in os.walk(SYSFS)]
    return [*found, MEASURED.id]


@contextlib.contextmanager
def docker_host(part: Part) -> Iterator[Host]:
    subprocess.run([GUEST_SCRIPTS / "containers", "docker-host", str(part.size)], check=True)
    running = subprocess.check_output(["docker", "ps", "--quiet"], text=True).split()
    if len(running) != part.size:
        raise RuntimeError(f"{len(running)} of {part.size} containers are running")
    containers = json.loads(subprocess.check_output(["docker", "inspect", *running]))
    names = {f"/docker/{it['Id']}": it["Name"].removeprefix("/") for it in containers}
    others = [cgroup for cgroup in present_cgroups() if cgroup not in names]
    pids = [1, *(it["State"]["Pid"] for it in containers)]
    yield Host("/docker", names, others, is_busy=True, network_pids=pids)


@contextlib.contextmanager
def busy_host(part: Part) -> Iterator[Host]:
    command = [str(GUEST_SCRIPTS / "populate"), "churning", str(part.size)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as populate:

        def answer() -> str:
            assert populate.stdout
            if not (line := populate.stdout.readline()):
                raise RuntimeError("populate has ended")
            return str(line).strip()

        def replace(old: str) -> str:
            print(old, file=populate.stdin, flush=True)
            return answer()

        workloads = dict.fromkeys(answer().split(), "")
        others = [cgroup for cgroup in present_cgroups() if cgroup not in workloads]
        churn = replace if part.has_churn else None
        yield Host("/kubepods.slice", workloads, others, is_busy=True, replace=churn)


def used_seconds(cgroup: Cgroup) -> float:
    return cgroup.counters("cpu.stat")["usage_usec"] / 1e6


def measure_alone(entrant: Entrant, host: Host, periods: int) -> Figures:
    """Beside another program it would be spared the flushes of statistics that the other caused."""
    scrapes = periods * entrant.scrapes_per_period
    has_daemons = DAEMONS.file("cpu.stat").exists()
    MEASURED.create()
    # Each program pays for the inodes that it looks up. One pass spares those recently used.
    for _ in range(3):
        drop_caches()
    with programs.start(entrant, host, MEASURED.wrapper()) as program:
        meter = Meter(program, lambda: used_seconds(MEASURED))
        schedule = Schedule(host, [meter])
        schedule.run(WARM_UP_PERIODS * entrant.scrapes_per_period)
        daemons_before = used_seconds(DAEMONS) if has_daemons else 0
        schedule.run(scrapes)
        figures = meter.figures()
        if has_daemons:
            figures["daemons_cpu_ms"] = (used_seconds(DAEMONS) - daemons_before) / scrapes * 1000
        figures["kernel_mib"] = MEASURED.counters("memory.stat")["kernel"] / MIB
        figures |= meter.audit(host)
    MEASURED.destroy()
    return figures


def measure(plan: Plan) -> Results:
    print("preparing the host", flush=True)
    # The emulator translates a program anew for each address that it is loaded at.
    Path("/proc/sys/kernel/randomize_va_space").write_text("0")
    results = {}
    with (docker_host if plan.part.host == "docker" else busy_host)(plan.part) as host:
        for name, entrant in plan.entrants.items():
            print(f"measuring {name}", flush=True)
            periods = plan.peer_periods if entrant.kind == "peer" else plan.periods
            results[name] = measure_alone(entrant, host, periods)
            print(f"{name}: {results[name]['cpu_ms']:,.2f} M instructions a scrape", flush=True)
    return results


if __name__ == "__main__":
    launch.obey(measure)
