"""The DaemonSet's pod, run by kubelet as a static pod, and scraped as the ServiceMonitor says.

There is no API server and no operator: the target is given the labels that the operator would add.
No distribution runs either. For each, containerd is restarted with that distribution's folders.
"""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness.kubernetes import DEFAULT, DISTRIBUTIONS, render
from harness.prometheus import Prometheus
from harness.runtimes import IMAGE, cli, running
from harness.server import LOOPBACK, Server, free_port, get
from harness.wait import eventually, until

PODS = Path("/disk/pods")
OPERATOR_LABELS = {
    "__meta_kubernetes_pod_node_name": "guest",
    "namespace": "cgstat",
    "pod": "cgstat-exporter-guest",
    "container": "exporter",
    "service": "cgstat-exporter",
    "endpoint": "metrics",
}


def add_pod(namespace, name, spec):
    metadata = {"namespace": namespace, "name": name}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    (PODS / f"{name}.json").write_text(json.dumps(pod))


def sleeper(name, **limits):
    return {"name": name, "image": IMAGE, "resources": {"limits": limits}}


def succeeds(*command):
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@pytest.fixture(scope="module")
def move_containerd():
    """Restarts containerd without pods, and with its images in another root."""
    current = DEFAULT
    pid = int(subprocess.check_output(["pidof", "containerd"]))

    def move(to):
        nonlocal current, pid
        cli("rmp", "--all", "--force")
        if to == current:
            return
        os.kill(pid, signal.SIGTERM)
        until("containerd to end", lambda: not succeeds("pidof", "containerd"))
        Path(to.root).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(current.root, to.root)
        with Path("/var/log/containerd.log").open("a") as log:
            command = ["containerd", "--root", to.root, "--state", to.state]
            current, pid = to, subprocess.Popen(command, stdout=log, stderr=log).pid
        until("containerd to start", lambda: succeeds("crictl", "inspecti", IMAGE))

    return move


@pytest.fixture(scope="module", params=["default", *DISTRIBUTIONS])
def distribution(request):
    return request.param


@pytest.fixture(scope="module")
def manifests(distribution):
    # The guest has no SELinux, so this shows only that its component does no harm there.
    components = [distribution, "selinux"] if distribution in DISTRIBUTIONS else []
    return render("kubectl", "with-operator", components)


@pytest.fixture(scope="module")
def exporter_address(distribution, manifests, move_containerd, static_exporter, image_archive):
    """Known once kubelet's own probe has found the exporter ready."""
    spec = manifests["DaemonSet"]["spec"]["template"]["spec"]
    [container] = spec["containers"]
    archive = image_archive(
        container["image"], {"cgstat-exporter": static_exporter}, Entrypoint=["/cgstat-exporter"]
    )
    move_containerd(DISTRIBUTIONS.get(distribution, DEFAULT))
    subprocess.run(["ctr", "-n", "k8s.io", "image", "import", archive], check=True)
    PODS.mkdir(exist_ok=True)
    add_pod("cgstat", "cgstat-exporter", spec)
    containers = [sleeper("web", cpu="500m", memory="64Mi"), sleeper("victim")]
    add_pod("shop", "front", {"containers": containers, "restartPolicy": "Never"})

    port = free_port()
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "staticPodPath": str(PODS),
        "authentication": {"webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "enableServer": False,
        "healthzPort": 0,
        "address": LOOPBACK,
        "readOnlyPort": port,
        "makeIPTablesUtilChains": False,
        "singleProcessOOMKill": True,
    }
    Path("/disk/kubelet.json").write_text(json.dumps(config))

    def ready_addresses():
        pods = json.loads(get(port, "/pods").body)["items"] or []
        ready = {
            pod["metadata"]["namespace"]: pod["status"]["podIP"]
            for pod in pods
            for condition in pod["status"].get("conditions", [])
            if (condition["type"], condition["status"]) == ("Ready", "True")
        }
        return len(ready) == 2 and ready

    with Server(["kubelet", "--config=/disk/kubelet.json"], port):
        address = until("both pods to be ready", ready_addresses, timeout=400)["cgstat"]
        yield f"{address}:{container['ports'][0]['containerPort']}"


@pytest.fixture(scope="module")
def prometheus(manifests, exporter_address):
    [endpoint] = manifests["ServiceMonitor"]["spec"]["endpoints"]
    spelling = {"sourceLabels": "source_labels", "targetLabel": "target_label"}
    scrape_config = {
        "job_name": "serviceMonitor/cgstat/cgstat-exporter/0",
        "static_configs": [{"targets": [exporter_address], "labels": OPERATOR_LABELS}],
        "honor_labels": endpoint["honorLabels"],
        "relabel_configs": [
            {spelling.get(key, key): value for key, value in rule.items()}
            for rule in endpoint["relabelings"]
        ],
    }
    with Prometheus(scrape_config, interval=4) as server:
        server.wait_for_scrapes("cgstat")
        yield server


def test_series_have_their_own_pod_and_namespace_or_none(prometheus):
    def check():
        samples = prometheus.query('container_memory_usage_bytes{container!=""}')
        names = [[s.labels[key] for key in ("namespace", "pod", "container")] for s in samples]
        assert sorted(names) == [
            ["cgstat", "cgstat-exporter-guest", "exporter"],
            ["shop", "front-guest", "victim"],
            ["shop", "front-guest", "web"],
        ]

    eventually(check)
    [root] = prometheus.query('sum without () (container_memory_usage_bytes{id="/"})')
    assert root.labels == {"id": "/", "job": "cgstat", "instance": "guest", "node": "guest"}
    assert prometheus.query("cgstat_exporter_errors_total > 0") == []


def test_the_database_gives_the_sandbox_its_image(prometheus):
    # Without the database, containerd 1 leaves only the word "pause".
    [sandbox] = prometheus.wait_for(
        'container_memory_usage_bytes{pod="front-guest",container="",image!=""}'
    )
    assert sandbox.labels["image"] == "example.test/pause:1"


@pytest.mark.parametrize("distribution", ["default"], indirect=True)
def test_the_dashboard_is_filled(prometheus, check_dashboard):
    containers = running()
    check_dashboard(
        prometheus.port,
        busy=("shop/front-guest/web", containers["web"].cgroup),
        victim=("shop/front-guest/victim", containers["victim"].cgroup),
        end=lambda: cli("stop", "--timeout=0", containers["victim"].id),
        networked="shop/front-guest",
    )
