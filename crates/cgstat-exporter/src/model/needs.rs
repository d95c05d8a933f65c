//! What has to be read. The families that are on decide it, and the readers know only this.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    CpuTime,
    /// User and system time, which on v1 have a file of their own.
    CpuModes,
    CpuPerProcessor,
    Throttling,
    CpuQuota,
    CpuWeight,
    Cpuset,
    MemoryUsage,
    Swap,
    KernelMemory,
    MemoryPeak,
    MemoryStat,
    /// Only for heads, and only together with the usage and `memory.stat`.
    Unreclaimable,
    /// How often the limits were reached.
    MemoryEvents,
    OomKills,
    MemoryLimit,
    SwapLimit,
    MemoryReservation,
    MemoryHigh,
    MemoryLow,
    /// The limits of every cgroup, exported or not, since its descendants inherit them.
    InheritedLimits,
    Numa,
    HugetlbUsage,
    HugetlbPeak,
    HugetlbFailures,
    /// v2 has all figures of block I/O in one file, and v1 has each in files of its own.
    IoRequests,
    IoBytes,
    IoMerged,
    IoTime,
    IoQueue,
    IoCost,
    CpuPressure,
    MemoryPressure,
    IoPressure,
    Threads,
    ThreadLimit,
    RefusedForks,
    Processes,
    /// Only together with the processes, and sockets only together with descriptors.
    Descriptors,
    Sockets,
    Ulimits,
    Network,
    /// Writable layers, together with their containers' logs.
    Layers,
    /// The logs alone, and which volumes each container mounts.
    Logs,
    Volumes,
    StartTimes,
    /// The users and numbers of jobs, units and rootless containers.
    Owners,
    StoppedContainers,
    Health,
    /// What cgroups count up to their end, which takes the exit watcher.
    LastCounts,
    /// When and how workloads have ended.
    Exits,
    /// Samples between scrapes.
    Peaks,
    HostMemory,
    Machine,
    Filesystems,
}

impl Need {
    pub const HUGETLB: &[Self] = &[Self::HugetlbUsage, Self::HugetlbPeak, Self::HugetlbFailures];
    pub const IO: &[Self] = &[
        Self::IoRequests,
        Self::IoBytes,
        Self::IoMerged,
        Self::IoTime,
        Self::IoQueue,
        Self::IoCost,
    ];
    /// In the order of a reading's stalls.
    pub const PRESSURE: &[Self; 3] = &[Self::CpuPressure, Self::MemoryPressure, Self::IoPressure];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs(u64);

impl Needs {
    pub const fn of(needs: &[Need]) -> Self {
        match needs {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first as u32 | Self::of(rest).0),
        }
    }

    pub fn has(self, need: Need) -> bool {
        self.has_any(&[need])
    }

    #[inline]
    pub fn has_any(self, needs: &[Need]) -> bool {
        needs.iter().any(|&need| self.0 & 1 << need as u32 != 0)
    }

    pub const fn intersection(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub const fn without(self, need: Need) -> Self {
        Self(self.0 & !(1 << need as u32))
    }

    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
