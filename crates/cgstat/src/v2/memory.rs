use crate::file::files;
use crate::parse::keyed::flat_keyed;
use crate::{Limit, NumaStat};

files! {
    /// bytes in use, page cache and kernel memory included.
    MEMORY_CURRENT: u64 = "memory.current";
    /// the most bytes ever in use.
    MEMORY_PEAK: u64 = "memory.peak";
    /// bytes that are never reclaimed.
    MEMORY_MIN: Limit = "memory.min";
    /// bytes that are reclaimed only as a last resort.
    MEMORY_LOW: Limit = "memory.low";
    /// bytes above which the cgroup is throttled.
    MEMORY_HIGH: Limit = "memory.high";
    /// bytes above which the OOM killer runs.
    MEMORY_MAX: Limit = "memory.max";
    /// whether an OOM kill takes every task in the cgroup.
    MEMORY_OOM_GROUP: bool = "memory.oom.group";
    /// counts of limits reached and OOM kills, here and below.
    MEMORY_EVENTS: MemoryEvents = "memory.events";
    /// the same counts without descendants.
    MEMORY_EVENTS_LOCAL: MemoryEvents = "memory.events.local";
    /// bytes by kind of memory, and counts of paging events.
    MEMORY_STAT: MemoryStat = "memory.stat";
    /// figures of `memory.stat` for each NUMA node, sizes in bytes.
    MEMORY_NUMA_STAT: NumaStat = "memory.numa_stat";
    /// bytes of swap in use, memory not included.
    MEMORY_SWAP_CURRENT: u64 = "memory.swap.current";
    /// the most bytes of swap ever in use.
    MEMORY_SWAP_PEAK: u64 = "memory.swap.peak";
    /// bytes of swap above which the cgroup is throttled.
    MEMORY_SWAP_HIGH: Limit = "memory.swap.high";
    /// the limit on swap, in bytes.
    MEMORY_SWAP_MAX: Limit = "memory.swap.max";
    /// counts of swap limits reached and failures to swap.
    MEMORY_SWAP_EVENTS: SwapEvents = "memory.swap.events";
    /// bytes that zswap uses for this cgroup.
    MEMORY_ZSWAP_CURRENT: u64 = "memory.zswap.current";
    /// the limit on zswap, in bytes.
    MEMORY_ZSWAP_MAX: Limit = "memory.zswap.max";
    /// whether pages may go on from zswap to a swap device.
    MEMORY_ZSWAP_WRITEBACK: bool = "memory.zswap.writeback";
}

flat_keyed! {
    /// The contents of `memory.events` or `memory.events.local`.
    MemoryEvents {
        /// times that memory protected by `memory.low` was reclaimed.
        low: u64,
        /// times that the cgroup was throttled for passing `memory.high`.
        high: u64,
        /// times that usage was about to pass `memory.max`.
        max: u64,
        /// times that an allocation was about to fail at the limit.
        oom: u64,
        /// processes killed by any OOM killer.
        oom_kill: u64,
        /// times that the whole cgroup was killed.
        oom_group_kill: u64,
        /// times that its sockets were throttled.
        sock_throttled: u64,
    }
}

flat_keyed! {
    /// The contents of `memory.swap.events`.
    SwapEvents {
        /// times that swap passed `memory.swap.high`.
        high: u64,
        /// times that swap was about to pass `memory.swap.max`.
        max: u64,
        /// times that no swap could be had, because of the limit or because none was left.
        fail: u64,
    }
}

