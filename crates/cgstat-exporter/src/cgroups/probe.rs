//! Reads single cgroups by their paths, outside any walk of the tree. It holds no descriptor.

use std::cell::Cell;
use std::sync::Arc;

use cgstat::{Dir, Hierarchy, Version, v1, v2};

use super::mounts::{Failure, Mounts, Subsystem, is_exhaustion};
use super::node::{Directory, Files};
use super::read;
use super::reader::{Budget, Outcome, Reader, Source, UNLISTED, report};
use super::unwanted::Unwanted;
use crate::model::{
    Allowance, Count, Counts, Field, Inherited, Inode, Need, Needs, Reading, Usage, paths_down_to,
};
use crate::telemetry::Telemetry;

const COUNTERS: Needs = Needs::of(&[
    Need::OomKills,
    Need::MemoryPeak,
    Need::CpuTime,
    Need::Throttling,
    Need::RefusedForks,
]);
/// Enough to have the oldest among them, as a rule.
const SOME_PROCESSES: usize = 16;
const USAGE: Needs = Needs::of(&[Need::MemoryPeak, Need::CpuTime]);
const LIMITS: Needs = Needs::of(&[Need::MemoryLimit, Need::CpuQuota, Need::InheritedLimits]);

/// What could be read of a cgroup that has emptied, in a race with its removal.
#[derive(Clone, Copy, Debug, Default)]
pub struct LastReading {
    pub usage: Usage,
    pub counts: Counts,
    pub allowance: Allowance,
}

impl LastReading {
    /// False for a cgroup that was only made, and never ran anything.
    pub fn has_run(&self) -> bool {
        let kills = [Count::OomKills, Count::SubtreeOomKills];
        self.usage.has_used_cpu() || kills.into_iter().any(|kills| self.counts.has_any(kills))
    }
}

#[derive(Clone)]
pub struct Probe {
    mounts: Mounts,
    needs: Needs,
    pub unwanted: Unwanted,
    /// A read has failed for a reason that will pass.
    was_interrupted: Cell<bool>,
    telemetry: Arc<Telemetry>,
}

impl Probe {
    pub fn new(hierarchy: &Hierarchy, needs: Needs, telemetry: Arc<Telemetry>) -> Self {
        Self {
            mounts: Mounts::all(hierarchy),
            needs,
            unwanted: Unwanted::default(),
            was_interrupted: Cell::new(false),
            telemetry,
        }
    }

    /// The counters of whichever cgroup is at `path` now, without its allowance. There is little
    /// time, so its `unified` directory is not opened again.
    pub(super) fn counters(
        &self,
        path: &[u8],
        unified: Option<(Dir, u64)>,
    ) -> (Inode, LastReading) {
        if self.unwanted.covers(path) {
            return Default::default();
        }
        // Its CPU time tells whether anything has run in it.
        let needs = self.needs.union(Needs::of(&[Need::CpuTime]));
        let (inode, reading) = self.read(path, unified, needs.intersection(COUNTERS));
        let (usage, counts, allowance) = (reading.usage, reading.counts, Allowance::default());
        (
            inode,
            LastReading {
                usage,
                counts,
                allowance,
            },
        )
    }

    /// CPU time and peak memory, unless the cgroup is no longer `inode`.
    pub fn usage(&self, path: &[u8], inode: Inode) -> Usage {
        if !self.wants_exit(path) {
            return Usage::default();
        }
        let (found, reading) = self.read(path, None, self.needs.intersection(USAGE));
        if found == inode {
            reading.usage
        } else {
            Usage::default()
        }
    }

    fn wants_exit(&self, path: &[u8]) -> bool {
        self.needs.has(Need::Exits) && !self.unwanted.covers(path)
    }

    fn read(&self, path: &[u8], unified: Option<(Dir, u64)>, needs: Needs) -> (Inode, Reading) {
        let mut reading = Reading::default();
        let (inode, _) = self.with_files(path, |files| {
            if let Some(opened) = unified {
                files.adopt(Subsystem::Unified, opened);
            }
            read::read(files, needs, None, &mut reading, &mut Default::default());
            files.inode()
        });
        (inode, reading)
    }

