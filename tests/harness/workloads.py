"""What the suites of tests/guest/workloads share: users, the kernel's counts, and heads."""

import contextlib
import pwd
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.cgroups import SYSFS, Cgroup
from harness.exposition import Scrape
from harness.wait import until

HOG = "dd if=/dev/zero of=/dev/null bs=200M count=1"
"""A command that passes every memory limit of these suites."""


@dataclass(frozen=True)
class User:
    name: str

    @property
    def uid(self) -> int:
        return pwd.getpwnam(self.name).pw_uid

    @property
    def home(self) -> Path:
        return Path(pwd.getpwnam(self.name).pw_dir)

    def command(self, *arguments: str) -> list[str]:
        """A command line that runs `arguments` as this user, at home."""
        become = ["setpriv", f"--reuid={self.name}", f"--regid={self.name}", "--clear-groups"]
        settings = [f"HOME={self.home}", f"USER={self.name}"]
        return [*become, "env", f"--chdir={self.home}", *settings, *arguments]


ALICE, BOB = User("alice"), User("bob")


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True).strip()


def subtree(top: Cgroup) -> list[Cgroup]:
    """`top` and all below it."""
    [folder] = top.directories()
    found = sorted(folder.rglob("cgroup.procs"), key=lambda procs: procs.parent)
    return [Cgroup(str(procs.parent).removeprefix(str(SYSFS)) or "/") for procs in found]


def pids(top: Cgroup) -> list[int]:
    lists = (cgroup.file("cgroup.procs").read_text() for cgroup in subtree(top))
    return [int(pid) for text in lists for pid in text.split()]


def process_counts(top: Cgroup) -> dict[str, int]:
    """What procfs says of a subtree, by the family that should say the same."""
    members = pids(top)
    targets = []
    for pid in members:
        with contextlib.suppress(FileNotFoundError):
            targets += [link.readlink().name for link in Path(f"/proc/{pid}/fd").iterdir()]
    return {
        "container_processes": len(members),
        "container_file_descriptors": len(targets),
        "container_sockets": sum(target.startswith("socket:") for target in targets),
    }


def oom_kills(top: Cgroup) -> int:
    """In the whole subtree, removed cgroups included."""
    return top.counters("memory.events")["oom_kill"]


def wait_until_gone(cgroup: Cgroup) -> None:
    until(f"{cgroup.id} to go", lambda: not cgroup.file("cgroup.procs").exists())


def heads(scrape: Scrape) -> dict[str, dict[str, str]]:
    """The labels of each head, by id. Raises AssertionError if heads repeat or nest."""
    samples = scrape.samples("cgstat_workload_info")
    found = {sample.labels["id"]: sample.labels for sample in samples}
    assert len(found) == len(samples), f"an id has two series: {samples}"
    nested = [(a, b) for a in found for b in found if b.startswith(a.rstrip("/") + "/")]
    assert not nested, f"heads nest: {nested}"
    return found


def counts_within(scrape: Scrape, family: str, top: Cgroup) -> dict[str, float]:
    """The values above 0 on `top` and below it, by id."""
    counts = scrape.by("id", family).items()
    return {id_: n for id_, n in counts if n and f"{id_}/".startswith(f"{top.id}/")}


def rises(before: Scrape, after: Scrape, family: str) -> dict[str, float]:
    """Every change of a family, by id. A new series starts from 0."""
    old, new = before.by("id", family), after.by("id", family)
    return {id_: n - old.get(id_, 0) for id_, n in new.items() if n != old.get(id_, 0)}
