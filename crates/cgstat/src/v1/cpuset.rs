use std::ops::RangeInclusive;

use crate::file::files;

files! {
    /// the CPU numbers granted.
    CPUSET_EFFECTIVE_CPUS: RangeInclusive<u32> = "cpuset.effective_cpus";
    /// the memory node numbers granted.
    CPUSET_EFFECTIVE_MEMS: RangeInclusive<u32> = "cpuset.effective_mems";
    /// whether siblings are kept off its CPUs.
    CPUSET_CPU_EXCLUSIVE: bool = "cpuset.cpu_exclusive";
    /// whether siblings are kept off its memory nodes.
    CPUSET_MEM_EXCLUSIVE: bool = "cpuset.mem_exclusive";
    /// whether kernel allocations too are kept to its nodes.
    CPUSET_MEM_HARDWALL: bool = "cpuset.mem_hardwall";
    /// whether pages move when its nodes change.
    CPUSET_MEMORY_MIGRATE: bool = "cpuset.memory_migrate";
    /// the recent rate of direct reclaims, in thousandths per second.
    CPUSET_MEMORY_PRESSURE: u64 = "cpuset.memory_pressure";
    /// whether that rate is tracked. Root only.
    CPUSET_MEMORY_PRESSURE_ENABLED: bool = "cpuset.memory_pressure_enabled";
    /// whether page cache is spread over its nodes.
    CPUSET_MEMORY_SPREAD_PAGE: bool = "cpuset.memory_spread_page";
    /// whether slab caches are spread over its nodes.
    CPUSET_MEMORY_SPREAD_SLAB: bool = "cpuset.memory_spread_slab";
    /// whether the scheduler balances load over its CPUs.
    CPUSET_SCHED_LOAD_BALANCE: bool = "cpuset.sched_load_balance";
    /// how many domain levels the scheduler searches for an idle CPU; -1 is the default.
    CPUSET_SCHED_RELAX_DOMAIN_LEVEL: i64 = "cpuset.sched_relax_domain_level";
}
