"""A terminal to type into and to read, which is a tmux server of its own."""

import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from harness.wait import eventually, until

# The shell outlives the command, to note how that left the terminal.
_SCRIPT = """trap : INT QUIT; stty -g >before
sh -c 'echo $$ >pid; exec "$@"' - "$@"
status=$?; stty -g >after; echo $status >status; exec sleep 86400"""


class Terminal:
    def __init__(self, command: Sequence[str | Path], columns: int = 80, lines: int = 24) -> None:
        self._folder = tempfile.TemporaryDirectory()
        size = ("-x", str(columns), "-y", str(lines))
        shell = shlex.join(["sh", "-c", _SCRIPT, "-", *map(str, command)])
        self.tmux("new-session", "-d", "-c", self._folder.name, *size, f"exec {shell}")
        self.pid = int(until("the command to start", lambda: self._note("pid")))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.hang_up()
        self._folder.cleanup()

    def tmux(self, *arguments: str, check: bool = True) -> str:
        command = ["tmux", "-u", "-f", "/dev/null", "-S", f"{self._folder.name}/socket", *arguments]
        return subprocess.run(command, check=check, capture_output=True).stdout.decode()

    def hang_up(self) -> None:
        self.tmux("kill-server", check=False)

    def press(self, *keys: str) -> None:
        """Each is tmux's name for a key, or else text."""
        self.tmux("send-keys", *keys)

    def screen(self) -> str:
        return self.tmux("capture-pane", "-p")

    def wait_for(self, text: str) -> str:
        """Returns the screen, once it has the text."""
        screen = ""

        def check() -> None:
            nonlocal screen
            if text not in (screen := self.screen()):
                raise AssertionError(f"{text!r} is not in:\n{screen}")

        eventually(check)
        return screen

    def exit_status(self) -> int:
        return int(until("the command to end", lambda: self._note("status")))

    def is_restored(self) -> bool:
        """Whether the command, which has ended, left the modes, screen and cursor as they were."""
        shown = self.tmux("display-message", "-p", "#{alternate_on} #{cursor_flag}").split()
        return shown == ["0", "1"] and self._note("before") == self._note("after")

    def _note(self, name: str) -> str:
        path = Path(self._folder.name, name)
        return path.read_text() if path.exists() else ""
