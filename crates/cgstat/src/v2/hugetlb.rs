use crate::page_size::hugetlb_files;
use crate::parse::keyed::flat_keyed;
use crate::{Limit, NumaStat};

hugetlb_files! {
    /// bytes of huge pages in use.
    hugetlb_current: u64 = "current";
    /// the limit on huge pages in use, in bytes.
    hugetlb_max: Limit = "max";
    /// bytes of huge pages reserved or in use.
    hugetlb_rsvd_current: u64 = "rsvd.current";
    /// the limit on huge pages reserved or in use, in bytes.
    hugetlb_rsvd_max: Limit = "rsvd.max";
    /// the count of allocations refused, here and below.
    hugetlb_events: HugetlbEvents = "events";
    /// the same count without descendants.
    hugetlb_events_local: HugetlbEvents = "events.local";
    /// bytes of huge pages in use, by NUMA node.
    hugetlb_numa_stat: NumaStat = "numa_stat";
}

flat_keyed! {
    /// The contents of `hugetlb.<size>.events` or `hugetlb.<size>.events.local`.
    HugetlbEvents {
        /// the number of allocations that failed at the limit.
        max: u64,
    }
}
