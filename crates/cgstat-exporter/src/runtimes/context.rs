//! What every runtime reads its files with.

use std::cell::Cell;
use std::fmt::Arguments;
use std::path::PathBuf;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::api::Endpoint;
use super::filter::ContainerFilter;
use super::json::Pairs;
use crate::host::{Fault, Fingerprint, Host, HostDir};
use crate::model::{ContainerLabels, Needs};
use crate::telemetry::Telemetry;

pub const DEFAULT_MAX_STOPPED: usize = 1000;
/// For all the labels of one container.
const MAX_LABEL_BYTES: usize = 32 << 10;
/// What a label takes in a scrape beside its key and value.
const LABEL_OVERHEAD_BYTES: usize = 20;

#[derive(Clone, Debug)]
pub struct Options {
    /// Each root is a path on the host; `None` tries the usual places.
    pub docker_root: Option<PathBuf>,
    /// Tried after the usual places.
    pub docker_fallback_root: Option<PathBuf>,
    /// Where to ask Docker for the results of health checks. Without it, no connection is opened.
    pub daemon: Option<Endpoint>,
    pub containerd_state: Option<PathBuf>,
    /// The graph root that Podman and CRI-O share.
    pub containers_storage: Option<PathBuf>,
    pub containers_runroot: Option<PathBuf>,
    /// Whether every container label is exported, or only `allowed_labels`.
    pub all_labels: bool,
    pub allowed_labels: Vec<String>,
    /// Leaves out the traffic of containers that use the host's or another container's network.
    pub skip_shared_networks: bool,
    /// How many stopped containers are exported.
    pub max_stopped: usize,
    pub containers: ContainerFilter,
}

impl Options {
    /// As if no flag had named a root.
    pub fn without_roots(&self) -> Self {
        Self {
            docker_root: None,
            containerd_state: None,
            containers_storage: None,
            ..self.clone()
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            docker_root: None,
            docker_fallback_root: None,
            daemon: None,
            containerd_state: None,
            containers_storage: None,
            containers_runroot: None,
            all_labels: true,
            allowed_labels: Vec::new(),
            skip_shared_networks: false,
            max_stopped: DEFAULT_MAX_STOPPED,
            containers: ContainerFilter::default(),
        }
    }
}

pub struct Context {
    pub host: Host,
    pub options: Options,
    pub needs: Needs,
    pub telemetry: Arc<Telemetry>,
    /// Set when a search for roots has lacked descriptors or memory, and so may have missed one.
    pub met_shortage: Cell<bool>,
    /// Reused, so that looking at an unchanged file does not allocate.
    contents: Vec<u8>,
}

impl Context {
    pub fn new(host: &Host, options: &Options, needs: Needs, telemetry: Arc<Telemetry>) -> Self {
        Self {
            host: host.clone(),
            options: options.clone(),
            needs,
            telemetry,
            met_shortage: Cell::new(false),
            contents: Vec::new(),
        }
    }

    /// Lets a search for roots go on after a fault, but notes a shortage and gives that back.
    pub fn unless_shortage(&self, fault: Fault) -> Result<(), Fault> {
        if fault.is_shortage() {
            self.met_shortage.set(true);
            return Err(fault);
        }
        Ok(())
    }

    /// Parses the file, unless it still matches `fingerprint`.
    pub fn json_if_changed<T: DeserializeOwned>(
        &mut self,
        dir: &HostDir,
        path: Arguments<'_>,
        fingerprint: &mut Fingerprint,
    ) -> Result<Option<T>, Fault> {
        if !dir.read_if_changed(path, fingerprint, &mut self.contents)? {
            return Ok(None);
        }
        self.telemetry.metadata_parses.inc();
        Ok(Some(serde_json::from_slice(&self.contents)?))
    }

    /// A small file without surrounding white space, and when it was written.
    pub fn word(
        &mut self,
        dir: &HostDir,
        path: Arguments<'_>,
    ) -> Result<(&[u8], Option<u64>), Fault> {
        let stamp = dir.read(path, &mut self.contents)?;
        Ok((self.contents.trim_ascii(), stamp.modified))
    }

    pub fn wants_labels(&self) -> bool {
        let options = &self.options;
        options.all_labels || !options.allowed_labels.is_empty() || options.containers.has_labels()
    }

    /// The wanted labels, in the order of their keys. Past the limit, the longest are left out.
    pub fn select_labels(&self, labels: &Pairs) -> ContainerLabels {
        let allowed = &self.options.allowed_labels;
        let is_wanted = |&(key, value): &(&[u8], &[u8])| {
            !value.is_empty()
                && (self.options.all_labels || allowed.iter().any(|it| it.as_bytes() == key))
        };
        let size = |(key, value): &(&[u8], &[u8])| key.len() + value.len() + LABEL_OVERHEAD_BYTES;
        let mut wanted: Vec<_> = labels.iter().filter(is_wanted).collect();
        wanted.sort_by_key(size);
        let mut total = 0;
        let dropped = wanted.extract_if(.., |label| {
            total += size(label);
            total > MAX_LABEL_BYTES
        });
        self.telemetry
            .labels_dropped
            .inc_by(dropped.count() as u64 + labels.dropped);
        wanted.sort_unstable();
        let mut selected = ContainerLabels::new(&wanted);
        selected.matches = self.options.containers.match_labels(labels);
        selected
    }
}
