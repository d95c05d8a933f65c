//! The local filesystems that this process can reach, from its own mount table.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use cgstat::Device;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::fault::{Fault, FaultLog};
use super::files::{decode_escapes, lines, open_file, read_whole};
use super::root::Host;
use crate::model::number;

const MAX_TABLE_BYTES: u64 = 64 << 20;
/// Filesystems on block devices, which answer `statfs` from memory.
const LOCAL_TYPES: [&str; 14] = [
    "bcachefs", "btrfs", "exfat", "ext2", "ext3", "ext4", "f2fs", "jfs", "nilfs2", "ntfs3",
    "reiserfs", "vfat", "xfs", "zfs",
];
/// Other filesystems that a path can cross without waiting for a server.
const PASSABLE_TYPES: [&str; 7] = [
    "devtmpfs", "erofs", "overlay", "ramfs", "rootfs", "squashfs", "tmpfs",
];

pub struct Mount {
    pub device: Device,
    pub source: Vec<u8>,
    pub path: PathBuf,
}

pub struct MountTable {
    host: Host,
    table_path: PathBuf,
    /// Kept open because the kernel flags it when a mount changes.
    live_table: Option<File>,
    pub is_read: bool,
    local: Vec<Mount>,
}

impl MountTable {
    pub fn new(host: &Host) -> Self {
        Self {
            host: host.clone(),
            table_path: host.path("/proc").join("self/mountinfo"),
            live_table: None,
            is_read: false,
            local: Vec::new(),
        }
    }

    /// One mount of each filesystem, as of now.
    pub fn local(&mut self, faults: &FaultLog) -> &[Mount] {
        let is_current = self.live_table.as_ref().is_some_and(|table| {
            poll(
                &mut [PollFd::new(table.as_fd(), PollFlags::POLLPRI)],
                PollTimeout::ZERO,
            ) == Ok(0)
        });
        self.is_read &= is_current;
        self.as_last_read(faults)
    }

    pub fn as_last_read(&mut self, faults: &FaultLog) -> &[Mount] {
        if !self.is_read {
            let read = self.read();
            self.is_read = faults
                .check(read, format_args!("/proc/self/mountinfo"))
                .is_ok();
        }
        &self.local
    }

    fn read(&mut self) -> Result<(), Fault> {
        self.live_table = None;
        self.local.clear();
        let file = open_file(&self.table_path)?;
        let mut table = Vec::new();
        read_whole(&file, MAX_TABLE_BYTES, &mut table)?;
        self.local = select(&table);
        // Files of procfs have no size. A copy's paths are those of the host it was taken from.
        if file.metadata()?.len() == 0 {
            self.live_table = Some(file);
        } else {
            self.local
                .iter_mut()
                .for_each(|mount| mount.path = self.host.path(&mount.path));
        }
        Ok(())
    }
}

pub struct Row<'a> {
    id: &'a [u8],
    parent: &'a [u8],
    device: Device,
    /// The directory of the filesystem that is mounted.
    pub root: &'a [u8],
    point: &'a [u8],
    pub kind: &'a str,
    source: &'a [u8],
}

impl<'a> Row<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.split(|&byte| byte == b' ');
        let (id, parent, device) = (
            fields.next()?,
            fields.next()?,
            parse_device(fields.next()?)?,
        );
        let (root, point) = (fields.next()?, fields.next()?);
        fields.find(|&field| field == b"-")?;
        Some(Self {
            id,
            parent,
            device,
            root,
            point,
            kind: str::from_utf8(fields.next()?).ok()?,
            source: fields.next()?,
        })
    }

    fn contains(&self, other: &Self) -> bool {
        other
            .point
            .strip_prefix(self.point)
            .is_some_and(|rest| matches!(rest, [] | [b'/', ..]) || self.point == b"/")
    }
}

pub fn parse_device(text: &[u8]) -> Option<Device> {
    let colon = memchr::memchr(b':', text)?;
    Some(Device::new(
        number(&text[..colon])?,
        number(&text[colon + 1..])?,
    ))
}

fn select(table: &[u8]) -> Vec<Mount> {
    let rows: Vec<Row<'_>> = lines(table).filter_map(Row::parse).collect();
    let mut chosen: Vec<&Row<'_>> = Vec::new();
    for (index, row) in rows
        .iter()
        .enumerate()
        .filter(|(_, row)| LOCAL_TYPES.contains(&row.kind))
    {
        let is_repeat = chosen
            .iter()
            .any(|earlier| earlier.device == row.device || earlier.source == row.source);
        if !is_repeat && is_safe_to_reach(&rows, index) {
            chosen.push(row);
        }
    }
    let mount = |row: &Row<'_>| Mount {
        device: row.device,
        source: unescape(row.source),
        path: OsString::from_vec(unescape(row.point)).into(),
    };
    chosen.into_iter().map(mount).collect()
}

/// Whether the mount's path leads to it, and crosses nothing that could hang on the way.
fn is_safe_to_reach(rows: &[Row<'_>], index: usize) -> bool {
    let row = &rows[index];
    let parent = |child: &&Row<'_>| {
        rows.iter()
            .find(|other| other.id == child.parent && other.id != child.id)
    };
    let lineage: Vec<_> = std::iter::successors(Some(row), parent)
        .take(rows.len())
        .collect();
    let is_covered = rows[index..]
        .iter()
        .any(|later| later.contains(row) && !lineage.iter().any(|own| own.id == later.id));
    let may_hang = |crossed: &&Row<'_>| {
        // This process depends on its root filesystem anyway.
        ![b"/", row.point].contains(&crossed.point)
            && !LOCAL_TYPES.contains(&crossed.kind)
            && !PASSABLE_TYPES.contains(&crossed.kind)
    };
    !is_covered && !lineage.iter().any(may_hang)
}

/// Decodes the kernel's octal escapes, such as `\040`.
fn unescape(escaped: &[u8]) -> Vec<u8> {
    decode_escapes(escaped, b"\\", 3, 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_each_local_filesystem_once_by_a_path_that_cannot_hang() {
        let table = b"\
            2 1 0:5 / /proc rw - proc proc rw\n\
            3 1 8:1 / /early rw - xfs /dev/early rw\n\
            1 0 8:0 / / rw shared:1 - ext4 /dev/root rw\n\
            4 1 8:0 /x /bind rw - ext4 /dev/root rw\n\
            5 1 0:9 / /nfs rw - nfs4 server:/ rw\n\
            6 5 8:2 / /nfs/disk rw - ext4 /dev/below-nfs rw\n\
            7 1 8:3 / /covered rw - ext4 /dev/covered rw\n\
            8 7 0:10 / /covered rw - fuse.sshfs host: rw\n\
            9 1 8:3 / /covered\\040too rw - ext4 /dev/covered rw\n\
            10 1 0:11 / /boot rw - autofs systemd-1 rw\n\
            11 10 8:4 / /boot rw - vfat /dev/boot rw\n\
            12 1 8:5 / /windows rw - fuseblk /dev/windows rw\n\
            13 1 7:0 / /snap/core ro - squashfs /dev/loop0 ro\n\
            not a mount\n";
        let paths: Vec<_> = select(table).into_iter().map(|mount| mount.path).collect();
        assert_eq!(
            paths,
            ["/early", "/", "/covered too", "/boot"].map(PathBuf::from)
        );
    }
}
