//! What no finding could have told of, for want of its numbers.

use crate::metrics::{Collector, Family, Snapshot, Standing};
use crate::overview::row::{Place, Row};

pub fn unchecked(snapshot: &Snapshot, rows: &[Row]) -> Vec<&'static str> {
    let is_off = |collector| !snapshot.collectors().has(collector);
    let lacks = |family| snapshot.column(family).is_empty();
    let any_listed =
        |is: fn(&Row) -> bool| rows.iter().any(|it| it.place == Place::Listed && is(it));
    let has_no_record = |row: &Row| {
        let identity = row.subject.identity();
        identity.is_head && identity.metadata().is_none_or(|it| it.life.is_none())
    };
    let is_limited_cgroup = |row: &Row| {
        !row.subject.identity().is_head && row.memory.limit.is_some() && row.state.has_processes()
    };
    let lacks_memory = lacks(Family::MemoryUnreclaimable) || is_off(Collector::Limits);
    let parents_count_kills = !snapshot.summary.kills_are_local
        && (snapshot.values(Family::OomSubtree))
            .any(|(subject, _)| snapshot.standings()[subject] == Standing::Outside);
    let checks = [
        (
            snapshot.summary.lacks_cgroups,
            "the cgroups that a limit leaves out",
        ),
        (lacks(Family::OomEvents), "OOM kills"),
        (
            !lacks(Family::OomEvents) && (is_off(Collector::Exits) || !parents_count_kills),
            "kills in cgroups that went before they were read",
        ),
        (is_off(Collector::Info), "exits and restarts"),
        (
            !is_off(Collector::Info) && any_listed(has_no_record),
            "failures and restarts of services and pods",
        ),
        (is_off(Collector::Health), "health"),
        (lacks_memory, "memory limits"),
        (
            !lacks_memory && any_listed(is_limited_cgroup),
            "memory limits of cgroups that are no workloads",
        ),
        (
            lacks(Family::CpuUsage) && lacks(Family::CpuUser),
            "throttling and starvation (no CPU time is read)",
        ),
        (
            lacks(Family::PressureCpuSome),
            "starvation and stalls (no pressure is read)",
        ),
        (is_off(Collector::Pids), "refused forks"),
        (is_off(Collector::Filesystem), "full disks"),
        (is_off(Collector::Disk), "sizes of containers"),
        (
            is_off(Collector::Peaks),
            "short spikes (no peaks are sampled)",
        ),
        (
            snapshot.summary.peaks_are_late,
            "some spikes (sampling has fallen behind)",
        ),
    ];
    checks.iter().filter(|it| it.0).map(|it| it.1).collect()
}
