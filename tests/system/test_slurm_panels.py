"""The dashboard's row on Slurm, in a real Prometheus that scrapes a captured node."""

import time

import pytest
from harness.dashboard import PANELS, SLURM_ROW
from harness.exporter import FIXTURES, Exporter
from harness.prometheus import Prometheus, job

TITLES = ("Running jobs", "CPUs held", "CPU efficiency", "Memory efficiency")


@pytest.mark.parametrize("capture", ["slurm", "slurm-26"])
def test_the_panels_agree_with_slurm_and_the_kernel(capture):
    assert tuple(title for title, panel in PANELS.items() if panel.row == SLURM_ROW) == TITLES
    root = FIXTURES / capture / "root"
    with (
        Exporter("--path.rootfs", root) as exporter,
        Prometheus(job("cgstat", exporter.port)) as server,
    ):
        starts = exporter.scrape().by("id", "container_start_time_seconds")
        before = time.time()
        server.wait_for_scrapes("cgstat", 1)
        running, held, cpu, memory = (dict(PANELS[title].lines(server)) for title in TITLES)
        after = time.time()

    assert (running, held) == ({"alice": 1, "bob": 2}, {"alice": 2, "bob": 2})
    jobs = (FIXTURES / capture / "workloads.tsv").read_text().splitlines()
    assert len(cpu) == len(memory) == len(jobs)
    for id_, number, user, _, cpus in (line.split("\t") for line in jobs):
        folder, legend = root / f"sys/fs/cgroup{id_}", f"{number} of {user}"
        peak, limit = (int((folder / f"memory.{name}").read_text()) for name in ("peak", "max"))
        assert memory[legend] == pytest.approx(peak / limit)
        used = int((folder / "cpu.stat").read_text().split()[1]) / 1e6
        most, least = (used / int(cpus) / (now - starts[id_]) for now in (before - 1, after + 1))
        assert 0 < least <= cpu[legend] <= most
