"""The alerts and recording rules that deploy/prometheus ships."""

import json
from pathlib import Path
from typing import Any

import yaml

from harness.exporter import REPOSITORY

_FOLDER = REPOSITORY / "deploy/prometheus"


def _groups() -> list[dict[str, Any]]:
    """Those of every file that the shipped configuration loads."""
    names = yaml.safe_load((_FOLDER / "prometheus.yml").read_text())["rule_files"]
    files = [yaml.safe_load((_FOLDER / name).read_text()) for name in names]
    return [group for file in files for group in file["groups"]]


def alerts() -> dict[str, dict[str, Any]]:
    """Each alert's rule, by its name."""
    return {it["alert"]: it for group in _groups() for it in group["rules"] if "alert" in it}


def write_without_intervals(path: Path) -> Path:
    """Writes all rules so that they run at the server's interval, and no test waits minutes."""
    groups = [{"name": group["name"], "rules": group["rules"]} for group in _groups()]
    path.write_text(json.dumps({"groups": groups}))
    return path