flat_keyed! {
    /// The contents of `memory.stat`. The kernel updates it lazily, so it may lag by two seconds.
    ///
    /// A size that has drifted below zero, as a sum of per-CPU deltas can, reads as 0.
    MemoryStat {
        /// bytes of anonymous memory.
        anon: u64 as Gauge,
        /// bytes of page cache, tmpfs and shared memory included.
        file: u64 as Gauge,
        /// bytes of kernel memory of all kinds.
        kernel: u64 as Gauge,
        /// bytes of kernel stacks.
        kernel_stack: u64 as Gauge,
        /// bytes of page tables.
        pagetables: u64 as Gauge,
        /// bytes of secondary page tables, for KVM and the IOMMU.
        sec_pagetables: u64 as Gauge,
        /// bytes of per-CPU kernel data.
        percpu: u64 as Gauge,
        /// bytes of network buffers.
        sock: u64 as Gauge,
        /// bytes of kernel memory from `vmalloc`.
        vmalloc: u64 as Gauge,
        /// bytes of swap-backed cache: tmpfs, shared segments and shared anonymous mappings.
        shmem: u64 as Gauge,
        /// bytes that zswap uses to hold compressed pages.
        zswap: u64 as Gauge,
        /// bytes that those pages had before compression.
        zswapped: u64 as Gauge,
        /// bytes of those pages that would not compress, and are held as they are.
        zswap_incomp: u64 as Gauge,
        /// bytes of page cache mapped by a process.
        file_mapped: u64 as Gauge,
        /// bytes of page cache waiting to be written.
        file_dirty: u64 as Gauge,
        /// bytes of page cache being written.
        file_writeback: u64 as Gauge,
        /// bytes that are both in memory and in swap.
        swapcached: u64 as Gauge,
        /// bytes of anonymous transparent huge pages.
        anon_thp: u64 as Gauge,
        /// bytes of page cache in transparent huge pages.
        file_thp: u64 as Gauge,
        /// bytes of shared memory in transparent huge pages.
        shmem_thp: u64 as Gauge,
        /// bytes on the inactive list of swap-backed memory.
        inactive_anon: u64 as Gauge,
        /// bytes on the active list of swap-backed memory.
        active_anon: u64 as Gauge,
        /// bytes on the inactive list of page cache, the first to be reclaimed.
        inactive_file: u64 as Gauge,
        /// bytes on the active list of page cache.
        active_file: u64 as Gauge,
        /// bytes that cannot be reclaimed, such as locked memory.
        unevictable: u64 as Gauge,
        /// bytes of slab that can be reclaimed, such as dentries and inodes.
        slab_reclaimable: u64 as Gauge,
        /// bytes of slab that cannot be reclaimed.
        slab_unreclaimable: u64 as Gauge,
        /// bytes of slab of both kinds.
        slab: u64 as Gauge,
        /// bytes of hugetlb pages, if the mount has `memory_hugetlb_accounting`.
        hugetlb: u64 as Gauge,
        /// evicted pages that were needed again, before Linux 5.9.
        workingset_refault: u64,
        /// refaulted pages that were activated at once, before Linux 5.9.
        workingset_activate: u64,
        /// refaulted pages that had been active, before Linux 5.9.
        workingset_restore: u64,
        /// evicted anonymous pages that were needed again.
        workingset_refault_anon: u64,
        /// evicted file pages that were needed again.
        workingset_refault_file: u64,
        /// refaulted anonymous pages that were activated at once.
        workingset_activate_anon: u64,
        /// refaulted file pages that were activated at once.
        workingset_activate_file: u64,
        /// refaulted anonymous pages that had been active.
        workingset_restore_anon: u64,
        /// refaulted file pages that had been active.
        workingset_restore_file: u64,
        /// the number of shadow nodes reclaimed.
        workingset_nodereclaim: u64,
        /// pages moved to slower memory by kswapd.
        pgdemote_kswapd: u64,
        /// pages moved to slower memory by direct reclaim.
        pgdemote_direct: u64,
        /// pages moved to slower memory by khugepaged.
        pgdemote_khugepaged: u64,
        /// pages moved to slower memory by proactive reclaim.
        pgdemote_proactive: u64,
        /// pages moved to faster memory.
        pgpromote_success: u64,
        /// pages scanned for reclaim.
        pgscan: u64,
        /// pages reclaimed.
        pgsteal: u64,
        /// pages read from swap.
        pswpin: u64,
        /// pages written to swap.
        pswpout: u64,
        /// pages scanned by kswapd.
        pgscan_kswapd: u64,
        /// pages scanned by direct reclaim.
        pgscan_direct: u64,
        /// pages scanned by khugepaged.
        pgscan_khugepaged: u64,
        /// pages scanned by proactive reclaim.
        pgscan_proactive: u64,
        /// pages reclaimed by kswapd.
        pgsteal_kswapd: u64,
        /// pages reclaimed by direct reclaim.
        pgsteal_direct: u64,
        /// pages reclaimed by khugepaged.
        pgsteal_khugepaged: u64,
        /// pages reclaimed by proactive reclaim.
        pgsteal_proactive: u64,
        /// the number of page faults.
        pgfault: u64,
        /// the number of page faults that needed I/O.
        pgmajfault: u64,
        /// pages scanned on the active lists.
        pgrefill: u64,
        /// pages moved to an active list.
        pgactivate: u64,
        /// pages moved to an inactive list.
        pgdeactivate: u64,
        /// pages marked to be freed under pressure.
        pglazyfree: u64,
        /// pages so marked that were freed.
        pglazyfreed: u64,
        /// all-zero pages swapped in without I/O.
        swpin_zero: u64,
        /// all-zero pages swapped out without I/O.
        swpout_zero: u64,
        /// pages read from zswap.
        zswpin: u64,
        /// pages written to zswap.
        zswpout: u64,
        /// pages moved from zswap to swap.
        zswpwb: u64,
        /// transparent huge pages allocated for a fault.
        thp_fault_alloc: u64,
        /// transparent huge pages allocated to merge small ones.
        thp_collapse_alloc: u64,
        /// transparent huge pages swapped out whole.
        thp_swpout: u64,
        /// transparent huge pages split to be swapped out.
        thp_swpout_fallback: u64,
        /// pages moved by NUMA balancing.
        numa_pages_migrated: u64,
        /// pages marked by NUMA balancing to fault on their next use.
        numa_pte_updates: u64,
        /// the number of faults on pages so marked.
        numa_hint_faults: u64,
    }
}
