//! Space on the host's filesystems.

use nix::sys::statvfs::{Statvfs, statvfs};

use super::Faults;
use super::mountinfo::Mount;
use crate::host::Fault;
use crate::metrics::Family;
use crate::metrics::Snapshot;

pub fn collect(mounts: &[Mount], faults: &Faults, snapshot: &mut Snapshot) {
    for mount in mounts {
        let stats = match statvfs(&mount.path).map_err(Fault::from) {
            // Runtimes mount volumes in folders that are closed to other users.
            Err(Fault::Denied) => continue,
            stats => faults.check(stats, format_args!("{}", mount.path.display())),
        };
        let Ok(Some(stats)) = stats else { continue };
        let device = snapshot.detail(&[("device", &mount.source)]);
        snapshot.put_with(Family::FsLimit, device, bytes(&stats, stats.blocks()));
        snapshot.put_with(
            Family::FsUsage,
            device,
            bytes(&stats, stats.blocks().saturating_sub(stats.blocks_free())),
        );
        // A filesystem that has no table of inodes reports 0 of them.
        if stats.files() > 0 {
            snapshot.put_with(Family::FsInodesTotal, device, widen(stats.files()));
            snapshot.put_with(Family::FsInodesFree, device, widen(stats.files_free()));
        }
    }
}

pub fn bytes(stats: &Statvfs, blocks: impl Into<u64>) -> Option<u64> {
    blocks.into().checked_mul(widen(stats.fragment_size()))
}

/// The widths of these counts differ between platforms.
fn widen(count: impl Into<u64>) -> u64 {
    count.into()
}
