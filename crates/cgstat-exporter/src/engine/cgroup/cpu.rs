//! CPU time and throttling.

use std::time::Duration;

use cgstat::Version;

use super::{Cgroup, sources};
use crate::cgroups::Subsystem;
use crate::metrics::{Collector, Family, pack_time};

/// The unit of `cpuacct.stat`, which is part of the kernel's interface whatever its timer's rate.
const TICK_MILLISECONDS: u64 = 10;

struct Throttling {
    periods: Option<u64>,
    throttled_periods: Option<u64>,
    throttled: Option<Duration>,
    burst_periods: Option<u64>,
    burst: Option<Duration>,
}

pub fn collect(cgroup: &mut Cgroup<'_, '_>) {
    let has_quota = cgroup.settings.cpu_quota.value().is_some();
    let mut throttling = match cgroup.files.version(Subsystem::Cpuacct) {
        Some(Version::V1) => {
            v1_usage(cgroup);
            None
        }
        _ => v2(cgroup),
    };
    if has_quota && cgroup.files.version(Subsystem::Cpu) == Some(Version::V1) {
        throttling = v1_throttling(cgroup);
    }
    if let Some(throttling) = throttling.filter(|_| has_quota) {
        cgroup.out.put(Family::CpuPeriods, throttling.periods);
        cgroup
            .out
            .put(Family::CpuThrottledPeriods, throttling.throttled_periods);
        cgroup
            .out
            .put_time(Family::CpuThrottled, throttling.throttled);
        cgroup
            .out
            .put(Family::CpuBurstPeriods, throttling.burst_periods);
        cgroup.out.put_time(Family::CpuBurst, throttling.burst);
    }
}

/// The least that an exit's record needs.
pub fn collect_total(cgroup: &mut Cgroup<'_, '_>) {
    match cgroup.files.version(Subsystem::Cpuacct) {
        Some(Version::V1) => v1_total(cgroup),
        _ => drop(v2(cgroup)),
    }
}

fn v2(cgroup: &mut Cgroup<'_, '_>) -> Option<Throttling> {
    let stat = cgroup.files.read(sources::CPU_STAT)?;
    let time = |microseconds: Option<u64>| microseconds.map(Duration::from_micros);
    put_total(cgroup, time(stat.usage_usec()));
    cgroup.out.put_time(Family::CpuUser, time(stat.user_usec()));
    cgroup
        .out
        .put_time(Family::CpuSystem, time(stat.system_usec()));
    Some(Throttling {
        periods: stat.nr_periods(),
        throttled_periods: stat.nr_throttled(),
        throttled: time(stat.throttled_usec()),
        burst_periods: stat.nr_bursts(),
        burst: time(stat.burst_usec()),
    })
}

fn v1_usage(cgroup: &mut Cgroup<'_, '_>) {
    // Queries sum over `cpu`, so the total and its parts must never be there together.
    if !(cgroup.is_on(Collector::PerCpu) && v1_usage_per_cpu(cgroup)) {
        v1_total(cgroup);
    }
    if let Some(modes) = cgroup.files.read(sources::V1_CPU_MODES) {
        let time = |ticks: u64| Duration::from_millis(ticks.saturating_mul(TICK_MILLISECONDS));
        cgroup.out.put_time(Family::CpuUser, modes.user().map(time));
        cgroup
            .out
            .put_time(Family::CpuSystem, modes.system().map(time));
    }
}

fn v1_total(cgroup: &mut Cgroup<'_, '_>) {
    let usage = cgroup.files.read(sources::V1_CPU_USAGE);
    put_total(cgroup, usage.map(Duration::from_nanos));
}

/// False if the file gave no number.
fn v1_usage_per_cpu(
    Cgroup {
        files,
        out,
        counters,
        ..
    }: &mut Cgroup<'_, '_>,
) -> bool {
    files.rows(sources::V1_CPU_USAGE_PERCPU, |row| {
        let usage = Duration::from_nanos(row.usage());
        counters.cpu = Some(counters.cpu.unwrap_or_default().saturating_add(usage));
        if !usage.is_zero() {
            let detail = out.formatted_detail("cpu", format_args!("cpu{:02}", row.cpu()));
            out.put_with(Family::CpuUsage, detail, pack_time(usage));
        }
    });
    counters.cpu.is_some()
}

fn v1_throttling(cgroup: &mut Cgroup<'_, '_>) -> Option<Throttling> {
    let stat = cgroup.files.read(sources::V1_CPU_STAT)?;
    Some(Throttling {
        periods: stat.nr_periods(),
        throttled_periods: stat.nr_throttled(),
        throttled: stat.throttled_time().map(Duration::from_nanos),
        burst_periods: stat.nr_bursts(),
        burst: stat.burst_time().map(Duration::from_nanos),
    })
}

/// As in cAdvisor, a cgroup that has never run has no series.
fn put_total(cgroup: &mut Cgroup<'_, '_>, usage: Option<Duration>) {
    cgroup.counters.cpu = usage;
    let usage = usage.filter(|usage| !usage.is_zero());
    cgroup.out.put_with(
        Family::CpuUsage,
        cgroup.shared.cpu_total,
        usage.map(pack_time),
    );
}
