//! Names of containers, pods, units and jobs, and the families that come from outside cgroupfs.

mod captures;
mod docker;
mod host;
mod kubernetes;
mod podman;
mod units;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use tempfile::TempDir;

use crate::support::{Exporter, Scrape, once};

const SECRET: &str = "do-not-export-me";
const LAST_SEEN: &str = "container_last_seen";
const RECEIVED: &str = "container_network_receive_bytes_total";
const UNNAMED: &str = "cgstat_exporter_unnamed_containers";
const PARSES: &str = "cgstat_exporter_metadata_parses_total";

fn id(number: u32) -> String {
    format!("{number:064x}")
}

/// The files of a made-up host with cgroup v2.
struct Rootfs(TempDir);

impl Rootfs {
    fn new() -> Self {
        let rootfs = Self(TempDir::new().unwrap());
        rootfs.cgroup("/");
        rootfs
    }

    fn path(&self, on_host: &str) -> PathBuf {
        self.0.path().join(on_host.trim_start_matches('/'))
    }

    /// Replaces the file in one step, as the runtimes do.
    fn write(&self, on_host: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let (path, temporary) = (self.path(on_host), self.path("temporary"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&temporary, contents).unwrap();
        fs::rename(temporary, &path).unwrap();
        path
    }

    /// Adds the cgroup and its ancestors, and returns its `id`.
    fn cgroup(&self, path: &str) -> String {
        for cgroup in Path::new(path).ancestors() {
            let folder = format!("/sys/fs/cgroup{}", cgroup.display());
            self.write(&format!("{folder}/cgroup.controllers"), "memory\n");
            self.write(&format!("{folder}/memory.current"), "4096\n");
        }
        path.into()
    }

    fn remove_cgroup(&self, path: &str) {
        fs::remove_dir_all(self.path(&format!("/sys/fs/cgroup{path}"))).unwrap();
    }

    /// A process whose `eth0` has received as many bytes as its PID says.
    fn process(&self, pid: u32, cgroup: &str) {
        self.write(&format!("/proc/{pid}/cgroup"), format!("0::{cgroup}\n"));
        let counters = format!("{pid} 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16");
        self.write(
            &format!("/proc/{pid}/net/dev"),
            format!("head\nhead\n    lo: {counters}\n  eth0: {counters}\n"),
        );
    }

    fn flag(&self) -> String {
        format!("--path.rootfs={}", self.0.path().display())
    }

    fn start(&self, flags: &[&str]) -> Exporter {
        Exporter::start(&[&[self.flag().as_str()], flags].concat())
    }

    fn once(&self, flags: &[&str]) -> Scrape {
        once(&[&[self.flag().as_str()], flags].concat())
    }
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
