//! The local filesystems that this process can reach, from its own mount table.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use cgstat::Device;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::fault::{Fault, FaultLog};
use super::files::{decode_escapes, open_file};
use super::reachable::{self, Entry, Kind};
use super::root::Host;
use crate::model::number;

const MAX_TABLE_BYTES: u64 = 64 << 20;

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
    /// Indexes into `local`.
    by_device: HashMap<Device, usize>,
}

impl MountTable {
    pub fn new(host: &Host) -> Self {
        Self {
            host: host.clone(),
            table_path: table_path(host),
            live_table: None,
            is_read: false,
            local: Vec::new(),
            by_device: HashMap::new(),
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

    /// The mount of `device`, as of the last time that the table was read.
    pub fn of_device(&mut self, device: Device, faults: &FaultLog) -> Option<&Mount> {
        self.as_last_read(faults);
        self.local.get(*self.by_device.get(&device)?)
    }

    fn as_last_read(&mut self, faults: &FaultLog) -> &[Mount] {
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
        self.by_device.clear();
        let file = open_file(&self.table_path)?;
        self.local = select(&entries(&file)?);
        self.by_device = (self.local.iter().map(|it| it.device)).zip(0..).collect();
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
    pub id: u64,
    parent: u64,
    pub device: Device,
    /// The directory of the filesystem that is mounted.
    pub root: &'a [u8],
    pub point: &'a [u8],
    pub kind: &'a str,
    pub source: &'a [u8],
    /// Those of the filesystem, with commas between them.
    pub options: &'a [u8],
}

impl<'a> Row<'a> {
    /// The writable layer of an overlay, still escaped.
    pub fn upper_dir(&self) -> Option<&'a [u8]> {
        let options = (self.kind == "overlay").then_some(self.options)?;
        (options.split(|&byte| byte == b',')).find_map(|option| option.strip_prefix(b"upperdir="))
    }
}

impl<'a> Row<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.split(|&byte| byte == b' ');
        let (id, parent, device) = (
            number(fields.next()?)?,
            number(fields.next()?)?,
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
            options: fields.next().unwrap_or_default(),
        })
    }
}

/// Holds one line at a time: the options of a container's overlay alone can take kilobytes.
pub fn for_each_row(table: impl Read, mut visit: impl FnMut(Row<'_>)) -> Result<(), Fault> {
    let (mut table, mut line) = (BufReader::new(table.take(MAX_TABLE_BYTES + 1)), Vec::new());
    while table.read_until(b'\n', &mut line)? > 0 {
        if let Some(row) = Row::parse(line.strip_suffix(b"\n").unwrap_or(&line)) {
            visit(row);
        }
        line.clear();
    }
    match table.into_inner().limit() {
        0 => Err(Fault::TooLarge),
        _ => Ok(()),
    }
}

/// Whether cgroup v2 is mounted so that a parent's `memory.events` leaves out its descendants.
pub fn has_local_memory_events(host: &Host) -> Result<bool, Fault> {
    Ok(local_events(host)?.is_some_and(|it| it.memory))
}

/// For each controller, whether cgroup v2 is mounted so that its events stay out of the parents'.
#[derive(Clone, Copy, Default)]
pub struct LocalEvents {
    pub memory: bool,
    pub pids: bool,
}

/// `None` if the table has no mount of v2, as when cgroups are read through `/proc/1/root`.
pub fn local_events(host: &Host) -> Result<Option<LocalEvents>, Fault> {
    local_events_in(open_file(&table_path(host))?)
}

fn local_events_in(table: impl Read) -> Result<Option<LocalEvents>, Fault> {
    let mut found = None::<LocalEvents>;
    for_each_row(table, |row| {
        if row.kind == "cgroup2" {
            let local = found.get_or_insert_default();
            for option in row.options.split(|&byte| byte == b',') {
                local.memory |= option == b"memory_localevents";
                local.pids |= option == b"pids_localevents";
            }
        }
    })?;
    Ok(found)
}

fn table_path(host: &Host) -> PathBuf {
    host.path("/proc").join("self/mountinfo")
}

pub fn parse_device(text: &[u8]) -> Option<Device> {
    let colon = memchr::memchr(b':', text)?;
    Some(Device::new(
        number(&text[..colon])?,
        number(&text[colon + 1..])?,
    ))
}

pub(super) fn entries(table: impl Read) -> Result<Vec<Entry>, Fault> {
    let mut entries = Vec::new();
    for_each_row(table, |row| {
        entries.push(Entry {
            id: row.id,
            parent: row.parent,
            point: row.point.into(),
            kind: Kind::new(row.kind, row.device, row.source),
        });
    })?;
    Ok(entries)
}

pub(super) fn select(entries: &[Entry]) -> Vec<Mount> {
    let mount = |(device, source, point)| Mount {
        device,
        source: unescape(source),
        path: OsString::from_vec(unescape(point)).into(),
    };
    reachable::choose(entries).map(mount).collect()
}

/// Decodes the kernel's octal escapes, such as `\040`.
pub(super) fn unescape(escaped: &[u8]) -> Vec<u8> {
    decode_escapes(escaped, b"\\", 3, 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(table: &[u8]) -> Vec<PathBuf> {
        let mounts = select(&entries(table).unwrap());
        mounts.into_iter().map(|mount| mount.path).collect()
    }

    #[test]
    fn only_a_mount_of_v2_says_whether_its_events_are_local() {
        for (mount, expected) in [
            ("cgroup2 none rw,nsdelegate", Some([false, false])),
            ("cgroup2 none rw,memory_localevents", Some([true, false])),
            ("cgroup2 none rw,pids_localevents", Some([false, true])),
            ("tmpfs none rw", None),
        ] {
            let table = format!("2 1 0:5 / /sys/fs/cgroup rw - {mount}\n");
            let local = local_events_in(table.as_bytes()).unwrap();
            assert_eq!(local.map(|it| [it.memory, it.pids]), expected, "{mount}");
        }
    }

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
        assert_eq!(
            paths(table),
            ["/early", "/", "/covered too", "/boot"].map(PathBuf::from)
        );
    }

    /// A mount that was moved keeps its early place in the table.
    #[test]
    fn a_mount_is_covered_whatever_the_order_of_the_table() {
        let table = b"\
            1 0 8:0 / / rw - ext4 /dev/root rw\n\
            2 1 0:9 / /mnt rw - nfs4 server:/ rw\n\
            3 1 8:1 / /mnt/disk rw - ext4 /dev/covered rw\n";
        assert_eq!(paths(table), [PathBuf::from("/")]);
    }

    #[test]
    fn an_endless_table_is_too_large() {
        assert_eq!(entries(std::io::repeat(b' ')).err(), Some(Fault::TooLarge));
    }
}
