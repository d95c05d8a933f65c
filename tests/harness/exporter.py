"""Runs the exporter, scrapes it, and looks at what it holds."""

import atexit
import contextlib
import functools
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.exposition import Scrape
from harness.server import LOOPBACK, Server, free_port, get
from harness.wait import until

REPOSITORY = Path(__file__).resolve().parents[2]
FIXTURES = REPOSITORY / "tests/fixtures"
ALL_COLLECTORS = [
    f"--collector.{name}" for name in ("percpu", "process", "hugetlb", "memory_numa", "disk")
]
AS_NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
# The exporter's default deadline is too short for an emulated CPU on a busy host.
PATIENT = {"X-Prometheus-Scrape-Timeout-Seconds": "120"}
_TCP_LISTEN = "0A"


@functools.cache
def binary() -> Path:
    """A copy of $CGSTAT_EXPORTER or of the release build, which any user can run.

    In a guest the copy is in memory, so that the shared folder's latency stays out of races.
    """
    built = os.environ.get("CGSTAT_EXPORTER", REPOSITORY / "target/release/cgstat-exporter")
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    folder.chmod(0o755)
    return Path(shutil.copy(built, folder / "cgstat-exporter"))


def scrape(port: int) -> Scrape:
    reply = get(port, "/metrics", PATIENT)
    if reply.status != 200:
        raise RuntimeError(f"status {reply.status}: {reply.body[:500]!r}")
    return Scrape(reply.body)


@dataclass(frozen=True)
class Handles:
    descriptors: int
    watches: int


class Exporter(Server):
    """`wrapper` is a command that executes its arguments, such as `prlimit` or `AS_NOBODY`."""

    def __init__(self, *flags: str | Path, wrapper: Sequence[str | Path] = ()) -> None:
        port = free_port()
        super().__init__(
            [*wrapper, binary(), f"--web.listen-address={LOOPBACK}:{port}", *flags], port
        )

    def scrape(self) -> Scrape:
        return scrape(self.port)

    def handles(self) -> Handles:
        """As the kernel counts them, once the exporter has closed every connection."""
        until("connections to close", lambda: not self._has_connections())
        descriptors = watches = 0
        for link in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if "inotify" in link.readlink().name:
                    info = link.parent.with_name("fdinfo") / link.name
                    watches += info.read_text().count("inotify wd:")
                descriptors += 1
        return Handles(descriptors, watches)

    def memory_kib(self, field: str) -> int:
        """A field of /proc/PID/status, such as RssAnon or VmHWM."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0])

    def _has_connections(self) -> bool:
        rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines()[1:])
        ours = f":{self.port:04X}"
        # A socket that no process holds any more has inode 0.
        return any(
            row[1].endswith(ours) and row[3] != _TCP_LISTEN and row[9] != "0" for row in rows
        )
