"""Shortages that a guest can put an exporter through. Each ends with its `with` block."""

import contextlib
import resource
from collections.abc import Iterator

from harness.cgroups import MIB, Cgroup
from harness.exporter import Exporter
from harness.inotify import Inotify, inotify_limit

FEW_DESCRIPTORS = 64
HELD_FILE_KIB = 6
ROOMY_MEMORY = 1024 * MIB


@contextlib.contextmanager
def few_descriptors(exporter: Exporter) -> Iterator[None]:
    pid, kind = exporter.process.pid, resource.RLIMIT_NOFILE
    usual = resource.prlimit(pid, kind)
    resource.prlimit(pid, kind, (FEW_DESCRIPTORS, usual[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, kind, usual)


@contextlib.contextmanager
def no_free_watches(limit: int) -> Iterator[Inotify]:
    """Another program takes all that are free of `limit` watches."""
    with inotify_limit("max_user_watches", limit), Inotify() as other:
        if other.take(limit + 1) > limit:
            raise RuntimeError("the kernel did not enforce fs.inotify.max_user_watches")
        yield other


@contextlib.contextmanager
def little_memory(exporter: Exporter, group: Cgroup) -> Iterator[None]:
    """A limit below what is in use would kill any program on the spot, so this is just above.

    The kernel's caches are left out of that use, since it drops them to make room.
    """
    held = int(exporter.own_metrics().value("cgstat_exporter_held_files") or 0)
    pinned_kib = exporter.memory_kib("RssAnon") + HELD_FILE_KIB * held
    group.limit_memory(1024 * pinned_kib + 4 * MIB)
    try:
        yield
    finally:
        group.limit_memory(ROOMY_MEMORY)
