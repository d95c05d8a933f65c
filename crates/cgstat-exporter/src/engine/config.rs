//! Everything that flags can change about what is collected.

use std::path::PathBuf;

use super::disk::CpuPercent;
use super::peaks::Pace;
use crate::cgroups::Selection;
use crate::metrics::{Collectors, Families};
use crate::runtimes;

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// `None` means `/rootfs` where a host is mounted there, and `/`.
    pub rootfs: Option<PathBuf>,
    /// A bare cgroup tree, used in place of the host's mounts.
    pub cgroupfs: Option<PathBuf>,
    pub collectors: Collectors,
    /// Of these, only the families of collectors that are on are exported.
    pub families: Families,
    pub selection: Selection,
    pub runtimes: runtimes::Options,
    /// `None` takes as many as fit a fixed amount of kernel memory.
    pub max_held_files: Option<usize>,
    /// `None` takes a share of the user's inotify limit; 0 turns inotify off.
    pub max_watches: Option<usize>,
    pub disk_budget: CpuPercent,
    pub pace: Pace,
}
