//! Memory use, faults and reclaim.

use cgstat::{Version, v1, v2};

use super::{Cgroup, sources};
use crate::cgroups::Subsystem;
use crate::metrics::{Collector, Family};
use crate::metrics::{Detail, Snapshot};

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

/// Returns v2's `memory.events`, which also holds the OOM kills.
pub fn collect(cgroup: &mut Cgroup<'_, '_>) -> Option<v2::MemoryEvents> {
    let version = cgroup.files.version(Subsystem::Memory)?;
    let needs_stat = cgroup
        .collectors()
        .has_any(&[Collector::Memory, Collector::MemoryDetail]);
    if cgroup.is_on(Collector::Exits) && !cgroup.is_on(Collector::Memory) {
        cgroup.counters.memory_peak = cgroup.files.read(match version {
            Version::V1 => sources::V1_MEMORY_PEAK,
            _ => sources::MEMORY_PEAK,
        });
    }
    if version == Version::V1 {
        if needs_stat {
            collect_v1(cgroup);
        }
        return None;
    }
    if needs_stat {
        collect_v2(cgroup);
    }
    if !cgroup
        .collectors()
        .has_any(&[Collector::Memory, Collector::Oom, Collector::Exits])
    {
        return None;
    }
    let events = cgroup.files.read(sources::MEMORY_EVENTS)?;
    cgroup.out.put(Family::MemoryFailcnt, events.max());
    cgroup.out.put(Family::MemoryEventsMax, events.max());
    cgroup.out.put(Family::MemoryEventsHigh, events.high());
    Some(events)
}

fn collect_v2(cgroup: &mut Cgroup<'_, '_>) {
    let stat = cgroup.files.read(sources::MEMORY_STAT);
    if let Some(stat) = &stat {
        put_v2_stat(cgroup, stat);
    }
    if !cgroup.is_on(Collector::Memory) {
        return;
    }
    let faults = cgroup.files.faults();
    let mut usage = cgroup.files.read(sources::MEMORY_CURRENT);
    let mut swap = cgroup.files.read(sources::MEMORY_SWAP_CURRENT);
    // The host's root has neither file, though the root of a cgroup namespace does.
    if let Some(stat) = stat
        .as_ref()
        .filter(|_| cgroup.is_root && usage.is_none() && cgroup.files.faults() == faults)
    {
        let host = cgroup.shared.host_memory;
        usage = stat
            .anon()
            .zip(stat.file())
            .and_then(|(anon, file)| anon.checked_add(file));
        swap = host
            .swap_total
            .zip(host.swap_free)
            .map(|(total, free)| total.saturating_sub(free));
    }
    let peak = cgroup.files.read(sources::MEMORY_PEAK);
    put_usage(
        cgroup,
        usage,
        stat.and_then(|stat| stat.inactive_file()),
        peak,
    );
    cgroup.out.put(Family::MemorySwap, swap);
}

fn put_v2_stat(cgroup: &mut Cgroup<'_, '_>, stat: &v2::MemoryStat) {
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
        cgroup.out.put(family, value);
    }
    put_faults(
        cgroup,
        [
            stat.pgfault(),
            stat.pgfault(),
            stat.pgmajfault(),
            stat.pgmajfault(),
        ],
    );
}

fn collect_v1(cgroup: &mut Cgroup<'_, '_>) {
    let stat = cgroup.files.read(sources::V1_MEMORY_STAT);
    let swap = stat.as_ref().and_then(|stat| put_v1_stat(cgroup, stat));
    if !cgroup.is_on(Collector::Memory) {
        return;
    }
    let usage = cgroup.files.read(sources::V1_MEMORY_USAGE);
    let swap = swap.or_else(|| {
        Some(
            cgroup
                .files
                .read(sources::V1_MEMORY_MEMSW_USAGE)?
                .saturating_sub(usage?),
        )
    });
    let peak = cgroup.files.read(sources::V1_MEMORY_PEAK);
    put_usage(
        cgroup,
        usage,
        stat.and_then(|stat| stat.total_inactive_file()),
        peak,
    );
    cgroup.out.put(Family::MemorySwap, swap);
    cgroup.out.put(
        Family::MemoryFailcnt,
        cgroup.files.read(sources::V1_MEMORY_FAILCNT),
    );
    cgroup.out.put(
        Family::MemoryKernel,
        cgroup.files.read(sources::V1_MEMORY_KMEM_USAGE),
    );
}

/// Returns the swap in use, where `stat` has it.
fn put_v1_stat(cgroup: &mut Cgroup<'_, '_>, stat: &v1::MemoryStat) -> Option<u64> {
    // A total that is missing because its line was bad must not pass for the cgroup's own share.
    let is_local = cgroup.settings.is_memory_flat;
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
        cgroup.out.put(family, value);
    }
    put_faults(
        cgroup,
        [
            stat.pgfault(),
            stat.total_pgfault(),
            stat.pgmajfault(),
            stat.total_pgmajfault(),
        ],
    );
    counted(stat.total_swap(), stat.swap())
}

fn put_usage(
    cgroup: &mut Cgroup<'_, '_>,
    usage: Option<u64>,
    inactive_file: Option<u64>,
    peak: Option<u64>,
) {
    cgroup.out.put(Family::MemoryUsage, usage);
    cgroup.out.put(Family::MemoryInactiveFile, inactive_file);
    // The two are read at different moments, so the part can exceed the whole.
    cgroup.out.put(
        Family::MemoryWorkingSet,
        usage
            .zip(inactive_file)
            .map(|(usage, inactive)| usage.saturating_sub(inactive)),
    );
    cgroup.out.put(Family::MemoryPeak, peak);
    cgroup.counters.memory_peak = peak;
}

/// In the order of [`fault_details`].
fn put_faults(cgroup: &mut Cgroup<'_, '_>, counts: [Option<u64>; 4]) {
    for (detail, count) in cgroup.shared.faults.into_iter().zip(counts) {
        cgroup.out.put_with(Family::MemoryFaults, detail, count);
    }
}
