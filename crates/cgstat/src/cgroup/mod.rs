//! One view of a cgroup, whichever version each of its controllers is on.

mod cpu;
mod effective;
mod figures;
mod held;
mod io;
mod member;
mod memory;
mod pids;
mod pressure;
mod reader;
mod slots;
mod stamp;
mod throttling;
mod walk;

use std::path::Path;
use std::sync::Arc;

pub use cpu::{Cpu, CpuRate};
pub use held::{HeldCgroup, Part};
pub use io::{Io, IoRate};
pub(crate) use member::Member;
pub use memory::Memory;
pub use pids::Pids;
pub use pressure::{PressureRates, Pressures, StallRate};
pub(crate) use reader::{Files, HostDir, Place, Reader, Tree, within_reach};
pub(crate) use slots::Slots;
pub use throttling::{ThrottledLevel, Throttling, ThrottlingRate};
pub use walk::{Ancestors, Descendants};

use crate::error::optional;
use crate::hierarchy::{Machine, Process, serving};
use crate::{Controller, Controllers, Dir, Error, ErrorKind, Hierarchy, Result, Version, sys};

/// The controllers whose limits a budget cannot do without. A cpuset also shows in the affinity.
pub(crate) const BUDGETED: [Controller; 2] = [Controller::Memory, Controller::Cpu];

/// A cgroup on a v1, v2 or hybrid host, read in bytes and [`Duration`](std::time::Duration)s.
///
/// Opening one allocates; reading it does not. To read it often, [`hold`](Self::hold) its files.
///
/// [`cpu`](Self::cpu), [`memory`](Self::memory), [`io`](Self::io), [`pids`](Self::pids) and
/// [`pressure`](Self::pressure) each read a few files. They fail only if none could be read, and
/// the error [is absent](Error::is_absent) if the controller is off or the cgroup is gone. Its message
/// tells which, and so does [`exists`](Self::exists).
/// Otherwise a missing or bad file costs only its own figures, and the result's `first_error` tells
/// of a bad one. For every other file, use [`dir`](Self::dir).
///
/// # Descriptors
///
/// It keeps one descriptor for each tree that it is in, which its clones share. One that is opened
/// while the process uses half of its limit on open files keeps none, so a program can keep any
/// number of cgroups. Each read then opens the directory by its path, and checks that it is still
/// the same cgroup. [`current`](Self::current) always keeps its descriptors.
#[derive(Clone, Debug)]
pub struct Cgroup {
    /// Empty only in [`Self::out_of_sight`].
    members: Arc<[Member]>,
    pub(crate) machine: Arc<Machine>,
    /// The process that the cgroup was found through, if it was.
    pub(crate) process: Option<Process>,
    /// Those of [`BUDGETED`] that are in a tree where this cgroup is not in sight. Its directory in
    /// the v2 tree, if it has one, then says nothing of their limits.
    pub(crate) unseen: Controllers,
}

impl Cgroup {
    /// The cgroup of this process: [`Hierarchy::discover`], then [`Hierarchy::current`].
    pub fn current() -> Result<Self> {
        Hierarchy::discover()?.current()
    }

    pub(crate) fn from_found(
        machine: &Arc<Machine>,
        found: impl Iterator<Item = Result<Member>>,
        sought: &Path,
    ) -> Result<Self> {
        let present = found.filter_map(|member| optional(member).transpose());
        let members = present.collect::<Result<Arc<[_]>>>()?;
        if members.is_empty() {
            let sought = sys::bytes(sought);
            return Err(Error::new(ErrorKind::NotFound, sought, "no such cgroup"));
        }
        let mut cgroup = Self {
            members,
            machine: machine.clone(),
            process: None,
            unseen: Controllers::default(),
        };
        let version = |controller| Some(cgroup.tree(controller)?.member.version());
        let on_v1 = BUDGETED
            .into_iter()
            .filter(|&it| machine.v1_controllers.contains(it));
        cgroup.unseen = on_v1
            .filter(|&it| version(it) != Some(Version::V1))
            .collect();
        Ok(cgroup)
    }

