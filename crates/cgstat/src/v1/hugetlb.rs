use crate::page_size::hugetlb_files;
use crate::{Limit, NumaStat};

hugetlb_files! {
    /// bytes of huge pages in use.
    hugetlb_usage_in_bytes: u64 = "usage_in_bytes";
    /// the most bytes of huge pages ever in use.
    hugetlb_max_usage_in_bytes: u64 = "max_usage_in_bytes";
    /// the limit on huge pages in use, in bytes.
    hugetlb_limit_in_bytes: Limit = "limit_in_bytes";
    /// the number of allocations that failed at the limit.
    hugetlb_failcnt: u64 = "failcnt";
    /// bytes of huge pages reserved or in use.
    hugetlb_rsvd_usage_in_bytes: u64 = "rsvd.usage_in_bytes";
    /// the most bytes of huge pages ever reserved or in use.
    hugetlb_rsvd_max_usage_in_bytes: u64 = "rsvd.max_usage_in_bytes";
    /// the limit on huge pages reserved or in use, in bytes.
    hugetlb_rsvd_limit_in_bytes: Limit = "rsvd.limit_in_bytes";
    /// the number of reservations that failed at the limit.
    hugetlb_rsvd_failcnt: u64 = "rsvd.failcnt";
    /// bytes of huge pages in use, by NUMA node.
    hugetlb_numa_stat: NumaStat = "numa_stat";
}
