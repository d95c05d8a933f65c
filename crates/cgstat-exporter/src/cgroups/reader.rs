//! Reads one cgroup's files: through held descriptors within the budget, by `openat` beyond it.

use std::os::fd::OwnedFd;

use cgstat::{Dir, File, Held, Row, Version};
use nix::fcntl::AtFlags;
use nix::sys::stat::{fstat, fstatat};

use super::mounts::{Mounts, Root, Subsystem};
use super::node::{Files, HeldFile};
use super::{Budget, Failure, Value, is_exhaustion};
use crate::telemetry::Errors;

/// A file, and where to find it.
pub struct Source<T> {
    subsystem: Subsystem,
    file: File<T>,
    /// Under this number the tree holds the file open, or remembers that it is missing.
    slot: Option<u8>,
}

impl<T> Clone for Source<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Source<T> {}

impl<T> Source<T> {
    /// A file that is read on every scrape. `slot` must be its alone.
    pub const fn held(subsystem: Subsystem, file: File<T>, slot: u8) -> Self {
        assert!((slot as u32) < u64::BITS);
        Self {
            subsystem,
            file,
            slot: Some(slot),
        }
    }

    /// A file that is opened for each read.
    pub const fn transient(subsystem: Subsystem, file: File<T>) -> Self {
        Self {
            subsystem,
            file,
            slot: None,
        }
    }
}

/// Whether what was read describes one living cgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Whole,
    /// It was removed or replaced part of the way through.
    Gone,
}

