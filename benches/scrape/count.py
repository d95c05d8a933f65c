"""The part of `instructions` that runs in the guest, where a nanosecond is an instruction."""

import gzip
import subprocess
import sys
import time
from pathlib import Path

from cost import PERIOD_SECONDS, WARM_UP_SCRAPES, Program, cpu_seconds, exporter
from harness.exporter import REPOSITORY
from harness.exposition import Scrape


def scrape_periodically(program: Program, times: int) -> bytes:
    """Waits out the last period too, and returns the last body."""
    body = b""
    for _ in range(times):
        end = time.monotonic() + PERIOD_SECONDS
        body = program.scrape()
        time.sleep(max(0.0, end - time.monotonic()))
    return body


def measure(cgroups: int, scrapes: int, *flags: str) -> tuple[float, Scrape]:
    """The instructions of one period, and the last scrape."""
    with exporter(*flags) as program:
        scrape_periodically(program, WARM_UP_SCRAPES)
        before = cpu_seconds(program.pid)
        body = scrape_periodically(program, scrapes)
        instructions = (cpu_seconds(program.pid) - before) * 1e9 / scrapes
    # An exporter that left work undone would look cheap.
    last = Scrape(gzip.decompress(body))
    if (found := len(last.cgroups())) <= cgroups or last.errors():
        sys.exit(f"the scrape has {found} of {cgroups + 1} cgroups, and errors {last.errors()}")
    return instructions, last


def main(cgroups: int, scrapes: int, out: Path) -> None:
    subprocess.run([REPOSITORY / "tests/guest/populate", "busy", str(cgroups)], check=True)
    instructions, last = measure(cgroups, scrapes)
    out.write_text(f"{instructions:.0f} {sum(map(len, last.families.values()))}\n")


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
