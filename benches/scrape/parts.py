"""Runs one part of the scrape benchmark, and writes its figures as JSON. See ./run."""

import argparse
import contextlib
import functools
import json
import resource
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import cost
import trees
from cost import Figures
from harness.exporter import Exporter, binary

Results = dict[str, Figures]
Cgroups = Callable[[], contextlib.AbstractContextManager[list[str]]]

ALL_FILES = 1_000_000
CADVISOR_GROUPS = "cpu,memory,diskIO,pressure"
PERIODS = 6


def compare(cgroups: Cgroups, cadvisor: Path | None, groups: str) -> Results:
    programs: dict[str, Callable[[list[str]], contextlib.AbstractContextManager[cost.Program]]] = {
        "floor_path": lambda paths: cost.floor("path", paths),
        "default": lambda _: cost.exporter(),
        "floor_held": lambda paths: cost.floor("held", paths),
        "all_held": lambda _: cost.exporter(f"--max-held-files={ALL_FILES}"),
    }
    if cadvisor:
        programs["cadvisor"] = lambda _: cost.cadvisor(cadvisor, groups)
    results = {}
    for name, start in programs.items():
        with cgroups() as paths:
            results[name] = cost.footprint(functools.partial(start, paths))
        if results[name].get("cgroups", len(paths)) < len(paths):
            sys.exit(f"{name} reported only {results[name]['cgroups']} of {len(paths)} cgroups")
    with cgroups() as paths:
        starts = {name: functools.partial(start, paths) for name, start in programs.items()}
        timed = cost.by_turns(starts, PERIODS)
    return {name: results[name] | timed[name] for name in programs}


def native(cadvisor: Path | None) -> Results:
    return compare(functools.partial(trees.empty_cgroups, 1000), cadvisor, CADVISOR_GROUPS)


def guest(cadvisor: Path | None) -> Results:
    if not Path("/status").is_mount():
        sys.exit("the guest part runs only in tests/guest/vm")
    paths = trees.fleet(500)
    # The root cgroup's kernel memory is not accounted.
    (trees.ROOT / "measured").mkdir()
    (trees.ROOT / "measured/cgroup.procs").write_text("0")

    @contextlib.contextmanager
    def uncached() -> Iterator[list[str]]:
        for _ in range(3):
            Path("/proc/sys/vm/drop_caches").write_text("2")
        yield paths

    return compare(uncached, cadvisor, CADVISOR_GROUPS + ",oom_event")


def concurrency(_: Path | None) -> Results:
    results = {}
    with trees.empty_cgroups(1000):
        for scrapers in (1, 4, 8, 16, 64):
            with Exporter("--log.level=error") as server:
                results[str(scrapers)] = cost.under_load(server, scrapers, seconds=5)
    return results


def scaling(_: Path | None) -> Results:
    """Each cgroup may hold 1.5 files, which at 10,000 still fits common descriptor limits."""
    results = {}
    for count in (1, 100, 1000, 10_000):
        with trees.empty_cgroups(count):
            start = functools.partial(cost.exporter, f"--max-held-files={count * 3 // 2}")
            results[str(count)] = cost.footprint(start) | cost.by_turns({"": start}, 1)[""]
    return results


def main() -> None:
    parts = {part.__name__: part for part in (native, guest, concurrency, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cadvisor", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()

    # Unwinding removes the cgroups.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    binary()
    results = parts[arguments.part](arguments.cadvisor)
    arguments.output.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
