"""The manifests of deploy/kubernetes, and where each distribution keeps containerd's files."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from harness.exporter import REPOSITORY

MANIFESTS = REPOSITORY / "deploy/kubernetes"


@dataclass(frozen=True)
class Containerd:
    root: str
    state: str


# By the name of the component. docs/kubernetes.md gives the source of each.
DISTRIBUTIONS = {
    "k3s": Containerd("/var/lib/rancher/k3s/agent/containerd", "/run/k3s/containerd"),
    "rke2": Containerd("/var/lib/rancher/rke2/agent/containerd", "/run/k3s/containerd"),
    "k0s": Containerd("/var/lib/k0s/containerd", "/run/k0s/containerd"),
    "microk8s": Containerd(
        "/var/snap/microk8s/common/var/lib/containerd", "/var/snap/microk8s/common/run/containerd"
    ),
}
DEFAULT = Containerd("/var/lib/containerd", "/run/containerd")


def render(kubectl: str | Path, base: str, components: Sequence[str] = ()) -> dict[str, Any]:
    """Each object by its kind, after editing the top kustomization as its comments say."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(shutil.copytree(MANIFESTS, f"{folder}/copy"), "kustomization.yaml")
        edits = {"- exporter\n": f"- {base}\n"}
        edits |= {f"# - components/{it}\n": f"- components/{it}\n" for it in components}
        text = file.read_text()
        for old, new in edits.items():
            if old not in text:
                raise ValueError(f"{file.name} has no line {old!r}")
            text = text.replace(old, new)
        file.write_text(text)
        output = subprocess.check_output([kubectl, "kustomize", file.parent])
    return {document["kind"]: document for document in yaml.safe_load_all(output)}
