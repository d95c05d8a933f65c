"""Measures one part natively, by time, on empty cgroups of its own. See ./run."""

import contextlib
import http.client
import resource
import signal
import statistics
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import launch
import programs
from cost import MIB, WARM_UP_PERIODS, Meter, Schedule, peak_rss_mib
from plan import PERIOD_SECONDS, Entrant, Figures, Plan, Results
from trees import IS_V2, ROOT, Host, empty_cgroups

SCALING_SCRAPES = 10


def kernel_bytes() -> int:
    """Kernel memory charged to this process's cgroup, which the measured programs inherit."""
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = {name: path for _, names, path in lines for name in names.split(",")}
    if not IS_V2:
        return int(Path(f"{ROOT}/memory{own['memory']}/memory.kmem.usage_in_bytes").read_text())
    stat = Path(f"{ROOT}{own['']}/memory.stat").read_text().splitlines()
    return int(dict(line.split() for line in stat)["kernel"])


def footprint(entrant: Entrant, host: Host) -> Figures:
    """On fresh cgroups, so that it pays for the inodes that it looks up. Nothing else may run."""
    before = kernel_bytes()
    with programs.start(entrant, host) as program:
        if entrant.kind == "cadvisor":
            # It spreads its first readings over time.
            time.sleep(WARM_UP_PERIODS * PERIOD_SECONDS)
        for _ in range(2):
            program.scrape()
        return {"kernel_mib": (kernel_bytes() - before) / MIB}


def comparison(plan: Plan) -> Results:
    """All run at once and are scraped in turn, so that the machine's drift touches them alike."""
    results: Results = {name: {} for name in plan.entrants}
    # A footprint is taken before any cgroup is replaced, so it would say nothing about churn.
    if not plan.part.has_churn:
        for name, entrant in plan.entrants.items():
            with empty_cgroups(plan.part.size) as host:
                results[name] = footprint(entrant, host)
    with contextlib.ExitStack() as stack:
        host = stack.enter_context(empty_cgroups(plan.part.size, plan.part.has_churn))
        meters = {
            name: Meter(stack.enter_context(programs.start(entrant, host)))
            for name, entrant in plan.entrants.items()
        }
        schedule = Schedule(host, list(meters.values()))
        schedule.run(WARM_UP_PERIODS)
        schedule.run(plan.periods)
        for name, meter in meters.items():
            results[name] |= meter.figures()
        for name, meter in meters.items():
            print(f"checking {name}", flush=True)
            results[name] |= meter.audit(host)
    return results


def under_load(program: programs.Program, scrapers: int, seconds: float) -> Figures:
    """Each scraper asks again as soon as it has its answer."""
    latencies: list[float] = []
    failures: list[Exception] = []
    program.scrape()
    began = time.monotonic()

    def scrape_until_done() -> None:
        client = programs.Client(program.port)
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
        "peak_rss_mib": peak_rss_mib(program.pid),
    }


def concurrency(plan: Plan) -> Results:
    results = {}
    with empty_cgroups(plan.part.size) as host:
        for scrapers in (1, 4, 8, 16, 64):
            with programs.start(plan.entrants["default"], host) as program:
                results[str(scrapers)] = under_load(program, scrapers, seconds=5)
    return results


def scaling(plan: Plan) -> Results:
    """Each cgroup may hold 1.5 files, which at 10,000 still fits common descriptor limits."""
    results = {}
    default, largest = plan.entrants["default"], plan.part.size
    for count in sorted({1, *(max(1, largest // divisor) for divisor in (100, 10, 1))}):
        budget = f"--max-held-files={count * 3 // 2}"
        entrant = replace(default, arguments=(*default.arguments, budget))
        with empty_cgroups(count) as host:
            figures = footprint(entrant, host)
            with programs.start(entrant, host) as program:
                meter = Meter(program)
                for scrapes in (2, SCALING_SCRAPES):  # The first round warms it up.
                    meter.restart()
                    for _ in range(scrapes):
                        meter.scrape()
                results[str(count)] = figures | meter.figures() | meter.audit(host)
    return results


def measure(plan: Plan) -> Results:
    return {"concurrency": concurrency, "scaling": scaling}.get(plan.name, comparison)(plan)


if __name__ == "__main__":
    # Unwinding removes the cgroups.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    launch.obey(measure)
