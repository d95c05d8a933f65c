//! What one cgroup's files said at one moment, before any formula.

use std::time::Duration;

use cgstat::v1::Operation;
use cgstat::{Device, PageSize, v1, v2};

use super::counts::Counts;
use super::field::Field;

#[derive(Debug, Default)]
pub struct Reading {
    pub usage: Usage,
    pub counts: Counts,
    pub cpu: Cpu,
    pub memory: Memory,
    pub threads: Field<u64>,
    /// Whether `lists.pids` could be read.
    pub process_list: Field<()>,
    /// For CPU, memory and I/O.
    pub pressure: [Stalls; 3],
    pub lists: Lists,
}

impl Reading {
    pub fn clear(&mut self) {
        let mut lists = std::mem::take(&mut self.lists);
        lists.per_processor.clear();
        lists.io.clear();
        lists.numa.clear();
        lists.huge_pages.clear();
        lists.pids.clear();
        *self = Self {
            lists,
            ..Self::default()
        };
    }

    pub fn pids(&self) -> Field<&[u32]> {
        self.process_list.map(|()| &self.lists.pids[..])
    }
}

/// The two totals that are kept of a workload when it ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub cpu: Field<Duration>,
    pub memory_peak: Field<u64>,
}

impl Usage {
    pub fn has_used_cpu(&self) -> bool {
        self.cpu.value().is_some_and(|time| !time.is_zero())
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Cpu {
    pub user: Field<Duration>,
    pub system: Field<Duration>,
    pub burst_periods: Field<u64>,
    pub burst: Field<Duration>,
}

/// In bytes, unless it counts events.
#[derive(Debug, Default)]
pub struct Memory {
    pub stat: Field<MemoryStat>,
    pub usage: Field<u64>,
    pub unreclaimable: Option<u64>,
    pub swap: Field<u64>,
    /// Memory plus swap (v1), read only where `stat` does not give the swap.
    pub usage_with_swap: Field<u64>,
    /// v1 has this in a file of its own.
    pub kernel: Field<u64>,
    /// Times that a charge ran into the limit.
    pub limit_hits: Field<u64>,
    /// Times that use passed `memory.high` and was about to pass `memory.max` (v2).
    pub high_events: Field<u64>,
    pub max_events: Field<u64>,
}

#[derive(Debug)]
#[expect(
    clippy::large_enum_variant,
    reason = "a box would cost an allocation for each cgroup"
)]
pub enum MemoryStat {
    V1(v1::MemoryStat),
    V2(v2::MemoryStat),
}

impl MemoryStat {
    /// What the kernel frees before it kills: both lists of page cache, and on v2 its caches of
    /// dentries and inodes. The lists have dirty pages, but neither shared nor locked ones.
    pub fn reclaimable(&self) -> Option<u64> {
        let parts = match self {
            // v1 does not say which kernel memory can be freed.
            Self::V1(it) => [it.total_active_file(), it.total_inactive_file(), Some(0)],
            Self::V2(it) => [it.active_file(), it.inactive_file(), it.slab_reclaimable()],
        };
        (parts.into_iter()).try_fold(0, |sum: u64, part| sum.checked_add(part?))
    }
}

/// The time in which some tasks, and in which all of them, were stalled.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stalls {
    pub some: Field<Duration>,
    pub full: Field<Duration>,
}

/// The parts that have any length. They are reused, so that a scrape does not allocate.
#[derive(Debug, Default)]
pub struct Lists {
    /// Each processor's number and time. If there is any, `Usage::cpu` is their sum.
    pub per_processor: Vec<(u32, Duration)>,
    pub io: Vec<IoCounter>,
    pub numa: Vec<NumaPages>,
    pub huge_pages: Vec<HugePages>,
    /// The processes directly in the cgroup. Those outside our PID namespace are 0.
    pub pids: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IoCounter {
    pub device: Device,
    pub figure: IoFigure,
    pub operation: Operation,
    /// Times are in nanoseconds, but those of the cost controller in microseconds.
    pub value: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IoFigure {
    Bytes,
    Requests,
    Merged,
    ServiceTime,
    Queued,
    CostUsage,
    CostWait,
    CostIndebt,
    CostIndelay,
}

#[derive(Clone, Copy, Debug)]
pub struct NumaPages {
    pub node: u32,
    /// `file`, `anon` or `unevictable`.
    pub kind: &'static str,
    pub includes_descendants: bool,
    pub pages: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct HugePages {
    pub size: PageSize,
    pub usage: Field<u64>,
    pub peak: Field<u64>,
    pub failures: Field<u64>,
}
