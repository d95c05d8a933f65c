//! The status page, `--top` and the warnings, when flags leave things out.

use super::*;
use crate::support::{Rootfs, command, fixture};

fn top(flags: &[&str]) -> String {
    let rootfs = format!("--path.rootfs={}", fixture("docker-v2/root"));
    let output = command(flags).args([&rootfs, "--top"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    Vec::from_iter(String::from_utf8(output.stdout).unwrap().split_whitespace()).join(" ")
}

#[test]
fn both_views_say_what_was_not_checked() {
    let rootfs = format!("--path.rootfs={}", fixture("docker-v2/root"));
    let flags = [LEAN, "--containers.exclude=sidecar"];
    let page = crate::support::Exporter::start(&[&rootfs, flags[0], flags[1]])
        .get("/")
        .text();
    assert!(page.contains("(25 of their "), "{page}");
    for view in [page, top(&flags)] {
        let (_, unchecked) = view.split_once("Not checked: ").unwrap();
        let (unchecked, _) = unchecked.split_once('.').unwrap();
        assert_eq!(
            unchecked,
            "cgroups that are no workloads, the containers that flags leave out, \
            kills in cgroups that went before they were read, exits and restarts, health, \
            memory limits, starvation and stalls (no pressure is read), refused forks, \
            full disks, sizes of containers, short spikes (no peaks are sampled)"
        );
        assert!(!view.contains("sidecar"), "{view}");
    }
}

#[test]
fn nothing_is_missing_that_flags_leave_out() {
    // It has no controllers and no pressure.
    let host = Rootfs::new();
    host.write("/sys/fs/cgroup/cgroup.controllers", "\n");
    host.write("/proc/cmdline", "psi=0\n");
    let missing = |families| {
        let (_, log) = host.once_with_log(&[&include(families)]);
        let figures = [
            "memory use",
            "throttling",
            "block I/O",
            "thread counts",
            "pressure is",
        ];
        figures.map(|it| log.contains(it))
    };
    assert_eq!(missing("*"), [true; 5]);
    assert_eq!(
        missing("container_cpu_usage_*,container_last_seen"),
        [false; 5]
    );
    assert_eq!(
        missing("container_cpu_cfs_*,*_io_stalled_*"),
        [false, true, false, false, true]
    );
}
