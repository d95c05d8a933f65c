"""The guide's example programs, run against real cgroups."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness.cgroups import BUSYBOX, MIB, MODE, SLEEP, V2, Cgroup
from harness.probe import PROGRAMS
from harness.wait import PATIENCE, until

SPIN = "while :; do :; done"
WRITE_4_MIB = "/usr/bin/dd if=/dev/zero of=/disk/job bs=1M count=4 oflag=direct"


def start(name: str, *arguments: str, inside: Cgroup | None = None) -> subprocess.Popen[str]:
    command = [*(inside.wrapper() if inside else []), PROGRAMS / name, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def output(example: subprocess.Popen[str]) -> list[str]:
    printed, errors = example.communicate(timeout=PATIENCE)
    assert example.returncode == 0, errors
    return printed.splitlines()


def failure(example: subprocess.Popen[str]) -> str:
    _, errors = example.communicate(timeout=PATIENCE)
    assert example.returncode == 1, errors
    return errors


def figures(lines: list[str]) -> dict[str, str]:
    """Of lines that have a name, two or more spaces, and a value."""
    return dict(re.split(r" {2,}", line, maxsplit=1) for line in lines)


def table(lines: list[str]) -> list[dict[str, str]]:
    names = lines[0].split()
    return [dict(zip(names, row.split(maxsplit=len(names) - 1), strict=True)) for row in lines[1:]]


def cpu_seconds(group: Cgroup) -> float:
    if V2:
        return group.counters("cpu.stat")["usage_usec"] / 1e6
    return int(group.file("cpuacct.usage").read_text()) / 1e9


@pytest.fixture
def share():
    """Charges shared memory to a cgroup, with no process left in it."""
    file = Path("/dev/shm/examples")

    def share(group, mebibytes):
        fill = f"{BUSYBOX} dd if=/dev/zero of={file} bs=1M count={mebibytes}"
        assert group.start(fill).wait() == 0

    yield share
    file.unlink(missing_ok=True)


def test_own_limits_names_the_level_that_binds(top, share):
    top.limit_memory(160 * MIB)
    share((top / "sidecar").create(), 30)
    app = (top / "app").create()
    app.limit_memory(150 * MIB)
    top.limit_cpus(2.5)

    printed = figures(output(start("own_limits", inside=app)))
    setting = "memory.max" if V2 else "memory.limit_in_bytes"
    assert printed["memory limit"] == f"150 MiB ({setting} of /test/app)"
    available, bound = printed["memory available"].split(" MiB ")
    assert 120 <= int(available) < 130
    assert bound == f"({setting} of /test)"
    assert re.fullmatch(r"2\.5 \(cpu\.\w+ of /test\)", printed["CPUs"])
    assert printed["threads"] == "2"
    assert "note" not in printed


def test_sample_service_feels_its_parents_quota(top, share):
    service = (top / "service").create()
    share(service, 16)
    top.limit_cpus(0.05)
    service.start(SPIN)
    until("throttling", lambda: top.counters("cpu.stat")["nr_throttled"])

    rows = table(output(start("sample_service", service.id, "2")))
    assert len(rows) == 2
    assert service.counters("cpu.stat")["nr_throttled"] == 0
    # A busy host stops the guest's CPUs for long spells, so only the sums are steady.
    assert 0 < sum(float(row["CPUs"]) for row in rows) < 1
    assert sum(float(row["throttled_%"]) for row in rows) > 50
    assert any(row["throttled_by"].endswith(" of /test") for row in rows)
    assert all(16 <= float(row["memory_MiB"]) < 20 for row in rows)
    if MODE == "v1":
        assert {row["cpu_wait_%"] for row in rows} == {"-"}
    else:
        assert sum(float(row["cpu_wait_%"]) for row in rows) > 50
        assert {row["mem_wait_%"] for row in rows} == {"0.00"}


@pytest.mark.modes("v2")
def test_sample_service_gives_the_rate_of_writes(top):
    disk = os.stat("/dev/vda").st_rdev
    service = (top / "service").create()
    service.file("io.max").write_text(f"{os.major(disk)}:{os.minor(disk)} wbps={MIB}")
    service.start("exec /usr/bin/dd if=/dev/zero of=/disk/sampled bs=64K oflag=direct")
    until("writes", lambda: re.search(r"wbytes=[1-9]", service.file("io.stat").read_text()))

    rows = table(output(start("sample_service", service.id, "2")))
    assert 0 < sum(float(row["write_MiB/s"]) for row in rows) / len(rows) < 2
    assert all(float(row["read_MiB/s"]) < 0.5 for row in rows)


def test_sample_service_stops_when_the_cgroup_is_removed(top):
    service = (top / "service").create()
    sampler = start("sample_service", service.id, "1000")
    assert "CPUs" in sampler.stdout.readline()
    service.remove()
    assert re.search(r"Removed.*/test/service", failure(sampler))


def account(job: Cgroup) -> subprocess.Popen[str]:
    accountant = start("account_job", job.id)
    assert accountant.stderr
    assert accountant.stderr.readline() == f"waiting for {job.id} to empty\n"
    return accountant


def test_account_job_counts_all_that_ran_and_ignores_a_zombie(top):
    job = (top / "job").create()
    job.limit_memory(16 * MIB)
    last = job.start(SLEEP)
    accountant = account(job)

    # An accountant that did not wait would miss these.
    job.run_out_of_memory()
    read = "/usr/bin/dd if=/disk/job of=/dev/null bs=1M count=2 iflag=direct"
    assert job.start(f"{WRITE_4_MIB} && {read}").wait() == 0
    spent = cpu_seconds(job)
    last.kill()

    printed = figures(output(accountant))
    assert Path(f"/proc/{last.pid}/stat").read_text().split()[2] == "Z"
    assert job.file("pids.current").read_text() == "1\n"
    assert 0 < spent <= float(printed["CPU seconds"]) <= cpu_seconds(job) + 1e-6
    assert 16 * MIB <= int(printed["peak bytes"]) < 17 * MIB
    assert printed["OOM kills"] == "1"
    if V2:
        assert 4 * MIB <= int(printed["bytes written"]) < 5 * MIB
        assert 2 * MIB <= int(printed["bytes read"]) < 3 * MIB
    else:
        assert printed["bytes written"] == "not counted"
    last.wait()


def test_account_job_waits_for_a_child_and_keeps_its_figures(top):
    job = (top / "job").create(parent=True)
    step, other = (job / "step").create(), (job / "other").create()
    last = other.start(SLEEP)
    accountant = account(job)
    step.limit_memory(16 * MIB)
    step.run_out_of_memory()
    assert step.start(WRITE_4_MIB).wait() == 0
    spent = cpu_seconds(step)
    step.remove()
    last.kill()

    printed = figures(output(accountant))
    assert float(printed["CPU seconds"]) >= spent > 0
    assert int(printed["peak bytes"]) >= 16 * MIB
    assert printed["OOM kills"] == ("1" if V2 else "0")
    if V2:
        assert 4 * MIB <= int(printed["bytes written"]) < 5 * MIB
    last.wait()


def test_account_job_says_that_a_removed_cgroup_was_removed(top):
    job = (top / "job").create()
    last = job.start(SLEEP)
    accountant = account(job)
    status = Path(f"/proc/{accountant.pid}/status")
    until("the accountant to wait", lambda: "S (sleeping)" in status.read_text())
    # Stopped, the accountant loses the race to the removal for certain.
    accountant.send_signal(signal.SIGSTOP)
    os.waitpid(accountant.pid, os.WUNTRACED)
    last.kill()
    last.wait()
    job.remove()
    accountant.send_signal(signal.SIGCONT)
    assert re.search(r"Removed.*/test/job", failure(accountant))


def test_fakes_do_not_see_the_real_cgroup(top):
    # The example expects to have room for 120 MiB.
    app = (top / "app").create()
    app.limit_memory(64 * MIB)
    assert output(start("test_with_fakes", inside=app)) == ["both tests passed"]


def test_walk_lists_parents_first_with_their_figures(top, share):
    pod = (top / "pod").create(parent=True)
    (top / "idle").create()
    share((pod / "app").create(), 8)

    rows = [line.split() for line in output(start("walk", top.id))[1:]]
    assert [path for _, _, path in rows] == ["/test/idle", "/test/pod", "/test/pod/app"]
    assert rows[0][0] == "0"
    assert int(rows[0][1]) < 1024
    for milliseconds, kibibytes, path in rows[1:]:
        assert int(milliseconds) == pytest.approx(1000 * cpu_seconds(Cgroup(path)), abs=20)
        assert 8 * 1024 <= int(kibibytes) < 11 * 1024
