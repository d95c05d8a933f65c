//! What happened in each directory since the last scrape.
//!
//! The kernel queues an event before `mkdir` or `write` returns, so emptying the queue as a scrape
//! starts misses nothing that came before it, and costs nothing in between.

use std::collections::HashMap;
use std::sync::Arc;

use cgstat::Dir;
use rustix::fs::inotify::{ReadFlags, WatchFlags};

use crate::host::{Event, Inotify, Watch, WatchBudget};
use crate::telemetry::Telemetry;

const MASK: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::MODIFY);
/// Under constant churn the queue may never be empty. This many reads exceed its default size.
const MAX_READS: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Change {
    pub children: bool,
    pub files: bool,
    /// Switching a controller resets the children's files, and tells only the parent.
    pub childrens_files: bool,
    pub is_watch_lost: bool,
}

impl Change {
    pub const UNKNOWN: Self = Self {
        children: true,
        files: true,
        childrens_files: true,
        is_watch_lost: true,
    };
}

pub(super) struct Changes {
    inotify: Option<Inotify>,
    by_watch: HashMap<Watch, Change>,
    is_overflowed: bool,
}

impl Changes {
    pub fn new(budget: &Arc<WatchBudget>, telemetry: &Arc<Telemetry>) -> Self {
        Self {
            inotify: Inotify::new(budget, telemetry),
            by_watch: HashMap::new(),
            is_overflowed: false,
        }
    }

    /// Takes in the queued events. True if any of them matters.
    pub fn gather(&mut self) -> bool {
        let Some(inotify) = &self.inotify else {
            return false;
        };
        let mut note = |event: Event<'_>| match event.watch {
            None => self.is_overflowed = true,
            Some(_) if event.mask == ReadFlags::MODIFY && is_never_a_setting(event.name) => {}
            Some(watch) => {
                let change = self.by_watch.entry(watch).or_default();
                if event.mask.contains(ReadFlags::IGNORED) {
                    *change = Change::UNKNOWN;
                } else if event.mask.contains(ReadFlags::ISDIR) {
                    change.children = true;
                } else {
                    change.files = true;
                    change.childrens_files |=
                        event.name == cgstat::v2::CGROUP_SUBTREE_CONTROL.name().as_bytes();
                }
            }
        };
        let is_endless = (0..MAX_READS).all(|_| inotify.read(&mut note));
        self.is_overflowed |= is_endless;
        self.is_overflowed || !self.by_watch.is_empty()
    }

    pub fn of(&self, watch: Option<Watch>) -> Change {
        match watch {
            Some(watch) if !self.is_overflowed => {
                self.by_watch.get(&watch).copied().unwrap_or_default()
            }
            _ => Change::UNKNOWN,
        }
    }

    pub fn clear(&mut self) {
        self.by_watch = HashMap::new();
        self.is_overflowed = false;
    }

    pub fn watch(&mut self, dir: &Dir) -> Option<Watch> {
        self.inotify.as_mut()?.add(dir, "", MASK)
    }

    pub fn unwatch(&mut self, watch: Option<Watch>) {
        if let (Some(inotify), Some(watch)) = (&mut self.inotify, watch) {
            inotify.remove(watch);
        }
    }
}

/// Files that change in the ordinary life of a workload.
fn is_never_a_setting(name: &[u8]) -> bool {
    [".events", ".events.local", ".procs", ".threads", "tasks"]
        .iter()
        .any(|ending| name.ends_with(ending.as_bytes()))
}
