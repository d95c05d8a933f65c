//! Brings the list of nodes in line with the directories.
//!
//! One pass merges the old list with fresh listings of the directories that changed. It uses a
//! stack of its own, so no depth can overflow the thread's.
//!
//! For example, the old list is `/`, `/a`, `/a/x`, `/c`, and inotify has reported a change in `/`,
//! which now lists `b` and `c`. Old nodes and listed names are both sorted, so the pass compares
//! the next of each:
//!
//! 1. `a` comes before `b`, so it is no longer listed. It is removed, and `/a/x` with it.
//! 2. `c` comes after `b`, so `b` is new. It is added, watched and listed, and its children are
//!    merged before the pass goes on.
//! 3. `c` is on both sides. With the same inode it is kept, and since nothing was reported in it,
//!    its old children are kept without a listing. With another inode it is removed and added.

use std::cmp::Ordering;
use std::iter::Peekable;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::vec;

use cgstat::Dir;
use nix::sys::stat::fstat;

use super::filter::{MAX_PATH_BYTES, Verdict};
use super::mounts::{Failure, is_exhaustion, modification_time};
use super::node::{Directory, Files, Node};
use super::tree::{Entry, Listing, Observer, Tree};
use crate::host::{Purpose, Unwatched};

/// A directory with this link count has no subdirectory.
const LEAF_LINKS: nix::libc::nlink_t = 2;
/// Listing buffers keep this many entries' room between scrapes of a watched tree.
const IDLE_ENTRIES: usize = 64;

/// A cgroup whose children are being merged.
struct Level {
    /// Its place in the new list.
    node: usize,
    /// A bit for each mount whose listing replaces what the old list says.
    relisted: u8,
    /// Its part of the listing, sorted by name.
    entries: Range<usize>,
    names_start: usize,
    next_entry: usize,
    are_children_stale: bool,
}

#[derive(Clone, Copy)]
enum Omission {
    Depth,
    PathLength,
    Count,
    Memory,
}

/// In the order of [`Omission`].
const OMISSION_NAMES: [&str; 4] = ["depth", "path_length", "count", "memory"];

impl<State> Tree<State> {
    /// Finds new, removed and changed cgroups. There is memory for `room` of them.
    pub fn sync(
        &mut self,
        room: usize,
        observer: &mut impl Observer<State = State>,
    ) -> Result<(), Failure> {
        self.truncate(room, observer);
        self.mounts.open_roots(&mut self.roots)?;
        let mut dirs = vec![Directory::default(); self.roots.len()].into_boxed_slice();
        for (dir, root) in dirs.iter_mut().zip(&self.roots) {
            dir.inode = root
                .dir
                .id()
                .map_err(|error| Failure::Root(error.to_string()))?;
        }
        let inodes = || dirs.iter().map(|dir| dir.inode);
        let is_same_root = self
            .nodes
            .first()
            .is_some_and(|root| root.files.dirs.iter().map(|dir| dir.inode).eq(inodes()));
        if !self.changes.gather() && is_same_root && !self.is_unsettled {
            return Ok(());
        }

        if !is_same_root {
            // The exit watcher hears nothing of a tree that is put in the place of its own.
            self.changes.budget().ring(Purpose::Exits);
            self.root_has_parent = !self.mounts.shows_the_whole_host();
        }

        let capacity = self.nodes.len();
        let old = std::mem::replace(&mut self.nodes, Vec::with_capacity(capacity));
        self.is_unsettled = false;
        let mut pass = Pass {
            tree: self,
            observer,
            old: old.into_iter().peekable(),
            levels: Vec::new(),
            omitted: [0; OMISSION_NAMES.len()],
            room,
            lacks_watches: false,
            exhaustion: None,
        };
        pass.enter_root(dirs, is_same_root);
        while let Some(level) = pass.levels.pop() {
            pass.merge_next_child(level);
        }
        let Pass {
            omitted,
            lacks_watches,
            exhaustion,
            ..
        } = pass;

        (self.changes.budget()).set_short(Purpose::Changes, lacks_watches);
        self.lacks_memory = omitted[Omission::Memory as usize] > 0;
        for (reason, count) in OMISSION_NAMES.into_iter().zip(omitted) {
            self.telemetry
                .cgroups_omitted
                .with_label_values(&[reason])
                .set(count);
        }
        self.changes.clear();
        self.nodes.shrink_to_fit();
        if !self.is_unsettled {
            self.listing.entries.shrink_to(IDLE_ENTRIES);
            self.listing.names.shrink_to(IDLE_ENTRIES * 64);
        }
        exhaustion.map_or(Ok(()), |error| Err(Failure::Exhausted(error)))
    }

    /// Keeps the first `length` nodes. The next pass finds the rest again, and counts them.
    fn truncate(&mut self, length: usize, observer: &mut impl Observer<State = State>) {
        if self.nodes.len() <= length {
            return;
        }
        let rest = self.nodes.split_off(length);
        for node in &mut self.nodes {
            self.cursor.move_to(node.depth.into(), &node.name);
            (node.files.dirs.iter_mut()).for_each(|dir| dir.is_listed = false);
        }
        for node in rest {
            self.cursor.move_to(node.depth.into(), &node.name);
            self.release(&node.files);
            observer.left_out(&self.cursor.path, node.state);
        }
        self.is_unsettled = true;
    }

