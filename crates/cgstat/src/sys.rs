//! System calls, with paths and buffers on the stack.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::libc;
use nix::sys::stat::{Mode, fstatat};

use crate::{Error, ErrorKind, Result};

/// `O_NONBLOCK` keeps a FIFO in a tree of ordinary files from blocking the open.
pub(crate) const FILE: OFlag = OFlag::O_RDONLY
    .union(OFlag::O_CLOEXEC)
    .union(OFlag::O_NONBLOCK)
    .union(OFlag::O_NOCTTY);

/// `O_PATH` is the cheapest open, and enough to open things below the directory.
pub(crate) const DIRECTORY: OFlag = OFlag::O_PATH
    .union(OFlag::O_DIRECTORY)
    .union(OFlag::O_CLOEXEC);

const PATH_MAX: usize = libc::PATH_MAX as usize;
const SHORT_PATH: usize = 256;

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

/// Opens a path of any length. nix would copy one of 1,024 bytes or more to the heap.
#[inline]
pub(crate) fn open(dir: BorrowedFd<'_>, path: &[u8], flags: OFlag) -> Result<OwnedFd> {
    let opened = if path.len() < SHORT_PATH {
        open_through::<SHORT_PATH>(dir, path, flags)
    } else {
        open_in_steps(dir, path, flags)
    };
    opened.map_err(|errno| {
        if path.contains(&0) {
            Error::new(ErrorKind::InvalidPath, path, "the path holds a NUL byte")
        } else {
            Error::os(errno, path)
        }
    })
}

#[inline]
fn open_through<const N: usize>(
    dir: BorrowedFd<'_>,
    path: &[u8],
    flags: OFlag,
) -> nix::Result<OwnedFd> {
    let mut buffer = [0; N];
    let terminated = buffer.get_mut(..=path.len()).ok_or(Errno::ENAMETOOLONG)?;
    terminated[..path.len()].copy_from_slice(path);
    let path = CStr::from_bytes_with_nul(terminated).map_err(|_| Errno::EINVAL)?;
    retry(|| openat(dir, path, flags, Mode::empty()))
}

#[inline(never)]
fn open_in_steps(dir: BorrowedFd<'_>, mut path: &[u8], flags: OFlag) -> nix::Result<OwnedFd> {
    let mut reached: Option<OwnedFd> = None;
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

/// Drops leading slashes, which would make `openat` ignore its directory.
pub(crate) fn relative(path: &[u8]) -> &[u8] {
    let start = path.iter().position(|&byte| byte != b'/');
    start.map_or(b".", |start| &path[start..])
}

pub(crate) struct DirEntry<'a> {
    pub name: &'a [u8],
    pub inode: u64,
    pub is_dir: bool,
}

/// Visits every entry but `.` and `..`.
///
/// `readdir` takes its buffer from the heap and promises names of only 255 bytes, whereas a
/// cgroup's may have 4,095.
pub(crate) fn list(dir: BorrowedFd<'_>, mut visit: impl FnMut(DirEntry<'_>)) -> nix::Result<()> {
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
    let record = records.split_off(..usize::from(len))?;
    let name = CStr::from_bytes_until_nul(record.get(19..)?).ok()?;
    Some((inode, record[18], name))
}
