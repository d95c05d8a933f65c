use super::{Cgroup, Reading, figures};
use crate::{Controller, Dir, Limit, Result, Version, v1, v2};

figures! {
    /// A cgroup's memory, descendants included, from [`Cgroup::memory`].
    Memory {
        /// Bytes in use, page cache included, from `memory.current` or `memory.usage_in_bytes`.
        usage: u64,
        /// Bytes in use less inactive page cache (from `memory.stat`), which is cheap to reclaim.
        /// This is the figure to hold against a limit, and the one that Kubernetes evicts by.
        working_set: u64,
        /// The most bytes ever in use, from `memory.peak` or `memory.max_usage_in_bytes`.
        peak: u64,
        /// Its own limit in bytes, from `memory.max` or `memory.limit_in_bytes`. An ancestor's may
        /// be tighter: see [`Cgroup::effective_memory_limit`].
        limit: Limit,
        /// Bytes of anonymous memory: `anon` or `total_rss` in `memory.stat`.
        anon: u64,
        /// Bytes of page cache: `file` or `total_cache` in `memory.stat`.
        file: u64,
        /// Bytes of swap, from `memory.swap.current`, or `memory.memsw.usage_in_bytes` less usage.
        swap: u64,
        /// Processes killed for lack of memory, from `memory.events` or `memory.oom_control`. On v1
        /// this leaves out descendants.
        oom_kills: u64,
    }
}

impl Cgroup {
    /// Reads memory use and the cgroup's own limit.
    pub fn memory(&self) -> Result<Memory> {
        let mut memory = Memory::absent();
        let mut reading = Reading::default();
        match self.dir(Controller::Memory) {
            Some((dir, Version::V1)) => memory.read_v1(dir, &mut reading),
            Some((dir, Version::V2)) => memory.read_v2(dir, &mut reading),
            None => {}
        }
        memory.first_error = reading.finish(self, "the cgroup has no memory statistics")?;
        Ok(memory)
    }
}

impl Memory {
    fn read_v1(&mut self, dir: &Dir, reading: &mut Reading) {
        self.usage = reading.read(dir, v1::MEMORY_USAGE_IN_BYTES);
        self.swap = less(
            reading.read(dir, v1::MEMORY_MEMSW_USAGE_IN_BYTES),
            self.usage,
        );
        self.peak = reading.read(dir, v1::MEMORY_MAX_USAGE_IN_BYTES);
        self.limit = reading.read(dir, v1::MEMORY_LIMIT_IN_BYTES);
        if let Some(stat) = reading.read(dir, v1::MEMORY_STAT) {
            self.working_set = less(self.usage, stat.total_inactive_file());
            self.anon = stat.total_rss();
            self.file = stat.total_cache();
        }
        let control = reading.read(dir, v1::MEMORY_OOM_CONTROL);
        self.oom_kills = control.and_then(|control| control.oom_kill());
    }

    fn read_v2(&mut self, dir: &Dir, reading: &mut Reading) {
        self.usage = reading.read(dir, v2::MEMORY_CURRENT);
        self.swap = reading.read(dir, v2::MEMORY_SWAP_CURRENT);
        self.peak = reading.read(dir, v2::MEMORY_PEAK);
        self.limit = reading.read(dir, v2::MEMORY_MAX);
        if let Some(stat) = reading.read(dir, v2::MEMORY_STAT) {
            self.working_set = less(self.usage, stat.inactive_file());
            self.anon = stat.anon();
            self.file = stat.file();
        }
        let events = reading.read(dir, v2::MEMORY_EVENTS);
        self.oom_kills = events.and_then(|events| events.oom_kill());
    }
}

/// The two come from different files, so the part may exceed the whole.
fn less(whole: Option<u64>, part: Option<u64>) -> Option<u64> {
    Some(whole?.saturating_sub(part?))
}
