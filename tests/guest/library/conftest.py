import contextlib

import pytest
from harness.probe import Probe


@pytest.fixture
def pod(top):
    """A parent for `app` and `sibling`."""
    return (top / "pod").create(parent=True)


@pytest.fixture
def app(pod):
    return (pod / "app").create()


@pytest.fixture
def sibling(pod):
    return (pod / "sibling").create()


@pytest.fixture
def probe(top):
    """Starts probes, and ends them before their cgroups are removed."""
    with contextlib.ExitStack() as stack:

        def start(cgroup, wrapper=()):
            started = Probe(cgroup, wrapper)
            stack.callback(started.stop)
            return started

        yield start
