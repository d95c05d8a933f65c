"""The shipped dashboard's panels, and what Grafana would show of them."""

import json
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from harness.exporter import REPOSITORY
from harness.prometheus import Prometheus

FILE = REPOSITORY / "deploy/grafana/dashboards/cgstat.json"


@dataclass(frozen=True)
class Panel:
    row: str
    json: dict[str, Any]

    def queries(self, rate_interval: str) -> list[str]:
        variables = {"job": "cgstat", "instance": ".+", "top": "100"}
        return [
            string.Template(target["expr"]).safe_substitute(
                variables, __rate_interval=rate_interval
            )
            for target in self.json["targets"]
        ]

    def lines(self, prometheus: Prometheus, rate_interval: str = "2m") -> list[tuple[str, float]]:
        """The legend, without its host, and the value of each line of a chart's first query."""
        legend = self.json["targets"][0]["legendFormat"].removesuffix(" on {{instance}}")
        return sorted(
            (_fill_in(legend, sample.labels), sample.value)
            for sample in prometheus.query(self.queries(rate_interval)[0])
        )

    def rows(self, prometheus: Prometheus) -> list[dict[str, str | float]]:
        """A table's cells by heading, with its queries merged where their labels agree."""
        arrangement = self.json["transformations"][-1]["options"]
        targets = self.json["targets"]
        merged: dict[str, dict[str, str | float]] = {}
        for target, query in zip(targets, self.queries("2m"), strict=True):
            field = f"Value #{target['refId']}" if len(targets) > 1 else "Value"
            for sample in prometheus.query(query):
                key = json.dumps(sample.labels, sort_keys=True)
                merged.setdefault(key, {**sample.labels})[field] = sample.value
        return [
            {
                arrangement["renameByName"][field]: cell
                for field, cell in row.items()
                if field not in arrangement["excludeByName"]
            }
            for row in merged.values()
        ]


def _fill_in(legend: str, labels: dict[str, str]) -> str:
    return re.sub(r"{{(\w+)}}", lambda match: labels.get(match[1], ""), legend)


def _panels() -> Iterator[Panel]:
    row = ""
    for item in json.loads(FILE.read_text())["panels"]:
        if item["type"] == "row":
            row = item["title"]
            yield from (Panel(row, inner) for inner in item["panels"])
        else:
            yield Panel(row, item)


PANELS = {panel.json["title"]: panel for panel in _panels()}
# These need stopped containers, recording rules or jobs. tests/guest/deploy fills all other rows.
INCIDENT_ROWS = {"State and health", "Restarts and exit reasons", "Disk space", "Suggested limits"}
SLURM_ROW = "Slurm"
