import pytest
from harness import rules
from harness.exporter import Exporter
from harness.incidents import JOB, Incidents, start_containers
from harness.prometheus import Prometheus, job
from harness.runtimes import DOCKER_HOST


@pytest.fixture(scope="session")
def exporter():
    """It starts before any container."""
    # The default budget would measure sizes minutes late on an emulated CPU.
    with Exporter(DOCKER_HOST, "--collector.peaks", "--disk.cpu-percent=2") as server:
        yield server


@pytest.fixture(scope="session")
def prometheus(exporter, tmp_path_factory):
    """It starts after the containers, which it would slow down."""
    start_containers()
    shipped = rules.write_without_intervals(tmp_path_factory.mktemp("rules") / "all.yml")
    with Prometheus(job(JOB, exporter.port), interval=10, rules=[shipped]) as server:
        yield server


@pytest.fixture(scope="session", autouse=True)
def incidents(prometheus):
    """Everything has happened, or is still going on. A spike or a kill can be repeated."""
    staged = Incidents(prometheus)
    staged.stage()
    return staged
