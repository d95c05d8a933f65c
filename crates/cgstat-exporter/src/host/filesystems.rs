//! Space on the host's filesystems.

use nix::sys::statvfs::{Statvfs, statvfs};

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

pub fn space_of(stats: &Statvfs) -> Space {
    let bytes = |blocks| widen(blocks).checked_mul(widen(stats.fragment_size()));
    // A filesystem that has no table of inodes reports 0 of them.
    let inodes = |count| (stats.files() > 0).then(|| widen(count));
    Space {
        used_bytes: bytes(stats.blocks().saturating_sub(stats.blocks_free())),
        limit_bytes: bytes(stats.blocks()),
        inodes: inodes(stats.files()),
        free_inodes: inodes(stats.files_free()),
    }
}

/// The widths of these counts differ between platforms.
fn widen(count: impl Into<u64>) -> u64 {
    count.into()
}
