"""Real Podman under systemd, with crun. The tests run in order, and the last end containers."""

import signal

import pytest
from harness import rules
from harness.cgroups import MIB, ROOT, Cgroup
from harness.dashboard import PANELS
from harness.exporter import Exporter
from harness.podman import IMAGE, SPIN, Podman
from harness.wait import eventually, until
from harness.workloads import (
    ALICE,
    HOG,
    counts_within,
    heads,
    oom_kills,
    output,
    process_counts,
    rises,
    subtree,
    wait_until_gone,
)

KILLS = "container_oom_events_total"
KILLED = 128 + signal.SIGKILL
OFFLINE = "--network=none"
SERVERS = ["rootful", "rootless", "rootful-quadlet", "rootless-quadlet", "pod-member"]
podman, rootless = Podman(), Podman(ALICE)


@pytest.fixture(scope="module", autouse=True)
def containers(exporter):
    """Root and alice use the same names."""
    found = {}
    for mode, cli in (("rootful", podman), ("rootless", rootless)):
        cli.import_image()
        found[mode] = cli.start_server("web", OFFLINE, "--memory=64m", "--pids-limit=12")
        found[f"{mode}-quadlet"] = cli.start_quadlet("shop")
    found["pod-infra"], found["pod-member"] = podman.start_pod("pod", "/custom")
    return found


def parent(cgroup):
    return Cgroup(cgroup.id.rpartition("/")[0])


def alerts(prometheus, name):
    """The ids that a shipped alert's expression matches, with any repeats."""
    return sorted(it.labels["id"] for it in prometheus.query(rules.alerts()[name]["expr"]))


def test_each_container_is_one_workload(exporter, containers):
    found = heads(exporter.scrape())
    actual = {
        id_: (it["workload"], it.get("name"), it.get("uid", ""), it.get("user", ""))
        for id_, it in found.items()
        if it["kind"] == "container"
    }
    assert actual == {
        it.cgroup.id: (
            it.name,
            it.name,
            *((str(it.user.uid), it.user.name) if it.user else ("", "")),
        )
        for it in containers.values()
    }
    assert not [id_ for id_ in found if "conmon" in id_]


def test_each_users_containers_have_states_and_sizes(exporter):
    script = (
        "dd if=/dev/zero of=/big bs=1M count=2; dd if=/dev/zero of=/data/big bs=1M count=1; exit 3"
    )
    for cli in (podman, rootless):
        assert (
            cli.status("run", "--name=job", OFFLINE, "-v=data:/data", IMAGE, "sh", "-c", script)
            == 3
        )

    def check():
        scrape = latecomer.scrape()
        for uid in ("", str(ALICE.uid)):
            assert scrape.samples("cgstat_container_state", name="web", state="running", uid=uid)
            [job] = scrape.samples("cgstat_container_state", name="job", state="exited", uid=uid)
            assert scrape.value("cgstat_container_last_exit_code", id=job.labels["id"]) == 3
            sizes = [
                scrape.value("container_fs_usage_bytes", id=job.labels["id"]),
                scrape.value("cgstat_volume_usage_bytes", volume="data", uid=uid),
            ]
            assert sizes == pytest.approx([2 * MIB, MIB], abs=128 << 10)
        # The manager of alice has no io controller.
        assert scrape.missing() == {"controllers"}

    with Exporter() as latecomer:
        eventually(check)


def test_a_users_moved_store_under_a_system_unit(exporter):
    output("install", "-d", "-o", "alice", "/disk/moved", "/run/moved")
    settings = ["--setenv=XDG_DATA_HOME=/disk/moved", "--setenv=XDG_RUNTIME_DIR=/run/moved"]
    unit = ["systemd-run", "--quiet", "--uid=alice", "--property=Delegate=yes", *settings]
    command = ["podman", "--cgroup-manager=cgroupfs"]
    output(*unit, "--wait", *command, "import", "/disk/rootfs.tar", IMAGE)
    run = ["run", "--rm", "--name=moved", "--label=a=b", "--cgroups=split", "--stop-timeout=0"]
    output(*unit, "--unit=moved", *command, *run, OFFLINE, IMAGE, "sleep", "86400")

    def check():
        found = heads(exporter.scrape()).items()
        [labels] = [it for id_, it in found if id_.startswith("/system.slice/moved.service")] or [
            {}
        ]
        wanted = {"name": "moved", "user": "alice", "container_label_a": "b"}
        assert wanted.items() <= labels.items()

    try:
        eventually(check)
    finally:
        output("systemctl", "kill", "--signal=KILL", "moved")


@pytest.mark.parametrize("which", SERVERS)
def test_processes_descriptors_and_sockets_are_on_the_name(exporter, containers, which):
    container = containers[which]
    expected, scrape = process_counts(container.cgroup), exporter.scrape()
    assert expected["container_processes"] == 2
    for family, count in expected.items():
        assert counts_within(scrape, family, container.cgroup) == {container.cgroup.id: count}
        assert scrape.value(family, id=container.cgroup.id, name=container.name) == count


def test_the_dashboard_shows_each_quadlet_once_with_its_user(prometheus, containers):
    prometheus.wait_for_scrapes("cgstat")
    quadlets = {
        "systemd-shop": containers["rootful-quadlet"].cgroup,
        "systemd-shop of alice": containers["rootless-quadlet"].cgroup,
    }

    def shown(title):
        lines = PANELS[title].lines(prometheus, "1m")
        found = [line for line in lines if "shop" in line[0] or "@" in line[0]]
        assert [legend for legend, _ in found] == list(quadlets), title
        return [value for _, value in found]

    def check():
        used = [
            int(it.file("memory.current").read_text()) - it.counters("memory.stat")["inactive_file"]
            for it in quadlets.values()
        ]
        assert shown("Memory") == used
        assert shown("Memory against limit") == pytest.approx([n / (64 * MIB) for n in used])
        shown("CPU")

    eventually(check)


