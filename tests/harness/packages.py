"""What `deploy/package target/packages` has built."""

import platform
import tomllib
from dataclasses import dataclass
from pathlib import Path

from harness.exporter import REPOSITORY

PACKAGES = REPOSITORY / "target/packages"
VERSION = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]["package"]["version"]


@dataclass(frozen=True)
class Architecture:
    """One architecture, as each tool names it."""

    name: str
    docker: str
    debian: str
    redhat: str
    qemu: str

    @property
    def tarball(self) -> Path:
        return PACKAGES / f"cgstat-exporter-{VERSION}-linux-{self.name}.tar.gz"

    @property
    def deb(self) -> Path:
        return PACKAGES / f"cgstat-exporter_{VERSION}-1_{self.debian}.deb"

    @property
    def rpm(self) -> Path:
        return PACKAGES / f"cgstat-exporter-{VERSION}-1.{self.redhat}.rpm"

    @property
    def emulator(self) -> list[str]:
        """The start of a command that runs a program of this architecture here."""
        return [] if self.qemu == platform.machine() else [f"qemu-{self.qemu}"]


ARCHITECTURES = {
    "amd64": Architecture("amd64", "linux/amd64", "amd64", "x86_64", "x86_64"),
    "arm64": Architecture("arm64", "linux/arm64", "arm64", "aarch64", "aarch64"),
    "armv7": Architecture("armv7", "linux/arm/v7", "armhf", "armv7hl", "arm"),
}
