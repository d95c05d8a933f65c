//! The iterator over a list.

use std::fmt;
use std::iter::FusedIterator;

use super::{Row, Scanner, Source};
use crate::{File, Result};

/// The rows of a list, read through a 4 KiB window that is part of this value.
///
/// A bad row is one `Err`, and the rows after it still come. A failed read is one `Err` with a
/// [`raw_os_error`](crate::Error::raw_os_error), and the last item.
#[must_use = "iterators are lazy"]
pub struct Rows<'a, T: Row> {
    scanner: Scanner<'a>,
    state: T::State,
}

impl<'a, T: Row> Rows<'a, T> {
    #[inline]
    pub(crate) fn new(source: Source<'a>, file: File<T>) -> Self {
        let mut rows = Self {
            scanner: Scanner::new(source, file.name.as_bytes(), file.delivery),
            state: T::State::default(),
        };
        rows.scanner.begin();
        rows
    }

    /// Fails if the first read does, which is where the kernel says `ENODEV` and `EOPNOTSUPP`.
    #[inline]
    pub(crate) fn start(source: Source<'a>, file: File<T>) -> Result<Self> {
        let mut rows = Self::new(source, file);
        rows.scanner.check()?;
        Ok(rows)
    }

    /// Lends the rows to `take`. Unlike [`Self::start`], this never has to move the window.
    #[inline]
    pub(crate) fn lend<U>(
        source: Source<'a>,
        file: &File<T>,
        take: impl FnOnce(&mut Self) -> Result<U>,
    ) -> Result<U> {
        let mut rows = Self {
            scanner: Scanner::new(source, file.name.as_bytes(), file.delivery),
            state: T::State::default(),
        };
        rows.scanner.begin();
        rows.scanner.check()?;
        take(&mut rows)
    }
}

impl<T: Row> Iterator for Rows<'_, T> {
    type Item = Result<T>;

    #[inline]
    fn next(&mut self) -> Option<Result<T>> {
        let row = T::scan(&mut self.scanner, &mut self.state);
        self.scanner.check().and(row).transpose()
    }
}

impl<T: Row> FusedIterator for Rows<'_, T> {}

impl<T: Row> fmt::Debug for Rows<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").finish_non_exhaustive()
    }
}
