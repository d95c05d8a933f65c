//! The cgroups that exist, and their open files.
//!
//! The tree is a flat list in depth-first order that stores each path component once. Listing
//! directories is what keeps it true; inotify only says which of them need no listing.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use cgstat::Version;

use super::changes::Changes;
use super::filter::{Filter, Verdict};
use super::mounts::{Failure, Mounts, Root, Subsystem};
use super::node::Node;
use super::reader::{Budget, Reader};
use super::vouch::{self, Vouchers};
use crate::host::WatchBudget;
use crate::model::{Need, Needs};
use crate::telemetry::Telemetry;

/// Keeps a `State` for each cgroup from its discovery to its removal.
pub trait Observer {
    type State;

    /// Whether there is memory for a new cgroup. If so it is added next.
    fn has_room_for(&mut self, path: &[u8]) -> bool;

    /// `modified` is the oldest modification time of the cgroup's directories, in Unix seconds.
    fn added(&mut self, path: &[u8], modified: Option<u64>) -> Self::State;

    fn removed(&mut self, state: Self::State);

    /// The cgroup is still there, but there is no longer room for it.
    fn left_out(&mut self, path: &[u8], state: Self::State);
}

/// A cgroup, while the walk is at it.
pub struct Visit<'a, State> {
    pub path: &'a [u8],
    pub depth: usize,
    /// False for a cgroup that is only on the way to included ones, or only read for its head.
    pub is_included: bool,
    /// Its settings may have been written since the last visit.
    pub is_stale: bool,
    pub state: &'a mut State,
    pub files: Reader<'a>,
}

pub struct Tree<State> {
    pub(super) mounts: Mounts,
    pub(super) filter: Arc<Filter>,
    pub(super) max_cgroups: usize,
    /// The last update left cgroups out for lack of memory.
    pub(super) lacks_memory: bool,
    pub(super) nodes: Vec<Node<State>>,
    /// Opened anew for each scrape, in the order of `mounts`.
    pub(super) roots: Vec<Root>,
    /// Then a write just above the root, where nothing is watched, can reset its files.
    pub(super) root_has_parent: bool,
    pub(super) changes: Changes,
    /// Some directory must be listed even if inotify reports nothing.
    pub(super) is_unsettled: bool,
    pub(super) budget: Budget,
    vouchers: Vouchers,
    pub(super) listing: Listing,
    pub(super) cursor: Cursor,
    pub(super) telemetry: Arc<Telemetry>,
}

/// The subdirectories of every level that the pass is in, outermost first.
#[derive(Default)]
pub(super) struct Listing {
    pub entries: Vec<Entry>,
    pub names: Vec<u8>,
}

pub(super) struct Entry {
    pub name: Range<usize>,
    pub mount: usize,
    pub inode: u64,
}

impl Listing {
    pub fn name(&self, index: usize) -> &[u8] {
        &self.names[self.entries[index].name.clone()]
    }
}

/// Rebuilds paths from the names and depths of nodes that are taken in order.
#[derive(Default)]
pub(super) struct Cursor {
    pub path: Vec<u8>,
    /// The length of `path` at each depth.
    lengths: Vec<usize>,
}

impl Cursor {
    pub fn move_to(&mut self, depth: usize, name: &[u8]) {
        self.lengths.truncate(depth);
        self.path
            .truncate(self.lengths.last().copied().unwrap_or(0));
        if depth != 1 {
            self.path.push(b'/');
        }
        self.path.extend_from_slice(name);
        self.lengths.push(self.path.len());
    }
}

impl<State> Tree<State> {
    pub fn new(
        mounts: Mounts,
        filter: Arc<Filter>,
        max_cgroups: usize,
        watches: &Arc<WatchBudget>,
        telemetry: Arc<Telemetry>,
    ) -> Self {
        let mut vouchers = Vouchers::default();
        vouchers.review();
        Self {
            vouchers,
            changes: Changes::new(mounts.first_path(), watches, &telemetry),
            mounts,
            filter,
            max_cgroups,
            lacks_memory: false,
            nodes: Vec::new(),
            roots: Vec::new(),
            root_has_parent: true,
            is_unsettled: true,
            budget: Budget::default(),
            listing: Listing::default(),
            cursor: Cursor::default(),
            telemetry,
        }
    }

    /// Calls `visit` for each cgroup, parents first.
    pub fn walk(
        &mut self,
        needs: Needs,
        mut visit: impl FnMut(Visit<'_, State>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.budget.is_short = false;
        let has_v1_memory = self.mounts.version(Subsystem::Memory) == Some(Version::V1);
        let wants_kills = needs.has(Need::OomKills) && has_v1_memory && self.mounts.is_live();
        (self.vouchers).start_walk(wants_kills.then(vouch::host_kills).flatten());
        self.nodes.iter_mut().try_for_each(|node| {
            let depth = node.depth.into();
            self.cursor.move_to(depth, &node.name);
            let is_stale = std::mem::take(&mut node.is_stale) || depth == 0 && self.root_has_parent;
            if is_stale {
                node.files.missing = 0;
                node.files.last.iter_mut().for_each(|it| it.memo.distrust());
            }
            self.vouchers.enter(depth);
            let path = &self.cursor.path;
            let files = Reader::new(
                &mut node.files,
                path,
                &self.mounts,
                &self.roots,
                &mut self.budget,
                &self.telemetry.errors,
            )
            .vouched_by(&mut self.vouchers);
            visit(Visit {
                path,
                depth,
                is_included: node.verdict == Verdict::Included,
                is_stale,
                state: &mut node.state,
                files,
            })
        })
    }

    /// Looks again for files that were missing. Loading a kernel module adds some with no event.
    /// Nor is there one when a remount changes what the files count.
    pub fn retry_missing_files(&mut self) {
        self.vouchers.review();
        for node in &mut self.nodes {
            node.files.missing = 0;
        }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Each cgroup's depth and state, parents first.
    pub fn states(&mut self) -> impl DoubleEndedIterator<Item = (usize, &mut State)> {
        (self.nodes.iter_mut()).map(|node| (node.depth.into(), &mut node.state))
    }

    /// Calls `visit` with each cgroup's path, depth and state, parents first.
    pub fn for_each_state(&mut self, mut visit: impl FnMut(&[u8], usize, &mut State)) {
        for node in &mut self.nodes {
            self.cursor.move_to(node.depth.into(), &node.name);
            visit(&self.cursor.path, node.depth.into(), &mut node.state);
        }
    }

    pub fn lacks_memory(&self) -> bool {
        self.lacks_memory
    }

    /// Whether cgroups are left out that may be taken in later.
    pub fn lacks_room(&self) -> bool {
        self.lacks_memory || self.nodes.len() >= self.max_cgroups
    }

    pub fn held_files(&self) -> usize {
        self.budget.held
    }

    /// Whether the last walk would have held more files.
    pub fn wants_held_files(&self) -> bool {
        self.budget.is_short
    }

    /// Closes the files that are too many.
    pub fn limit_held_files(&mut self, limit: usize) {
        self.budget.limit = limit;
        let mut nodes = self.nodes.iter_mut().rev();
        while self.budget.held > limit
            && let Some(node) = nodes.next()
        {
            self.budget.held -= std::mem::take(&mut node.files.held).len();
        }
    }

    /// Gives back the watches that the budget or other programs need.
    pub fn review_watches(&mut self) {
        self.changes.review();
    }

    /// Starts the thread that does so between scrapes, and that keeps events from piling up.
    pub fn tend(&self) -> io::Result<()> {
        self.changes.tend()
    }
}
