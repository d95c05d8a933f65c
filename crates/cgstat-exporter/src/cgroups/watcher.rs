//! Waits for cgroups to empty, and reads them before their runtime removes them.
//!
//! This has its own thread and its own view of the tree, since a runtime may allow it only a few
//! milliseconds and a scrape can take longer than that. For the same reason it only reads and
//! sends: it knows nothing of names or workloads. On a quiet host it sleeps.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Instant;

use cgstat::{Dir, ErrorKind, v2};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::fs::inotify::{ReadFlags, WatchFlags};

use super::filter::{Filter, MAX_PATH_BYTES, Verdict};
use super::mounts::{Subsystem, modification_time};
use super::probe::{LastReading, Probe};
use crate::host::{Inotify, Watch};
use crate::model::{Component, Count, Field, Inode, paths_down_to};

type CgroupPath = Arc<[u8]>;

/// A cgroup has gained its first process, or lost its last.
pub struct Notice {
    pub path: CgroupPath,
    /// The inode and the creation time of each cgroup on the way, from the root to this one.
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
    Lost,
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
            notices: Vec::new(),
        };
        watcher.watch_subtree(b"/", Verdict::OnTheWay, true);
        watcher
    }

    /// Returns once `send` gives false.
    pub fn run(mut self, mut send: impl FnMut(Notice) -> bool) {
        loop {
            let mut waiting = [PollFd::new(self.inotify.as_fd(), PollFlags::POLLIN)];
            match poll(&mut waiting, PollTimeout::NONE) {
                Ok(_) | Err(Errno::EINTR) => self.handle_events(),
                Err(errno) => return log::error!("no longer watching for exits: {errno}"),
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
        }
    }

    fn handle_events(&mut self) {
        let mut events = Vec::new();
        self.inotify.read(|event| {
            let is_child = |mask| event.mask.contains(ReadFlags::ISDIR | mask);
            events.push(match event.watch {
                None => Event::Lost,
                Some(watch) if is_child(ReadFlags::CREATE) => {
                    Event::Created(watch, event.name.into())
                }
                Some(watch) if is_child(ReadFlags::DELETE) => {
                    Event::Removed(watch, event.name.into())
                }
                Some(watch) if event.mask.contains(ReadFlags::MODIFY) => Event::Changed(watch),
                Some(_) => return,
            });
        });
        for event in events {
            self.handle(event);
        }
    }

    fn handle(&mut self, event: Event) -> Option<()> {
        match event {
            Event::Changed(watch) => {
                let path = self.paths.get(&watch)?.clone();
                self.examine(&path, true);
            }
            Event::Created(parent, name) => {
                let parent = self.paths.get(&parent)?;
                let verdict = self.cgroups.get(parent)?.verdict;
                self.watch_subtree(&join(parent, &name), verdict, false);
            }
            Event::Removed(parent, name) => {
                let path = join(self.paths.get(&parent)?, &name);
                self.examine(&path, false);
                self.unwatch_subtree(&path);
            }
            // Watches that still hold are kept, because removing one queues an event too.
            Event::Lost => {
                self.cgroups.values_mut().for_each(|it| it.is_leaf = false);
                for path in Vec::from_iter(self.cgroups.keys().cloned()) {
                    if !self.examine(&path, false) {
                        self.unwatch_subtree(&path);
                    }
                }
                self.watch_subtree(b"/", Verdict::OnTheWay, false);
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

    /// Watches whatever is not watched yet. Cgroups that are empty `at_start` ended at some unknown
    /// time, so nothing is sent of them; later, a new one may have run before its watch was in place.
    fn watch_subtree(&mut self, top: &[u8], parent: Verdict, at_start: bool) {
        let mut pending = vec![(CgroupPath::from(top), parent)];
        while let Some((path, parent)) = pending.pop() {
            let above = Component::last_of(&path).map(Component::above);
            if let Some(above) = above.and_then(|above| self.cgroups.get_mut(above)) {
                above.is_leaf = false;
            }
            let verdict = self.filter.judge(&path, parent);
            if verdict == Verdict::Pruned
                || Component::all_of(&path).count() > self.filter.max_depth
                || path.len() > MAX_PATH_BYTES
            {
                continue;
            }
            let Field::Present((dir, dir_inode)) = self.probe.open(Subsystem::Unified, &path)
            else {
                continue;
            };
            // A listing and an event can both announce one cgroup.
            if (self.cgroups.get(&path)).is_none_or(|known| known.dir_inode != dir_inode) {
                self.examine(&path, false);
                self.unwatch_subtree(&path);
                if self.inotify.is_full() {
                    continue;
                }
                self.watch(&path, (&dir, dir_inode), verdict, at_start);
            }
            // A cgroup that cannot be listed is reported by the scrape.
            let _ =
                dir.for_each_child(|name, _| pending.push((join(&path, name.as_bytes()), verdict)));
        }
    }

    fn watch(
        &mut self,
        path: &CgroupPath,
        (dir, dir_inode): (&Dir, u64),
        verdict: Verdict,
        at_start: bool,
    ) {
        let events = self
            .inotify
            .add(dir, v2::CGROUP_EVENTS.name(), WatchFlags::MODIFY);
        let children = self
            .inotify
            .add(dir, "", WatchFlags::CREATE | WatchFlags::DELETE);
        let watches = children.into_iter().chain(events);
        self.paths
            .extend(watches.map(|watch| (watch, path.clone())));
        let phase = match at_start
            .then(|| is_populated(&self.probe, path, dir))
            .flatten()
        {
            Some(true) => Phase::Running,
            Some(false) if has_used_cpu(dir) => Phase::Ended,
            _ => Phase::Unused,
        };
        let watched = Watched {
            children,
            events,
            verdict,
            phase,
            is_leaf: !at_start && children.is_some(),
            dir_inode,
            inode: self.probe.inode(path),
            created: modification_time(dir, true),
        };
        self.cgroups.insert(path.clone(), watched);
        if !at_start {
            self.examine(path, false);
        }
    }

    fn unwatch_subtree(&mut self, top: &[u8]) {
        let prefix = join(top, b"");
        let below = (self.cgroups).range::<[u8], _>((Bound::Included(&*prefix), Bound::Unbounded));
        let below = below
            .map(|(path, _)| path)
            .take_while(|path| path.starts_with(&prefix));
        let below: Vec<_> = below.cloned().collect();
        let subtree = below.iter().map(|path| &**path).chain([top]);
        for watched in subtree.filter_map(|path| self.cgroups.remove(path)) {
            for watch in watched.children.into_iter().chain(watched.events) {
                self.paths.remove(&watch);
                self.inotify.remove(watch);
            }
        }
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

fn has_used_cpu(dir: &Dir) -> bool {
    dir.read(v2::CPU_STAT)
        .is_ok_and(|stat| stat.usage_usec() > Some(0))
}

fn join(parent: &[u8], name: &[u8]) -> CgroupPath {
    [parent.strip_suffix(b"/").unwrap_or(parent), b"/", name]
        .concat()
        .into()
}
