//! A cgroup's directory in one tree.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::{Dir, Error, ErrorKind, Mount, Result, Version, sys};

#[derive(Debug)]
pub(crate) struct Member {
    pub(super) mount: Mount,
    /// Below the mount point, with a leading slash.
    pub(crate) path: Arc<Path>,
    /// The mount point and `path` together.
    location: PathBuf,
    /// The number of visible ancestors.
    pub(crate) depth: usize,
    pub(super) id: u64,
    /// Empty if descriptors were scarce when the cgroup was opened.
    dir: OnceLock<Dir>,
}

impl Member {
    pub(crate) fn open(mount: &Mount, path: &Path) -> Result<Self> {
        let dir = Dir::open(mount.path())?.child(path)?;
        Self::new(mount, &sys::join(Path::new("/"), path), dir)
    }

    pub(super) fn child(&self, path: &Path) -> Result<Self> {
        let dir = self.dir()?.child(path)?;
        Self::new(&self.mount, &sys::join(&self.path, path), dir)
    }

    /// `None` at the top of the mount.
    pub(super) fn parent(&self) -> Option<Result<Self>> {
        let path = self.path.parent()?;
        Some(
            self.above(1)
                .and_then(|dir| Self::new(&self.mount, path, dir)),
        )
    }

    fn new(mount: &Mount, path: &Path, dir: Dir) -> Result<Self> {
        // The program may change its directory before this is used.
        let location = std::path::absolute(mount.path());
        let mut location = location.map_err(|error| Error::io(&error, mount.path()))?;
        location.extend(sys::names(path));
        Ok(Self {
            mount: mount.clone(),
            path: path.into(),
            location,
            depth: sys::names(path).count(),
            id: dir.id()?,
            dir: match sys::is_scarce(&dir) {
                true => OnceLock::new(),
                false => dir.into(),
            },
        })
    }

    /// The same directory, without its descriptor.
    pub(super) fn closed(&self) -> Self {
        Self {
            mount: self.mount.clone(),
            path: self.path.clone(),
            location: self.location.clone(),
            dir: OnceLock::new(),
            ..*self
        }
    }

    pub(crate) fn version(&self) -> Version {
        self.mount.version()
    }

    /// The path of the cgroup that is `up` levels above this one.
    pub(crate) fn path_above(&self, up: usize) -> &Path {
        self.path.ancestors().nth(up).unwrap_or(&self.path)
    }

    /// The directory, opened for the caller alone if no descriptor is kept.
    pub(super) fn dir(&self) -> Result<DirRef<'_>> {
        match self.dir.get() {
            Some(dir) => Ok(DirRef::Kept(dir)),
            None => self.reopen().map(DirRef::Opened),
        }
    }

    /// The directory, whose descriptor is kept from now on.
    pub(super) fn keep_dir(&self) -> Result<&Dir> {
        match self.dir()? {
            DirRef::Kept(dir) => Ok(dir),
            DirRef::Opened(dir) => Ok(self.dir.get_or_init(|| dir)),
        }
    }

    /// Opens the directory by its path. Fails if that now leads nowhere, or to another cgroup.
    pub(super) fn reopen(&self) -> Result<Dir> {
        let dir = self.above(0)?;
        match dir.id()? == self.id {
            true => Ok(dir),
            false => Err(self.error(ErrorKind::Removed, "the cgroup was replaced")),
        }
    }

    /// Opens the directory that is `up` levels above this one.
    pub(super) fn above(&self, up: usize) -> Result<Dir> {
        let location = self.location.ancestors().nth(up);
        Dir::open(location.unwrap_or(&self.location)).map_err(|error| match error.is_absent() {
            true => self.error(ErrorKind::Removed, "the cgroup was removed"),
            false => error,
        })
    }

    pub(crate) fn error(&self, kind: ErrorKind, cause: &'static str) -> Error {
        Error::new(kind, sys::bytes(&*self.path), cause).in_cgroup(&self.path)
    }
}

pub(crate) enum DirRef<'a> {
    Kept(&'a Dir),
    Opened(Dir),
}

impl Deref for DirRef<'_> {
    type Target = Dir;

    fn deref(&self) -> &Dir {
        match self {
            Self::Kept(dir) => dir,
            Self::Opened(dir) => dir,
        }
    }
}
