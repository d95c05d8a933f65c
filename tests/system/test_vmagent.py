"""vmagent scrapes the exporter, and forwards the series to VictoriaMetrics."""

import json
from pathlib import Path
from urllib.parse import urlencode

from harness.command import run
from harness.exporter import FIXTURES, REPOSITORY, Exporter
from harness.prometheus import job
from harness.server import LOOPBACK, Server, free_port, get
from harness.wait import eventually, until


def stored(database, selector):
    """Each series with its raw samples, which show without the delay that queries have."""
    assert get(database.port, "/internal/force_flush").status == 200
    reply = get(database.port, f"/api/v1/export?{urlencode({'match[]': selector})}")
    assert reply.status == 200, reply.body
    return [json.loads(line) for line in reply.body.splitlines()]


def test_a_named_containers_limit_arrives(tmp_path):
    # Installing the package would start a service on every address.
    unpack = [REPOSITORY / "tests/guest/unpack", "victoria-metrics", "bookworm", "victoria-metrics"]
    programs = Path(run(*unpack).stdout.strip(), "usr/bin")

    def server(program, *flags):
        port = free_port()
        return Server([programs / program, f"-httpListenAddr={LOOPBACK}:{port}", *flags], port)

    with (
        Exporter("--path.rootfs", FIXTURES / "docker-v2/root") as exporter,
        server("victoria-metrics", f"-storageDataPath={tmp_path}/data") as database,
    ):
        scrape = job("cgstat", exporter.port, scrape_interval="1s")
        config = tmp_path / "scrape.yml"
        config.write_text(json.dumps({"scrape_configs": [scrape]}))
        with server(
            "vmagent",
            f"-promscrape.config={config}",
            f"-remoteWrite.url=http://{LOOPBACK}:{database.port}/api/v1/write",
            f"-remoteWrite.tmpDataPath={tmp_path}/queue",
        ):
            selector = 'container_spec_memory_limit_bytes{job="cgstat",name="web"}'
            [limit] = until("the limit to arrive", lambda: stored(database, selector))
            assert limit["values"][0] == 64 << 20
            assert limit["metric"]["image"] == "example.test/shop/busybox:1"

            # A line that vmagent could not parse would show only in this count.
            def every_line_is_read():
                counts = [it["values"][-1] for it in stored(database, "scrape_samples_scraped")]
                lines = exporter.scrape().text.splitlines()
                assert counts == [sum(not line.startswith("#") for line in lines)]

            eventually(every_line_is_read)
