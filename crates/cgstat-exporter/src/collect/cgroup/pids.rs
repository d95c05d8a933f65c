//! Threads and processes.

use cgstat::{Version, v1, v2};

use super::{Cgroup, sources};
use crate::metrics::Family;
use crate::tree::{Reader, Source, Subsystem};

pub fn collect(
    Cgroup {
        files,
        out,
        settings,
        ..
    }: &mut Cgroup<'_, '_>,
) {
    let faults = files.faults();
    let mut threads = files.read(sources::PIDS_CURRENT);
    if threads.is_none()
        && files.faults() == faults
        && files.version(Subsystem::Pids) == Some(Version::V2)
    {
        // cAdvisor's stand-in. A threaded cgroup refuses to list processes.
        threads = [v2::CGROUP_PROCS, v2::CGROUP_THREADS]
            .into_iter()
            .find_map(|file| {
                let mut count = 0;
                files
                    .rows(Source::transient(Subsystem::Pids, file), |_| count += 1)
                    .then_some(count)
            });
    }
    out.put(Family::Threads, threads);
    out.put(Family::ThreadsMax, settings.pids_limit.zero_if_unlimited());
    out.put(
        Family::ForksRefused,
        files
            .read(sources::PIDS_EVENTS)
            .and_then(|events| events.max()),
    );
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
