//! Keeps every cgroup watched, as far as the budget goes, and makes up for what was missed.

use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use cgstat::{Dir, v2};
use rustix::fs::inotify::WatchFlags;

use super::{CgroupPath, Phase, Watched, Watcher, is_populated, join};
use crate::cgroups::filter::{MAX_PATH_BYTES, Verdict};
use crate::cgroups::mounts::{Subsystem, modification_time};
use crate::clock::{self, Step};
use crate::host::{Purpose, Unwatched, Watch};
use crate::model::{Component, Field};

const WATCHES_A_CGROUP: usize = 2;
/// After a repair the next waits this many times as long as it took, within these bounds. So a
/// fault that lasts costs little, however large the tree.
const REST_FACTOR: u32 = 20;
const REST: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(30)];

/// What is known of a cgroup that is found without a watch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Age {
    /// It may have run and ended just now.
    New,
    /// If it is empty, it ended at some unknown time, so nothing is sent of that.
    Old,
}

impl Watcher {
    /// When [`Self::repair`] has something to do.
    pub(super) fn repair_due(&self) -> Option<Instant> {
        let may_fill = self.has_room() || self.may_be_complete;
        let is_wanted = self.is_in_doubt || may_fill && !self.incomplete.is_empty();
        let retry = (!self.refused.is_empty()).then(|| self.rested + self.refusals_last);
        is_wanted.then_some(self.rested).or(retry)
    }

    /// Gives back what the budget asks for, and then does what is due.
    pub(super) fn repair(&mut self) {
        while self.inotify.budget().excess(Purpose::Exits) > 0
            // No cgroup is below the last.
            && let Some(last) = self.cgroups.keys().next_back().cloned()
        {
            self.unwatch_subtree(&last);
            self.leave_out(&last);
        }
        self.is_in_doubt |= self.probe.was_interrupted();
        let began = Instant::now();
        if self.repair_due().is_some_and(|due| due <= began) {
            match std::mem::take(&mut self.is_in_doubt) {
                true => self.rescan(),
                false => self.fill(),
            }
            self.retry_refused();
            self.is_in_doubt |= self.probe.was_interrupted();
            self.rested = Instant::now() + (began.elapsed() * REST_FACTOR).clamp(REST[0], REST[1]);
        }
        (self.inotify.budget()).set_short(Purpose::Exits, !self.incomplete.is_empty());
        // A shortage or a lost mount is told of under its own name.
        let is_refused = !self.refused.is_empty() && !self.is_in_doubt;
        self.inotify.budget().set_refused(is_refused);
    }

    /// Puts everything in doubt if another tree has taken the place of the watched one.
    pub(super) fn check_root(&mut self) {
        let found = self.probe.open(Subsystem::Unified, b"/").value();
        let known = self.cgroups.get(&b"/"[..]).map(|root| root.dir_inode);
        self.is_in_doubt |= known.is_some() && found.map(|(_, inode)| inode) != known;
    }

    /// Looks at every cgroup again, because events were lost or could not be acted on.
    fn rescan(&mut self) {
        if !matches!(self.probe.open(Subsystem::Unified, b"/"), Field::Present(_)) {
            return;
        }
        self.cgroups.values_mut().for_each(|it| it.is_leaf = false);
        for path in Vec::from_iter(self.cgroups.keys().cloned()) {
            if !self.examine(&path, false) {
                self.unwatch_subtree(&path);
            }
        }
        let age = self.age_below(b"", Age::New);
        self.watch_subtree(b"/", Verdict::OnTheWay, age, true);
    }

    /// Watches what was left out, now that there may be room.
    fn fill(&mut self) {
        self.may_be_complete = false;
        for parent in std::mem::take(&mut self.incomplete) {
            match self.cgroups.get(&parent).map(|it| it.verdict) {
                // It is known already, so the verdict given for its parent is not used.
                Some(verdict) => self.watch_subtree(&parent, verdict, Age::Old, false),
                None => self.watch_subtree(b"/", Verdict::OnTheWay, Age::Old, false),
            }
        }
    }

