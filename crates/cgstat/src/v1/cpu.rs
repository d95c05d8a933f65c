//! The cpu and cpuacct controllers.

use crate::file::files;
use crate::parse::keyed::flat_keyed;
use crate::parse::{ParseRow, Scanner, words};
use crate::{Limit, Result};

files! {
    /// the relative weight, from 2 to 262,144.
    CPU_SHARES: u64 = "cpu.shares";
    /// microseconds of CPU time allowed in each period.
    CPU_CFS_QUOTA_US: Limit = "cpu.cfs_quota_us";
    /// the quota's period, in microseconds.
    CPU_CFS_PERIOD_US: u64 = "cpu.cfs_period_us";
    /// microseconds of unused quota that may be saved for a burst.
    CPU_CFS_BURST_US: u64 = "cpu.cfs_burst_us";
    /// microseconds that real-time tasks may run in each real-time period.
    CPU_RT_RUNTIME_US: Limit = "cpu.rt_runtime_us";
    /// the real-time period, in microseconds.
    CPU_RT_PERIOD_US: u64 = "cpu.rt_period_us";
    /// counts of periods, and nanoseconds throttled.
    CPU_STAT: CpuStat = "cpu.stat";
    /// nanoseconds throttled, by its own quota or an ancestor's.
    CPU_STAT_LOCAL: CpuStatLocal = "cpu.stat.local";
    /// nanoseconds of CPU time, here and below.
    CPUACCT_USAGE: u64 = "cpuacct.usage";
    /// nanoseconds in user mode.
    CPUACCT_USAGE_USER: u64 = "cpuacct.usage_user";
    /// nanoseconds in the kernel.
    CPUACCT_USAGE_SYS: u64 = "cpuacct.usage_sys";
    /// nanoseconds of CPU time, by CPU.
    CPUACCT_USAGE_PERCPU: PerCpu = "cpuacct.usage_percpu";
    /// nanoseconds in user mode, by CPU.
    CPUACCT_USAGE_PERCPU_USER: PerCpu = "cpuacct.usage_percpu_user";
    /// nanoseconds in the kernel, by CPU.
    CPUACCT_USAGE_PERCPU_SYS: PerCpu = "cpuacct.usage_percpu_sys";
    /// nanoseconds in user mode and in the kernel, by CPU.
    CPUACCT_USAGE_ALL: PerCpuModes = "cpuacct.usage_all";
    /// clock ticks in user mode and in the kernel.
    CPUACCT_STAT: CpuacctStat = "cpuacct.stat";
}

flat_keyed! {
    /// The contents of `cpu.stat`.
    CpuStat {
        /// the number of quota periods in which the cgroup was runnable.
        nr_periods: u64,
        /// the number of periods in which it ran out of quota.
        nr_throttled: u64,
        /// nanoseconds throttled, summed over CPUs.
        throttled_time: u64,
        /// nanoseconds spent waiting for a CPU, if scheduler statistics are on.
        wait_sum: u64,
        /// the number of periods in which it used saved quota.
        nr_bursts: u64,
        /// nanoseconds used beyond the quota in bursts.
        burst_time: u64,
    }
}

flat_keyed! {
    /// The contents of `cpu.stat.local`.
    CpuStatLocal {
        /// nanoseconds throttled, by its own quota or an ancestor's.
        throttled_time: u64,
    }
}

flat_keyed! {
    /// The contents of `cpuacct.stat`. A tick is `1 / sysconf(_SC_CLK_TCK)` seconds, usually 10 ms.
    CpuacctStat {
        /// clock ticks in user mode.
        user: u64,
        /// clock ticks in the kernel.
        system: u64,
    }
}

/// One number of a `cpuacct.usage_percpu*` file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PerCpu {
    cpu: u32,
    usage: u64,
}

impl PerCpu {
    /// The position in the list, from 0, which is the CPU's number unless possible CPUs have gaps.
    pub fn cpu(&self) -> u32 {
        self.cpu
    }

    /// Nanoseconds of CPU time.
    pub fn usage(&self) -> u64 {
        self.usage
    }
}

impl ParseRow for PerCpu {
    /// The number of words so far, bad ones included.
    type State = u32;

    fn scan(scanner: &mut Scanner<'_>, count: &mut u32) -> Result<Option<Self>> {
        words(scanner, |word| {
            let cpu = *count;
            *count += 1;
            word.uint().map(|usage| Self { cpu, usage })
        })
    }
}

/// One CPU of `cpuacct.usage_all`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PerCpuModes {
    cpu: u32,
    user: u64,
    system: u64,
}

impl PerCpuModes {
    /// The CPU's number.
    pub fn cpu(&self) -> u32 {
        self.cpu
    }

    /// Nanoseconds in user mode.
    pub fn user(&self) -> u64 {
        self.user
    }

    /// Nanoseconds in the kernel.
    pub fn system(&self) -> u64 {
        self.system
    }
}

impl ParseRow for PerCpuModes {
    type State = ();

    fn scan(scanner: &mut Scanner<'_>, (): &mut ()) -> Result<Option<Self>> {
        while scanner.next_line() {
            let first = scanner.word();
            if first.bytes != b"cpu" {
                return Ok(Some(Self {
                    cpu: first.uint32()?,
                    user: scanner.word().uint()?,
                    system: scanner.word().uint()?,
                }));
            }
        }
        Ok(None)
    }
}
