"""Each architecture's program gives the right numbers. Foreign ones run under qemu-user."""

import os
import shutil
import subprocess
from datetime import UTC, datetime

import pytest
from harness.exporter import FIXTURES
from harness.exposition import Scrape
from harness.server import LOOPBACK, Server, free_port, get

# How the golden scrapes are made, as in tests/exporter/support/capture.rs of the exporter.
GOLDEN_FLAGS = [
    "--collector.hugetlb",
    "--collector.memory_numa",
    "--collector.process",
    "--no-collector.filesystem",
]
UNSTABLE = (
    b"#",
    b"cgstat_exporter_",
    b"process_",
    b"container_last_seen",
    b"container_creation_time_seconds",
    b"container_start_time_seconds",
)
CAPTURES = sorted(path.parent.name for path in FIXTURES.glob("*/golden.prom"))


def stable(body):
    return [line for line in body.splitlines() if not line.startswith(UNSTABLE)]


def golden(capture):
    return (FIXTURES / capture / "golden.prom").read_bytes().splitlines()


def test_it_loads_no_library(prefix):
    program = prefix / "bin/cgstat-exporter"
    headers = subprocess.check_output(["readelf", "--program-headers", "--dynamic", program])
    assert b"LOAD" in headers
    assert b"INTERP" not in headers and b"NEEDED" not in headers


def test_it_loads_with_the_largest_pages_of_its_architecture(architecture, prefix):
    """A Raspberry Pi 5 has pages of 16 KiB, and some servers 64 KiB. qemu-user does not."""
    command = ["readelf", "--wide", "--program-headers", prefix / "bin/cgstat-exporter"]
    rows = [line.split() for line in subprocess.check_output(command, text=True).splitlines()]
    alignment = min(int(row[-1], 16) for row in rows if row[:1] == ["LOAD"])
    assert alignment >= (4 if architecture.name == "amd64" else 64) << 10


@pytest.mark.parametrize("capture", CAPTURES)
def test_a_scrape_equals_the_golden_one(once, capture):
    assert stable(once(FIXTURES / capture / "root", *GOLDEN_FLAGS)) == golden(capture)


def test_it_serves_the_same_with_gzip(architecture, prefix):
    port = free_port()
    command = [*architecture.emulator, prefix / "bin/cgstat-exporter", *GOLDEN_FLAGS]
    command += [f"--web.listen-address={LOOPBACK}:{port}"]
    command += [f"--path.rootfs={FIXTURES / 'docker-v2/root'}", "--no-collector.disk"]
    with Server(command, port):
        plain = stable(get(port, "/metrics", {"Accept-Encoding": "identity"}).body)
        assert any(b'name="web"' in line for line in plain)
        # From the second body on, the compressor reuses parts of the one before.
        for _ in range(3):
            reply = get(port, "/metrics")
            assert reply.was_compressed
            assert stable(reply.body) == plain


def test_files_dated_after_2038_are_read(once, tmp_path):
    """The plain `stat` of a 32-bit C library fails for these."""
    root = shutil.copytree(FIXTURES / "docker-v2/root", tmp_path / "root", symlinks=True)
    late = datetime(2040, 1, 1, tzinfo=UTC).timestamp()
    for record in root.glob("var/lib/docker/containers/*/config.v2.json"):
        os.utime(record, (late, late))
    scrape = Scrape(once(root))
    assert scrape.value("container_spec_memory_limit_bytes", name="web") == 64 << 20
    assert scrape.errors() == {}
