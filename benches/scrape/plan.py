"""What is measured: the hosts, and the programs that run on each."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from harness.server import LOOPBACK

PERIOD_SECONDS = 15
CHURN_PERCENT = 2
# Most exporters work only when scraped, so their counts need little averaging.
PEER_PERIODS = 3
# The exporter does some work only every five minutes, and some only in its first minute. In a guest
# it gets this many times the scrapes, so that the average has the one and not the other.
EXPORTER_STRETCH = 3

Figures = dict[str, float]
Results = dict[str, Figures]


@dataclass(frozen=True)
class Part:
    host: Literal["docker", "busy", "empty"]
    size: int
    has_churn: bool = False

    @property
    def is_counted(self) -> bool:
        """Whether it runs in a guest that counts instructions, rather than natively."""
        return self.host != "empty"

    @property
    def title(self) -> str:
        what = {"docker": "Docker containers", "busy": "busy cgroups", "empty": "empty cgroups"}
        churn = f", {CHURN_PERCENT}% replaced" if self.has_churn else ""
        return f"{self.size:,} {what[self.host]}{churn}"


# The parts that compare programs, in the order of the report.
COMPARISONS = {
    "docker": Part("docker", 30),
    "busy-100": Part("busy", 100),
    "churn-100": Part("busy", 100, has_churn=True),
    "busy-500": Part("busy", 500),
    "churn-500": Part("busy", 500, has_churn=True),
    "native": Part("empty", 1000),
    "native-churn": Part("empty", 1000, has_churn=True),
}
# The parts that measure the exporter alone, natively.
STUDIES = {"concurrency": Part("empty", 1000), "scaling": Part("empty", 10_000)}
PARTS = COMPARISONS | STUDIES

EXPORTER_FLAGS = {
    "default": [],
    "peaks": ["--collector.peaks"],
    "lean": ["--metrics.preset=lean"],
    "all-held": ["--max-held-files=1000000"],
}
TITLES = {
    "cadvisor": "cAdvisor, defaults",
    "cadvisor-tuned": "cAdvisor, tuned",
    "default": "cgstat-exporter",
    "peaks": "cgstat-exporter with peaks",
    "lean": "cgstat-exporter, lean",
    "all-held": "cgstat-exporter, all files open",
    "floor": "Only reading the files",
}
# Up to this size cAdvisor's defaults are quick to emulate.
SMALL = 100


@dataclass(frozen=True)
class Entrant:
    """A program and its settings. In `arguments`, {port} and {cgroup} are still to be filled in."""

    kind: Literal["exporter", "cadvisor", "peer", "floor"]
    binary: Path
    arguments: tuple[str, ...] = ()
    # How many scrapes one round of its own timer spans.
    scrapes_per_period: int = 1
    # It is set to leave out cgroups that are not workloads.
    is_selective: bool = False


@dataclass(frozen=True)
class Plan:
    """What the process that measures one part is told."""

    name: str
    part: Part
    entrants: Mapping[str, Entrant]
    periods: int
    peer_periods: int = PEER_PERIODS


def exporter(binary: Path, setting: str) -> Entrant:
    common = (f"--web.listen-address={LOOPBACK}:{{port}}", "--log.level=warn")
    arguments = (*common, *EXPORTER_FLAGS[setting])
    return Entrant("exporter", binary, arguments, is_selective=setting == "lean")


def cadvisors(binary: Path, part: Part) -> dict[str, Entrant]:
    """Where there is no runtime it is kept from asking one, which natively would be a real one."""
    common = [f"-listen_ip={LOOPBACK}", "-port={port}"]
    if part.host == "docker":
        tuning = ["-docker_only", f"-housekeeping_interval={2 * PERIOD_SECONDS}s"]
    else:
        common += ["-docker=unix:///nonexistent", "-podman=unix:///nonexistent"]
        common += ["-containerd=/nonexistent"]
        tuning = [
            f"-housekeeping_interval={PERIOD_SECONDS}s",
            "-allow_dynamic_housekeeping=false",
            "-enable_metrics=cpu,memory,diskIO,pressure" + ",oom_event" * part.is_counted,
        ]
    tuned = Entrant("cadvisor", binary, (*common, *tuning))
    if part.host == "docker":
        tuned = replace(tuned, scrapes_per_period=2, is_selective=True)
    return {"cadvisor": Entrant("cadvisor", binary, tuple(common)), "cadvisor-tuned": tuned}


def peer(definition: str) -> tuple[str, Entrant]:
    """From NAME=COMMAND."""
    name, _, command = definition.partition("=")
    if not name or name in TITLES:
        raise ValueError(f"a peer needs a name of its own: {definition!r}")
    if "{port}" not in command:
        raise ValueError(f"a peer's command needs {{port}}: {definition!r}")
    binary, *arguments = shlex.split(command)
    return name, Entrant("peer", Path(binary).resolve(), tuple(arguments), is_selective=True)


def is_usual(name: str, part: Part) -> bool:
    """Whether a program is measured without being asked for by name."""
    if name == "cadvisor":
        return part.size <= SMALL and part.is_counted and not part.has_churn
    if name == "all-held":
        # The default budget holds every file of the guests' trees.
        return not part.is_counted and not part.has_churn
    return True
