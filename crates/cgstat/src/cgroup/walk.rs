use std::collections::BTreeSet;
use std::iter::FusedIterator;
use std::path::{Path, PathBuf};

use super::Cgroup;
use crate::error::optional;
use crate::{Error, Result};

impl Cgroup {
    /// Walks the cgroups below this one: parents before children, siblings in order of name.
    ///
    /// On v1 a cgroup comes once, however many trees have it. One that is removed during the walk
    /// is left out, and one that cannot be opened or listed is an `Err` that does not end the walk.
    /// Neither depth nor length of path is limited, and no descriptors are kept between steps.
    pub fn descendants(&self) -> Descendants<'_> {
        let mut walk = Descendants {
            top: self,
            pending: Vec::new(),
            listing_error: None,
        };
        walk.queue_children(self, Path::new(""));
        walk
    }
}

/// The walk that [`Cgroup::descendants`] returns. It allocates the paths that it has yet to visit.
#[derive(Debug)]
#[must_use = "iterators are lazy"]
pub struct Descendants<'a> {
    top: &'a Cgroup,
    /// Relative to `top`; the next is last.
    pending: Vec<PathBuf>,
    listing_error: Option<Error>,
}

impl Descendants<'_> {
    fn queue_children(&mut self, parent: &Cgroup, path: &Path) {
        let mut names = BTreeSet::new();
        for member in &parent.members {
            let listed = member.dir.for_each_child(|name, _| {
                names.insert(name.to_owned());
            });
            if let Err(error) = optional(listed) {
                self.listing_error = Some(error.about(&member.path));
            }
        }
        self.pending
            .extend(names.iter().rev().map(|name| path.join(name)));
    }
}

impl Iterator for Descendants<'_> {
    type Item = Result<Cgroup>;

    fn next(&mut self) -> Option<Result<Cgroup>> {
        if let Some(error) = self.listing_error.take() {
            return Some(Err(error));
        }
        loop {
            let path = self.pending.pop()?;
            if let Some(found) = optional(self.top.child(&path)).transpose() {
                return Some(found.inspect(|cgroup| self.queue_children(cgroup, &path)));
            }
        }
    }
}

impl FusedIterator for Descendants<'_> {}
