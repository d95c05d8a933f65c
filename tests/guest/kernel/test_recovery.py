"""After a passing fault the exporter returns by itself to what it was, and says so."""

import os
import subprocess
import time

import pytest
from harness.cgroups import BUSYBOX, MIB, MODE, SYSFS, linger
from harness.exporter import PATIENT
from harness.faults import FEW_DESCRIPTORS, few_descriptors
from harness.inotify import ACCESS, MODIFY, SHORT_QUEUE, Inotify, inotify_limit, overflow
from harness.server import get
from harness.wait import eventually, until

HELD = "cgstat_exporter_held_files"
MEMORY_LIMIT = "container_spec_memory_limit_bytes"
ONE_EPISODE = ["degraded", "recovered"]


def assert_catches_a_kill(exporter, parent):
    """No scrape falls between the kill and the removal of its cgroup."""
    victim = (parent / "victim").create()
    victim.limit_memory(2 * MIB)
    victim.run_out_of_memory()
    linger()
    victim.remove()
    assert exporter.scrape("cgstat_exited_").value("cgstat_exited_oom_kills", id=victim.id) == 1


@pytest.mark.modes("v2", "hybrid")
def test_an_overflow_ends_although_there_are_more_watches_than_the_queue_has_room(start, top):
    groups = [(top / f"c{index}").create() for index in range(SHORT_QUEUE + 10)]
    with inotify_limit("max_queued_events", SHORT_QUEUE):
        exporter = start()
        exporter.own_metrics()
        watches = exporter.handles().watches
        with overflow(exporter, top):
            groups[0].limit_memory(16 * MIB)
        assert exporter.scrape(MEMORY_LIMIT).value(MEMORY_LIMIT, id=groups[0].id) == 16 * MIB
        until("the exporter to rest", exporter.is_idle)
    errors = exporter.own_metrics().errors()
    assert set(errors) == {"watch"}
    assert_catches_a_kill(exporter, top)
    scrape = exporter.own_metrics()
    assert (scrape.errors(), scrape.degraded()) == (errors, set())
    assert exporter.handles().watches == watches


@pytest.mark.modes("v2")
def test_a_container_that_streams_a_file_at_its_limit_costs_nothing(start, top):
    pod = (top / "pod").create(parent=True)
    streamer, bystander = (pod / "db").create(), (top / "bystander").create()
    streamer.limit_memory(4 * MIB)
    with open("/disk/sparse", "wb") as file:
        file.truncate(1024 * MIB)
    with inotify_limit("max_queued_events", SHORT_QUEUE):
        exporter = start()
        exporter.own_metrics()
    # A short queue has to be emptied more often, so the cost is judged with the usual one.
    usual = start()
    usual.own_metrics()

    with Inotify() as mirror, Inotify() as reads:
        for group in (top, pod, streamer):
            mirror.watch(group.directories()[0], MODIFY)
        reads.watch(bystander.file("memory.max"), ACCESS)
        # The kernel notifies only of files whose inodes are in memory.
        held = [os.open(it.file("memory.events"), os.O_RDONLY) for it in (top, pod, streamer)]
        events = bytearray()

        def has_filled_the_queue():
            events.extend(mirror.drain())
            return events.count(b"memory.events") > 2 * SHORT_QUEUE

        began, used = time.monotonic(), usual.cpu_seconds()
        streamer.start(f"while {BUSYBOX} dd if=/disk/sparse of=/dev/null bs=64k; do :; done")
        until("notifications of memory.events", has_filled_the_queue)
        share = (usual.cpu_seconds() - used) / (time.monotonic() - began)
        for descriptor in held:
            os.close(descriptor)

        assert exporter.own_metrics().errors() == {}
        assert not reads.drain(), "a limit that had not changed was read again"
    assert share < 0.05
    assert streamer.oom_kills() == 0


def test_held_files_return_after_a_shortage_of_descriptors(start, top):
    for index in range(20):
        (top / f"c{index}").create()
    exporter = start()
    before = exporter.own_metrics()
    with few_descriptors(exporter):
        late = (top / "late").create()
        until("a scrape to succeed", lambda: get(exporter.port, "/metrics", PATIENT).status == 200)
        late.remove()
        short = exporter.own_metrics()
    assert short.value(HELD) < FEW_DESCRIPTORS < before.value(HELD)

    until("held files to return", lambda: exporter.own_metrics().value(HELD) == before.value(HELD))
    assert "descriptors" in short.degraded()
    until("the episode to end", lambda: not exporter.own_metrics().degraded())
    until("the log to say so", lambda: exporter.episodes("descriptors") == ONE_EPISODE)


def test_the_mount_goes_and_comes_back(start, top, tmp_path):
    def beside_the_exporter(*command):
        enter = ["nsenter", "--mount", f"--target={exporter.process.pid}"]
        subprocess.run([*enter, *command], check=True)

    def status(path):
        return get(exporter.port, path, PATIENT).status

    kept, removed = (top / "kept").create(), (top / "removed").create()
    exporter = start(wrapper=["unshare", "--mount", "--propagation=private"])
    exporter.own_metrics()
    watches = exporter.handles().watches
    beside_the_exporter("mount", "--rbind", SYSFS, tmp_path)
    beside_the_exporter("umount", "--lazy", SYSFS)
    assert [status("/metrics") for _ in range(3)] == [503] * 3
    assert status("/healthz") == 503

    removed.remove()
    made = (top / "made").create(parent=True)
    kept.limit_memory(16 * MIB)
    beside_the_exporter("mount", "--rbind", tmp_path, SYSFS)
    until("/healthz to recover with no scrape", lambda: status("/healthz") == 200)
    scrape = exporter.scrape()
    assert set(scrape.cgroups(top.id)) == {kept.id, made.id}
    assert scrape.value(MEMORY_LIMIT, id=kept.id) == 16 * MIB

    def has_recovered():
        assert exporter.own_metrics().degraded() == set()
        assert exporter.episodes("collection") == ONE_EPISODE
        assert exporter.handles().watches == watches

    eventually(has_recovered)
    until("the exporter to rest", exporter.is_idle)
    if MODE != "v1":
        assert_catches_a_kill(exporter, made)