    /// The limits in force. They are unknown unless the cgroup is still `inode`, since those of the
    /// ancestors alone would be too loose.
    pub fn allowance(&self, path: &[u8], inode: Inode) -> Allowance {
        if !self.wants_exit(path) || !self.needs.has_any(&[Need::InheritedLimits, Need::Cpuset]) {
            return Allowance::default();
        }
        let needs = self.needs.intersection(LIMITS);
        let settings = |path| self.with_files(path, |it| (read::settings(it, needs), it.inode()));
        // The cgroup itself is the first to be removed, so it is the first to be read.
        let ((own, found), outcome) = settings(path);
        if found != inode || outcome == Outcome::Gone {
            return Allowance::default();
        }
        let cpus = (self.needs.has(Need::Cpuset))
            .then(|| self.cpuset_size(path))
            .flatten();
        let ancestors = paths_down_to(path).filter(|above| above.len() < path.len());
        let inherited = ancestors.fold(Inherited::default(), |inherited, path| {
            let ((settings, _), _) = settings(path);
            settings.pass_down(settings.within(inherited))
        });
        own.within(inherited).allowance(cpus)
    }

    /// How many processors the cgroup may run on.
    pub fn cpuset_size(&self, path: &[u8]) -> Option<u64> {
        let (size, _) = self.with_files(path, |files| {
            let file = match files.version(Subsystem::Cpuset)? {
                Version::V1 => v1::CPUSET_EFFECTIVE_CPUS,
                _ => v2::CPUSET_CPUS_EFFECTIVE,
            };
            let mut size = 0;
            let source = Source::transient(Subsystem::Cpuset, file);
            let listed = files.rows(source, |range| size += range.count() as u64);
            listed.value().map(|()| size)
        });
        // A v1 cpuset is empty until its processors are written.
        size.filter(|&size| size > 0)
    }

    /// The first few of the processes that are directly in the cgroup.
    pub fn some_processes(&self, path: &[u8]) -> Vec<u32> {
        let mut reading = Reading::default();
        self.with_files(path, |files| {
            read::list_processes(files, true, &mut reading)
        });
        reading.lists.pids.truncate(SOME_PROCESSES);
        reading.lists.pids
    }

    /// Whether a shortage or a lost mount has cost a read since this was last asked.
    pub(super) fn was_interrupted(&self) -> bool {
        self.was_interrupted.take()
    }

    pub(super) fn inode(&self, path: &[u8]) -> Inode {
        let opened = self.open(Subsystem::Memory, path).value();
        Inode(opened.map_or(0, |(_, inode)| inode))
    }

    /// The cgroup's directory in one hierarchy, and its inode.
    pub(super) fn open(&self, subsystem: Subsystem, path: &[u8]) -> Field<(Dir, u64)> {
        let Some(mount) = self.mounts.place(subsystem) else {
            return Field::Absent;
        };
        match self.mounts.open(mount, path) {
            // A lost mount must not pass for the end of every cgroup, nor the directory that it
            // leaves behind for the root. Scrapes tell of it.
            Ok(opened) if (opened.is_none() || path == b"/") && !self.mounts.is_mounted(mount) => {
                self.was_interrupted.set(true);
                Field::Faulty
            }
            Ok(opened) => opened.into(),
            Err(error) => self.fail(path, &error),
        }
    }

    pub(super) fn fail<T>(&self, path: &[u8], error: &cgstat::Error) -> Field<T> {
        self.was_interrupted
            .update(|was| was || is_exhaustion(error));
        report(&self.telemetry.errors, path, error);
        Field::Faulty
    }

    fn with_files<T>(&self, path: &[u8], read: impl FnOnce(&mut Reader<'_>) -> T) -> (T, Outcome) {
        let unlisted = Directory {
            inode: UNLISTED,
            ..Directory::default()
        };
        let mut files = Files::new(vec![unlisted; self.mounts.count()].into());
        let (mut budget, errors) = (Budget::default(), &self.telemetry.errors);
        let mut reader = Reader::new(&mut files, path, &self.mounts, &[], &mut budget, errors);
        let value = read(&mut reader);
        let outcome = reader.finish().unwrap_or_else(|failure| {
            if let Failure::Exhausted(error) = failure {
                self.fail::<()>(path, &error);
            }
            Outcome::Gone
        });
        (value, outcome)
    }
}
