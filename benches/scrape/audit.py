"""Reads a program's last answers, since one that left work undone would look cheap."""

import gzip
import os
from collections.abc import Iterable

from harness.exposition import Scrape
from plan import Entrant, Figures
from trees import Host

MEMORY = "container_memory_working_set_bytes"
CPU = "container_cpu_usage_seconds_total"
PEAKS = ("cgstat_memory_unreclaimable_peak_bytes", "cgstat_cpu_peak_cores")


class WorkUndone(Exception):
    pass


def audit(entrant: Entrant, host: Host, previous: bytes, last: bytes) -> Figures:
    """Takes the last two answers, and returns the size of the last. Raises WorkUndone."""
    if entrant.kind == "floor":
        return _audit_floor(host, last)
    text = _decoded(last)
    figures: Figures = {
        "series": text.count(b"\n") - text.count(b"\n#") - text.startswith(b"#"),
        "bytes": len(last),
        "workloads": len(host.workloads),
    }
    due = set(host.workloads if entrant.is_selective else host.cgroups())
    if entrant.kind == "peer":
        # Its families and labels are unknown, but a cgroup's own name must be in one of them.
        _refuse("unreported", (it for it in due if os.path.basename(it).encode() not in text))
        return figures
    if entrant.kind == "cadvisor":
        due -= host.young()
    samples = _only(text, MEMORY).samples(MEMORY)
    names = {sample.labels["id"]: sample.labels.get("name") for sample in samples}
    _refuse("unreported", due - names.keys())
    _refuse("unnamed", (it for it, name in host.workloads.items() if name and names[it] != name))
    if entrant.kind == "exporter":
        figures |= _audit_exporter(entrant, host, _decoded(previous), text)
    return figures


def _audit_exporter(entrant: Entrant, host: Host, previous: bytes, text: bytes) -> Figures:
    own = _only(text, "cgstat_exporter_errors_total", "cgstat_exporter_degraded")
    _refuse("errors", own.errors())
    _refuse("degraded", own.degraded())
    if host.is_busy:
        before, after = (_only(it, CPU).by("id", CPU) for it in (previous, text))
        _refuse("stale", (it for it in host.workloads if after.get(it, 0) <= before.get(it, 0)))
    if "--collector.peaks" in entrant.arguments:
        for family in PEAKS:
            sampled = _only(text, family).by("id", family)
            _refuse(f"without {family}", host.workloads.keys() - sampled.keys())
    held = _only(text, "cgstat_exporter_held_files").value("cgstat_exporter_held_files")
    return {} if held is None else {"held_files": held}


def _audit_floor(host: Host, answer: bytes) -> Figures:
    paths = (f"{folder}/{name}" for folder, names in host.floor_files().items() for name in names)
    existing, read = sum(map(os.path.exists, paths)), int(answer.split()[0])
    if read != existing or not read:
        raise WorkUndone(f"the floor read {read} of {existing} files")
    return {"held_files": read}


def _refuse(fault: str, found: Iterable[str]) -> None:
    if cases := sorted(found):
        raise WorkUndone(f"{fault} ({len(cases)}): {', '.join(cases[:3])}")


def _decoded(body: bytes) -> bytes:
    return gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body


def _only(text: bytes, *families: str) -> Scrape:
    """Parsing all of a large scrape would take an emulated CPU longer than measuring it."""
    parts = [b"# Some families of a scrape.\n"]
    for family in families:
        if (start := text.find(f"# TYPE {family} ".encode())) >= 0:
            end = text.find(b"\n#", start)
            parts.append(text[start : end + 1] if end >= 0 else text[start:])
    return Scrape(b"".join(parts))
