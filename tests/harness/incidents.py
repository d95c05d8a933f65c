"""A Docker host on which everything goes wrong at once, each thing in a container of its own.

Many are named after their trouble, so a test must find the cause elsewhere than in the name.

    spike-die      holds a third of its 100 MiB, and then its first process is OOM-killed
    spike-restart  the same, and its restart policy starts it again
    spike-child    the same, but only a child is killed
    spike-near     holds the same, and for a moment nearly 90%
    crashloop      ends with code 7 after two seconds, again and again
    unhealthy      passed its health check, and now fails it
    paused, killed, never-started, bad-cmd    are down, each in its own way
    fill-layer, fill-log, fill-volume, fill-stopped    take the space that FILLED gives
    throttled      spins under a quota of 0.05 cores
    starved        spins with a low weight and no quota
    hog            spins, and takes the CPU from `starved`
    quiet          has limits and a health check, and nothing is wrong with it
    completed      ended with code 0
"""

import os
import signal
import subprocess
import time
from pathlib import Path
from unittest.mock import ANY

from harness.cgroups import MIB, ROOT
from harness.prometheus import Prometheus
from harness.runtimes import IMAGE, cli, health_of, inspect, start
from harness.wait import until

JOB = "cgstat"
# Rates take up to two minutes to fill, even on an idle host.
PATIENCE = 400
LIMIT, HELD, SPIKE = 100 * MIB, 33 * MIB, 55 * MIB
QUOTA = 0.05
OOM_KILLED = ("spike-die", "spike-restart", "spike-child")
FILLED = {
    "fill-layer": 25 * MIB,
    "fill-log": 10 * MIB,
    "fill-volume": 40 * MIB,
    "fill-stopped": 30 * MIB,
}

# Containers and the test signal to each other with files here, since `docker exec` is slow.
_SIGNALS = Path("/run/incidents")
# Whether Docker knew of a container's last OOM kill as it ended.
_noted: dict[str, bool] = {}
_SLEEP = "exec sleep 86400"
_EXPLODE = f"dd if=/dev/zero of=/dev/null bs={2 * LIMIT} count=1"
_LIMITED = (f"--memory={LIMIT}", f"--memory-swap={LIMIT}")


def _hold(size: int, then: str) -> str:
    """dd fills its buffer before it writes a byte, and keeps it until its reader has ended."""
    return f"dd if=/dev/zero bs={size} count=1 2>/dev/null | (head -c1 >/dev/null; {then})"


def _fill(name: str, path: str) -> str:
    return f"dd if=/dev/zero of={path} bs={MIB} count={FILLED[name] // MIB} conv=fsync 2>/dev/null"


def _start(name: str, script: str, *options: str) -> None:
    """In the script, `await` blocks until `_trigger`, and `ready` ends a `_wait_for`."""
    os.mkfifo(_SIGNALS / name)
    signals = f"await() {{ read _ </signals/{name}; }}; ready() {{ : >/signals/{name}.ready; }}"
    start(name, f"{signals}; {script}", f"--volume={_SIGNALS}:/signals", *options)


