"""How the exporter answers requests."""

import contextlib
import http.client
import shlex
from collections.abc import Iterable

from harness.exporter import FIXTURES, PATIENT, Exporter
from harness.server import LOOPBACK
from harness.wait import PATIENCE


def answers(arguments: str, requests: Iterable[str]) -> dict[str, str]:
    """The status and content type for each request, which is a method and a path."""
    root = f"--path.rootfs={FIXTURES}/docker-v2/root"
    with Exporter(root, *shlex.split(arguments)) as exporter:
        return {request: _answer(exporter.port, *request.split()) for request in requests}


def _answer(port: int, method: str, path: str) -> str:
    connection = http.client.HTTPConnection(LOOPBACK, port, timeout=PATIENCE)
    with contextlib.closing(connection):
        connection.request(method, path, headers=PATIENT)
        response = connection.getresponse()
        response.read()
    return f"{response.status} {response.getheader('Content-Type')}"
