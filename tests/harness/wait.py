"""Waiting for something that should soon be true."""

import contextlib
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Only a failing test waits this long, so it is sized for an emulated CPU on a busy host.
PATIENCE = 180.0


def until(what: str, probe: Callable[[], T | None], timeout: float = PATIENCE) -> T:
    """Returns the first true result of `probe`."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:.0f} s for {what}")
        time.sleep(pause)
        pause = min(2 * pause, 1.0)
    return result


def eventually(check: Callable[[], object], timeout: float = PATIENCE) -> None:
    """Repeats `check` until its assertions hold. In the end, its own failure is raised."""

    def holds() -> bool:
        with contextlib.suppress(AssertionError):
            check()
            return True
        return False

    try:
        until("a check to pass", holds, timeout)
    except TimeoutError:
        check()
