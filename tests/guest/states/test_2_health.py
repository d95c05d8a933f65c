"""Health, against the runtime's own `inspect`."""

import os
import signal
from pathlib import Path

import pytest
from harness.exporter import Exporter
from harness.runtimes import DOCKER_HOST, cli, health_of, inspect, probe_health, start
from harness.server import get
from harness.wait import eventually, until

HEALTH = "container_health_state"
VALUES = {"healthy": 1, "starting": 0, "unhealthy": 0, None: -1}


def turn(expected):
    until(f"checked to be {expected}", lambda: probe_health("checked") == expected)


@pytest.fixture(scope="module", autouse=True)
def checked():
    check = ["--health-cmd=test ! -e /ill", "--health-interval=10s", "--health-retries=1"]
    start("checked", "exec sleep 86400", *check, "--health-timeout=5m")
    turn("healthy")
    yield
    cli("kill", "checked")


def test_health_follows_the_check(exporter):
    def check():
        live = {name: it for name, it in inspect().items() if it["State"]["Pid"]}
        expected = {name: VALUES[health_of(report)] for name, report in live.items()}
        assert exporter.scrape().by("name", HEALTH) == expected

    for command, expected in (("touch", "unhealthy"), ("rm", "healthy")):
        cli("exec", "checked", command, "/ill")
        turn(expected)
        eventually(check)
        assert exporter.scrape().value(HEALTH, name="checked") == VALUES[expected]


@pytest.mark.runtimes("docker")
def test_without_the_flag_health_is_absent_and_the_cure_is_named():
    with Exporter() as exporter:
        scrape = until("the warning", lambda: (it := exporter.scrape()).missing() and it)
        assert (scrape.samples(HEALTH), scrape.missing()) == ([], {"health"})
        assert exporter.log().count("--docker.host") == 1
        assert b"--docker.host" in get(exporter.port, "/").body


@pytest.mark.runtimes("docker")
def test_health_is_absent_while_the_daemon_hangs_and_returns_by_itself(exporter):
    daemon = int(Path("/run/docker.pid").read_text())
    with Exporter(DOCKER_HOST) as own:
        until("health", lambda: own.scrape().value(HEALTH, name="checked") == 1)
        os.kill(daemon, signal.SIGSTOP)
        try:
            until("health to go", lambda: not own.scrape().samples(HEALTH))
            scrape = own.scrape()
            assert scrape.samples("cgstat_container_state", name="checked", state="running")
            assert scrape.missing() == {"health"}
        finally:
            os.kill(daemon, signal.SIGCONT)
        for server in (own, exporter):
            until("its return", lambda it=server: it.scrape().value(HEALTH, name="checked") == 1)
