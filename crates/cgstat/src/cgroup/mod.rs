//! One view of a cgroup, whichever version each of its controllers is on.

mod cpu;
mod effective;
mod io;
mod memory;
mod pids;
mod pressure;
mod walk;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use cpu::{Cpu, CpuRate};
pub use io::Io;
pub use memory::Memory;
pub use pids::Pids;
pub use pressure::Pressures;
pub use walk::Descendants;

use crate::error::optional;
use crate::hierarchy::serving;
use crate::{Controller, Dir, Error, ErrorKind, File, Hierarchy, Mount, Result, Value, Version};

/// A cgroup on a v1, v2 or hybrid host, read in bytes and [`Duration`](std::time::Duration)s.
///
/// It keeps one descriptor for each tree that it is in. Opening one allocates; reading it does not.
///
/// [`cpu`](Self::cpu), [`memory`](Self::memory), [`io`](Self::io), [`pids`](Self::pids) and
/// [`pressure`](Self::pressure) each read a few files. They fail only if none could be read, and
/// the error [is absent](Error::is_absent) if the controller is off or the cgroup is gone.
/// Otherwise a missing or bad file costs only its own figures, and the result's `first_error` tells
/// of a bad one. For every other file, use [`dir`](Self::dir).
#[derive(Debug)]
pub struct Cgroup {
    /// Never empty.
    members: Vec<Member>,
}

/// A cgroup's directory in one tree.
#[derive(Debug)]
pub(crate) struct Member {
    mount: Mount,
    /// Below the mount point, with a leading slash.
    path: PathBuf,
    dir: Dir,
    id: u64,
}

impl Member {
    pub(crate) fn open(mount: &Mount, path: &Path) -> Result<Self> {
        Self::below(mount, Path::new("/"), &Dir::open(mount.path())?, path)
    }

    fn child(&self, path: &Path) -> Result<Self> {
        Self::below(&self.mount, &self.path, &self.dir, path)
    }

    fn below(mount: &Mount, parent: &Path, parent_dir: &Dir, path: &Path) -> Result<Self> {
        let dir = parent_dir.child(path)?;
        Ok(Self {
            mount: mount.clone(),
            path: parent
                .components()
                .map(|name| name.as_os_str())
                .chain(names(path))
                .collect(),
            id: dir.id()?,
            dir,
        })
    }

    fn version(&self) -> Version {
        self.mount.version()
    }
}

fn names(path: &Path) -> impl Iterator<Item = &std::ffi::OsStr> {
    path.iter().filter(|&name| name != "/" && name != ".")
}

impl Cgroup {
    /// The cgroup of this process: [`Hierarchy::discover`], then [`Hierarchy::current`].
    pub fn current() -> Result<Self> {
        Hierarchy::discover()?.current()
    }

    pub(crate) fn from_found(
        sought: &Path,
        found: impl Iterator<Item = Result<Member>>,
    ) -> Result<Self> {
        let present = found.filter_map(|member| optional(member).transpose());
        let members = present.collect::<Result<Vec<_>>>()?;
        if members.is_empty() {
            let sought = sought.as_os_str().as_bytes();
            return Err(Error::new(ErrorKind::NotFound, sought, "no such cgroup"));
        }
        Ok(Self { members })
    }

    /// The path below the mount point, starting with `/`.
    ///
    /// A process may have a different one in each v1 tree; the memory controller's is preferred.
    pub fn path(&self) -> &Path {
        &self
            .member(Controller::Memory)
            .unwrap_or(&self.members[0])
            .path
    }

    /// The cgroup at `path` below this one.
    pub fn child(&self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_found(path, self.members.iter().map(|member| member.child(path)))
    }

    /// The directory to read `controller`'s files from, and the version that they are in.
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
        self.member(controller)
            .map(|member| (&member.dir, member.version()))
    }

    /// The directory in the v2 tree, on a hybrid host too.
    pub fn unified(&self) -> Option<&Dir> {
        let mut members = self.members.iter();
        members
            .find(|member| member.version() == Version::V2)
            .map(|member| &member.dir)
    }

    fn member(&self, controller: Controller) -> Option<&Member> {
        serving(self.members.iter(), controller, |member| &member.mount)
    }
}

/// Reads several files such that each failure costs only its own figures.
#[derive(Default)]
struct Reading {
    has_data: bool,
    first_error: Option<Error>,
}

impl Reading {
    fn read<T: Value>(&mut self, dir: &Dir, file: File<T>) -> Option<T> {
        let value = self.keep(dir.read(file))?;
        self.first_error = self
            .first_error
            .take()
            .or_else(|| value.first_error().cloned());
        Some(value)
    }

    fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        let value = optional(result).unwrap_or_else(|error| {
            self.first_error.get_or_insert(error);
            None
        });
        self.has_data |= value.is_some();
        value
    }

    /// The first error, as a failure if nothing was read.
    fn finish(self, cgroup: &Cgroup, when_absent: &'static str) -> Result<Option<Error>> {
        if self.has_data {
            return Ok(self.first_error);
        }
        let path = cgroup.path().as_os_str().as_bytes();
        Err(self
            .first_error
            .unwrap_or_else(|| Error::new(ErrorKind::NotFound, path, when_absent)))
    }
}

/// Declares a set of figures, each optional and with an accessor.
macro_rules! figures {
    ($(#[$doc:meta])+ $type:ident { $($(#[$figure_doc:meta])+ $figure:ident: $value:ty,)+ } $($private:ident: $private_type:ty,)*) => {
        $(#[$doc])+
        ///
        /// An accessor gives `None` if the kernel does not report that figure for this cgroup.
        #[derive(Clone, Debug, PartialEq)]
        pub struct $type {
            $($figure: Option<$value>,)+
            $($private: $private_type,)*
            first_error: Option<$crate::Error>,
        }

        impl $type {
            fn absent($($private: $private_type,)*) -> Self {
                Self { $($figure: None,)+ $($private,)* first_error: None }
            }

            $(
                $(#[$figure_doc])+
                pub fn $figure(&self) -> Option<$value> {
                    self.$figure.clone()
                }
            )+

            /// The first file or line that was there but could not be read, if any.
            pub fn first_error(&self) -> Option<&$crate::Error> {
                self.first_error.as_ref()
            }
        }
    };
}
use figures;
