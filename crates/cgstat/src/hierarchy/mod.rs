//! Finding the cgroup trees of a host.

mod layout;
mod machine;
pub(crate) mod membership;
pub(crate) mod mountinfo;
mod process;

use std::panic::RefUnwindSafe;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

pub(crate) use machine::{Machine, Process};

use crate::{Controller, Controllers, Error, ErrorKind, Result, sys};

/// Which versions of cgroups a host uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// v1 controllers only.
    V1,
    /// One v2 tree, and no v1 controller.
    V2,
    /// v1 controllers beside a v2 tree.
    Hybrid,
}

/// The version of one cgroup tree, which says whether [`v1`](crate::v1) or [`v2`](crate::v2) has
/// its files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Version {
    /// The `cgroup` filesystem.
    V1,
    /// The `cgroup2` filesystem.
    V2,
}

/// One place where a cgroup tree can be read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mount {
    path: PathBuf,
    root: PathBuf,
    version: Version,
    /// Empty on v2, where it varies from cgroup to cgroup.
    controllers: Controllers,
}

impl Mount {
    /// The directory to open.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the tree is v1 or v2.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The cgroup at [`path`](Self::path), as `/proc/PID/cgroup` would name it.
    ///
    /// That is `/` for a whole tree, `/docker/ID` or the like for a bind mount of part of one, and
    /// `/../..` or the like for a host's tree seen from inside a cgroup namespace.
    pub fn root(&self) -> &Path {
        &self.root
    }

    fn is_same_tree(&self, other: &Self) -> bool {
        match (self.version, other.version) {
            (Version::V2, Version::V2) => true,
            _ => self.controllers.overlaps(other.controllers),
        }
    }

    /// Levels from the root of the cgroup namespace. The less, the more of the tree is visible.
    fn depth(&self) -> isize {
        let step = |component| match component {
            Component::Normal(_) => 1,
            Component::ParentDir => -1,
            _ => 0,
        };
        self.root.components().map(step).sum()
    }
}

/// The cgroup trees of a host, and which of them has each controller.
///
/// Finding them allocates, so do it once. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Hierarchy {
    /// Widest first. A tree that is mounted twice is here twice.
    mounts: Arc<[Mount]>,
    machine: Arc<Machine>,
    /// Set by [`Self::with_current`].
    current: Option<Arc<Path>>,
}

impl Hierarchy {
    /// Finds the trees that this process can see, from `/proc/self/mountinfo`, or from the layout
    /// of `/sys/fs/cgroup` if that names none.
    ///
    /// Where a tree is mounted more than once, the mount that shows the most of it is used. On other
    /// systems than Linux the error is [`Unsupported`](ErrorKind::Unsupported).
    pub fn discover() -> Result<Self> {
        sys::require_linux(b"/sys/fs/cgroup")?;
        Self::under("/")
    }

    /// Finds the trees of a host whose root directory is at `rootfs`: a bind mount such as
    /// `/rootfs` in a container, or a copy in ordinary files.
    ///
    /// The first of these to name a tree that is really there decides: this process's mounts below
    /// `rootfs`, then `proc/1/mountinfo`, `proc/self/mountinfo` and the layout of `sys/fs/cgroup`
    /// in `rootfs`. Processes, and the host's figures for a [`Budget`](crate::Budget), are read there too.
    /// Figures that `rootfs` lacks are this machine's.
    pub fn under(rootfs: impl AsRef<Path>) -> Result<Self> {
        let rootfs = rootfs.as_ref();
        let real = rootfs
            .canonicalize()
            .map_err(|error| Error::io(&error, rootfs))?;
        let proc = rootfs.join("proc");
        let own = mountinfo::own();
        let mut mounts = relocate(own.clone(), &real, rootfs);
        for table in ["1/mountinfo", "self/mountinfo"] {
            if mounts.is_empty() {
                mounts = relocate(mountinfo::read(&proc.join(table)), Path::new("/"), rootfs);
            }
        }
        let usual = rootfs.join("sys/fs/cgroup");
        if mounts.is_empty() {
            mounts = layout::recognise(&usual, &own)?;
        }
        Self::new(mounts, rootfs, &usual)
    }

