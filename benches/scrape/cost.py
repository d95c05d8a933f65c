"""What programs cost while they are scraped."""

import statistics
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from audit import audit
from plan import PERIOD_SECONDS, Figures
from programs import Program
from trees import Host

MIB = 1 << 20
WARM_UP_PERIODS = 2
REST_SECONDS = 0.2


def cpu_seconds(pid: int) -> float:
    """Of all the process's threads, through the clock that clock_getcpuclockid(3) names."""
    return time.clock_gettime(~pid << 3 | 2)


def peak_rss_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


class Meter:
    """Counts all of a program's CPU time from now on, so work in the background too.

    Where instructions are counted, each of its milliseconds is a million of them.
    """

    def __init__(self, program: Program, clock: Callable[[], float] | None = None) -> None:
        """`clock` gives CPU seconds, and is by default the process's own."""
        self.program = program
        self._clock = clock or (lambda: cpu_seconds(program.pid))
        self._answers = deque([b"", b""], maxlen=2)
        self.restart()

    def restart(self) -> None:
        self._start = self._clock()
        self._scraping = 0.0
        self._latencies: list[float] = []

    def scrape(self) -> None:
        before, began = cpu_seconds(self.program.pid), time.monotonic()
        self._answers.append(self.program.scrape())
        self._latencies.append(time.monotonic() - began)
        time.sleep(REST_SECONDS)
        self._scraping += cpu_seconds(self.program.pid) - before

    def figures(self) -> Figures:
        total, scrapes = self._clock() - self._start, len(self._latencies)
        return {
            "scrapes": scrapes,
            "cpu_ms": total / scrapes * 1000,
            "idle_cpu_ms": max(0.0, total - self._scraping) / scrapes * 1000,
            "latency_ms": statistics.median(self._latencies) * 1000,
            "peak_rss_mib": peak_rss_mib(self.program.pid),
        }

    def audit(self, host: Host) -> Figures:
        return audit(self.program.entrant, host, *self._answers)


class Schedule:
    """Scrapes each program once a period, as Prometheus would. Churn comes half-way between."""

    def __init__(self, host: Host, meters: Sequence[Meter]) -> None:
        self._host = host
        self._meters = deque(meters)
        self._scrape_each()
        self._due = time.monotonic()

    def run(self, periods: int) -> None:
        """The meters start anew, and end with a scrape."""
        for meter in self._meters:
            meter.restart()
        for _ in range(periods):
            self._due += PERIOD_SECONDS
            time.sleep(max(0.0, self._due - PERIOD_SECONDS / 2 - time.monotonic()))
            replacements = self._host.churn()
            for meter in self._meters:
                meter.program.notice(replacements)
            if (rest := self._due - time.monotonic()) < 0:
                raise RuntimeError(f"a period overran its {PERIOD_SECONDS} s by {-rest:.1f} s")
            time.sleep(rest)
            self._scrape_each()

    def _scrape_each(self) -> None:
        for meter in self._meters:
            meter.scrape()
        # Whoever reads first warms the caches for the others.
        self._meters.rotate()
