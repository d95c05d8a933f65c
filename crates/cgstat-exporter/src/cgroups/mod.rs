//! Which cgroups exist, and their open files.
//!
//! The tree is a flat list in depth-first order that stores each path component once. Listing
//! directories is what keeps it true; inotify only says which of them need no listing.

mod changes;
mod filter;
mod mounts;
mod node;
mod reader;
mod sync;

use std::sync::Arc;

pub use cgstat::Value;
pub use filter::{DEFAULT_MAX_CGROUPS, Filter, Selection, Verdict};
pub use mounts::{Mounts, Subsystem};
pub use reader::{Outcome, Reader, Source};

use crate::host::WatchBudget;
use crate::telemetry::Telemetry;
use changes::Changes;
use mounts::Root;
use node::Node;

/// A longer path is left out, with its descendants: it would be repeated on every series.
pub const MAX_PATH_BYTES: usize = 16 * 1024;

/// Why the tree as a whole cannot be trusted for this scrape.
#[derive(Debug)]
pub enum Failure {
    /// Out of descriptors or memory, which says nothing about any one cgroup.
    Exhausted(cgstat::Error),
    Root(String),
}

/// Keeps a `State` for each cgroup from its discovery to its removal.
pub trait Observer {
    type State;

    /// `modified` is the oldest modification time of the cgroup's directories, in Unix seconds.
    fn added(
        &mut self,
        path: &[u8],
        incarnation: Incarnation,
        modified: Option<u64>,
    ) -> Self::State;

    fn removed(&mut self, path: &[u8], incarnation: Incarnation, state: Self::State);
}

/// The inode of a cgroup's memory directory, or 0. It tells the cgroup from a successor of the same
/// name, and stays the same when v1 renames it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Incarnation(pub u64);

/// A cgroup, while the walk is at it.
pub struct Visit<'a, State> {
    pub path: &'a [u8],
    pub depth: usize,
    /// False for a cgroup that is only on the way to included ones.
    pub is_included: bool,
    /// Its settings may have been written since the last visit.
    pub is_stale: bool,
    pub state: &'a mut State,
    pub files: Reader<'a>,
}

pub struct Tree<State> {
    mounts: Mounts,
    filter: Arc<Filter>,
    max_cgroups: usize,
    nodes: Vec<Node<State>>,
    /// Opened anew for each scrape, in the order of `mounts`.
    roots: Vec<Root>,
    changes: Changes,
    /// Some directory must be listed even if inotify reports nothing.
    is_unsettled: bool,
    budget: Budget,
    listing: sync::Listing,
    cursor: Cursor,
    telemetry: Arc<Telemetry>,
}

/// How many files are held, and how many may be.
struct Budget {
    held: usize,
    limit: usize,
}

/// Rebuilds paths from the names and depths of nodes that are taken in order.
#[derive(Default)]
struct Cursor {
    path: Vec<u8>,
    /// The length of `path` at each depth.
    lengths: Vec<usize>,
}

impl Cursor {
    fn move_to(&mut self, depth: usize, name: &[u8]) {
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

pub struct Limits {
    pub cgroups: usize,
    pub held_files: usize,
    pub watches: Arc<WatchBudget>,
}

impl<State> Tree<State> {
    pub fn new(
        mounts: Mounts,
        filter: Arc<Filter>,
        limits: &Limits,
        telemetry: Arc<Telemetry>,
    ) -> Self {
        Self {
            changes: Changes::new(&limits.watches, &telemetry),
            mounts,
            filter,
            max_cgroups: limits.cgroups,
            nodes: Vec::new(),
            roots: Vec::new(),
            is_unsettled: true,
            budget: Budget {
                held: 0,
                limit: limits.held_files,
            },
            listing: sync::Listing::default(),
            cursor: Cursor::default(),
            telemetry,
        }
    }

    /// Calls `visit` for each cgroup, parents first.
    pub fn walk(
        &mut self,
        mut visit: impl FnMut(Visit<'_, State>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let result = self.nodes.iter_mut().try_for_each(|node| {
            let depth = node.depth.into();
            self.cursor.move_to(depth, &node.name);
            // A write just above the root, where nothing is watched, can reset its files.
            let is_stale = std::mem::take(&mut node.is_stale) || depth == 0;
            if is_stale {
                node.files.missing = 0;
            }
            let path = &self.cursor.path;
            let files = Reader::new(
                &mut node.files,
                path,
                &self.mounts,
                &self.roots,
                &mut self.budget,
                &self.telemetry.errors,
            );
            visit(Visit {
                path,
                depth,
                is_included: node.is_included,
                is_stale,
                state: &mut node.state,
                files,
            })
        });
        self.telemetry.held_files.set(self.budget.held as i64);
        result
    }

    /// Looks again for files that were missing. Loading a kernel module adds some with no event.
    pub fn retry_missing_files(&mut self) {
        for node in &mut self.nodes {
            node.files.missing = 0;
        }
    }

    /// Closes every held file, and holds half as many from now on. False if none was held.
    pub fn shed_held_files(&mut self) -> bool {
        let held = std::mem::take(&mut self.budget.held);
        for node in &mut self.nodes {
            node.files.held = Vec::new();
        }
        if held > 0 {
            self.budget.limit = held / 2;
        }
        held > 0
    }
}

/// Whether an error is about this process's resources rather than about a file.
fn is_exhaustion(error: &cgstat::Error) -> bool {
    error.raw_os_error().is_some_and(crate::host::is_exhaustion)
}
