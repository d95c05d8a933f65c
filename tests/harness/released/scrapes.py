"""Scrapes of the fixtures that are the same on any machine, and how two of them differ."""

import math
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from harness.exporter import FIXTURES, binary
from harness.exposition import Scrape
from harness.released.corrections import Change, Difference
from harness.wait import PATIENCE

# These follow the clock, the times of a checkout's files, or the exporter's own process.
_UNSTEADY = re.compile(
    r"(?m)^((?:container_(?:last_seen|creation_time_seconds|start_time_seconds)|process_\w+"
    r"|cgstat_exporter_(?:scrape_duration_\w+|held_files|watches|metadata_parses_total))"
    r"(?:\{.*\})?) .*"
)
_VERSION = re.compile(r'(?m)^(cgstat_exporter_build_info\{.*\bversion=)"[^"]+"')

Series = tuple[str, tuple[tuple[str, str], ...]]


def copy_mounts(fixture: str, mounts: Sequence[str], root: Path) -> None:
    """Fills `root` with what a container sees of a host, if it mounts only those folders."""
    for mount in mounts:
        source, target = Path(f"{FIXTURES / fixture}/root{mount}"), Path(f"{root}{mount}")
        if source.is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target)
        elif source.is_dir():
            shutil.copytree(source, target, symlinks=True)
        else:
            # Docker and kubelet create a folder that the host lacks.
            target.mkdir(parents=True)


def take(fixture: str, arguments: str, mounts: Sequence[str] = ()) -> str:
    """One scrape without its help texts, and with NaN for each value that would not repeat."""
    with tempfile.TemporaryDirectory() as copy:
        copy_mounts(fixture, mounts, Path(copy))
        root = copy if mounts else FIXTURES / fixture / "root"
        command = [str(binary()), "--once", f"--path.rootfs={root}", *shlex.split(arguments)]
        result = subprocess.run(
            command, capture_output=True, text=True, timeout=PATIENCE, check=False
        )
    if result.returncode != 0:
        raise RuntimeError(f"no scrape of {fixture} with {arguments!r}: {result.stderr}")
    text = re.sub(r"(?m)^# HELP .*\n", "", result.stdout)
    return _VERSION.sub(r'\1"any"', _UNSTEADY.sub(r"\1 NaN", text))


def compare(released: str, current: str, families: Container[str]) -> Iterator[Difference]:
    """`families` are all that the release could export.

    A new family changes no query. A new series in an old family changes sums over it, and a new
    label starts another series and can spoil a join, so both of those count as differences.
    """
    types = _types(current)
    for name, kind in _types(released).items():
        if types.get(name, kind) != kind:
            yield Difference(name, Change.RETYPED, "*", f"{kind} became {types[name]}")

    old, new = _values(released), _values(current)
    old_names = {name for name, _ in old}
    gone = [series for series in old if series not in new]
    added = [it for it in new if it not in old and (it[0] in old_names or it[0] in families)]
    relabelled = set(map(_owner, gone)) & set(map(_owner, added))
    for change, word, found in (Change.ABSENT, "lost", gone), (Change.ADDED, "gained", added):
        for series in found:
            kind = Change.RELABELLED if _owner(series) in relabelled else change
            yield Difference(series[0], kind, _place(series), f"{word} {dict(series[1])}")
    for series, before in old.items():
        after = new.get(series, before)
        if after != before and not math.isnan(before):
            change = Change.HIGHER if after > before else Change.LOWER
            yield Difference(series[0], change, _place(series), f"{before} became {after}")


def _types(text: str) -> dict[str, str]:
    return dict(re.findall(r"(?m)^# TYPE (\S+) (\S+)$", text))


def _values(text: str) -> dict[Series, float]:
    """As in Prometheus, a label with an empty value is no label."""
    return {
        (name, tuple(sorted(label for label in sample.labels.items() if label[1]))): sample.value
        for name, samples in Scrape(text.encode()).families.items()
        for sample in samples
    }


def _owner(series: Series) -> tuple[str, str | None]:
    return series[0], dict(series[1]).get("id")


def _place(series: Series) -> str:
    return _owner(series)[1] or ",".join(f'{name}="{value}"' for name, value in series[1])
