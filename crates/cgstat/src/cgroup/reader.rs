//! The one way in which the views get at files, so that held and unheld reads share their code.

use std::ops::Range;
use std::path::Path;

use super::Cgroup;
use super::member::{DirRef, Member};
use super::slots::{Slot, Slots};
use super::stamp::Stamp;
use crate::budget::Children;
use crate::parse::{self, Source};
use crate::text::Text;
use crate::{Controller, Dir, Error, ErrorKind, File, Result, Row, Rows, Value, Version, v2};

const SANE_BEHAVIOR: File<bool> = File::new("cgroup.sane_behavior");

/// One of a cgroup's directories, with its position among them.
#[derive(Clone, Copy)]
pub(crate) struct Tree<'a> {
    pub(super) index: usize,
    pub(crate) member: &'a Member,
}

impl<'a> Tree<'a> {
    /// Steps up from the cgroup: 0 is itself, and the last is the top of the mount.
    pub(crate) fn levels(self) -> Range<usize> {
        0..self.member.depth + 1
    }

    /// The same without the root of the whole tree, on which no limit can be set.
    pub(crate) fn limiting_levels(self, shows_root: bool) -> Range<usize> {
        0..self.member.depth + usize::from(!shows_root)
    }

    pub(crate) fn choose<T>(self, v1: T, v2: T) -> T {
        match self.member.version() {
            Version::V1 => v1,
            Version::V2 => v2,
        }
    }

    /// The directory of a level.
    pub(crate) fn dir(self, up: usize) -> Result<DirRef<'a>> {
        Place::Level(self, up).open()
    }

    /// On v1 a file that only the root has, and on v2 files that the root never has. A real cgroup
    /// has the first of those, and a hand-made one may have only its limits.
    pub(super) fn root_markers(self) -> &'static [Text] {
        const V1: &[Text] = &[SANE_BEHAVIOR.name];
        const V2: &[Text] = &[
            v2::CGROUP_EVENTS.name,
            v2::MEMORY_MAX.name,
            v2::MEMORY_HIGH.name,
            v2::CPU_MAX.name,
        ];
        self.choose(V1, V2)
    }
}

/// A directory that a view reads from.
#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    /// The cgroup that is this many levels above ours.
    Level(Tree<'a>, usize),
    Host(HostDir, &'a Path),
}

/// The directories of procfs and sysfs that a budget reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HostDir {
    Proc,
    Process,
    Cpus,
}

/// Reads a cgroup through the files that are held, and opens any other.
pub(crate) struct Reader<'a> {
    pub(crate) cgroup: &'a Cgroup,
    pub(super) slots: Option<&'a mut Slots>,
}

impl<'a> Reader<'a> {
    pub(crate) fn held(cgroup: &'a Cgroup, slots: &'a mut Slots) -> Self {
        let slots = Some(slots);
        Self { cgroup, slots }
    }

    pub(crate) fn tree(&self, controller: Controller) -> Option<Tree<'a>> {
        self.cgroup.tree(controller)
    }

    #[inline]
    pub(crate) fn at(&mut self, place: Place<'a>) -> Files<'_> {
        Files {
            held: self.slots.as_mut().map_or(&mut [], |slots| slots.at(place)),
            dir: LazyDir { place, dir: None },
        }
    }

    #[inline]
    pub(crate) fn level(&mut self, tree: Tree<'a>, up: usize) -> Files<'_> {
        self.at(Place::Level(tree, up))
    }

    /// Fails if the cgroup is gone. Without this, its missing files would look like a controller
    /// that is off. Held files need no such check, because they fail by themselves.
    pub(crate) fn confirm(&self, tree: Tree<'_>) -> Result<()> {
        match self.slots {
            Some(_) => Ok(()),
            None => tree.member.reopen().map(drop),
        }
    }

    /// Whether the top of the mount is the root of the whole tree, so that no ancestor is hidden.
    pub(crate) fn shows_root(&mut self, tree: Tree<'a>) -> Result<bool> {
        let mut top = self.level(tree, tree.member.depth);
        for name in tree.root_markers() {
            if top.parse(name, |_| Ok(()))?.is_some() {
                return Ok(tree.choose(true, false));
            }
        }
        Ok(tree.choose(false, true))
    }

    /// Where a held budget keeps the files of a level's children.
    pub(crate) fn children(&mut self, tree: Tree<'_>, up: usize) -> Option<&mut Option<Children>> {
        self.slots.as_mut()?.children(Place::Level(tree, up))
    }

    pub(super) fn stamp(&self, subject: [Option<u64>; 2]) -> Stamp {
        Stamp::new(self.cgroup.machine.now(), subject)
    }
}

/// Turns "absent" and "closed to us" into `None`.
pub(crate) fn within_reach<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(None),
        result => crate::error::optional(result),
    }
}

