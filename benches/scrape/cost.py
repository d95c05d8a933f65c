"""What programs cost while they are scraped."""

import contextlib
import gzip
import http.client
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.exporter import PATIENT, REPOSITORY, Exporter
from harness.server import LOOPBACK, Server, free_port
from harness.wait import PATIENCE
from trees import floor_files, kernel_bytes

Figures = dict[str, float]

MIB = 1 << 20
WARM_UP_SCRAPES = 2
PERIOD_SECONDS = 15
REST_SECONDS = 0.2


class Client:
    """Keeps its connection and asks for gzip, as Prometheus does."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection(LOOPBACK, port, timeout=PATIENCE)

    def scrape(self) -> bytes:
        self._connection.request("GET", "/metrics", headers={"Accept-Encoding": "gzip", **PATIENT})
        response = self._connection.getresponse()
        if response.status != 200:
            raise RuntimeError(f"status {response.status}: {response.read()!r}")
        return response.read()


def cpu_seconds(pid: int) -> float:
    """Of all the process's threads, through the clock that clock_getcpuclockid(3) names."""
    return time.clock_gettime(~pid << 3 | 2)


def peak_rss_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


@dataclass(frozen=True)
class Program:
    """A running process. `scrape` returns the gzip body, or nothing for the floor."""

    pid: int
    scrape: Callable[[], bytes]
    # It works on a timer, so it is scraped once in each of its periods.
    is_periodic: bool = False


Start = Callable[[], contextlib.AbstractContextManager[Program]]


def footprint(start: Start) -> Figures:
    """Kernel memory and output. Nothing else may run meanwhile."""
    kernel_before = kernel_bytes()
    with start() as program:
        for _ in range(WARM_UP_SCRAPES):
            body = program.scrape()
        figures = {"kernel_mib": (kernel_bytes() - kernel_before) / MIB}
    if not body:
        return figures
    series = [line for line in gzip.decompress(body).splitlines() if not line.startswith(b"#")]
    for line in series:
        if line.startswith(b"cgstat_exporter_held_files "):
            figures["held_files"] = float(line.split()[1])
    return figures | {
        "series": len(series),
        "cgroups": sum(line.startswith(b"container_last_seen{") for line in series),
        "gzip_bytes": len(body),
    }


class Meter:
    """Counts all of a program's CPU time from now on, so work in the background too."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._start = cpu_seconds(program.pid)
        self._scraping = 0.0
        self._latencies: list[float] = []

    def scrape(self) -> None:
        before, began = cpu_seconds(self.program.pid), time.monotonic()
        self.program.scrape()
        self._latencies.append(time.monotonic() - began)
        time.sleep(REST_SECONDS)
        self._scraping += cpu_seconds(self.program.pid) - before

    def figures(self) -> Figures:
        total = cpu_seconds(self.program.pid) - self._start
        return {
            "cpu_ms": total / len(self._latencies) * 1000,
            "idle_cpu_ms": max(0.0, total - self._scraping) / len(self._latencies) * 1000,
            "latency_ms": statistics.median(self._latencies) * 1000,
            "peak_rss_mib": peak_rss_mib(self.program.pid),
        }


def by_turns(starts: Mapping[str, Start], periods: int) -> dict[str, Figures]:
    """All run at once and are scraped in turn, so that a machine's drift touches them alike."""
    with contextlib.ExitStack() as stack:
        programs = {name: stack.enter_context(start()) for name, start in starts.items()}
        for program in [*programs.values()] * WARM_UP_SCRAPES:
            program.scrape()
        meters = {name: Meter(program) for name, program in programs.items()}

        def turn(is_periodic: bool) -> float:
            began = time.monotonic()
            for meter in meters.values():
                if meter.program.is_periodic == is_periodic:
                    meter.scrape()
            return time.monotonic() - began

        end = time.monotonic()
        for _ in range(periods):
            end += PERIOD_SECONDS
            turn(is_periodic=True)
            while turn(is_periodic=False) < end - time.monotonic():
                pass
            time.sleep(max(0.0, end - time.monotonic()))
        return {name: meter.figures() for name, meter in meters.items()}


@contextlib.contextmanager
def local_copy(program: Path) -> Iterator[str]:
    """Keeps a guest's shared folder out of the measurement."""
    with tempfile.TemporaryDirectory() as folder:
        yield str(shutil.copy(program, folder))


@contextlib.contextmanager
def exporter(*flags: str) -> Iterator[Program]:
    with Exporter("--log.level=error", *flags) as server:
        yield Program(server.process.pid, Client(server.port).scrape)


@contextlib.contextmanager
def floor(mode: str, cgroups: list[str]) -> Iterator[Program]:
    pipe = subprocess.PIPE
    with (
        local_copy(REPOSITORY / "target/release/examples/floor") as program,
        subprocess.Popen([program, mode], stdin=pipe, stdout=pipe, text=True) as process,
    ):

        def ask(line: str = "") -> bytes:
            assert process.stdin and process.stdout
            print(line, file=process.stdin, flush=True)
            if not process.stdout.readline():
                raise RuntimeError("the floor has ended")
            return b""

        ask("\n".join([*floor_files(cgroups), ""]) + "\n")
        yield Program(process.pid, ask)


@contextlib.contextmanager
def cadvisor(binary: Path, groups: str) -> Iterator[Program]:
    """Set to read each cgroup once a scrape, and to ask no container runtime."""
    port = free_port()
    flags = [
        f"-listen_ip={LOOPBACK}",
        f"-port={port}",
        f"-housekeeping_interval={PERIOD_SECONDS}s",
        "-allow_dynamic_housekeeping=false",
        f"-enable_metrics={groups}",
        "-docker=unix:///nonexistent",
        "-podman=unix:///nonexistent",
        "-containerd=/nonexistent",
    ]
    with local_copy(binary) as program, Server([program, *flags], port) as server:
        # It spreads its first readings over one period.
        time.sleep(PERIOD_SECONDS)
        yield Program(server.process.pid, Client(port).scrape, is_periodic=True)


def under_load(server: Server, scrapers: int, seconds: float) -> Figures:
    """Each scraper asks again as soon as it has its answer."""
    latencies: list[float] = []
    failures: list[Exception] = []
    Client(server.port).scrape()
    began = time.monotonic()

    def scrape_until_done() -> None:
        client = Client(server.port)
        try:
            while (asked := time.monotonic()) < began + seconds:
                client.scrape()
                latencies.append(time.monotonic() - asked)
        except (OSError, RuntimeError, http.client.HTTPException) as failure:
            failures.append(failure)

    threads = [threading.Thread(target=scrape_until_done) for _ in range(scrapers)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if failures:
        raise failures[0]
    percentiles = statistics.quantiles(latencies, n=100, method="inclusive")
    return {
        "scrapes_per_second": len(latencies) / (time.monotonic() - began),
        "p50_ms": percentiles[49] * 1000,
        "p99_ms": percentiles[98] * 1000,
        "peak_rss_mib": peak_rss_mib(server.process.pid),
    }
