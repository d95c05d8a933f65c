//! Files that stay open between reads.

use std::fmt;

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
    pub(crate) fd: sys::Fd,
    pub(crate) file: File<T>,
}

impl<T> Held<T> {
    /// Reads the file unparsed, as [`Dir::read_bytes`](crate::Dir::read_bytes) does.
    pub fn read_bytes<'b>(&mut self, buffer: &'b mut [u8]) -> Result<&'b [u8]> {
        parse::bytes(self.source()?, &self.file, buffer)
    }

    #[inline]
    fn source(&self) -> Result<Source<'_>> {
        if self.file.delivery == Delivery::Cached {
            // If `from_fd` was given the file itself, there is nothing to reopen it from.
            if let Some(fd) = sys::reopen(&self.fd, self.file.name.as_bytes())? {
                return Ok(Source::Owned(fd));
            }
        }
        Ok(Source::borrowed(&self.fd))
    }
}

impl<T: Value> Held<T> {
    /// Reads the file whole.
    #[inline]
    pub fn read(&mut self) -> Result<T> {
        let source = Source::borrowed(&self.fd);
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

impl<T> fmt::Debug for Held<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut held = f.debug_tuple("Held");
        held.field(&self.file).field(&self.fd).finish()
    }
}
