import pytest
from harness.exporter import Exporter
from harness.incidents import JOB, Incidents
from harness.prometheus import SHIPPED_RULES, Prometheus, job
from harness.runtimes import DOCKER_HOST


@pytest.fixture(scope="session")
def exporter():
    """It starts before any container."""
    # The default budget would measure sizes minutes late on an emulated CPU.
    with Exporter(DOCKER_HOST, "--collector.peaks", "--disk.cpu-percent=2") as server:
        yield server


@pytest.fixture(scope="session")
def prometheus(exporter):
    with Prometheus(job(JOB, exporter.port), interval=10, rules=SHIPPED_RULES) as server:
        yield server


@pytest.fixture(scope="session", autouse=True)
def incidents(prometheus):
    """Everything has happened, or is still going on. A spike or a kill can be repeated."""
    staged = Incidents(prometheus)
    staged.stage()
    return staged
