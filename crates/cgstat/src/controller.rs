//! The kernel's controllers, and sets of them.

use std::fmt;
use std::iter::FusedIterator;
use std::str::FromStr;

use crate::names::names;
use crate::parse::{ParseValue, Scanner};
use crate::{ParseError, Result};

macro_rules! controllers {
    ($($(#[$doc:meta])+ $variant:ident = $name:literal $(| $alias:literal)?,)+) => {
        /// A cgroup controller.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Controller {
            $($(#[$doc])+ $variant,)+
        }

        impl Controller {
            const ALL: &[Self] = &[$(Self::$variant,)+];
        }

        names! {
            /// The kernel's name for it. [`Io`](Self::Io) gives the v2 name, `io`, and is parsed
            /// from `blkio` too.
            Controller { $($variant = $name $(| $alias)?,)+ }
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
    Io = "io" | "blkio",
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

/// A set of controllers, as in `cgroup.controllers`. Names that this crate does not know are left out.
///
/// ```
/// use cgstat::{Controller, Controllers};
///
/// let set = Controllers::from_iter([Controller::Memory, Controller::Cpu]);
/// assert_eq!(set.to_string(), "cpu memory");
/// assert_eq!("memory,cpu".parse(), Ok(set));
/// ```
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

    /// The number of members.
    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// The members, in the order of [`Controller`]'s variants.
    pub fn iter(self) -> ControllersIter {
        ControllersIter(self)
    }

    /// The controllers in a list such as `rw,cpu,cpuacct`.
    pub(crate) fn from_list(list: &[u8]) -> Self {
        let mut set = Self::default();
        list.split(|&byte| byte == b',')
            .for_each(|name| set.insert_named(name));
        set
    }

    pub(crate) fn insert_named(&mut self, name: &[u8]) {
        self.extend(Controller::from_name(name));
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

/// Writes the names with spaces between them, as `cgroup.controllers` does.
impl fmt::Display for Controllers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().enumerate().try_for_each(|(index, controller)| {
            let space = if index == 0 { "" } else { " " };
            write!(f, "{space}{controller}")
        })
    }
}

/// Reads names with spaces or commas between them. Unlike in a file, an unknown name is an error.
impl FromStr for Controllers {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let names = text.split(',').flat_map(str::split_whitespace);
        names.map(Controller::from_str).collect()
    }
}

impl Extend<Controller> for Controllers {
    fn extend<I: IntoIterator<Item = Controller>>(&mut self, controllers: I) {
        for controller in controllers {
            self.0 |= 1 << controller as u32;
        }
    }
}

impl FromIterator<Controller> for Controllers {
    fn from_iter<I: IntoIterator<Item = Controller>>(controllers: I) -> Self {
        let mut set = Self::default();
        set.extend(controllers);
        set
    }
}

impl IntoIterator for Controllers {
    type Item = Controller;
    type IntoIter = ControllersIter;

    fn into_iter(self) -> ControllersIter {
        self.iter()
    }
}

impl IntoIterator for &Controllers {
    type Item = Controller;
    type IntoIter = ControllersIter;

    fn into_iter(self) -> ControllersIter {
        self.iter()
    }
}

/// The members of a set, from [`Controllers::iter`].
#[derive(Clone, Debug)]
#[must_use = "iterators are lazy"]
pub struct ControllersIter(Controllers);

impl Iterator for ControllersIter {
    type Item = Controller;

    fn next(&mut self) -> Option<Controller> {
        let Controllers(bits) = &mut self.0;
        let first = *Controller::ALL.get(bits.trailing_zeros() as usize)?;
        *bits &= !(1 << first as u32);
        Some(first)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.len(), Some(self.0.len()))
    }
}

impl ExactSizeIterator for ControllersIter {}

impl FusedIterator for ControllersIter {}

impl ParseValue for Controllers {
    fn scan(scanner: &mut Scanner<'_>) -> Result<Self> {
        let mut set = Self::default();
        while scanner.seek_word() {
            set.insert_named(scanner.word().bytes);
        }
        Ok(set)
    }
}