    /// Takes the files of a node that is about to be dropped off the budgets.
    fn release(&mut self, files: &Files) {
        self.budget.held -= files.held.len();
        for dir in &files.dirs {
            self.changes.unwatch(dir.watch);
        }
    }
}

struct Pass<'a, State, O> {
    tree: &'a mut Tree<State>,
    observer: &'a mut O,
    old: Peekable<vec::IntoIter<Node<State>>>,
    levels: Vec<Level>,
    omitted: [i64; OMISSION_NAMES.len()],
    room: usize,
    lacks_watches: bool,
    exhaustion: Option<cgstat::Error>,
}

impl<State, O: Observer<State = State>> Pass<'_, State, O> {
    fn enter_root(&mut self, dirs: Box<[Directory]>, is_same_root: bool) {
        self.tree.cursor.move_to(0, b"");
        match self.old.next() {
            Some(root) if is_same_root => return self.enter(root, 0),
            Some(root) => self.remove_subtree(root),
            None => {}
        }
        self.tree.cursor.move_to(0, b"");
        match self.tree.filter.judge(b"/", Verdict::OnTheWay) {
            Verdict::Pruned => {}
            verdict => self.add(Box::default(), 0, dirs, verdict),
        }
    }

    /// Handles the first remaining child of `level`, which goes back on the stack if there is one.
    fn merge_next_child(&mut self, mut level: Level) {
        let depth = self.levels.len() + 1;
        let listing = &mut self.tree.listing;
        let listed = (level.next_entry < level.entries.end).then(|| listing.name(level.next_entry));
        let known = self
            .old
            .peek()
            .filter(|node| usize::from(node.depth) == depth);
        let order = match (known, listed) {
            (Some(node), Some(name)) => (*node.name).cmp(name),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            (None, None) => {
                listing.entries.truncate(level.entries.start);
                listing.names.truncate(level.names_start);
                return;
            }
        };

        let mut inodes = [0; u8::BITS as usize];
        let first_entry = level.next_entry;
        while order != Ordering::Less
            && level.next_entry < level.entries.end
            && listing.name(level.next_entry) == listing.name(first_entry)
        {
            let entry = &listing.entries[level.next_entry];
            inodes[entry.mount] = entry.inode;
            level.next_entry += 1;
        }
        let (relisted, are_children_stale) = (level.relisted, level.are_children_stale);
        let parent = level.node;
        self.levels.push(level);

        if let Some(mut node) = self.old.next_if(|_| order != Ordering::Greater) {
            self.tree.cursor.move_to(depth, &node.name);
            let is_replaced = |mount: usize, dir: &Directory| {
                relisted & 1 << mount != 0 && inodes[mount] != dir.inode
            };
            let mut dirs = node.files.dirs.iter().enumerate();
            if dirs.any(|(mount, dir)| dir.exists() && !is_replaced(mount, dir)) {
                let mut replaced = 0;
                for (mount, dir) in node.files.dirs.iter_mut().enumerate() {
                    if is_replaced(mount, dir) {
                        self.tree.changes.unwatch(dir.watch);
                        *dir = Directory {
                            inode: inodes[mount],
                            ..Directory::default()
                        };
                        replaced |= 1 << mount;
                    }
                }
                let held = &mut node.files.held;
                self.tree.budget.held -= held
                    .extract_if(.., |file| replaced & 1 << file.mount != 0)
                    .count();
                node.files.last.take_if(|_| replaced != 0);
                node.is_stale |= are_children_stale || replaced != 0;
                return self.enter(node, replaced);
            }
            self.remove_subtree(node);
        }
        if order != Ordering::Less {
            self.admit(parent, first_entry, depth, &inodes);
        }
    }

    /// Adds a listed directory that has no node, unless a filter or a limit keeps it out.
    fn admit(&mut self, parent: usize, entry: usize, depth: usize, inodes: &[u64]) {
        let tree = &mut *self.tree;
        tree.cursor.move_to(depth, tree.listing.name(entry));
        let verdict = tree
            .filter
            .judge(&tree.cursor.path, tree.nodes[parent].verdict);
        let is_too_deep = depth > tree.filter.max_depth;
        let omission =
            if verdict == Verdict::Pruned || is_too_deep && tree.filter.chosen_depth.is_some() {
                return;
            } else if is_too_deep {
                Omission::Depth
            } else if tree.cursor.path.len() > MAX_PATH_BYTES {
                Omission::PathLength
            } else if tree.nodes.len() + self.old.len() >= tree.max_cgroups {
                Omission::Count
            } else if tree.nodes.len() + self.old.len() >= self.room
                || !self.observer.has_room_for(&tree.cursor.path)
            {
                Omission::Memory
            } else {
                let dirs = inodes[..tree.roots.len()].iter().map(|&inode| Directory {
                    inode,
                    ..Directory::default()
                });
                let (name, dirs) = (tree.listing.name(entry).into(), dirs.collect());
                return self.add(name, depth, dirs, verdict);
            };
        // Listing the parent on every scrape keeps the count true, and fills room that opens up.
        self.omitted[omission as usize] += 1;
        tree.nodes[parent]
            .files
            .dirs
            .iter_mut()
            .for_each(|dir| dir.is_listed = false);
        tree.is_unsettled = true;
    }

    fn add(&mut self, name: Box<[u8]>, depth: usize, mut dirs: Box<[Directory]>, verdict: Verdict) {
        let mut modified = None;
        let (level, _) = self.list(&mut dirs, 0, |dir| {
            modified = oldest(modified, modification_time(dir, modified.is_none()))
        });
        self.levels.push(level);
        let state = self.observer.added(&self.tree.cursor.path, modified);
        self.tree.nodes.push(Node {
            name,
            depth: depth as u16,
            verdict,
            is_stale: true,
            files: Files::new(dirs),
            state,
        });
    }

    /// Keeps a known node. `replaced` has a bit for each directory that came, went or is new.
    fn enter(&mut self, mut node: Node<State>, replaced: u8) {
        let (level, is_stale) = self.list(&mut node.files.dirs, replaced, |_| {});
        node.is_stale |= is_stale;
        self.levels.push(level);
        self.tree.nodes.push(node);
    }

    /// Watches and lists those of the cursor's directories that need it. Also says whether their
    /// files may have changed.
    fn list(
        &mut self,
        dirs: &mut [Directory],
        replaced: u8,
        mut on_open: impl FnMut(&Dir),
    ) -> (Level, bool) {
        let start = self.tree.listing.entries.len();
        let names_start = self.tree.listing.names.len();
        let (mut relisted, mut is_stale, mut are_children_stale) = (replaced, false, false);
        for (mount, directory) in dirs.iter_mut().enumerate().filter(|(_, dir)| dir.exists()) {
            let change = self.tree.changes.of(directory.watch);
            is_stale |= change.files;
            are_children_stale |= change.childrens_files;
            if change.children || !directory.is_listed {
                let first = self.tree.listing.entries.len();
                let result = self.list_directory(mount, directory, change.watch, &mut on_open);
                directory.is_listed = result.is_ok();
                match result {
                    Ok(()) => relisted |= 1 << mount,
                    Err(error) => {
                        // Half a listing would pass for removals.
                        self.tree.listing.entries.truncate(first);
                        if change.watch {
                            self.tree.changes.unwatch(directory.watch.take());
                        }
                        self.report(error);
                    }
                }
            }
            self.tree.is_unsettled |= directory.watch.is_none() || !directory.is_listed;
        }
        let Listing { entries, names } = &mut self.tree.listing;
        entries[start..].sort_unstable_by(|a, b| names[a.name.clone()].cmp(&names[b.name.clone()]));
        let level = Level {
            node: self.tree.nodes.len(),
            relisted,
            entries: start..entries.len(),
            names_start,
            next_entry: start,
            are_children_stale,
        };
        (level, is_stale)
    }

    fn list_directory(
        &mut self,
        mount: usize,
        directory: &mut Directory,
        renews_watch: bool,
        on_open: &mut impl FnMut(&Dir),
    ) -> cgstat::Result<()> {
        let root = &self.tree.roots[mount];
        let Some(dir) = root.open(&self.tree.cursor.path, directory.inode)? else {
            return Ok(());
        };
        on_open(&dir);
        // The watch comes first, so that no change can fall between it and the listing.
        if renews_watch && root.is_watchable {
            let watch = self.tree.changes.watch(&dir, directory.watch);
            self.lacks_watches |= watch == Err(Unwatched::NoRoom);
            directory.watch = watch.ok();
        }
        if root.is_cgroupfs && fstat(&dir).is_ok_and(|stat| stat.st_nlink == LEAF_LINKS) {
            return Ok(());
        }
        let Listing { entries, names } = &mut self.tree.listing;
        let listed = dir.for_each_child(|name, inode| {
            let start = names.len();
            names.extend_from_slice(name.as_bytes());
            entries.push(Entry {
                name: start..names.len(),
                mount,
                inode,
            });
        });
        listed.or_else(|error| {
            if error.is_absent() {
                Ok(())
            } else {
                Err(error)
            }
        })
    }

    fn report(&mut self, error: cgstat::Error) {
        if is_exhaustion(&error) {
            self.exhaustion = Some(error);
        } else {
            let path = self.tree.cursor.path.escape_ascii();
            self.tree.telemetry.errors.report(
                (&error).into(),
                format_args!("cannot list cgroup {path}: {error}"),
            );
        }
    }

    /// Removes `node` and the descendants that follow it in the old list.
    fn remove_subtree(&mut self, node: Node<State>) {
        let depth = node.depth;
        let mut next = Some(node);
        while let Some(node) = next {
            self.tree.release(&node.files);
            self.observer.removed(node.state);
            next = self.old.next_if(|node| node.depth > depth);
        }
    }
}

fn oldest(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.into_iter().chain(b).min()
}
