//! What is worth keeping of a cgroup that ends.

use std::time::Duration;

use cgstat::{Dir, File, Version, v1, v2};

use crate::cgroups::{Incarnation, Mounts, Subsystem};
use crate::identity::{head_of, is_container_or_pod};
use crate::model::WorkloadKind;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub oom_kills: Option<u64>,
    pub cpu: Option<Duration>,
    pub memory_peak: Option<u64>,
}

impl Counters {
    pub fn had_oom_kill(&self) -> bool {
        self.oom_kills.is_some_and(|kills| kills > 0)
    }

    /// False for a cgroup that was only made, and never ran anything.
    pub fn has_run(&self) -> bool {
        self.had_oom_kill() || self.cpu.is_some_and(|cpu| !cpu.is_zero())
    }

    /// Services and sessions end all the time, and are of interest only if they were killed.
    pub fn is_worth_keeping(&self, kind: Option<WorkloadKind>) -> bool {
        matches!(kind, Some(WorkloadKind::Container | WorkloadKind::SlurmJob))
            || self.had_oom_kill()
    }

    /// Fills in what `self` lacks.
    pub(super) fn or(self, other: Self) -> Self {
        Self {
            oom_kills: self.oom_kills.or(other.oom_kills),
            cpu: self.cpu.or(other.cpu),
            memory_peak: self.memory_peak.or(other.memory_peak),
        }
    }
}

/// Counters read in a race with the cgroup's removal, before anything is known of its role.
pub(super) struct LastReading {
    pub incarnation: Incarnation,
    counters: Counters,
    local_oom_kills: Option<u64>,
}

impl LastReading {
    /// Reads the most valuable file first. A failure only means that the race was lost.
    pub fn take(mounts: &Mounts, path: &[u8]) -> Self {
        let mut last = Self {
            incarnation: Incarnation::default(),
            counters: Counters::default(),
            local_oom_kills: None,
        };
        let counters = &mut last.counters;
        if let Some(dir) = mounts.open(Subsystem::Memory, path) {
            if mounts.version(Subsystem::Memory) == Some(Version::V1) {
                counters.oom_kills = dir
                    .read(v1::MEMORY_OOM_CONTROL)
                    .ok()
                    .and_then(|control| control.oom_kill());
                counters.memory_peak = dir.read(v1::MEMORY_MAX_USAGE_IN_BYTES).ok();
            } else {
                counters.oom_kills = kills(&dir, v2::MEMORY_EVENTS);
                if counters.had_oom_kill() {
                    last.local_oom_kills = kills(&dir, v2::MEMORY_EVENTS_LOCAL);
                }
                counters.memory_peak = dir.read(v2::MEMORY_PEAK).ok();
            }
            last.incarnation = Incarnation(dir.id().unwrap_or_default());
        }
        counters.cpu = mounts.open(Subsystem::Cpuacct, path).and_then(|dir| {
            match mounts.version(Subsystem::Cpuacct) {
                Some(Version::V1) => dir.read(v1::CPUACCT_USAGE).ok().map(Duration::from_nanos),
                _ => dir
                    .read(v2::CPU_STAT)
                    .ok()?
                    .usage_usec()
                    .map(Duration::from_micros),
            }
        });
        last
    }

    pub fn has_run(&self) -> bool {
        self.counters.has_run()
    }

    /// As in `container_oom_events_total`, only a container answers for its descendants' kills.
    pub fn counters(&self, mounts: &Mounts, path: &[u8], kind: Option<WorkloadKind>) -> Counters {
        let oom_kills = match self.local_oom_kills {
            Some(_) if kind == Some(WorkloadKind::Container) => self.counters.oom_kills,
            Some(_) if container_counts_kills_of(mounts, path) => Some(0),
            local => local.or(self.counters.oom_kills),
        };
        Counters {
            oom_kills,
            ..self.counters
        }
    }
}

/// Whether a container above `path` has its descendants' kills. It has not before Linux 5.2, nor
/// under `memory_localevents`.
pub fn container_counts_kills_of(mounts: &Mounts, path: &[u8]) -> bool {
    let counts = || {
        let dir = mounts.open(
            Subsystem::Memory,
            head_of(path).filter(|&head| head != path && is_container_or_pod(head))?,
        )?;
        Some(kills(&dir, v2::MEMORY_EVENTS_LOCAL)? < kills(&dir, v2::MEMORY_EVENTS)?)
    };
    counts() == Some(true)
}

fn kills(dir: &Dir, file: File<v2::MemoryEvents>) -> Option<u64> {
    dir.read(file).ok()?.oom_kill()
}
