//! Membership, and the small controllers: freezer, net_cls and net_prio.

use crate::Result;
use crate::file::files;
use crate::names::names;
use crate::parse::{ParseValue, Scanner, single};
use crate::v2::Resource;

files! {
    /// the IDs of the processes directly in this cgroup.
    CGROUP_PROCS: u32 = "cgroup.procs", Cached;
    /// the IDs of the threads directly in this cgroup.
    TASKS: u32 = "tasks", Cached;
    /// whether the tasks are stopped.
    FREEZER_STATE: FreezerState = "freezer.state";
    /// whether this cgroup has been told to freeze.
    FREEZER_SELF_FREEZING: bool = "freezer.self_freezing";
    /// whether an ancestor has been told to freeze.
    FREEZER_PARENT_FREEZING: bool = "freezer.parent_freezing";
    /// the class ID put on its packets.
    NET_CLS_CLASSID: u64 = "net_cls.classid";
    /// the kernel's index for this cgroup in priority maps.
    NET_PRIO_PRIOIDX: u64 = "net_prio.prioidx";
    /// the priority of its packets, by network interface.
    NET_PRIO_IFPRIOMAP: Resource<u64> = "net_prio.ifpriomap";
}

/// The contents of `freezer.state`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FreezerState {
    /// `THAWED`: the tasks may run.
    Thawed,
    /// `FREEZING`: some tasks have yet to stop.
    Freezing,
    /// `FROZEN`: every task has stopped.
    Frozen,
}

names! {
    /// The kernel's word for it, such as `FROZEN`.
    FreezerState {
        Thawed = "THAWED",
        Freezing = "FREEZING",
        Frozen = "FROZEN",
    }
}

impl ParseValue for FreezerState {
    fn scan(scanner: &mut Scanner<'_>) -> Result<Self> {
        single(scanner, |word| {
            Self::from_name(word.bytes)
                .ok_or_else(|| word.malformed("expected THAWED, FREEZING or FROZEN"))
        })
    }
}
