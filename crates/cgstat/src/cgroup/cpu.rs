use std::time::Duration;

use super::figures::{Reading, figures, rates};
use super::stamp::Stamp;
use super::{Cgroup, Files, Reader, Slots};
use crate::text::Text;
use crate::{Controller, Error, Limit, Result, Version, sys, v1, v2};

figures! {
    /// A sample of a cgroup's CPU counters and quota, from [`Cgroup::cpu`].
    ///
    /// Its throttling is that by the cgroup's own quota. [`Cgroup::throttling`] includes ancestors'.
    Cpu {
        /// CPU time used, from `cpu.stat` or `cpuacct.usage`.
        usage: Duration,
        /// CPU time in user mode, from `cpu.stat` or `cpuacct.stat`.
        user: Duration,
        /// CPU time in the kernel, from `cpu.stat` or `cpuacct.stat`.
        system: Duration,
        /// The number of quota periods in which the cgroup was runnable, from `cpu.stat`.
        periods: u64,
        /// The number of those in which it ran out of quota, from `cpu.stat`.
        throttled_periods: u64,
        /// Time throttled, summed over CPUs, from `cpu.stat`.
        throttled: Duration,
        /// Its own quota of CPU time in each period, from `cpu.max` or `cpu.cfs_quota_us`.
        quota: Limit<Duration>,
        /// The quota's period, from `cpu.max` or `cpu.cfs_period_us`.
        period: Duration,
    }
    stamp: Stamp,
}

impl Cgroup {
    /// Reads CPU time, and the cgroup's own quota and throttling.
    pub fn cpu(&self) -> Result<Cpu> {
        Cpu::read(&mut self.reader()).map_err(Error::removed_as_not_found)
    }
}

const V1_USAGE_FILES: &[Text] = &[v1::CPUACCT_USAGE.name, v1::CPUACCT_STAT.name];
const V1_QUOTA_FILES: &[Text] = &[
    v1::CPU_STAT.name,
    v1::CPU_CFS_QUOTA_US.name,
    v1::CPU_CFS_PERIOD_US.name,
];

impl Cpu {
    pub(super) fn hold(cgroup: &Cgroup, slots: &mut Slots) -> Result<()> {
        let (stat, max) = (v2::CPU_STAT.name, v2::CPU_MAX.name);
        slots.hold_own(cgroup.tree(Controller::Cpuacct), V1_USAGE_FILES, &[stat])?;
        slots.hold_own(cgroup.tree(Controller::Cpu), V1_QUOTA_FILES, &[stat, max])
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let trees = [Controller::Cpuacct, Controller::Cpu].map(|it| reader.tree(it));
        let mut cpu = Self::absent(reader.stamp(trees.map(|tree| Some(tree?.member.id))));
        let mut reading = Reading::default();
        let on = |version| trees.map(|tree| tree.filter(|tree| tree.member.version() == version));

        let [account, control] = on(Version::V2);
        if let Some(tree) = account.or(control) {
            let files = &mut reader.level(tree, 0);
            if let Some(stat) = reading.read(files, v2::CPU_STAT) {
                if account.is_some() {
                    cpu.usage = stat.usage_usec().map(Duration::from_micros);
                    cpu.user = stat.user_usec().map(Duration::from_micros);
                    cpu.system = stat.system_usec().map(Duration::from_micros);
                }
                cpu.periods = stat.nr_periods();
                cpu.throttled_periods = stat.nr_throttled();
                cpu.throttled = stat.throttled_usec().map(Duration::from_micros);
            }
            if let Some(max) = control.and_then(|_| reading.read(files, v2::CPU_MAX)) {
                cpu.quota = Some(max.quota().map(Duration::from_micros));
                cpu.period = Some(Duration::from_micros(max.period()));
            }
        }

        let [account, control] = on(Version::V1);
        if let Some(tree) = account {
            cpu.read_v1_usage(&mut reader.level(tree, 0), &mut reading);
        }
        if let Some(tree) = control {
            cpu.read_v1_quota(&mut reader.level(tree, 0), &mut reading);
        }
        let tree = trees[0].or(trees[1]);
        cpu.first_error = reading.finish(reader, tree, "the cgroup has no CPU statistics")?;
        Ok(cpu)
    }

    fn read_v1_usage(&mut self, files: &mut Files<'_>, reading: &mut Reading) {
        self.usage = reading
            .read(files, v1::CPUACCT_USAGE)
            .map(Duration::from_nanos);
        if let Some(stat) = reading.read(files, v1::CPUACCT_STAT) {
            self.user = stat.user().and_then(from_ticks);
            self.system = stat.system().and_then(from_ticks);
        }
    }

    fn read_v1_quota(&mut self, files: &mut Files<'_>, reading: &mut Reading) {
        if let Some(stat) = reading.read(files, v1::CPU_STAT) {
            self.periods = stat.nr_periods();
            self.throttled_periods = stat.nr_throttled();
            self.throttled = stat.throttled_time().map(Duration::from_nanos);
        }
        let quota = reading.read(files, v1::CPU_CFS_QUOTA_US);
        self.quota = quota.map(|quota| quota.map(Duration::from_micros));
        self.period = reading
            .read(files, v1::CPU_CFS_PERIOD_US)
            .map(Duration::from_micros);
    }

    /// What happened between an `earlier` sample of the same cgroup and this one.
    ///
    /// A figure is `None`, never negative or huge, if its counter was reset in between or the
    /// cgroup was removed and made again. The next pair of samples is good again.
    pub fn since(&self, earlier: &Self) -> CpuRate {
        let (elapsed, is_comparable) = self.stamp.since(&earlier.stamp);
        let cpus = || {
            Some(
                self.usage?
                    .checked_sub(earlier.usage?)?
                    .div_duration_f64(elapsed),
            )
        };
        let throttled_share = || {
            let periods = self.periods?.checked_sub(earlier.periods?)?;
            let throttled = self
                .throttled_periods?
                .checked_sub(earlier.throttled_periods?)?;
            Some(share(throttled, periods))
        };
        CpuRate {
            elapsed,
            cpus: cpus().filter(|_| is_comparable),
            throttled_share: throttled_share().filter(|_| is_comparable),
        }
    }
}

/// The share of `periods` that were `throttled`.
pub(super) fn share(throttled: u64, periods: u64) -> f64 {
    // The two counters are not read under a lock, so one may be a period ahead.
    throttled.min(periods) as f64 / periods.max(1) as f64
}

fn from_ticks(ticks: u64) -> Option<Duration> {
    Duration::from_secs(ticks).checked_div(sys::ticks_per_second()?)
}

rates! {
    /// CPU use between two samples, from [`Cpu::since`].
    CpuRate {
        /// The mean number of CPUs in use: 1.5 is one and a half CPUs.
        cpus: f64,
        /// The share of periods in which the cgroup ran out of its own quota, from 0 to 1. It is 0
        /// if none passed, as under only an ancestor's quota: [`Cgroup::throttling`] shows that too.
        throttled_share: f64,
    }
}
