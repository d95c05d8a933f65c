"""A real Prometheus on loopback."""

import contextlib
import json
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

from harness.exposition import Sample
from harness.server import LOOPBACK, Server, free_port, get
from harness.wait import until


def job(name: str, port: int, **options: object) -> dict[str, object]:
    """A scrape configuration; `options` are its further keys, as Prometheus names them."""
    return {"job_name": name, "static_configs": [{"targets": [f"{LOOPBACK}:{port}"]}], **options}


class Prometheus(Server):
    """Scrapes `jobs` and evaluates the files of `rules`, both every `interval` seconds."""

    def __init__(
        self, *jobs: Mapping[str, object], interval: int = 1, rules: Sequence[Path] = ()
    ) -> None:
        self._folder = tempfile.TemporaryDirectory()
        config = Path(self._folder.name, "prometheus.yml")
        settings = {
            "global": {"scrape_interval": f"{interval}s", "evaluation_interval": f"{interval}s"},
            "scrape_configs": jobs,
            "rule_files": [str(path) for path in rules],
        }
        config.write_text(json.dumps(settings))
        port = free_port()
        command = [
            "prometheus",
            f"--config.file={config}",
            f"--storage.tsdb.path={self._folder.name}/data",
            f"--web.listen-address={LOOPBACK}:{port}",
            "--log.level=warn",
        ]
        super().__init__(command, port)

    def __enter__(self) -> Self:
        super().__enter__()
        try:
            until("Prometheus to be ready", lambda: get(self.port, "/-/ready").status == 200)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._folder.cleanup()

    def query(self, promql: str) -> list[Sample]:
        result = self._api("query", query=promql)["result"]
        return [Sample(series["metric"], float(series["value"][1]), None) for series in result]

    def wait_for(self, promql: str) -> list[Sample]:
        """Returns the first result that is not empty."""
        return until(f"a result of {promql}", lambda: self.query(promql))

    def wait_for_scrapes(self, job_name: str, count: int = 2) -> None:
        """Waits for that many scrapes that begin after now to succeed. Rates need two."""
        now = time.time()
        for _ in range(count):
            up = f'up{{job="{job_name}"}}'
            now = self.wait_for(f"timestamp({up}) > {now} and {up} == 1")[0].value

    def last_error(self, job_name: str) -> str:
        """Why the job's latest scrape failed; empty if it did not."""
        targets = self._api("targets")["activeTargets"]
        return "".join(
            target["lastError"] for target in targets if target["scrapePool"] == job_name
        )

    def version(self) -> str:
        return str(self._api("status/buildinfo")["version"])

    def _api(self, endpoint: str, **parameters: str) -> Any:
        reply = get(self.port, f"/api/v1/{endpoint}?{urlencode(parameters)}")
        if reply.status != 200:
            raise RuntimeError(f"{parameters}: {reply.body!r}")
        return json.loads(reply.body)["data"]


@contextlib.contextmanager
def stand_in(name: str, series: str) -> Iterator[dict[str, object]]:
    """Serves fixed series in place of another exporter, and yields the job that scrapes them."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            # Prometheus 3 refuses a reply that does not name its format.
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(series.encode())

        def log_message(self, *_: object) -> None:
            pass

    with HTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield job(name, server.server_port)
        finally:
            server.shutdown()
