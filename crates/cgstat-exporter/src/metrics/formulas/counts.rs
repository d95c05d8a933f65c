//! The families that count once for a whole workload, while it runs and after it has ended.

use std::time::Duration;

use crate::metrics::families::Family;
use crate::metrics::snapshot::Snapshot;
use crate::model::{Count, Counts, Exit, Peaks};

pub fn put_counts(out: &mut Snapshot, counts: &Counts) {
    out.put(Family::OomEvents, counts[Count::OomKills].value());
    out.put(Family::ForksRefused, counts[Count::RefusedForks].value());
    out.put(Family::CpuPeriods, counts[Count::Periods].value());
    out.put(
        Family::CpuThrottledPeriods,
        counts[Count::ThrottledPeriods].value(),
    );
    let throttled = counts[Count::ThrottledNanoseconds].value();
    out.put_time(Family::CpuThrottled, throttled.map(Duration::from_nanos));
}

pub fn put_processes(out: &mut Snapshot, [processes, descriptors, sockets]: [Option<u64>; 3]) {
    out.put(Family::Processes, processes);
    out.put(Family::FileDescriptors, descriptors);
    out.put(Family::Sockets, sockets);
}

pub fn put_peaks(out: &mut Snapshot, peaks: Peaks, unreclaimable: Option<u64>) {
    out.put(Family::MemoryUnreclaimable, unreclaimable);
    out.put(Family::MemoryUnreclaimablePeak, peaks.unreclaimable);
    out.put(Family::CpuPeak, peaks.microcores);
}

pub fn put_exit(out: &mut Snapshot, exit: &Exit) {
    out.put(Family::ExitedOomKills, exit.oom_kills);
    out.put_time(Family::ExitedCpu, exit.usage.cpu.value());
    out.put(Family::ExitedMemoryPeak, exit.usage.memory_peak.value());
    out.put_time(Family::ExitedTime, Some(exit.ended));
    out.put(Family::ExitedStartTime, exit.started);
    out.put_time(Family::ExitedThrottled, exit.throttled);
    out.put(Family::ExitedRefusedForks, exit.refused_forks);
    out.put(Family::ExitedMemoryLimit, exit.allowance.memory);
    out.put(Family::ExitedCpuQuota, exit.allowance.microcores);
    out.put(Family::ExitedCpusetCpus, exit.allowance.cpus);
}

/// Keeps the kills of a cgroup that has gone in the family that alerts watch. Otherwise a kill
/// that ends its cgroup would never be seen to raise it.
pub fn put_last_kills(out: &mut Snapshot, kills: u64) {
    out.put(Family::OomEvents, Some(kills).filter(|&kills| kills > 0));
}
