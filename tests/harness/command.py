"""Running a program that should succeed."""

import subprocess
from pathlib import Path


def run(*command: str | Path, stdin: str | None = None) -> subprocess.CompletedProcess[str]:
    """If it fails, so does the test, with all that the program printed."""
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result
