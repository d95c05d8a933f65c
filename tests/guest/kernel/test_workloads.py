"""What happens inside a container or a job counts once, on its head, also after its end."""

import pytest
from harness.cgroups import MIB, SLEEP, V2, linger
from harness.wait import until

KILLS = "container_oom_events_total"
FORKS = "cgstat_pids_refused_forks_total"
THROTTLED = "container_cpu_cfs_throttled_seconds_total"
EXITED_KILLS = "cgstat_exited_oom_kills"
WORKLOAD = "cgstat_workload_info"
# In seconds. A time below it would pass for 0.
TOLERANCE = 0.02


def nest(parent, path):
    """Makes each cgroup of `path` as a parent, and returns the last."""
    for name in path.split("/"):
        parent = (parent / name).create(parent=True)
    return parent


def crun(top, number=1):
    """The head, and the cgroup of its processes."""
    head = nest(top, f"libpod-{number:064x}.scope")
    return head, (head / "container").create()


def slurm(top):
    head = nest(top, "slurmstepd.scope/job_7" if V2 else "slurm/uid_1000/job_7")
    return head, (nest(head, "step_0/user" if V2 else "step_0") / "task_0").create()


def counted(scrape, family):
    return {path: n for path, n in scrape.by("id", family).items() if n and path != "/"}


def set_quota(group, microseconds):
    group.configure({"cpu.max": microseconds or "max"}, {"cpu.cfs_quota_us": microseconds or -1})


def throttled_seconds(group):
    stat = group.counters("cpu.stat")
    return stat["throttled_usec"] / 1e6 if V2 else stat["throttled_time"] / 1e9


def throttle(head, inner):
    """Both get the same quota, as under crun. Which one throttles is then a matter of chance, so
    each first has a turn alone."""
    spinner = inner.start("while :; do :; done")
    for group in (inner, head):
        set_quota(group, 5000)
        until(f"{group.id} to be throttled", lambda it=group: throttled_seconds(it) > TOLERANCE)
        set_quota(group, None)
    spinner.kill()
    spinner.wait()
    for group in (head, inner):
        set_quota(group, 90000)


def refuse_a_fork(group, limited):
    limited.file("pids.max").write_text("1")
    assert group.start("true & wait").wait() != 0
    limited.file("pids.max").write_text("max")


@pytest.mark.parametrize("layout", [crun, slurm])
def test_the_head_has_everything_once(layout, start, top):
    exporter = start("--collector.process")
    head, inner = layout(top)
    head.limit_memory(8 * MIB)
    for group in (inner, inner, (head / "other").create()):
        group.start(SLEEP)
    inner.run_out_of_memory()
    refuse_a_fork(inner, limited=head)
    throttle(head, inner)
    throttled = pytest.approx(throttled_seconds(head) + throttled_seconds(inner), abs=TOLERANCE)

    def expect(expected):
        scrape = exporter.scrape()
        found = {family: counted(scrape, family) for family in expected}
        assert found == {family: {head.id: n} if n != 0 else {} for family, n in expected.items()}
        assert scrape.errors() == {}

    counters = {WORKLOAD: 1, KILLS: 1, FORKS: 1, THROTTLED: throttled}
    expect(counters | {"container_processes": 3, "container_file_descriptors": 9})
    inner.destroy()
    expect(counters | {"container_processes": 1, EXITED_KILLS: 0})
    head.destroy()
    expect(
        {
            WORKLOAD: 1,
            KILLS: 1,
            FORKS: 0,
            EXITED_KILLS: 1,
            "cgstat_exited_refused_forks": 1,
            "cgstat_exited_cpu_throttled_seconds": throttled,
            "cgstat_exited_memory_limit_bytes": 8 * MIB,
        }
    )
    assert exporter.scrape().cgroups(head.id.rpartition("/")[0]) == {head.id: {KILLS}}


@pytest.mark.modes("v2", "hybrid")
def test_six_fatal_kills_that_no_scrape_saw_are_six(start, top):
    exporter = start()
    exporter.scrape()
    expected = {}
    for number in range(6):
        head, inner = crun(top, number)
        for group in (head, inner):
            group.limit_memory(2 * MIB)
        inner.run_out_of_memory()
        linger()
        inner.remove()
        head.remove()
        expected[head.id] = 1
    scrape = exporter.scrape()
    for family in (KILLS, EXITED_KILLS, WORKLOAD):
        assert counted(scrape, family) == expected


@pytest.mark.modes("v2", "hybrid")
def test_a_job_keeps_the_kill_of_a_step_that_no_scrape_saw(start, top):
    exporter = start()
    exporter.scrape()
    job, task = slurm(top)
    job.limit_memory(8 * MIB)
    (job / "step_extern").create().start(SLEEP)
    task.run_out_of_memory()
    linger()
    (job / "step_0").destroy()
    scrape = exporter.scrape()
    assert (counted(scrape, KILLS), scrape.by("id", EXITED_KILLS)) == ({job.id: 1}, {})
    job.destroy()
    scrape = exporter.scrape()
    assert counted(scrape, KILLS) == scrape.by("id", EXITED_KILLS) == {job.id: 1}


def test_the_kills_of_a_restarted_container_stay_and_carry_on(exporter, top):
    for count in (1, 2):
        head, inner = crun(top)
        head.limit_memory(2 * MIB)
        assert exporter.scrape().value(KILLS, id=head.id) == count - 1
        inner.run_out_of_memory()
        assert counted(exporter.scrape(), KILLS) == {head.id: count}
        head.destroy()
        assert counted(exporter.scrape(), KILLS) == {head.id: count}


def test_a_job_has_the_size_of_its_cpuset(start, top):
    job, _ = slurm(top)
    job.file("cpuset.cpus").write_text("0")
    assert start().scrape().by("id", "cgstat_cpuset_cpus") == {job.id: 1}
