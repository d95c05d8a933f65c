//! Why a figure of a budget is what it is, and why it may be wrong.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::cgroup::Tree;
use crate::error::write_escaped;
use crate::{Version, sys, v1, v2};

/// The kind of limit behind a [`Bound`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Setting {
    /// The host's memory, or its online CPUs.
    Host,
    /// `memory.max` or `memory.limit_in_bytes`, above which the OOM killer runs.
    MemoryMax,
    /// `memory.high`, above which allocation stalls.
    MemoryHigh,
    /// v1's `memory.memsw.limit_in_bytes`, on memory and swap together.
    MemoryAndSwap,
    /// `cpu.max` or `cpu.cfs_quota_us`.
    CpuQuota,
    /// `cpuset.cpus`.
    Cpuset,
    /// The CPUs that the thread may run on, as set by `taskset`.
    Affinity,
}

/// The limit that decides a figure, and the cgroup that has it. Displays as `memory.max of /pod`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Bound {
    setting: Setting,
    /// `None` unless the limit is a cgroup's.
    level: Option<Level>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Level {
    version: Version,
    /// Of the cgroup that was read. It is shared so that a read does not allocate.
    below: Arc<Path>,
    /// `None` for an ancestor that is hidden.
    up: Option<usize>,
}

impl Bound {
    pub(super) const HOST: Self = Self {
        setting: Setting::Host,
        level: None,
    };

    pub(super) const AFFINITY: Self = Self {
        setting: Setting::Affinity,
        level: None,
    };

    pub(crate) fn new(
        setting: Setting,
        version: Version,
        below: &Arc<Path>,
        up: Option<usize>,
    ) -> Self {
        let below = below.clone();
        let level = Some(Level { version, below, up });
        Self { setting, level }
    }

    pub(super) fn at(setting: Setting, tree: Tree<'_>, up: Option<usize>) -> Self {
        Self::new(setting, tree.member.version(), &tree.member.path, up)
    }

    /// The kind of limit.
    pub fn setting(&self) -> Setting {
        self.setting
    }

    /// The path of the cgroup that has the limit, as [`Cgroup::path`](crate::Cgroup::path) gives it.
    ///
    /// It is `None` for the host and the affinity, and for an ancestor that is
    /// [hidden](Unseen::Ancestors).
    pub fn cgroup(&self) -> Option<&Path> {
        let level = self.level.as_ref()?;
        level.below.ancestors().nth(level.up?)
    }

    /// Where that [`cgroup`](Self::cgroup) is: 0 is the one that was read, and 1 its parent.
    pub fn levels_up(&self) -> Option<usize> {
        self.level.as_ref()?.up
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_v1 = self
            .level
            .as_ref()
            .is_some_and(|it| it.version == Version::V1);
        let file = match self.setting {
            Setting::Host => return f.write_str("the host"),
            Setting::Affinity => return f.write_str("the CPU affinity"),
            Setting::MemoryMax if is_v1 => v1::MEMORY_LIMIT_IN_BYTES.name,
            Setting::MemoryMax => v2::MEMORY_MAX.name,
            Setting::MemoryHigh => v2::MEMORY_HIGH.name,
            Setting::MemoryAndSwap => v1::MEMORY_MEMSW_LIMIT_IN_BYTES.name,
            Setting::CpuQuota if is_v1 => v1::CPU_CFS_QUOTA_US.name,
            Setting::CpuQuota => v2::CPU_MAX.name,
            Setting::Cpuset => v2::CPUSET_CPUS.name,
        };
        write!(f, "{} of ", file.as_str())?;
        match self.cgroup() {
            Some(path) => write_escaped(f, sys::bytes(path)),
            None => f.write_str("a hidden ancestor"),
        }
    }
}

impl fmt::Debug for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({self})", self.setting)
    }
}

/// Something that a [`Budget`](super::Budget) could not see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unseen {
    /// The memory or cpu cgroup that the processes are in. The figures leave out its limits, so there
    /// may be less room.
    ///
    /// Either no mount shows it, as in a chroot or a sandbox. Or the cgroup was opened by a path that
    /// the controller's v1 tree lacks: systemd puts a unit only in the trees that it asks for, and
    /// its processes are then under its slice's limits. [`of_pid`](crate::Hierarchy::of_pid) finds those.
    Cgroups,
    /// The cgroups above the top of the mount, as in nearly every container: a cgroup namespace
    /// hides the pod or slice that the container is in. If that has a limit which others fill, there
    /// is less room than the figures say.
    ///
    /// v1 does tell the tightest hidden memory limit, and the figures include it. It does not tell
    /// what others use of it.
    Ancestors,
    /// `MemAvailable` in `/proc/meminfo`, which systemd's `ProcSubset=pid` hides. The host's page
    /// cache then does not count as room, so there may be more.
    HostCache,
}

impl Unseen {
    pub(crate) const ALL: [Self; 3] = [Self::Cgroups, Self::Ancestors, Self::HostCache];

    /// A word for a log field or a label: `cgroups`, `ancestors` or `host_cache`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Cgroups => "cgroups",
            Self::Ancestors => "ancestors",
            Self::HostCache => "host_cache",
        }
    }
}

impl fmt::Display for Unseen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cgroups => "the memory or cpu cgroup is out of sight, so its limits are unknown",
            Self::Ancestors => "cgroups above the mount are hidden, and may leave less room",
            Self::HostCache => "/proc/meminfo has no MemAvailable, so the host may have more room",
        })
    }
}
