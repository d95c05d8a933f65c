"""`--top` in tmux and in a pipe, on made-up trees and on captures."""

import os
import re
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest
from harness.exporter import AS_NOBODY, FIXTURES, binary
from harness.terminal import Terminal
from harness.wait import eventually, until

MIB = 1 << 20


class Tree:
    """Cgroups of ordinary files. Those that are given cores use them while the test runs."""

    def __init__(self, root):
        self.root, self.cores = root, {}
        self.command = [binary(), "--top", f"--path.cgroupfs={root}"]
        self.add("")

    def add(self, path, cores=0, memory=MIB, limit="max"):
        (self.root / path).mkdir(exist_ok=True)
        for name, text in {
            "cgroup.controllers": "cpu memory",
            "cpu.stat": "usage_usec 1",
            "memory.current": memory,
            "memory.max": limit,
            "memory.stat": "active_file 0\ninactive_file 0\nslab_reclaimable 0",
            "memory.events": "oom_kill 0",
        }.items():
            (self.root / path / name).write_text(f"{text}\n")
        if cores:
            self.cores[path] = cores

    def write(self, path, text):
        """In place and in one step, since the file is held open. It must not get shorter."""
        with (self.root / path).open("r+") as file:
            file.write(f"{text}\n")

    def burn(self, stop):
        began = time.monotonic()
        while not stop.wait(0.01):
            for path, cores in self.cores.items():
                used = 1 + int(cores * (time.monotonic() - began) * 1e6)
                self.write(f"{path}/cpu.stat", f"usage_usec {used}")


@pytest.fixture
def tree(tmp_path):
    tree = Tree(tmp_path)
    tree.add("system.slice")
    tree.add("system.slice/web.service", cores=2, memory=30 * MIB, limit=100 * MIB)
    tree.add("system.slice/web.service/worker", cores=2)
    tree.add("system.slice/db.service", cores=0.2, memory=95 * MIB, limit=100 * MIB)
    tree.add("system.slice/cron.service", memory=50 * MIB)
    stop = threading.Event()
    burner = threading.Thread(target=tree.burn, args=[stop])
    burner.start()
    yield tree
    stop.set()
    burner.join()


@pytest.fixture
def top(tree):
    with Terminal(tree.command) as terminal:
        terminal.wait_for("cron.service")
        yield terminal


def rows(terminal):
    """Each row's cells, by its name and in order."""
    table = re.split(r"MEM%.*\n", terminal.screen())[-1].split("\n\n")[0]
    return {name: cells for name, *cells in map(str.split, table.splitlines())}


def expect_rows(terminal, *names):
    def check():
        assert list(rows(terminal)) == list(names), terminal.screen()

    eventually(check)


def test_shows_the_busiest_first_and_what_needs_attention_in_80_columns(top):
    expect_rows(top, "web.service", "db.service", "cron.service")
    screen = top.screen()
    assert re.search(r"\nNAME +STATE +↓CPU +THR +MEM LIMIT MEM% +STALL IO/s NET/s OOM\n", screen)
    assert "near limit   db.service: uses 95% of its 100 MiB, not counting page cache" in screen
    assert rows(top)["web.service"][3:6] == ["30M", "100M", "30%"]
    # It has no quota, no limit, and none of the other files.
    assert " ".join(rows(top)["cron.service"]) == "running 0.00 - 50M - - - - - 0"


def test_sorts_filters_and_opens(top):
    top.press("m")
    expect_rows(top, "db.service", "cron.service", "web.service")
    top.press("r")
    expect_rows(top, "web.service", "cron.service", "db.service")
    top.press("/", "WE", "Enter")
    expect_rows(top, "web.service")
    top.press("Enter")
    expect_rows(top, "web.service", "/worker")
    top.press("Escape")
    expect_rows(top, "web.service")


def test_follows_kills_new_workloads_and_the_size_of_the_window(tree, top):
    tree.write("system.slice/web.service/memory.events", "oom_kill 2")
    top.wait_for("OOM kill     web.service: 2 processes killed in the last")
    tree.add("system.slice/new.service")
    top.wait_for("new.service")
    top.tmux("resize-window", "-x", "140")
    top.wait_for("MEM^")