impl<'a> Place<'a> {
    fn open(self) -> Result<DirRef<'a>> {
        match self {
            Self::Level(tree, 0) => tree.member.dir(),
            Self::Level(tree, up) => tree.member.above(up).map(DirRef::Opened),
            Self::Host(_, path) => Dir::open(path).map(DirRef::Opened),
        }
    }

    /// Adds the directory to an error that names only a file.
    #[cold]
    pub(super) fn name(self, error: Error) -> Error {
        match self {
            Self::Level(tree, up) => error.in_cgroup(tree.member.path_above(up)),
            Self::Host(..) => error,
        }
    }

    /// The removal of the cgroup explains any failure better than the failure itself does.
    #[cold]
    fn explain(self, error: Error) -> Error {
        match self {
            Self::Level(tree, _) => match tree.member.reopen() {
                Err(gone) if gone.kind() == ErrorKind::Removed => gone,
                _ => self.name(error),
            },
            Self::Host(..) => error,
        }
    }
}

/// A directory that is opened when it is first needed, which for held files is never.
pub(super) struct LazyDir<'a> {
    pub(super) place: Place<'a>,
    pub(super) dir: Option<DirRef<'a>>,
}

impl LazyDir<'_> {
    pub(super) fn get(&mut self) -> Result<&Dir> {
        let dir = match self.dir.take() {
            Some(dir) => dir,
            None => self.place.open()?,
        };
        Ok(self.dir.insert(dir))
    }
}

/// The files of one directory.
///
/// A file that is not there reads as `None`, but one whose cgroup was removed is an error.
pub(crate) struct Files<'a> {
    held: &'a mut [Slot],
    dir: LazyDir<'a>,
}

impl Files<'_> {
    #[inline]
    pub(crate) fn read<T: Value>(&mut self, file: File<T>) -> Result<Option<T>> {
        let mut value = None;
        self.read_into(&file, &mut value)?;
        Ok(value)
    }

    /// Sets `value` if the file is there. A value can have hundreds of bytes, which would be copied
    /// at each `Result` and `Option` that it passed through on its way back.
    #[inline]
    pub(super) fn read_into<T: Value>(
        &mut self,
        file: &File<T>,
        value: &mut Option<T>,
    ) -> Result<Option<()>> {
        self.parse(&file.name, |source| {
            *value = Some(parse::value(source, file.name.as_bytes(), file.delivery)?);
            Ok(())
        })
    }

    /// Reads a file without which another that was there makes no sense.
    pub(crate) fn require<T: Value>(&mut self, file: File<T>) -> Result<T> {
        self.read(file)?.ok_or_else(|| {
            let cause = "the file is missing, though the cgroup has a limit";
            let error = Error::new(ErrorKind::NotFound, file.name.as_bytes(), cause);
            self.dir.place.explain(error)
        })
    }

    /// Passes the rows of a list to `take`.
    #[inline]
    pub(crate) fn rows<T: Row, U>(
        &mut self,
        file: &File<T>,
        mut take: impl FnMut(&mut Rows<'_, T>) -> Result<U>,
    ) -> Result<Option<U>> {
        self.parse(&file.name, |source| Rows::lend(source, file, &mut take))
    }

    /// Adds the cgroup to an error that names only a file.
    pub(crate) fn name(&self, error: Error) -> Error {
        self.dir.place.name(error)
    }

    #[inline]
    fn parse<T>(
        &mut self,
        name: &Text,
        mut parse: impl FnMut(Source<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut slots = self.held.iter_mut();
        let result = match slots.find(|slot| slot.name.as_bytes() == name.as_bytes()) {
            Some(slot) => slot.read(&mut self.dir, parse),
            None => (self.dir.get())
                .and_then(|dir| dir.open_file(name.as_bytes()))
                .and_then(|fd| parse(Source::borrowed(&fd)).map(Some)),
        };
        match result {
            Err(error) => match error.kind() {
                ErrorKind::NotFound | ErrorKind::Unsupported => Ok(None),
                _ => Err(self.dir.place.explain(error)),
            },
            found => found,
        }
    }
}
