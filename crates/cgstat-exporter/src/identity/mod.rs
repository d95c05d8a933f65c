//! Says which container, pod, unit or job a cgroup is.
//!
//! A path gives the shape ([`path`], [`units`]), and a runtime's files give the names
//! ([`runtimes`]). Each scrape checks those files for changes and parses only what has changed.

mod containers;
mod live;
mod owners;
pub mod path;
mod pods;
pub mod processes;
mod status;
mod stopped;
#[cfg(test)]
mod tests;
mod units;

use std::mem::take;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use cgstat::{Controller, Hierarchy};
use slab::Slab;

use crate::host::Host;
use crate::metrics::{Collector, Collectors, Labels};
use crate::runtimes::Stores;
pub use crate::runtimes::metadata::Layer;
use crate::runtimes::metadata::Reader;
use crate::telemetry::Telemetry;
use containers::Containers;
use owners::Owners;
use path::Shape;
pub use path::enclosing_container;
use pods::Pods;
use processes::Processes;
pub use processes::{Pid, is_outside_our_namespace};
use status::{Problems, Status};
use stopped::StoppedContainers;

#[derive(Clone, Debug)]
pub struct Options {
    /// Each root is a path on the host; `None` tries the usual places.
    pub docker_root: Option<PathBuf>,
    /// Tried after the usual places.
    pub docker_fallback_root: Option<PathBuf>,
    pub containerd_state: Option<PathBuf>,
    /// The graph root that Podman and CRI-O share.
    pub containers_storage: Option<PathBuf>,
    pub containers_runroot: Option<PathBuf>,
    /// Whether every container label is exported, or only `allowed_labels`.
    pub all_labels: bool,
    pub allowed_labels: Vec<String>,
    /// Leaves out the traffic of containers that use the host's or another container's network.
    pub skip_shared_networks: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            docker_root: None,
            docker_fallback_root: None,
            containerd_state: None,
            containers_storage: None,
            containers_runroot: None,
            all_labels: true,
            allowed_labels: Vec::new(),
            skip_shared_networks: false,
        }
    }
}

/// A runtime whose files or cgroups were found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuntimeStatus {
    pub name: &'static str,
    pub named: usize,
    pub unnamed: usize,
    /// What is wrong and how to fix it.
    pub problem: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// The one cgroup that stands for a container, named or not yet.
    Container,
    Pod,
    /// A whole Slurm job.
    Job,
    #[default]
    Other,
}

impl Role {
    pub fn is_workload(self) -> bool {
        matches!(self, Self::Container | Self::Pod)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub role: Role,
    /// Escaped labels that follow `id` on every series.
    pub labels: Box<str>,
    /// Escaped labels of `cgstat_cgroup_info`; empty for no such series.
    pub info: Box<str>,
    /// Unix seconds.
    pub created: Option<u64>,
    pub started: Option<u64>,
    pub restarts: Option<u64>,
    /// The first process, in the host's PID namespace.
    pub pid: Option<Pid>,
    /// The process whose interfaces this cgroup reports, if it reports any.
    pub network_pid: Option<Pid>,
    pub layer: Option<Arc<Layer>>,
}

impl Identity {
    fn blank(role: Role) -> Self {
        Self {
            role,
            ..Self::default()
        }
    }
}

/// A Docker container that has no cgroup because it is not running.
#[derive(Clone, Debug)]
pub struct Stopped {
    pub labels: Labels,
    pub exit_code: i64,
    pub restarts: Option<u64>,
}

/// A table in the low two bits, and a key in that table above them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(NonZeroU32);

#[derive(Clone, Copy)]
enum Table {
    Containers = 1,
    Pods = 2,
    Units = 3,
}

impl Handle {
    fn new(table: Table, key: usize) -> Option<Self> {
        NonZeroU32::new((key as u32) << 2 | table as u32).map(Self)
    }

    fn split(self) -> (Table, usize) {
        let table = match self.0.get() & 3 {
            1 => Table::Containers,
            2 => Table::Pods,
            _ => Table::Units,
        };
        (table, (self.0.get() >> 2) as usize)
    }
}

pub struct Resolver {
    containers: Containers,
    pods: Pods,
    units: Slab<Identity>,
    unnamed: Identity,
    owners: Owners,
    stopped: StoppedContainers,
    stores: Stores,
    reader: Reader,
    processes: Processes,
    status: Status,
    telemetry: Arc<Telemetry>,
}

impl Resolver {
    pub fn new(
        host: &Host,
        hierarchy: &Hierarchy,
        options: &Options,
        telemetry: Arc<Telemetry>,
    ) -> Self {
        let mount = [Controller::Pids, Controller::Memory, Controller::Cpu]
            .into_iter()
            .find_map(|controller| hierarchy.mount(controller));
        let cgroupfs = mount
            .or(hierarchy.unified())
            .map_or_else(|| host.path("/sys/fs/cgroup"), |mount| mount.path().into());
        Self::with_cgroupfs(host, cgroupfs, options, telemetry)
    }

