//! Reading `/proc/PID/cgroup` for a process that may be exiting.
//!
//! From the moment that a thread starts to exit, the kernel lists it at `/` in every v1 tree. The
//! file of a process is that of its first thread, so a zombie would get the whole host's figures,
//! and so would a live process whose first thread has returned.

use std::path::Path;

use super::mountinfo::{lines, read_file};
use crate::error::optional;
use crate::{Error, ErrorKind, Result, sys};

/// `PF_EXITING`, among the flags in `/proc/PID/stat`.
const EXITING: u64 = 4;

/// The `cgroup` file of the process at `dir`, or else of one of its threads that is alive.
pub(super) fn cgroup_file(dir: &Path) -> Result<Vec<u8>> {
    if let Some(contents) = unless_exiting(dir)? {
        return Ok(contents);
    }
    for thread in dir.join("task").read_dir().into_iter().flatten().flatten() {
        if let Some(contents) = optional(unless_exiting(&thread.path()))?.flatten() {
            return Ok(contents);
        }
    }
    let cause = "the process has exited, and v1 no longer tells its cgroup";
    Err(Error::new(ErrorKind::NotFound, sys::bytes(dir), cause))
}

fn unless_exiting(dir: &Path) -> Result<Option<Vec<u8>>> {
    let file = dir.join("cgroup");
    let contents = read_file(&file)?;
    let v1 = || entries(&contents).filter(|entry| !entry.is_v2);
    if v1().next().is_none() || v1().any(|entry| entry.path != b"/") {
        return Ok(Some(contents));
    }
    // The flag is never cleared, so if it is not set now, it was not set during the read above.
    match optional(read_file(&dir.join("stat")))? {
        Some(stat) => Ok((!is_exiting(&stat)).then_some(contents)),
        // Either this is a copy of procfs without that file, or the process is gone and this fails.
        None => read_file(&file).map(Some),
    }
}

/// The flags are the seventh field after the name, which may itself hold spaces and parentheses.
fn is_exiting(stat: &[u8]) -> bool {
    let stat = String::from_utf8_lossy(stat);
    let fields = stat.rsplit_once(')').map_or("", |(_, fields)| fields);
    let flags = fields.split_ascii_whitespace().nth(6);
    flags
        .and_then(|flags| flags.parse().ok())
        .is_some_and(|flags: u64| flags & EXITING != 0)
}

/// A line of `/proc/PID/cgroup`: `ID:CONTROLLERS:PATH`.
pub(super) struct Entry<'a> {
    pub(super) is_v2: bool,
    pub(super) controllers: &'a [u8],
    pub(super) path: &'a [u8],
}

pub(super) fn entries(contents: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    lines(contents).filter_map(|line| {
        let mut fields = line.splitn(3, |&byte| byte == b':');
        let (id, controllers, path) = (fields.next()?, fields.next()?, fields.next()?);
        path.starts_with(b"/").then_some(Entry {
            is_v2: id == b"0" && controllers.is_empty(),
            controllers,
            path,
        })
    })
}
