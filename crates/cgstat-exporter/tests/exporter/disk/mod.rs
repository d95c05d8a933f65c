//! Sizes of writable layers, logs and volumes.

mod docker;
mod mounts;
mod podman;
mod snapshots;

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Exporter, Rootfs, Scrape, eventually};

const USAGE: &str = "container_fs_usage_bytes";
const LOGS: &str = "cgstat_container_log_bytes";
const AGE: &str = "cgstat_container_disk_age_seconds";
const VOLUME: &str = "cgstat_volume_usage_bytes";
const MOUNTS: &str = "cgstat_container_volume_info";
/// Measures everything again each second.
const OFTEN: &str = "--disk.cpu-percent=10";
const DOCKER: &str = "/var/lib/docker";

fn id(number: u32) -> String {
    format!("{number:064x}")
}

/// The first scrape in which `family` has each of the `values` of `label`, and no other.
fn scrape_with(exporter: &Exporter, family: &str, label: &str, values: &[&str]) -> Scrape {
    let mut scrape = exporter.scrape();
    eventually(&format!("{family} has {values:?}"), || {
        scrape = exporter.scrape();
        let samples = scrape.select(family, &[]).into_iter();
        let mut found: Vec<_> = samples.map(|it| it.label(label)).collect();
        found.sort_unstable();
        found == values
    });
    scrape
}

fn wait_for(exporter: &Exporter, family: &str, label: (&str, &str), value: Option<f64>) {
    eventually(&format!("{family} of {label:?} is {value:?}"), || {
        exporter.scrape().value(family, &[label]) == value
    });
}

impl Rootfs {
    fn fill(&self, path: &str, bytes: usize) {
        self.write(path, vec![1; bytes]);
    }

    /// The space that these paths take together.
    fn du(&self, paths: &[&str]) -> Option<f64> {
        let paths = paths.iter().map(|path| self.path(path));
        let output = Command::new("du").args(["-scxB1"]).args(paths).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{output:?}");
        let text = String::from_utf8(output.stdout).unwrap();
        text.lines().last()?.split('\t').next()?.parse().ok()
    }

    /// Writes the record of a Docker container whose PID is its number, and returns its folder.
    fn docker_record(&self, number: u32, name: &str, is_running: bool, more: Value) -> String {
        let mut record = json!({
            "Name": format!("/{name}"),
            "Driver": "overlay2",
            "Config": {"Image": "shop:1"},
            "State": {
                "Running": is_running,
                "Pid": number * u32::from(is_running),
                "ExitCode": 0,
                "StartedAt": "2026-01-01T00:00:00Z",
            },
        });
        (record.as_object_mut().unwrap()).extend(more.as_object().unwrap().clone());
        let folder = format!("{DOCKER}/containers/{}", id(number));
        self.write(&format!("{folder}/config.v2.json"), record.to_string());
        if is_running {
            self.process(number, &self.cgroup(&format!("/docker/{}", id(number))));
        }
        folder
    }

    /// Gives that container a layer of `overlay2` with one file, and returns the layer.
    fn overlay2(&self, number: u32, bytes: usize) -> String {
        let record = format!("{DOCKER}/image/overlay2/layerdb/mounts/{}", id(number));
        self.write(&format!("{record}/mount-id"), format!("layer{number}"));
        let layer = format!("{DOCKER}/overlay2/layer{number}/diff");
        self.fill(&format!("{layer}/file"), bytes);
        layer
    }
}
