//! The name and format of a cgroup file.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

use crate::parse::{self, Source};
use crate::text::Text;
use crate::{Entry, Result, Row, Rows, Value};

/// The name of a cgroup file, and the type `T` that it reads as.
///
/// The kernel's files are constants in [`v1`](crate::v1) and [`v2`](crate::v2). `T` is a [`Value`]
/// if the file is read whole, and a [`Row`] if it is a list.
pub struct File<T> {
    pub(crate) name: Text,
    pub(crate) delivery: Delivery,
    format: PhantomData<fn() -> T>,
}

/// How the kernel hands over a file's contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// As one record, so a short read is the end.
    Whole,
    /// About a page at a time, so only an empty read is the end.
    Paged,
    /// Paged, from a list that the kernel does not refresh while one descriptor keeps reading it.
    Cached,
}

impl<T> File<T> {
    pub(crate) const fn new(name: &str) -> Self {
        Self::named(name).unwrap().delivered(Delivery::Whole)
    }

    pub(crate) const fn delivered(self, delivery: Delivery) -> Self {
        Self { delivery, ..self }
    }

    /// A file that this crate has no constant for, in a format that it knows.
    ///
    /// Returns `None` if `name` is empty, holds `/` or NUL, or is longer than 63 bytes.
    ///
    /// ```
    /// use cgstat::{File, Limit};
    ///
    /// const FUTURE_MAX: File<Limit> = File::named("future.max").unwrap();
    /// assert_eq!(FUTURE_MAX.parse(b"max\n")?, Limit::Max);
    /// # Ok::<(), cgstat::Error>(())
    /// ```
    pub const fn named(name: &str) -> Option<Self> {
        let mut rest = name.as_bytes();
        while let [byte, tail @ ..] = rest {
            if matches!(byte, b'/' | 0) {
                return None;
            }
            rest = tail;
        }
        match Text::new(name) {
            Some(text) if !name.is_empty() => Some(Self {
                name: text,
                delivery: Delivery::Paged,
                format: PhantomData,
            }),
            _ => None,
        }
    }

    /// The file's name, such as `memory.max`.
    pub const fn name(&self) -> &str {
        self.name.as_str()
    }

    /// The same file as untyped [`Entry`] rows, to reach keys that have no accessor.
    pub const fn entries(self) -> File<Entry> {
        File {
            name: self.name,
            delivery: self.delivery,
            format: PhantomData,
        }
    }
}

impl<T: Value> File<T> {
    /// Parses contents that were obtained some other way.
    pub fn parse(self, contents: &[u8]) -> Result<T> {
        parse::value(Source::Bytes(contents), self.name.as_bytes(), self.delivery)
    }
}

impl<T: Row> File<T> {
    /// Parses a list that was obtained some other way.
    pub fn parse_rows(self, contents: &[u8]) -> Rows<'_, T> {
        Rows::new(Source::Bytes(contents), self)
    }
}

impl<T> Clone for File<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for File<T> {}

/// Files are equal if their names are.
impl<T> PartialEq for File<T> {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl<T> Eq for File<T> {}

impl<T> Hash for File<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl<T> fmt::Debug for File<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("File").field(&self.name).finish()
    }
}

/// Declares a constant for each file, and names the file in its documentation.
macro_rules! files {
    ($($(#[$doc:meta])+ $constant:ident: $format:ty = $name:literal $(, $delivery:ident)?;)+) => {$(
        #[doc = concat!("`", $name, "`:")]
        $(#[$doc])+
        #[doc(alias = $name)]
        pub const $constant: $crate::File<$format> =
            $crate::File::new($name)$(.delivered($crate::file::Delivery::$delivery))?;
    )+};
}
pub(crate) use files;
