//! The three files that are read between scrapes, for peaks. No read allocates.

use std::sync::Arc;
use std::time::Duration;

use cgstat::{Hierarchy, Version};

use super::mounts::{Failure, Mounts, Subsystem};
use super::node::{Directory, Files};
use super::read::{key, unreclaimable};
use super::reader::{Budget, Outcome, Reader, UNLISTED, report};
use super::sources;
use crate::model::{Need, Needs};
use crate::telemetry::Telemetry;

/// CPU time, memory usage and `memory.stat`.
pub const FILES_A_WORKLOAD: usize = 3;

/// Reads any number of [`GaugeFiles`], and holds them open within one budget.
pub struct Gauges {
    mounts: Mounts,
    budget: Budget,
    wants_memory: bool,
    telemetry: Arc<Telemetry>,
}

/// Those of whichever cgroup is at a path.
pub struct GaugeFiles {
    path: Box<[u8]>,
    files: Files,
}

/// How a read of one cgroup's gauges went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence<T> {
    There(T),
    /// The cgroup of the last read has gone. The next read looks for a successor.
    Removed,
    /// No cgroup is at the path.
    Vacant,
    /// The exporter is out of descriptors or memory, which has been reported.
    Unknown,
}

impl Gauges {
    pub fn new(hierarchy: &Hierarchy, telemetry: Arc<Telemetry>) -> Self {
        Self {
            mounts: Mounts::all(hierarchy),
            budget: Budget::default(),
            wants_memory: true,
            telemetry,
        }
    }

    /// CPU time is read in any case, since it tells when `memory.stat` can be spared.
    pub fn only_for(mut self, needs: Needs) -> Self {
        self.wants_memory = needs.has(Need::Unreclaimable);
        self
    }

    /// Another with the same mounts, and a budget of its own.
    pub fn sibling(&self) -> Self {
        Self {
            mounts: self.mounts.clone(),
            budget: Budget::default(),
            wants_memory: self.wants_memory,
            telemetry: self.telemetry.clone(),
        }
    }

    /// Opens nothing, but allocates all that reads will need.
    pub fn files_at(&self, path: &[u8]) -> GaugeFiles {
        let mut files = Files::new(vec![Directory::default(); self.mounts.count()].into());
        // One more, since the source of CPU time changes if a v1 directory is made late.
        files.held.reserve_exact(FILES_A_WORKLOAD + 1);
        let mut files = GaugeFiles {
            path: path.into(),
            files,
        };
        files.retry_missing();
        files
    }

    pub fn held_files(&self) -> usize {
        self.budget.held
    }

    /// Closes as many of `all` as it takes.
    pub fn limit_held_files<'a>(
        &mut self,
        limit: usize,
        mut all: impl Iterator<Item = &'a mut GaugeFiles>,
    ) {
        self.budget.limit = limit;
        while self.budget.held > limit
            && let Some(files) = all.next()
        {
            self.close(files);
        }
    }

    /// Must come before `files` are dropped, or the budget would go on counting them.
    pub fn close(&mut self, files: &mut GaugeFiles) {
        self.budget.held -= files.files.held.len();
        files.files.held.clear();
    }

    pub fn read<T>(
        &mut self,
        files: &mut GaugeFiles,
        read: impl FnOnce(&mut GaugeReader<'_>) -> T,
    ) -> Presence<T> {
        let (path, errors) = (&files.path, &self.telemetry.errors);
        let (mounts, budget) = (&self.mounts, &mut self.budget);
        let reader = Reader::new(&mut files.files, path, mounts, &[], budget, errors);
        let mut reader = GaugeReader {
            files: reader,
            wants_memory: self.wants_memory,
        };
        let value = read(&mut reader);
        let has_faults = reader.files.has_faults();
        let is_found = |dir: &Directory| dir.exists() && dir.inode != UNLISTED;
        match reader.files.finish() {
            Ok(Outcome::Whole) if has_faults || files.files.dirs.iter().any(is_found) => {
                Presence::There(value)
            }
            Ok(Outcome::Whole) => Presence::Vacant,
            Ok(Outcome::Gone) => {
                self.close(files);
                files.files.dirs.fill(Directory::default());
                files.retry_missing();
                Presence::Removed
            }
            Err(failure) => {
                if let Failure::Exhausted(error) = failure {
                    report(errors, path, &error);
                }
                Presence::Unknown
            }
        }
    }
}

impl GaugeFiles {
    /// Looks again for what was not there. A runtime makes a cgroup's v1 directories one by one,
    /// and may switch its controllers on later.
    pub fn retry_missing(&mut self) {
        self.files.missing = 0;
        for dir in self.files.dirs.iter_mut().filter(|dir| !dir.exists()) {
            dir.inode = UNLISTED;
        }
    }
}

/// Each figure is `None` if it is absent, or has a fault that has been reported.
pub struct GaugeReader<'a> {
    files: Reader<'a>,
    wants_memory: bool,
}

impl GaugeReader<'_> {
    pub fn cpu_time(&mut self) -> Option<Duration> {
        let files = &mut self.files;
        if files.version(Subsystem::Cpuacct) == Some(Version::V1) {
            return (files.read(sources::V1_CPU_USAGE).value()).map(Duration::from_nanos);
        }
        files.version(Subsystem::Unified)?;
        let usage = key(&files.read(sources::CPU_STAT), |it| it.usage_usec());
        usage.value().map(Duration::from_micros)
    }

    pub fn memory_usage(&mut self) -> Option<u64> {
        self.wants_memory
            .then(|| unreclaimable::usage(&mut self.files))?
    }

    /// Costs the kernel about thirty times as much as the `usage`, which must just have been read.
    pub fn unreclaimable_memory(&mut self, usage: u64) -> Option<u64> {
        unreclaimable::read(&mut self.files, usage)
    }
}
