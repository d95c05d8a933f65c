"""Throttling, I/O and pressure rates against real work."""

import os
from pathlib import Path

import pytest
from harness.cgroups import BUSYBOX, MIB, ROOT, SYSFS, V2
from harness.probe import in_container
from harness.wait import until

SPIN = "while :; do :; done"


def be_throttled(limited, work=lambda: None):
    """Repeats `work` until the quota of `limited` has run out in ten more periods."""

    def throttled():
        return limited.counters("cpu.stat")["nr_throttled"]

    goal = throttled() + 10
    until("ten throttled periods", lambda: work() or throttled() >= goal)


def spin_and_sample(spinner, limited):
    spinner.ask("watch self")
    be_throttled(limited, lambda: spinner.ask("spin 1500"))
    return spinner.ask("rates")


def counts_local_throttling(cgroup):
    """From Linux 6.6."""
    return cgroup.file("cpu.stat.local").exists()


@pytest.mark.parametrize("levels_up", [0, 1])
def test_throttling_is_felt_whoever_has_the_quota(pod, app, probe, levels_up):
    spinner = probe(app)
    limited = [app, pod][levels_up]
    limited.limit_cpus(0.2)
    for rates in spin_and_sample(spinner, limited):
        felt = rates["throttling"]
        assert 0.6 < felt["share"] <= 1
        assert felt["bound"] == ["CpuQuota", limited.id, levels_up]
        if counts_local_throttling(app):
            assert felt["throttled"] > 0.3 * felt["elapsed"]
        assert (rates["cpu"]["throttled_share"] > 0) == (limited == app)


@pytest.mark.modes("v2")
def test_a_generous_quota_does_not_hide_the_parents(pod, app, probe):
    spinner = probe(app)
    pod.limit_cpus(0.2)
    app.limit_cpus(2)
    for rates in spin_and_sample(spinner, pod):
        assert rates["throttling"]["bound"] == ["CpuQuota", pod.id, 1]


def test_an_idle_cgroup_beside_a_throttled_sibling(pod, app, sibling, probe):
    pod.limit_cpus(0.2)
    watcher = probe(ROOT)
    watcher.ask(f"watch {app.id}")
    sibling.start(SPIN)
    be_throttled(pod)
    for rates in watcher.ask("rates"):
        assert rates["cpu"]["cpus"] == 0
        assert (rates["throttling"]["share"], rates["throttling"]["bound"]) == (0, None)


def test_throttling_by_a_hidden_parent(pod, app, probe):
    spinner = probe(app, in_container())
    pod.limit_cpus(0.2)
    for rates in spin_and_sample(spinner, pod):
        felt = rates["throttling"]
        if counts_local_throttling(app):
            assert felt["share"] > 0.3
            assert felt["bound"] == ["CpuQuota", None, None]
        else:
            # Nothing tells of it, and that is not the same as no throttling.
            assert (felt["share"], felt["throttled"]) == (None, None)


def test_io_rates_add_up_to_the_work(app, probe):
    if not V2:
        # v1 counts only what a rule applies to.
        disk = Path("/sys/block/vda/dev").read_text().strip()
        for direction in ("read", "write"):
            app.file(f"blkio.throttle.{direction}_bps_device").write_text(f"{disk} {1 << 40}")
    dd = f"{BUSYBOX} dd bs=64k"
    write = f"{dd} if=/dev/zero of=/disk/rates oflag=direct conv=notrunc count=128"
    assert app.start(write).wait() == 0
    watcher = probe(ROOT)
    watcher.ask(f"watch {app.id}")
    assert app.start(f"{write}; {dd} if=/disk/rates of=/dev/null iflag=direct count=64").wait() == 0
    os.remove("/disk/rates")
    for rates in watcher.ask("rates"):
        io = rates["io"]
        totals = [
            io[key] * io["elapsed"] for key in ("written_bytes", "read_bytes", "writes", "reads")
        ]
        assert totals == pytest.approx([8 * MIB, 4 * MIB, 128, 64], rel=0.1)


@pytest.mark.modes("v2", "hybrid")
def test_pressure_rates_add_up_to_the_kernels_totals(app, probe):
    file = (SYSFS if V2 else SYSFS / "unified") / app.id[1:] / "cpu.pressure"

    def stalled():
        return int(file.read_text().split()[4].removeprefix("total=")) / 1e6

    watcher = probe(ROOT)
    watcher.ask(f"watch {app.id}")
    app.file("cpuset.cpus").write_text("1")
    spinners = [app.start(SPIN), app.start(SPIN)]
    until("a second of waiting for the CPU", lambda: stalled() > 1)
    for spinner in spinners:
        spinner.kill()
        spinner.wait()
    for rates in watcher.ask("rates"):
        pressure = rates["pressure"]
        some, full = pressure["cpu"]
        assert some * pressure["elapsed"] == pytest.approx(stalled(), rel=0.05)
        assert 0 <= full < some <= 1
        assert pressure["memory"] == [0, 0]
