//! Reading files by path, and relative to an open directory.

use std::ffi::OsStr;
use std::path::Path;

use crate::error::optional;
use crate::file::Delivery;
use crate::parse::{self, Source};
use crate::{Error, ErrorKind, File, Held, Limit, Result, Row, Rows, Value, sys};

/// Reads a file that holds one unsigned integer, with one `open`, one `pread` and one `close`.
///
/// White space around the number is ignored. Anything else is an error, `max` and `-1` included:
/// [`read_limit`] reads those. On any system but Linux, both fail as
/// [`Unsupported`](ErrorKind::Unsupported).
///
/// ```
/// let pid_max = cgstat::read_uint("/proc/sys/kernel/pid_max")?;
/// assert!(pid_max > 300);
/// # Ok::<(), cgstat::Error>(())
/// ```
#[inline]
pub fn read_uint(path: impl AsRef<Path>) -> Result<u64> {
    read_path(path.as_ref())
}

/// Reads a file that holds one [`Limit`], with one `open`, one `pread` and one `close`.
///
/// ```
/// match cgstat::read_limit("/sys/fs/cgroup/memory.max") {
///     Ok(limit) => println!("the limit is {limit}"),
///     Err(error) if error.is_absent() => println!("this cgroup has no memory.max"),
///     Err(error) => return Err(error),
/// }
/// # Ok::<(), cgstat::Error>(())
/// ```
#[inline]
pub fn read_limit(path: impl AsRef<Path>) -> Result<Limit> {
    read_path(path.as_ref())
}

#[inline]
fn read_path<T: Value>(path: &Path) -> Result<T> {
    let path = sys::bytes(path);
    sys::require_linux(path)?;
    let fd = sys::open_file(path)?;
    parse::value(Source::borrowed(&fd), path, Delivery::Whole)
}

/// An open cgroup directory, or a directory of ordinary files laid out like one.
///
/// A `Dir` is one descriptor, with no buffer and no lock, so any number of threads can read through
/// it. It stays bound to the cgroup it was opened on: if that is removed and another is made under
/// the same name, reads fail as [absent](Error::is_absent). No method allocates.
///
/// # Other systems
///
/// On macOS and Windows a `Dir` reads ordinary files, such as a capture, by their paths. There it
/// allocates, has no descriptor to lend, and takes a directory that was renamed for removed. A child
/// that cannot be examined is listed with the ID 0. On Windows, [`child`](Self::child) takes `\` for
/// `/` and refuses a `:`.
#[derive(Debug)]
pub struct Dir {
    pub(crate) fd: sys::Fd,
}

impl Dir {
    /// Opens the directory at `path`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        sys::open_dir(path.as_ref()).map(|fd| Self { fd })
    }

    /// Opens a directory any number of levels below this one.
    ///
    /// `path` may be longer than `PATH_MAX`. A leading `/` is ignored, so `/` and the empty path
    /// name this directory. A `..` component is an [`InvalidPath`](ErrorKind::InvalidPath) error.
    pub fn child(&self, path: impl AsRef<Path>) -> Result<Self> {
        let has_parent = sys::names(path.as_ref()).any(|name| name == "..");
        let path = sys::bytes(path.as_ref());
        if has_parent {
            let cause = "a cgroup's path may not hold `..`";
            return Err(Error::new(ErrorKind::InvalidPath, path, cause));
        }
        sys::open_dir_in(&self.fd, sys::relative(path)).map(|fd| Self { fd })
    }

    /// The same directory through a descriptor of its own, even if the cgroup has been removed.
    pub fn try_clone(&self) -> Result<Self> {
        let fd = sys::duplicate(&self.fd).map_err(|errno| Error::os(errno, b"."))?;
        Ok(Self { fd })
    }

    /// The inode number, which on a 64-bit v2 host is the cgroup ID that BPF programs see.
    ///
    /// A cgroup that is removed and made again gets a new one.
    pub fn id(&self) -> Result<u64> {
        sys::inode(&self.fd).map_err(|errno| Error::os(errno, b"."))
    }

    /// Reads a file whole.
    #[inline]
    pub fn read<T: Value>(&self, file: File<T>) -> Result<T> {
        let source = Source::Owned(self.open_file(file.name.as_bytes())?);
        parse::value(source, file.name.as_bytes(), file.delivery)
    }

    /// Reads a file whole, or gives `None` if it is [absent](Error::is_absent).
    #[inline]
    pub fn read_opt<T: Value>(&self, file: File<T>) -> Result<Option<T>> {
        optional(self.read(file))
    }

    /// Reads a list of any length, one row at a time.
    ///
    /// A file that cannot be opened or read fails here, before the first row.
    #[inline]
    pub fn rows<T: Row>(&self, file: File<T>) -> Result<Rows<'static, T>> {
        Rows::start(Source::Owned(self.open_file(file.name.as_bytes())?), file)
    }

    /// Reads a file into `buffer` unparsed, and returns the part that it filled.
    ///
    /// A file that does not fit is an [`Overflow`](ErrorKind::Overflow) error, never cut short.
    pub fn read_bytes<'b, T>(&self, file: File<T>, buffer: &'b mut [u8]) -> Result<&'b [u8]> {
        parse::bytes(
            Source::Owned(self.open_file(file.name.as_bytes())?),
            &file,
            buffer,
        )
    }

    /// Opens a file and keeps it open, which makes reading it again several times cheaper.
    pub fn hold<T>(&self, file: File<T>) -> Result<Held<T>> {
        let mut fd = self.open_file(file.name.as_bytes())?;
        if file.delivery == Delivery::Cached {
            fd = self.child("")?.fd;
        }
        Ok(Held { fd, file })
    }

    /// Calls `visit` with the name and [`id`](Self::id) of each child cgroup, in no set order.
    ///
    /// Symbolic links are left out. A name may be 4,095 bytes long and need not be UTF-8.
    pub fn for_each_child(&self, mut visit: impl FnMut(&OsStr, u64)) -> Result<()> {
        self.for_each_entry(|entry| {
            if entry.is_dir {
                visit(sys::path(entry.name).as_os_str(), entry.inode);
            }
        })
    }

    pub(crate) fn for_each_entry(&self, visit: impl FnMut(sys::DirEntry<'_>)) -> Result<()> {
        sys::list(&self.fd, visit).map_err(|errno| Error::os(errno, b"."))
    }

    #[inline]
    pub(crate) fn open_file(&self, name: &[u8]) -> Result<sys::Fd> {
        sys::open_file_in(&self.fd, name)
    }
}
