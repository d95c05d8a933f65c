use crate::file::files;
use crate::parse::keyed::flat_keyed;
use crate::{Limit, NumaStat};

files! {
    /// bytes of memory in use.
    MEMORY_USAGE_IN_BYTES: u64 = "memory.usage_in_bytes";
    /// the most bytes of memory ever in use.
    MEMORY_MAX_USAGE_IN_BYTES: u64 = "memory.max_usage_in_bytes";
    /// the limit on memory, in bytes.
    MEMORY_LIMIT_IN_BYTES: Limit = "memory.limit_in_bytes";
    /// times that the limit on memory was reached.
    MEMORY_FAILCNT: u64 = "memory.failcnt";
    /// bytes of memory plus swap in use.
    MEMORY_MEMSW_USAGE_IN_BYTES: u64 = "memory.memsw.usage_in_bytes";
    /// the most bytes of memory plus swap ever in use.
    MEMORY_MEMSW_MAX_USAGE_IN_BYTES: u64 = "memory.memsw.max_usage_in_bytes";
    /// the limit on memory plus swap, in bytes.
    MEMORY_MEMSW_LIMIT_IN_BYTES: Limit = "memory.memsw.limit_in_bytes";
    /// times that the limit on memory plus swap was reached.
    MEMORY_MEMSW_FAILCNT: u64 = "memory.memsw.failcnt";
    /// bytes of kernel memory in use.
    MEMORY_KMEM_USAGE_IN_BYTES: u64 = "memory.kmem.usage_in_bytes";
    /// the most bytes of kernel memory ever in use.
    MEMORY_KMEM_MAX_USAGE_IN_BYTES: u64 = "memory.kmem.max_usage_in_bytes";
    /// the limit on kernel memory, in bytes.
    MEMORY_KMEM_LIMIT_IN_BYTES: Limit = "memory.kmem.limit_in_bytes";
    /// times that the limit on kernel memory was reached.
    MEMORY_KMEM_FAILCNT: u64 = "memory.kmem.failcnt";
    /// bytes of TCP buffers in use.
    MEMORY_KMEM_TCP_USAGE_IN_BYTES: u64 = "memory.kmem.tcp.usage_in_bytes";
    /// the most bytes of TCP buffers ever in use.
    MEMORY_KMEM_TCP_MAX_USAGE_IN_BYTES: u64 = "memory.kmem.tcp.max_usage_in_bytes";
    /// the limit on TCP buffers, in bytes.
    MEMORY_KMEM_TCP_LIMIT_IN_BYTES: Limit = "memory.kmem.tcp.limit_in_bytes";
    /// times that the limit on TCP buffers was reached.
    MEMORY_KMEM_TCP_FAILCNT: u64 = "memory.kmem.tcp.failcnt";
    /// bytes that the cgroup is pushed back to when the host is short of memory.
    MEMORY_SOFT_LIMIT_IN_BYTES: Limit = "memory.soft_limit_in_bytes";
    /// whether descendants are charged to this cgroup; always true since Linux 5.11.
    MEMORY_USE_HIERARCHY: bool = "memory.use_hierarchy";
    /// the preference for swapping over dropping page cache, from 0 to 200.
    MEMORY_SWAPPINESS: u64 = "memory.swappiness";
    /// bytes by kind of memory, and counts of paging events.
    MEMORY_STAT: MemoryStat = "memory.stat";
    /// the state of the OOM killer and its count of kills.
    MEMORY_OOM_CONTROL: OomControl = "memory.oom_control";
    /// pages by kind of memory and NUMA node.
    MEMORY_NUMA_STAT: NumaStat = "memory.numa_stat";
}

flat_keyed! {
    /// The contents of `memory.oom_control`.
    OomControl {
        /// whether tasks wait for memory instead of being killed.
        oom_kill_disable: bool,
        /// whether the cgroup is out of memory now.
        under_oom: bool,
        /// processes of this cgroup, without descendants, killed by any OOM killer.
        oom_kill: u64,
    }
}

