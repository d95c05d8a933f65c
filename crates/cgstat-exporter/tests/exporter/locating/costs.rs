//! No search is paid for on each scrape.

use std::fs;

use super::*;
use crate::support::Exporter;

fn bytes_read(exporter: &Exporter) -> u64 {
    let io = fs::read_to_string(format!("/proc/{}/io", exporter.pid())).unwrap();
    let count = io.lines().find_map(|line| line.strip_prefix("rchar: "));
    count.unwrap().parse().unwrap()
}

/// How many times the files were read in 40 scrapes. Together they are far larger than all others.
fn readings(host: &Machine, files: &[String]) -> u64 {
    let each = 15_000.max(900_000 / files.len());
    for file in files {
        host.write(file, "#".repeat(each));
    }
    let exporter = host.start(&[]);
    let before = bytes_read(&exporter);
    assert!(before as usize >= each * files.len(), "never read");
    for _ in 0..40 {
        exporter.scrape();
    }
    (bytes_read(&exporter) - before) / (each * files.len()) as u64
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
