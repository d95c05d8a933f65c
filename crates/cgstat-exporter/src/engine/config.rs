//! Everything that flags can change about what is collected.

use std::path::PathBuf;

use crate::identity;
use crate::metrics::Collectors;

/// Deeper cgroups are left out and counted, unless a flag says otherwise.
pub const DEFAULT_MAX_DEPTH: u16 = 128;
/// Further cgroups are left out and counted, unless a flag says otherwise.
pub const DEFAULT_MAX_CGROUPS: usize = 100_000;

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// `None` means `/rootfs` where a host is mounted there, and `/`.
    pub rootfs: Option<PathBuf>,
    /// A bare cgroup tree, used in place of the host's mounts.
    pub cgroupfs: Option<PathBuf>,
    pub collectors: Collectors,
    pub selection: Selection,
    pub identity: identity::Options,
    /// `None` takes as many as fit a fixed amount of kernel memory.
    pub max_held_files: Option<usize>,
    /// `None` takes a share of the user's inotify limit; 0 turns inotify off.
    pub max_watches: Option<usize>,
}

/// Which cgroups are exported.
#[derive(Clone, Debug)]
pub struct Selection {
    /// Subtrees to export, by path; a component may hold `*`. Empty means all.
    pub include: Vec<String>,
    /// Subtrees to leave out, written like `include`, which they override.
    pub exclude: Vec<String>,
    /// The root has depth 0. What a chosen depth leaves out is not counted as omitted.
    pub max_depth: Option<u16>,
    pub max_cgroups: usize,
    /// Keeps only the root, containers, pods and `plain_prefixes`.
    pub containers_only: bool,
    /// When not empty, a cgroup that is not a container needs an id that starts with one of these.
    pub plain_prefixes: Vec<String>,
    pub skip_root: bool,
}

impl Default for Selection {
    fn default() -> Self {
        Self {
            include: Vec::new(),
            exclude: Vec::new(),
            max_depth: None,
            max_cgroups: DEFAULT_MAX_CGROUPS,
            containers_only: false,
            plain_prefixes: Vec::new(),
            skip_root: false,
        }
    }
}
