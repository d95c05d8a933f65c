"""Server processes on loopback, and requests to them."""

import contextlib
import gzip
import http.client
import random
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harness.wait import PATIENCE, until

LOOPBACK = "127.0.0.1"
# Below the range that outgoing connections take their ports from.
_PORTS = range(20000, 30000)


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    was_compressed: bool


def get(port: int, path: str, headers: Mapping[str, str] | None = None) -> Reply:
    """Asks for gzip, as Prometheus does, and returns the body decoded."""
    connection = http.client.HTTPConnection(LOOPBACK, port, timeout=PATIENCE)
    with contextlib.closing(connection):
        connection.request("GET", path, headers={"Accept-Encoding": "gzip", **(headers or {})})
        response = connection.getresponse()
        body = response.read()
    compressed = response.getheader("Content-Encoding") == "gzip"
    return Reply(response.status, gzip.decompress(body) if compressed else body, compressed)


def free_port() -> int:
    for port in random.sample(_PORTS, 100):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((LOOPBACK, port))
            return port
    raise OSError("found no free port")


class Server:
    """A process that listens on `port`. Its log is printed on exit, for pytest to show."""

    def __init__(self, command: Sequence[str | Path], port: int) -> None:
        self.port = port
        self._log = tempfile.NamedTemporaryFile(suffix=".log")  # noqa: SIM115 (see __exit__)
        self.process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log
        )

    def __enter__(self) -> Self:
        try:
            until(f"port {self.port} to open", self._listens)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        print(self.log()[-5000:], end="")
        self._log.close()

    def log(self) -> str:
        return Path(self._log.name).read_text(errors="replace")

    def stop(self) -> int:
        """Sends SIGTERM, and returns the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()

    def _listens(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.process.args!r} ended with {self.process.returncode}")
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self.port)) == 0
