"""Prometheus and promtool against the exporter, on this host and on captured trees."""

import json
import os
import re

import pytest
from harness import promtool
from harness.command import run
from harness.exporter import ALL_COLLECTORS, AS_NOBODY, FIXTURES, Exporter
from harness.prometheus import Prometheus, job
from harness.wait import until

CAPTURES = sorted(path.parent for path in FIXTURES.glob("*/cadvisor.prom"))
TREE = f"--path.rootfs={FIXTURES}/docker-v2/root"
LIMIT = "container_spec_memory_limit_bytes"


def test_the_programs_are_of_the_intended_version():
    """CI names a major version for each of its two runs. Otherwise the two need only agree."""
    [of_promtool] = re.findall(r"promtool, version (\S+)", run("promtool", "--version").stdout)
    with Prometheus() as server:
        assert server.version() == of_promtool
    major = of_promtool.partition(".")[0]
    assert major == os.environ.get("CGSTAT_PROMETHEUS_MAJOR", major)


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
        Exporter(TREE) as exporter,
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


def test_prometheus_needs_every_credential(credentials):
    def https(name, certificate="client", password=credentials.password):
        tls = {"ca_file": credentials.cert("ca")}
        if certificate:
            tls["cert_file"] = credentials.cert(certificate)
            tls["key_file"] = credentials.key(certificate)
        auth = {"username": credentials.user, "password": password}
        return job(name, exporter.port, scheme="https", tls_config=tls, basic_auth=auth)

    flag = credentials.web_config(client_certificates=True, basic_auth=True)
    with Exporter(TREE, flag) as exporter:
        refused = [
            https("no-certificate", certificate=None),
            https("foreign-certificate", certificate="outsider"),
            https("wrong-password", password="wrong"),
            job("clear-text", exporter.port),
        ]
        with Prometheus(https("right"), *refused) as server:
            server.wait_for(f'count(count_over_time(up{{job!="right"}}[1h]) > 1) == {len(refused)}')
            [limit] = server.wait_for(f'{LIMIT}{{name="web"}}')
            assert (limit.labels["job"], limit.value) == ("right", 64 << 20)
            assert server.query('max_over_time(up{job!="right"}[1h]) > 0') == []
            until("a 401", lambda: "401" in server.last_error("wrong-password"))


def test_prometheus_with_http2_a_rate_limit_and_its_own_certificate(credentials):
    credentials.issue("own")
    config = {
        "tls_server_config": {
            "cert_file": "server.crt",
            "key_file": "server.key",
            "client_auth_type": "RequireAndVerifyClientCert",
            "client_ca_file": "own.crt",
        },
        "http_server_config": {"http2": True},
        "rate_limit": {"interval": "1h", "burst": 2},
    }
    path = credentials.folder / "web.json"
    path.write_text(json.dumps(config))
    tls = {
        "ca_file": credentials.cert("ca"),
        "cert_file": credentials.cert("own"),
        "key_file": credentials.key("own"),
    }
    with Exporter(TREE, f"--web.config.file={path}") as exporter:
        scraper = job("own", exporter.port, scheme="https", tls_config=tls, enable_http2=True)
        with Prometheus(scraper) as server:
            [limit] = server.wait_for(f'last_over_time({LIMIT}{{name="web"}}[1h])')
            assert limit.value == 64 << 20
            until("a 429", lambda: "429" in server.last_error("own"))
