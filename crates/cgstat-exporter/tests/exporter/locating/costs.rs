//! No search is paid for on each scrape.

use super::*;
use crate::support::eventually;

/// How many times the files were read in 40 scrapes. Together they are far larger than all others.
fn readings(host: &Machine, files: &[String]) -> usize {
    let each = 15_000.max(900_000 / files.len());
    for file in files {
        host.write(file, "#".repeat(each));
    }
    let exporter = host.start(&[]);
    let before = exporter.bytes_read();
    assert!(before >= each * files.len(), "never read");
    for _ in 0..40 {
        exporter.scrape();
    }
    (exporter.bytes_read() - before) / (each * files.len())
}

#[test]
fn processes_are_searched_seldom_for_an_unnamed_container_and_once_without() {
    let host = Machine::new();
    let files: Vec<_> = (100..200).map(|pid| format!("/proc/{pid}/comm")).collect();
    host.docker("/var/lib/docker", 10, "web");
    assert_eq!(readings(&host, &files), 0);
    host.scope("/system.slice", "docker", 20);
    // The pause doubles from a second, so more would take two minutes.
    assert!(readings(&host, &files) <= 6);
}

#[test]
fn only_a_few_of_the_same_containers_are_traced_again() {
    const TABLE_BYTES: usize = 500_000;
    let host = Machine::new();
    let start = |pid| {
        host.process(pid, &host.scope("/system.slice", "docker", pid));
        host.write(&format!("/proc/{pid}/mountinfo"), "#".repeat(TABLE_BYTES));
    };
    (100..116).for_each(start);
    let exporter = host.start(&[]);
    exporter.scrape();
    assert_eq!(exporter.bytes_read() / TABLE_BYTES, 16);
    let next_trace = || {
        let mut tables = 0;
        eventually("the next trace", || {
            let before = exporter.bytes_read();
            exporter.scrape();
            tables = (exporter.bytes_read() - before) / TABLE_BYTES;
            tables > 0
        });
        tables
    };
    assert_eq!(next_trace(), 4);
    // New containers are no reason to trace the old ones again.
    (116..122).for_each(start);
    assert_eq!(next_trace(), 6);
}

#[test]
fn settings_are_not_read_again_for_a_runtime_that_the_host_lacks() {
    for file in [
        "/etc/containers/storage.conf",
        "/etc/containerd/config.toml",
    ] {
        let host = Machine::new();
        host.scope("/system.slice", "nerdctl", 10);
        host.scope("/system.slice", "libpod", 20);
        assert!(readings(&host, &[file.into()]) < 30, "{file}");
        host.remove_cgroup("/system.slice");
        assert_eq!(readings(&host, &[file.into()]), 0, "{file}");
    }
}

#[test]
fn the_first_store_of_a_host_is_found_at_the_next_scrape() {
    let host = Machine::new();
    let exporter = host.start(&[]);
    host.in_docker("/var/lib/docker", 10, "job", false);
    assert_eq!(stopped(&exporter.scrape()), ["job"]);
}
