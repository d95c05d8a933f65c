//! From bytes to values: the traits that formats implement, and the tools that they share.

pub(crate) mod keyed;
mod plain;
mod rows;
mod scalar;
mod scanner;
mod word;

use std::fmt::Debug;

pub(crate) use plain::Plain;
pub use rows::Rows;
pub(crate) use scalar::{single, words};
pub(crate) use scanner::{Scanner, Source};
pub(crate) use word::Word;

use crate::file::Delivery;
use crate::{Error, ErrorKind, File, Result};

/// A type that a file is read into whole, by [`Dir::read`](crate::Dir::read). Sealed.
pub trait Value: ParseValue + Clone + Debug + Send + Sync + 'static {
    /// Why the first bad line was skipped, if there was one. Always `None` for a one-line format.
    #[inline]
    fn first_error(&self) -> Option<&Error> {
        self.skipped()
    }
}

impl<T: ParseValue + Clone + Debug + Send + Sync + 'static> Value for T {}

/// One item of a list, read by [`Dir::rows`](crate::Dir::rows). Sealed.
pub trait Row: ParseRow + Clone + Debug + Send + Sync + 'static {}

impl<T: ParseRow + Clone + Debug + Send + Sync + 'static> Row for T {}

pub trait ParseValue: Sized {
    /// Whether the file is one short word, for [`Self::plain`] to try first.
    #[doc(hidden)]
    const SHORT: bool = false;

    /// The value of a word exactly as the kernel writes it, or `None` to leave it to `scan`.
    #[doc(hidden)]
    fn plain(_word: &[u8]) -> Option<Self> {
        None
    }

    #[doc(hidden)]
    fn scan(scanner: &mut Scanner<'_>) -> Result<Self>;

    #[doc(hidden)]
    fn skipped(&self) -> Option<&Error> {
        None
    }
}

pub trait ParseRow: Sized {
    /// What one row must know of those before it.
    #[doc(hidden)]
    type State: Default + Send + Sync;

    /// The next row. Every call, failed or not, must move the scanner on.
    #[doc(hidden)]
    fn scan(scanner: &mut Scanner<'_>, state: &mut Self::State) -> Result<Option<Self>>;
}

// Inlined, a number stays in a register instead of passing through a `Result` in memory.
#[inline(always)]
pub(crate) fn value<T: Value>(source: Source<'_>, name: &[u8], delivery: Delivery) -> Result<T> {
    // Setting up the scanner's window would cost a tenth of the system call.
    if T::SHORT {
        let mut buffer = [0; 32];
        let read = source.read_at(&mut buffer, 0);
        let len = read.map_err(|errno| Error::os(errno, name))?;
        if len < buffer.len() {
            let contents = &buffer[..len];
            if let Some(value) = T::plain(contents.strip_suffix(b"\n").unwrap_or(contents)) {
                return Ok(value);
            }
        }
    }
    scan_value(source, name, delivery)
}

#[inline(never)]
pub(crate) fn scan_value<T: Value>(
    source: Source<'_>,
    name: &[u8],
    delivery: Delivery,
) -> Result<T> {
    let mut scanner = Scanner::new(source, name, delivery);
    scanner.begin();
    let value = T::scan(&mut scanner);
    scanner.check()?;
    value
}

pub(crate) fn bytes<'b, T>(
    source: Source<'_>,
    file: &File<T>,
    buffer: &'b mut [u8],
) -> Result<&'b [u8]> {
    let name = file.name.as_bytes();
    let read_at = |target: &mut [u8], offset| {
        let read = source.read_at(target, offset);
        read.map_err(|errno| Error::os(errno, name))
    };
    let mut len = 0;
    while len < buffer.len() {
        let free = &mut buffer[len..];
        let count = read_at(free, len)?;
        len += count;
        if scanner::is_end(file.delivery, free, count) {
            return Ok(&buffer[..len]);
        }
    }
    match read_at(&mut [0], len)? {
        0 => Ok(buffer),
        _ => Err(Error::new(
            ErrorKind::Overflow,
            name,
            "the file is longer than the buffer",
        )),
    }
}
