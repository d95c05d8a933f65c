//! Keeps a walk on one mount, without touching the filesystems that are mounted inside it. Those
//! may wait for a server that never answers.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use cgstat::Device;
use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags, major, minor,
    openat, openat2, statat, statx,
};
use rustix::io::Errno;

use super::fault::Fault;
use super::files::{open_file, read_file, word_after};
use super::mountinfo::{for_each_row, unescape};
use super::reachable::Kind;
use crate::model::number;

/// Without `O_DIRECTORY`, such an open sets off no automount.
const PLACE_ONLY: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
const BLOCK_BYTES: u64 = 512;

#[derive(Clone, Copy, Debug)]
pub struct FileFacts {
    pub device: Device,
    pub inode: u64,
    pub kind: FileType,
    pub links: u64,
    pub owner: u32,
    pub length: u64,
    /// The space that it takes.
    pub bytes: u64,
    /// Always false before Linux 5.8.
    pub is_mount: bool,
}

impl FileFacts {
    /// Of a name in `dir`, or of `dir` itself if that is empty. A server is not asked for news.
    pub fn of(dir: impl AsFd, name: &[u8]) -> Result<Self, Fault> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT | AtFlags::EMPTY_PATH;
        let cached = flags | AtFlags::STATX_DONT_SYNC;
        match statx(&dir, name, cached, StatxFlags::BASIC_STATS) {
            Ok(stat) => Ok(Self {
                device: Device::new(stat.stx_dev_major, stat.stx_dev_minor),
                inode: stat.stx_ino,
                kind: FileType::from_raw_mode(stat.stx_mode.into()),
                links: stat.stx_nlink.into(),
                owner: stat.stx_uid,
                length: stat.stx_size,
                bytes: stat.stx_blocks.saturating_mul(BLOCK_BYTES),
                is_mount: stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT),
            }),
            Err(Errno::NOSYS) => Self::without_statx(dir.as_fd(), name, flags),
            Err(errno) => Err(errno.into()),
        }
    }

    #[allow(
        clippy::unnecessary_cast,
        reason = "the widths differ between platforms"
    )]
    fn without_statx(dir: BorrowedFd<'_>, name: &[u8], flags: AtFlags) -> Result<Self, Fault> {
        let stat = statat(dir, name, flags)?;
        Ok(Self {
            device: Device::new(major(stat.st_dev), minor(stat.st_dev)),
            inode: stat.st_ino as u64,
            kind: FileType::from_raw_mode(stat.st_mode),
            links: stat.st_nlink as u64,
            owner: stat.st_uid,
            length: stat.st_size as u64,
            bytes: (stat.st_blocks as u64).saturating_mul(BLOCK_BYTES),
            is_mount: false,
        })
    }
}

/// The edge of one mount. All directories that it is shown must be on that mount.
#[derive(Default)]
pub struct Boundary {
    /// The mount's ID, once `openat2` has been refused. Linux has it from 5.6, and systemd's
    /// sandbox forbids it. Without a procfs of our own, no mount has an ID.
    by_id: Option<Option<u64>>,
}

impl Boundary {
    /// Opens a name as a mere place. `None` if something is mounted on it.
    pub fn open(&mut self, dir: impl AsFd, name: &[u8]) -> Result<Option<OwnedFd>, Fault> {
        if self.by_id.is_none() {
            let within = ResolveFlags::NO_XDEV;
            match openat2(&dir, name, PLACE_ONLY, Mode::empty(), within) {
                Err(Errno::XDEV) => return Ok(None),
                Err(Errno::NOSYS | Errno::PERM) => self.by_id = Some(mount_id(&dir)?),
                opened => return Ok(Some(opened?)),
            }
        }
        let place = open_place(dir, name)?;
        Ok((self.by_id == Some(mount_id(&place)?)).then_some(place))
    }
}

/// Opens a name without following a symlink or reading anything, whatever is mounted on it.
pub fn open_place(dir: impl AsFd, name: &[u8]) -> Result<OwnedFd, Fault> {
    Ok(openat(dir, name, PLACE_ONLY, Mode::empty())?)
}

/// What kind of filesystem an open file is on, by our own mount table.
pub fn mount_kind(file: impl AsFd) -> Result<Kind, Fault> {
    let (id, mut kind) = (mount_id(file)?, None);
    for_each_row(open_file(Path::new("/proc/self/mountinfo"))?, |row| {
        if Some(row.id) == id {
            kind = Some(Kind::new(row.kind, row.device, &unescape(row.source)));
        }
    })?;
    kind.ok_or(Fault::Missing)
}

fn mount_id(file: impl AsFd) -> Result<Option<u64>, Fault> {
    let path = format!("/proc/self/fdinfo/{}", file.as_fd().as_raw_fd());
    match read_file(Path::new(&path)) {
        Ok(text) => Ok(word_after(&text, "mnt_id:").and_then(number)),
        Err(fault) if fault.is_transient() => Err(fault),
        Err(_) => Ok(None),
    }
}

impl From<Errno> for Fault {
    fn from(errno: Errno) -> Self {
        std::io::Error::from(errno).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::HostDir;

    #[test]
    fn a_mount_point_is_told_with_and_without_openat2() {
        let root = HostDir::open(Path::new("/")).unwrap();
        for by_id in [None, Some(mount_id(&root).unwrap())] {
            let mut boundary = Boundary { by_id };
            assert!(boundary.open(&root, b"proc").unwrap().is_none());
            assert!(boundary.open(&root, b".").unwrap().is_some());
        }
        let proc = open_place(&root, b"proc").unwrap();
        assert_eq!(mount_kind(proc), Ok(Kind::MayHang));
    }

    #[test]
    fn both_calls_give_the_same_facts() {
        let file = tempfile::tempfile().unwrap();
        std::io::Write::write_all(&mut &file, &[1; 5000]).unwrap();
        let old = FileFacts::without_statx(file.as_fd(), b"", AtFlags::EMPTY_PATH);
        assert_eq!(
            format!("{old:?}"),
            format!("{:?}", FileFacts::of(&file, b""))
        );
    }
}
