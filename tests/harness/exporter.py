"""Runs the exporter, scrapes it, and looks at what it holds."""

import atexit
import contextlib
import functools
import os
import re
import shutil
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.exposition import Scrape
from harness.server import LOOPBACK, Server, free_port, get
from harness.wait import until

REPOSITORY = Path(__file__).resolve().parents[2]
FIXTURES = REPOSITORY / "tests/fixtures"
ALL_COLLECTORS = [f"--collector.{name}" for name in ("percpu", "process", "hugetlb", "memory_numa")]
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


def scrape(port: int, only: str | None = None) -> Scrape:
    """`only` is a pattern for the start of a family's name. A large tree takes long to parse."""
    reply = get(port, "/metrics", PATIENT)
    if reply.status != 200:
        raise RuntimeError(f"status {reply.status}: {reply.body[:500]!r}")
    if only is None:
        return Scrape(reply.body)
    lines = re.findall(rf"\n(?:# TYPE )?(?:{only}).*".encode(), reply.body)
    return Scrape(b"# A part of a scrape." + b"".join(lines) + b"\n")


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

    def scrape(self, only: str | None = None) -> Scrape:
        return scrape(self.port, only)

    def own_metrics(self) -> Scrape:
        return self.scrape("cgstat_exporter_")

    def episodes(self, reason: str) -> list[str]:
        """What the log has said of one kind of degradation: "degraded" or "recovered", in order."""
        return re.findall(rf"(degraded|recovered) \({reason}\)", self.log())

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def is_idle(self, seconds: float = 1) -> bool:
        """Whether it uses at most a fiftieth of a CPU for that long."""
        before = self.cpu_seconds()
        time.sleep(seconds)
        return self.cpu_seconds() - before <= seconds / 50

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
