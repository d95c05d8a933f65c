//! What scrapes and tasks share. A scrape owns each of these, and a task ends when its own is gone.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::tools::Filesystem;
use crate::model::Origin;
use crate::runtimes::disk::{Container, Volume};

/// The outcome of the last measurement.
pub enum Outcome<T> {
    /// There has been none yet, and it has waited for its turn since then.
    Awaited(Instant),
    /// There is nothing to measure.
    Absent,
    Measured(T, Instant),
    /// Why there is no value, and what would cure that.
    Lacking(Arc<str>),
    /// The same for a layer that stays unfound. That is a lack only if its container still runs,
    /// which only a scrape can tell.
    Lost(Arc<str>),
}

impl<T> Default for Outcome<T> {
    fn default() -> Self {
        Self::Awaited(Instant::now())
    }
}

impl<T> Outcome<T> {
    /// `None` is for a try that met a passing fault. Says whether there was an outcome.
    pub fn update(&mut self, new: Option<Self>) -> bool {
        let is_some = new.is_some();
        match (new, &*self) {
            (Some(new), _) => *self = new,
            // It has had its turn, so the budget is not to blame.
            (None, Self::Awaited(_)) => *self = Self::default(),
            (None, _) => {}
        }
        is_some
    }
}

pub struct ContainerResults {
    pub container: Container,
    pub is_running: AtomicBool,
    /// Counts its starts and stops.
    pub changes: AtomicU64,
    pub sizes: Mutex<ContainerSizes>,
}

#[derive(Default)]
pub struct ContainerSizes {
    pub usage: Outcome<Usage>,
    pub log_bytes: Outcome<u64>,
    /// The names of those that it mounts, each once.
    pub volumes: Vec<Box<str>>,
    /// Why those have no size.
    pub volumes_lack: Option<Arc<str>>,
}

pub struct Usage {
    pub filesystem: Filesystem,
    pub bytes: u64,
    pub inodes: u64,
}

pub struct StoreResults {
    pub origin: Arc<Origin>,
    pub volumes: Mutex<Volumes>,
}

#[derive(Default)]
pub struct Volumes {
    pub by_name: BTreeMap<Box<str>, Arc<VolumeResults>>,
    /// Why some or all are not listed.
    pub lack: Option<Arc<str>>,
}

pub struct VolumeResults {
    pub volume: Volume,
    pub bytes: Mutex<Outcome<u64>>,
}
