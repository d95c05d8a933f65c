//! Ordinary files through std, for captures and fakes on machines that have no cgroups.
//!
//! std cannot open a file relative to a directory, so an open directory is a path, and an
//! [`Identity`] that is checked at each use.

mod identity;

use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use identity::Identity;

use super::{DirEntry, bytes, names, path};
use crate::{Dir, Error, ErrorKind, Result};

/// An open file or directory.
#[derive(Debug)]
pub enum Fd {
    File(fs::File),
    Dir(PathBuf, Identity),
}

pub(crate) type BorrowedFd<'a> = &'a Fd;

/// An [`io::Error`] that owns no heap memory.
#[derive(Clone, Copy)]
pub(crate) struct Errno {
    kind: io::ErrorKind,
    code: Option<i32>,
}

pub(crate) const TOO_LARGE: Errno = Errno {
    kind: io::ErrorKind::FileTooLarge,
    code: None,
};

/// std has no kind for `ENODEV`. This is its kind for an open file that has gone.
#[cfg(feature = "fake")]
pub(crate) const REMOVED: Errno = Errno {
    kind: io::ErrorKind::StaleNetworkFileHandle,
    code: None,
};

pub(crate) fn errno(error: &io::Error) -> Errno {
    Errno {
        kind: error.kind(),
        code: error.raw_os_error(),
    }
}

/// Only the common failures have words here, so the message of any other needs the system's code.
pub(crate) const DESCRIBES_EVERY_ERRNO: bool = false;

/// The kind, the system's code if there is one, and the words that Linux would use.
pub(crate) fn describe(errno: Errno) -> (ErrorKind, Option<i32>, &'static str) {
    const ERROR_INVALID_NAME: i32 = 123;

    let (kind, cause) = match errno.kind {
        io::ErrorKind::NotFound => (ErrorKind::NotFound, "No such file or directory"),
        io::ErrorKind::IsADirectory => (ErrorKind::NotFound, "Is a directory"),
        io::ErrorKind::NotADirectory => (ErrorKind::NotFound, "Not a directory"),
        io::ErrorKind::StaleNetworkFileHandle => (ErrorKind::Removed, "No such device"),
        io::ErrorKind::PermissionDenied => (ErrorKind::PermissionDenied, "Permission denied"),
        io::ErrorKind::Unsupported => (ErrorKind::Unsupported, "Operation not supported"),
        io::ErrorKind::FileTooLarge => (ErrorKind::Overflow, "File too large"),
        io::ErrorKind::NotSeekable => (ErrorKind::Io, "Not an ordinary file"),
        io::ErrorKind::InvalidInput => (ErrorKind::Io, "Invalid argument"),
        _ if cfg!(windows) && errno.code == Some(ERROR_INVALID_NAME) => {
            (ErrorKind::InvalidPath, "Windows does not allow this name")
        }
        _ => (ErrorKind::Io, "The system could not read it"),
    };
    (kind, errno.code, cause)
}

pub(crate) fn borrow(fd: &Fd) -> BorrowedFd<'_> {
    fd
}

/// This moves the file's cursor, which is safe because a held file is read through `&mut`.
pub(crate) fn pread(fd: &Fd, buffer: &mut [u8], offset: usize) -> Result<usize, Errno> {
    let read = match fd {
        Fd::File(file) => {
            let mut file: &fs::File = file;
            file.seek(SeekFrom::Start(offset as u64))
                .and_then(|_| file.read(buffer))
        }
        Fd::Dir(..) => Err(io::ErrorKind::IsADirectory.into()),
    };
    read.map_err(|error| errno(&error))
}

pub(crate) fn open_file(name: &[u8]) -> Result<Fd> {
    named(name, file_at(path(name)).map(Fd::File))
}

pub(crate) fn open_std(name: &Path) -> Result<fs::File> {
    named(bytes(name), file_at(name))
}

pub(crate) fn open_dir(name: &Path) -> Result<Fd> {
    named(bytes(name), dir_at(name))
}

pub(crate) fn open_file_in(dir: &Fd, name: &[u8]) -> Result<Fd> {
    open_in(dir, name, |path| file_at(path).map(Fd::File))
}

pub(crate) fn open_dir_in(dir: &Fd, name: &[u8]) -> Result<Fd> {
    open_in(dir, name, dir_at)
}

/// Opens `name` afresh if `fd` is its directory. `None` if `fd` is the file itself.
pub(crate) fn reopen(fd: &Fd, name: &[u8]) -> Result<Option<Fd>> {
    match fd {
        Fd::File(_) => Ok(None),
        Fd::Dir(..) => open_file_in(fd, name).map(Some),
    }
}

