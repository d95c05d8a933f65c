//! Tells from mount tables under which paths a directory can be reached.
//!
//! A table gives a mount's source as a path in its filesystem. That is the host's path only if the
//! filesystem is mounted whole at `/`, and not on a separate `/var` or a Btrfs subvolume.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use cgstat::Device;

use super::fault::Fault;
use super::files::open_file;
use super::mountinfo::{for_each_row, unescape};
use super::reachable::Kind;

const MAX_BINDS: usize = 32_768;
/// For all the paths of one table.
const MAX_BYTES: usize = 8 << 20;
const MAX_PATHS: usize = 8;

pub struct Bind {
    pub device: Device,
    /// The directory or file of the filesystem that is mounted.
    pub source: PathBuf,
    pub point: PathBuf,
    /// The writable layer of an overlay, as the process that mounted it named it.
    pub upper: Option<PathBuf>,
    may_hang: bool,
}

/// The mounts that one process sees.
#[derive(Default)]
pub struct Binds(pub Vec<Bind>);

impl Binds {
    /// Takes the path of a `mountinfo` file.
    pub fn read(table: &Path) -> Result<Self, Fault> {
        let path = |escaped: &[u8]| PathBuf::from(OsString::from_vec(unescape(escaped)));
        let (mut binds, mut bytes) = (Vec::new(), 0);
        for_each_row(open_file(table)?, |row| {
            let upper = row.upper_dir().filter(|_| row.point == b"/");
            bytes += row.root.len() + row.point.len() + upper.map_or(0, <[u8]>::len);
            // A namespace's file is no directory, and a host has one for each container.
            if binds.len() < MAX_BINDS && bytes < MAX_BYTES && row.kind != "nsfs" {
                binds.push(Bind {
                    device: row.device,
                    source: path(row.root),
                    point: path(row.point),
                    upper: upper.map(path),
                    may_hang: Kind::new(row.kind, row.device, b"") == Kind::MayHang,
                });
            }
        })?;
        Ok(Self(binds))
    }

    /// Where this table shows what is at `source` in the filesystem of `device`.
    pub fn paths_of(&self, device: Device, source: &Path) -> impl Iterator<Item = PathBuf> {
        let of_device = self.0.iter().filter(move |bind| bind.device == device);
        let paths = of_device.filter_map(move |bind| rebase(source, &bind.source, &bind.point));
        paths.take(MAX_PATHS)
    }

    /// Where `other` shows what this table shows at `path`.
    pub fn translate(&self, path: &Path, other: &Self) -> Vec<PathBuf> {
        let above = self.0.iter().filter(|bind| path.starts_with(&bind.point));
        // Of mounts at one point, the last is on top.
        let nearest = above.max_by_key(|bind| bind.point.as_os_str().len());
        let paths = nearest.and_then(|bind| {
            let source = rebase(path, &bind.point, &bind.source)?;
            Some(other.paths_of(bind.device, &source).collect())
        });
        paths.unwrap_or_default()
    }

    /// The points past which a path may wait for a server or an automounter.
    pub fn hazards(&self) -> impl Iterator<Item = &Path> {
        let on_top: HashMap<_, _> = (self.0.iter().map(|it| (&*it.point, it.may_hang))).collect();
        (on_top.into_iter()).filter_map(|(point, may_hang)| may_hang.then_some(point))
    }
}

fn rebase(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    let rest = path.strip_prefix(from).ok()?;
    Some(to.components().chain(rest.components()).collect())
}
