"""deploy/packaging/Dockerfile, for every architecture."""

import subprocess
import tarfile

import pytest
from harness.exposition import Scrape
from harness.packages import ARCHITECTURES, PACKAGES, VERSION
from harness.runtimes import LEAST_PRIVILEGE, cli, health_of, inspect
from harness.wait import until

pytestmark = pytest.mark.usefixtures("docker_plugins")


def build(name, *options):
    dockerfile = "--file=deploy/packaging/Dockerfile"
    cli("build", "--quiet", dockerfile, f"--tag={name}", *options, PACKAGES)


@pytest.mark.parametrize("architecture", ARCHITECTURES.values(), ids=ARCHITECTURES)
def test_the_image_has_the_program_of_its_architecture(architecture, tmp_path):
    name, platform = f"exporter-{architecture.name}", f"--platform={architecture.docker}"
    build(name, platform)
    described = cli("image", "inspect", "--format={{.Os}}/{{.Architecture}}/{{.Variant}}", name)
    assert described.rstrip("/") == architecture.docker

    container = cli("create", platform, name)
    cli("export", f"--output={tmp_path}/image.tar", container)
    cli("rm", container)
    with tarfile.open(tmp_path / "image.tar") as tar:
        assert {"LICENSE-APACHE", "LICENSE-MIT", "LICENSE-THIRD-PARTY"} < set(tar.getnames())
        tar.extract("cgstat-exporter", tmp_path)
    command = [*architecture.emulator, tmp_path / "cgstat-exporter", "--version"]
    assert VERSION in subprocess.check_output(command, text=True)


def test_the_build_fails_without_the_tarball_of_its_architecture(capfd):
    with pytest.raises(subprocess.CalledProcessError):
        build("nothing", "--platform=linux/riscv64")
    assert "not found" in capfd.readouterr().err


def test_the_image_serves_and_becomes_healthy():
    build("exporter")
    mounts = [
        f"--volume={it}:/rootfs{it}:ro" for it in ("/sys/fs/cgroup", "/var/lib/docker/containers")
    ]
    options = [*LEAST_PRIVILEGE, "--network=none", "--health-interval=2s", *mounts]
    cli("run", "--detach", "--name=exporter", *options, "exporter")
    try:
        until("the health check", lambda: health_of(inspect("exporter")["exporter"]) == "healthy")
        body = cli("exec", "exporter", "/cgstat-exporter", "--once") + "\n"
        assert Scrape(body.encode()).samples("container_last_seen", name="web")
    finally:
        cli("rm", "--force", "exporter")