    /// Recognises the trees at `dir` by their layout, be they mounts or ordinary files.
    ///
    /// `dir` may be any cgroup of a v2 tree or of one v1 tree, which then counts as the root. Or it
    /// may hold several trees or links to them, as `/sys/fs/cgroup` does on v1 and hybrid hosts.
    ///
    /// Processes and the host's figures are still this machine's. For a test that must not depend on
    /// it, use [`under`](Self::under) and [`with_current`](Self::with_current), or the `fake` feature.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        let dir = dir.as_ref();
        let mounts = layout::recognise(dir, &mountinfo::own())?;
        Self::new(mounts, Path::new("/"), dir)
    }

    fn new(mut mounts: Vec<Mount>, rootfs: &Path, searched: &Path) -> Result<Self> {
        if mounts.is_empty() {
            let searched = sys::bytes(searched);
            return Err(Error::new(
                ErrorKind::NotFound,
                searched,
                "no cgroups found",
            ));
        }
        mounts.sort_by_key(|mount| (mount.depth(), !mount.path.starts_with(searched)));
        let v1_controllers = mounts.iter().flat_map(|mount| mount.controllers).collect();
        Ok(Self {
            mounts: mounts.into(),
            machine: Arc::new(Machine::under(rootfs, v1_controllers)),
            current: None,
        })
    }

    /// Makes [`current`](Self::current) give the cgroup at `path`, for tests. Neither
    /// `/proc/self/cgroup` nor the affinity of the process is then read.
    #[must_use]
    pub fn with_current(mut self, path: impl AsRef<Path>) -> Self {
        self.current = Some(path.as_ref().into());
        self
    }

    /// Makes the cgroups that are opened from now on time their samples by `clock`, in place of
    /// [`Instant::now`], so that a test can check a rate without sleeping.
    #[must_use]
    pub fn with_clock(
        mut self,
        clock: impl Fn() -> Instant + Send + Sync + RefUnwindSafe + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.machine).clock = Arc::new(clock);
        self
    }

    /// Whether the host is v1, v2 or hybrid. v1 trees without a controller do not count.
    pub fn mode(&self) -> Mode {
        let has_v1 = self.mounts.iter().any(|mount| mount.version == Version::V1);
        match (has_v1, self.unified()) {
            (true, Some(_)) => Mode::Hybrid,
            (true, None) => Mode::V1,
            (false, _) => Mode::V2,
        }
    }

    /// The tree to read `controller`'s files from: its v1 tree if it has one, or else the v2 tree.
    ///
    /// On v2 each cgroup has its own set of controllers, so the files may still be absent.
    pub fn mount(&self, controller: Controller) -> Option<&Mount> {
        serving(self.mounts.iter(), controller, |mount| *mount)
    }

    /// The widest mount of each tree.
    pub(crate) fn trees(&self) -> impl Iterator<Item = &Mount> {
        let mounts = self.mounts.iter().enumerate();
        mounts
            .filter(|&(index, mount)| {
                !self.mounts[..index]
                    .iter()
                    .any(|wider| wider.is_same_tree(mount))
            })
            .map(|(_, mount)| mount)
    }

    /// The v2 tree, which on a hybrid host is the only source of pressure.
    pub fn unified(&self) -> Option<&Mount> {
        self.mounts
            .iter()
            .find(|mount| mount.version == Version::V2)
    }
}

/// The first of `items` whose mount has `controller`'s files.
#[inline]
pub(crate) fn serving<T>(
    mut items: impl Iterator<Item = T> + Clone,
    controller: Controller,
    mount: impl Fn(&T) -> &Mount,
) -> Option<T> {
    use Controller::{Devices, NetCls, NetPrio};

    let v1 = items
        .clone()
        .find(|item| mount(item).controllers.contains(controller));
    match controller {
        Devices | NetCls | NetPrio => v1,
        _ => v1.or_else(|| items.find(|item| mount(item).version == Version::V2)),
    }
}

/// Moves the mounts below `from` to below `to`, and keeps those that are there.
fn relocate(mounts: Vec<Mount>, from: &Path, to: &Path) -> Vec<Mount> {
    let relocated = mounts.into_iter().filter_map(|mount| {
        let path = to.join(mount.path.strip_prefix(from).ok()?);
        // A bind mount that is not recursive leaves the mount point behind, empty.
        let is_there = path.read_dir().ok()?.next().is_some();
        is_there.then_some(Mount { path, ..mount })
    });
    relocated.collect()
}
