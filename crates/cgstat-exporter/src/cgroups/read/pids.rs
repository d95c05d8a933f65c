//! Threads, processes and refused forks.

use cgstat::{Version, v1, v2};

use super::events::{key, own_share};
use crate::cgroups::mounts::Subsystem;
use crate::cgroups::reader::{Reader, Source};
use crate::cgroups::sources;
use crate::model::{Count, Field, Need, Needs, Reading};

pub fn read(files: &mut Reader<'_>, needs: Needs, reading: &mut Reading) {
    if needs.has(Need::Threads) {
        reading.threads = (files.read(sources::PIDS_CURRENT)).or_if_absent(|| count_members(files));
    }
    if needs.has(Need::RefusedForks) {
        let mut refused = key(&files.read(sources::PIDS_EVENTS), |it| it.max());
        if files.version(Subsystem::Pids) == Some(Version::V2) {
            reading.counts[Count::SubtreeRefusedForks] = refused;
            let pair = [sources::PIDS_EVENTS, sources::PIDS_EVENTS_LOCAL];
            refused = own_share(files, refused, pair, |it| it.max());
        }
        reading.counts[Count::RefusedForks] = refused;
    }
}

/// cAdvisor's stand-in on v2. A threaded cgroup refuses to list processes.
fn count_members(files: &mut Reader<'_>) -> Field<u64> {
    if files.version(Subsystem::Pids) != Some(Version::V2) {
        return Field::Absent;
    }
    let mut count = |file| {
        let mut count = 0;
        let listed = files.rows(Source::transient(Subsystem::Pids, file), |_| count += 1);
        listed.map(|()| count)
    };
    count(v2::CGROUP_PROCS).or_if_absent(|| count(v2::CGROUP_THREADS))
}

/// Adds the processes that are directly in the cgroup, as the hierarchy of `subsystem` has them.
pub fn list_processes(files: &mut Reader<'_>, subsystem: Subsystem, reading: &mut Reading) {
    let file = match files.version(subsystem) {
        Some(Version::V1) => v1::CGROUP_PROCS,
        _ => v2::CGROUP_PROCS,
    };
    let pids = &mut reading.lists.pids;
    let listed = files.rows(Source::transient(subsystem, file), |pid| pids.push(pid));
    reading.counts[Count::Processes] = listed.map(|()| pids.len() as u64);
}
