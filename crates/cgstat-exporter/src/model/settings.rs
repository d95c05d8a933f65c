//! Limits and weights, which change only when someone writes to them.

use cgstat::Limit;

use super::exit::Allowance;
use super::field::Field;

/// A `Field<Limit>` in half the room, since every cgroup keeps nine. The lesser alignment spares
/// the padding after them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(Rust, packed(4))]
pub struct Setting(u64);

impl Setting {
    const ABSENT: Self = Self(u64::MAX);
    const FAULTY: Self = Self(u64::MAX - 1);
    const UNLIMITED: Self = Self(u64::MAX - 2);

    pub fn new(limit: Field<Limit>) -> Self {
        match limit {
            Field::Present(Limit::Value(value)) if value < Self::UNLIMITED.0 => Self(value),
            Field::Present(_) => Self::UNLIMITED,
            Field::Absent => Self::ABSENT,
            Field::Faulty => Self::FAULTY,
        }
    }

    pub fn is_faulty(self) -> bool {
        self == Self::FAULTY
    }

    pub fn is_unlimited(self) -> bool {
        self == Self::UNLIMITED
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

    /// `None` when absent or faulty. cAdvisor's families show no limit as 0.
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
    pub is_cpu_v1: bool,
    pub is_memory_v1: bool,
    /// `memory.use_hierarchy` is 0: descendants are neither counted here nor limited.
    pub is_memory_flat: bool,
    /// False until read, and after a fault, so that the next scrape tries again.
    pub is_current: bool,
}

impl Settings {
    /// The limits in force here, given those that the ancestors pass down.
    pub fn within(&self, ancestors: Inherited) -> Inherited {
        let microcores = self.cpu_quota.value().map_or(self.cpu_quota, |quota| {
            let period = self.cpu_period.value();
            let share =
                period.and_then(|period| quota.saturating_mul(1_000_000).checked_div(period));
            share.map_or(Setting::FAULTY, |share| {
                Setting::new(Field::Present(Limit::Value(share)))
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

impl Inherited {
    pub fn allowance(self, cpus: Option<u64>) -> Allowance {
        Allowance {
            memory: self.memory.value(),
            microcores: self.microcores.value(),
            cpus,
        }
    }
}
