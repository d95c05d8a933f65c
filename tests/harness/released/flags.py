"""Whether the exporter takes a flag."""

import shlex
import subprocess

from harness.exporter import FIXTURES, binary
from harness.wait import PATIENCE

# These end by themselves, and some cannot be combined with --once.
_ACTIONS = {"--generate", "--top", "--help", "-help", "-h", "--version", "-version", "-V"}


def refusal(flag: str) -> str | None:
    """Why a run with this flag and its value failed, or None if it printed its result."""
    words = shlex.split(flag)
    action = [] if words[0] in _ACTIONS else ["--once"]
    result = subprocess.run(
        [binary(), *action, "--path.rootfs=.", *words],
        cwd=FIXTURES / "v2-linux-6.12/root",
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    if result.returncode == 0 and result.stdout:
        return None
    return f"status {result.returncode}: {result.stderr}"
