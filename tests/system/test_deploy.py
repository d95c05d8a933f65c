"""The files of deploy/, judged by the tools that read them. tests/guest/deploy runs them."""

import contextlib
import json
import os
import re
import secrets
import subprocess
from pathlib import Path

import pytest
import yaml
from harness.exporter import FIXTURES, REPOSITORY, Exporter, binary, scrape
from harness.rules import alerts
from harness.server import LOOPBACK, Server, free_port
from harness.wait import eventually, until

DEPLOY = REPOSITORY / "deploy"
ALERT_CASES = REPOSITORY / "tests/system/alert_cases.yml"
SERVICE = DEPLOY / "systemd/cgstat-exporter.service"


def run(*command, stdin=None):
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def test_the_dashboard_is_current():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    python = cache / "cgstat-ci/venv/bin/python"
    if not python.exists():
        pytest.skip("Grafana's SDK is not installed; .ci/steps/10-install does that")
    generated = run(python, DEPLOY / "grafana/generate-dashboard").stdout
    assert generated == (DEPLOY / "grafana/dashboards/cgstat.json").read_text()


def test_alerts_fire_when_they_should():
    run("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    run("promtool", "test", "rules", ALERT_CASES)


def test_the_suggested_limits_follow_peaks_kills_and_throttling():
    run("promtool", "test", "rules", ALERT_CASES.with_name("sizing_cases.yml"))


def test_every_alert_is_documented():
    rows = re.findall(r"(?m)^\| (`C.*?) \|", (REPOSITORY / "docs/deploy.md").read_text())
    documented = set(re.findall(r"`(C[a-z]\w+)`", " ".join(rows)))
    assert documented == alerts().keys()


def shipped_flags():
    compose = yaml.safe_load((DEPLOY / "compose.yaml").read_text())
    daemon_set = yaml.safe_load((DEPLOY / "kubernetes/exporter/daemonset.yaml").read_text())
    [unit] = re.findall(
        r"(?m)^ExecStart=\S+ --web.systemd-socket (.*) \$ARGS$", SERVICE.read_text()
    )
    return {
        "compose": compose["services"]["exporter"]["entrypoint"][1:],
        "systemd": unit.split(),
        "kubernetes": daemon_set["spec"]["template"]["spec"]["containers"][0]["args"],
    }


@pytest.mark.parametrize("deployment", ["compose", "systemd", "kubernetes"])
def test_a_deployment_has_peaks_unless_its_user_turns_them_off(deployment):
    flags = [f"--path.rootfs={FIXTURES}/docker-v2/root", *shipped_flags()[deployment]]
    family = "cgstat_memory_unreclaimable_peak_bytes"
    with Exporter(*flags) as shipped, Exporter(*flags, "--no-collector.peaks") as overridden:
        overridden.scrape()
        until("a peak", lambda: shipped.scrape().value(family, name="web"))
        assert not overridden.scrape().samples(family)


def test_every_alert_has_a_case_in_which_it_fires():
    tests = yaml.safe_load(ALERT_CASES.read_text())["tests"]
    cases = [case for test in tests for case in test.get("alert_rule_test", [])]
    fired = {case["alertname"] for case in cases if "exp_alerts" in case}
    assert fired == alerts().keys()


def test_systemd_has_no_complaint_about_the_units(tmp_path):
    for unit in SERVICE.parent.iterdir():
        text = unit.read_text().replace("/usr/local/bin", str(binary().parent))
        (tmp_path / unit.name).write_text(text)
    result = run("systemd-analyze", "verify", *tmp_path.iterdir())
    # It also judges the host's own units, which ours depend on.
    assert "cgstat" not in result.stdout + result.stderr


def test_the_service_is_confined():
    # The scale runs from 0 to 100.
    run("systemd-analyze", "security", "--offline=true", "--threshold=15", SERVICE)


def test_the_mounts_of_the_compose_file_give_every_size(tmp_path):
    """Lays out a host, and copies from it only what the file mounts."""
    host, seen, container = tmp_path / "host", tmp_path / "seen", "ab" * 32
    layer = "var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/7/fs"
    record = {"Name": "/web", "Driver": "overlayfs", "State": {"Running": True, "Pid": 5}}
    for path, text in {
        "etc/passwd": "",
        "sys/fs/cgroup/cgroup.controllers": "cpu io memory pids",
        f"sys/fs/cgroup/docker/{container}/cgroup.controllers": "",
        "proc/5/cgroup": f"0::/docker/{container}",
        "proc/5/mountinfo": f"2 1 0:9 / / rw - overlay overlay upperdir=/{layer}",
        f"{layer}/file": "written",
        f"srv/docker/containers/{container}/config.v2.json": json.dumps(record),
        f"srv/docker/containers/{container}/{container}-json.log": "logged",
        "srv/docker/volumes/data/_data/file": "kept",
    }.items():
        (host / path).parent.mkdir(parents=True, exist_ok=True)
        (host / path).write_text(text)
    service = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["exporter"]
    assert service["cap_add"] == ["DAC_READ_SEARCH"]
    variables = {"DOCKER_DATA_ROOT": "/srv/docker"}
    for mount in service["volumes"]:
        expanded = re.sub(r"\${(\w+):-(.*?)}", lambda it: variables.get(*it.groups()), mount)
        source, target, options = expanded.split(":")
        assert options == ("ro,rslave" if source == "/srv/docker" else "ro")
        Path(f"{seen}{target}").parent.mkdir(parents=True, exist_ok=True)
        run("cp", "-r", f"{host}{source}", f"{seen}{target}")

    def check():
        metrics = exporter.scrape()
        assert metrics.value("container_fs_usage_bytes", name="web")
        assert metrics.value("cgstat_container_log_bytes", name="web") == len("logged")
        assert metrics.value("cgstat_volume_usage_bytes", volume="data")
        assert "sizes" not in metrics.missing()

    with Exporter(f"--path.rootfs={seen}/rootfs") as exporter:
        eventually(check)


def test_a_connection_activates_the_exporter():
    port = free_port()
    activate = ["systemd-socket-activate", f"--listen={LOOPBACK}:{port}"]
    with Server([*activate, binary(), "--web.systemd-socket"], port) as exporter:
        assert scrape(port).value("cgstat_exporter_cgroups") > 0
        assert exporter.stop() == 0


@pytest.fixture(scope="module")
def tools():
    folder = run(REPOSITORY / "tests/guest/deploy/fetch-tools").stdout.strip()
    return Path(folder) if folder else pytest.skip("micromamba is not installed")


@pytest.fixture(scope="module")
def kubectl(tools, tmp_path_factory):
    """The command that reaches a real API server, which has no nodes."""
    folder = tmp_path_factory.mktemp("kubernetes")
    token, key = secrets.token_hex(), folder / "accounts.key"
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    run("openssl", "genrsa", "-out", key)
    with contextlib.ExitStack() as stack:
        port = free_port()
        store = f"http://{LOOPBACK}:{port}"
        etcd = [
            tools / "etcd",
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls=http://{LOOPBACK}:0",
        ]
        stack.enter_context(Server(etcd, port))
        port = free_port()
        api_server = [
            tools / "kube-apiserver",
            f"--etcd-servers={store}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={port}",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder}/tokens",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=test",
            "--service-cluster-ip-range=192.0.2.0/24",
            "--endpoint-reconciler-type=none",
        ]
        stack.enter_context(Server(api_server, port))
        command = [
            tools / "kubectl",
            "--kubeconfig=/dev/null",
            f"--cache-dir={folder}/cache",
            f"--server=https://{LOOPBACK}:{port}",
            f"--certificate-authority={folder}/apiserver.crt",
            f"--token={token}",
        ]
        probe = [*command, "get", "--raw=/readyz"]
        until("the API server", lambda: subprocess.call(probe) == 0)
        yield command


