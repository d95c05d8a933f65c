"""Real LXC and systemd-nspawn. The tests run in order, and the last stops the guests."""

import signal
import subprocess
import time

import pytest
from harness.guests import MEMORY_LIMIT, start_lxc, start_nspawn
from harness.wait import eventually
from harness.workloads import HOG, counts_within, heads, oom_kills, process_counts, rises, subtree


@pytest.fixture(scope="module")
def started():
    began = time.time()
    guests = {"lxc": start_lxc("db-1"), "nspawn": start_nspawn("box-1")}
    return guests, began, time.time()


@pytest.fixture(params=["lxc", "nspawn"])
def guest(request, started):
    return started[0][request.param]


def test_a_guest_is_one_workload(exporter, guest):
    found = heads(exporter.scrape())
    named = [(id_, it["kind"]) for id_, it in found.items() if it["workload"] == guest.name]
    assert named == [(guest.cgroup.id, guest.kind)]


def test_the_units_inside_nspawn_are_not_the_hosts(exporter, started):
    guest = started[0]["nspawn"]
    inner = {cgroup.id for cgroup in subtree(guest.cgroup)[1:]}
    assert {guest.inside.id, f"{guest.cgroup.id}/payload/init.scope"} < inner
    scrape = exporter.scrape()
    assert inner <= scrape.cgroups().keys()
    assert not inner & scrape.by("id", "cgstat_cgroup_info").keys()
    services = {it["workload"] for it in heads(scrape).values() if it["kind"] == "service"}
    assert services == {"dbus.service"}


def test_processes_are_the_guests(exporter, guest):
    def check():
        scrape = exporter.scrape()
        for family, count in process_counts(guest.cgroup).items():
            expected = {guest.cgroup.id: count} if count else {}
            assert counts_within(scrape, family, guest.cgroup) == expected, family

    eventually(check)


def test_traffic_is_what_the_host_end_of_the_link_saw(exporter, guest):
    guest.ping_host()
    before, scrape, after = guest.traffic(), exporter.scrape(), guest.traffic()
    assert before["container_network_transmit_bytes_total"] > 50000
    for family in before:
        assert counts_within(scrape, family, guest.cgroup).keys() == {guest.cgroup.id}, family
        [sample] = scrape.samples(family, id=guest.cgroup.id)
        assert sample.labels["interface"] == guest.interface
        assert before[family] <= sample.value <= after[family], family


def test_an_oom_kill_counts_once(exporter, guest):
    before = exporter.scrape()
    if guest.kind == "lxc":
        attach = ["lxc-attach", f"--name={guest.name}", "--", "/bin/busybox", *HOG.split()]
        assert subprocess.call(attach) == 128 + signal.SIGKILL
    else:
        guest.inside.run_out_of_memory()
    assert oom_kills(guest.cgroup) == 1
    assert rises(before, exporter.scrape(), "container_oom_events_total") == {guest.cgroup.id: 1}


def test_a_stopped_guest_has_one_exit_with_its_limit(exporter, guest, started):
    _, earliest, latest = started
    id_, kills = guest.cgroup.id, oom_kills(guest.cgroup)
    used = guest.cgroup.counters("cpu.stat")["usage_usec"] / 1e6
    peak = int(guest.cgroup.file("memory.peak").read_text())
    guest.stop()

    def check():
        scrape = exporter.scrape()
        assert counts_within(scrape, "cgstat_exited_time_seconds", guest.cgroup).keys() == {id_}
        assert heads(scrape)[id_].items() >= {"kind": guest.kind, "workload": guest.name}.items()
        assert scrape.value("cgstat_exited_memory_limit_bytes", id=id_) == MEMORY_LIMIT
        assert scrape.value("cgstat_exited_memory_peak_bytes", id=id_) >= peak
        assert scrape.value("cgstat_exited_cpu_usage_seconds", id=id_) >= used
        assert earliest - 1 <= scrape.value("cgstat_exited_start_time_seconds", id=id_) <= latest
        assert scrape.value("cgstat_exited_oom_kills", id=id_) == kills
        lasting = counts_within(scrape, "container_oom_events_total", guest.cgroup)
        assert lasting == ({id_: kills} if kills else {})

    eventually(check)
