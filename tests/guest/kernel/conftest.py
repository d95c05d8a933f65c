import contextlib

import pytest
from harness.exporter import Exporter

# Each way of saving work, and its absence, must give the same answers.
STRATEGIES = {
    "default": [],
    "no-inotify": ["--max-watches=0"],
    "no-held-files": ["--max-held-files=0"],
}


def pytest_configure(config):
    config.addinivalue_line("markers", "limits: is slow, so only the suite of that name runs it")


@pytest.fixture
def start(top):
    """Starts exporters, which must live to the end of the test and then stop cleanly."""
    with contextlib.ExitStack() as stack:
        started = []

        def start(*flags, **options):
            started.append(stack.enter_context(Exporter(*flags, **options)))
            return started[-1]

        yield start
        for exporter in started:
            assert exporter.process.poll() is None
            assert exporter.stop() == 0
            assert "panicked" not in exporter.log()


@pytest.fixture(params=STRATEGIES)
def exporter(request, start):
    """An exporter that has scraped once, so that it has something to remember wrongly."""
    exporter = start(*STRATEGIES[request.param])
    exporter.scrape()
    return exporter
