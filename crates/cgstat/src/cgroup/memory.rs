use super::figures::{Reading, figures};
use super::{Cgroup, Files, Reader, Slots};
use crate::text::Text;
use crate::{Controller, Error, Limit, Result, Version, v1, v2};

figures! {
    /// A cgroup's memory, descendants included, from [`Cgroup::memory`].
    #[derive(Eq, Hash)]
    Memory {
        /// Bytes in use, page cache included, from `memory.current` or `memory.usage_in_bytes`.
        usage: u64,
        /// Bytes in use less inactive page cache (from `memory.stat`), which is cheap to reclaim.
        /// Kubernetes evicts by this figure. It does not tell how much room is left, since it counts
        /// hot page cache and a limit may be shared: see [`Cgroup::budget`].
        working_set: u64,
        /// The most bytes ever in use, from `memory.peak` or `memory.max_usage_in_bytes`.
        peak: u64,
        /// Its own limit in bytes, from `memory.max` or `memory.limit_in_bytes`. An ancestor's may
        /// be tighter: see [`Cgroup::budget`].
        limit: Limit,
        /// Its own `memory.high`: the bytes above which it is slowed down. v1 has no such limit.
        high: Limit,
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
        Memory::read(&mut self.reader()).map_err(Error::removed_as_not_found)
    }
}

const V1_FILES: &[Text] = &[
    v1::MEMORY_USAGE_IN_BYTES.name,
    v1::MEMORY_MEMSW_USAGE_IN_BYTES.name,
    v1::MEMORY_MAX_USAGE_IN_BYTES.name,
    v1::MEMORY_LIMIT_IN_BYTES.name,
    v1::MEMORY_STAT.name,
    v1::MEMORY_OOM_CONTROL.name,
];

const V2_FILES: &[Text] = &[
    v2::MEMORY_CURRENT.name,
    v2::MEMORY_SWAP_CURRENT.name,
    v2::MEMORY_PEAK.name,
    v2::MEMORY_MAX.name,
    v2::MEMORY_HIGH.name,
    v2::MEMORY_STAT.name,
    v2::MEMORY_EVENTS.name,
];

impl Memory {
    pub(super) fn hold(cgroup: &Cgroup, slots: &mut Slots) -> Result<()> {
        slots.hold_own(cgroup.tree(Controller::Memory), V1_FILES, V2_FILES)
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let mut memory = Self::absent();
        let mut reading = Reading::default();
        let tree = reader.tree(Controller::Memory);
        if let Some(tree) = tree {
            let mut files = reader.level(tree, 0);
            match tree.member.version() {
                Version::V1 => memory.read_v1(&mut files, &mut reading),
                Version::V2 => memory.read_v2(&mut files, &mut reading),
            }
        }
        memory.first_error = reading.finish(reader, tree, "the cgroup has no memory statistics")?;
        Ok(memory)
    }

    fn read_v1(&mut self, files: &mut Files<'_>, reading: &mut Reading) {
        self.usage = reading.read(files, v1::MEMORY_USAGE_IN_BYTES);
        self.swap = less(
            reading.read(files, v1::MEMORY_MEMSW_USAGE_IN_BYTES),
            self.usage,
        );
        self.peak = reading.read(files, v1::MEMORY_MAX_USAGE_IN_BYTES);
        self.limit = reading.read(files, v1::MEMORY_LIMIT_IN_BYTES);
        if let Some(stat) = reading.read(files, v1::MEMORY_STAT) {
            self.working_set = less(self.usage, stat.total_inactive_file());
            self.anon = stat.total_rss();
            self.file = stat.total_cache();
        }
        let control = reading.read(files, v1::MEMORY_OOM_CONTROL);
        self.oom_kills = control.and_then(|control| control.oom_kill());
    }

    fn read_v2(&mut self, files: &mut Files<'_>, reading: &mut Reading) {
        self.usage = reading.read(files, v2::MEMORY_CURRENT);
        self.swap = reading.read(files, v2::MEMORY_SWAP_CURRENT);
        self.peak = reading.read(files, v2::MEMORY_PEAK);
        self.limit = reading.read(files, v2::MEMORY_MAX);
        self.high = reading.read(files, v2::MEMORY_HIGH);
        if let Some(stat) = reading.read(files, v2::MEMORY_STAT) {
            self.working_set = less(self.usage, stat.inactive_file());
            self.anon = stat.anon();
            self.file = stat.file();
        }
        let events = reading.read(files, v2::MEMORY_EVENTS);
        self.oom_kills = events.and_then(|events| events.oom_kill());
    }
}

/// The two come from different files, so the part may exceed the whole.
fn less(whole: Option<u64>, part: Option<u64>) -> Option<u64> {
    Some(whole?.saturating_sub(part?))
}
