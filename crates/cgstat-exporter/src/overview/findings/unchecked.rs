//! What no finding could have told of, for want of its numbers.

use crate::metrics::{Collector, Family, Snapshot, Standing};
use crate::model::Need;
use crate::overview::groups::{self, is_on};
use crate::overview::row::{Place, Row};

pub fn unchecked(snapshot: &Snapshot, rows: &[Row]) -> Vec<&'static str> {
    let is_off = |collector| !snapshot.collectors().has(collector);
    let is_left_out = |group| !is_on(snapshot, group);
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
    let lacks_memory =
        lacks(Family::MemoryUnreclaimable) || is_left_out(&[Family::MemoryEffectiveLimit]);
    let lacks_cpu = is_left_out(groups::CPU) || lacks(Family::CpuUsage) && lacks(Family::CpuUser);
    let lacks_layers = is_left_out(groups::LAYERS);
    let lacks_pressure =
        lacks(Family::PressureCpuSome) && groups::STALLS.iter().all(|&it| lacks(it));
    let parents_count_kills = !snapshot.summary.kills_are_local
        && (snapshot.values(Family::OomSubtree))
            .any(|(subject, _)| snapshot.standings()[subject] == Standing::Outside);
    let checks = [
        (
            snapshot.summary.lacks_cgroups,
            "the cgroups that a limit leaves out",
        ),
        (
            snapshot.summary.has_only_workloads,
            "cgroups that are no workloads",
        ),
        (
            snapshot.summary.has_only_some_containers,
            "the containers that flags leave out",
        ),
        (lacks(Family::OomEvents), "OOM kills"),
        (
            !lacks(Family::OomEvents)
                && (!snapshot.contents().needs().has(Need::LastCounts) || !parents_count_kills),
            "kills in cgroups that went before they were read",
        ),
        (is_left_out(groups::EXITS), "exits and restarts"),
        (
            !is_left_out(groups::EXITS) && any_listed(has_no_record),
            "failures and restarts of services and pods",
        ),
        (is_off(Collector::Health), "health"),
        (lacks_memory, "memory limits"),
        (
            !lacks_memory && any_listed(is_limited_cgroup),
            "memory limits of cgroups that are no workloads",
        ),
        (lacks_cpu, "throttling and starvation (no CPU time is read)"),
        (!lacks_cpu && is_left_out(groups::THROTTLING), "throttling"),
        (
            lacks_pressure,
            "starvation and stalls (no pressure is read)",
        ),
        (
            !lacks_pressure && is_left_out(groups::STALLS),
            "starvation and stalls (not all pressure is read)",
        ),
        (is_left_out(&[Family::ForksRefused]), "refused forks"),
        (
            is_off(Collector::Filesystem) || is_left_out(groups::FILESYSTEMS),
            "full disks",
        ),
        (lacks_layers, "sizes of containers"),
        (
            !lacks_layers && is_left_out(groups::VOLUMES),
            "sizes of volumes",
        ),
        (
            is_left_out(groups::PEAKS),
            "short spikes (no peaks are sampled)",
        ),
        (
            snapshot.summary.peaks_are_late,
            "some spikes (sampling has fallen behind)",
        ),
    ];
    checks.iter().filter(|it| it.0).map(|it| it.1).collect()
}
