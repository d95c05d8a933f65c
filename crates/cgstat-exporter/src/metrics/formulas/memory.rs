//! Memory use, faults and reclaim.

use cgstat::{v1, v2};

use crate::metrics::families::Family;
use crate::metrics::snapshot::{Detail, Snapshot};
use crate::model::{Count, Field, HostMemory, MemoryStat, Reading, Settings};

pub fn fault_details(out: &mut Snapshot) -> [Detail; 4] {
    [
        ("pgfault", "container"),
        ("pgfault", "hierarchy"),
        ("pgmajfault", "container"),
        ("pgmajfault", "hierarchy"),
    ]
    .map(|(kind, scope)| {
        out.detail(&[
            ("failure_type", kind.as_bytes()),
            ("scope", scope.as_bytes()),
        ])
    })
}

/// `host` is given for the root. `fault_labels` are those of [`fault_details`].
pub fn put(
    out: &mut Snapshot,
    reading: &Reading,
    settings: &Settings,
    host: Option<HostMemory>,
    fault_labels: [Detail; 4],
) {
    let memory = &reading.memory;
    let (mut usage, mut swap) = (memory.usage.value(), memory.swap.value());
    let (mut inactive_file, mut faults) = (None, [None; 4]);
    match memory.stat.as_ref().value() {
        Some(MemoryStat::V1(stat)) => {
            swap = put_v1_stat(out, stat, settings.is_memory_flat);
            inactive_file = stat.total_inactive_file();
            faults = [
                stat.pgfault(),
                stat.total_pgfault(),
                stat.pgmajfault(),
                stat.total_pgmajfault(),
            ];
        }
        Some(MemoryStat::V2(stat)) => {
            put_v2_stat(out, stat);
            inactive_file = stat.inactive_file();
            faults = [
                stat.pgfault(),
                stat.pgfault(),
                stat.pgmajfault(),
                stat.pgmajfault(),
            ];
            // The host's root has no file for either, though the root of a cgroup namespace does.
            if let (Some(host), Field::Absent) = (host, memory.usage) {
                usage =
                    (stat.anon().zip(stat.file())).and_then(|(anon, file)| anon.checked_add(file));
                swap = difference(host.swap_total, host.swap_free)
                    .filter(|_| memory.swap == Field::Absent);
            }
        }
        None => {}
    }
    for (detail, count) in fault_labels.into_iter().zip(faults) {
        out.put_with(Family::MemoryFaults, detail, count);
    }
    for (family, value) in [
        (Family::MemoryUsage, usage),
        (Family::MemoryInactiveFile, inactive_file),
        (Family::MemoryWorkingSet, difference(usage, inactive_file)),
        (
            Family::MemorySwap,
            swap.or(difference(memory.usage_with_swap.value(), usage)),
        ),
        (Family::MemoryPeak, reading.usage.memory_peak.value()),
        (Family::MemoryKernel, memory.kernel.value()),
        (Family::MemoryFailcnt, memory.limit_hits.value()),
        (Family::MemoryEventsMax, memory.max_events.value()),
        (Family::MemoryEventsHigh, memory.high_events.value()),
        (
            Family::OomSubtree,
            reading.counts[Count::SubtreeOomKills].value(),
        ),
    ] {
        out.put(family, value);
    }
}

/// The two are read at different moments, so the part can exceed the whole.
fn difference(whole: Option<u64>, part: Option<u64>) -> Option<u64> {
    Some(whole?.saturating_sub(part?))
}

fn put_v2_stat(out: &mut Snapshot, stat: &v2::MemoryStat) {
    let slab_parts = || {
        stat.slab_reclaimable()?
            .checked_add(stat.slab_unreclaimable()?)
    };
    for (family, value) in [
        (Family::MemoryRss, stat.anon()),
        (Family::MemoryCache, stat.file()),
        (Family::MemoryMappedFile, stat.file_mapped()),
        (Family::MemoryKernel, stat.kernel()),
        (Family::MemoryActiveFile, stat.active_file()),
        (Family::MemoryDirty, stat.file_dirty()),
        (Family::MemoryWriteback, stat.file_writeback()),
        (Family::MemoryPgscan, stat.pgscan()),
        (Family::MemoryPgsteal, stat.pgsteal()),
        (Family::MemoryRefaultFile, stat.workingset_refault_file()),
        (Family::MemoryRefaultAnon, stat.workingset_refault_anon()),
        (Family::MemoryShmem, stat.shmem()),
        (Family::MemorySlab, stat.slab().or_else(slab_parts)),
        (Family::MemorySocket, stat.sock()),
    ] {
        out.put(family, value);
    }
}

/// Returns the swap in use, where `stat` has it.
fn put_v1_stat(out: &mut Snapshot, stat: &v1::MemoryStat, is_local: bool) -> Option<u64> {
    // A total that is missing because its line was bad must not pass for the cgroup's own share.
    let has_bad_line = stat.first_error().is_some();
    let counted = |total: Option<u64>, local: Option<u64>| {
        if is_local {
            local
        } else {
            total.or(local.filter(|_| !has_bad_line))
        }
    };
    for (family, value) in [
        (Family::MemoryRss, counted(stat.total_rss(), stat.rss())),
        (
            Family::MemoryCache,
            counted(stat.total_cache(), stat.cache()),
        ),
        (
            Family::MemoryMappedFile,
            counted(stat.total_mapped_file(), stat.mapped_file()),
        ),
        (
            Family::MemoryShmem,
            counted(stat.total_shmem(), stat.shmem()),
        ),
        (Family::MemoryActiveFile, stat.total_active_file()),
        (Family::MemoryRefaultFile, stat.workingset_refault_file()),
        (Family::MemoryRefaultAnon, stat.workingset_refault_anon()),
    ] {
        out.put(family, value);
    }
    counted(stat.total_swap(), stat.swap())
}