    /// A change of permissions sends no event that we watch for, so these are tried ever more seldom.
    fn retry_refused(&mut self) {
        for (path, age) in std::mem::take(&mut self.refused) {
            let verdict = match self.cgroups.get(parent_of(&path)) {
                Some(parent) => parent.verdict,
                None if *path == *b"/" => Verdict::OnTheWay,
                None => continue,
            };
            self.watch_subtree(&path, verdict, age, true);
        }
        self.refusals_last = match self.refused.is_empty() {
            true => Duration::ZERO,
            false => (self.refusals_last * 2).clamp(REST[0], REST[1]),
        };
    }

    /// Watches whatever is not watched yet. With `is_in_doubt` it renews the watches that it has and
    /// looks below them too, which it otherwise does only for `top`.
    pub(super) fn watch_subtree(
        &mut self,
        top: &[u8],
        parent: Verdict,
        age: Age,
        is_in_doubt: bool,
    ) {
        let mut pending = vec![(CgroupPath::from(top), parent, age)];
        while let Some((path, parent, age)) = pending.pop() {
            let was_old = self.refused.remove(&path) == Some(Age::Old);
            let age = if was_old { Age::Old } else { age };
            let Some((dir, verdict)) = self.cover(&path, parent, age, is_in_doubt) else {
                continue;
            };
            let may_have_run = age == Age::New
                && (self.cgroups.get(&path)).is_some_and(|it| it.phase == Phase::Unused);
            let age = self.age_below(&path, age);
            let (mut room, mut has_children) = (self.inotify.budget().room(Purpose::Exits), false);
            let mut is_incomplete = false;
            let listed = dir.for_each_child(|name, inode| {
                let child = join(&path, name.as_bytes());
                has_children = true;
                match self.cgroups.get(&child) {
                    Some(known) if known.dir_inode == inode && !is_in_doubt => {}
                    None if self.judge(&child, verdict) == Verdict::Pruned => {}
                    // The stack must not grow with cgroups for which there is no room anyway.
                    None if room < WATCHES_A_CGROUP => is_incomplete = true,
                    known => {
                        room -= if known.is_none() { WATCHES_A_CGROUP } else { 0 };
                        pending.push((child, verdict, age));
                    }
                }
            });
            // A cgroup that cannot be listed is reported by the scrape.
            if listed.is_err_and(|error| !error.is_absent()) {
                self.refused.insert(path.clone(), age);
            }
            self.incomplete.extend(is_incomplete.then(|| path.clone()));
            if let Some(watched) = self.cgroups.get_mut(&path) {
                watched.is_leaf &= !has_children;
            }
            if may_have_run {
                self.examine(&path, false);
            }
        }
    }

    /// The children of a cgroup that were left out for a while are no longer new.
    fn age_below(&mut self, path: &[u8], age: Age) -> Age {
        if self.incomplete.remove(path) {
            Age::Old
        } else {
            age
        }
    }

    fn judge(&self, path: &[u8], parent: Verdict) -> Verdict {
        let is_too_deep = Component::all_of(path).count() > self.filter.max_depth;
        match is_too_deep || path.len() > MAX_PATH_BYTES {
            true => Verdict::Pruned,
            false => self.filter.judge(path, parent),
        }
    }

    /// Watches one cgroup. Gives its directory and verdict, unless it is left without a watch.
    fn cover(
        &mut self,
        path: &CgroupPath,
        parent: Verdict,
        age: Age,
        is_in_doubt: bool,
    ) -> Option<(Dir, Verdict)> {
        let known = self.cgroups.get(path).map(|it| (it.verdict, it.dir_inode));
        let verdict = known.map_or_else(|| self.judge(path, parent), |(verdict, _)| verdict);
        if verdict == Verdict::Pruned {
            return None;
        }
        let opened = self.probe.open(Subsystem::Unified, path);
        if matches!(opened, Field::Faulty) {
            self.refused.insert(path.clone(), age);
        }
        let (dir, dir_inode) = opened.value()?;
        let is_known = known.is_some_and(|(_, inode)| inode == dir_inode);
        // A listing and an event can both announce one cgroup.
        if is_known && !is_in_doubt {
            return Some((dir, verdict));
        } else if !is_known {
            self.examine(path, false);
            self.unwatch_subtree(path);
            self.adopt(path, (&dir, dir_inode), verdict);
        }
        if self.attach(path, &dir, age) == Err(Unwatched::NoRoom) {
            self.unwatch_subtree(path);
            self.leave_out(path);
            return None;
        }
        let watched = self.cgroups.get_mut(path)?;
        if !is_known && age == Age::New {
            watched.is_leaf = watched.children.is_some();
        } else if !is_known {
            watched.phase = match is_populated(&self.probe, path, &dir) {
                Some(true) => Phase::Running,
                Some(false) if has_used_cpu(&dir) => Phase::Ended,
                _ => Phase::Unused,
            };
        }
        Some((dir, verdict))
    }

