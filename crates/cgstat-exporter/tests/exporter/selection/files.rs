//! What is not exported is not read.

use std::process::Command;

use super::*;
use crate::support::{Opens, Rootfs, fixture};

/// A copy of a capture, which no other test opens.
fn copy_of(capture: &str) -> Rootfs {
    let host = Rootfs::without_cgroups(tempfile::tempdir().unwrap());
    let mut copy = Command::new("cp");
    copy.arg("-RT").arg(fixture(&format!("{capture}/root")));
    assert!(copy.arg(host.path("/")).status().unwrap().success());
    host
}

/// Takes families without `container_`, and the files of the cgroups below `top` that they open.
fn assert_opened(capture: &str, tops: &[&str], cases: &[(&str, &str)]) {
    let host = copy_of(capture);
    let opens = Vec::from_iter(tops.iter().map(|it| Opens::below(&host.path(it))));
    let opened = |&(families, _): &(&str, &str)| {
        let flag = match families {
            "lean" => LEAN.into(),
            _ => include(&format!("*_{families}")),
        };
        let more = if families == "lean" {
            &[][..]
        } else {
            &MORE_COLLECTORS
        };
        host.once(&[more, &[&flag]].concat());
        let names = opens.iter().map(Opens::take_names);
        let names: Vec<_> = names.filter(|it| !it.is_empty()).collect();
        format!("{families}: {}", names.join(" "))
    };
    let expected = cases
        .iter()
        .map(|(families, files)| format!("{families}: {files}"));
    assert_eq!(
        Vec::from_iter(cases.iter().map(opened)),
        Vec::from_iter(expected)
    );
}

#[test]
fn on_v2_a_family_opens_only_its_own_files() {
    let cases = [
        ("last_seen", ""),
        ("cpu_usage_seconds_total", "cpu.stat"),
        ("cpu_cfs_*", "cpu.max cpu.stat"),
        ("memory_usage_bytes", "memory.current"),
        ("memory_working_set_bytes", "memory.current memory.stat"),
        ("memory_rss", "memory.stat"),
        ("memory_swap", "memory.swap.current"),
        ("memory_max_usage_bytes", "memory.peak"),
        ("memory_failcnt", "memory.events"),
        ("oom_events_total", "memory.events memory.events.local"),
        ("fs_reads_total", "io.stat"),
        ("pressure_cpu_*", "cpu.pressure"),
        ("pressure_memory_*", "memory.pressure"),
        ("pressure_io_*", "io.pressure"),
        ("threads", "pids.current"),
        ("threads_max", "pids.max"),
        ("refused_forks_total", "pids.events pids.events.local"),
        ("processes", "cgroup.procs"),
        ("spec_cpu_quota", "cpu.max"),
        ("spec_cpu_shares", "cpu.weight"),
        ("spec_memory_limit_bytes", "memory.max"),
        ("spec_memory_swap_limit_bytes", "memory.swap.max"),
        ("spec_memory_reservation_limit_bytes", "memory.min"),
        ("memory_high_bytes", "memory.high"),
        ("memory_low_bytes", "memory.low"),
        ("hugetlb_failcnt", "hugetlb.1GB.events hugetlb.2MB.events"),
        (
            "lean",
            "cpu.max cpu.stat io.stat memory.current memory.events memory.max memory.stat memory.swap.current",
        ),
    ];
    assert_opened("v2-linux-6.12", &["/sys/fs/cgroup/demo"], &cases);
}

#[test]
fn on_v1_a_family_opens_only_its_own_files() {
    let cases = [
        ("last_seen", ""),
        ("cpu_usage_seconds_total", "cpuacct.usage"),
        ("cpu_user_seconds_total", "cpuacct.stat"),
        ("memory_usage_bytes", "memory.usage_in_bytes"),
        ("memory_rss", "memory.stat memory.use_hierarchy"),
        ("memory_swap", "memory.stat memory.use_hierarchy"),
        ("memory_kernel_usage", "memory.kmem.usage_in_bytes"),
        ("memory_failcnt", "memory.failcnt"),
        ("oom_events_total", "memory.oom_control"),
        ("fs_reads_total", "blkio.throttle.io_serviced_recursive"),
        (
            "fs_reads_bytes_total",
            "blkio.throttle.io_service_bytes_recursive",
        ),
        ("pressure_io_*", "io.pressure"),
        ("spec_memory_limit_bytes", "memory.limit_in_bytes"),
    ];
    let mounts = ["cpu,cpuacct", "memory", "blkio", "pids", "unified"];
    let tops = mounts.map(|it| format!("/sys/fs/cgroup/{it}/demo"));
    assert_opened(
        "hybrid-linux-6.1",
        &tops.each_ref().map(String::as_str),
        &cases,
    );
}

#[test]
fn a_process_is_looked_at_only_for_the_families_that_need_it() {
    let host = copy_of("lxc");
    let opens = Opens::below(&host.path("/proc"));
    let opened = |family| {
        host.once(&["--collector.process", &include(family)]);
        let mut files = opens.take();
        // This one is opened to see whether procfs hides processes.
        files.remove(&host.path("/proc/1/net/dev"));
        ["net/dev", "limits", "meminfo"].map(|name| files.iter().any(|it| it.ends_with(name)))
    };
    assert_eq!(opened("container_processes"), [false; 3]);
    assert_eq!(opened("container_network_*"), [true, false, false]);
    assert_eq!(opened("container_ulimits_soft"), [false, true, false]);
    assert_eq!(opened("machine_memory_bytes"), [false, false, true]);
}

#[test]
fn threads_run_only_for_the_families_that_need_them() {
    let host = copy_of("docker-v2");
    let threads = |family| {
        let exporter = host.start(&["--collector.peaks", &include(family)]);
        exporter.scrape();
        let names = exporter.thread_names();
        ["exits", "peaks", "disk", "records"].map(|it| names.iter().any(|name| name == it))
    };
    assert_eq!(threads("*"), [true; 4]);
    assert_eq!(threads("container_memory_*"), [false; 4]);
    assert_eq!(
        threads("container_oom_events_total"),
        [true, false, false, false]
    );
    assert_eq!(threads("container_fs_inodes_free"), [false; 4]);
}

#[test]
fn nothing_is_opened_of_a_container_that_is_left_out() {
    for (capture, name) in [
        ("docker-v2", "web"),
        ("podman-v2", "web"),
        ("cri-v2", "shop/web-0/web"),
    ] {
        let host = copy_of(capture);
        let full = host.once(&[]);
        let heads = full.select("cgstat_workload_info", &[("workload", name)]);
        let cgroup = host.path(&format!("/sys/fs/cgroup{}", heads[0].label("id")));
        let opens = Opens::below(&cgroup);
        host.once(&[&MORE_COLLECTORS[..], &["--containers.exclude", name]].concat());
        assert_eq!(opens.take_names(), "", "{capture}");
        host.once(&["--containers.include", name]);
        assert!(opens.take_names().contains("memory.stat"), "{capture}");
    }
}
