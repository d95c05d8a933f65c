//! Scrapes of the captured hosts in `tests/fixtures`.

use std::fs;

use super::{Scrape, fixture, once};

/// Families that follow the clock, or file times that a checkout does not keep.
pub const TIMES: [&str; 3] = [
    "container_last_seen",
    "container_creation_time_seconds",
    "container_start_time_seconds",
];

pub fn scrape(capture: &str, flags: &[&str]) -> Scrape {
    let rootfs = format!("--path.rootfs={}", fixture(&format!("{capture}/root")));
    once(&[&[rootfs.as_str()], flags].concat())
}

/// Compares a scrape with the capture's `golden.prom`, which `UPDATE_EXPECTED=1 cargo test` rewrites.
pub fn assert_golden(capture: &str) {
    let flags = [
        "--collector.hugetlb",
        "--collector.memory_numa",
        "--collector.process",
        "--no-collector.filesystem",
    ];
    let is_stable = |line: &&str| {
        !["#", "cgstat_exporter_", "process_"]
            .iter()
            .chain(&TIMES)
            .any(|prefix| line.starts_with(prefix))
    };
    let actual: String = scrape(capture, &flags)
        .text
        .split_inclusive('\n')
        .filter(is_stable)
        .collect();
    let path = fixture(&format!("{capture}/golden.prom"));
    if std::env::var_os("UPDATE_EXPECTED").is_some() {
        fs::write(&path, &actual).unwrap();
    }
    let golden = fs::read_to_string(&path).unwrap();
    let difference = actual
        .lines()
        .zip(golden.lines())
        .find(|(actual, golden)| actual != golden);
    assert!(
        actual == golden,
        "{capture} differs from its golden scrape, first at {difference:?}"
    );
}
