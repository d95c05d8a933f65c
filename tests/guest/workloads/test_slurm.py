"""Real Slurm, on a node of four CPUs. One job runs throughout, and takes two of them."""

import re
import time
from collections import defaultdict

import pytest
from harness.cgroups import Cgroup
from harness.exporter import REPOSITORY, Exporter
from harness.slurm import GATE, SLEEP, WORK, open_gate, submit
from harness.wait import eventually, until
from harness.workloads import (
    ALICE,
    BOB,
    HOG,
    counts_within,
    heads,
    oom_kills,
    process_counts,
    rises,
)

KILLS = "container_oom_events_total"
NODE = Cgroup("/system.slice")


@pytest.fixture(scope="module", autouse=True)
def running(exporter):
    [job] = submit(ALICE, f"{WORK}; srun {SLEEP}", "--cpus-per-task=2", "--mem=400")
    job.wait_for_program("sleep")
    return job


def assert_identity(scrape, job):
    labels = heads(scrape).get(job.cgroup.id, {})
    expected = {
        "kind": "slurm_job",
        "workload": job.number,
        "slurm_job": job.number,
        "slurm_sluid": job.sluid,
        "uid": str(job.user.uid),
        "user": job.user.name,
    }
    assert {name: labels.get(name, "") for name in expected} == expected


def assert_exit(scrape, job, *, kills):
    id_ = job.cgroup.id
    assert_identity(scrape, job)
    assert counts_within(scrape, "cgstat_exited_time_seconds", job.cgroup).keys() == {id_}
    assert scrape.value("cgstat_exited_oom_kills", id=id_) == kills
    assert scrape.value("cgstat_exited_memory_limit_bytes", id=id_) == job.memory
    assert scrape.value("cgstat_exited_cpuset_cpus", id=id_) == job.cpus
    assert scrape.value("cgstat_exited_cpu_usage_seconds", id=id_), "no CPU time"
    assert scrape.value("cgstat_exited_memory_peak_bytes", id=id_), "no peak"
    started = scrape.value("cgstat_exited_start_time_seconds", id=id_) or 0
    assert job.started - 1 <= started <= scrape.value("cgstat_exited_time_seconds", id=id_)


def cpu_seconds(cgroup):
    return cgroup.counters("cpu.stat")["usage_usec"] / 1e6


def peak_memory(job):
    return int(job.cgroup.file("memory.peak").read_text())


def test_a_job_is_one_workload_under_the_number_that_squeue_prints(exporter, running):
    scrape = exporter.scrape()
    assert_identity(scrape, running)
    assert [id_ for id_ in heads(scrape) if "slurmstepd" in id_] == [running.cgroup.id]
    steps = scrape.samples("cgstat_cgroup_info", kind="slurm_step", slurm_job=running.number)
    assert {step.labels["slurm_step"] for step in steps} == {"extern", "batch", "0"}


def test_processes_are_on_the_job(exporter, running):
    def check():
        scrape = exporter.scrape()
        for family, count in process_counts(running.cgroup).items():
            assert counts_within(scrape, family, running.cgroup) == {running.cgroup.id: count}

    eventually(check)


def test_each_task_of_an_array_is_a_job_with_its_own_cpuset(exporter, running):
    tasks = submit(BOB, SLEEP, "--array=1-2", "--mem=100")
    try:
        for task in tasks:
            task.wait_for_program("sleep")
        scrape, jobs = exporter.scrape(), [running, *tasks]
        assert sorted(job.cpus for job in jobs) == [1, 1, 2]
        assert scrape.by("id", "cgstat_cpuset_cpus") == {job.cgroup.id: job.cpus for job in jobs}
        for task in tasks:
            assert_identity(scrape, task)
    finally:
        for task in tasks:
            task.cancel()


def test_a_job_that_ends_out_of_memory_has_one_kill(exporter):
    [job] = submit(BOB, f"{GATE}; {HOG}", "--mem=50")
    job.wait_for_program("slurm_script")
    before, counted = exporter.scrape(), oom_kills(NODE)
    started = before.value("container_start_time_seconds", id=job.cgroup.id)
    open_gate()
    assert job.wait_for_end() == "OUT_OF_MEMORY"
    assert oom_kills(NODE) - counted == 1

    def check():
        scrape = exporter.scrape()
        for family in (KILLS, "cgstat_exited_oom_kills"):
            assert rises(before, scrape, family) == {job.cgroup.id: 1}, family
        assert_exit(scrape, job, kills=1)
        kept = scrape.value("cgstat_exited_start_time_seconds", id=job.cgroup.id)
        assert kept == pytest.approx(started, abs=1)

    eventually(check)


