"""The files in which the record of one release is kept."""

import json
import lzma
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from harness.exporter import REPOSITORY

FOLDER = REPOSITORY / "tests/released"
_INTERFACE = "interface.json"
_SCRAPES = "scrapes.prom.xz"
_HEADING = "# SCRAPE "


@dataclass(frozen=True)
class Record:
    commit: str
    # Flags, routes, deployments and so on; see tests/released/record.
    interface: dict[str, Any]
    # The text of each scrape, by the name that `interface["scrapes"]` has for it.
    scrapes: dict[str, str]

    @classmethod
    def read(cls, folder: Path) -> Self:
        interface = json.loads((folder / _INTERFACE).read_text())
        parts = lzma.decompress((folder / _SCRAPES).read_bytes()).decode().split(_HEADING)
        scrapes = dict(part.split("\n", 1) for part in parts[1:])
        return cls(interface.pop("commit"), interface, scrapes)

    def write(self) -> Path:
        folder = FOLDER / self.commit[:7]
        folder.mkdir(exist_ok=True)
        interface = json.dumps({"commit": self.commit, **self.interface}, indent=1)
        (folder / _INTERFACE).write_text(interface + "\n")
        text = "".join(f"{_HEADING}{name}\n{text}" for name, text in self.scrapes.items())
        (folder / _SCRAPES).write_bytes(lzma.compress(text.encode()))
        return folder


def records() -> list[Record]:
    return [Record.read(file.parent) for file in sorted(FOLDER.glob(f"*/{_INTERFACE}"))]