pub(crate) fn duplicate(fd: &Fd) -> Result<Fd, Errno> {
    match fd {
        Fd::File(file) => file
            .try_clone()
            .map(Fd::File)
            .map_err(|error| errno(&error)),
        Fd::Dir(path, identity) => Ok(Fd::Dir(path.clone(), identity.clone())),
    }
}

pub(crate) fn inode(dir: &Fd) -> Result<u64, Errno> {
    match dir {
        Fd::File(_) => Err(errno(&io::ErrorKind::NotADirectory.into())),
        Fd::Dir(_, identity) => Ok(identity.number()),
    }
}

/// std cannot count them without listing them.
pub(crate) fn subdirectories(_dir: &Fd) -> Option<usize> {
    None
}

/// Visits every entry but `.` and `..`.
pub(crate) fn list(dir: &Fd, mut visit: impl FnMut(DirEntry<'_>)) -> Result<(), Errno> {
    let entries = within(dir, |path| fs::read_dir(path));
    for entry in entries.map_err(|error| errno(&error))? {
        let entry = entry.map_err(|error| errno(&error))?;
        let is_dir = entry.file_type().is_ok_and(|kind| kind.is_dir());
        // A child that cannot be examined must not hide the rest. Opening it tells why.
        let inode = is_dir.then(|| identity::number_at(&entry.path()).ok());
        visit(DirEntry {
            name: bytes(&entry.file_name()),
            inode: inode.flatten().unwrap_or(0),
            is_dir,
        });
    }
    Ok(())
}

/// Opens something by the path of `dir`, and fails if `dir` has been removed or replaced.
fn within<T>(dir: &Fd, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let Fd::Dir(path, identity) = dir else {
        return Err(io::ErrorKind::NotADirectory.into());
    };
    // Checking first would miss a replacement between the check and the open.
    let opened = open(path)?;
    if identity::number_at(path)? != identity.number() {
        return Err(io::ErrorKind::NotFound.into());
    }
    Ok(opened)
}

fn open_in(dir: &Fd, below: &[u8], open: fn(&Path) -> io::Result<Fd>) -> Result<Fd> {
    // Windows would take `C:` as another drive, and `name:x` as a hidden stream of `name`.
    if cfg!(windows) && below.contains(&b':') {
        let cause = "on Windows a cgroup's path may not hold `:`";
        return Err(Error::new(ErrorKind::InvalidPath, below, cause));
    }
    let opened = within(dir, |top| {
        let mut whole = top.to_owned();
        whole.extend(names(path(below)));
        open(&whole)
    });
    named(below, opened)
}

fn file_at(path: &Path) -> io::Result<fs::File> {
    // Opening a FIFO would block, and Windows reports a directory as a lack of permission.
    match fs::metadata(path)? {
        found if found.is_file() => fs::File::open(path),
        found if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        _ => Err(io::ErrorKind::NotSeekable.into()),
    }
}

fn dir_at(path: &Path) -> io::Result<Fd> {
    // Like a descriptor, the real path outlasts a change of working directory or of a link.
    let path = path.canonicalize()?;
    if !fs::metadata(&path)?.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    let identity = Identity::of(&path)?;
    Ok(Fd::Dir(path, identity))
}

fn named<T>(name: &[u8], result: io::Result<T>) -> Result<T> {
    result.map_err(|error| Error::opening(errno(&error), name))
}

pub(crate) fn require_linux(what: &[u8]) -> Result<()> {
    Err(unsupported(what))
}

fn unsupported(what: &[u8]) -> Error {
    Error::new(ErrorKind::Unsupported, what, "only Linux has cgroups")
}

pub(crate) fn is_scarce(_dir: &Dir) -> bool {
    false
}

/// The unit of a captured `cpuacct.stat`. Linux has 100 on every architecture but Alpha.
pub(crate) fn ticks_per_second() -> Option<u32> {
    Some(100)
}

pub(crate) fn affinity(_pid: u32) -> Result<u32> {
    Err(unsupported(b"sched_getaffinity"))
}

pub(crate) fn memory() -> Result<(u64, u64)> {
    Err(unsupported(b"sysinfo"))
}

pub(crate) fn online_cpus() -> Result<u32> {
    Err(unsupported(b"sysconf"))
}

/// A capture does not say, and nearly all are of 64-bit kernels.
pub(crate) fn kernel_is_32_bit() -> bool {
    false
}
