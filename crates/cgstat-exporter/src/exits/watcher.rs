//! Waits for cgroups to empty, and reads them before their runtime removes them.
//!
//! This has its own thread and its own view of the tree, since a runtime may allow it only a few
//! milliseconds and a scrape can take longer than that. On a quiet host it sleeps.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use cgstat::{Dir, v2};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::fs::inotify::{ReadFlags, WatchFlags};

use super::counters::LastReading;
use super::{Exit, Table};
use crate::cgroups::{Filter, MAX_PATH_BYTES, Mounts, Subsystem, Verdict};
use crate::host::{Inotify, Watch};
use crate::identity::Resolver;
use crate::model::Identity;

type CgroupPath = Arc<[u8]>;

pub struct Watcher {
    inotify: Inotify,
    mounts: Mounts,
    filter: Arc<Filter>,
    resolver: Resolver,
    table: Arc<Table>,
    cgroups: BTreeMap<CgroupPath, Watched>,
    paths: HashMap<Watch, CgroupPath>,
    /// Work that can wait until every counter that is in danger has been read.
    deferred: Vec<(CgroupPath, Deferred)>,
}

struct Watched {
    children: Option<Watch>,
    /// On `cgroup.events` itself: a directory's watch hears of it only while its inode is cached.
    events: Option<Watch>,
    is_included: bool,
    /// Taken while it ran, because some runtimes remove their files with the last process.
    identity: Arc<Identity>,
}

enum Deferred {
    Identify,
    Record(LastReading, Arc<Identity>),
}

enum Notice {
    Created(Watch, Vec<u8>),
    Removed(Watch, Vec<u8>),
    Changed(Watch),
    Lost,
}

impl Watcher {
    /// `mounts` must have the unified hierarchy: v1 does not report that a cgroup has emptied.
    pub fn new(
        inotify: Inotify,
        mounts: Mounts,
        filter: Arc<Filter>,
        resolver: Resolver,
        table: Arc<Table>,
    ) -> Self {
        let mut watcher = Self {
            inotify,
            mounts,
            filter,
            resolver,
            table,
            cgroups: BTreeMap::new(),
            paths: HashMap::new(),
            deferred: Vec::new(),
        };
        // Cgroups that are empty by now ended at some unknown time, so they are not looked at.
        watcher.watch_subtree(b"/", false, false);
        watcher
    }

    /// Returns at the first event after the table has lost its reader.
    pub fn run(mut self) {
        while Arc::strong_count(&self.table) > 1 {
            match poll(
                &mut [PollFd::new(self.inotify.as_fd(), PollFlags::POLLIN)],
                PollTimeout::NONE,
            ) {
                Ok(_) | Err(Errno::EINTR) => self.handle_events(),
                Err(errno) => return log::error!("no longer watching for exits: {errno}"),
            }
        }
    }

    fn handle_events(&mut self) {
        let mut notices = Vec::new();
        self.inotify.read(|event| {
            let is_child =
                |mask| event.mask.contains(ReadFlags::ISDIR) && event.mask.contains(mask);
            notices.push(match event.watch {
                None => Notice::Lost,
                Some(watch) if is_child(ReadFlags::CREATE) => {
                    Notice::Created(watch, event.name.into())
                }
                Some(watch) if is_child(ReadFlags::DELETE) => {
                    Notice::Removed(watch, event.name.into())
                }
                Some(watch) if event.mask.contains(ReadFlags::MODIFY) => Notice::Changed(watch),
                Some(_) => return,
            });
        });
        for notice in notices {
            self.handle(notice);
        }
        for (path, work) in std::mem::take(&mut self.deferred) {
            self.finish(&path, work);
        }
    }

    fn handle(&mut self, notice: Notice) -> Option<()> {
        match notice {
            Notice::Changed(watch) => {
                let path = self.paths.get(&watch)?.clone();
                self.examine(&path, self.mounts.open(Subsystem::Unified, &path).as_ref());
            }
            Notice::Created(parent, name) => {
                let parent = self.paths.get(&parent)?;
                let (path, is_included) =
                    (join(parent, &name), self.cgroups.get(parent)?.is_included);
                // It may have run and ended before its watch was in place.
                self.watch_subtree(&path, is_included, true);
            }
            Notice::Removed(parent, name) => {
                self.unwatch_subtree(&join(self.paths.get(&parent)?, &name))
            }
            // Reporting an old exit again is the lesser harm.
            Notice::Lost => self.watch_subtree(b"/", false, true),
        }
        Some(())
    }

