use std::time::{Duration, Instant};

use nix::unistd::{SysconfVar, sysconf};

use super::{Cgroup, Reading, figures};
use crate::{Controller, Dir, Limit, Result, Version, v1, v2};

figures! {
    /// A sample of a cgroup's CPU counters and quota, from [`Cgroup::cpu`].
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
    taken: Instant,
    ids: [Option<u64>; 2],
}

impl Cgroup {
    /// Reads CPU time, throttling and the quota.
    pub fn cpu(&self) -> Result<Cpu> {
        let [account, control] = [Controller::Cpuacct, Controller::Cpu].map(|c| self.member(c));
        let ids = [account, control].map(|member| member.map(|member| member.id));
        let mut cpu = Cpu::absent(Instant::now(), ids);
        let mut reading = Reading::default();
        let on =
            |version| [account, control].map(|member| member.filter(|m| m.version() == version));

        let [account, control] = on(Version::V2);
        if let Some(member) = account.or(control)
            && let Some(stat) = reading.read(&member.dir, v2::CPU_STAT)
        {
            if account.is_some() {
                cpu.usage = stat.usage_usec().map(Duration::from_micros);
                cpu.user = stat.user_usec().map(Duration::from_micros);
                cpu.system = stat.system_usec().map(Duration::from_micros);
            }
            cpu.periods = stat.nr_periods();
            cpu.throttled_periods = stat.nr_throttled();
            cpu.throttled = stat.throttled_usec().map(Duration::from_micros);
        }
        if let Some(max) = control.and_then(|member| reading.read(&member.dir, v2::CPU_MAX)) {
            cpu.quota = Some(max.quota().map(Duration::from_micros));
            cpu.period = Some(Duration::from_micros(max.period()));
        }

        let [account, control] = on(Version::V1);
        if let Some(member) = account {
            cpu.read_v1_usage(&member.dir, &mut reading);
        }
        if let Some(member) = control {
            cpu.read_v1_quota(&member.dir, &mut reading);
        }
        cpu.first_error = reading.finish(self, "the cgroup has no CPU statistics")?;
        Ok(cpu)
    }
}

impl Cpu {
    fn read_v1_usage(&mut self, dir: &Dir, reading: &mut Reading) {
        self.usage = reading
            .read(dir, v1::CPUACCT_USAGE)
            .map(Duration::from_nanos);
        if let Some(stat) = reading.read(dir, v1::CPUACCT_STAT) {
            self.user = stat.user().and_then(from_ticks);
            self.system = stat.system().and_then(from_ticks);
        }
    }

    fn read_v1_quota(&mut self, dir: &Dir, reading: &mut Reading) {
        if let Some(stat) = reading.read(dir, v1::CPU_STAT) {
            self.periods = stat.nr_periods();
            self.throttled_periods = stat.nr_throttled();
            self.throttled = stat.throttled_time().map(Duration::from_nanos);
        }
        let quota = reading.read(dir, v1::CPU_CFS_QUOTA_US);
        self.quota = quota.map(|quota| quota.map(Duration::from_micros));
        self.period = reading
            .read(dir, v1::CPU_CFS_PERIOD_US)
            .map(Duration::from_micros);
    }

    /// What happened between an `earlier` sample of the same cgroup and this one.
    ///
    /// A figure is `None`, never negative or huge, if its counter was reset in between or the
    /// cgroup was removed and made again. The next pair of samples is good again.
    pub fn since(&self, earlier: &Self) -> CpuRate {
        let elapsed = self.taken.saturating_duration_since(earlier.taken);
        let is_comparable = self.ids == earlier.ids && !elapsed.is_zero();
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
            // The two counters are not read under a lock, so one may be a period ahead.
            Some(throttled.min(periods) as f64 / periods.max(1) as f64)
        };
        CpuRate {
            elapsed,
            cpus: cpus().filter(|_| is_comparable),
            throttled_share: throttled_share().filter(|_| is_comparable),
        }
    }
}

fn from_ticks(ticks: u64) -> Option<Duration> {
    let per_second = sysconf(SysconfVar::CLK_TCK).ok()??;
    Duration::from_secs(ticks).checked_div(per_second.try_into().ok()?)
}

/// CPU use between two samples, from [`Cpu::since`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CpuRate {
    elapsed: Duration,
    cpus: Option<f64>,
    throttled_share: Option<f64>,
}

impl CpuRate {
    /// The time between the samples, by the monotonic clock.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The mean number of CPUs in use: 1.5 is one and a half CPUs.
    pub fn cpus(&self) -> Option<f64> {
        self.cpus
    }

    /// The share of quota periods that were throttled, from 0 to 1. It is 0 if none passed.
    pub fn throttled_share(&self) -> Option<f64> {
        self.throttled_share
    }
}
