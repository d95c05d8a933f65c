"""Root's and a user's Podman, in a guest that tests/guest/workloads/host prepared."""

import json
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.cgroups import Cgroup
from harness.wait import until
from harness.workloads import HOG, User, output, process_counts

IMAGE = "example.test/shop/busybox:1"
SERVE = f"trap 'exec {HOG}' USR1; httpd -f -p 80 & wait"
"""Two processes and a socket. SIGUSR1 makes the first run out of memory."""
SPIN = "dd if=/dev/zero of=/dev/shm/ballast bs=1M count=29; while :; do :; done"
"""Fills over 90% of 32 MiB, and then uses all the CPU that it is given."""

_QUADLET = f"""
[Quadlet]
DefaultDependencies=false
[Container]
Image={IMAGE}
Exec=sh -c "{SERVE}"
Network=none
LogDriver=k8s-file
[Service]
MemoryMax=64M
Restart=always
TimeoutStartSec=300
"""


@dataclass(frozen=True)
class Container:
    name: str
    pid: int
    cgroup: Cgroup
    """The one that bears the container's ID."""
    user: User | None

    def run_out_of_memory(self) -> None:
        """Ends a container that runs `SERVE`."""
        os.kill(self.pid, signal.SIGUSR1)


@dataclass(frozen=True)
class Podman:
    user: User | None = None

    def __call__(self, *arguments: str) -> str:
        return output(*self._command("podman", *arguments))

    def status(self, *arguments: str) -> int:
        """For commands that are meant to fail."""
        return subprocess.call(self._command("podman", *arguments))

    def import_image(self) -> None:
        self("import", "--quiet", "/disk/rootfs.tar", IMAGE)

    def start(self, name: str, script: str, *options: str) -> Container:
        self("run", "--detach", f"--name={name}", *options, IMAGE, "sh", "-c", script)
        return self.inspect(name)

    def start_server(self, name: str, *options: str) -> Container:
        return _listening(self.start(name, SERVE, *options))

    def start_quadlet(self, unit: str) -> Container:
        """A server in a service that has the memory limit, and restarts it."""
        systemctl = ["systemctl", "--user"] if self.user else ["systemctl"]
        folder = Path("/etc/containers/systemd")
        if self.user:
            folder = self.user.home / ".config/containers/systemd"
        output(*self._command("mkdir", "-p", str(folder)))
        (folder / f"{unit}.container").write_text(_QUADLET)
        if not self.user:
            # The guest's own systemd runs no generators.
            output("/usr/libexec/podman/quadlet", "/etc/systemd/system")
        output(*self._command(*systemctl, "daemon-reload"))
        output(*self._command(*systemctl, "start", unit))
        return _listening(self.inspect(f"systemd-{unit}"))

    def start_pod(self, name: str, parent: str) -> tuple[Container, Container]:
        """Returns its infra container and a server. Only systemd's driver takes a slice."""
        driver = f"--cgroup-manager={'systemd' if parent.endswith('.slice') else 'cgroupfs'}"
        infra, member = f"{name}-infra", f"{name}-member"
        options = [f"--cgroup-parent={parent}", f"--infra-name={infra}", "--network=none"]
        self(driver, "pod", "create", *options, name)
        options = [f"--name={member}", f"--pod={name}", "--memory=32m"]
        self(driver, "run", "--detach", *options, IMAGE, "sh", "-c", SERVE)
        return self.inspect(infra), _listening(self.inspect(member))

    def inspect(self, name: str) -> Container:
        [report] = json.loads(self("container", "inspect", name))
        pid = report["State"]["Pid"]
        path = Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::")
        return Container(report["Name"], pid, Cgroup(path.removesuffix("/container")), self.user)

    def _command(self, *arguments: str) -> list[str]:
        if not self.user:
            return list(arguments)
        # A login would have put the user in this slice, and set these variables.
        run = f"/run/user/{self.user.uid}"
        login = ["systemd-run", "--quiet", "--scope", f"--slice=user-{self.user.uid}.slice"]
        session = [f"XDG_RUNTIME_DIR={run}", f"DBUS_SESSION_BUS_ADDRESS=unix:path={run}/bus"]
        return [*login, *self.user.command(*session, *arguments)]


def _listening(server: Container) -> Container:
    until(f"{server.name} to listen", lambda: process_counts(server.cgroup)["container_sockets"])
    return server