def test_a_kill_in_a_step_that_has_gone_stays_on_the_running_job(exporter):
    before = exporter.scrape()
    [job] = submit(BOB, f"srun {HOG}; {SLEEP}", "--mem=60")
    try:
        job.wait_for_program("sleep")
        until("the step to go", lambda: not job.cgroup.file("step_0").exists())
        assert oom_kills(job.cgroup) == 1
        assert rises(before, exporter.scrape(), KILLS) == {job.cgroup.id: 1}
    finally:
        job.cancel()
    eventually(lambda: assert_exit(exporter.scrape(), job, kills=1))


def test_short_jobs_that_no_scrape_saw_keep_their_identity_and_limits():
    with Exporter() as unscraped:
        # Slurm removes a job's cgroup as soon as it is empty, so one job could pass by luck.
        short = []
        for cpus in (2, 1, 1, 1, 1):
            short += submit(ALICE, "true", f"--cpus-per-task={cpus}", "--mem=120")
            assert short[-1].wait_for_end() == "COMPLETED"
        [killed] = submit(BOB, HOG, "--mem=50")
        assert killed.wait_for_end() == "OUT_OF_MEMORY"

        def check():
            scrape = unscraped.scrape()
            for job in short:
                assert_exit(scrape, job, kills=0)
            assert_exit(scrape, killed, kills=1)
            assert scrape.value(KILLS, id=killed.cgroup.id) == 1

        eventually(check)


def documented_queries():
    """The queries of docs/slurm.md, by heading."""
    page = (REPOSITORY / "docs/slurm.md").read_text()
    return dict(re.findall(r"^### (.*)\n(?:(?!#).*\n)*?```promql\n([^`]*)```", page, re.MULTILINE))


def test_the_documented_queries_give_each_efficiency(exporter, prometheus, running):
    # Prometheus sees this job both run and end, so a query could count it twice.
    [job] = submit(ALICE, f"{WORK}; {SLEEP}", "--mem=200")
    job.wait_for_program("sleep")
    prometheus.wait_for_scrapes("cgstat", 1)
    node, used, peak = cpu_seconds(NODE), cpu_seconds(job.cgroup), peak_memory(job)
    job.cancel()
    eventually(lambda: assert_exit(exporter.scrape(), job, kills=0))
    scrape = exporter.scrape()
    final = scrape.value("cgstat_exited_cpu_usage_seconds", id=job.cgroup.id)
    assert used <= final <= used + cpu_seconds(NODE) - node
    assert peak <= scrape.value("cgstat_exited_memory_peak_bytes", id=job.cgroup.id) < 2 * peak
    start = scrape.value("container_start_time_seconds", id=running.cgroup.id)
    queries = documented_queries()
    assert len(queries) == 4

    def usage(scrape, cpu, now):
        """For each job: its labels, and what it used and was given of each resource."""
        yield (
            {"workload": running.number, "user": running.user.name},
            {
                "CPU": (cpu, running.cpus * (now - start)),
                "Memory": (peak_memory(running), running.memory),
            },
        )
        for id_, cpus in scrape.by("id", "cgstat_exited_cpuset_cpus").items():

            def last(name, id_=id_):
                return scrape.value(f"cgstat_exited_{name}", id=id_)

            elapsed = last("time_seconds") - last("start_time_seconds")
            yield (
                heads(scrape)[id_],
                {
                    "CPU": (last("cpu_usage_seconds"), cpus * elapsed),
                    "Memory": (last("memory_peak_bytes"), last("memory_limit_bytes")),
                },
            )

    def efficiency(jobs, resource, label):
        groups = defaultdict(list)
        for labels, resources in jobs:
            groups[labels[label]].append(resources[resource])
        return {
            key: sum(used for used, _ in pairs) / sum(given for _, given in pairs)
            for key, pairs in groups.items()
        }

    def check():
        # The running job's figures move, so those that Prometheus has lie between two readings.
        first_cpu, first_time = cpu_seconds(running.cgroup), time.time()
        prometheus.wait_for_scrapes("cgstat", 1)
        results = {heading: prometheus.query(query) for heading, query in queries.items()}
        scrape = exporter.scrape()
        least = list(usage(scrape, first_cpu, time.time()))
        most = list(usage(scrape, cpu_seconds(running.cgroup), first_time))
        assert {job.number, running.number} <= {labels["workload"] for labels, _ in least}
        for resource in ("CPU", "Memory"):
            for per, label in (("job", "workload"), ("user", "user")):
                heading = f"{resource} efficiency per {per}"
                low, high = (efficiency(jobs, resource, label) for jobs in (least, most))
                assert sorted(it.labels.get(label, "") for it in results[heading]) == sorted(low)
                for sample in results[heading]:
                    key = sample.labels[label]
                    assert low[key] * 0.999 <= sample.value <= high[key] * 1.001, (heading, key)
                    assert 0 < sample.value <= 1.1, (heading, key)

    eventually(check)
