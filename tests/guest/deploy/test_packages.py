"""Installs, upgrades and removes each kind of package under systemd, beside Docker's containers."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from harness.docs import code_blocks
from harness.exporter import scrape
from harness.packages import ARCHITECTURES, PACKAGES
from harness.prometheus import Prometheus
from harness.wait import eventually

PORT = 8080
AMD64 = ARCHITECTURES["amd64"]
SERVICE, SOCKET = "cgstat-exporter.service", "cgstat-exporter.socket"
FLAGS = Path("/etc/default/cgstat-exporter")
UNITS = Path("/etc/systemd/system")
PACKAGED_UNITS = Path("/usr/lib/systemd/system")
# The guest's shell is in no rpm database.
RPM = ("rpm", "--nodeps")
OWN_FLAGS = 'ARGS="--collector.process"\n'


def run(*command):
    """Standard output and error together."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    result = subprocess.run(command, check=False, **options)
    print(result.stdout)
    assert result.returncode == 0, command
    return result.stdout


def show(unit, name):
    return run("systemctl", "show", "--value", f"--property={name}", unit).strip()


def follow(page, word):
    """Runs the first commands of a page that hold the word, where the packages are."""
    script = next(block for block in code_blocks(page, "sh") if word in block)
    return run("bash", "-ec", f'sudo() {{ "$@"; }}; cd {PACKAGES}\n{script}')


def check_running(program="/usr/bin/cgstat-exporter"):
    """Returns the process's id."""

    def check():
        assert scrape(PORT).value("container_spec_memory_limit_bytes", name="web") == 64 << 20

    eventually(check)
    assert show(SERVICE, "UnitFileState") == show(SOCKET, "UnitFileState") == "enabled"
    pid = show(SERVICE, "MainPID")
    # The link to a file that was replaced ends in " (deleted)".
    assert os.readlink(f"/proc/{pid}/exe") == program
    assert Path("/proc", pid).stat().st_uid != 0
    return pid


def check_upgrade(*command):
    assert not scrape(PORT).samples("container_file_descriptors")
    FLAGS.write_text(OWN_FLAGS)
    run("systemctl", "restart", SERVICE)
    before = check_running()
    run(*command)
    assert check_running() != before
    assert FLAGS.read_text() == OWN_FLAGS
    assert scrape(PORT).samples("container_file_descriptors")


def check_gone():
    assert show(SERVICE, "ActiveState") == show(SOCKET, "ActiveState") == "inactive"
    with pytest.raises(ConnectionRefusedError):
        scrape(PORT)
    assert list(Path("/disk/usr").rglob("*cgstat*")) == []
    assert list(PACKAGED_UNITS.iterdir()) == []


@pytest.fixture(scope="module", autouse=True)
def bare_machine():
    """A /usr that packages can write to, and a package database in which nothing is installed."""
    Path("/disk/usr").mkdir()
    Path("/disk/work").mkdir()
    options = "lowerdir=/usr,upperdir=/disk/usr,workdir=/disk/work"
    run("mount", "-t", "overlay", "-o", options, "overlay", "/usr")
    # A host that is itself a container has this file, which keeps packages from starting services.
    Path("/usr/sbin/policy-rc.d").unlink(missing_ok=True)
    run("mount", "-t", "tmpfs", "-o", "mode=755", "units", PACKAGED_UNITS)
    Path("/run/packaged-units").symlink_to(PACKAGED_UNITS)
    for folder in ("/etc/apt", "/var/lib/dpkg", "/var/cache/apt", "/var/log/apt"):
        Path(folder).mkdir(parents=True, exist_ok=True)
    Path("/var/lib/dpkg/status").touch()
    Path("/etc/apt/apt.conf").write_text('APT::Get::Assume-Yes "true";\n')
    # The guest has no journal.
    (UNITS / f"{SERVICE}.d").mkdir()
    (UNITS / f"{SERVICE}.d/log.conf").write_text("[Service]\nStandardOutput=append:/tmp/log\n")


def test_the_readme_leads_from_a_package_to_a_named_container_in_prometheus():
    follow("README.md", "apt install")
    check_running()
    [job] = yaml.safe_load(code_blocks("README.md", "yaml")[0])
    with Prometheus(job, interval=4) as prometheus:
        series = prometheus.wait_for(code_blocks("README.md", "promql")[0])
    assert "web" in {sample.labels["name"] for sample in series}
    run("apt-get", "purge", "cgstat-exporter")
    check_gone()


def test_the_deb_keeps_flags_across_an_upgrade_and_until_it_is_purged(tmp_path):
    older = tmp_path / "older"
    run("dpkg-deb", "--raw-extract", AMD64.deb, older)
    control = older / "DEBIAN/control"
    control.write_text(re.sub(r"(?m)^Version: .*", "Version: 0.0.1-1", control.read_text()))
    run("dpkg-deb", "-Znone", "--build", older)

    run("dpkg", "--install", f"{older}.deb")
    check_running()
    check_upgrade("apt-get", "install", AMD64.deb)
    run("apt-get", "remove", "cgstat-exporter")
    check_gone()
    assert FLAGS.read_text() == OWN_FLAGS
    run("apt-get", "purge", "cgstat-exporter")
    assert not FLAGS.exists()
    assert [path for path in UNITS.rglob("cgstat*") if path.is_symlink()] == []


def test_the_rpm_keeps_flags_across_an_upgrade_and_a_removal():
    run(*RPM, "--install", AMD64.rpm)
    run("systemctl", "enable", "--now", SERVICE)
    check_running()
    # This runs the same scripts, with the same arguments, as an upgrade.
    check_upgrade(*RPM, "--reinstall", AMD64.rpm)
    run("rpm", "--erase", "cgstat-exporter")
    check_gone()
    assert FLAGS.with_suffix(".rpmsave").read_text() == OWN_FLAGS
    assert [path for path in UNITS.rglob("cgstat*") if path.is_symlink()] == []


def test_the_tarball_installs_as_the_manual_says_and_packages_tell_that_it_hides_them():
    follow("docs/install.md", "tar -")
    check_running("/usr/local/bin/cgstat-exporter")
    assert "installed by hand" in run("dpkg", "--install", AMD64.deb)
    run("dpkg", "--purge", "cgstat-exporter")
    assert "installed by hand" in run(*RPM, "--install", AMD64.rpm)
    run("rpm", "--erase", "cgstat-exporter")
    run("systemctl", "disable", "--now", SERVICE, SOCKET)
    shutil.rmtree("/usr/local/lib/systemd")
