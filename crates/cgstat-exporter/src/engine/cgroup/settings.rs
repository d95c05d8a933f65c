//! Limits and weights, which change only when someone writes to them.

use cgstat::{File, Limit, Version, v1, v2};

use crate::cgroups::{Reader, Source, Subsystem, Value};
use crate::metrics::{Collector, Collectors};

/// An `Option<Limit>` in half the room, since every cgroup keeps nine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting(u64);

impl Setting {
    const ABSENT: Self = Self(u64::MAX);
    const FAULTY: Self = Self(u64::MAX - 1);
    const UNLIMITED: Self = Self(u64::MAX - 2);

    fn new(limit: Option<Limit>) -> Self {
        match limit {
            Some(Limit::Value(value)) if value < Self::UNLIMITED.0 => Self(value),
            Some(_) => Self::UNLIMITED,
            None => Self::ABSENT,
        }
    }

    /// The tighter of two limits, which is unknown if either is.
    fn and(self, other: Self) -> Self {
        if self == Self::FAULTY || other == Self::FAULTY {
            Self::FAULTY
        } else {
            Self(self.0.min(other.0))
        }
    }

    /// `None` when absent, faulty or unlimited.
    pub fn value(self) -> Option<u64> {
        (self.0 < Self::UNLIMITED.0).then_some(self.0)
    }

    /// As cAdvisor's families have it, which dashboards rely on.
    pub fn zero_if_unlimited(self) -> Option<u64> {
        (self.0 <= Self::UNLIMITED.0).then(|| self.value().unwrap_or(0))
    }
}

impl Default for Setting {
    fn default() -> Self {
        Self::ABSENT
    }
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub cpu_quota: Setting,
    pub cpu_period: Setting,
    /// `cpu.shares` on v1.
    pub cpu_weight: Setting,
    pub memory_limit: Setting,
    /// Memory plus swap on v1.
    pub swap_limit: Setting,
    pub memory_reservation: Setting,
    pub memory_high: Setting,
    pub memory_low: Setting,
    pub pids_limit: Setting,
    /// `memory.use_hierarchy` is 0: descendants are neither counted here nor limited.
    pub is_memory_flat: bool,
    /// False until read, and after a fault, so that the next scrape tries again.
    pub is_current: bool,
}

impl Settings {
    pub fn read(files: &mut Reader<'_>, collectors: Collectors) -> Self {
        let faults = files.faults();
        let mut settings = Self::default();
        settings.read_cpu(files, collectors);
        settings.read_memory(files, collectors);
        if collectors.has(Collector::Pids) {
            settings.pids_limit = limit(files, Subsystem::Pids, v2::PIDS_MAX);
        }
        settings.is_current = files.faults() == faults;
        settings
    }

    fn read_cpu(&mut self, files: &mut Reader<'_>, collectors: Collectors) {
        use {Collector::*, Subsystem::Cpu as CPU};
        let Some(version) = files.version(CPU) else {
            return;
        };
        if collectors.has_any(&[Cpu, Spec, Limits]) {
            let faults = files.faults();
            if version == Version::V1 {
                self.cpu_quota = limit(files, CPU, v1::CPU_CFS_QUOTA_US);
                self.cpu_period = number(files, CPU, v1::CPU_CFS_PERIOD_US);
            } else if let Some(max) = read(files, CPU, v2::CPU_MAX) {
                self.cpu_quota = Setting::new(Some(max.quota()));
                self.cpu_period = Setting::new(Some(Limit::Value(max.period())));
            } else if files.faults() != faults {
                self.cpu_quota = Setting::FAULTY;
            }
        }
        if version == Version::V1 && collectors.has(Spec) {
            self.cpu_weight = number(files, CPU, v1::CPU_SHARES);
        } else if version == Version::V2 && collectors.has_any(&[Spec, Limits]) {
            self.cpu_weight = number(files, CPU, v2::CPU_WEIGHT);
        }
    }

    fn read_memory(&mut self, files: &mut Reader<'_>, collectors: Collectors) {
        use {Collector::*, Subsystem::Memory as MEMORY};
        let Some(version) = files.version(MEMORY) else {
            return;
        };
        let [memory_limit, swap_limit, reservation] = match version {
            Version::V1 => [
                v1::MEMORY_LIMIT_IN_BYTES,
                v1::MEMORY_MEMSW_LIMIT_IN_BYTES,
                v1::MEMORY_SOFT_LIMIT_IN_BYTES,
            ],
            _ => [v2::MEMORY_MAX, v2::MEMORY_SWAP_MAX, v2::MEMORY_MIN],
        };
        if collectors.has_any(&[Spec, Limits]) {
            self.memory_limit = limit(files, MEMORY, memory_limit);
            self.swap_limit = limit(files, MEMORY, swap_limit);
        }
        if collectors.has(Spec) {
            self.memory_reservation = limit(files, MEMORY, reservation);
        }
        if version == Version::V1 && collectors.has_any(&[Memory, MemoryDetail, Limits]) {
            self.is_memory_flat = read(files, MEMORY, v1::MEMORY_USE_HIERARCHY) == Some(false);
        } else if version == Version::V2 && collectors.has(Limits) {
            self.memory_high = limit(files, MEMORY, v2::MEMORY_HIGH);
            self.memory_low = limit(files, MEMORY, v2::MEMORY_LOW);
        }
    }

    /// The limits in force here, given those that the ancestors pass down.
    pub fn within(&self, ancestors: Inherited) -> Inherited {
        let microcores = self.cpu_quota.value().map_or(self.cpu_quota, |quota| {
            let period = self.cpu_period.value();
            let share =
                period.and_then(|period| quota.saturating_mul(1_000_000).checked_div(period));
            share.map_or(Setting::FAULTY, |share| {
                Setting::new(Some(Limit::Value(share)))
            })
        });
        Inherited {
            memory: ancestors.memory.and(self.memory_limit),
            microcores: ancestors.microcores.and(microcores),
        }
    }

    /// What of the limits in force here binds the children too.
    pub fn pass_down(&self, in_force: Inherited) -> Inherited {
        Inherited {
            memory: if self.is_memory_flat {
                Setting::ABSENT
            } else {
                in_force.memory
            },
            ..in_force
        }
    }
}

/// The tightest limits on the way from the root.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inherited {
    pub memory: Setting,
    pub microcores: Setting,
}

fn read<T: Value>(files: &mut Reader<'_>, subsystem: Subsystem, file: File<T>) -> Option<T> {
    files.read(Source::transient(subsystem, file))
}

fn limit(files: &mut Reader<'_>, subsystem: Subsystem, file: File<Limit>) -> Setting {
    let faults = files.faults();
    match read(files, subsystem, file) {
        None if files.faults() != faults => Setting::FAULTY,
        limit => Setting::new(limit),
    }
}

fn number(files: &mut Reader<'_>, subsystem: Subsystem, file: File<u64>) -> Setting {
    Setting::new(read(files, subsystem, file).map(Limit::Value))
}
