"""Figures that v1 and hybrid hosts keep in one of several places."""

import subprocess
from pathlib import Path

import pytest
from harness.cgroups import BUSYBOX, MIB, SYSFS


@pytest.fixture
def disks():
    """Two disks without storage. Only the first is scheduled by BFQ."""
    subprocess.run(["modprobe", "bfq"], check=True)
    subprocess.run(["modprobe", "null_blk", "nr_devices=2"], check=True)
    schedulers = {"nullb0": "bfq", "nullb1": "none"}
    for name, scheduler in schedulers.items():
        Path("/sys/block", name, "queue/scheduler").write_text(scheduler)
    yield list(schedulers)
    subprocess.run(["modprobe", "--remove", "null_blk"], check=True)


@pytest.mark.modes("v1", "hybrid")
def test_a_disk_under_bfq_does_not_hide_another(disks, start, top):
    group = (top / "a").create()
    # The throttling policy counts a cgroup's I/O on a disk only if it has a rule for that disk.
    number = Path("/sys/block", disks[1], "dev").read_text().strip()
    group.file("blkio.throttle.read_bps_device").write_text(f"{number} {1024 * MIB}")
    reads = {f"/dev/{disks[0]}": 3, f"/dev/{disks[1]}": 5}
    for device, count in reads.items():
        read = f"/usr/bin/dd if={device} of=/dev/null bs=4096 count={count} iflag=direct"
        assert group.start(read).wait() == 0
    assert number not in group.file("blkio.bfq.io_serviced_recursive").read_text()

    scrape = start().scrape()
    for device, count in reads.items():
        disk = {"id": group.id, "device": device}
        assert scrape.value("container_fs_reads_total", **disk) == count
        assert scrape.value("container_fs_reads_bytes_total", **disk) == count * 4096
    assert scrape.errors() == {}


@pytest.mark.modes("hybrid")
def test_a_service_without_cpu_accounting_has_cpu_time(exporter):
    unified, memory = (SYSFS / mount / "test/mail.service" for mount in ("unified", "memory"))
    for directory in (unified, memory):
        directory.mkdir()
    script = f"echo $$ >{unified}/cgroup.procs; exec {BUSYBOX} seq 10000 >/dev/null"
    subprocess.run([BUSYBOX, "sh", "-ec", script], check=True)

    def used():
        return int((unified / "cpu.stat").read_text().split()[1]) / 1e6

    before = used()
    found = exporter.scrape().value("container_cpu_usage_seconds_total", id="/test/mail.service")
    assert 0 < before <= found <= used()
