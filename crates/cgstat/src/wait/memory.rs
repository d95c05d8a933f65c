//! Waiting for a cgroup to meet a memory limit, on either version.

use std::os::fd::BorrowedFd;

use nix::sys::epoll::EpollFlags;

use super::files;
use super::memory_v1::EventFds;
use super::memory_v2::{self, EventFiles};
use super::waiter::{EventSource, Waiter, waiter};
use crate::{Cgroup, Controller, Result, Version};

pub(super) const NO_CONTROLLER: &str = "no memory events are counted here: this is the root cgroup, \
                                        or the memory controller is off for it and its ancestors";

/// What grew since a [`MemoryWaiter`] was made or last asked. At least one count is above zero.
///
/// A count is `None` if this kernel or this version of cgroups does not report it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryEvent {
    pub(super) low: Option<u64>,
    pub(super) high: Option<u64>,
    pub(super) max: Option<u64>,
    pub(super) oom: Option<u64>,
    pub(super) oom_kills: Option<u64>,
    pub(super) reclaims: Option<u64>,
    pub(super) levels_up: Option<usize>,
}

impl MemoryEvent {
    pub(super) const NONE: Self = Self {
        low: None,
        high: None,
        max: None,
        oom: None,
        oom_kills: None,
        reclaims: None,
        levels_up: None,
    };

    /// Times that memory protected by `memory.low` was reclaimed. v2 only.
    pub fn low(&self) -> Option<u64> {
        self.low
    }

    /// Times that tasks were made to reclaim for passing a `memory.high`. v2 only.
    pub fn high(&self) -> Option<u64> {
        self.high
    }

    /// Times that usage was about to pass a `memory.max`. Page cache that fills the limit counts
    /// too, and is harmless. v2 only.
    pub fn max(&self) -> Option<u64> {
        self.max
    }

    /// Times that reclaim failed at a limit, so that the OOM killer was due.
    pub fn oom(&self) -> Option<u64> {
        self.oom
    }

    /// Processes of the cgroup and its descendants that any OOM killer ended. v2 only: v1 signals
    /// before it counts a kill, so read [`Memory::oom_kills`](crate::Memory::oom_kills) later.
    pub fn oom_kills(&self) -> Option<u64> {
        self.oom_kills
    }

    /// Times that `memory.pressure_level` told of reclaim at a limit, which it does for about every
    /// 512 pages scanned. This is v1's nearest to [`max`](Self::max). v1 only.
    pub fn reclaims(&self) -> Option<u64> {
        self.reclaims
    }

    /// Whose limit was met: 0 for the cgroup's or a descendant's, 1 for its parent's, and so on. Of
    /// several it is the nearest. `None` if the counts do not tell, as a kill alone or v1's
    /// [`oom`](Self::oom) does not.
    pub fn levels_up(&self) -> Option<usize> {
        self.levels_up
    }

    pub(super) fn if_any(self) -> Option<Self> {
        let grew = self.levels_up.is_some() || self.low.max(self.oom).max(self.oom_kills) > Some(0);
        grew.then_some(self)
    }
}

waiter! {
    /// Waits for a memory limit to be met, from [`Cgroup::memory_waiter`].
    ///
    /// **Under `memory.max` alone the wake often comes too late** to save a process: the kill follows
    /// within the same allocation. [The guide](crate::guide::waiting) says what works.
    MemoryWaiter(Events) -> MemoryEvent
}

impl Cgroup {
    /// Starts to wait for the memory limits of the cgroup, its descendants and its visible ancestors.
    ///
    /// The kernel counts an event where the limit is set, which is often a pod or a slice above the
    /// cgroup. So this watches each ancestor too, but not the limits of siblings. Of an ancestor that
    /// a cgroup namespace hides, only kills (v2) or OOMs (v1) are seen.
    ///
    /// On v2 this only reads, from `memory.events` and the ancestors' `memory.events.local`. A cgroup
    /// without the memory controller gets the events of the nearest ancestor that has it, to which its
    /// memory is charged. If none has, the error is [`Unsupported`](crate::ErrorKind::Unsupported).
    /// Turning the controller off later counts as removal.
    ///
    /// On v1 and hybrid hosts it **writes to `cgroup.event_control`, which changes no setting** but
    /// needs a writable mount. While the waiter lives, a program that listens to an ancestor's
    /// `memory.pressure_level` in the default mode is not told of reclaim that the waiter is told of.
    pub fn memory_waiter(&self) -> Result<MemoryWaiter> {
        Waiter::new(self, Events::open(self)).map(MemoryWaiter)
    }
}

#[derive(Debug)]
enum Events {
    V1(EventFds),
    V2(EventFiles),
}

impl Events {
    fn open(cgroup: &Cgroup) -> Result<Self> {
        match cgroup.dir(Controller::Memory) {
            Some((dir, Version::V1)) => EventFds::open(cgroup, dir).map(Self::V1),
            Some((dir, Version::V2)) => EventFiles::open(cgroup, dir).map(Self::V2),
            None => Err(files::no_dir(cgroup, memory_v2::FILE, NO_CONTROLLER)),
        }
    }
}

impl EventSource for Events {
    type Event = MemoryEvent;

    fn descriptors(&self) -> impl Iterator<Item = (BorrowedFd<'_>, EpollFlags)> {
        let (v1, v2) = match self {
            Self::V1(fds) => (Some(fds.descriptors()), None),
            Self::V2(files) => (None, Some(files.descriptors())),
        };
        v1.into_iter().flatten().chain(v2.into_iter().flatten())
    }

    fn take(&mut self) -> Result<Option<MemoryEvent>> {
        match self {
            Self::V1(fds) => fds.take(),
            Self::V2(files) => files.take(),
        }
    }
}

#[cfg(all(test, feature = "serde"))]
mod tests {
    use super::MemoryEvent;

    #[test]
    fn an_event_is_serialized_without_its_absent_counts() {
        let json = |event| serde_json::to_string(&event).unwrap();
        let v2 = MemoryEvent {
            low: Some(0),
            high: Some(2),
            max: Some(3),
            oom: Some(4),
            oom_kills: Some(5),
            reclaims: None,
            levels_up: Some(1),
        };
        let expected = r#"{"low":0,"high":2,"max":3,"oom":4,"oom_kills":5,"levels_up":1}"#;
        assert_eq!(json(v2), expected);
        let v1 = MemoryEvent {
            reclaims: Some(6),
            ..MemoryEvent::NONE
        };
        assert_eq!(json(v1), r#"{"reclaims":6}"#);
    }
}
