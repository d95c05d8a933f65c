"""The tarball, the .deb and the .rpm of each architecture carry the same files."""

import gzip
import hashlib
import subprocess

import pytest
from harness.command import run
from harness.exporter import REPOSITORY
from harness.packages import ARCHITECTURES, PACKAGES, VERSION

SERVICE = "lib/systemd/system/cgstat-exporter.service"
DOC = "share/doc/cgstat-exporter"
MAN_PAGE = "share/man/man1/cgstat-exporter.1.gz"
COMPLETIONS = [
    "share/bash-completion/completions/cgstat-exporter",
    "share/fish/vendor_completions.d/cgstat-exporter.fish",
    "share/zsh/site-functions/_cgstat-exporter",
]
COPIES = {
    SERVICE: "deploy/systemd/cgstat-exporter.service",
    "lib/systemd/system/cgstat-exporter.socket": "deploy/systemd/cgstat-exporter.socket",
    "share/cgstat-exporter/alerts.yml": "deploy/prometheus/alerts.yml",
    "share/cgstat-exporter/cgstat.json": "deploy/grafana/dashboards/cgstat.json",
    "share/cgstat-exporter/sizing.yml": "deploy/prometheus/sizing.yml",
    f"{DOC}/LICENSE-APACHE": "LICENSE-APACHE",
    f"{DOC}/LICENSE-MIT": "LICENSE-MIT",
}


def files(folder):
    """The mode and checksum of each."""
    return {
        str(path.relative_to(folder)): (
            path.stat().st_mode & 0o7777,
            hashlib.sha256(path.read_bytes()).hexdigest(),
        )
        for path in folder.rglob("*")
        if path.is_file()
    }


def test_every_package_has_its_checksum():
    built = [path for it in ARCHITECTURES.values() for path in (it.tarball, it.deb, it.rpm)]
    checked = subprocess.check_output(["sha256sum", "-c", "SHA256SUMS"], cwd=PACKAGES, text=True)
    assert sorted(checked.splitlines()) == sorted(f"{path.name}: OK" for path in built)


def test_the_tarball_is_complete(prefix):
    data = [*COPIES, *COMPLETIONS, MAN_PAGE, f"{DOC}/LICENSE-THIRD-PARTY"]
    modes = {name: mode for name, (mode, _) in files(prefix).items()}
    assert modes == {"bin/cgstat-exporter": 0o755} | dict.fromkeys(data, 0o644)
    for name, source in COPIES.items():
        assert (prefix / name).read_bytes() == (REPOSITORY / source).read_bytes()
    assert b"cgstat" in gzip.decompress((prefix / MAN_PAGE).read_bytes())
    for name in COMPLETIONS:
        assert "web.listen-address" in (prefix / name).read_text()


def test_every_linked_crate_has_its_licence(prefix):
    text = (prefix / DOC / "LICENSE-THIRD-PARTY").read_text()
    tree = ["cargo", "tree", "--locked", "--manifest-path", REPOSITORY / "Cargo.toml"]
    tree += ["-p", "cgstat-exporter", "--edges=normal,no-proc-macro", "--prefix=none"]
    crates = {tuple(line.split()[:2]) for line in run(*tree).stdout.splitlines()}
    assert [it for it in crates if f"\n{it[0]} {it[1]}: " not in text] == []
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in text


@pytest.mark.parametrize("kind", ["deb", "rpm"])
def test_a_package_has_the_files_of_the_tarball(architecture, prefix, kind, tmp_path):
    expected = files(prefix)
    if kind == "deb":
        subprocess.run(["dpkg-deb", "--extract", architecture.deb, tmp_path], check=True)
        expected["share/zsh/vendor-completions/_cgstat-exporter"] = expected.pop(COMPLETIONS[2])
        (tmp_path / "usr" / DOC / "copyright").unlink()
    else:
        archive = subprocess.check_output(["rpm2archive", "-"], input=architecture.rpm.read_bytes())
        subprocess.run(["tar", "-xpz"], input=archive, cwd=tmp_path, check=True)
    unit = (prefix / SERVICE).read_bytes().replace(b"/usr/local/bin/", b"/usr/bin/")
    expected[SERVICE] = 0o644, hashlib.sha256(unit).hexdigest()
    assert files(tmp_path / "usr") == expected
    assert files(tmp_path / "etc").keys() == {"default/cgstat-exporter"}


def test_the_packages_name_their_architecture_and_need_only_a_shell(architecture):
    fields = "${Architecture} ${Version} ${Depends}"
    described = run("dpkg-deb", "--show", f"--showformat={fields}", architecture.deb).stdout
    assert described.split() == [architecture.debian, f"{VERSION}-1"]
    fields = "%{ARCH} %{VERSION} [%{REQUIRENAME} ]"
    described = run("rpm", "-qp", f"--queryformat={fields}", architecture.rpm).stdout
    words = {word for word in described.split() if not word.startswith(("rpmlib(", "config("))}
    assert words == {architecture.redhat, VERSION, "/bin/sh"}
