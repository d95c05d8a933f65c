//! Reads one cgroup's files: through held descriptors within the budget, by `openat` beyond it.

use std::os::fd::OwnedFd;

use cgstat::{Dir, File, Held, Row, Value, Version};
use nix::fcntl::AtFlags;
use nix::sys::stat::{fstat, fstatat};

use super::mounts::{Failure, Mounts, Root, Subsystem, is_exhaustion, modification_time};
use super::node::{Files, HeldFile, LastPressure, LastValues};
use super::vouch::{Advice, Vouchable, Vouchers};
use crate::model::{Field, Inode};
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

/// How many files are held, and how many may be.
#[derive(Default)]
pub(super) struct Budget {
    pub held: usize,
    pub limit: usize,
    /// A file was closed because of the limit.
    pub is_short: bool,
}

/// Stands for the inode of a directory that no listing has found, until it is opened.
pub(super) const UNLISTED: u64 = u64::MAX;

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
    /// Empty for a cgroup that is read by its path alone, outside a walk of the tree.
    roots: &'a [Root],
    budget: &'a mut Budget,
    errors: &'a Errors,
    /// Only in a walk of the tree.
    vouchers: Option<&'a mut Vouchers>,
    /// The file that is being read is not worth holding.
    reads_once: bool,
    /// The slot of a file that is about to be read more than once, and that file if the budget has
    /// no room for it.
    reread: Option<(u8, Option<OwnedFd>)>,
    /// Only one directory is open at a time, so that few descriptors are enough.
    open: Option<(usize, Dir)>,
    /// A bit for each mount in which a file was not there, as happens when a cgroup is removed.
    may_be_removed: u8,
    /// A bit for each mount whose directory cannot be opened.
    unreadable: u8,
    has_faults: bool,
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
            vouchers: None,
            reads_once: false,
            reread: None,
            open: None,
            may_be_removed: 0,
            unreadable: 0,
            has_faults: false,
            is_gone: false,
            exhaustion: None,
        }
    }

    pub(super) fn vouched_by(self, vouchers: &'a mut Vouchers) -> Self {
        let vouchers = Some(vouchers);
        Self { vouchers, ..self }
    }

    /// Takes a directory of the cgroup that is already open, and its inode.
    pub(super) fn adopt(&mut self, subsystem: Subsystem, (dir, inode): (Dir, u64)) {
        if let Some(mount) = self.mounts.place(subsystem) {
            self.files.dirs[mount].inode = inode;
            self.open = Some((mount, dir));
        }
    }

    pub fn is_root(&self) -> bool {
        self.path == b"/"
    }

    pub fn inode(&self) -> Inode {
        let inode = self
            .mount(Subsystem::Memory)
            .map(|mount| self.files.dirs[mount].inode);
        Inode(inode.filter(|&inode| inode != UNLISTED).unwrap_or(0))
    }

    /// `None` if the cgroup has no directory for the subsystem.
    pub fn version(&mut self, subsystem: Subsystem) -> Option<Version> {
        if let Some(mount) = self
            .mount(subsystem)
            .filter(|&it| self.files.dirs[it].inode == UNLISTED)
        {
            self.open_dir(mount);
        }
        self.mount(subsystem).and(self.mounts.version(subsystem))
    }

    /// In Unix seconds.
    pub fn modification_time(&mut self) -> Option<u64> {
        let mount = self.files.dirs.iter().position(|dir| dir.exists())?;
        modification_time(self.open_dir(mount).value()?, true)
    }

    pub(super) fn last_pressure(&self) -> Option<&LastPressure> {
        self.files.last.as_ref()?.pressure.as_ref()
    }

    pub(super) fn keep_pressure(&mut self, pressure: LastPressure) {
        // What a shortage has cost must not outlast it.
        if self.exhaustion.is_none() {
            self.last_values().pressure = Some(pressure);
        }
    }

    pub(super) fn has_faults(&self) -> bool {
        self.has_faults
    }

    /// A file with a bad line is present, without that line. Every fault is counted.
    #[inline]
    pub(super) fn read<T: Value>(&mut self, source: Source<T>) -> Field<T> {
        let value = self.with_file(source, Held::read);
        if let Some(error) = value.as_ref().value().and_then(T::first_error) {
            self.report(error.clone());
        }
        value
    }

    /// Passes each good row to `each`. It is present if it could be read to its end.
    pub(super) fn rows<T: Row>(&mut self, source: Source<T>, mut each: impl FnMut(T)) -> Field<()> {
        let (errors, path) = (self.errors, self.path);
        self.with_file(source, |held| {
            held.rows()?.try_for_each(|row| {
                match row {
                    Ok(row) => each(row),
                    Err(error) if error.raw_os_error().is_some() => return Err(error),
                    Err(error) => report(errors, path, &error),
                }
                Ok(())
            })
        })
    }

    /// Fills `value` through `read`, unless an ancestor vouches that it is what it was. `read` says
    /// whether what it found can be relied on in later scrapes.
    #[inline]
    pub(super) fn unless_vouched_for<V: Clone + PartialEq>(
        &mut self,
        file: Vouchable<V>,
        value: &mut V,
        read: impl FnOnce(&mut Self, &mut V) -> bool,
    ) {
        // The host's root lacks these files, or takes them from elsewhere.
        let may_vouch = self.is_live(file.subsystem, file.version) && !self.is_root();
        let Some(vouchers) = (self.vouchers).take_if(|it| may_vouch && it.trusts(&file)) else {
            read(self, value);
            return;
        };
        let advice = vouchers.advise(&file, &mut self.last_values().memo, value);
        if advice != Advice::Known {
            let had_faults = std::mem::take(&mut self.has_faults);
            self.reads_once = advice == Advice::ReadOnce;
            let is_reliable = read(self, value) && !self.has_faults;
            (self.reads_once, self.has_faults) = (false, self.has_faults || had_faults);
            vouchers.note(
                &file,
                &mut self.last_values().memo,
                is_reliable.then_some(value),
            );
        }
        self.vouchers = Some(vouchers);
    }

    fn last_values(&mut self) -> &mut LastValues {
        self.files.last.get_or_insert_default()
    }

    /// A bit for each of v1's I/O policies that is known to list no device for this cgroup.
    pub(super) fn idle_policies(&mut self) -> Option<&mut u8> {
        let is_live = self.is_live(Subsystem::Io, Some(Version::V1));
        (self.vouchers.as_mut().filter(|_| is_live)).map(|it| it.idle_policies())
    }

    /// Ordinary files, unlike the kernel's, need not agree with their parents.
    fn is_live(&self, subsystem: Subsystem, version: Option<Version>) -> bool {
        (self.mount(subsystem)).is_some_and(|mount| self.mounts.is_cgroupfs(mount))
            && (version.is_none() || self.mounts.version(subsystem) == version)
    }

    /// Keeps one file open during `read`, even past the budget.
    pub(super) fn rereading<T, R>(
        &mut self,
        source: Source<T>,
        read: impl FnOnce(&mut Self) -> R,
    ) -> R {
        self.reread = source.slot.map(|slot| (slot, None));
        let result = read(self);
        self.reread = None;
        result
    }

    /// Stops holding a v1 file that is no longer read.
    pub(super) fn close<T>(&mut self, source: Source<T>) {
        if self.mounts.version(source.subsystem) == Some(Version::V1) {
            let is_it = |file: &mut HeldFile| Some(file.slot) == source.slot;
            self.budget.held -= self.files.held.extract_if(.., is_it).count();
        }
    }

    /// For looking at what files there are.
    pub(super) fn with_dir<R>(
        &mut self,
        subsystem: Subsystem,
        look: impl FnOnce(&Dir) -> cgstat::Result<R>,
    ) -> Field<R> {
        Field::from(self.mount(subsystem)).and_then(|mount| {
            let result = self.open_dir(mount).map(look);
            result.and_then(|result| {
                result.map_or_else(|error| self.note_failure(mount, 0, error), Field::Present)
            })
        })
    }

    pub fn finish(mut self) -> Result<Outcome, Failure> {
        for mount in 0..self.mounts.count() {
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
    ) -> Field<R> {
        let bit = source.slot.map_or(0, |slot| 1 << slot);
        let Some(mount) = self
            .mount(source.subsystem)
            .filter(|_| self.files.missing & bit == 0)
        else {
            return Field::Absent;
        };
        if let Some(fd) = self.take_held(source, mount) {
            let mut held = Held::from_fd(fd, source.file);
            match read(&mut held) {
                // Its controller may have been switched off and on, so the name is tried again.
                Err(error) if error.is_absent() => {}
                result => return self.settle(source, mount, held, result),
            }
        }
        let opened = self.open_dir(mount).map(|dir| dir.hold(source.file));
        opened.and_then(|opened| match opened {
            Ok(mut held) => {
                let result = read(&mut held);
                self.settle(source, mount, held, result)
            }
            Err(error) => self.note_failure(mount, bit, error),
        })
    }

    /// Keeps a file that was just read if the budget allows, and accounts for its result.
    fn settle<T, R>(
        &mut self,
        source: Source<T>,
        mount: usize,
        held: Held<T>,
        result: cgstat::Result<R>,
    ) -> Field<R> {
        match (result, source.slot) {
            (Ok(value), _) if self.reads_once => Field::Present(value),
            (Ok(value), Some(slot)) if self.budget.held < self.budget.limit => {
                self.budget.held += 1;
                self.files.held.push(HeldFile {
                    slot,
                    mount: mount as u8,
                    fd: held.into(),
                });
                Field::Present(value)
            }
            (Ok(value), slot) => {
                if let Some((_, fd)) = self.reread.as_mut().filter(|it| Some(it.0) == slot) {
                    *fd = Some(held.into());
                }
                self.budget.is_short |= slot.is_some();
                Field::Present(value)
            }
            (Err(error), slot) => self.note_failure(mount, slot.map_or(0, |slot| 1 << slot), error),
        }
    }

    fn take_held<T>(&mut self, source: Source<T>, mount: usize) -> Option<OwnedFd> {
        if let Some((slot, fd @ Some(_))) = &mut self.reread
            && Some(*slot) == source.slot
        {
            return fd.take();
        }
        let index = self
            .files
            .held
            .iter()
            .position(|file| Some(file.slot) == source.slot)?;
        let fd = self.files.held.swap_remove(index).fd;
        self.budget.held -= 1;
        if self.mounts.is_cgroupfs(mount) {
            return Some(fd);
        }
        // An ordinary file can still be read after it has been removed or replaced.
        let named = fstatat(
            self.open_dir(mount).value()?,
            source.file.name(),
            AtFlags::empty(),
        )
        .ok()?;
        fstat(&fd)
            .is_ok_and(|held| (held.st_dev, held.st_ino) == (named.st_dev, named.st_ino))
            .then_some(fd)
    }

    fn open_dir(&mut self, mount: usize) -> Field<&Dir> {
        let is_unreadable = |it: &Self| it.exhaustion.is_some() || it.unreadable & 1 << mount != 0;
        let is_open = self.open.as_ref().is_some_and(|(open, _)| *open == mount);
        if !is_open && !self.is_gone && !is_unreadable(self) {
            self.open = None;
            match self.find_dir(mount) {
                Ok(dir) => self.open = dir.map(|dir| (mount, dir)),
                Err(error) => {
                    self.unreadable |= 1 << mount;
                    self.report(error);
                }
            }
        }
        match &self.open {
            _ if is_unreadable(self) => Field::Faulty,
            Some((open, dir)) if *open == mount => Field::Present(dir),
            _ => Field::Absent,
        }
    }

    fn find_dir(&mut self, mount: usize) -> cgstat::Result<Option<Dir>> {
        let inode = &mut self.files.dirs[mount].inode;
        let dir = match self.roots.get(mount) {
            Some(root) => root.open(self.path, *inode)?,
            None => {
                let opened = self.mounts.open(mount, self.path)?;
                if *inode == UNLISTED {
                    *inode = opened.as_ref().map_or(0, |(_, inode)| *inode);
                }
                opened
                    .filter(|(_, found)| found == inode)
                    .map(|(dir, _)| dir)
            }
        };
        // A directory that was never there is not one that has gone.
        self.is_gone = dir.is_none() && *inode != 0;
        Ok(dir)
    }

    fn note_failure<R>(&mut self, mount: usize, slot_bit: u64, error: cgstat::Error) -> Field<R> {
        if error.is_absent() {
            self.files.missing |= slot_bit;
            self.may_be_removed |= 1 << mount;
            Field::Absent
        } else {
            self.report(error);
            Field::Faulty
        }
    }

    fn report(&mut self, error: cgstat::Error) {
        self.has_faults = true;
        if is_exhaustion(&error) {
            self.exhaustion = Some(error);
        } else {
            report(self.errors, self.path, &error);
        }
    }
}

pub(super) fn report(errors: &Errors, path: &[u8], error: &cgstat::Error) {
    errors.report(
        error.into(),
        format_args!("cgroup {}: {error}", path.escape_ascii()),
    );
}
