"""What one program costs while it is scraped."""

import contextlib
import gzip
import http.client
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness.exporter import REPOSITORY
from harness.server import LOOPBACK, Server, free_port
from harness.wait import PATIENCE
from trees import floor_files, kernel_bytes

Figures = dict[str, float]

MIB = 1 << 20
WARM_UP_SCRAPES = 2
CADVISOR_INTERVAL = 15


class Client:
    """Keeps its connection and asks for gzip, as Prometheus does."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection(LOOPBACK, port, timeout=PATIENCE)

    def scrape(self) -> bytes:
        self._connection.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
        response = self._connection.getresponse()
        if response.status != 200:
            raise RuntimeError(f"status {response.status}: {response.read()!r}")
        return response.read()


def cpu_seconds(pid: int) -> float:
    """Of all the process's threads, through the clock that clock_getcpuclockid(3) names."""
    return time.clock_gettime(~pid << 3 | 2)


def peak_rss_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def paced(pid: int, work: Callable[[], object], rounds: int, interval: float) -> Figures:
    """CPU time covers whole intervals, so work in the background counts."""
    latencies, idle = [], 0.0
    for index in range(-WARM_UP_SCRAPES, rounds):
        if index == 0:
            start, idle = cpu_seconds(pid), 0.0
        began = time.monotonic()
        work()
        latencies.append(time.monotonic() - began)
        time.sleep(0.1)
        rested = cpu_seconds(pid)
        time.sleep(max(0.0, began + interval - time.monotonic()))
        idle += cpu_seconds(pid) - rested
    return {
        "cpu_ms": (cpu_seconds(pid) - start) / rounds * 1000,
        "idle_cpu_ms": idle / rounds * 1000,
        "latency_ms": statistics.median(latencies[WARM_UP_SCRAPES:]) * 1000,
        "peak_rss_mib": peak_rss_mib(pid),
    }


def served(start: Callable[[], Server], rounds: int, interval: float) -> Figures:
    kernel_before = kernel_bytes()
    with start() as server:
        client = Client(server.port)
        figures = paced(server.process.pid, client.scrape, rounds, interval)
        figures["kernel_mib"] = (kernel_bytes() - kernel_before) / MIB
        body = client.scrape()
    series = [line for line in gzip.decompress(body).splitlines() if not line.startswith(b"#")]
    for line in series:
        if line.startswith(b"cgstat_exporter_held_files "):
            figures["held_files"] = float(line.split()[1])
    return figures | {
        "series": len(series),
        "cgroups": sum(line.startswith(b"container_last_seen{") for line in series),
        "gzip_bytes": len(body),
    }


@contextlib.contextmanager
def local_copy(program: Path) -> Iterator[str]:
    """Keeps a guest's shared folder out of the measurement."""
    with tempfile.TemporaryDirectory() as folder:
        yield str(shutil.copy(program, folder))


def floor(mode: str, cgroups: list[str], rounds: int, interval: float) -> Figures:
    with local_copy(REPOSITORY / "target/release/examples/floor") as program:
        kernel_before, pipe = kernel_bytes(), subprocess.PIPE
        with subprocess.Popen([program, mode], stdin=pipe, stdout=pipe, text=True) as process:

            def ask(line: str = "") -> int:
                assert process.stdin and process.stdout
                print(line, file=process.stdin, flush=True)
                return int(process.stdout.readline())

            ask("\n".join([*floor_files(cgroups), ""]) + "\n")
            figures = paced(process.pid, ask, rounds, interval)
            return figures | {"kernel_mib": (kernel_bytes() - kernel_before) / MIB}


def cadvisor(binary: Path, groups: str, rounds: int) -> Figures:
    """Set to read each cgroup once a scrape, and to ask no container runtime."""
    port = free_port()
    flags = [
        f"-listen_ip={LOOPBACK}",
        f"-port={port}",
        f"-housekeeping_interval={CADVISOR_INTERVAL}s",
        "-allow_dynamic_housekeeping=false",
        f"-enable_metrics={groups}",
        "-docker=unix:///nonexistent",
        "-podman=unix:///nonexistent",
        "-containerd=/nonexistent",
    ]
    with local_copy(binary) as program:
        return served(lambda: Server([program, *flags], port), rounds, CADVISOR_INTERVAL)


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
