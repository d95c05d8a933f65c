//! What the lean preset keeps: all that the common dashboards and queries for cAdvisor ask for.

use super::Family::{self, *};

pub const FAMILIES: &[Family] = &[
    CpuUsage,
    CpuUser,
    CpuSystem,
    CpuPeriods,
    CpuThrottledPeriods,
    MemoryUsage,
    MemoryWorkingSet,
    MemoryRss,
    MemoryCache,
    MemorySwap,
    OomEvents,
    FsReadBytes,
    FsWriteBytes,
    FsReads,
    FsWrites,
    NetworkReceiveBytes,
    NetworkTransmitBytes,
    SpecCpuPeriod,
    SpecCpuQuota,
    SpecMemoryLimit,
    StartTime,
    LastSeen,
    // By it the alert on kills tells a workload that restarts with its old count from a new cgroup.
    WorkloadInfo,
    MachineCpuCores,
    MachineMemory,
];

/// Queries group by the service, and a table of containers shows all three.
pub const CONTAINER_LABELS: [&str; 3] = [
    "com.docker.compose.project",
    "com.docker.compose.project.working_dir",
    "com.docker.compose.service",
];
