"""The part of `instructions --peaks` that runs in the guest."""

import subprocess
import sys

from count import measure
from harness.exporter import REPOSITORY

FAMILIES = ["cgstat_memory_unreclaimable_peak_bytes", "cgstat_cpu_peak_cores"]


def main(cgroups: int, scrapes: int) -> None:
    subprocess.run([REPOSITORY / "tests/guest/populate", "busy", str(cgroups)], check=True)
    plain, _ = measure(cgroups, scrapes)
    sampling, last = measure(cgroups, scrapes, "--collector.peaks")
    workloads = len(last.samples("cgstat_workload_info"))
    # A sampler that left work undone would look cheap.
    found = [len(last.samples(family)) for family in FAMILIES]
    if found != [workloads] * len(FAMILIES) or last.degraded():
        sys.exit(f"{found} of {workloads} workloads have peaks; degraded: {last.degraded()}")
    print(
        f"{plain / 1e6:.2f} M instructions every 15 s without peaks, {sampling / 1e6:.2f} M with:",
        f"{(sampling - plain) / workloads:,.0f} for each of {workloads} workloads",
    )


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
