"""Prometheus and promtool against the exporter, on this host and on captured trees."""

import os
import re

import pytest
from harness import promtool
from harness.exporter import ALL_COLLECTORS, AS_NOBODY, FIXTURES, Exporter
from harness.prometheus import Prometheus, job

CAPTURES = sorted(path.parent for path in FIXTURES.glob("*/cadvisor.prom"))


def test_prometheus_sees_this_host_through_an_exporter_without_root():
    wrapper = AS_NOBODY if os.geteuid() == 0 else ()
    with Exporter(wrapper=wrapper) as exporter, Prometheus(job("cgstat", exporter.port)) as server:
        assert os.stat(f"/proc/{exporter.process.pid}").st_uid != 0
        server.wait_for_scrapes("cgstat")
        [cores] = server.query("machine_cpu_cores")
        assert cores.value == os.sysconf("SC_NPROCESSORS_ONLN")
        [busy] = server.wait_for('rate(container_cpu_usage_seconds_total{id="/"}[1m]) > 0')
        assert busy.labels["cpu"] == "total"
        assert exporter.stop() == 0


def test_promql_gives_the_limits_of_a_captured_container():
    with (
        Exporter("--path.rootfs", FIXTURES / "docker-v2/root") as exporter,
        Prometheus(job("cgstat", exporter.port)) as server,
    ):
        [cores] = server.wait_for("container_spec_cpu_quota / container_spec_cpu_period")
        assert (cores.labels["name"], cores.value) == ("web", 0.5)
        [limit] = server.query('sum by (name) (container_spec_memory_limit_bytes{id!="/"}) > 0')
        assert (limit.labels, limit.value) == ({"name": "web"}, 64 << 20)


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: path.name)
def test_promtool_dislikes_only_names_that_cadvisor_has(capture):
    inherited = {
        name
        for other in CAPTURES
        for name in re.findall(r"(?m)^\w+", (other / "cadvisor.prom").read_text())
    }
    with Exporter("--path.rootfs", capture / "root", *ALL_COLLECTORS) as exporter:
        complaints = promtool.complaints(exporter.scrape().text)
    assert "container_memory_failcnt" in complaints, "promtool no longer lints counters' names"
    assert {name: why for name, why in complaints.items() if name not in inherited} == {}
