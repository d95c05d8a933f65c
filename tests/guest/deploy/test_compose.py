"""deploy/Dockerfile and deploy/compose.yaml, on Docker with the systemd driver.

The guest cannot pull. A prebuilt binary replaces the build stage, and the other two images are
stand-ins: Debian's Prometheus, and for Grafana a shell that sees what Grafana would.
"""

import json
import shutil
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml
from harness.cgroups import BUSYBOX
from harness.exporter import scrape
from harness.runtimes import IMAGE, cli, inspect, libraries, running
from harness.server import get
from harness.wait import eventually, until

EXPORTER, PROMETHEUS = 8080, 9090


def compose(*arguments):
    return cli("compose", "--file=deploy/compose.yaml", *arguments)


@pytest.fixture(scope="module")
def services(static_exporter, image_archive, docker_plugins):
    services = json.loads(compose("config", "--format=json"))["services"]

    build = services["exporter"]["build"]
    prebuilt = f"--build-context=build={static_exporter.parents[2]}"
    dockerfile = Path(build["context"], build["dockerfile"])
    cli("build", "--quiet", "-f", dockerfile, prebuilt, "--tag=cgstat-exporter", build["context"])

    program = shutil.which("prometheus")
    prometheus = image_archive(
        services["prometheus"]["image"],
        {path: path for path in (program, *libraries(program))},
        folders=["prometheus"],
        User="65534",
        Entrypoint=[program],
        Cmd=["--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus"],
    )
    grafana = image_archive(
        services["grafana"]["image"],
        {"busybox": BUSYBOX},
        User="472",
        Cmd=["/busybox", "sleep", "86400"],
        StopSignal="SIGKILL",
    )
    for archive in (prometheus, grafana):
        cli("load", "--input", archive)

    compose("up", "--detach")
    try:
        until("Prometheus to start", lambda: "ready to receive" in compose("logs", "prometheus"))
        yield services
    finally:
        print(compose("logs", "exporter"))
        compose("down", "--volumes")


def test_the_exporter_names_containers_and_counts_their_traffic(services):
    def check():
        metrics = scrape(EXPORTER)
        assert metrics.by("name", "container_last_seen").keys() == running().keys()
        assert metrics.by("name", "container_network_receive_bytes_total")["client"] > 1 << 20
        assert metrics.by("name", "cgstat_container_exit_code") == {"exited": 3, "oom": 137}
        assert metrics.errors() == {}
        [web] = metrics.samples("container_last_seen", name="web")
        assert web.labels["id"].startswith("/system.slice/docker-")

    eventually(check)


def test_the_exporter_has_states_and_sizes(services):
    script = "dd if=/dev/zero of=/data/big bs=1M count=1; echo done"
    cli("run", "--name=filler", "--network=none", "--volume=kept:/data", IMAGE, "sh", "-c", script)

    def check():
        metrics = scrape(EXPORTER)
        assert metrics.by("name", "cgstat_container_state").keys() == inspect().keys()
        assert 4 << 20 <= (metrics.value("container_fs_usage_bytes", name="writer") or 0) < 5 << 20
        assert metrics.value("cgstat_container_log_bytes", name="filler")
        assert (metrics.value("cgstat_volume_usage_bytes", volume="kept") or 0) > 1 << 20
        # The health check of writer needs Docker's socket, which is off by default.
        assert metrics.missing() == {"health"}

    try:
        eventually(check, timeout=400)
    finally:
        cli("rm", "filler")


def test_a_kill_fills_the_dashboard_and_alerts_once(services, check_dashboard):
    containers = running()
    check_dashboard(
        PROMETHEUS,
        busy=("web", containers["web"].cgroup),
        victim=("sidecar", containers["sidecar"].cgroup),
        end=lambda: cli("kill", "sidecar"),
        networked="web",
    )

    def check():
        # The series' value changes whenever its alert begins anew.
        began = 'changes(ALERTS_FOR_STATE{alertname="CgroupOomKilled"}[1h]) + 1'
        reply = get(PROMETHEUS, f"/api/v1/query?{urlencode({'query': began})}")
        alerts = json.loads(reply.body)["data"]["result"]
        assert [(a["metric"].get("workload"), a["value"][1]) for a in alerts] == [("sidecar", "1")]

    eventually(check)


def test_the_image_turns_healthy(services):
    status = ("inspect", "--format={{.State.Health.Status}}", "cgstat-exporter-1")
    until("the health check to pass", lambda: cli(*status) == "healthy")


def test_prometheus_evaluates_the_rules(services):
    def check():
        groups = json.loads(get(PROMETHEUS, "/api/v1/rules").body)["data"]["groups"]
        assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}

    eventually(check)


def test_grafana_can_reach_what_it_is_provisioned_with(services):
    def inside(*command):
        return cli("exec", "cgstat-grafana-1", "/busybox", *command)

    def provisioned(kind):
        return yaml.safe_load(inside("sh", "-c", f"cat /etc/grafana/provisioning/{kind}/*.yml"))

    [source] = provisioned("datasources")["datasources"]
    assert '"job":"cgstat"' in inside("wget", "-qO-", f"{source['url']}/api/v1/targets")
    [provider] = provisioned("dashboards")["providers"]
    home = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert inside("find", provider["options"]["path"], "-type", "f") == home


def test_ports_are_published_on_loopback_only(services):
    addresses = [port["host_ip"] for service in services.values() for port in service["ports"]]
    assert addresses == ["127.0.0.1"] * 3
