"""Work that goes on in the background while a test looks."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from harness.cgroups import Cgroup


class Repeating:
    """Calls `step` with 0, 1, 2, ... in a thread. What it raises is raised again on exit."""

    def __init__(self, step: Callable[[int], object], pause: float = 0.0) -> None:
        self.steps = 0
        self._step = step
        self._pause = pause
        self._stop = threading.Event()
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        if self._failure:
            raise self._failure

    def running(self) -> bool:
        return self._thread.is_alive()

    def short_of(self, steps: int) -> bool:
        return self.running() and self.steps < steps

    def _run(self) -> None:
        try:
            while not self._stop.wait(self._pause):
                self._step(self.steps)
                self.steps += 1
        except BaseException as error:  # noqa: BLE001 (see __exit__)
            self._failure = error


@contextmanager
def churn(parent: Cgroup, alive: int = 8, pause: float = 0.0) -> Iterator[Repeating]:
    """Each step makes a cgroup below `parent` and removes the oldest. Half the names come back."""
    names = (f"churn-{n % (4 * alive) if n % 2 else n}" for n in itertools.count())
    living: deque[Cgroup] = deque()

    def step(_: int) -> None:
        living.append((parent / next(names)).create())
        if len(living) > alive:
            living.popleft().remove()

    with Repeating(step, pause) as repeating:
        yield repeating
    for group in living:
        group.remove()
