"""A strict reader of Prometheus's text format, written apart from the exporter's writer."""

import functools
import re
from collections import defaultdict
from dataclasses import dataclass

_LABEL = re.compile(r'([a-zA-Z_]\w*)="([^"\\]*(?:\\[\\"n][^"\\]*)*)"(?:,|$)', re.ASCII)
_SAMPLE = re.compile(r"([a-zA-Z_:][\w:]*)(?:\{(.*)\})? (\S+)(?: (-?\d+))?", re.ASCII)
_HISTOGRAM_SUFFIXES = ("", "_bucket", "_sum", "_count")


@dataclass(frozen=True)
class Sample:
    labels: dict[str, str]
    value: float
    timestamp: int | None


class Scrape:
    """Raises ValueError for text that is cut off or malformed, or that repeats a series."""

    def __init__(self, body: bytes) -> None:
        self.text = body.decode()
        self.families: dict[str, list[Sample]] = defaultdict(list)
        if not self.text.endswith("\n"):
            raise ValueError(f"the scrape ends in mid-line: {self.text[-200:]!r}")
        names: list[str] = []
        series = set()
        for line in self.text[:-1].split("\n"):
            if line.startswith("# TYPE "):
                names = [line.split()[2] + suffix for suffix in _HISTOGRAM_SUFFIXES]
                if names[0] in self.families:
                    raise ValueError(f"declared twice: {line!r}")
            elif not line.startswith("#"):
                match = _SAMPLE.fullmatch(line)
                if not match or match[1] not in names:
                    raise ValueError(f"malformed, or outside its family: {line!r}")
                name, labels, value, timestamp = match.groups()
                if (name, labels) in series:
                    raise ValueError(f"repeated: {line!r}")
                series.add((name, labels))
                at = int(timestamp) if timestamp else None
                self.families[name].append(Sample(_parse_labels(labels or ""), float(value), at))

    def samples(self, family: str, /, **labels: str) -> list[Sample]:
        """As in PromQL, an empty value matches a label that is missing."""
        found = self.families.get(family, [])
        for name, value in labels.items():
            found = [sample for sample in found if sample.labels.get(name, "") == value]
        return found

    def value(self, family: str, /, **labels: str) -> float | None:
        """The value of the one matching series, or None if it is absent."""
        found = self.samples(family, **labels)
        if len(found) > 1:
            raise ValueError(f"{len(found)} series of {family} match {labels}")
        return found[0].value if found else None

    def by(self, label: str, family: str) -> dict[str, float]:
        """Values of the series that have `label`, summed by it."""
        sums: dict[str, float] = defaultdict(float)
        for sample in self.samples(family):
            if label in sample.labels:
                sums[sample.labels[label]] += sample.value
        return dict(sums)

    def cgroups(self, below: str = "") -> dict[str, set[str]]:
        """The `container_*` families of each cgroup whose id starts with `below` and a slash."""
        found = defaultdict(set)
        prefix = below + "/"
        for family, samples in self.families.items():
            if family.startswith("container_"):
                for sample in samples:
                    if (path := sample.labels.get("id", "")).startswith(prefix):
                        found[path].add(family)
        return dict(found)

    def errors(self) -> dict[str, float]:
        """The kinds of fault that the exporter has counted."""
        return self._above_zero("kind", "cgstat_exporter_errors_total")

    def degraded(self) -> set[str]:
        return set(self._above_zero("reason", "cgstat_exporter_degraded"))

    def missing(self) -> set[str]:
        return set(self._above_zero("what", "cgstat_exporter_missing"))

    def omitted(self) -> dict[str, float]:
        return self._above_zero("reason", "cgstat_exporter_cgroups_omitted")

    def _above_zero(self, label: str, family: str) -> dict[str, float]:
        values = self.by(label, family)
        if not values:
            raise ValueError(f"the scrape lacks {family}")
        return {key: value for key, value in values.items() if value}


@functools.lru_cache(maxsize=4096)
def _parse_labels(text: str) -> dict[str, str]:
    labels = {}
    position = 0
    while position < len(text):
        match = _LABEL.match(text, position)
        if not match or match[1] in labels:
            raise ValueError(f"malformed labels: {text!r}")
        labels[match[1]] = re.sub(r"\\(.)", lambda m: "\n" if m[1] == "n" else m[1], match[2])
        position = match.end()
    return labels
