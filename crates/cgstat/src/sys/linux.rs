//! System calls, with paths and buffers on the stack.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
pub(crate) use std::os::fd::{BorrowedFd, OwnedFd as Fd};
use std::path::Path;

pub(crate) use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat};
use nix::libc;
use nix::sys::stat::{Mode, fstat, fstatat};

use super::{DirEntry, bytes, relative};
use crate::{Error, ErrorKind, Result};

/// `O_NONBLOCK` keeps a FIFO in a tree of ordinary files from blocking the open.
const FILE: OFlag = OFlag::O_RDONLY
    .union(OFlag::O_CLOEXEC)
    .union(OFlag::O_NONBLOCK)
    .union(OFlag::O_NOCTTY);

/// `O_PATH` is the cheapest open, and enough to open things below the directory.
const DIRECTORY: OFlag = OFlag::O_PATH
    .union(OFlag::O_DIRECTORY)
    .union(OFlag::O_CLOEXEC);

const PATH_MAX: usize = libc::PATH_MAX as usize;
const SHORT_PATH: usize = 256;

pub(crate) const TOO_LARGE: Errno = Errno::EFBIG;
#[cfg(feature = "fake")]
pub(crate) const REMOVED: Errno = Errno::ENODEV;

pub(crate) fn errno(error: &io::Error) -> Errno {
    error.raw_os_error().map_or(Errno::EINVAL, Errno::from_raw)
}

pub(crate) const DESCRIBES_EVERY_ERRNO: bool = true;

/// The kind, the number and the words for `errno`.
pub(crate) fn describe(errno: Errno) -> (ErrorKind, Option<i32>, &'static str) {
    let kind = match errno {
        Errno::ENOENT | Errno::EISDIR | Errno::ENOTDIR | Errno::ESRCH => ErrorKind::NotFound,
        Errno::ENODEV => ErrorKind::Removed,
        Errno::EOPNOTSUPP => ErrorKind::Unsupported,
        Errno::EACCES | Errno::EPERM => ErrorKind::PermissionDenied,
        Errno::EFBIG => ErrorKind::Overflow,
        _ => ErrorKind::Io,
    };
    (kind, Some(errno as i32), errno.desc())
}

#[inline]
pub(crate) fn borrow(fd: &Fd) -> BorrowedFd<'_> {
    fd.as_fd()
}

#[inline]
fn retry<T>(mut call: impl FnMut() -> nix::Result<T>) -> nix::Result<T> {
    loop {
        match call() {
            Err(Errno::EINTR) => {}
            result => return result,
        }
    }
}

#[inline]
pub(crate) fn pread(fd: BorrowedFd<'_>, buffer: &mut [u8], offset: usize) -> nix::Result<usize> {
    let offset = offset.try_into().map_err(|_| Errno::EFBIG)?;
    retry(|| nix::sys::uio::pread(fd, buffer, offset))
}

#[inline]
pub(crate) fn open_file(path: &[u8]) -> Result<Fd> {
    open(AT_FDCWD, path, FILE)
}

pub(crate) fn open_std(path: &Path) -> Result<std::fs::File> {
    open_file(bytes(path)).map(Into::into)
}

#[inline]
pub(crate) fn open_dir(path: &Path) -> Result<Fd> {
    open(AT_FDCWD, bytes(path), DIRECTORY)
}

#[inline]
pub(crate) fn open_file_in(dir: &Fd, name: &[u8]) -> Result<Fd> {
    open(dir.as_fd(), name, FILE)
}

#[inline]
pub(crate) fn open_dir_in(dir: &Fd, path: &[u8]) -> Result<Fd> {
    open(dir.as_fd(), path, DIRECTORY)
}

/// Opens `name` afresh if `fd` is its directory. `None` if `fd` is the file itself.
#[inline]
pub(crate) fn reopen(fd: &Fd, name: &[u8]) -> Result<Option<Fd>> {
    match open_file_in(fd, name) {
        Err(error) if error.raw_os_error() == Some(Errno::ENOTDIR as i32) => Ok(None),
        reopened => reopened.map(Some),
    }
}

pub(crate) fn duplicate(fd: &Fd) -> nix::Result<Fd> {
    fd.try_clone().map_err(|error| errno(&error))
}

pub(crate) fn inode(fd: &Fd) -> nix::Result<u64> {
    #[allow(
        clippy::useless_conversion,
        reason = "ino_t is 32 bits on some targets"
    )]
    Ok(fstat(fd)?.st_ino.into())
}

