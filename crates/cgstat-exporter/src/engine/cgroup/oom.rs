//! OOM kills.

use cgstat::{Version, v2};

use super::{Cgroup, sources};
use crate::cgroups::Subsystem;
use crate::exits::container_counts_kills_of;
use crate::metrics::Family;
use crate::model::WorkloadKind;

pub fn collect(cgroup: &mut Cgroup<'_, '_>, events: Option<v2::MemoryEvents>) {
    let kills = match (cgroup.files.version(Subsystem::Memory), events) {
        (Some(Version::V1), _) => cgroup
            .files
            .read(sources::V1_OOM_CONTROL)
            .and_then(|control| control.oom_kill()),
        (_, Some(events)) => {
            cgroup.out.put(Family::OomSubtree, events.oom_kill());
            own_kills(cgroup, events)
        }
        // The v2 root has no such file. Its 0 keeps sums over the family from being empty.
        (Some(_), None) if cgroup.is_root && cgroup.files.faults() == 0 => Some(0),
        (_, None) => None,
    };
    cgroup.out.put(Family::OomEvents, kills);
    cgroup.counters.oom_kills = kills;
}

/// Dashboards sum the family without a filter, so a parent must not repeat its children's kills.
/// A container answers for the cgroups inside it, in their place.
fn own_kills(cgroup: &mut Cgroup<'_, '_>, events: v2::MemoryEvents) -> Option<u64> {
    let in_subtree = events.oom_kill()?;
    if in_subtree == 0 || cgroup.kind == Some(WorkloadKind::Container) {
        return Some(in_subtree);
    }
    if container_counts_kills_of(cgroup.files.mounts(), cgroup.files.path()) {
        return Some(0);
    }
    // Before Linux 5.2 there is no such file, and `memory.events` is local.
    cgroup
        .files
        .read_or(sources::MEMORY_EVENTS_LOCAL, |_| Some(events))?
        .oom_kill()
}
