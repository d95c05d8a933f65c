//! An error that says where and why, and owns no heap memory.

use std::ffi::OsStr;
use std::fmt::{self, Write};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;

/// The result of reading a cgroup.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no such file, cgroup or mount (`ENOENT`). A directory where a file was expected
    /// (`EISDIR`) and the reverse (`ENOTDIR`) count too: a child cgroup may have any name.
    NotFound,
    /// The cgroup was removed, or its controller turned off, after the file was opened (`ENODEV`).
    Removed,
    /// The file exists but has nothing to report here (`EOPNOTSUPP`), like `cgroup.procs` of a
    /// threaded cgroup.
    Unsupported,
    /// The caller may not read the file (`EACCES`, `EPERM`).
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
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    /// Zero unless a system call failed.
    errno: i32,
    /// Zero unless a line is at fault.
    line: u32,
    cause: &'static str,
    file: Excerpt<64>,
    found: Excerpt<24>,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, file: &[u8], cause: &'static str) -> Self {
        Self {
            kind,
            errno: 0,
            line: 0,
            cause,
            file: Excerpt::tail(file),
            found: Excerpt::head(b""),
        }
    }

    #[cold]
    pub(crate) fn os(errno: Errno, file: &[u8]) -> Self {
        let kind = match errno {
            Errno::ENOENT | Errno::EISDIR | Errno::ENOTDIR | Errno::ESRCH => ErrorKind::NotFound,
            Errno::ENODEV => ErrorKind::Removed,
            Errno::EOPNOTSUPP => ErrorKind::Unsupported,
            Errno::EACCES | Errno::EPERM => ErrorKind::PermissionDenied,
            Errno::EFBIG => ErrorKind::Overflow,
            _ => ErrorKind::Io,
        };
        Self {
            errno: errno as i32,
            ..Self::new(kind, file, errno.desc())
        }
    }

    #[cold]
    pub(crate) fn io(error: &io::Error, path: &Path) -> Self {
        let errno = error.raw_os_error().map_or(Errno::EINVAL, Errno::from_raw);
        Self::os(errno, path.as_os_str().as_bytes())
    }

    #[cold]
    pub(crate) fn at(self, line: u32, found: &[u8]) -> Self {
        Self {
            line,
            found: Excerpt::head(found),
            ..self
        }
    }

    /// Names the directory, which a bare descriptor cannot.
    #[cold]
    pub(crate) fn about(self, path: &Path) -> Self {
        Self {
            file: Excerpt::tail(path.as_os_str().as_bytes()),
            ..self
        }
    }

    /// The class of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The `errno` of the system call that failed, if one did.
    pub fn raw_os_error(&self) -> Option<i32> {
        (self.errno != 0).then_some(self.errno)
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
        Path::new(OsStr::from_bytes(self.file.bytes()))
    }

    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<u32> {
        (self.line != 0).then_some(self.line)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.file.ellipsis(), self.file)?;
        let Some(line) = self.line() else {
            return write!(f, ": {}", self.cause);
        };
        write!(f, ":{line}: {}, found ", self.cause)?;
        match self.found.bytes() {
            [] => f.write_str("nothing"),
            _ => write!(f, "\"{}{}\"", self.found, self.found.ellipsis()),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({self})", self.kind)
    }
}

impl std::error::Error for Error {}

/// Keeps the message and the nearest kind. Unlike the rest of [`Error`], this allocates.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match (error.raw_os_error(), error.kind) {
            (Some(errno), _) => io::Error::from_raw_os_error(errno).kind(),
            (None, ErrorKind::NotFound) => io::ErrorKind::NotFound,
            (None, ErrorKind::InvalidPath) => io::ErrorKind::InvalidInput,
            (None, _) => io::ErrorKind::InvalidData,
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

/// Up to `N` bytes of something longer.
#[derive(Clone, PartialEq, Eq)]
struct Excerpt<const N: usize> {
    bytes: [u8; N],
    len: u8,
    cut: bool,
}

impl<const N: usize> Excerpt<N> {
    fn head(whole: &[u8]) -> Self {
        let len = whole.len().min(N);
        let mut bytes = [0; N];
        bytes[..len].copy_from_slice(&whole[..len]);
        Self {
            bytes,
            len: len as u8,
            cut: whole.len() > N,
        }
    }

    fn tail(whole: &[u8]) -> Self {
        Self {
            cut: whole.len() > N,
            ..Self::head(&whole[whole.len().saturating_sub(N)..])
        }
    }

    fn bytes(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }

    fn ellipsis(&self) -> &'static str {
        if self.cut { "..." } else { "" }
    }
}

/// Escapes whatever could break a log line.
impl<const N: usize> fmt::Display for Excerpt<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.bytes().utf8_chunks() {
            for c in chunk.valid().chars() {
                if c.is_control() {
                    write!(f, "{}", c.escape_debug())?;
                } else {
                    f.write_char(c)?;
                }
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}