@pytest.mark.parametrize("end", ["q", "C-c", "SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1"])
def test_any_end_restores_the_terminal(top, end):
    assert top.tmux("display-message", "-p", "#{alternate_on}") == "1\n"
    if end.startswith("SIG"):
        os.kill(top.pid, signal.Signals[end])
    else:
        top.press(end)
    assert top.exit_status() == 0
    eventually(lambda: assert_restored(top))


def assert_restored(terminal):
    assert terminal.is_restored()
    assert "MEM%" not in terminal.screen()


def test_ends_with_its_terminal_even_if_hangups_are_ignored(tree):
    with Terminal(["sh", "-c", 'trap "" HUP; exec "$@"', "-", *tree.command]) as top:
        top.wait_for("cron.service")
        top.hang_up()

        def has_ended():
            try:
                return "State:\tZ" in Path(f"/proc/{top.pid}/status").read_text()
            except (FileNotFoundError, ProcessLookupError):
                return True

        until("it to end", has_ended)


def test_an_error_is_left_on_a_restored_terminal(tmp_path):
    with Terminal([binary(), "--top", f"--path.cgroupfs={tmp_path}/none"]) as top:
        assert top.exit_status() == 1
        top.wait_for("no cgroups found")
        assert_restored(top)


def test_the_log_waits_until_the_terminal_is_restored(tree, top):
    tree.write("system.slice/db.service/memory.current", "this is no number")
    until("the value to go", lambda: rows(top)["db.service"][3] == "-")
    assert "memory.current" not in top.screen()
    top.press("q")
    assert top.exit_status() == 0
    eventually(lambda: assert_restored(top))
    assert "memory.current" in top.tmux("capture-pane", "-p", "-J")


def test_no_control_character_of_a_name_reaches_the_terminal(tree, tmp_path_factory):
    tree.add("\x1b]2;title\x07\x9b2J")
    escaped = r"/\u{1b}]2;title\u{7}\u{9b}2J"
    output = tmp_path_factory.mktemp("terminal") / "output"
    with Terminal(tree.command, columns=160) as top:
        top.wait_for(escaped)
        top.tmux("pipe-pane", f"cat >{output}")
        top.press("C-l")
        until("a new drawing", lambda: output.exists() and escaped in output.read_text("utf-8"))
    assert not re.search("[\x07\x9b]|\x1b]", output.read_text("utf-8"))
    assert escaped in subprocess.check_output(tree.command, text=True)


def test_a_pipe_gets_one_plain_table(tree):
    output = subprocess.check_output(tree.command, text=True)
    table, notes = output.split("\n\n")
    headings, *lines = map(str.split, table.splitlines())
    found = [dict(zip(headings, cells, strict=True)) for cells in lines]
    assert [row["NAME"] for row in found] == ["web.service", "db.service", "cron.service"]
    # The counters stand still whenever this test gets no CPU, so their rates are rough.
    assert float(found[0]["CPU"]) > float(found[1]["CPU"]) > float(found[2]["CPU"]) == 0
    assert max(map(len, table.splitlines())) <= 80
    assert "near limit    db.service: uses 95%" in notes
    assert "\x1b" not in output


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_without_root_it_says_what_it_cannot_see():
    root = shutil.copytree(FIXTURES / "docker-v2/root", binary().with_name("docker-root"))
    command = [*AS_NOBODY, binary(), "--top", f"--path.rootfs={root}"]
    assert re.search(r" web$", subprocess.check_output(command, text=True), re.MULTILINE)

    (root / "var/lib/docker").chmod(0o710)
    with Terminal(command) as top:
        assert "ff2549b1dbeb" in top.wait_for("missing: names")
        top.press("a")
        assert "/var/lib/docker" in top.wait_for("Missing names:").replace("\n", "")
    assert "Missing names:" in subprocess.check_output(command, text=True)
