"""Runs each crates/cgstat/tests/live_*.rs, over the cgroups of `populate scenario`."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness.cgroups import ROOT

SOURCES = sorted(Path("crates/cgstat/tests").glob("live_*.rs"))


@pytest.fixture(scope="module")
def scenario():
    subprocess.run(["tests/guest/populate", "scenario"], check=True)
    yield
    (ROOT / "demo").destroy()


@pytest.mark.parametrize("name", [source.stem for source in SOURCES])
def test_live(name, scenario, capsys):
    [program] = Path(os.environ["CGSTAT_EXAMPLES"]).glob(f"{name}-*")
    # One at a time, because one test walks every cgroup while others make and remove them.
    command = [program, "--ignored", "--nocapture", "--test-threads=1"]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    # CI looks in the output for tests that gave up.
    with capsys.disabled():
        print(result.stdout, result.stderr)
    assert result.returncode == 0
    assert re.search(r"test result: ok\. [1-9]", result.stdout), "no test is marked #[ignore]"
