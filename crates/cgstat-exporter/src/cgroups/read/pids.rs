//! Threads, processes and refused forks.

use cgstat::{Version, v1, v2};

use super::events::{key, own_share};
use crate::cgroups::mounts::Subsystem;
use crate::cgroups::reader::{Reader, Source};
use crate::cgroups::{sources, vouch};
use crate::model::{Count, Field, Need, Needs, Reading};

pub fn read(files: &mut Reader<'_>, needs: Needs, reading: &mut Reading) {
    if needs.has(Need::Threads) {
        files.unless_vouched_for(vouch::THREADS, &mut reading.threads, |files, threads| {
            *threads = files.read(sources::PIDS_CURRENT);
            *threads == Field::Present(0)
        });
        reading.threads = reading.threads.or_if_absent(|| count_members(files));
    }
    if needs.has(Need::RefusedForks) {
        let mut refused = Field::Absent;
        files.unless_vouched_for(vouch::REFUSED_FORKS, &mut refused, |files, refused| {
            *refused = key(&files.read(sources::PIDS_EVENTS), |it| it.max());
            refused.value().is_some()
        });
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

/// Adds the processes that are directly in the cgroup. As in cAdvisor they are those of the `cpu`
/// hierarchy, but on v1 a workload may have cgroups only in others.
pub fn list_processes(files: &mut Reader<'_>, is_in_workload: bool, reading: &mut Reading) {
    let others = [Subsystem::Pids, Subsystem::Memory, Subsystem::Unified];
    let mut choices = [Subsystem::Cpu]
        .into_iter()
        .chain(others.into_iter().filter(|_| is_in_workload));
    if let Some((subsystem, version)) = choices.find_map(|it| Some((it, files.version(it)?))) {
        let file = if version == Version::V1 {
            v1::CGROUP_PROCS
        } else {
            v2::CGROUP_PROCS
        };
        let pids = &mut reading.lists.pids;
        reading.process_list = files.rows(Source::transient(subsystem, file), |pid| pids.push(pid));
    }
}
