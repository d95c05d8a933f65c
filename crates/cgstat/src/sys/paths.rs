//! Paths as bytes, and cgroup paths, which are written with `/` on every system.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

#[inline]
pub(crate) fn bytes<S: AsRef<OsStr> + ?Sized>(text: &S) -> &[u8] {
    text.as_ref().as_encoded_bytes()
}

#[cfg(unix)]
#[inline]
pub(crate) fn path(bytes: &[u8]) -> &Path {
    Path::new(<OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes))
}

/// Only Unix has paths of arbitrary bytes. Elsewhere, one that is not UTF-8 becomes `/\u{fffd}`,
/// because its valid part alone could name another cgroup.
#[cfg(not(unix))]
pub(crate) fn path(bytes: &[u8]) -> &Path {
    Path::new(std::str::from_utf8(bytes).unwrap_or("/\u{fffd}"))
}

/// Windows takes `\` as well as `/`. On Unix a `\` is part of a name, as in systemd's `\x2d`.
#[inline]
fn is_separator(byte: &u8) -> bool {
    std::path::is_separator(char::from(*byte))
}

/// The names in a cgroup's path, without `.`. A `..` is kept, for the caller to refuse.
#[inline]
pub(crate) fn names(cgroup: &Path) -> impl DoubleEndedIterator<Item = &OsStr> + Clone {
    let names = bytes(cgroup).split(is_separator);
    names
        .filter(|name| !matches!(name, [] | [b'.']))
        .map(|name| path(name).as_os_str())
}

/// The cgroup at `below` in `parent`. Unlike [`Path::join`], it never writes a `\`, and a `below`
/// that starts with `/` does not replace `parent`.
pub(crate) fn join(parent: &Path, below: &Path) -> PathBuf {
    let mut joined = parent.as_os_str().to_owned();
    for name in names(below) {
        if !matches!(bytes(&joined), [] | [.., b'/']) {
            joined.push("/");
        }
        joined.push(name);
    }
    joined.into()
}

/// Drops leading slashes, which would make `openat` ignore its directory.
pub(crate) fn relative(path: &[u8]) -> &[u8] {
    let start = path.iter().position(|&byte| byte != b'/');
    start.map_or(b".", |start| &path[start..])
}
