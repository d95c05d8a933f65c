"""The replacement queries of docs/migration.md, on the containers that the other files left."""

import re

import pytest
from harness.exporter import REPOSITORY
from harness.runtimes import cli, probe_health, start
from harness.wait import eventually, until

pytestmark = pytest.mark.runtimes("docker")

MANUAL = (REPOSITORY / "docs/migration.md").read_text()
SECTION = MANUAL.partition("## Panels and alerts to change")[2].partition("\n## ")[0]
QUERIES = dict(re.findall(r"^\| ([^|]+) \|.*\| `([^`]+)` \|$", SECTION, re.MULTILINE))


def of(name, wanted):
    return lambda found: name in found and wanted(found[name])


CHECKS = {
    # A rate is extrapolated to the ends of its range, which may add one.
    "Restarts": lambda found: found.get("looping") in (2, 3) and found["web"] == 0,
    "Nodes": lambda found: found == {"": 1},
    "Stacks": lambda found: found == {"": 1},
    "Services": lambda found: found == {"": 1},
    "Tasks by state": of("web", lambda threads: threads == 1),
    "Time spent on I/O": of("busy", lambda share: 0 < share < 1),
    "Sectors": of("busy", lambda rate: rate > 0),
    "Merged and queued requests": of("busy", lambda rate: rate > 0),
    "Free inodes": lambda found: 0 < found.get("/dev/vda", 0) < 80,
    "Used storage": lambda found: found.get("", 0) > 20 << 20,
    "Unhealthy": lambda found: found == {"busy": 0},
}


@pytest.fixture(scope="module", autouse=True)
def busy():
    write = "dd if=/dev/zero of=/file bs=64k count=1 conv=fsync 2>/dev/null"
    check = ["--health-cmd=false", "--health-interval=20s", "--health-retries=1"]
    start("busy", f"while :; do {write}; sleep 1; done", *check)
    until("the check to fail", lambda: probe_health("busy") == "unhealthy")
    yield
    cli("rm", "--force", "busy")


def test_each_query_has_a_check():
    assert QUERIES.keys() == CHECKS.keys()


@pytest.mark.parametrize("title", QUERIES)
def test_a_replacement_gives_what_its_panel_asks(title, prometheus):
    def check():
        result = prometheus.query(QUERIES[title].replace("$__range", "1h"))
        found = {it.labels.get("name") or it.labels.get("device", ""): it.value for it in result}
        assert CHECKS[title](found), found

    eventually(check)