/// How many directories are in `dir`, from its count of links: its name, its `.`, and the `..` of
/// each. cgroupfs keeps that count. `None` where the filesystem does not, such as btrfs, which says 1.
pub(crate) fn subdirectories(dir: &Fd) -> Option<usize> {
    usize::try_from(fstat(dir).ok()?.st_nlink)
        .ok()?
        .checked_sub(2)
}

/// Opens a path of any length. nix would copy one of 1,024 bytes or more to the heap.
#[inline]
fn open(dir: BorrowedFd<'_>, path: &[u8], flags: OFlag) -> Result<Fd> {
    let opened = if path.len() < SHORT_PATH {
        open_through::<SHORT_PATH>(dir, path, flags)
    } else {
        open_in_steps(dir, path, flags)
    };
    opened.map_err(|errno| Error::opening(errno, path))
}

#[inline]
fn open_through<const N: usize>(dir: BorrowedFd<'_>, path: &[u8], flags: OFlag) -> nix::Result<Fd> {
    let mut buffer = [0; N];
    let terminated = buffer.get_mut(..=path.len()).ok_or(Errno::ENAMETOOLONG)?;
    terminated[..path.len()].copy_from_slice(path);
    let path = CStr::from_bytes_with_nul(terminated).map_err(|_| Errno::EINVAL)?;
    retry(|| openat(dir, path, flags, Mode::empty()))
}

#[inline(never)]
fn open_in_steps(dir: BorrowedFd<'_>, mut path: &[u8], flags: OFlag) -> nix::Result<Fd> {
    let mut reached: Option<Fd> = None;
    loop {
        let from = reached.as_ref().map_or(dir, AsFd::as_fd);
        let Some(longest) = path.get(..PATH_MAX) else {
            return open_through::<PATH_MAX>(from, path, flags);
        };
        let slash = longest.iter().rposition(|&byte| byte == b'/');
        let (step, rest) = path.split_at(slash.ok_or(Errno::ENAMETOOLONG)?.max(1));
        reached = Some(open_through::<PATH_MAX>(from, step, DIRECTORY)?);
        path = relative(rest);
    }
}

/// Visits every entry but `.` and `..`.
///
/// `readdir` takes its buffer from the heap and promises names of only 255 bytes, whereas a
/// cgroup's may have 4,095.
pub(crate) fn list(dir: &Fd, mut visit: impl FnMut(DirEntry<'_>)) -> nix::Result<()> {
    // The position belongs to the open file, so threads that share `dir` each need their own.
    let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
    let listing = retry(|| openat(dir, c".", flags, Mode::empty()))?;
    let mut buffer = Records([0; 8192]);
    loop {
        let mut records = buffer.fill(listing.as_fd())?;
        if records.is_empty() {
            return Ok(());
        }
        while !records.is_empty() {
            let (inode, file_type, name) = take_record(&mut records).ok_or(Errno::EIO)?;
            if name == c"." || name == c".." {
                continue;
            }
            let is_dir = match file_type {
                libc::DT_UNKNOWN => fstatat(dir, name, AtFlags::AT_SYMLINK_NOFOLLOW)
                    .is_ok_and(|stat| stat.st_mode & libc::S_IFMT == libc::S_IFDIR),
                known => known == libc::DT_DIR,
            };
            let name = name.to_bytes();
            visit(DirEntry {
                name,
                inode,
                is_dir,
            });
        }
    }
}

#[repr(align(8))]
struct Records([u8; 8192]);

impl Records {
    #[expect(unsafe_code, reason = "nix does not wrap getdents64")]
    fn fill(&mut self, dir: BorrowedFd<'_>) -> nix::Result<&[u8]> {
        let (start, capacity) = (self.0.as_mut_ptr(), self.0.len());
        let len = retry(|| {
            // SAFETY: the kernel writes at most `capacity` bytes from `start`, and `self` is
            // borrowed mutably for the length of the call.
            let len =
                unsafe { libc::syscall(libc::SYS_getdents64, dir.as_raw_fd(), start, capacity) };
            Errno::result(len)
        })?;
        self.0.get(..len as usize).ok_or(Errno::EIO)
    }
}

/// Splits off one `linux_dirent64`: inode, offset, record length, type, name.
fn take_record<'a>(records: &mut &'a [u8]) -> Option<(u64, u8, &'a CStr)> {
    let inode = u64::from_ne_bytes(*records.first_chunk()?);
    let len = u16::from_ne_bytes(*records.get(16..)?.first_chunk()?);
    let (record, rest) = records.split_at_checked(len.into())?;
    *records = rest;
    let name = CStr::from_bytes_until_nul(record.get(19..)?).ok()?;
    Some((inode, record[18], name))
}
