//! Makes ordinary files behave as cgroupfs does towards a reader that holds them open.
//!
//! Such a reader must see each change, so files are rewritten in place. But an ordinary filesystem
//! lets a read overlap a write, and lets a deleted file be read on. So with the `fake` feature,
//! the crate's reads pass through [`pread`], which takes turns with the writes here and knows the
//! mark of a removed file.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{PoisonError, RwLock};

use crate::sys;

/// The whole of a removed file. Any other ends in a newline, or is empty.
const REMOVED: &[u8] = b"\xff";

/// Spares the lock to a program that has the feature on and makes no fake. Whatever hands a fake
/// to another thread also makes this visible there.
static HAS_FAKES: AtomicBool = AtomicBool::new(false);
static TURN: RwLock<()> = RwLock::new(());

/// Reads while no fake file is being written, and fails as cgroupfs does if the file was removed.
#[inline]
pub(crate) fn pread(
    fd: sys::BorrowedFd<'_>,
    buffer: &mut [u8],
    offset: usize,
) -> Result<usize, sys::Errno> {
    if !HAS_FAKES.load(Ordering::Relaxed) {
        return sys::pread(fd, buffer, offset);
    }
    let _turn = TURN.read().unwrap_or_else(PoisonError::into_inner);
    match sys::pread(fd, buffer, offset)? {
        len if offset == 0 && buffer.get(..len) == Some(REMOVED) => Err(sys::REMOVED),
        len => Ok(len),
    }
}

/// Writes a file, which is made if it is not there.
pub(super) fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    replace(path, contents, OpenOptions::new().write(true).create(true))
}

/// Writes a file only if it is there.
pub(super) fn rewrite(path: &Path, contents: &[u8]) -> io::Result<()> {
    match replace(path, contents, OpenOptions::new().write(true)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        written => written,
    }
}

fn replace(path: &Path, contents: &[u8], options: &OpenOptions) -> io::Result<()> {
    HAS_FAKES.store(true, Ordering::Relaxed);
    let _turn = TURN.write().unwrap_or_else(PoisonError::into_inner);
    let mut file = options.open(path)?;
    file.write_all(contents)?;
    file.set_len(contents.len() as u64)
}

pub(super) fn remove_file(path: &Path) -> io::Result<()> {
    rewrite(path, REMOVED)?;
    fs::remove_file(path)
}

/// Removes a directory that has no directories in it. `aside` is an unused path outside the tree.
pub(super) fn remove_directory(path: &Path, aside: &Path) -> io::Result<()> {
    let files = path.read_dir()?.map(|entry| Ok(entry?.path()));
    let files = files.collect::<io::Result<Vec<_>>>()?;
    {
        // In one turn, so that no reader finds a cgroup that is half removed.
        let _turn = TURN.write().unwrap_or_else(PoisonError::into_inner);
        for file in &files {
            fs::write(file, REMOVED)?;
        }
    }
    // Windows cannot move a directory while a file in it is open.
    if cfg!(windows) {
        return fs::remove_dir_all(path);
    }
    // A cgroup that stayed in place while its files went would look as if it had no limits.
    fs::rename(path, aside)?;
    fs::remove_dir_all(aside)
}
