use crate::file::files;
use crate::names::names;
use crate::parse::keyed::flat_keyed;
use crate::parse::{ParseValue, Scanner};
use crate::{Controllers, Limit, Result};

files! {
    /// whether the cgroup holds processes or threads.
    CGROUP_TYPE: CgroupType = "cgroup.type";
    /// the IDs of the processes directly in this cgroup; 0 for one outside the reader's PID namespace.
    CGROUP_PROCS: u32 = "cgroup.procs", Paged;
    /// the IDs of the threads directly in this cgroup.
    CGROUP_THREADS: u32 = "cgroup.threads", Paged;
    /// the controllers available to this cgroup.
    CGROUP_CONTROLLERS: Controllers = "cgroup.controllers";
    /// the controllers enabled for its children.
    CGROUP_SUBTREE_CONTROL: Controllers = "cgroup.subtree_control";
    /// whether it is populated and whether it is frozen.
    CGROUP_EVENTS: CgroupEvents = "cgroup.events";
    /// the limit on the number of descendant cgroups.
    CGROUP_MAX_DESCENDANTS: Limit = "cgroup.max.descendants";
    /// the limit on the levels of cgroups below it.
    CGROUP_MAX_DEPTH: Limit = "cgroup.max.depth";
    /// counts of live and dying descendant cgroups.
    CGROUP_STAT: CgroupStat = "cgroup.stat";
    /// the time it has spent frozen, in microseconds.
    CGROUP_STAT_LOCAL: CgroupStatLocal = "cgroup.stat.local";
    /// whether it has been told to freeze.
    CGROUP_FREEZE: bool = "cgroup.freeze";
    /// whether pressure is tracked for it.
    CGROUP_PRESSURE: bool = "cgroup.pressure";
}

/// The contents of `cgroup.type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CgroupType {
    /// `domain`: an ordinary cgroup.
    Domain,
    /// `domain threaded`: the root of a threaded subtree.
    DomainThreaded,
    /// `domain invalid`: a domain inside a threaded subtree, which cannot be used.
    DomainInvalid,
    /// `threaded`: a member of a threaded subtree.
    Threaded,
}

names! {
    /// The kernel's words for it, such as `domain threaded`.
    CgroupType {
        Domain = "domain",
        DomainThreaded = "domain threaded",
        DomainInvalid = "domain invalid",
        Threaded = "threaded",
    }
}

impl ParseValue for CgroupType {
    fn scan(scanner: &mut Scanner<'_>) -> Result<Self> {
        const EXPECTED: &str = "expected a cgroup type";
        scanner.first_line()?;
        let first = scanner.word();
        match first.bytes {
            b"threaded" => return Ok(Self::Threaded),
            b"domain" => {}
            _ => return Err(first.malformed(EXPECTED)),
        }
        let second = scanner.word();
        match second.bytes {
            b"" => Ok(Self::Domain),
            b"threaded" => Ok(Self::DomainThreaded),
            b"invalid" => Ok(Self::DomainInvalid),
            _ => Err(second.malformed(EXPECTED)),
        }
    }
}

flat_keyed! {
    /// The contents of `cgroup.events`.
    CgroupEvents {
        /// whether the cgroup or a descendant has a live process.
        populated: bool,
        /// whether every task in it has stopped for a freeze.
        frozen: bool,
    }
}

flat_keyed! {
    /// The contents of `cgroup.stat.local`.
    CgroupStatLocal {
        /// microseconds spent freezing or frozen, by its own setting or an ancestor's.
        frozen_usec: u64,
    }
}

flat_keyed! {
    /// The contents of `cgroup.stat`. A dying cgroup is removed, but still pinned in the kernel.
    CgroupStat {
        /// the number of live descendants.
        nr_descendants: u64,
        /// the number of live `cpuset` states here and below.
        nr_subsys_cpuset: u64,
        /// the number of live `cpu` states here and below.
        nr_subsys_cpu: u64,
        /// the number of live `io` states here and below.
        nr_subsys_io: u64,
        /// the number of live `memory` states here and below.
        nr_subsys_memory: u64,
        /// the number of live `perf_event` states here and below.
        nr_subsys_perf_event: u64,
        /// the number of live `hugetlb` states here and below.
        nr_subsys_hugetlb: u64,
        /// the number of live `pids` states here and below.
        nr_subsys_pids: u64,
        /// the number of live `rdma` states here and below.
        nr_subsys_rdma: u64,
        /// the number of live `misc` states here and below.
        nr_subsys_misc: u64,
        /// the number of live `dmem` states here and below.
        nr_subsys_dmem: u64,
        /// the number of dying descendants.
        nr_dying_descendants: u64,
        /// the number of dying `cpuset` states here and below.
        nr_dying_subsys_cpuset: u64,
        /// the number of dying `cpu` states here and below.
        nr_dying_subsys_cpu: u64,
        /// the number of dying `io` states here and below.
        nr_dying_subsys_io: u64,
        /// the number of dying `memory` states here and below.
        nr_dying_subsys_memory: u64,
        /// the number of dying `perf_event` states here and below.
        nr_dying_subsys_perf_event: u64,
        /// the number of dying `hugetlb` states here and below.
        nr_dying_subsys_hugetlb: u64,
        /// the number of dying `pids` states here and below.
        nr_dying_subsys_pids: u64,
        /// the number of dying `rdma` states here and below.
        nr_dying_subsys_rdma: u64,
        /// the number of dying `misc` states here and below.
        nr_dying_subsys_misc: u64,
        /// the number of dying `dmem` states here and below.
        nr_dying_subsys_dmem: u64,
    }
}
