//! Says which container, pod, unit or job a cgroup is.

use std::path::PathBuf;
use std::sync::Arc;

use crate::host::Host;
use crate::metrics::Labels;
use crate::telemetry::Telemetry;

#[derive(Clone, Debug)]
pub struct Options {
    /// Each root is a path on the host; `None` tries the usual places.
    pub docker_root: Option<PathBuf>,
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

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub role: Role,
    /// Escaped labels that follow `id` on every series.
    pub labels: Box<str>,
    /// Escaped labels of `cgstat_cgroup_info`; empty for no such series.
    pub info: String,
    /// Unix seconds.
    pub created: Option<u64>,
    pub started: Option<u64>,
    pub restarts: Option<u64>,
    /// The first process, in the host's PID namespace.
    pub pid: Option<u32>,
    /// The process whose interfaces this cgroup reports, if it reports any.
    pub network_pid: Option<u32>,
}

/// A Docker container that has no cgroup because it is not running.
#[derive(Clone, Debug)]
pub struct Stopped {
    pub labels: Labels,
    pub exit_code: i64,
    pub restarts: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(std::num::NonZeroU32);

pub struct Resolver {}

impl Resolver {
    pub fn new(_: &Host, _: &cgstat::Hierarchy, _: &Options, _: Arc<Telemetry>) -> Self {
        Self {}
    }

    pub fn for_collectors(self, _: crate::metrics::Collectors) -> Self {
        self
    }

    /// Starts following the cgroup at `path`, parents first. `None` if its path means nothing.
    /// Reads no file.
    pub fn track(&mut self, _path: &[u8]) -> Option<Handle> {
        None
    }

    pub fn forget(&mut self, _: Handle) {}

    /// Brings every identity up to date. Allocates only for what changed.
    pub fn refresh(&mut self) {}

    /// The identity, and a number that differs whenever its `labels` have changed.
    pub fn identity(&self, _: Handle) -> (&Identity, u32) {
        unimplemented!()
    }

    /// Resolves one cgroup now, without following it, counting it or logging.
    pub fn look_up(&mut self, _path: &[u8]) -> Identity {
        Identity::default()
    }

    /// Looks for stopped containers. Allocates only for what changed.
    pub fn stopped(&mut self) -> impl Iterator<Item = &Stopped> {
        std::iter::empty()
    }

    pub fn runtimes(&self) -> Vec<RuntimeStatus> {
        Vec::new()
    }
}
