"""The exporter on a made-up node of each distribution, seeing only what the DaemonSet mounts."""

import json
import shutil
from pathlib import Path

import pytest
from harness.exporter import FIXTURES, Exporter
from harness.kubernetes import DEFAULT, DISTRIBUTIONS, render

CAPTURE = FIXTURES / "cri-v2/root"
BUNDLES = "io.containerd.runtime.v2.task"
DATABASE = "io.containerd.metadata.v1.bolt/meta.db"
UID = "11111111-2222-3333-4444-555555555555"
CONTAINERD = {"default": DEFAULT, **DISTRIBUTIONS}
NODES = [*CONTAINERD, "cri-dockerd"]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def add_cgroup(host, id_, driver, runtime):
    """Copies a container's cgroup to where that driver puts it, and returns its `cgroupsPath`."""
    source = CAPTURE / "sys/fs/cgroup"
    old = ["", "kubepods", "burstable", f"pod{UID}", id_]
    new, cgroups_path = old, "/".join(old)
    if driver == "systemd":
        pod = f"kubepods-burstable-pod{UID.replace('-', '_')}.slice"
        new = ["", "kubepods.slice", "kubepods-burstable.slice", pod, f"{runtime}-{id_}.scope"]
        cgroups_path = f"{pod}:{runtime}:{id_}"
    for depth in range(1, len(old) + 1):
        for file in filter(Path.is_file, source.joinpath(*old[:depth]).iterdir()):
            write(host.joinpath("sys/fs/cgroup", *new[:depth], file.name), file.read_text())
    return cgroups_path


def docker_record(id_, name, pid):
    """Has the name and labels that cri-dockerd gives a container. A sandbox's name is POD."""
    labels = {
        "io.kubernetes.docker.type": "podsandbox" if name == "POD" else "container",
        "io.kubernetes.container.name": name,
        "io.kubernetes.pod.name": "web-0",
        "io.kubernetes.pod.namespace": "shop",
        "io.kubernetes.pod.uid": UID,
    }
    config = {"Image": "example.test/shop/busybox:1", "Labels": labels}
    if name != "POD":
        config["Healthcheck"] = {"Test": ["NONE"]}
    state = {"Running": True, "Pid": pid}
    return {"ID": id_, "Name": f"/k8s_{name}_web-0_shop_{UID}_0", "Config": config, "State": state}


def lay_out(host, node, driver):
    """Writes the captured pod as that kind of node would hold it."""
    shutil.copytree(CAPTURE / "proc", host / "proc")
    for bundle in (CAPTURE / "run/containerd" / BUNDLES / "k8s.io").iterdir():
        id_, pid = bundle.name, (bundle / "init.pid").read_text()
        spec = json.loads((bundle / "config.json").read_text())
        if node == "cri-dockerd":
            add_cgroup(host, id_, driver, "docker")
            name = spec["annotations"].get("io.kubernetes.cri.container-name", "POD")
            folder = host / "var/lib/docker/containers" / id_
            write(folder / "config.v2.json", json.dumps(docker_record(id_, name, int(pid))))
            write(folder / "hostconfig.json", "{}")
        else:
            spec["linux"]["cgroupsPath"] = add_cgroup(host, id_, driver, "cri-containerd")
            folder = Path(f"{host}{CONTAINERD[node].state}", BUNDLES, "k8s.io", id_)
            write(folder / "config.json", json.dumps(spec))
            write(folder / "init.pid", pid)
            (folder / "work").symlink_to(f"{CONTAINERD[node].root}/{BUNDLES}/k8s.io/{id_}")


@pytest.fixture
def start(tools, tmp_path):
    """Copies the pod's volumes to their mount paths, and runs the exporter with the pod's flags."""

    def started(host, components):
        chosen = [it for it in components if it != "default"]
        pod = render(tools / "kubectl", "exporter", chosen)["DaemonSet"]["spec"]["template"]["spec"]
        volumes = {volume["name"]: volume["hostPath"] for volume in pod["volumes"]}
        [container] = pod["containers"]
        for mount in container["volumeMounts"]:
            volume = volumes[mount["name"]]
            source = Path(f"{host}{volume['path']}")
            if volume["type"] == "DirectoryOrCreate":
                source.mkdir(parents=True, exist_ok=True)
            shutil.copytree(source, f"{tmp_path}/pod{mount['mountPath']}", symlinks=True)
        return Exporter(f"--path.rootfs={tmp_path}/pod/rootfs", *container["args"])

    return started


def containers(metrics):
    samples = metrics.samples("container_memory_usage_bytes", namespace="shop", pod="web-0")
    return {it.labels["container"]: it.value for it in samples if "container" in it.labels}


@pytest.mark.parametrize("driver", ["cgroupfs", "systemd"])
@pytest.mark.parametrize("node", NODES)
def test_the_right_component_names_the_pod(start, tmp_path, node, driver):
    lay_out(tmp_path / "host", node, driver)
    with start(tmp_path / "host", [node]) as exporter:
        metrics = exporter.scrape()
    sandbox = {"POD": 237568} if node == "cri-dockerd" else {}
    assert containers(metrics) == {"web": 1679360, "client": 229376, **sandbox}
    received = metrics.samples("container_network_receive_bytes_total", pod="web-0")
    assert [it.labels["interface"] for it in received] == ["eth0"]
    assert metrics.value("cgstat_exporter_unnamed_containers") == 0
    assert (metrics.missing(), metrics.errors()) == (set(), {})


@pytest.mark.parametrize("node", NODES[1:])
def test_the_other_components_name_nothing(start, tmp_path, node):
    # These two differ only in the folder of the database, which the next test covers.
    alike = {"k3s", "rke2"} if node in ("k3s", "rke2") else {node}
    lay_out(tmp_path / "host", node, "systemd")
    with start(tmp_path / "host", [it for it in NODES if it not in alike]) as exporter:
        metrics = exporter.scrape()
    assert containers(metrics) == {}
    assert metrics.value("cgstat_exporter_unnamed_containers") == 3


@pytest.mark.parametrize(
    ("node", "component"), [*((it, it) for it in CONTAINERD), ("rke2", "k3s"), ("k3s", "rke2")]
)
def test_the_exporter_reaches_the_database(start, tmp_path, node, component):
    """The capture has no database, but a complaint about a broken one shows that it was opened."""
    database = f"{CONTAINERD[node].root}/{DATABASE}"
    lay_out(tmp_path / "host", node, "systemd")
    write(Path(f"{tmp_path}/host{database}"), "not a database" * 1000)
    with start(tmp_path / "host", [component]) as exporter:
        assert containers(exporter.scrape()).keys() == {"web", "client"}
        assert (database in exporter.log()) == (node == component)
