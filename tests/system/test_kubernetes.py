"""The manifests of deploy/kubernetes, judged by kubectl and a real API server."""

import contextlib
import json
import secrets
import subprocess

import pytest
import yaml
from harness.command import run
from harness.exporter import binary
from harness.kubernetes import MANIFESTS, render
from harness.server import LOOPBACK, Server, free_port
from harness.wait import until

COMPONENTS = sorted(path.name for path in (MANIFESTS / "components").iterdir())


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
    folder = MANIFESTS / "exporter"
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
    text = run(tools / "kubectl", "kustomize", MANIFESTS / variant).stdout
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


@pytest.mark.parametrize("components", [[], *([it] for it in COMPONENTS), COMPONENTS], ids=str)
def test_an_api_server_accepts_each_component(kubectl, components):
    # This server has no definition of the operator's ServiceMonitor.
    objects = render(kubectl[0], "exporter", components)
    apply = ["apply", "--validate=strict", "--warnings-as-errors", "--output=json", "--filename=-"]
    stored = json.loads(run(*kubectl, *apply, stdin=yaml.safe_dump_all(objects.values())).stdout)
    [daemon_set] = (it for it in stored["items"] if it["kind"] == "DaemonSet")
    pod = daemon_set["spec"]["template"]["spec"]
    [container] = pod["containers"]
    assert container["image"].startswith("registry.example.com/cgstat-exporter:")
    assert all(mount["readOnly"] for mount in container["volumeMounts"])
    security = container["securityContext"]
    assert security["capabilities"] == {"drop": ["ALL"]}
    expected = {"type": "spc_t"} if "selinux" in components else None
    assert security.get("seLinuxOptions") == expected


@pytest.mark.parametrize("base", ["with-operator", "as-kubelet"])
def test_components_change_only_the_daemon_set(tools, base):
    plain, changed = (render(tools / "kubectl", base, it) for it in ([], COMPONENTS))
    assert changed.pop("DaemonSet") != plain.pop("DaemonSet")
    assert changed == plain
    assert "ServiceMonitor" in changed