def _trigger(name: str) -> None:
    def sent() -> bool:
        try:
            pipe = os.open(_SIGNALS / name, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return False
        os.write(pipe, b"\n")
        os.close(pipe)
        return True

    until(f"{name} to listen", sent, PATIENCE)


def _wait_for(name: str) -> None:
    mark = _SIGNALS / f"{name}.ready"
    until(f"{name} to be ready", mark.exists, PATIENCE)
    mark.unlink()


def _wait_for_health(name: str, health: str) -> None:
    until(f"{name} to be {health}", lambda: health_of(inspect(name)[name]) == health, PATIENCE)


def _events_of(name: str) -> list[str]:
    filters = (f"--filter={it}" for it in (f"container={name}", "event=oom", "event=die"))
    times = ("--since=0", f"--until={time.time():.3f}")
    return cli("events", *times, *filters, "--format={{.Action}}").split()


def reason_of_kill(name: str) -> object:
    """Docker may hear of an OOM kill only after the exit, or never. Any reason passes then."""
    return "oom_kill" if _noted[name] else ANY


def start_containers() -> None:
    """Leaves them waiting for `Incidents.stage`. Only the disk has been filled by then."""
    _SIGNALS.mkdir()
    # A check is as slow as `docker exec`. So `quiet` has one a day, and those of `unhealthy` block.
    daily = ("--health-interval=24h", "--health-start-period=1h", "--health-start-interval=1s")
    _start("quiet", _SLEEP, "--health-cmd=true", *daily, *_LIMITED, "--cpus=1")
    pass_once = "--health-cmd=mkdir /passed || { read _ </signals/unhealthy; false; }"
    at_once = ("--health-interval=1s", "--health-retries=1", "--health-timeout=24h")
    _start("unhealthy", _SLEEP, pass_once, *at_once)

    hold = _hold(HELD, f"ready; {_SLEEP}")
    surge = _hold(SPIKE, "sleep 3")
    _start("spike-die", f"{hold} & await; exec {_EXPLODE}", *_LIMITED)
    _start("spike-restart", f"{hold} & await; exec {_EXPLODE}", *_LIMITED, "--restart=always")
    _start("spike-child", f"{hold} & while await; do {_EXPLODE}; ready; done", *_LIMITED)
    _start("spike-near", f"{hold} & while await; do {surge}; ready; done", *_LIMITED)

    _start("paused", _SLEEP)
    _start("killed", _SLEEP)
    _start("completed", "true")
    cli("create", "--name=never-started", IMAGE, "true")
    if subprocess.call(["docker", "run", "--name=bad-cmd", "--network=none", IMAGE, "/nope"]) == 0:
        raise RuntimeError("a container started without its program")

    # Each line is long, so that few of them fill the log.
    chatter = f"yes $(printf %08000d 0) | head -c {FILLED['fill-log']}"
    _start("fill-log", f"{chatter}; ready; {_SLEEP}")
    _start("fill-layer", f"{_fill('fill-layer', '/big')}; ready; {_SLEEP}")
    into_volume = _fill("fill-volume", "/data/big")
    _start("fill-volume", f"{into_volume}; ready; {_SLEEP}", "--volume=data:/data")
    _start("fill-stopped", f"{_fill('fill-stopped', '/big')}; ready")

    spin = "await; while :; do :; done"
    _start("throttled", spin, f"--cpus={QUOTA}")
    _start("starved", spin, "--cpu-shares=64")
    _start("hog", spin)
    for name in (*OOM_KILLED, "spike-near", *FILLED):
        _wait_for(name)
    for name in ("quiet", "unhealthy"):
        _wait_for_health(name, "healthy")


class Incidents:
    """After `stage`, the three that spin and the crash loop go on for as long as the guest does."""

    def __init__(self, prometheus: Prometheus) -> None:
        self._prometheus = prometheus

    def stage(self) -> None:
        """Comes after `start_containers`."""
        # It begins with a scrape, so Prometheus sees each container well before it goes wrong.
        self.spike()
        _trigger("unhealthy")
        cli("pause", "paused")
        cli("kill", "killed")
        for name in OOM_KILLED:
            self.run_out_of_memory(name)
        _wait_for_health("unhealthy", "unhealthy")
        _start("crashloop", "ready; sleep 2; exit 7", "--restart=always")
        for _ in range(4):
            _wait_for("crashloop")
        # These come last, because they slow all else down.
        self._share_the_cpu()
        for name in ("throttled", "starved", "hog"):
            _trigger(name)

    def spike(self) -> None:
        """Takes spike-near to HELD + SPIKE for three seconds, and returns when that is over.

        Prometheus is stopped meanwhile, so that the spike falls between two of its scrapes however
        long an emulated CPU takes over it.
        """
        self._prometheus.wait_for_scrapes(JOB, 1)
        self._prometheus.process.send_signal(signal.SIGSTOP)
        try:
            _trigger("spike-near")
            _wait_for("spike-near")
        finally:
            self._prometheus.process.send_signal(signal.SIGCONT)

    def run_out_of_memory(self, name: str) -> None:
        """Has one of OOM_KILLED killed, and returns when it has been. It can be repeated."""
        if name == "spike-die" and not inspect(name)[name]["State"]["Running"]:
            cli("start", name)
            _wait_for(name)
        _trigger(name)
        if name == "spike-die":
            cli("wait", name)
        else:
            _wait_for(name)
        if name != "spike-child":
            _noted[name] = _events_of(name)[-2:] == ["oom", "die"]

    def _share_the_cpu(self) -> None:
        """Holds all that is no container to a third of the one CPU, or `hog` could starve too."""
        daemons = ROOT / "daemons"
        for pid in ROOT.file("cgroup.procs").read_text().split():
            try:
                # Kernel threads have no command line, and cannot be moved.
                if Path(f"/proc/{pid}/cmdline").read_bytes():
                    daemons.file("cgroup.procs").write_text(pid)
            except (FileNotFoundError, ProcessLookupError):
                continue
        daemons.file("cpu.weight").write_text("50")
