"""Another user of inotify in a guest, and the kernel's limits on all of them."""

import contextlib
import ctypes
import errno
import os
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from harness.cgroups import Cgroup
from harness.exporter import Exporter

# From linux/inotify.h.
ACCESS, MODIFY = 1, 2
SHORT_QUEUE = 256
_LIBC = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def inotify_limit(name: str, value: int) -> Iterator[None]:
    """An instance keeps the `max_queued_events` that it was made with."""
    path = Path("/proc/sys/fs/inotify", name)
    usual = path.read_text()
    path.write_text(str(value))
    try:
        yield
    finally:
        path.write_text(usual)


@contextlib.contextmanager
def overflow(exporter: Exporter, parent: Cgroup) -> Iterator[None]:
    """Stops the exporter and fills its short queues, so that it misses what the body does."""
    exporter.process.send_signal(signal.SIGSTOP)
    try:
        for _ in range(SHORT_QUEUE):
            (parent / "flood").create().remove()
        yield
    finally:
        exporter.process.send_signal(signal.SIGCONT)


class Inotify:
    """It draws on root's allowance of watches, as the exporter does."""

    def __enter__(self) -> Self:
        self._descriptor = _checked(_LIBC.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._folder = tempfile.TemporaryDirectory()
        self._taken = 0
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)
        self._folder.cleanup()

    def watch(self, path: Path, mask: int) -> None:
        _checked(_LIBC.inotify_add_watch(self._descriptor, bytes(path), mask))

    def take(self, count: int) -> int:
        """Adds watches until it has that many more or is refused, and returns how many it got."""
        for got in range(count):
            path = Path(self._folder.name, str(self._taken))
            path.touch()
            try:
                self.watch(path, MODIFY)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                return got
            self._taken += 1
        return count

    def drain(self) -> bytes:
        """The queued events, as the kernel packs them."""
        try:
            return os.read(self._descriptor, 1 << 20)
        except BlockingIOError:
            return b""


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
