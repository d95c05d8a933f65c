"""Starts the programs that are measured, and scrapes them."""

import contextlib
import http.client
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from harness.exporter import PATIENT
from harness.server import LOOPBACK, Server, free_port
from harness.wait import PATIENCE
from plan import Entrant
from trees import Host, Replacement, floor_files


class Client:
    """Keeps its connection and asks for gzip, as Prometheus does."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection(LOOPBACK, port, timeout=PATIENCE)

    def scrape(self) -> bytes:
        self._connection.request("GET", "/metrics", headers={"Accept-Encoding": "gzip", **PATIENT})
        response = self._connection.getresponse()
        if response.status != 200:
            raise RuntimeError(f"status {response.status}: {response.read()!r}")
        return response.read()


@dataclass(frozen=True)
class Program:
    """A running process. `scrape` returns the body as it was sent, or the floor's answer."""

    entrant: Entrant
    pid: int
    scrape: Callable[[], bytes]
    # Only the floor is told of churn. The others have to find out.
    notice: Callable[[list[Replacement]], None] = lambda _: None
    port: int = 0


def start(
    entrant: Entrant, host: Host, wrapper: Sequence[str] = ()
) -> contextlib.AbstractContextManager[Program]:
    """`wrapper` is a command that executes its arguments."""
    starter = _floor if entrant.kind == "floor" else _server
    return starter(entrant, host, [*wrapper, str(entrant.binary)])


@contextlib.contextmanager
def _server(entrant: Entrant, host: Host, command: list[str]) -> Iterator[Program]:
    port = free_port()
    for argument in entrant.arguments:
        command.append(argument.replace("{port}", str(port)).replace("{cgroup}", host.top))
    with Server(command, port) as server:
        yield Program(entrant, server.process.pid, Client(port).scrape, port=port)


@contextlib.contextmanager
def _floor(entrant: Entrant, host: Host, command: list[str]) -> Iterator[Program]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        orders, answers = process.stdin, process.stdout

        def order(*words: str) -> None:
            orders.write("\t".join(words).encode() + b"\n")

        def hold(files: dict[str, list[str]]) -> None:
            for directory, names in files.items():
                order("hold", directory, *names)

        def notice(replacements: list[Replacement]) -> None:
            for old, new in replacements:
                for directory in floor_files(old):
                    order("drop", directory)
                hold(floor_files(new))

        def read() -> bytes:
            order("read")
            orders.flush()
            if not (answer := answers.readline()):
                raise RuntimeError("the floor has ended")
            return bytes(answer)

        hold(host.floor_files())
        yield Program(entrant, process.pid, read, notice)