    fn with_cgroupfs(
        host: &Host,
        cgroupfs: PathBuf,
        options: &Options,
        telemetry: Arc<Telemetry>,
    ) -> Self {
        Self {
            containers: Containers::default(),
            pods: Pods::new(host),
            units: Slab::new(),
            unnamed: Identity::blank(Role::Container),
            owners: Owners::new(host),
            stopped: StoppedContainers::default(),
            stores: Stores::new(host, options),
            reader: Reader::new(options.clone()),
            processes: Processes::new(host.path("/proc"), cgroupfs),
            status: Status::default(),
            telemetry,
        }
    }

    /// Reads only the files that `collectors` need, in place of those that the default ones do.
    pub fn for_collectors(mut self, collectors: Collectors) -> Self {
        self.reader.collectors = collectors;
        self
    }

    /// Starts following the cgroup at `path`, parents first. `None` if its path means nothing.
    /// Reads no file.
    pub fn track(&mut self, path: &[u8]) -> Option<Handle> {
        match path::classify(path)? {
            Shape::Container {
                id,
                is_scope,
                place,
            } => Handle::new(Table::Containers, self.containers.add(id, is_scope, place)),
            Shape::Pod { uid } => Handle::new(Table::Pods, self.pods.add(uid)),
            Shape::Unit(unit) => {
                let key = self.units.insert(Identity {
                    info: unit.info.into(),
                    ..Identity::blank(unit.role)
                });
                if let Some(owner) = unit.owner.filter(|_| self.reader.wants(Collector::Info)) {
                    self.owners.add(key, owner, &self.units[key]);
                }
                Handle::new(Table::Units, key)
            }
        }
    }

    pub fn forget(&mut self, handle: Handle) {
        match handle.split() {
            (Table::Containers, key) => {
                self.containers.remove(key);
                self.stopped.list_again();
            }
            (Table::Pods, key) => self.pods.remove(key),
            (Table::Units, key) => {
                self.units.remove(key);
                self.owners.remove(key);
            }
        }
    }

    /// Brings every identity up to date. Allocates only for what changed.
    pub fn refresh(&mut self) {
        trim(&mut self.units);
        trim(&mut self.pods.all);
        let problems = self.read_metadata();
        self.owners.refresh(&mut self.units, &mut self.processes);
        let mut chooser = live::Chooser {
            stores: &self.stores,
            reader: &mut self.reader,
            processes: &mut self.processes,
        };
        chooser.choose(&mut self.containers, &mut self.pods);
        self.status
            .update(&self.containers, problems, &self.stores, &self.telemetry);
        self.publish_counts();
    }

    fn read_metadata(&mut self) -> Problems {
        let mut problems = Problems::default();
        self.containers.reindex(&mut self.processes);
        self.containers.refresh(
            &mut self.stores,
            &mut self.reader,
            &mut self.pods,
            &mut problems,
        );
        // The log folders are only a second source, and need not be there.
        let _ = self.pods.name_from_logs();
        problems
    }

    fn publish_counts(&mut self) {
        self.telemetry
            .metadata_parses
            .inc_by(take(&mut self.reader.parses));
        self.telemetry
            .labels_dropped
            .inc_by(take(&mut self.reader.labels_dropped));
    }

    /// The identity, and a number that differs whenever its `labels` have changed.
    pub fn identity(&self, handle: Handle) -> (&Identity, u32) {
        match handle.split() {
            (Table::Containers, key) => {
                let container = &self.containers.all[key];
                (
                    container.identity.as_deref().unwrap_or(&self.unnamed),
                    container.generation,
                )
            }
            (Table::Pods, key) => (&self.pods.all[key].identity, self.pods.all[key].generation),
            (Table::Units, key) => (&self.units[key], 0),
        }
    }

    /// Finds one cgroup's role and labels now, without following it, counting it or logging.
    /// For a resolver that follows no cgroups.
    pub fn look_up(&mut self, path: &[u8]) -> Identity {
        let Some(handle) = self.track(path) else {
            return Identity::default();
        };
        let collectors = std::mem::replace(&mut self.reader.collectors, Collectors::NONE);
        self.read_metadata();
        self.reader.collectors = collectors;
        let identity = self.identity(handle).0.clone();
        self.forget(handle);
        identity
    }

    /// Looks for stopped containers. Allocates only for what changed.
    pub fn stopped(&mut self) -> impl Iterator<Item = &Stopped> {
        if self.reader.wants(Collector::Info) {
            self.containers.reindex(&mut self.processes);
            self.stopped
                .refresh(&self.containers, &mut self.stores, &mut self.reader);
            self.publish_counts();
        }
        self.stopped.iter()
    }

    pub fn runtimes(&self) -> Vec<RuntimeStatus> {
        self.status.runtimes(&self.stores)
    }
}

/// Gives back the memory of a spike that has passed.
fn trim<T>(table: &mut Slab<T>) {
    if table.capacity() > 64.max(table.len() * 4) {
        table.shrink_to_fit();
    }
}
