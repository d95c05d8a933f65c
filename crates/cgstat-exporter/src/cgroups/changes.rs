//! What happened in each directory since the last scrape.
//!
//! The kernel queues an event before `mkdir` or `write` returns, so emptying the queue as a scrape
//! starts misses nothing that came before it. A thread empties it in between too: a cgroup at its
//! memory limit sends a hundred events a second for each of its ancestors, which would fill it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};
use std::{io, thread};

use cgstat::Dir;
use rustix::fs::inotify::{ReadFlags, WatchFlags};

use crate::host::{Event, Inotify, Purpose, Unwatched, Waiter, Watch, WatchBudget};
use crate::lock::lock;
use crate::telemetry::Telemetry;

const MASK: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::MODIFY);
/// Under constant churn the queue may never be empty. This many reads exceed its default size.
const MAX_READS: usize = 4096;
/// The thread rests for as long as this many events a second take to fill the queue, so that it
/// does not wake for each. That is half a second by default.
const EVENTS_PER_SECOND: f64 = 32_768.0;
const MAX_REST: Duration = Duration::from_secs(1);
/// How often, without scrapes, it looks whether other programs have run out of watches.
const REVIEW_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Change {
    pub children: bool,
    pub files: bool,
    /// Switching a controller resets the children's files, and tells only the parent.
    pub childrens_files: bool,
    /// The watch may no longer hold, and must be renewed.
    pub watch: bool,
}

impl Change {
    pub const UNKNOWN: Self = Self {
        children: true,
        files: true,
        childrens_files: true,
        watch: true,
    };
}

#[derive(Default)]
struct Noted {
    by_watch: HashMap<Watch, Change>,
    is_overflowed: bool,
}

pub(super) struct Changes {
    queue: Arc<Mutex<Queue>>,
    gathered: Noted,
    budget: Arc<WatchBudget>,
}

/// What the scrape shares with the thread.
struct Queue {
    inotify: Option<Inotify>,
    noted: Noted,
    reviewed: Instant,
    /// Has the files with which free watches are counted.
    tree: PathBuf,
    budget: Arc<WatchBudget>,
    telemetry: Arc<Telemetry>,
}

impl Changes {
    pub fn new(tree: PathBuf, budget: &Arc<WatchBudget>, telemetry: &Arc<Telemetry>) -> Self {
        let queue = Queue {
            inotify: None,
            noted: Noted::default(),
            reviewed: Instant::now(),
            tree,
            budget: budget.clone(),
            telemetry: telemetry.clone(),
        };
        Self {
            queue: Arc::new(Mutex::new(queue)),
            gathered: Noted::default(),
            budget: budget.clone(),
        }
    }

    /// Starts the thread, which ends when this is dropped.
    pub fn tend(&self) -> io::Result<()> {
        let queue = Arc::downgrade(&self.queue);
        let thread = thread::Builder::new().name("changes".into());
        thread.spawn(move || while tend(&queue).is_some() {})?;
        Ok(())
    }

    pub fn budget(&self) -> &WatchBudget {
        &self.budget
    }

    /// Takes in the queued events. True if any of them matters.
    pub fn gather(&mut self) -> bool {
        let queue = &mut *lock(&self.queue);
        if queue.inotify.is_none() && !self.budget.is_off() {
            queue.inotify = Inotify::new(&self.budget, Purpose::Changes, &queue.telemetry);
            self.budget.ring(Purpose::Changes);
        }
        queue.empty();
        self.gathered = std::mem::take(&mut queue.noted);
        self.gathered.is_overflowed || !self.gathered.by_watch.is_empty()
    }

    pub fn of(&self, watch: Option<Watch>) -> Change {
        match watch {
            Some(watch) if !self.gathered.is_overflowed => {
                (self.gathered.by_watch.get(&watch).copied()).unwrap_or_default()
            }
            _ => Change::UNKNOWN,
        }
    }

    pub fn clear(&mut self) {
        self.gathered = Noted::default();
    }

    /// Adds a watch, or renews the `old` one.
    pub fn watch(&mut self, dir: &Dir, old: Option<Watch>) -> Result<Watch, Unwatched> {
        let queue = &mut *lock(&self.queue);
        let watch = queue
            .inotify
            .as_mut()
            .ok_or(Unwatched::NoRoom)?
            .add((dir, ""), MASK, old);
        queue.make_room_for_events();
        watch
    }

    pub fn unwatch(&mut self, watch: Option<Watch>) {
        let queue = &mut *lock(&self.queue);
        if let (Some(inotify), Some(watch)) = (&mut queue.inotify, watch) {
            inotify.remove(watch);
            queue.make_room_for_events();
        }
    }

    /// Gives back the watches that the budget or other programs need.
    pub fn review(&mut self) {
        lock(&self.queue).review();
    }
}

impl Drop for Changes {
    fn drop(&mut self) {
        self.budget.ring(Purpose::Changes);
    }
}

/// One round of the thread. `None` once the queue has been dropped.
fn tend(shared: &Weak<Mutex<Queue>>) -> Option<()> {
    let shared = shared.upgrade()?;
    let mut queue = lock(&shared);
    let had_events = queue.empty();
    queue.give_back();
    if queue.reviewed.elapsed() >= REVIEW_INTERVAL {
        queue.review();
        queue.budget.report();
    }
    let until_review = REVIEW_INTERVAL.saturating_sub(queue.reviewed.elapsed());
    let for_bell = Waiter::for_bell(&queue.budget, Purpose::Changes);
    let (waiter, timeout) = match &queue.inotify {
        Some(inotify) if had_events => {
            let rest = Duration::from_secs_f64(inotify.queue_length() as f64 / EVENTS_PER_SECOND);
            (for_bell, rest.min(MAX_REST))
        }
        Some(inotify) => (inotify.waiter(), until_review),
        None => (for_bell, until_review),
    };
    drop(queue);
    drop(shared);
    waiter.wait(Some(timeout));
    Some(())
}

impl Queue {
    /// False if it was empty.
    fn empty(&mut self) -> bool {
        let Some(inotify) = &mut self.inotify else {
            return false;
        };
        let reads = (0..MAX_READS).take_while(|_| inotify.read(|event| self.noted.note(event)));
        let reads = reads.count();
        self.noted.is_overflowed |= reads == MAX_READS;
        reads > 0
    }

    fn make_room_for_events(&mut self) {
        if self.inotify.as_ref().is_some_and(Inotify::needs_reading) {
            self.empty();
        }
    }

    fn review(&mut self) {
        self.give_back();
        self.reviewed = Instant::now();
        if let Some(inotify) = &mut self.inotify {
            let note = |event: Event<'_>| self.noted.note(event);
            (self.budget).review(|wanted| inotify.count_free(&self.tree, wanted, note));
        }
        self.give_back();
    }

    fn give_back(&mut self) {
        let excess = self.budget.excess(Purpose::Changes);
        for _ in 0..excess {
            let watch = self.inotify.as_mut().and_then(Inotify::remove_newest);
            (self.noted.by_watch).extend(watch.map(|watch| (watch, Change::UNKNOWN)));
            self.make_room_for_events();
        }
        if excess > 0 {
            self.budget.set_short(Purpose::Changes, true);
            self.budget.ring(Purpose::Exits);
        }
    }
}

impl Noted {
    fn note(&mut self, event: Event<'_>) {
        match event.watch {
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
        }
    }
}

/// Files that change in the ordinary life of a workload.
fn is_never_a_setting(name: &[u8]) -> bool {
    [".events", ".events.local", ".procs", ".threads", "tasks"]
        .iter()
        .any(|ending| name.ends_with(ending.as_bytes()))
}
