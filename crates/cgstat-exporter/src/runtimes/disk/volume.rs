//! Named volumes, which Docker and Podman both keep as `NAME/_data`.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use super::folder::{Folder, top_folder};
use super::lack::{Lack, MAX_VOLUMES};
use crate::host::{Boundary, Fault, FileFacts, Host, HostDir, MountKind, mount_kind, open_place};
use crate::model::{ContainerId, Origin};

pub const VOLUMES: &str = "volumes";
pub const DATA: &str = "_data";
const MAX_NAME_BYTES: usize = 255;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Volume {
    /// Has a folder for each volume.
    pub parent: PathBuf,
    pub name: Box<str>,
    /// Its files are on a device of its own, which is mounted only while it is in use.
    pub needs_mount: bool,
}

impl Volume {
    /// `None` if its files are out of sight, or on a filesystem that may hang.
    pub fn folder(&self) -> Result<Option<Folder>, Lack> {
        let folder = Folder::tree(&self.parent, &[self.name.as_bytes(), DATA.as_bytes()]);
        let is_safe = self.is_safe_to_walk().map_err(|it| folder.lack(it))?;
        Ok(is_safe.then_some(folder))
    }

    fn is_safe_to_walk(&self) -> Result<bool, Fault> {
        let mut dir = open_place(HostDir::open(&self.parent)?, b".")?;
        let mut is_mounted = false;
        for name in [&self.name, DATA].map(str::as_bytes) {
            let within = Boundary::default().open(&dir, name)?;
            is_mounted = within.is_none();
            dir = within.map_or_else(|| open_place(&dir, name), Ok)?;
            if is_mounted && mount_kind(&dir)? == MountKind::MayHang || !is_dir(&dir)? {
                return Ok(false);
            }
        }
        Ok(is_mounted || !self.needs_mount)
    }
}

/// Those of one store.
#[derive(Default)]
pub struct Volumes {
    pub by_name: BTreeMap<Box<str>, Volume>,
    /// Why some or all are not listed.
    pub lack: Option<Lack>,
}

impl Volumes {
    /// Takes every folder of the usual place for a volume. A store need not have that place.
    pub(super) fn list(
        origin: &Origin,
        host: &Host,
        needs_mount: impl Fn(&Path, &str) -> bool,
    ) -> Self {
        let mut volumes = Self::default();
        let listed = top_folder(origin, VOLUMES, host).and_then(|parent| {
            let (dir, mut boundary) = (HostDir::open(&parent), Boundary::default());
            let listed = dir.and_then(|dir| {
                dir.for_each_name(|name| {
                    let Some(name) = chosen_name(name).filter(|&it| it != "lost+found") else {
                        return;
                    };
                    match boundary.open(&dir, name.as_bytes()) {
                        // A look into a mount could hang the whole list.
                        Ok(None) => volumes.add(&parent, name, false),
                        Ok(Some(place)) if is_dir(&place) == Ok(true) => {
                            volumes.add(&parent, name, needs_mount(&parent, name));
                        }
                        Ok(Some(_)) | Err(Fault::Missing) => {}
                        Err(fault) => volumes.lack = Some(Lack::within(&parent, fault)),
                    }
                })
            });
            listed.map_err(|fault| Lack::within(&parent, fault))
        });
        if let Err(lack @ Lack::Unreadable(..)) = listed {
            volumes.lack = Some(lack);
        }
        volumes
    }

    pub(super) fn add(&mut self, parent: &Path, name: &str, needs_mount: bool) {
        let volume = Volume {
            parent: parent.into(),
            name: name.into(),
            needs_mount,
        };
        self.by_name.insert(name.into(), volume);
        if self.by_name.len() > MAX_VOLUMES {
            self.by_name.pop_last();
            self.lack = Some(Lack::TooManyVolumes(parent.into()));
        }
    }
}

fn is_dir(place: &OwnedFd) -> Result<bool, Fault> {
    Ok(FileFacts::of(place, b"")?.kind.is_dir())
}

/// `None` for an anonymous volume, whose name looks like a container's ID.
pub fn chosen_name(name: &[u8]) -> Option<&str> {
    let is_one_name = (1..=MAX_NAME_BYTES).contains(&name.len()) && !matches!(name, b"." | b"..");
    let is_chosen = is_one_name && ContainerId::parse(name).is_none();
    str::from_utf8(name).ok().filter(|_| is_chosen)
}
