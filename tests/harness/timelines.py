"""The series that Prometheus would hold of a host on which given things happen, for promtool.

It follows docs/workloads.md. Times are seconds from Prometheus's first scrape.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, inf

LONG_AGO = -86400
RETENTION = 300

Samples = dict[str, float]


@dataclass(frozen=True)
class Span:
    begin: float = inf
    end: float = inf

    def __contains__(self, time: float) -> bool:
        return self.begin <= time < self.end


@dataclass(frozen=True)
class Run:
    """One cgroup. At each time in `hits` it has an OOM kill and a refused fork."""

    start: float
    hits: Sequence[float] = ()
    end: float = inf
    # How long it stays when it is empty.
    stays: float = 0

    @property
    def removed(self) -> float:
        return self.end + self.stays

    def count(self, time: float) -> int:
        return sum(hit <= time for hit in self.hits)


@dataclass(frozen=True)
class Host:
    # How far its clock is ahead at first, and by how much it is stepped at `stepped_at`.
    ahead: float = 0
    step: float = 0
    stepped_at: float = inf
    # Start times are lost in both, as when the kernel has dropped the inodes.
    exporter_down: Span = Span()
    omitting: Span = Span()
    scrapes_fail: Span = Span()
    prometheus_down: Span = Span()
    counts_unreadable: Span = Span()

    def clock(self, then: float, now: float) -> float:
        """How the time `then` is reported at `now`."""
        return then + self.ahead + (self.step if now >= self.stepped_at else 0)

    def exporter_start(self, now: float) -> float:
        return self.exporter_down.end if now >= self.exporter_down.end else LONG_AGO

    def start_time(self, run: Run, now: float) -> float:
        losses = (self.exporter_down.end, self.omitting.end)
        return self.clock(max([run.start, *(t for t in losses if t <= min(now, run.end))]), now)


@dataclass(frozen=True)
class Path:
    """The cgroups that have one id, oldest first."""

    runs: Sequence[Run]
    is_workload: bool

    def samples(self, host: Host, now: float, interval: int) -> Samples:
        if now in host.omitting:
            return {}
        since = host.exporter_start(now)
        known = [run for run in self.runs if run.start <= now and run.removed > since]
        if not known:
            return {}

        def forgotten(run: Run) -> float:
            return ceil(min(run.removed, now) / interval) * interval + RETENTION

        last = known[-1]
        kills = last.count(now)
        for later, earlier in itertools.pairwise(reversed(known)):
            if not self.is_workload or later.start > forgotten(earlier):
                break
            kills += earlier.count(now)

        samples = self._exit(host, [run for run in known if since < run.end <= now], now)
        if now < last.removed:
            samples["container_start_time_seconds"] = host.start_time(last, now)
            if now not in host.counts_unreadable:
                samples["container_oom_events_total"] = kills
                samples["cgstat_pids_refused_forks_total"] = last.count(now)
        elif kills and now <= forgotten(last):
            samples["container_oom_events_total"] = kills
        if samples and self.is_workload:
            samples["cgstat_workload_info"] = 1
        return samples

    def _exit(self, host: Host, ended: Sequence[Run], now: float) -> Samples:
        kept = [
            run
            for run in ended
            if now <= run.end + RETENTION
            and run.end not in host.omitting
            and (self.is_workload or run.hits)
        ]
        if not kept:
            return {}
        return {
            "cgstat_exited_oom_kills": sum(run.count(now) for run in kept),
            "cgstat_exited_refused_forks": kept[-1].count(now),
            "cgstat_exited_start_time_seconds": host.start_time(kept[-1], now),
            "cgstat_exited_time_seconds": host.clock(kept[-1].end, now),
        }


def _scrape(host: Host, paths: Mapping[str, Path], now: int, interval: int) -> Samples:
    """Each key lacks the end of its labels."""
    if now in host.scrapes_fail or now in host.exporter_down:
        return {"up{": 0}
    since = host.exporter_start(now)
    samples = {
        "up{": 1,
        "cgstat_exporter_build_info{": 1,
        "process_start_time_seconds{": host.clock(since, since),
        'cgstat_exporter_cgroups_omitted{reason="memory",': int(now in host.omitting),
        # Any user can cause this, so it must silence nothing.
        'cgstat_exporter_cgroups_omitted{reason="depth",': 1,
        'container_start_time_seconds{id="/",': host.clock(2 * LONG_AGO, now),
    }
    for name, path in paths.items():
        for family, value in path.samples(host, now, interval).items():
            samples[f'{family}{{id="{name}",'] = value
    return samples


def input_series(
    instance: str, host: Host, paths: Mapping[str, Path], times: range
) -> Iterator[dict[str, str]]:
    columns: dict[str, list[str]] = defaultdict(lambda: ["_"] * len(times))
    previous: Samples = {}
    for index, now in enumerate(times):
        # A Prometheus that has restarted does not know which series to mark as stale.
        if now in host.prometheus_down:
            previous = {}
            continue
        samples = _scrape(host, paths, now, times.step)
        for series in previous.keys() - samples.keys():
            columns[series][index] = "stale"
        for series, value in samples.items():
            columns[series][index] = f"{value:.0f}"
        previous = samples
    for series, values in columns.items():
        yield {"series": f'{series}instance="{instance}"}}', "values": shorten(values)}


def shorten(values: Sequence[str]) -> str:
    """In promtool's notation `_x3` is three gaps, but `1x3` is four ones."""
    groups = ((value, len(list(group))) for value, group in itertools.groupby(values))
    return " ".join(
        value if count == 1 else f"{value}x{count - (value != '_')}" for value, count in groups
    )
