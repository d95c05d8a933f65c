"""Prometheus's own judgement of a scrape."""

import subprocess

_LINT_FAILED = 3


def complaints(text: str) -> dict[str, str]:
    """What `promtool check metrics` dislikes, by family. Text that it cannot parse is an error."""
    result = subprocess.run(
        ["promtool", "check", "metrics"], input=text, capture_output=True, text=True, check=False
    )
    if result.returncode not in (0, _LINT_FAILED):
        raise ValueError(result.stderr)
    return dict(line.split(" ", 1) for line in result.stderr.splitlines())
