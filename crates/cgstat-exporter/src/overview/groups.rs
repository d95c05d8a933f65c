//! Families that say something only together.
//!
//! With one of a group left out, its figure would pass for 0. So the others are not used either.

use crate::metrics::{Family, Snapshot};

pub type Group = &'static [Family];

pub const CPU: Group = &[Family::CpuUsage];
pub const THROTTLING: Group = &[Family::CpuPeriods, Family::CpuThrottledPeriods];
pub const IO: Group = &[Family::FsReadBytes, Family::FsWriteBytes];
pub const TRAFFIC: Group = &[Family::NetworkReceiveBytes, Family::NetworkTransmitBytes];
pub const STALLS: Group = &[
    Family::PressureCpuFull,
    Family::PressureMemoryFull,
    Family::PressureIoFull,
];
pub const EXITS: Group = &[
    Family::AutoRestarts,
    Family::LastExitTime,
    Family::LastExitCode,
    Family::LastExitReason,
];
pub const PEAKS: Group = &[Family::CpuPeak, Family::MemoryUnreclaimablePeak];
pub const FILESYSTEMS: Group = &[Family::FsUsage, Family::FsLimit];
pub const LAYERS: Group = &[Family::FsUsage, Family::FsLimit, Family::LogBytes];
pub const VOLUMES: Group = &[Family::VolumeUsage, Family::VolumeInfo];

pub fn is_on(snapshot: &Snapshot, group: Group) -> bool {
    group.iter().all(|&it| snapshot.contents().has(it))
}
