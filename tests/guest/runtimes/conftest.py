import contextlib
from collections.abc import Callable
from dataclasses import dataclass

import pytest
from harness import runtimes
from harness.exporter import REPOSITORY, Exporter, scrape
from harness.prometheus import Prometheus, job, stand_in
from harness.runtimes import RUNTIME

PLACES = ["on-host", "in-container"] if RUNTIME == "docker" else ["on-host"]
NARROW_MOUNTS = [
    f"{path}:/rootfs{path}" for path in ("/sys", "/proc", "/var/lib/docker/containers")
]
ALERTS = REPOSITORY / "deploy/prometheus/alerts.yml"
KUBE_STATE = 'kube_pod_info{namespace="shop",pod="web-0",node="guest",host_network="false"} 1\n'


@dataclass
class Deployment:
    """An exporter and the Prometheus that scrapes it."""

    port: int
    log: Callable[[], str]
    prometheus: Prometheus

    def scrape(self):
        return scrape(self.port)


@pytest.fixture(scope="session")
def image():
    return runtimes.import_exporter_image()


@pytest.fixture(scope="session")
def deployments(request):
    with contextlib.ExitStack() as stack:
        kube_state = stack.enter_context(stand_in("kube-state-metrics", KUBE_STATE))

        def deploy(port, log, rules=()):
            server = Prometheus(job("cgstat", port), kube_state, interval=4, rules=rules)
            return Deployment(port, log, stack.enter_context(server))

        exporter = stack.enter_context(Exporter("--log.level=debug"))
        deployed = {"on-host": deploy(exporter.port, exporter.log, [ALERTS])}
        if "in-container" in PLACES:
            image = request.getfixturevalue("image")
            port = stack.enter_context(runtimes.exporter_container("cgstat", image, NARROW_MOUNTS))
            deployed["in-container"] = deploy(port, lambda: runtimes.container_log("cgstat"))
        yield deployed


@pytest.fixture(scope="module")
def lean():
    """One more deployment, with the lean preset."""
    with (
        stand_in("kube-state-metrics", KUBE_STATE) as kube_state,
        Exporter("--metrics.preset=lean") as exporter,
        Prometheus(job("cgstat", exporter.port), kube_state, interval=4) as prometheus,
    ):
        yield Deployment(exporter.port, exporter.log, prometheus)


@pytest.fixture(params=PLACES)
def deployment(request, deployments):
    return deployments[request.param]


@pytest.fixture(scope="module")
def containers(deployments):
    return runtimes.running()
