//! Fewer series: families by glob, the lean preset, and containers by name and label.

mod containers;
mod families;
mod files;
mod lean;
mod views;

use std::collections::BTreeSet;

use crate::support::{Scrape, capture};

const LEAN: &str = "--metrics.preset=lean";
const CAPTURES: [&str; 8] = [
    "v2-linux-6.12",
    "hybrid-linux-6.1",
    "docker-v2",
    "podman-v2",
    "cri-v2",
    "podman-systemd",
    "slurm",
    "lxc",
];
/// Those that are off by default, and that a single scrape can fill.
const MORE_COLLECTORS: [&str; 3] = [
    "--collector.process",
    "--collector.hugetlb",
    "--collector.memory_numa",
];

fn families(scrape: &Scrape) -> BTreeSet<&str> {
    scrape.of_host().map(|it| it.name.as_str()).collect()
}

fn include(family: &str) -> String {
    format!("--metrics.include={family}")
}