    fn examine(&mut self, path: &CgroupPath, dir: Option<&Dir>) {
        let Some(watched) = self.cgroups.get(path).filter(|watched| watched.is_included) else {
            return;
        };
        let events = dir.and_then(|dir| dir.read(v2::CGROUP_EVENTS).ok());
        if events.and_then(|events| events.populated()) == Some(true) {
            self.deferred.push((path.clone(), Deferred::Identify));
            return;
        }
        // On a hybrid host the v1 directories may outlast the unified one.
        let last = LastReading::take(&self.mounts, path);
        if last.has_run() {
            self.deferred.push((
                path.clone(),
                Deferred::Record(last, watched.identity.clone()),
            ));
        }
    }

    fn finish(&mut self, path: &CgroupPath, work: Deferred) {
        let identity = self.resolver.look_up(path);
        match work {
            Deferred::Identify => {
                if let Some(watched) = self.cgroups.get_mut(path) {
                    watched.identity = identity;
                }
            }
            Deferred::Record(last, earlier_identity) => {
                let counters = last.counters(&self.mounts, path, identity.workload());
                if counters.is_worth_keeping(identity.workload())
                    && self.filter.exports(path, identity.is_container_or_pod())
                {
                    let identity = if identity.unknowns() > 0 && earlier_identity.is_head {
                        &earlier_identity
                    } else {
                        &identity
                    };
                    self.table.record(&Exit {
                        path,
                        incarnation: last.incarnation,
                        identity,
                        counters,
                        is_final: true,
                    });
                }
            }
        }
    }

    fn watch_subtree(&mut self, top: &[u8], is_parent_included: bool, may_have_ended: bool) {
        // A listing and an event can both announce one cgroup.
        self.unwatch_subtree(top);
        let mut pending = vec![(CgroupPath::from(top), is_parent_included)];
        while let Some((path, is_parent_included)) = pending.pop() {
            let verdict = self.filter.judge(&path, is_parent_included);
            let depth = path
                .split(|&byte| byte == b'/')
                .filter(|name| !name.is_empty())
                .count();
            if verdict == Verdict::Pruned
                || depth > self.filter.max_depth
                || path.len() > MAX_PATH_BYTES
                || self.inotify.is_full()
            {
                continue;
            }
            let Some(dir) = self.mounts.open(Subsystem::Unified, &path) else {
                continue;
            };
            let is_included = verdict == Verdict::Included;
            let events = self
                .inotify
                .add(&dir, v2::CGROUP_EVENTS.name(), WatchFlags::MODIFY);
            let children = self
                .inotify
                .add(&dir, "", WatchFlags::CREATE | WatchFlags::DELETE);
            self.paths.extend(
                children
                    .into_iter()
                    .chain(events)
                    .map(|watch| (watch, path.clone())),
            );
            self.cgroups.insert(
                path.clone(),
                Watched {
                    children,
                    events,
                    is_included,
                    identity: Arc::default(),
                },
            );
            if may_have_ended {
                self.examine(&path, Some(&dir));
            }
            // A cgroup that cannot be listed is reported by the scrape.
            let _ = dir.for_each_child(|name, _| {
                pending.push((join(&path, name.as_bytes()).into(), is_included))
            });
        }
    }

    fn unwatch_subtree(&mut self, top: &[u8]) {
        let prefix = join(top, b"");
        let below = self
            .cgroups
            .range::<[u8], _>((Bound::Included(&prefix[..]), Bound::Unbounded));
        let below: Vec<_> = below
            .map(|(path, _)| path)
            .take_while(|path| path.starts_with(&prefix))
            .cloned()
            .collect();
        for watched in below
            .iter()
            .map(|path| &**path)
            .chain([top])
            .filter_map(|path| self.cgroups.remove(path))
        {
            for watch in watched.children.into_iter().chain(watched.events) {
                self.paths.remove(&watch);
                self.inotify.remove(watch);
            }
        }
    }
}

fn join(parent: &[u8], name: &[u8]) -> Vec<u8> {
    [parent.strip_suffix(b"/").unwrap_or(parent), b"/", name].concat()
}
