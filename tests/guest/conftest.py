"""The markers for tests that concern only some suites, and a cgroup to test in."""

from pathlib import Path

import pytest
from harness.cgroups import MODE, ROOT


def pytest_configure(config):
    config.addinivalue_line("markers", "modes(*names): concerns only these of v1, hybrid and v2")
    config.addinivalue_line("markers", "runtimes(*names): concerns only these runtimes")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("modes"):
        if MODE not in marker.args:
            pytest.skip(f"cannot happen on {MODE}")
    for marker in item.iter_markers("runtimes"):
        if (runtime := Path("/run/runtime").read_text().strip()) not in marker.args:
            pytest.skip(f"does not apply to {runtime}")


@pytest.fixture
def top():
    """A cgroup for the test to fill."""
    group = (ROOT / "test").create(parent=True)
    yield group
    group.destroy()
