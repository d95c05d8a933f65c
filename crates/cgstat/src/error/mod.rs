//! An error that says where and why, and owns no heap memory.

mod texts;

pub(crate) use texts::write_escaped;

use std::path::Path;
use std::{fmt, io};

use texts::Texts;

use crate::sys;

/// The result of reading a cgroup.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no such file, cgroup or mount (`ENOENT`). A directory where a file was expected
    /// (`EISDIR`) and the reverse (`ENOTDIR`) count too: a child cgroup may have any name.
    NotFound,
    /// The cgroup was removed after it was opened, or a controller was turned off after its file was
    /// opened (`ENODEV`).
    Removed,
    /// The file exists but has nothing to report here (`EOPNOTSUPP`), like `cgroup.procs` of a
    /// threaded cgroup. Or the system is not Linux, and so has no cgroups of its own.
    Unsupported,
    /// The caller may not read the file (`EACCES`, `EPERM`), or may not write to one that waiting
    /// needs.
    PermissionDenied,
    /// The file is blank where a value was expected.
    Empty,
    /// The contents do not have the file's format.
    Malformed,
    /// A number, a name or the file itself is too large for what must hold it.
    Overflow,
    /// The path holds a NUL byte, or leads outside the visible cgroup tree.
    InvalidPath,
    /// Any other failure of a system call; see [`Error::raw_os_error`].
    Io,
    /// An argument is out of range, like the window of a pressure trigger.
    InvalidInput,
}

/// A failure to read a cgroup. Making, cloning and displaying one never allocates.
///
/// ```
/// let stat = cgstat::v2::MEMORY_STAT.parse(b"file 8\nanon 12x\n")?;
/// assert_eq!(
///     stat.first_error().unwrap().to_string(),
///     r#"memory.stat:2: expected an integer, found "12x""#,
/// );
/// # Ok::<(), cgstat::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Error {
    kind: ErrorKind,
    /// The `errno` if positive, the line at fault if negative, and zero if there is neither.
    code: i32,
    cause: &'static str,
    texts: Texts,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, file: &[u8], cause: &'static str) -> Self {
        Self {
            kind,
            code: 0,
            cause,
            texts: Texts::new(file, b""),
        }
    }

    #[cold]
    pub(crate) fn os(errno: sys::Errno, file: &[u8]) -> Self {
        let (kind, code, cause) = sys::describe(errno);
        Self {
            code: code.unwrap_or(0).max(0),
            ..Self::new(kind, file, cause)
        }
    }

    /// A failure to open `path`, which may be the caller's fault.
    #[cold]
    pub(crate) fn opening(errno: sys::Errno, path: &[u8]) -> Self {
        if path.contains(&0) {
            return Self::new(ErrorKind::InvalidPath, path, "the path holds a NUL byte");
        }
        Self::os(errno, path)
    }

    #[cold]
    pub(crate) fn io(error: &io::Error, path: &Path) -> Self {
        Self::os(sys::errno(error), sys::bytes(path))
    }

    #[cold]
    pub(crate) fn at(self, line: u32, found: &[u8]) -> Self {
        Self {
            code: -i32::try_from(line).unwrap_or(i32::MAX),
            texts: self.texts.with_found(found),
            ..self
        }
    }

    /// Replaces what the `errno` says, where the caller knows the cause better.
    #[cfg(all(target_os = "linux", not(cgstat_portable)))]
    #[cold]
    pub(crate) fn explained(self, kind: ErrorKind, cause: &'static str) -> Self {
        Self {
            kind,
            cause,
            ..self
        }
    }

    /// The unheld views report a removed cgroup as [`NotFound`](ErrorKind::NotFound), like any file
    /// that cannot be opened, and callers match on that.
    #[cold]
    pub(crate) fn removed_as_not_found(mut self) -> Self {
        if self.kind == ErrorKind::Removed {
            self.kind = ErrorKind::NotFound;
        }
        self
    }

    /// Names the directory, which a bare descriptor cannot.
    #[cold]
    pub(crate) fn about(self, path: &Path) -> Self {
        Self {
            texts: Texts::new(sys::bytes(path), self.texts.found()),
            ..self
        }
    }

    /// Says which cgroup was being read, unless the error already does. It does not allocate.
    ///
    /// A [`Cgroup`](crate::Cgroup) names itself in its errors. A [`Dir`](crate::Dir) or a
    /// [`Held`](crate::Held) file does not know its path, so its caller can add it:
    ///
    /// ```
    /// use std::path::Path;
    ///
    /// let error = cgstat::v2::MEMORY_CURRENT.parse(b"12x\n").unwrap_err();
    /// let error = error.in_cgroup("/pod/app");
    /// assert_eq!(
    ///     error.to_string(),
    ///     r#"/pod/app/memory.current:1: expected an integer, found "12x""#,
    /// );
    /// assert_eq!(error.cgroup(), Some(Path::new("/pod/app")));
    /// assert_eq!(error.file(), Path::new("memory.current"));
    /// ```
    #[cold]
    #[must_use]
    pub fn in_cgroup(self, path: impl AsRef<Path>) -> Self {
        let path = sys::bytes(path.as_ref());
        if path.is_empty() || self.cgroup().is_some() {
            return self;
        }
        Self {
            texts: self.texts.with_cgroup(path),
            ..self
        }
    }

    /// The class of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The `errno` of the system call that failed, if one did.
    pub fn raw_os_error(&self) -> Option<i32> {
        (self.code > 0).then_some(self.code)
    }

    /// The failure of the system call as std reports it: with its `errno`, but without the file.
    ///
    /// `io::Error::from` keeps the message instead, because an `io::Error` cannot hold both. The
    /// `errno` is still inside it:
    ///
    /// ```
    /// use std::io;
    ///
    /// let error = cgstat::Dir::open("no/such/cgroup").unwrap_err();
    /// let errno = error.os_error().unwrap().raw_os_error();
    ///
    /// let converted = io::Error::from(error);
    /// assert!(converted.to_string().starts_with("no/such/cgroup: "));
    /// assert_eq!(converted.raw_os_error(), None);
    /// assert_eq!(converted.downcast::<cgstat::Error>()?.raw_os_error(), errno);
    /// # Ok::<(), io::Error>(())
    /// ```
    pub fn os_error(&self) -> Option<io::Error> {
        self.raw_os_error().map(io::Error::from_raw_os_error)
    }

    /// Whether the kernel simply has no such value: the kind is [`NotFound`](ErrorKind::NotFound),
    /// [`Removed`](ErrorKind::Removed) or [`Unsupported`](ErrorKind::Unsupported).
    pub fn is_absent(&self) -> bool {
        matches!(
            self.kind,
            ErrorKind::NotFound | ErrorKind::Removed | ErrorKind::Unsupported
        )
    }

    /// The name or path that was being read. Of a long path, only the end is kept.
    pub fn file(&self) -> &Path {
        sys::path(self.texts.file())
    }

    /// The cgroup that was being read, if the error came from a [`Cgroup`](crate::Cgroup) or
    /// through [`in_cgroup`](Self::in_cgroup).
    ///
    /// This is for people to read. An error has 94 bytes for the cgroup, the file and the bad word
    /// together, and `...` stands for what is left out of a longer path, as in
    /// `.../docker-4f1c09b2e7.../init.scope`.
    pub fn cgroup(&self) -> Option<&Path> {
        let cgroup = self.texts.cgroup();
        (!cgroup.is_empty()).then(|| sys::path(cgroup))
    }

    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<u32> {
        (self.code < 0).then_some(self.code.unsigned_abs())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.texts.write_place(f)?;
        let Some(line) = self.line() else {
            write!(f, ": {}", self.cause)?;
            return match self.raw_os_error() {
                Some(code) if self.kind == ErrorKind::Io && !sys::DESCRIBES_EVERY_ERRNO => {
                    write!(f, " (os error {code})")
                }
                _ => Ok(()),
            };
        };
        write!(f, ":{line}: {}, found ", self.cause)?;
        self.texts.write_found(f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({self})", self.kind)
    }
}

