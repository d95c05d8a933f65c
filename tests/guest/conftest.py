"""The marker `runtimes`, for the suites that run on more than one."""

from pathlib import Path

import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "runtimes(*names): concerns only these runtimes")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("runtimes"):
        if (runtime := Path("/run/runtime").read_text().strip()) not in marker.args:
            pytest.skip(f"does not apply to {runtime}")
