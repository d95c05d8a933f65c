use std::collections::BTreeSet;
use std::iter::FusedIterator;
use std::path::{Path, PathBuf};

use super::{Cgroup, Member};
use crate::error::optional;
use crate::{Error, Result, sys};

impl Cgroup {
    /// The cgroup above this one, or `None` if its [`path`](Self::path) is the top of what is visible.
    ///
    /// On v1 it is otherwise the parent in each tree where this cgroup has one.
    pub fn parent(&self) -> Result<Option<Self>> {
        let Some(path) = self.path().parent() else {
            return Ok(None);
        };
        let found = self.members.iter().filter_map(Member::parent);
        Self::from_found(&self.machine, found, path).map(Some)
    }

    /// The [`parent`](Self::parent), then its parent, and so on. An error is the last item.
    pub fn ancestors(&self) -> Ancestors {
        Ancestors {
            last: Some(self.clone()),
        }
    }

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

/// The walk that [`Cgroup::ancestors`] returns.
#[derive(Clone, Debug)]
#[must_use = "iterators are lazy"]
pub struct Ancestors {
    last: Option<Cgroup>,
}

impl Iterator for Ancestors {
    type Item = Result<Cgroup>;

    fn next(&mut self) -> Option<Result<Cgroup>> {
        let parent = self.last.take()?.parent().transpose()?;
        self.last = parent.as_ref().ok().cloned();
        Some(parent)
    }
}

impl FusedIterator for Ancestors {}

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
        for member in parent.members.iter() {
            let listed = member.dir().and_then(|dir| {
                dir.for_each_child(|name, _| {
                    names.insert(name.to_owned());
                })
            });
            if let Err(error) = optional(listed) {
                self.listing_error = Some(error.about(&member.path));
            }
        }
        self.pending.extend(
            names
                .iter()
                .rev()
                .map(|name| sys::join(path, name.as_ref())),
        );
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
