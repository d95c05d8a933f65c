//! Chooses the mounts whose space can be asked for, in time that is linear in their number.

use std::collections::{HashMap, HashSet};

use cgstat::Device;

use crate::model::paths_down_to;

/// The kernel opens no longer path, even if each of its bytes is escaped as four.
const MAX_POINT_BYTES: usize = 4 * nix::libc::PATH_MAX as usize;
/// Filesystems on block devices, which answer `statfs` from memory.
const LOCAL_TYPES: [&str; 14] = [
    "bcachefs", "btrfs", "exfat", "ext2", "ext3", "ext4", "f2fs", "jfs", "nilfs2", "ntfs3",
    "reiserfs", "vfat", "xfs", "zfs",
];
/// Other filesystems that a path can cross without waiting for a server.
const PASSABLE_TYPES: [&str; 7] = [
    "devtmpfs", "erofs", "overlay", "ramfs", "rootfs", "squashfs", "tmpfs",
];

/// What is kept of a line of the mount table. Its paths are still escaped.
#[derive(Debug)]
pub struct Entry {
    pub id: u64,
    pub parent: u64,
    pub point: Box<[u8]>,
    pub kind: Kind,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Kind {
    Local { device: Device, source: Box<[u8]> },
    Passable,
    MayHang,
}

impl Kind {
    pub fn new(name: &str, device: Device, source: &[u8]) -> Self {
        if LOCAL_TYPES.contains(&name) {
            let source = source.into();
            Self::Local { device, source }
        } else if PASSABLE_TYPES.contains(&name) {
            Self::Passable
        } else {
            Self::MayHang
        }
    }
}

/// The device, source and mount point of each local filesystem's first mount that is safe to reach.
pub fn choose(entries: &[Entry]) -> impl Iterator<Item = (Device, &[u8], &[u8])> {
    let (mut devices, mut sources) = (HashSet::new(), HashSet::new());
    let safe = entries.iter().zip(safe_to_reach(entries));
    safe.filter_map(move |(entry, is_safe)| match &entry.kind {
        Kind::Local { device, source }
            if is_safe && !devices.contains(device) && sources.insert(source) =>
        {
            devices.insert(*device);
            Some((*device, &**source, &*entry.point))
        }
        _ => None,
    })
}

/// For each entry, whether its path leads to it, and crosses nothing that could hang on the way.
fn safe_to_reach(entries: &[Entry]) -> Vec<bool> {
    // A table that changes while it is read can give one ID to two mounts. The later one holds.
    let by_id: HashMap<u64, usize> = (entries.iter().map(|entry| entry.id)).zip(0..).collect();
    // A parent is `None` if it is outside our root, and therefore not in the table.
    let mut children: HashMap<Option<usize>, Vec<usize>> = HashMap::new();
    let mut mounted_at: HashMap<(Option<usize>, &[u8]), usize> = HashMap::new();
    for (index, entry) in entries.iter().enumerate() {
        if by_id[&entry.id] == index && entry.point.len() <= MAX_POINT_BYTES {
            let parent = by_id.get(&entry.parent).copied().filter(|&it| it != index);
            children.entry(parent).or_default().push(index);
            mounted_at.insert((parent, &entry.point), index);
        }
    }

    let mut is_safe = vec![false; entries.len()];
    // Each mount that a path gets into, and whether it or one that it is stacked on may hang.
    let mut pending = vec![(None, false)];
    while let Some((parent, is_dead_end)) = pending.pop() {
        let top: &[u8] = parent.map_or(b"/", |parent: usize| &entries[parent].point);
        for index in children.remove(&parent).unwrap_or_default() {
            let Entry { point, kind, .. } = &entries[index];
            let is_of_interest =
                matches!(kind, Kind::Local { .. }) || children.contains_key(&Some(index));
            if !is_of_interest || is_dead_end && **point != *top {
                continue;
            }
            // A path leaves the parent at the first mount on its way.
            let mut way = paths_down_to(point).skip_while(|&path| path != top);
            if way.find_map(|path| mounted_at.get(&(parent, path))) == Some(&index) {
                is_safe[index] = !mounted_at.contains_key(&(Some(index), point));
                // This process depends on its root filesystem anyway.
                let may_hang = *kind == Kind::MayHang && **point != *b"/";
                pending.push((Some(index), is_dead_end || may_hang));
            }
        }
    }
    is_safe
}