impl std::error::Error for Error {}

/// Keeps the message and the nearest kind. Unlike the rest of [`Error`], this allocates.
///
/// For the `errno`, see [`Error::os_error`].
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let of_errno = error.os_error().map(|error| error.kind());
        let kind = match (error.kind, of_errno) {
            (_, Some(kind @ (io::ErrorKind::IsADirectory | io::ErrorKind::NotADirectory))) => kind,
            // std has no kind for `ENODEV` or `ESRCH`.
            (ErrorKind::NotFound | ErrorKind::Removed, _) => io::ErrorKind::NotFound,
            (ErrorKind::Unsupported, _) => io::ErrorKind::Unsupported,
            (ErrorKind::PermissionDenied, _) => io::ErrorKind::PermissionDenied,
            (_, Some(kind)) => kind,
            (ErrorKind::InvalidPath | ErrorKind::InvalidInput, None) => io::ErrorKind::InvalidInput,
            (ErrorKind::Io, None) => io::ErrorKind::Other,
            (_, None) => io::ErrorKind::InvalidData,
        };
        io::Error::new(kind, error)
    }
}

/// Turns "the kernel has no such value" into `None`.
pub(crate) fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_absent() => Ok(None),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_has_its_io_kind_without_an_errno() {
        for (kind, expected) in [
            (ErrorKind::NotFound, io::ErrorKind::NotFound),
            (ErrorKind::Removed, io::ErrorKind::NotFound),
            (ErrorKind::Unsupported, io::ErrorKind::Unsupported),
            (ErrorKind::PermissionDenied, io::ErrorKind::PermissionDenied),
            (ErrorKind::Empty, io::ErrorKind::InvalidData),
            (ErrorKind::Malformed, io::ErrorKind::InvalidData),
            (ErrorKind::Overflow, io::ErrorKind::InvalidData),
            (ErrorKind::InvalidPath, io::ErrorKind::InvalidInput),
            (ErrorKind::Io, io::ErrorKind::Other),
        ] {
            let converted = io::Error::from(Error::new(kind, b"file", "cause"));
            assert_eq!(converted.kind(), expected, "{kind:?}");
        }
    }

    #[cfg(all(target_os = "linux", not(cgstat_portable)))]
    #[test]
    fn an_errno_that_std_does_not_class_still_has_an_io_kind() {
        for (errno, expected) in [
            (sys::Errno::ENODEV, io::ErrorKind::NotFound),
            (sys::Errno::ESRCH, io::ErrorKind::NotFound),
            (sys::Errno::EOPNOTSUPP, io::ErrorKind::Unsupported),
            (sys::Errno::ENOTDIR, io::ErrorKind::NotADirectory),
        ] {
            let converted = io::Error::from(Error::os(errno, b"file"));
            assert_eq!(converted.kind(), expected, "{errno}");
        }
    }
}
