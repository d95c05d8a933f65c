"""These tests look at what `deploy/package target/packages` has built."""

import subprocess
import tarfile

import pytest
from harness.packages import ARCHITECTURES


@pytest.fixture(scope="session", params=ARCHITECTURES.values(), ids=ARCHITECTURES)
def architecture(request):
    return request.param


@pytest.fixture(scope="session")
def prefix(architecture, tmp_path_factory):
    """The tarball's contents."""
    folder = tmp_path_factory.mktemp("tarball")
    with tarfile.open(architecture.tarball) as tar:
        assert {(member.uid, member.gid) for member in tar} == {(0, 0)}
        tar.extractall(folder)
    [top] = folder.iterdir()
    return top


@pytest.fixture(scope="session")
def once(architecture, prefix):
    """Prints one scrape of a host's root, with the tarball's program."""

    def scrape(root, *flags):
        program = [*architecture.emulator, prefix / "bin/cgstat-exporter"]
        command = [*program, "--once", f"--path.rootfs={root}", *flags]
        return subprocess.check_output(command, timeout=120)

    return scrape
