//! What is kept of a cgroup that has ended.

use std::time::Duration;

use super::reading::Usage;

/// The inode of a cgroup's memory directory, or 0 if it is not known. It tells the cgroup from a
/// successor of the same name, and stays the same when v1 renames it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Inode(pub u64);

impl Inode {
    pub fn is_known(self) -> bool {
        self.0 != 0
    }

    pub fn or(self, other: Self) -> Self {
        if self.is_known() { self } else { other }
    }
}

/// What a workload was given. `None` is unlimited or unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allowance {
    pub memory: Option<u64>,
    pub microcores: Option<u64>,
    /// The size of a job's cpuset.
    pub cpus: Option<u64>,
}

/// When a cgroup or its container was made and was started, in Unix seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Times {
    pub created: Option<u64>,
    pub started: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Exit {
    /// Since the Unix epoch.
    pub ended: Duration,
    /// Unix seconds.
    pub started: Option<u64>,
    pub usage: Usage,
    pub allowance: Allowance,
    pub oom_kills: Option<u64>,
    pub refused_forks: Option<u64>,
    pub throttled: Option<Duration>,
}
