//! CPU time.

use crate::metrics::families::Family;
use crate::metrics::family::pack_time;
use crate::metrics::snapshot::{Detail, Snapshot};
use crate::model::Reading;

/// As in cAdvisor, a cgroup or a processor that has never run has no series of usage.
pub fn put(out: &mut Snapshot, reading: &Reading, total: Detail) {
    // Queries sum over `cpu`, so the total and its parts must never be there together.
    let per_processor = &reading.lists.per_processor;
    if per_processor.is_empty() {
        let usage = reading.usage.cpu.value().filter(|time| !time.is_zero());
        out.put_with(Family::CpuUsage, total, usage.map(pack_time));
    }
    for &(processor, time) in per_processor.iter().filter(|(_, time)| !time.is_zero()) {
        let detail = out.formatted_detail("cpu", format_args!("cpu{processor:02}"));
        out.put_with(Family::CpuUsage, detail, pack_time(time));
    }
    out.put_time(Family::CpuUser, reading.cpu.user.value());
    out.put_time(Family::CpuSystem, reading.cpu.system.value());
    out.put(Family::CpuBurstPeriods, reading.cpu.burst_periods.value());
    out.put_time(Family::CpuBurst, reading.cpu.burst.value());
}