flat_keyed! {
    /// The contents of `memory.stat`. Only the `total_` keys include descendants, as v2's keys do.
    ///
    /// A size that has drifted below zero, as a sum of per-CPU deltas can, reads as 0.
    MemoryStat {
        /// bytes of page cache, tmpfs and shared memory included.
        cache: u64 as Gauge,
        /// bytes of anonymous memory and swap cache.
        rss: u64 as Gauge,
        /// bytes of anonymous transparent huge pages.
        rss_huge: u64 as Gauge,
        /// bytes of tmpfs and shared memory.
        shmem: u64 as Gauge,
        /// bytes of page cache mapped by a process.
        mapped_file: u64 as Gauge,
        /// bytes of page cache waiting to be written.
        dirty: u64 as Gauge,
        /// bytes being written to disk.
        writeback: u64 as Gauge,
        /// evicted anonymous pages that were needed again.
        workingset_refault_anon: u64,
        /// evicted file pages that were needed again.
        workingset_refault_file: u64,
        /// bytes of swap.
        swap: u64 as Gauge,
        /// bytes that are both in memory and in swap.
        swapcached: u64 as Gauge,
        /// times that a page was charged.
        pgpgin: u64,
        /// times that a page was uncharged.
        pgpgout: u64,
        /// the number of page faults.
        pgfault: u64,
        /// the number of page faults that needed I/O.
        pgmajfault: u64,
        /// bytes on the inactive list of swap-backed memory.
        inactive_anon: u64 as Gauge,
        /// bytes on the active list of swap-backed memory.
        active_anon: u64 as Gauge,
        /// bytes on the inactive list of page cache.
        inactive_file: u64 as Gauge,
        /// bytes on the active list of page cache.
        active_file: u64 as Gauge,
        /// bytes that cannot be reclaimed.
        unevictable: u64 as Gauge,
        /// the tightest limit on memory here or above, in bytes.
        hierarchical_memory_limit: Limit,
        /// the tightest limit on memory plus swap here or above, in bytes.
        hierarchical_memsw_limit: Limit,
        /// bytes of page cache, tmpfs and shared memory included, here and below.
        total_cache: u64 as Gauge,
        /// bytes of anonymous memory and swap cache, here and below.
        total_rss: u64 as Gauge,
        /// bytes of anonymous transparent huge pages, here and below.
        total_rss_huge: u64 as Gauge,
        /// bytes of tmpfs and shared memory, here and below.
        total_shmem: u64 as Gauge,
        /// bytes of page cache mapped by a process, here and below.
        total_mapped_file: u64 as Gauge,
        /// bytes of page cache waiting to be written, here and below.
        total_dirty: u64 as Gauge,
        /// bytes being written to disk, here and below.
        total_writeback: u64 as Gauge,
        /// evicted anonymous pages that were needed again, here and below.
        total_workingset_refault_anon: u64,
        /// evicted file pages that were needed again, here and below.
        total_workingset_refault_file: u64,
        /// bytes of swap, here and below.
        total_swap: u64 as Gauge,
        /// bytes that are both in memory and in swap, here and below.
        total_swapcached: u64 as Gauge,
        /// times that a page was charged, here and below.
        total_pgpgin: u64,
        /// times that a page was uncharged, here and below.
        total_pgpgout: u64,
        /// the number of page faults, here and below.
        total_pgfault: u64,
        /// the number of page faults that needed I/O, here and below.
        total_pgmajfault: u64,
        /// bytes on the inactive list of swap-backed memory, here and below.
        total_inactive_anon: u64 as Gauge,
        /// bytes on the active list of swap-backed memory, here and below.
        total_active_anon: u64 as Gauge,
        /// bytes on the inactive list of page cache, here and below.
        total_inactive_file: u64 as Gauge,
        /// bytes on the active list of page cache, here and below.
        total_active_file: u64 as Gauge,
        /// bytes that cannot be reclaimed, here and below.
        total_unevictable: u64 as Gauge,
    }
}
