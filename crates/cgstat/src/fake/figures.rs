//! What is known of one fake cgroup. A change gives `None` if a figure would overflow.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::v2::{self, Pressure};
use crate::{Device, File, Limit};

/// The kernel's default period for a CPU quota, in microseconds.
pub(super) const PERIOD: u64 = 100_000;

pub(super) const PRESSURE_FILES: [File<Pressure>; 4] = [
    v2::CPU_PRESSURE,
    v2::MEMORY_PRESSURE,
    v2::IO_PRESSURE,
    v2::IRQ_PRESSURE,
];

/// Figures that rise and fall: three in bytes, and a count.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub anon: u64,
    pub shared: u64,
    pub page_cache: u64,
    pub tasks: u64,
}

impl Usage {
    /// [`Figures::charge`] has checked that this fits.
    pub fn memory(&self) -> u64 {
        self.anon + self.shared + self.page_cache
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Transfers {
    pub bytes: u64,
    pub requests: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Traffic {
    pub read: Transfers,
    pub written: Transfers,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Stalls {
    pub some: u64,
    pub full: u64,
}

/// Times are in microseconds. Figures include descendants unless they say otherwise.
#[derive(Clone, Default)]
pub(super) struct Figures {
    pub memory_max: Option<u64>,
    pub memory_high: Option<u64>,
    pub pids_max: Option<u64>,
    pub quota: Option<u64>,
    pub cpuset: Option<u32>,

    /// Without descendants.
    pub own: Usage,
    pub total: Usage,
    pub memory_peak: u64,
    pub tasks_peak: u64,
    /// Without descendants.
    pub own_oom_kills: u64,
    pub oom_kills: u64,

    pub user: u64,
    pub system: u64,
    /// These three are of the cgroup's own quota.
    pub periods: u64,
    pub throttled_periods: u64,
    pub throttled: u64,
    /// By its own quota or an ancestor's.
    pub throttled_by_any: u64,

    pub io: BTreeMap<Device, Traffic>,
    /// In the order of [`PRESSURE_FILES`].
    pub stalls: [Stalls; 4],
}

impl Figures {
    /// Replaces a part of the total, which was `old`, with `new`.
    pub fn charge(&mut self, old: Usage, new: Usage) -> Option<()> {
        let total = &mut self.total;
        total.anon = (total.anon - old.anon).checked_add(new.anon)?;
        total.shared = (total.shared - old.shared).checked_add(new.shared)?;
        total.page_cache = (total.page_cache - old.page_cache).checked_add(new.page_cache)?;
        total.tasks = (total.tasks - old.tasks).checked_add(new.tasks)?;
        let memory = total.anon.checked_add(total.shared)?;
        self.memory_peak = self.memory_peak.max(memory.checked_add(total.page_cache)?);
        self.tasks_peak = self.tasks_peak.max(total.tasks);
        Some(())
    }
}

pub(super) fn add(counter: &mut u64, amount: u64) -> Option<()> {
    *counter = counter.checked_add(amount)?;
    Some(())
}

pub(super) fn add_time(microseconds: &mut u64, time: Duration) -> Option<()> {
    add(microseconds, time.as_micros().try_into().ok()?)
}

pub(super) fn limit(value: Option<u64>) -> Limit {
    value.map_or(Limit::Max, Limit::Value)
}
