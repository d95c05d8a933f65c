import pytest
from harness.exporter import Exporter
from harness.prometheus import Prometheus, job
from harness.workloads import heads


@pytest.fixture(scope="session", autouse=True)
def exporter():
    """It starts before any workload, and so sees each come and go."""
    with Exporter("--collector.process") as server:
        yield server


@pytest.fixture(autouse=True)
def stays_sound(exporter):
    """Whatever a test did, heads do not nest afterwards, and no error was counted."""
    yield
    scrape = exporter.scrape()
    heads(scrape)
    assert scrape.errors() == {}, exporter.log()


@pytest.fixture(scope="session")
def prometheus(exporter):
    with Prometheus(job("cgstat", exporter.port), interval=5) as server:
        yield server
