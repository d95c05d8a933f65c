//! Space on the host's filesystems.

use rustix::fs::{StatVfs, statvfs};

use super::fault::{Fault, FaultLog};
use super::mountinfo::Mount;
use crate::model::Space;

pub fn filesystem_space(mount: &Mount, faults: &FaultLog) -> Option<Space> {
    let stats = match statvfs(&mount.path).map_err(Fault::from) {
        // Runtimes mount volumes in directories that are closed to other users.
        Err(Fault::Denied) => return None,
        stats => faults.check(stats, format_args!("{}", mount.path.display())),
    };
    Some(space_of(&stats.ok()??))
}

pub fn space_of(stats: &StatVfs) -> Space {
    let bytes = |blocks: u64| blocks.checked_mul(stats.f_frsize);
    // A filesystem that has no table of inodes reports 0 of them.
    let inodes = |count| (stats.f_files > 0).then_some(count);
    Space {
        used_bytes: bytes(stats.f_blocks.saturating_sub(stats.f_bfree)),
        limit_bytes: bytes(stats.f_blocks),
        inodes: inodes(stats.f_files),
        free_inodes: inodes(stats.f_ffree),
    }
}
