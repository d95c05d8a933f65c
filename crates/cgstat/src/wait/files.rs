//! Opening the files to wait on, with errors that give the cause and the cure.

use std::os::fd::{AsFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use nix::sys::statfs::{CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, fstatfs};

use crate::{Cgroup, Dir, Error, ErrorKind, Result, v2};

/// Ordinary files never signal, and a trigger would overwrite one.
pub(super) fn require_cgroupfs(dir: &Dir, file: &str) -> Result<()> {
    let stat = fstatfs(dir).map_err(|errno| Error::os(errno, file.as_bytes()))?;
    if [CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC].contains(&stat.filesystem_type()) {
        return Ok(());
    }
    let cause = "only the kernel's cgroups can be waited on, not a fake or a copy";
    Err(unsupported(file, cause))
}

/// The cgroup's directory in the v2 tree, which is the only one that has `file`.
pub(super) fn unified<'a>(cgroup: &'a Cgroup, file: &str) -> Result<&'a Dir> {
    let cause = "only cgroup v2 has this file, and the cgroup is in no v2 tree";
    let dir = cgroup
        .unified()
        .ok_or_else(|| no_dir(cgroup, file, cause))?;
    require_cgroupfs(dir, file)?;
    Ok(dir)
}

fn unsupported(file: &str, cause: &'static str) -> Error {
    Error::new(ErrorKind::Unsupported, file.as_bytes(), cause)
}

fn removed(file: &str) -> Error {
    Error::new(
        ErrorKind::Removed,
        file.as_bytes(),
        "the cgroup was removed",
    )
}

/// Explains why a cgroup gave no directory: by `cause`, unless it could not be opened, as when it is
/// gone or descriptors have run out.
pub(super) fn no_dir(cgroup: &Cgroup, file: &str, cause: &'static str) -> Error {
    match cgroup.exists() {
        Ok(true) => unsupported(file, cause),
        Ok(false) => removed(file),
        Err(error) => error,
    }
}

/// Explains a missing `file`: by `cause`, unless the whole cgroup is gone.
pub(super) fn missing(dir: &Dir, file: &str, cause: &'static str) -> Error {
    // Every cgroup of either version has this file.
    match dir.hold(v2::CGROUP_PROCS) {
        Err(error) if error.is_absent() => removed(file),
        _ => unsupported(file, cause),
    }
}

/// Opens a file through which the kernel takes requests for notifications.
pub(super) fn open_to_write(dir: &Dir, file: &str, when_missing: &'static str) -> Result<OwnedFd> {
    let flags = OFlag::O_WRONLY | OFlag::O_CLOEXEC;
    openat(dir.as_fd(), file, flags, Mode::empty()).map_err(|errno| {
        let error = Error::os(errno, file.as_bytes());
        match errno {
            Errno::EROFS => error.explained(
                ErrorKind::PermissionDenied,
                "waiting needs to write to this file, which changes no setting, but the mount is \
                 read-only: mount cgroups writable, or poll instead",
            ),
            Errno::EACCES | Errno::EPERM => error.explained(
                ErrorKind::PermissionDenied,
                "waiting needs to write to this file, which changes no setting, but this user may \
                 not: have the file made writable for the user, or poll instead",
            ),
            _ if error.is_absent() => missing(dir, file, when_missing),
            _ => error,
        }
    })
}
