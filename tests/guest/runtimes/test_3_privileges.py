"""The table of least privilege in docs/containers.md: what is enough, and what is too little."""

import subprocess
from pathlib import Path

import pytest
from harness.exporter import ALL_COLLECTORS, AS_NOBODY, Exporter, binary
from harness.exposition import Scrape
from harness.runtimes import RUNTIME
from harness.wait import until

ROOT_WITHOUT_CAPABILITIES = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")
OWN_PID_NAMESPACE = ("unshare", "--pid", "--fork")
HIDE_PROCESSES = 'mount -t proc -o hidepid=invisible proc /proc && exec "$@"'
WITH_HIDEPID = ("unshare", "--mount", "sh", "-c", HIDE_PROCESSES, "sh")


def nobody_with(*capabilities):
    granted = ",".join(f"+{name}" for name in capabilities)
    return (*AS_NOBODY, f"--inh-caps={granted}", f"--ambient-caps={granted}")


READER = nobody_with("dac_read_search")
TRACER = nobody_with("dac_read_search", "sys_ptrace")

CASES = {
    "root": ((), "names network ulimits descriptors sockets"),
    "root-without-capabilities": (ROOT_WITHOUT_CAPABILITIES, "names network ulimits descriptors"),
    "nobody": (AS_NOBODY, "network ulimits"),
    "nobody-with-hidepid": ((*WITH_HIDEPID, *AS_NOBODY), ""),
    "dac-read-search": (READER, "names network ulimits descriptors"),
    "and-sys-ptrace": (TRACER, "names network ulimits descriptors sockets"),
    "own-pid-namespace": (OWN_PID_NAMESPACE, "names network ulimits"),
    "own-pid-namespace-as-nobody": ((*OWN_PID_NAMESPACE, *AS_NOBODY), ""),
}


@pytest.mark.parametrize(("wrapper", "expected"), CASES.values(), ids=CASES)
def test_what_each_privilege_gives(wrapper, expected, containers):
    scrape = Scrape(subprocess.check_output([*wrapper, binary(), "--once", "--collector.process"]))
    web = containers["web"]
    # Of a pod, the sandbox has the traffic. If no file says which that is, the pod itself has.
    network = web.cgroup.id.rpartition("/")[0] if RUNTIME == "cri" else web.cgroup.id
    senders = scrape.by("id", "container_network_transmit_bytes_total")
    found = {
        "names": scrape.samples("container_memory_usage_bytes", name=web.name),
        "network": any(path.startswith(network) for path in senders),
        "ulimits": scrape.samples("container_ulimits_soft", id=web.cgroup.id),
        "descriptors": scrape.samples("container_file_descriptors", id=web.cgroup.id),
        "sockets": scrape.samples("container_sockets", id=web.cgroup.id),
    }
    assert {feature for feature, present in found.items() if present} == set(expected.split())
    assert scrape.value("container_spec_memory_limit_bytes", id=web.cgroup.id) == 64 << 20
    [machine] = scrape.samples("machine_cpu_cores")
    assert machine.labels["machine_id"] == Path("/etc/machine-id").read_text().strip()


@pytest.mark.runtimes("docker", "podman")
def test_writable_layers_need_no_root(containers):
    with Exporter(*ALL_COLLECTORS, wrapper=READER) as exporter:
        layer = until(
            "the writable layer's size",
            lambda: exporter.scrape().value("container_fs_usage_bytes", name="writer"),
        )
    assert 4 << 20 <= layer < 5 << 20