def test_throttling_of_both_cgroups_is_under_the_name_and_alerts_once(exporter, prometheus):
    head = podman.start("spinner", SPIN, OFFLINE, "--cpus=0.2", "--memory=32m").cgroup

    def stats(key):
        return [cgroup.counters("cpu.stat")[key] for cgroup in (head, head / "container")]

    def alert_once():
        assert alerts(prometheus, "CgroupCpuThrottled") == [head.id]
        assert alerts(prometheus, "CgroupMemoryNearLimit") == [head.id]

    try:
        until("both cgroups to be throttled", lambda: all(stats("throttled_usec")))
        prometheus.wait_for_scrapes("cgstat")
        eventually(alert_once)
    finally:
        podman("pause", "spinner")

    def check():
        scrape = exporter.scrape()
        seconds = counts_within(scrape, "container_cpu_cfs_throttled_seconds_total", head)
        assert seconds == {head.id: pytest.approx(sum(stats("throttled_usec")) / 1e6)}
        periods = counts_within(scrape, "container_cpu_cfs_throttled_periods_total", head)
        assert periods.keys() == {head.id}
        assert periods[head.id] <= scrape.value("container_cpu_cfs_periods_total", name="spinner")

    eventually(check)


@pytest.mark.parametrize("mode", ["rootful", "rootless"])
def test_a_refused_fork_counts_once(exporter, prometheus, containers, mode):
    container, before = containers[mode], exporter.scrape()
    # The shell gives up at the first refusal.
    forks = "while :; do sleep 86400 >/dev/null 2>&1 & done"
    assert Podman(container.user).status("exec", container.name, "sh", "-c", forks) != 0
    refused = [it.counters("pids.events.local")["max"] for it in subtree(container.cgroup)]
    assert sum(refused) == 1
    family = "cgstat_pids_refused_forks_total"
    assert rises(before, exporter.scrape(), family) == {container.cgroup.id: 1}

    def alert_once():
        matched = alerts(prometheus, "CgroupForksRefused")
        assert [id_ for id_ in matched if container.cgroup.id.startswith(id_)] == [
            container.cgroup.id
        ]

    eventually(alert_once)


def test_a_kill_in_a_pod_under_a_custom_parent_counts_once(exporter, containers):
    member, before = containers["pod-member"], exporter.scrape()
    assert member.cgroup.id.startswith("/custom/")
    assert podman.status("exec", member.name, *HOG.split()) == KILLED
    assert oom_kills(ROOT / "custom") == 1
    assert rises(before, exporter.scrape(), KILLS) == {member.cgroup.id: 1}


def test_the_kills_of_removed_containers_count_once_and_by_name(exporter):
    """systemd removes the cgroup of about one victim in ten before the exporter can read it.

    Such a kill must still count in the slice.
    """
    before, counted = exporter.scrape(), oom_kills(ROOT / "machine.slice")
    names = [f"victim-{number}" for number in range(6)]
    for name in names:
        options = ["--rm", f"--name={name}", OFFLINE, "--memory=32m", "--memory-swap=32m"]
        assert podman.status("run", *options, IMAGE, *HOG.split()) == KILLED
    assert oom_kills(ROOT / "machine.slice") - counted == 6

    def check():
        scrape = exporter.scrape()
        victims = {id_: it for id_, it in heads(scrape).items() if it["workload"] in names}
        caught = rises(before, scrape, KILLS)
        assert len({victims[id_]["workload"] for id_ in caught}) == len(caught) >= 3
        assert caught == rises(before, scrape, "cgstat_exited_oom_kills")
        assert set(caught.values()) == {1}
        assert rises(before, scrape, "cgstat_subtree_oom_kills_total")["/machine.slice"] == 6
        for id_ in caught:
            assert scrape.value("cgstat_exited_memory_limit_bytes", id=id_) == 32 * MIB

    eventually(check)


@pytest.mark.parametrize("which", ["rootful-quadlet", "rootless-quadlet", "rootless"])
def test_a_fatal_kill_counts_and_alerts_once(exporter, prometheus, containers, which):
    container = containers[which]
    head = container.cgroup
    around = ROOT / head.id.split("/")[1]
    prometheus.wait_for(f'{KILLS}{{id="{head.id}"}} == 0')
    before, counted = exporter.scrape(), oom_kills(around)
    container.run_out_of_memory()
    wait_until_gone(head)
    assert oom_kills(around) - counted == 1
    if "quadlet" in which:
        [service] = parent(head).directories()
        until("the service to restart", lambda: list(service.glob("libpod-payload-*")))

    def check():
        scrape = exporter.scrape()
        for family in (KILLS, "cgstat_exited_oom_kills"):
            assert rises(before, scrape, family) == {head.id: 1}, family
        labels = heads(scrape)[head.id]
        assert labels["workload"] == container.name
        assert labels.get("user", "") == (container.user.name if container.user else "")
        assert scrape.value("cgstat_exited_memory_limit_bytes", id=head.id) == 64 * MIB

    def alert_once():
        assert prometheus.query(f'increase({KILLS}{{id="{head.id}"}}[5m]) > 0')
        matched = alerts(prometheus, "CgroupOomKilled")
        related = [id_ for id_ in matched if head.id.startswith(id_) or id_.startswith(head.id)]
        assert related == [head.id]

    eventually(check)
    eventually(alert_once)
