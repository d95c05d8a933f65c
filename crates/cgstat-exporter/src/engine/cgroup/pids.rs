//! Threads and processes.

use cgstat::{Version, v1, v2};

use super::{Cgroup, sources};
use crate::cgroups::{Reader, Source, Subsystem};
use crate::metrics::Family;

pub fn collect(
    Cgroup {
        files,
        out,
        settings,
        ..
    }: &mut Cgroup<'_, '_>,
) {
    out.put(
        Family::Threads,
        files.read_or(sources::PIDS_CURRENT, count_members),
    );
    out.put(Family::ThreadsMax, settings.pids_limit.zero_if_unlimited());
    out.put(
        Family::ForksRefused,
        files
            .read(sources::PIDS_EVENTS)
            .and_then(|events| events.max()),
    );
}

/// cAdvisor's stand-in on v2. A threaded cgroup refuses to list processes.
fn count_members(files: &mut Reader<'_>) -> Option<u64> {
    if files.version(Subsystem::Pids) != Some(Version::V2) {
        return None;
    }
    [v2::CGROUP_PROCS, v2::CGROUP_THREADS]
        .into_iter()
        .find_map(|file| {
            let mut count = 0;
            files
                .rows(Source::transient(Subsystem::Pids, file), |_| count += 1)
                .then_some(count)
        })
}

/// Replaces `pids` with the processes directly in the cgroup. False if they cannot be listed.
pub fn list_processes(files: &mut Reader<'_>, pids: &mut Vec<u32>) -> bool {
    let file = match files.version(Subsystem::Cpu) {
        Some(Version::V1) => v1::CGROUP_PROCS,
        _ => v2::CGROUP_PROCS,
    };
    pids.clear();
    files.rows(Source::transient(Subsystem::Cpu, file), |pid| {
        pids.push(pid)
    })
}