    /// Stands in for this process's cgroup where no mount shows it. It is good only for a budget.
    pub(crate) fn out_of_sight() -> Self {
        Self {
            members: Arc::new([]),
            machine: Arc::new(Machine::under(Path::new("/"), Controllers::default())),
            process: Some(Process { dir: None }),
            unseen: BUDGETED.into_iter().collect(),
        }
    }

    /// The same as `clone`, which shares the descriptors and so cannot fail.
    pub fn try_clone(&self) -> Result<Self> {
        Ok(self.clone())
    }

    /// The path below the mount point, starting with `/`.
    ///
    /// A process may have a different one in each v1 tree; the memory controller's is preferred.
    pub fn path(&self) -> &Path {
        &self.primary().path
    }

    /// The [`Dir::id`] of the directory at [`path`](Self::path). A cgroup that is removed and made
    /// again gets a new one.
    pub fn id(&self) -> u64 {
        self.primary().id
    }

    /// Whether the cgroup is still at its path, in every tree. It is not once it has been removed,
    /// even if another was made under its name.
    pub fn exists(&self) -> Result<bool> {
        let mut members = self.members.iter();
        let reopened = members.try_for_each(|member| member.reopen().map(drop));
        Ok(optional(reopened)?.is_some())
    }

    /// The cgroup at `path` below this one.
    pub fn child(&self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let found = self.members.iter().map(|member| member.child(path));
        Self::from_found(&self.machine, found, path).map_err(|error| error.in_cgroup(self.path()))
    }

    /// The directory to read `controller`'s files from, and the version that they are in.
    ///
    /// A cgroup that keeps [no descriptors](Self#descriptors) opens this one now and keeps it, and
    /// gives `None` if that fails.
    ///
    /// ```
    /// use cgstat::{Cgroup, Controller, Version, v1, v2};
    ///
    /// fn major_faults(cgroup: &Cgroup) -> cgstat::Result<Option<u64>> {
    ///     Ok(match cgroup.dir(Controller::Memory) {
    ///         Some((dir, Version::V1)) => dir.read(v1::MEMORY_STAT)?.total_pgmajfault(),
    ///         Some((dir, Version::V2)) => dir.read(v2::MEMORY_STAT)?.pgmajfault(),
    ///         None => None,
    ///     })
    /// }
    /// ```
    pub fn dir(&self, controller: Controller) -> Option<(&Dir, Version)> {
        let member = self.tree(controller)?.member;
        Some((member.keep_dir().ok()?, member.version()))
    }

    /// The directory in the v2 tree, on a hybrid host too. It is kept as by [`dir`](Self::dir).
    pub fn unified(&self) -> Option<&Dir> {
        self.unified_tree()?.member.keep_dir().ok()
    }

    pub(crate) fn keep_dirs(&self) -> Result<()> {
        self.members
            .iter()
            .try_for_each(|member| member.keep_dir().map(drop))
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        Reader {
            cgroup: self,
            slots: None,
        }
    }

    #[inline]
    pub(crate) fn tree(&self, controller: Controller) -> Option<Tree<'_>> {
        serving(self.trees(), controller, |tree| &tree.member.mount)
    }

    fn unified_tree(&self) -> Option<Tree<'_>> {
        self.trees()
            .find(|tree| tree.member.version() == Version::V2)
    }

    #[inline]
    fn trees(&self) -> impl Iterator<Item = Tree<'_>> + Clone {
        let members = self.members.iter().enumerate();
        members.map(|(index, member)| Tree { index, member })
    }

    fn primary(&self) -> &Member {
        match self.tree(Controller::Memory) {
            Some(tree) => tree.member,
            None => &self.members[0],
        }
    }
}
