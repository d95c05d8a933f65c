//! The files of cgroup v1, under the kernel's names and in its units.
//!
//! Each controller has a tree of its own, so open the [`Dir`](crate::Dir) below the right
//! [`Mount`](crate::Mount). Files that v2 kept unchanged are the same constants in both modules.

mod blkio;
mod cgroup;
mod cpu;
mod cpuset;
mod hugetlb;
mod memory;

pub use blkio::*;
pub use cgroup::*;
pub use cpu::*;
pub use cpuset::*;
pub use hugetlb::*;
pub use memory::*;

#[doc(inline)]
pub use crate::v2::{
    CPU_IDLE, CPU_UCLAMP_MAX, CPU_UCLAMP_MIN, CPUSET_CPUS, CPUSET_MEMS, MISC_CAPACITY,
    MISC_CURRENT, MISC_EVENTS, MISC_EVENTS_LOCAL, MISC_MAX, MISC_PEAK, PIDS_CURRENT, PIDS_EVENTS,
    PIDS_EVENTS_LOCAL, PIDS_MAX, PIDS_PEAK, RDMA_CURRENT, RDMA_EVENTS, RDMA_EVENTS_LOCAL, RDMA_MAX,
    RDMA_PEAK,
};
pub use crate::v2::{IoPrioClass, PidsEvents, Rdma, RdmaEvents, Resource, Uclamp};
