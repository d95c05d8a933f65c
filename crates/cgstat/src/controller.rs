//! The kernel's controllers, and sets of them.

use std::fmt;

use crate::Result;
use crate::parse::{ParseValue, Scanner};

macro_rules! controllers {
    ($($(#[$doc:meta])+ $variant:ident = $name:literal,)+) => {
        /// A cgroup controller.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Controller {
            $($(#[$doc])+ $variant,)+
        }

        impl Controller {
            const ALL: &[Self] = &[$(Self::$variant,)+];

            /// The kernel's name for it. [`Io`](Self::Io) gives the v2 name, `io`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }
    };
}

controllers! {
    /// CPU weights and quotas.
    Cpu = "cpu",
    /// CPU time used. On v2 every cgroup reports it, with or without a controller.
    Cpuacct = "cpuacct",
    /// Placement on CPUs and memory nodes.
    Cpuset = "cpuset",
    /// Memory and swap.
    Memory = "memory",
    /// Block I/O, which v1 calls `blkio`.
    Io = "io",
    /// The number of tasks.
    Pids = "pids",
    /// Huge pages.
    Hugetlb = "hugetlb",
    /// Stopping every task. On v2 every cgroup can, without a controller.
    Freezer = "freezer",
    /// RDMA and InfiniBand resources.
    Rdma = "rdma",
    /// Other countable resources, such as encrypted virtual machines.
    Misc = "misc",
    /// Device memory. v2 only.
    Dmem = "dmem",
    /// Access to device nodes. v1 only.
    Devices = "devices",
    /// Class IDs on network packets. v1 only.
    NetCls = "net_cls",
    /// Priorities of network packets. v1 only.
    NetPrio = "net_prio",
    /// Performance events.
    PerfEvent = "perf_event",
}

impl Controller {
    pub(crate) fn from_name(name: &[u8]) -> Option<Self> {
        let mut all = Self::ALL.iter().copied();
        all.find(|controller| controller.name().as_bytes() == name)
            .or((name == b"blkio").then_some(Self::Io))
    }
}

/// A set of controllers, as in `cgroup.controllers`. Names that this crate does not know are left out.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Controllers(u32);

impl Controllers {
    /// Whether `controller` is in the set.
    pub fn contains(self, controller: Controller) -> bool {
        self.0 & (1 << controller as u32) != 0
    }

    /// Whether the set has no members.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The members.
    pub fn iter(self) -> impl Iterator<Item = Controller> {
        let all = Controller::ALL.iter().copied();
        all.filter(move |&controller| self.contains(controller))
    }

    /// The controllers in a list such as `rw,cpu,cpuacct`.
    pub(crate) fn from_list(list: &[u8]) -> Self {
        let mut set = Self::default();
        list.split(|&byte| byte == b',')
            .for_each(|name| set.insert_named(name));
        set
    }

    pub(crate) fn insert_named(&mut self, name: &[u8]) {
        if let Some(controller) = Controller::from_name(name) {
            self.0 |= 1 << controller as u32;
        }
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl fmt::Debug for Controllers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

impl ParseValue for Controllers {
    fn scan(scanner: &mut Scanner<'_>) -> Result<Self> {
        let mut set = Self::default();
        while scanner.seek_word() {
            set.insert_named(scanner.word().bytes);
        }
        Ok(set)
    }
}
