"""What the runtime that tests/guest/containers started says about its own containers."""

import contextlib
import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from harness.cgroups import Cgroup
from harness.exporter import binary
from harness.server import LOOPBACK, free_port, get
from harness.wait import until

IMAGE = "example.test/shop/busybox:1"
SECRET = "do-not-export-me"
RUNTIME = Path("/run/runtime").read_text().strip()
DOCKER_HOST = "--docker.host=unix:///run/docker.sock"
LEAST_PRIVILEGE = ("--cap-drop=ALL", "--read-only", "--security-opt=no-new-privileges")


@dataclass(frozen=True)
class Container:
    id: str
    name: str
    """The value of the `name` label, which for containerd is the id."""
    pid: int
    started: float

    @property
    def cgroup(self) -> Cgroup:
        membership = Path(f"/proc/{self.pid}/cgroup").read_text()
        return Cgroup(re.findall(r"^(?:0:|\d+:memory):(.*)", membership, re.MULTILINE)[0])


def cli(*arguments: str | Path) -> str:
    """Runs docker, podman or crictl."""
    program = "crictl" if RUNTIME == "cri" else RUNTIME
    return subprocess.check_output([program, *arguments], text=True).strip()


def start(name: str, script: str, *options: str) -> None:
    cli("run", "--detach", f"--name={name}", "--network=none", *options, IMAGE, "sh", "-c", script)


def inspect(*names: str) -> dict[str, Any]:
    """By name. Without names, every container, whether or not it runs."""
    reports = json.loads(cli("container", "inspect", *(names or cli("ps", "-aq").split())))
    return {report["Name"].lstrip("/"): report for report in reports}


def health_of(report: Any) -> str | None:
    state = report["State"]
    return (state.get("Health") or state.get("Healthcheck") or {}).get("Status") or None


def probe_health(name: str) -> str | None:
    """Without systemd, nothing else runs Podman's checks."""
    if RUNTIME == "podman":
        subprocess.run([RUNTIME, "healthcheck", "run", name], check=False)
    return health_of(inspect(name)[name])


def layer_bytes(name: str) -> int:
    """The size that `ps --size` rounds."""
    [report] = json.loads(cli("container", "inspect", "--size", name))
    size: int = report["SizeRw"]
    return size


def running() -> dict[str, Container]:
    """By the name that tests/guest/containers gave. The pod's sandbox is "sandbox"."""
    found = {}
    if RUNTIME == "cri":
        for listing, command in (("ps", "inspect"), ("pods", "inspectp")):
            for id_ in cli(listing, "-q").split():
                report = json.loads(cli(command, id_))
                status = report["status"]
                name = status["metadata"]["name"] if listing == "ps" else "sandbox"
                started = unix_time(status.get("startedAt") or status["createdAt"])
                found[name] = Container(id_, id_, report["info"]["pid"], started)
    else:
        for name, report in inspect(*cli("ps", "-q").split()).items():
            state = report["State"]
            found[name] = Container(report["Id"], name, state["Pid"], unix_time(state["StartedAt"]))
    return found


def libraries(program: str | Path) -> list[str]:
    """The files that a program loads, and so needs beside it in an image."""
    return re.findall(r"/\S+", subprocess.check_output(["ldd", program], text=True))


def import_exporter_image() -> str:
    """An image of nothing but the exporter and the libraries that it loads."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "root")
        root.mkdir()
        for library in libraries(binary()):
            copy = root / library.lstrip("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, copy)
        shutil.copy(binary(), root)
        archive = shutil.make_archive(str(root), "tar", root)
        return cli("import", "--change", 'ENTRYPOINT ["/cgstat-exporter"]', archive)


@contextlib.contextmanager
def exporter_container(
    name: str, image: str, mounts: Sequence[str], *options: str
) -> Iterator[int]:
    """Runs `image` with no privileges and read-only mounts, and yields its port on loopback."""
    port = free_port()
    volumes = [f"--volume={mount}:ro" for mount in mounts]
    publish = f"--publish={LOOPBACK}:{port}:8080"
    cli("run", "--detach", f"--name={name}", publish, *LEAST_PRIVILEGE, *options, *volumes, image)

    def healthy() -> bool:
        with contextlib.suppress(ConnectionError):
            return get(port, "/healthz").status == 200
        return False

    try:
        until(f"container {name} to answer", healthy)
        yield port
    finally:
        print(container_log(name), end="")
        cli("rm", "--force", name)


def container_log(name: str) -> str:
    return subprocess.check_output([RUNTIME, "logs", name], stderr=subprocess.STDOUT, text=True)


def unix_time(rfc3339: str) -> float:
    return datetime.fromisoformat(rfc3339).timestamp()
