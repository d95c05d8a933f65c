"""The tokio example, wait_for_pressure, gives up its cache for each of its three reasons."""

import contextlib
import os
import re
import subprocess
from pathlib import Path

import pytest
from harness.cgroups import BUSYBOX, MIB, MODE, MOUNTS
from harness.wait import until

EXAMPLE = Path(os.environ["CGSTAT_EXAMPLES"], "wait_for_pressure")


class Service:
    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self.process, self.log = process, log

    def says(self, pattern: str) -> None:
        def said() -> bool:
            assert self.process.poll() is None, self.log.read_text()
            return bool(re.search(pattern, self.log.read_text()))

        until(pattern, said)


@pytest.fixture
def app(top):
    return (top / "app").create()


@pytest.fixture
def start(app, tmp_path):
    """Starts the example in `app`, through any wrapping command."""
    with contextlib.ExitStack() as stack:

        def start(*wrapper):
            log = tmp_path / "log"
            output = stack.enter_context(log.open("w"))
            command = [*app.wrapper(), *wrapper, EXAMPLE]
            process = stack.enter_context(subprocess.Popen(command, stdout=output, stderr=output))
            stack.callback(process.kill)
            return Service(process, log)

        yield start


def test_polling_alone_keeps_it_alive_on_a_read_only_mount(top, app, start):
    top.limit_memory(40 * MIB)
    remounts = "".join(f"mount -o remount,bind,ro {mount}; " for mount in MOUNTS)
    service = start("unshare", "--mount", "sh", "-ec", f'{remounts} exec "$0"')
    service.says("not waiting: /test/app/.*the mount is read-only")
    service.says("grew to 20 MiB")
    top.limit_memory(28 * MIB)
    service.says(r"shrank to \d+ MiB: only \d+ bytes are left")
    assert app.oom_kills() == 0


def test_an_event_at_the_parents_limit_wakes_it(top, start):
    # There is never room for the cache, so polling has nothing to give up and stays silent.
    top.limit_memory(7 * MIB)
    # The kernel may pick a second victim before the first has given its memory back.
    service = start("sh", "-ec", 'echo -1000 >/proc/self/oom_score_adj; exec "$0"')
    service.says("watching /test/app")
    assert ("not waiting" in service.log.read_text()) == (MODE == "v1")
    (top / "sibling").create().run_out_of_memory()
    service.says(r"shrank to 0 MiB: met a limit: .* oom: Some\([1-9]")


@pytest.mark.modes("v2", "hybrid")
def test_stalls_wake_it_while_there_is_room(top, app, start):
    top.limit_memory(64 * MIB)
    service = start()
    service.says("grew to 4 MiB")
    # Reading more than fits keeps the cgroup reclaiming, though clean cache counts as room.
    with open("/disk/sparse", "wb") as sparse:
        sparse.truncate(1 << 40)
    with app.start(f"exec {BUSYBOX} dd if=/disk/sparse of=/dev/null bs=64k") as reader:
        try:
            service.says(r"shrank to \d+ MiB: stalled for 100ms")
        finally:
            reader.kill()
