//! Names of containers, pods, units and jobs, and the families that come from outside cgroupfs.

mod bundles;
mod captures;
mod docker;
mod host;
mod host_files;
mod kubernetes;
mod podman;
mod scale;
mod stopped;
mod units;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::{Exporter, Rootfs, Scrape};

const SECRET: &str = "do-not-export-me";
const LAST_SEEN: &str = "container_last_seen";
const RECEIVED: &str = "container_network_receive_bytes_total";
const UNNAMED: &str = "cgstat_exporter_unnamed_containers";
const PARSES: &str = "cgstat_exporter_metadata_parses_total";

fn id(number: u32) -> String {
    format!("{number:064x}")
}

/// An OCI `config.json` with a network namespace of its own.
fn oci_config(annotations: serde_json::Value) -> String {
    let process = json!({"env": [format!("TOKEN={SECRET}")]});
    json!({"process": process, "annotations": annotations, "linux": {"namespaces": [{"type": "network"}]}}).to_string()
}

/// The values of `label` on the samples of `family` that have it, sorted.
fn values_of<'a>(scrape: &'a Scrape, family: &str, label: &str) -> Vec<&'a str> {
    let samples = scrape.select(family, &[]).into_iter();
    let mut values: Vec<_> = samples
        .map(|sample| sample.label(label))
        .filter(|value| !value.is_empty())
        .collect();
    values.sort_unstable();
    values
}

fn names(scrape: &Scrape) -> Vec<&str> {
    values_of(scrape, LAST_SEEN, "name")
}

/// The labels of one cgroup in `family`, but for `id`, as `name=value` with spaces between.
fn labels(scrape: &Scrape, family: &str, cgroup: &str) -> String {
    let samples = scrape.select(family, &[("id", cgroup)]);
    let labels = samples
        .iter()
        .flat_map(|sample| &sample.labels)
        .filter(|(name, _)| *name != "id");
    labels
        .map(|(name, value)| format!("{name}={value}"))
        .collect::<Vec<_>>()
        .join(" ")
}

fn errors(scrape: &Scrape, kind: &str) -> f64 {
    scrape
        .value("cgstat_exporter_errors_total", &[("kind", kind)])
        .unwrap()
}
