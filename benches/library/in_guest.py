"""The part of `run --guest` that runs in the guest, where a nanosecond is an instruction."""

import os
import subprocess
import sys
from pathlib import Path

from harness.cgroups import MIB, ROOT

AS_CONTAINER = str(Path(__file__).with_name("as-container"))
JOB = (
    "/usr/bin/dd if=/dev/zero of=/disk/a bs=1M count=8 conv=fsync; "
    "/usr/bin/dd if=/disk/a of=/dev/null bs=1M count=4 iflag=direct"
)


def main(program: str, wanted: str) -> None:
    app = (ROOT / "app").create()
    app.limit_memory(1024 * MIB)
    # v1 counts a device's I/O only under a throttle rule.
    disk = Path("/sys/block/vda/dev").read_text().strip()
    app.configure(
        {"cpu.max": 150000},
        {"cpu.cfs_quota_us": 150000, "blkio.throttle.read_bps_device": f"{disk} {1 << 40}"},
    )
    app.start(JOB).wait()

    def run(title: str, cgroup: str, *command: str) -> None:
        print(f"\n== {title}", flush=True)
        settings = {"CGSTAT_BENCH_CGROUP": cgroup, "CGSTAT_BENCH_ROUNDS": "9"}
        subprocess.run([*app.wrapper(), *command], env=os.environ | settings, check=True)

    run("On the host", app.id, program, wanted)
    run(
        "In a container",
        "/",
        "/usr/bin/unshare",
        "--cgroup",
        AS_CONTAINER,
        app.id,
        program,
        "budget",
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
