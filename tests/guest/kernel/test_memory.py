"""The exporter fits the memory limit of its own cgroup, however large the tree is."""

import contextlib
import json
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from harness.cgroups import MIB, SYSFS, drop_caches
from harness.faults import ROOMY_MEMORY, little_memory
from harness.inotify import inotify_limit
from harness.wait import until

# These are held only once no parent has vouched for them, which depends on what has happened.
SOMETIMES_HELD = ("events", "swap.current", "io.stat", "pids.current", "failcnt", "oom_control")


@dataclass
class State:
    held: float = field(compare=False)
    watches: float
    cgroups: float
    omitted: dict[str, float]
    degraded: set[str]
    always_held: int


def always_held(exporter):
    names = []
    for descriptor in Path(f"/proc/{exporter.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if (file := descriptor.readlink()).is_relative_to(SYSFS) and file.is_file():
                names.append(file.name)
    return sum(not name.endswith(SOMETIMES_HELD) for name in names)


def state(exporter):
    scrape = exporter.own_metrics()
    gauges = (scrape.value(f"cgstat_exporter_{it}") for it in ("held_files", "watches", "cgroups"))
    found = State(*gauges, scrape.omitted(), scrape.degraded(), always_held(exporter))
    print(found, exporter.memory_kib("RssAnon"), "KiB")
    return found


def settled(exporter):
    """Under a limit, cgroups and held files come in over several scrapes."""
    last = state(exporter)
    for _ in range(10):
        previous, last = last, state(exporter)
        if last.cgroups <= previous.cgroups and last.held <= previous.held:
            break
    return last


def at_ease(exporter):
    until("the exporter not to be degraded", lambda: not state(exporter).degraded)
    found = settled(exporter)
    assert (found.omitted, found.degraded) == ({}, set())
    return found


@pytest.fixture
def pod(top):
    """The parent of the exporter's cgroup."""
    return (top / "pod").create(parent=True)


@pytest.fixture
def own(pod):
    group = (pod / "exporter").create()
    yield group
    assert group.oom_kills() == 0


def make(parent, numbers):
    return [(parent / f"cri-containerd-{number:064x}.scope").create() for number in numbers]


@pytest.mark.parametrize(
    ("limit", "cgroups"), [(10 * MIB, 250), pytest.param(24 * MIB, 3000, marks=pytest.mark.limits)]
)
def test_a_tree_outgrows_an_ancestors_limit_and_shrinks(limit, cgroups, pod, own, start, top):
    pod.limit_memory(limit)
    exporter = start(wrapper=own.wrapper())
    small = at_ease(exporter)

    added = []
    for size in (cgroups // 2, cgroups):
        added += make(top, range(len(added), size))
        large = settled(exporter)
        assert "memory" in large.degraded
        assert large.cgroups + large.omitted.get("memory", 0) == small.cgroups + size

    for group in added:
        group.remove()
    until("the exporter to be as it was", lambda: state(exporter) == small)
    until("the log to say so", lambda: exporter.episodes("memory")[-1:] == ["recovered"])


def test_a_limit_is_lowered_and_raised(own, start, top):
    own.limit_memory(ROOMY_MEMORY)
    make(top, range(100))
    exporter = start(wrapper=own.wrapper())
    full = at_ease(exporter)

    with little_memory(exporter, own):
        tight = state(exporter)
    assert tight.held < full.held
    assert (tight.cgroups, tight.degraded - {"watches"}) == (full.cgroups, {"memory"})
    until("the exporter to be as it was", lambda: state(exporter) == full)


@pytest.mark.limits
def test_files_go_first_then_watches_then_cgroups(own, start, top):
    own.limit_memory(12 * MIB)
    exporter = start(wrapper=own.wrapper())
    states = [settled(exporter)]
    while not states[-1].omitted:
        assert len(states) < 50, "nothing is ever left out"
        make(top, range(100 * len(states), 100 * (len(states) + 1)))
        states.append(settled(exporter))
    # Each cgroup has three watches for as long as there is room for them.
    fewer_files = next(n for n, it in enumerate(states[1:], 1) if it.held < states[n - 1].held)
    fewer_watches = next(n for n, it in enumerate(states) if it.watches < 2 * it.cgroups)
    assert fewer_files < fewer_watches
    assert set(states[-1].omitted) == {"memory"}

    own.limit_memory(ROOMY_MEMORY)
    full = at_ease(exporter)
    assert full.cgroups == states[-1].cgroups + states[-1].omitted["memory"]
    assert full.held > max(it.held for it in states)


@pytest.mark.limits
def test_labels_fit_the_limit_whatever_comes_before_them(own, start, tmp_path):
    """Plain cgroups sort first, and say nothing of what the containers will take."""
    tree, records = tmp_path / "sys/fs/cgroup", tmp_path / "var/lib/docker/containers"
    ids = [f"{number:064x}" for number in range(1400)]
    running, ended = set(ids[:1000]), "2020-01-01T00:00:00Z"
    for path in ["", *(f"a/{it}" for it in range(210)), *(f"docker/{it}" for it in running)]:
        (tree / path).mkdir(parents=True)
        (tree / path / "cgroup.controllers").write_text("memory\n")
        (tree / path / "memory.current").write_text("4096\n")
    for name in ids:
        labels = {f"key{number}": name * 4 for number in range(60)}
        config = {
            "Name": f"/{name}",
            "Config": {"Labels": labels},
            "State": {"Running": name in running, "ExitCode": 1, "FinishedAt": ended},
        }
        (records / name).mkdir(parents=True)
        (records / name / "config.v2.json").write_text(json.dumps(config))

    own.limit_memory(24 * MIB)
    exporter = start(f"--path.rootfs={tmp_path}", wrapper=own.wrapper())
    found = settled(exporter)
    assert found.cgroups > 400
    assert found.cgroups + found.omitted["memory"] == 3 + 210 + 1000
    assert 0 < exporter.own_metrics().value("cgstat_exporter_stopped_containers_omitted") < 400


@pytest.mark.limits
def test_50000_cgroups_under_the_limit_of_the_daemon_set(own, start, top):
    for index in range(500):
        make((top / f"s{index}.slice").create(parent=True), range(100 * index, 100 * index + 99))
    drop_caches()
    own.limit_memory(256 * MIB)
    # That of a host with 128 GiB.
    with inotify_limit("max_user_watches", 1 << 20):
        exporter = start(wrapper=own.wrapper())
        answers = []

        def has_all_that_fit():
            # On an emulated CPU a collection outlasts the longest deadline, so requests join it.
            with contextlib.suppress(RuntimeError):
                answers.append(state(exporter))
            return len(answers) > 1 and answers[-1].cgroups < answers[-2].cgroups * 1.1

        until("the tree to come in", has_all_that_fit, timeout=3000)
    assert answers[-1].cgroups > 50000 or answers[-1].omitted["memory"] > 0
    assert answers[-1].cgroups > 30000
