//! Workloads: subtrees of cgroups with one head each, on every kind of kernel.

mod after_the_end;
mod bundles;
mod counted_once;
mod guests;
mod heads;
mod kernel;
mod layouts;
mod long_running;
mod peaks;
mod random;
mod selected;
mod slurm;
mod starts;
mod unread_kills;

use crate::support::{Sample, Scrape};
use kernel::{Host, KERNELS, Kernel, NOTIFYING, is_within};
use layouts::{ANNS_MANAGER, SLURM_SCOPE, Workload, id};

const WORKLOAD: &str = "cgstat_workload_info";
const CGROUP_INFO: &str = "cgstat_cgroup_info";
const KILLS: &str = "container_oom_events_total";
const EXITED_KILLS: &str = "cgstat_exited_oom_kills";
const EXITED: &str = "cgstat_exited_time_seconds";

/// The `id` and value of each sample of `family` that is not 0, sorted.
fn counted<'a>(scrape: &'a Scrape, family: &str) -> Vec<(&'a str, f64)> {
    let samples = scrape.select(family, &[]).into_iter();
    let mut counted: Vec<_> = samples
        .filter(|sample| sample.value != 0.0)
        .map(|sample| (sample.label("id"), sample.value))
        .collect();
    counted.sort_by_key(|(id, _)| *id);
    counted
}

/// The `id` of each sample of `family`, sorted.
fn ids<'a>(scrape: &'a Scrape, family: &str) -> Vec<&'a str> {
    let samples = scrape.select(family, &[]).into_iter();
    let mut ids: Vec<_> = samples.map(|sample| sample.label("id")).collect();
    ids.sort_unstable();
    ids
}

/// What `counted` gives if each head has `value` of its number, from 1.
fn on_heads(workloads: &[Workload], value: impl Fn(u64) -> u64) -> Vec<(&str, f64)> {
    let heads = workloads.iter().map(|workload| &*workload.head);
    heads
        .zip((1..).map(|number| value(number) as f64))
        .collect()
}

/// The labels that mark `path` as a head, as `name=value` with spaces between. Empty if it is none.
fn describe(scrape: &Scrape, path: &str) -> String {
    let names = [
        "kind",
        "workload",
        "uid",
        "user",
        "slurm_job",
        "slurm_sluid",
    ];
    let labels = |sample: &Sample| {
        assert_eq!(sample.value, 1.0, "{path}");
        let present = names.iter().filter(|name| !sample.label(name).is_empty());
        present
            .map(|name| format!("{name}={}", sample.label(name)))
            .collect::<Vec<_>>()
    };
    let samples = scrape.select(WORKLOAD, &[("id", path)]).into_iter();
    samples.flat_map(labels).collect::<Vec<_>>().join(" ")
}

/// Two heads of which the first is the second or lies below it.
fn nested_heads(scrape: &Scrape) -> Option<(&str, &str)> {
    let heads = ids(scrape, WORKLOAD);
    heads.iter().enumerate().find_map(|(index, &inner)| {
        let outer = heads[..index]
            .iter()
            .find(|outer| is_within(inner, outer))?;
        Some((inner, *outer))
    })
}
