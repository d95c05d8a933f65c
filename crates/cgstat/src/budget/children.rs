//! The `memory.min` of a cgroup's children, read afresh or through files that stay open.

use std::ffi::OsStr;
use std::path::Path;

use crate::cgroup::{Tree, within_reach};
use crate::{Controller, Controllers, Dir, Error, Held, Limit, Result, sys, v2};

/// The files of a level with more children are not held, so that they cannot use up descriptors.
const MOST_CHILDREN: usize = 32;

/// What a held budget keeps open of one level.
#[derive(Debug)]
pub(crate) struct Children {
    dir: Dir,
    /// It never outgrows its first capacity, since a read must not allocate.
    held: Vec<Child>,
    /// Whether the last listing succeeded, and every child that it found is held.
    is_whole: bool,
}

/// Either file fails once its cgroup is removed.
#[derive(Debug)]
enum Child {
    Min(Held<Limit>),
    /// The child has no `memory.min` until the memory controller appears here.
    Off(Held<Controllers>),
}

impl Children {
    pub(super) fn new(dir: Dir) -> Self {
        Self {
            dir,
            held: Vec::with_capacity(MOST_CHILDREN),
            is_whole: false,
        }
    }

    /// Gives what [`min_beside`] does, and opens files only if the children have changed.
    pub(super) fn min_beside(&mut self, tree: Tree<'_>, up: usize) -> Result<u64> {
        let ours = usize::from(up > 0);
        let count = sys::subdirectories(&self.dir.fd).and_then(|all| all.checked_sub(ours));
        // If the held children all live, and there are no more than those, they are all there is.
        if self.is_whole && count == Some(self.held.len()) {
            if let Some(sum) = self.reread() {
                return Ok(sum);
            }
        }
        self.held.clear();
        let room = count.filter(|&it| it <= MOST_CHILDREN).unwrap_or(0);
        let mut found = 0;
        let sum = list(&self.dir, tree, up, |dir, min| {
            found += 1;
            if self.held.len() < room && !sys::is_scarce(dir) {
                let off = || dir.hold(v2::CGROUP_CONTROLLERS).ok().map(Child::Off);
                self.held.extend(min.map(Child::Min).or_else(off));
            }
        });
        self.is_whole = sum.is_ok() && found == self.held.len();
        sum
    }

    /// `None` if the children must be listed again, which also reports a bad file by its name.
    fn reread(&mut self) -> Option<u64> {
        self.held.iter_mut().try_fold(0, |sum, child| match child {
            Child::Min(file) => Some(add(sum, file.read().ok()?)),
            Child::Off(file) => (!file.read().ok()?.contains(Controller::Memory)).then_some(sum),
        })
    }
}

/// The sum of `memory.min` over a level's children, but for the one that leads to the cgroup.
/// Children that are closed to us are left out.
pub(super) fn min_beside(tree: Tree<'_>, up: usize) -> Result<u64> {
    list(&*tree.dir(up)?, tree, up, |_, _| {})
}

/// Reads each child in `dir`, and then hands it to `keep` with its file, if it has one.
fn list(
    dir: &Dir,
    tree: Tree<'_>,
    up: usize,
    mut keep: impl FnMut(&Dir, Option<Held<Limit>>),
) -> Result<u64> {
    let level = tree.member.path_above(up);
    let ours = up.checked_sub(1).map(|below| tree.member.path_above(below));
    let (mut sum, mut failure) = (0, None);
    let mut read = |name: &OsStr| {
        let child = dir.child(name)?;
        let mut min = within_reach(child.hold(v2::MEMORY_MIN))?;
        if let Some(file) = &mut min {
            sum = add(sum, file.read()?);
        }
        keep(&child, min);
        Ok(())
    };
    let listed = dir.for_each_child(|name, _| {
        if ours.and_then(Path::file_name) != Some(name) {
            if let Err(error) = within_reach(read(name)) {
                failure = Some(in_child(error, level, name));
            }
        }
    });
    within_reach(listed).map_err(|error| error.in_cgroup(level))?;
    failure.map_or(Ok(sum), Err)
}

fn add(sum: u64, min: Limit) -> u64 {
    sum.saturating_add(min.unwrap_or(u64::MAX))
}

/// Joins the path on the stack. An error keeps only the end of a long one, and less of it than this.
#[cold]
fn in_child(error: Error, parent: &Path, name: &OsStr) -> Error {
    let parent = sys::bytes(parent);
    let parts = [
        parent.strip_suffix(b"/").unwrap_or(parent),
        b"/",
        sys::bytes(name),
    ];
    let mut path = [0; 512];
    let mut start = path.len();
    for &byte in parts.into_iter().flatten().rev().take(path.len()) {
        start -= 1;
        path[start] = byte;
    }
    error.in_cgroup(sys::path(&path[start..]))
}
