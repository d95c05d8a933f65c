//! Waits for cgroups to empty, and reads them before their runtime removes them.
//!
//! This has its own thread and its own view of the tree, since a runtime may allow it only a few
//! milliseconds and a scrape can take longer than that. For the same reason it only reads and
//! sends: it knows nothing of names or workloads. On a quiet host it sleeps.

mod coverage;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cgstat::{Dir, ErrorKind, v2};
use rustix::fs::inotify::ReadFlags;

use super::filter::{Filter, Verdict};
use super::mounts::Subsystem;
use super::probe::{LastReading, Probe};
use crate::host::{Inotify, Watch};
use crate::model::{Count, Field, Inode, paths_down_to};
use coverage::Age;

type CgroupPath = Arc<[u8]>;

/// A cgroup has gained its first process, or lost its last.
pub struct Notice {
    pub path: CgroupPath,
    /// The inode and the steady creation time of each cgroup on the way, from the root to this one.
    pub lineage: Vec<(Inode, Option<u64>)>,
    /// `None` if the cgroup has started.
    pub ended: Option<LastReading>,
    /// Taken before anything was read.
    pub read_at: Instant,
}

pub struct Watcher {
    inotify: Inotify,
    probe: Probe,
    filter: Arc<Filter>,
    cgroups: BTreeMap<CgroupPath, Watched>,
    paths: HashMap<Watch, CgroupPath>,
    /// Read from the kernel's queue, and not yet handled.
    events: VecDeque<Event>,
    /// The cgroups that have children for which there was no watch.
    incomplete: BTreeSet<CgroupPath>,
    /// One of those children has been removed.
    may_be_complete: bool,
    /// The cgroups that could not be opened, watched or listed, and about how long that has lasted.
    refused: BTreeMap<CgroupPath, Age>,
    refusals_last: Duration,
    /// Something may have happened unseen, anywhere.
    is_in_doubt: bool,
    /// No repair is made before this.
    rested: Instant,
    /// Held back until every counter that is in danger has been read.
    notices: Vec<Notice>,
}

struct Watched {
    children: Option<Watch>,
    /// On `cgroup.events` itself: a directory's watch hears of it only while its inode is cached.
    events: Option<Watch>,
    verdict: Verdict,
    phase: Phase,
    /// It is known never to have had a child.
    is_leaf: bool,
    /// That of the watched directory, which on a hybrid host is not the memory directory.
    dir_inode: u64,
    inode: Inode,
    created: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Nothing is known to have run in it.
    Unused,
    Running,
    /// Its exit has been sent, or came before the watcher started.
    Ended,
}

enum Event {
    Created(Watch, Vec<u8>),
    Removed(Watch, Vec<u8>),
    Changed(Watch),
}

impl Watcher {
    /// The host must have the unified hierarchy: v1 does not report that a cgroup has emptied.
    pub fn new(inotify: Inotify, probe: Probe, filter: Arc<Filter>) -> Self {
        let mut watcher = Self {
            inotify,
            probe,
            filter,
            cgroups: BTreeMap::new(),
            paths: HashMap::new(),
            events: VecDeque::new(),
            incomplete: BTreeSet::new(),
            may_be_complete: false,
            refused: BTreeMap::new(),
            refusals_last: Duration::ZERO,
            is_in_doubt: false,
            rested: Instant::now(),
            notices: Vec::new(),
        };
        watcher.watch_subtree(b"/", Verdict::OnTheWay, Age::Old, false);
        watcher.repair();
        watcher
    }

    /// Returns once `send` gives false.
    pub fn run(mut self, mut send: impl FnMut(Notice) -> bool) {
        let waiter = self.inotify.waiter();
        loop {
            let has_work = !self.events.is_empty() || !self.notices.is_empty();
            let due = has_work.then(Instant::now).or(self.repair_due());
            let is_rung = waiter.wait(due.map(|due| due.saturating_duration_since(Instant::now())));
            self.read_events();
            // Those that are read meanwhile wait, so that no stream of them holds notices back.
            for event in std::mem::take(&mut self.events) {
                self.handle(event);
            }
            let mut notices = std::mem::take(&mut self.notices);
            for notice in &mut notices {
                if let (Some(last), Some(&(inode, _))) = (&mut notice.ended, notice.lineage.last())
                {
                    last.allowance = self.probe.allowance(&notice.path, inode);
                }
            }
            if !notices.into_iter().all(&mut send) {
                return;
            }
            if is_rung {
                self.check_root();
            }
            self.repair();
        }
    }

    fn read_events(&mut self) {
        let root = self.cgroups.get(&b"/"[..]).and_then(|root| root.children);
        self.inotify.read(|event| {
            let is_child = |mask| event.mask.contains(ReadFlags::ISDIR | mask);
            self.events.push_back(match event.watch {
                Some(watch) if is_child(ReadFlags::CREATE) => {
                    Event::Created(watch, event.name.into())
                }
                Some(watch) if is_child(ReadFlags::DELETE) => {
                    Event::Removed(watch, event.name.into())
                }
                Some(watch) if event.mask.contains(ReadFlags::MODIFY) => Event::Changed(watch),
                // Events were lost, or the tree was unmounted.
                watch => {
                    let has_ended = watch == root && event.mask.contains(ReadFlags::IGNORED);
                    self.is_in_doubt |= watch.is_none() || has_ended;
                    return;
                }
            });
        });
    }