    fn adopt(&mut self, path: &CgroupPath, (dir, dir_inode): (&Dir, u64), verdict: Verdict) {
        let now = clock::wall_time().as_secs();
        let created = modification_time(dir, true).map(|it| Step::now().to_steady(it.min(now)));
        let watched = Watched {
            children: None,
            events: None,
            verdict,
            phase: Phase::Unused,
            is_leaf: false,
            dir_inode,
            inode: self.probe.inode(path),
            created,
        };
        self.cgroups.insert(path.clone(), watched);
    }

    /// Adds or renews the watches of a known cgroup.
    fn attach(&mut self, path: &CgroupPath, dir: &Dir, age: Age) -> Result<(), Unwatched> {
        let watched = self.cgroups.get_mut(path).ok_or(Unwatched::Absent)?;
        let mut attach = |watch: &mut Option<Watch>, name, mask| {
            let added = self.inotify.add((dir, name), mask, *watch);
            if let Some(old) = std::mem::replace(watch, added.ok()) {
                self.paths.remove(&old);
            }
            self.paths.extend(watch.map(|watch| (watch, path.clone())));
            if added == Err(Unwatched::Refused) {
                self.refused.insert(path.clone(), age);
            }
            added.map(drop)
        };
        match attach(
            &mut watched.events,
            v2::CGROUP_EVENTS.name(),
            WatchFlags::MODIFY,
        ) {
            Err(Unwatched::NoRoom) => Err(Unwatched::NoRoom),
            _ => attach(
                &mut watched.children,
                "",
                WatchFlags::CREATE | WatchFlags::DELETE,
            ),
        }
    }

    fn has_room(&self) -> bool {
        self.inotify.budget().room(Purpose::Exits) >= WATCHES_A_CGROUP
    }

    /// Notes that a cgroup lacks its watches.
    fn leave_out(&mut self, path: &[u8]) {
        let parent = parent_of(path);
        if parent.is_empty() || self.cgroups.contains_key(parent) {
            self.incomplete.insert(parent.into());
        }
    }

    pub(super) fn unwatch_subtree(&mut self, top: &[u8]) {
        let prefix = join(top, b"");
        let below = (self.cgroups).range::<[u8], _>((Bound::Included(&*prefix), Bound::Unbounded));
        let below = below
            .map(|(path, _)| path)
            .take_while(|path| path.starts_with(&prefix));
        let below: Vec<_> = below.cloned().collect();
        for path in below.iter().map(|path| &**path).chain([top]) {
            let Some(watched) = self.cgroups.remove(path) else {
                continue;
            };
            self.incomplete.remove(path);
            for watch in watched.children.into_iter().chain(watched.events) {
                self.paths.remove(&watch);
                self.inotify.remove(watch);
            }
            if self.inotify.needs_reading() {
                self.read_events();
            }
        }
        if self.paths.capacity() > 64.max(self.paths.len() * 4) {
            self.paths.shrink_to(self.paths.len() * 2);
        }
    }
}

/// That of the root is the empty path.
fn parent_of(path: &[u8]) -> &[u8] {
    match Component::last_of(path).map(Component::above) {
        Some(b"") => b"/",
        above => above.unwrap_or_default(),
    }
}

fn has_used_cpu(dir: &Dir) -> bool {
    dir.read(v2::CPU_STAT)
        .is_ok_and(|stat| stat.usage_usec() > Some(0))
}
