import subprocess

import pytest
from harness.exporter import Exporter
from harness.prometheus import Prometheus, job
from harness.runtimes import DOCKER_HOST, IMAGE, RUNTIME, cli, start
from harness.wait import eventually, until

SLEEP = "exec sleep 86400"
# Each line is long, so that few of them fill a log.
CHATTER = "yes $(printf %08000d 0) | head -c 2500000"


def fill(path, mib):
    return f"dd if=/dev/zero of={path} bs=1M count={mib} conv=fsync 2>/dev/null"


@pytest.fixture(scope="session")
def exporter():
    """It is told no path, and starts before any container."""
    with Exporter(*([DOCKER_HOST] if RUNTIME == "docker" else [])) as server:
        yield server


@pytest.fixture(scope="session", autouse=True)
def staged(exporter):
    """A container in each state, and one for each way to end."""
    rotation = ["--log-opt=max-size=1m", "--log-opt=max-file=3"] if RUNTIME == "docker" else []
    work = f"{fill('/big', 2)}; {fill('/data/big', 3)}; {CHATTER}; touch /done; {SLEEP}"
    volumes = ["--volume=data:/data", "--volume=/anonymous"]
    start("web", work, "--label=team=pay", *volumes, *rotation)
    start("failed", f"{fill('/big', 4)}; echo sorry; exit 3")
    start("completed", "true")
    hog = "sleep 1; exec dd if=/dev/zero of=/dev/null bs=64M count=1"
    start("oom", hog, "--memory=32m", "--memory-swap=32m")
    for name, command in (("paused", "pause"), ("killed", "kill")):
        start(name, SLEEP)
        cli(command, name)
    cli("create", "--name=never-started", IMAGE, "true")
    no_program = [RUNTIME, "run", "--detach", "--name=no-program", "--network=none", IMAGE, "/nope"]
    assert subprocess.call(no_program) != 0
    cli("volume", "create", "unused")
    cli("wait", "failed", "completed", "oom", "killed")
    until("web to write", lambda: subprocess.call([RUNTIME, "exec", "web", "ls", "/done"]) == 0)


@pytest.fixture(autouse=True)
def raises_no_alarm(exporter):
    """Whatever a test did, nothing is missing afterwards."""
    yield

    def check():
        scrape = exporter.scrape()
        assert (scrape.errors(), scrape.missing()) == ({}, set()), exporter.log()

    # On an emulated CPU a busy daemon can miss a deadline, and health is then missing for a while.
    eventually(check, timeout=30)


@pytest.fixture(scope="session")
def prometheus(exporter):
    with Prometheus(job("cgstat", exporter.port), interval=5) as server:
        yield server