    fn handle(&mut self, event: Event) -> Option<()> {
        match event {
            Event::Changed(watch) => {
                let path = self.paths.get(&watch)?.clone();
                self.examine(&path, true);
            }
            Event::Created(parent, name) => {
                let path = self.paths.get(&parent)?;
                let (path, parent) = (join(path, &name), self.cgroups.get_mut(path)?);
                parent.is_leaf = false;
                let verdict = parent.verdict;
                self.watch_subtree(&path, verdict, Age::New, false);
            }
            Event::Removed(parent, name) => {
                let parent = self.paths.get(&parent)?;
                self.may_be_complete |= self.incomplete.contains(parent);
                let path = join(parent, &name);
                self.examine(&path, false);
                self.unwatch_subtree(&path);
            }
        }
        Some(())
    }

    /// Sends a notice if the cgroup has started or ended, and returns whether it is still there.
    /// With `has_changed`, one that is as empty as before may have run in between.
    fn examine(&mut self, path: &CgroupPath, has_changed: bool) -> bool {
        let read_at = Instant::now();
        let Some(watched) = self.cgroups.get_mut(path) else {
            return false;
        };
        let opened = self.probe.open(Subsystem::Unified, path);
        let (is_populated, is_there, has_successor) = match &opened {
            Field::Present((dir, inode)) if *inode == watched.dir_inode => {
                (is_populated(&self.probe, path, dir), true, false)
            }
            Field::Present(_) => (Some(false), false, true),
            Field::Absent => (Some(false), false, false),
            Field::Faulty => (None, true, false),
        };
        let ended = match (is_populated, watched.phase) {
            (None, _) | (Some(true), Phase::Running) => return is_there,
            (Some(false), Phase::Ended) if !(has_changed && is_there) => return is_there,
            (Some(true), _) => None,
            (Some(false), _) if has_successor => Some(LastReading::default()),
            // On a hybrid host the v1 directories may outlast the unified one.
            (Some(false), _) => {
                let (inode, mut last) = self.probe.counters(path, opened.value());
                // Telling its own kills from its subtree's takes a second file, which may be gone.
                if watched.is_leaf {
                    let of_subtree = last.counts[Count::SubtreeOomKills];
                    let own = &mut last.counts[Count::OomKills];
                    *own = own.or_if_absent(|| of_subtree);
                }
                watched.inode = watched.inode.or(inode);
                let is_same = inode.or(watched.inode) == watched.inode;
                Some(if is_same {
                    last
                } else {
                    LastReading::default()
                })
            }
        };
        if ended.is_some_and(|last| !last.has_run() && watched.phase != Phase::Running) {
            return is_there;
        }
        // The counters may be those of a first process that came after the cgroup was found empty.
        let has_just_started = ended.is_some()
            && is_there
            && watched.phase != Phase::Running
            && matches!(self.probe.open(Subsystem::Unified, path), Field::Present((dir, inode))
                if inode == watched.dir_inode && self::is_populated(&self.probe, path, &dir) == Some(true));
        let ended = ended.filter(|_| !has_just_started);
        watched.phase = ended.map_or(Phase::Running, |_| Phase::Ended);
        if watched.verdict != Verdict::OnTheWay {
            let (path, lineage) = (path.clone(), self.lineage(path));
            self.notices.push(Notice {
                path,
                lineage,
                ended,
                read_at,
            });
        }
        is_there
    }

    fn lineage(&mut self, path: &[u8]) -> Vec<(Inode, Option<u64>)> {
        let describe = |path: &[u8]| {
            let watched = self.cgroups.get_mut(path)?;
            // On a hybrid host the memory directory may have been made after the watched one.
            if !watched.inode.is_known() {
                watched.inode = self.probe.inode(path);
            }
            Some((watched.inode, watched.created))
        };
        let lineage = paths_down_to(path).map(describe);
        lineage.map(Option::unwrap_or_default).collect()
    }
}

/// `None` if `cgroup.events` does not say, as on the root. That must not pass for an exit.
fn is_populated(probe: &Probe, path: &[u8], dir: &Dir) -> Option<bool> {
    match dir.read(v2::CGROUP_EVENTS) {
        Ok(events) => events.populated(),
        Err(error) if error.kind() == ErrorKind::Removed => Some(false),
        Err(error) if error.is_absent() => None,
        Err(error) => probe.fail(path, &error).value(),
    }
}

fn join(parent: &[u8], name: &[u8]) -> CgroupPath {
    [parent.strip_suffix(b"/").unwrap_or(parent), b"/", name]
        .concat()
        .into()
}
