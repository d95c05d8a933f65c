"""CI's guards can fail: real skips of each kind go through its runner, in a copy of .ci."""

import shlex
import shutil
import subprocess
import sys

import pytest
from harness.exporter import REPOSITORY

REFUSAL = "These were not run"
PYTEST = f"{shlex.quote(sys.executable)} -m pytest"
MANIFEST = '[package]\nname = "cgstat"\nedition = "2024"\n[workspace]\n'


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(REPOSITORY / ".ci", tmp_path / ".ci")
    (tmp_path / "tests/guest").mkdir(parents=True)
    shutil.copy(REPOSITORY / "tests/pytest.ini", tmp_path / "tests")
    return tmp_path


def run(checkout, script):
    command = ["bash", "-c", f"source .ci/runner.sh; {script}"]
    return subprocess.run(
        command,
        cwd=checkout,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def run_as_step(checkout, command):
    (checkout / ".ci/steps/trial").write_text(command)
    return run(checkout, "step trial")


def assert_verdict(result, refused):
    """`refused` is part of what the check must name, or None if the step must pass."""
    if refused is None:
        assert result.returncode == 0, result.stdout
    else:
        assert result.returncode == 1, result.stdout
        assert refused in result.stdout.partition(REFUSAL)[2], result.stdout


@pytest.mark.parametrize(
    ("body", "options", "refused"),
    [
        ("assert True", "", None),
        ("pytest.skip('cannot happen on v1')", "", None),
        ("pytest.skip('no tool')", "", "no tool"),
        ("pytest.skip('no tool')", "-q --color=yes", "no tool"),
        ("pytest.skip('cannot happen on v1')", "-rN", "1 without a name"),
        ("pytest.importorskip('no_such_module')", "", "no_such_module"),
        ("pytest.xfail('known fault')", "", "known fault"),
    ],
    ids=["none", "listed", "unlisted", "quiet", "unnamed", "import", "expected-failure"],
)
def test_a_skip_in_pytest(checkout, body, options, refused):
    (checkout / "tests/guest/test_it.py").write_text(f"import pytest\ndef test_it(): {body}\n")
    assert_verdict(run_as_step(checkout, f"{PYTEST} {options} tests/guest"), refused)


@pytest.mark.parametrize(
    ("file", "source", "refused"),
    [
        ("other", "#[test] fn a_bad_line_is_skipped() {}", None),
        ("live_kernel", '#[test] #[ignore = "needs a test guest"] fn it() {}', None),
        ("other", '#[test] #[ignore = "needs a test guest"] fn it() {}', "tests/other.rs: it"),
        ("live_kernel", "#[test] #[ignore] fn it() {}", "it: ignored"),
        ("other", '#[test] fn it() { println!("skipped: no tool") }', "no tool"),
        ("other", '#[test] fn it() { eprintln!("SKIPPED the test of it") }', "the test of it"),
    ],
    ids=["none", "listed", "unlisted", "no-reason", "stdout", "stderr"],
)
def test_a_skip_in_rust(checkout, file, source, refused):
    (checkout / "Cargo.toml").write_text(MANIFEST)
    (checkout / f"tests/{file}.rs").write_text(source)
    assert_verdict(run(checkout, "step 40-unit-tests"), refused)


def test_a_skip_in_a_script(checkout):
    assert_verdict(run_as_step(checkout, "echo 'skipped: no tool' >&2"), "no tool")


def test_a_listed_skip_needs_a_reason(checkout):
    with (checkout / ".ci/allowed-skips").open("a") as file:
        file.write("skipped: no tool\n")
    result = run_as_step(checkout, "echo 'skipped: no tool'")
    assert result.returncode == 1
    assert "no reason stands above" in result.stdout


@pytest.mark.parametrize(
    ("command", "status"),
    [("true", 0), ("exit 3", 3), ("echo 'skipped: no tool'", 1)],
    ids=["passes", "fails", "skips"],
)
def test_a_step_in_the_background_decides_the_run(checkout, command, status):
    (checkout / ".ci/steps/first").write_text(command)
    (checkout / ".ci/steps/second").write_text("true")
    result = run(checkout, "start_background first second; finish_background")
    assert result.returncode == status, result.stdout
    assert ("second passed" in result.stdout) == (status == 0)


@pytest.mark.parametrize("content", ["# None yet.\n", "f" * 40], ids=["none", "unknown"])
def test_the_semver_step_fails_without_a_released_commit(checkout, content):
    subprocess.run(["git", "init", "--quiet", checkout], check=True)
    (checkout / ".ci/released-commit").write_text(content)
    result = run(checkout, "step 75-semver")
    assert result.returncode == 1
    assert "must hold the full hash" in result.stdout
