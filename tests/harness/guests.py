"""An LXC and a systemd-nspawn guest, in a guest that tests/guest/workloads/host prepared."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from harness.cgroups import BUSYBOX, MIB, Cgroup
from harness.wait import until
from harness.workloads import output, pids, wait_until_gone

BRIDGE, GATEWAY = "lxcbr0", "10.0.3.1"
MEMORY_LIMIT = 64 * MIB


@dataclass(frozen=True)
class Guest:
    kind: str
    name: str
    cgroup: Cgroup
    """The outermost that is the guest's own. It has the memory limit."""
    inside: Cgroup
    """Where the guest's program runs."""
    interface: str
    host_interface: str
    stop_command: tuple[str, ...]

    def ping_host(self) -> None:
        self.in_network("ping", "-q", "-c", "1", "-W", "60", "-s", "50000", GATEWAY)

    def in_network(self, *applet: str) -> None:
        output("nsenter", f"--target={pids(self.inside)[0]}", "--net", BUSYBOX, *applet)

    def traffic(self) -> dict[str, int]:
        """By family. The host's end of the link receives what the guest sends."""
        statistics = Path("/sys/class/net", self.host_interface, "statistics")
        return {
            f"container_network_{ours}_{unit}_total": int(
                (statistics / f"{theirs}_{unit}").read_text()
            )
            for ours, theirs in (("receive", "tx"), ("transmit", "rx"))
            for unit in ("bytes", "packets")
        }

    def stop(self) -> None:
        output(*self.stop_command)
        wait_until_gone(self.cgroup)


def start_lxc(name: str) -> Guest:
    """BusyBox, with `sleep` for an init."""
    folder = Path("/var/lib/lxc", name)
    shutil.copytree("/disk/image", folder / "rootfs", symlinks=True)
    (folder / "config").write_text(f"""
        lxc.rootfs.path = dir:{folder}/rootfs
        lxc.init.cmd = /bin/sleep 86400
        lxc.apparmor.profile = unconfined
        lxc.cgroup2.memory.max = {MEMORY_LIMIT}
        lxc.net.0.type = veth
        lxc.net.0.veth.pair = veth-{name}
        lxc.net.0.link = {BRIDGE}
        lxc.net.0.flags = up
        lxc.net.0.ipv4.address = 10.0.3.2/24
    """)
    (folder / "rootfs/dev").mkdir()
    output("lxc-start", f"--name={name}")
    cgroup = Cgroup(f"/lxc.payload.{name}")
    stop = ("lxc-stop", "--kill", f"--name={name}")
    return Guest("lxc", name, cgroup, cgroup, "eth0", f"veth-{name}", stop)


def start_nspawn(name: str) -> Guest:
    """A real systemd that runs `inner.service`, in a unit like systemd-nspawn@.service."""
    root = Path("/var/lib/machines", name)
    units = root / "etc/systemd/system"
    units.mkdir(parents=True)
    (units / "inner.service").write_text("""
        [Unit]
        DefaultDependencies=no
        [Service]
        ExecStart=/usr/bin/sleep 86400
        OOMPolicy=continue
    """)
    shutil.copy("/etc/os-release", root / "etc")
    for link in ("bin", "sbin", "lib", "lib64"):
        (root / link).symlink_to(f"usr/{link}")
    (root / "usr").mkdir()
    output("mount", "--bind", "/usr", root / "usr")

    unit = f"systemd-nspawn@{name}.service"
    settings = ["Delegate=yes", "DelegateSubgroup=supervisor", f"MemoryMax={MEMORY_LIMIT}"]
    output(
        *("systemd-run", "--quiet", f"--unit={unit}", "--slice=machine.slice"),
        *(f"--property={setting}" for setting in settings),
        *("systemd-nspawn", "--keep-unit", "--register=no", "--console=passive"),
        *(f"--directory={root}", f"--network-bridge={BRIDGE}", "--kill-signal=SIGKILL"),
        *("--setenv=SYSTEMD_UNIT_PATH=/etc/systemd/system", "--setenv=SYSTEMD_GENERATOR_PATH=/no"),
        *("--boot", "--", "--unit=inner.service"),
    )
    cgroup = Cgroup("/machine.slice") / unit
    inside = cgroup / "payload/system.slice/inner.service"
    until("the service inside to start", lambda: pids(inside))
    guest = Guest(
        "nspawn", name, cgroup, inside, "host0", f"vb-{name}", ("systemctl", "stop", unit)
    )
    guest.in_network("ip", "address", "add", "10.0.3.3/24", "dev", guest.interface)
    guest.in_network("ip", "link", "set", guest.interface, "up")
    return guest
