use crate::file::files;
use crate::parse::keyed::flat_keyed;
use crate::parse::{ParseValue, Scanner, single};
use crate::{Limit, Result};

files! {
    /// CPU time and throttling, in microseconds. It exists even without the cpu controller.
    CPU_STAT: CpuStat = "cpu.stat";
    /// microseconds throttled, by its own quota or an ancestor's.
    CPU_STAT_LOCAL: CpuStatLocal = "cpu.stat.local";
    /// the relative weight, from 1 to 10,000, or 0 for an idle cgroup.
    CPU_WEIGHT: u64 = "cpu.weight";
    /// the weight as a nice value, from -20 to 19.
    CPU_WEIGHT_NICE: i64 = "cpu.weight.nice";
    /// the quota and its period, in microseconds.
    CPU_MAX: CpuMax = "cpu.max";
    /// microseconds of unused quota that may be saved for a burst.
    CPU_MAX_BURST: u64 = "cpu.max.burst";
    /// whether the cgroup runs only when its siblings are idle.
    CPU_IDLE: bool = "cpu.idle";
    /// the least utilisation that the scheduler assumes, in percent.
    CPU_UCLAMP_MIN: Uclamp = "cpu.uclamp.min";
    /// the most utilisation that the scheduler assumes, in percent.
    CPU_UCLAMP_MAX: Uclamp = "cpu.uclamp.max";
}

flat_keyed! {
    /// The contents of `cpu.stat`. The keys from `nr_periods` on need the cpu controller.
    CpuStat {
        /// microseconds of CPU time.
        usage_usec: u64,
        /// microseconds in user mode.
        user_usec: u64,
        /// microseconds in the kernel.
        system_usec: u64,
        /// microseconds in user mode with a positive nice value.
        nice_usec: u64,
        /// microseconds that core scheduling kept a sibling CPU idle.
        core_sched_force_idle_usec = "core_sched.force_idle_usec": u64,
        /// the number of quota periods in which the cgroup was runnable.
        nr_periods: u64,
        /// the number of periods in which it ran out of quota.
        nr_throttled: u64,
        /// microseconds throttled, summed over CPUs.
        throttled_usec: u64,
        /// the number of periods in which it used saved quota.
        nr_bursts: u64,
        /// microseconds used beyond the quota in bursts.
        burst_usec: u64,
    }
}

flat_keyed! {
    /// The contents of `cpu.stat.local`, which is empty without the cpu controller.
    CpuStatLocal, may_be_empty: true {
        /// microseconds throttled, by its own quota or an ancestor's.
        throttled_usec: u64,
    }
}

/// The contents of `cpu.max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CpuMax {
    quota: Limit,
    period: u64,
}

impl CpuMax {
    /// Microseconds of CPU time that the cgroup may use in each period.
    pub fn quota(&self) -> Limit {
        self.quota
    }

    /// The period, in microseconds.
    pub fn period(&self) -> u64 {
        self.period
    }
}

impl ParseValue for CpuMax {
    fn scan(scanner: &mut Scanner<'_>) -> Result<Self> {
        scanner.first_line()?;
        Ok(Self {
            quota: scanner.word().limit()?,
            period: scanner.word().uint()?,
        })
    }
}

/// The contents of `cpu.uclamp.min` or `cpu.uclamp.max`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Uclamp(f64);

impl Uclamp {
    /// The clamp, in percent of a CPU's capacity. `max` is 100.
    pub fn percent(&self) -> f64 {
        self.0
    }
}

impl ParseValue for Uclamp {
    fn scan(scanner: &mut Scanner<'_>) -> Result<Self> {
        single(scanner, |word| match word.bytes {
            b"max" => Ok(Self(100.0)),
            _ => word.decimal().map(Self),
        })
    }
}