pub struct Reader<'a> {
    files: &'a mut Files,
    path: &'a [u8],
    mounts: &'a Mounts,
    roots: &'a [Root],
    budget: &'a mut Budget,
    errors: &'a Errors,
    /// Only one directory is open at a time, so that few descriptors are enough.
    open: Option<(usize, Dir)>,
    /// A bit for each mount in which a file was not there, as happens when a cgroup is removed.
    may_be_removed: u8,
    /// A bit for each mount whose directory cannot be opened.
    unreadable: u8,
    faults: usize,
    is_gone: bool,
    exhaustion: Option<cgstat::Error>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        files: &'a mut Files,
        path: &'a [u8],
        mounts: &'a Mounts,
        roots: &'a [Root],
        budget: &'a mut Budget,
        errors: &'a Errors,
    ) -> Self {
        Self {
            files,
            path,
            mounts,
            roots,
            budget,
            errors,
            open: None,
            may_be_removed: 0,
            unreadable: 0,
            faults: 0,
            is_gone: false,
            exhaustion: None,
        }
    }

    pub fn mounts(&self) -> &Mounts {
        self.mounts
    }

    pub fn path(&self) -> &[u8] {
        self.path
    }

    /// `None` if the cgroup has no directory for the subsystem.
    pub fn version(&self, subsystem: Subsystem) -> Option<Version> {
        self.mount(subsystem).and(self.mounts.version(subsystem))
    }

    /// How many reads have failed for a reason other than absence.
    pub fn faults(&self) -> usize {
        self.faults
    }

    /// `None` if the file is absent, or if it is faulty, which is counted.
    pub fn read<T: Value>(&mut self, source: Source<T>) -> Option<T> {
        let value = self.with_file(source, Held::read)?;
        if let Some(error) = value.first_error() {
            self.report(error.clone());
        }
        Some(value)
    }

    /// Asks `stand_in` if the file is absent. Nothing stands in for a faulty one.
    pub fn read_or<T: Value>(
        &mut self,
        source: Source<T>,
        stand_in: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let faults = self.faults;
        match self.read(source) {
            None if self.faults == faults => stand_in(self),
            value => value,
        }
    }

    /// Passes each good row to `each`. False if the file is absent or could not be read to its end.
    pub fn rows<T: Row>(&mut self, source: Source<T>, mut each: impl FnMut(T)) -> bool {
        let errors = self.errors;
        let path = self.path;
        let is_whole = self.with_file(source, |held| {
            held.rows()?.try_for_each(|row| {
                match row {
                    Ok(row) => each(row),
                    Err(error) if error.raw_os_error().is_some() => return Err(error),
                    Err(error) => report(errors, path, &error),
                }
                Ok(())
            })
        });
        is_whole.is_some()
    }

    /// For looking at what files there are.
    pub fn with_dir<R>(
        &mut self,
        subsystem: Subsystem,
        look: impl FnOnce(&Dir) -> cgstat::Result<R>,
    ) -> Option<R> {
        let mount = self.mount(subsystem)?;
        look(self.open_dir(mount)?).map_or_else(|error| self.note_failure(mount, 0, error), Some)
    }

    pub fn finish(mut self) -> Result<Outcome, Failure> {
        for mount in 0..self.roots.len() {
            if self.may_be_removed & 1 << mount != 0 {
                self.open = None;
                self.open_dir(mount);
            }
        }
        match self.exhaustion {
            Some(error) => Err(Failure::Exhausted(error)),
            None if self.is_gone => Ok(Outcome::Gone),
            None => Ok(Outcome::Whole),
        }
    }

    fn mount(&self, subsystem: Subsystem) -> Option<usize> {
        self.mounts
            .place(subsystem)
            .filter(|&mount| self.files.dirs[mount].exists())
    }

    fn with_file<T, R>(
        &mut self,
        source: Source<T>,
        mut read: impl FnMut(&mut Held<T>) -> cgstat::Result<R>,
    ) -> Option<R> {
        let mount = self.mount(source.subsystem)?;
        let bit = source.slot.map_or(0, |slot| 1 << slot);
        if self.files.missing & bit != 0 {
            return None;
        }

        if let Some(fd) = self.take_held(source, mount) {
            let mut held = Held::from_fd(fd, source.file);
            match read(&mut held) {
                // Its controller may have been switched off and on, so the name is tried again.
                Err(error) if error.is_absent() => {}
                result => return self.settle(source, mount, held, result),
            }
        }
        match self.open_dir(mount)?.hold(source.file) {
            Ok(mut held) => {
                let result = read(&mut held);
                self.settle(source, mount, held, result)
            }
            Err(error) => self.note_failure(mount, bit, error),
        }
    }

    /// Keeps a file that was just read if the budget allows, and accounts for its result.
    fn settle<T, R>(
        &mut self,
        source: Source<T>,
        mount: usize,
        held: Held<T>,
        result: cgstat::Result<R>,
    ) -> Option<R> {
        match (result, source.slot) {
            (Ok(value), Some(slot)) if self.budget.held < self.budget.limit => {
                self.budget.held += 1;
                self.files.held.push(HeldFile {
                    slot,
                    mount: mount as u8,
                    fd: held.into(),
                });
                Some(value)
            }
            (Ok(value), _) => Some(value),
            (Err(error), slot) => self.note_failure(mount, slot.map_or(0, |slot| 1 << slot), error),
        }
    }

    fn take_held<T>(&mut self, source: Source<T>, mount: usize) -> Option<OwnedFd> {
        let index = self
            .files
            .held
            .iter()
            .position(|file| Some(file.slot) == source.slot)?;
        let fd = self.files.held.swap_remove(index).fd;
        self.budget.held -= 1;
        if self.roots[mount].is_cgroupfs {
            return Some(fd);
        }
        // An ordinary file can still be read after it has been removed or replaced.
        let named = fstatat(self.open_dir(mount)?, source.file.name(), AtFlags::empty()).ok()?;
        fstat(&fd)
            .is_ok_and(|held| (held.st_dev, held.st_ino) == (named.st_dev, named.st_ino))
            .then_some(fd)
    }

    fn open_dir(&mut self, mount: usize) -> Option<&Dir> {
        if self.is_gone || self.exhaustion.is_some() || self.unreadable & 1 << mount != 0 {
            return None;
        }
        if self.open.as_ref().is_none_or(|(open, _)| *open != mount) {
            self.open = None;
            match self.roots[mount].open(self.path, self.files.dirs[mount].inode) {
                Ok(Some(dir)) => self.open = Some((mount, dir)),
                Ok(None) => self.is_gone = true,
                Err(error) => {
                    self.unreadable |= 1 << mount;
                    self.report(error);
                }
            }
        }
        self.open.as_ref().map(|(_, dir)| dir)
    }

    fn note_failure<R>(&mut self, mount: usize, slot_bit: u64, error: cgstat::Error) -> Option<R> {
        if error.is_absent() {
            self.files.missing |= slot_bit;
            self.may_be_removed |= 1 << mount;
        } else {
            self.report(error);
        }
        None
    }

    fn report(&mut self, error: cgstat::Error) {
        self.faults += 1;
        if is_exhaustion(&error) {
            self.exhaustion = Some(error);
        } else {
            report(self.errors, self.path, &error);
        }
    }
}

fn report(errors: &Errors, path: &[u8], error: &cgstat::Error) {
    errors.report(
        error.into(),
        format_args!("cgroup {}: {error}", path.escape_ascii()),
    );
}
