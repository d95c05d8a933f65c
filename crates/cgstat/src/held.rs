//! Files that stay open between reads.

use std::fmt;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;

use crate::file::Delivery;
use crate::parse::{self, Source};
use crate::{File, Result, Row, Rows, Value, sys};

/// A file kept open by [`Dir::hold`](crate::Dir::hold). Each read is fresh, and is one `pread` for
/// a statistics or limit file shorter than 4 KiB.
///
/// A held file pins about a page of kernel memory, but does not keep its cgroup alive. Once the
/// cgroup is removed or the controller is turned off, reads fail with
/// [`Removed`](crate::ErrorKind::Removed) for good: hold the file again.
///
/// The v1 process lists are the exception. The kernel never refreshes them for a descriptor that
/// keeps polling, so their `Held` keeps the directory and opens the file for each read.
///
/// # Threads
///
/// The kernel has one cursor for each open file, and two readers would splice two snapshots.
/// Reading therefore takes `&mut self`. Give each thread a file of its own:
///
/// ```
/// fn poll(mut first: cgstat::Held<u64>, mut second: cgstat::Held<u64>) {
///     std::thread::scope(|scope| {
///         scope.spawn(|| first.read());
///         scope.spawn(|| second.read());
///     });
/// }
/// ```
///
/// Reading one from two threads at once does not compile:
///
/// ```compile_fail,E0499
/// fn poll(mut first: cgstat::Held<u64>, mut second: cgstat::Held<u64>) {
///     std::thread::scope(|scope| {
///         scope.spawn(|| first.read());
///         scope.spawn(|| first.read());
///     });
/// }
/// ```
pub struct Held<T> {
    fd: OwnedFd,
    file: File<T>,
}

impl<T> Held<T> {
    /// Rebuilds a held file from its descriptor, without a system call.
    ///
    /// With `OwnedFd::from(held)`, this lets a caller that holds thousands of files store four
    /// bytes for each.
    #[inline]
    pub fn from_fd(fd: OwnedFd, file: File<T>) -> Self {
        Self { fd, file }
    }

    /// Reads the file unparsed, as [`Dir::read_bytes`](crate::Dir::read_bytes) does.
    pub fn read_bytes<'b>(&mut self, buffer: &'b mut [u8]) -> Result<&'b [u8]> {
        parse::bytes(self.source()?, &self.file, buffer)
    }

    #[inline]
    fn source(&self) -> Result<Source<'_>> {
        if self.file.delivery == Delivery::Cached {
            match sys::open(self.as_fd(), self.file.name.as_bytes(), sys::FILE) {
                // `from_fd` was given the file itself, so there is nothing to reopen it from.
                Err(error) if error.raw_os_error() == Some(Errno::ENOTDIR as i32) => {}
                reopened => return reopened.map(Source::Owned),
            }
        }
        Ok(Source::Borrowed(self.as_fd()))
    }
}

impl<T: Value> Held<T> {
    /// Reads the file whole.
    #[inline]
    pub fn read(&mut self) -> Result<T> {
        let source = Source::Borrowed(self.as_fd());
        parse::value(source, self.file.name.as_bytes(), self.file.delivery)
    }
}

impl<T: Row> Held<T> {
    /// Reads the list from its start, as [`Dir::rows`](crate::Dir::rows) does.
    #[inline]
    pub fn rows(&mut self) -> Result<Rows<'_, T>> {
        Rows::start(self.source()?, self.file)
    }
}

impl<T> AsFd for Held<T> {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl<T> From<Held<T>> for OwnedFd {
    #[inline]
    fn from(held: Held<T>) -> Self {
        held.fd
    }
}

impl<T> fmt::Debug for Held<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut held = f.debug_tuple("Held");
        held.field(&self.file).field(&self.fd).finish()
    }
}