def test_an_api_server_accepts_the_manifests(kubectl):
    folder = DEPLOY / "kubernetes/exporter"
    run(*kubectl, "apply", "--validate=strict", "--warnings-as-errors", "--kustomize", folder)
    get = ["get", "--namespace=cgstat", "--output=json", "daemonset,service"]
    daemon_set, service = json.loads(run(*kubectl, *get).stdout)["items"]
    pod = daemon_set["spec"]["template"]
    assert service["spec"]["selector"] == pod["metadata"]["labels"]
    [container] = pod["spec"]["containers"]
    # It has neither the capability nor the mounts that sizes take, and would warn of them.
    assert "--no-collector.disk" in container["args"]
    assert service["spec"]["ports"][0]["targetPort"] == container["ports"][0]["name"]
    assert container["image"].replace(":", " ") == run(binary(), "--version").stdout.strip()


@pytest.mark.parametrize(
    ("variant", "job"), [("with-operator", "cgstat"), ("as-kubelet", "kubelet")]
)
def test_the_service_monitor_selects_the_service(tools, variant, job):
    text = run(tools / "kubectl", "kustomize", DEPLOY / "kubernetes" / variant).stdout
    by_kind = {document["kind"]: document for document in yaml.safe_load_all(text)}
    monitor, service = by_kind["ServiceMonitor"], by_kind["Service"]
    assert monitor["metadata"]["namespace"] == service["metadata"]["namespace"]
    assert monitor["spec"]["selector"]["matchLabels"] == service["metadata"]["labels"]
    [endpoint] = monitor["spec"]["endpoints"]
    assert endpoint["port"] == service["spec"]["ports"][0]["name"]
    assigned = {
        rule.get("targetLabel"): rule.get("replacement") for rule in endpoint["relabelings"]
    }
    assert assigned["job"] == job
