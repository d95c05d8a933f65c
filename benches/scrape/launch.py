"""Hands a plan to a process in a guest or in a private network namespace, and takes its figures."""

import json
import os
import pickle
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

from harness.exporter import REPOSITORY
from plan import Part, Plan, Results

HERE = Path(__file__).resolve().parent
PYTHON = ("/usr/bin/python3", "-B")
GUEST_TIMEOUT_SECONDS = 7200


@dataclass(frozen=True)
class Outcome:
    part: Part
    kernel: str
    wall_seconds: float
    results: Results

    def save(self, file: Path) -> None:
        """In one step, as another run may be reading the folder."""
        partial = file.with_suffix(".partial")
        partial.write_text(json.dumps(asdict(self), indent=1) + "\n")
        partial.replace(file)

    @classmethod
    def load(cls, file: Path) -> Self:
        fields = json.loads(file.read_text())
        return cls(**fields | {"part": Part(**fields["part"])})


class PartFailed(Exception):
    pass


def release_build() -> Path:
    command = "cargo build --release --locked -p cgstat-exporter --target-dir target"
    subprocess.run(command.split(), cwd=REPOSITORY, check=True)
    return REPOSITORY / "target/release/cgstat-exporter"


def build_floor(folder: Path) -> Path:
    """It needs only the standard library, whereas Cargo would first build Criterion."""
    floor = folder / "floor"
    command = ["rustc", "--edition=2024", "-Copt-level=3", "benches/examples/floor.rs"]
    subprocess.run([*command, "-o", str(floor)], cwd=REPOSITORY, check=True)
    return floor


def carry_out(plan: Plan, log: Path) -> Outcome:
    """Raises PartFailed. Each line of the log starts with the seconds that have passed."""
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as name, log.open("w", buffering=1) as lines:
        folder = Path(name)
        (folder / "plan").write_bytes(pickle.dumps(_with_copies(plan, folder)))
        with subprocess.Popen(
            _command(plan.part, folder),
            cwd=REPOSITORY,
            env=os.environ | {"PYTHONPATH": str(REPOSITORY / "tests")},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as process:
            for line in process.stdout or ():
                lines.write(f"{time.monotonic() - began:4.0f} {line}")
        if process.returncode:
            tail = "".join(log.read_text().splitlines(keepends=True)[-30:])
            raise PartFailed(f"{plan.name} failed with status {process.returncode}:\n{tail}")
        kernel, results = json.loads((folder / "results").read_text())
    return Outcome(plan.part, kernel, round(time.monotonic() - began), results)


def obey(measure: Callable[[Plan], Results]) -> None:
    """The other end of `carry_out`."""
    folder = Path(sys.argv[1])
    plan: Plan = pickle.loads((folder / "plan").read_bytes())
    # Local copies keep a guest's shared folder out of the measurement.
    with tempfile.TemporaryDirectory() as local:
        results = measure(_with_copies(plan, Path(local)))
    (folder / "results").write_text(json.dumps([platform.release(), results]))


def _with_copies(plan: Plan, folder: Path) -> Plan:
    copies: dict[Path, Path] = {}
    for binary in (entrant.binary for entrant in plan.entrants.values()):
        if binary not in copies:
            (own := folder / str(len(copies))).mkdir()
            copies[binary] = Path(shutil.copy(binary, own))
    entrants = {name: replace(it, binary=copies[it.binary]) for name, it in plan.entrants.items()}
    return replace(plan, entrants=entrants)


def _command(part: Part, folder: Path) -> list[str | Path]:
    if not part.is_counted:
        # Nothing that is measured can be reached from outside, or reach out.
        private = ["unshare", "--net", "sh", "-c", 'busybox ip link set lo up && exec "$@"', "-"]
        return [*private, *PYTHON, HERE / "timed.py", folder]
    guest: list[str | Path] = ["tests/guest/vm", "--count-instructions"]
    guest += ["--timeout", str(GUEST_TIMEOUT_SECONDS), "--ro", folder, "--out", folder]
    if part.host == "docker":
        fetch = [str(REPOSITORY / "tests/guest/containers"), "fetch"]
        guest += ["--ro", subprocess.check_output(fetch, text=True).strip()]
    return [*guest, "--", *PYTHON, HERE / "counted.py", "/out"]
