//! A folder whose size is wanted.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::lack::Lack;
use crate::host::{Fault, Host, HostDir};
use crate::model::Origin;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Folder {
    pub root: PathBuf,
    /// Comes from the runtime's files, and so must not be followed out of `root`.
    pub path: Vec<u8>,
    /// If only some of the files directly in it count, and not its whole tree.
    pub files: Option<Files>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Files {
    /// What their names may start with. Rotation and compression add to a name's end.
    pub prefixes: Vec<Vec<u8>>,
    pub owner: Option<u32>,
}

impl Files {
    pub fn has_name(&self, name: &[u8]) -> bool {
        self.prefixes.iter().any(|prefix| {
            let rest = name.strip_prefix(&prefix[..]);
            prefix.is_empty() || matches!(rest, Some([] | [b'.' | b'-', ..]))
        })
    }
}

impl Folder {
    pub fn tree(root: impl Into<PathBuf>, names: &[&[u8]]) -> Self {
        Self {
            root: root.into(),
            path: names.join(&b'/'),
            files: None,
        }
    }

    /// The folder that a store keeps for one container.
    pub fn of_container(origin: &Origin, name: &str) -> Self {
        let dir = origin.dir.as_os_str().as_bytes();
        Self::tree(&origin.root, &[dir, name.as_bytes()])
    }

    /// The last `depth` names of a path of the host belong to one container, and the rest to all.
    /// `None` if it has fewer.
    pub fn on_host(path: &[u8], depth: usize, host: &Host) -> Option<Self> {
        let path = Path::new(OsStr::from_bytes(path));
        let root = path.ancestors().nth(depth).filter(|it| it.is_absolute())?;
        let below = path.strip_prefix(root).ok()?.as_os_str().as_bytes();
        let below = if depth == 0 { b"." } else { below };
        Some(Self::tree(host.path(root), &[below]))
    }

    pub fn child(&self, name: &str) -> Self {
        Self::tree(&self.root, &[&self.path, name.as_bytes()])
    }

    /// An empty name stands for every file.
    pub fn only(self, names: &[&[u8]], owner: Option<u32>) -> Self {
        let prefixes = names.iter().map(|&name| name.into()).collect();
        let files = Some(Files { prefixes, owner });
        Self { files, ..self }
    }

    /// Fails unless its root is in sight.
    pub fn mounted(self) -> Result<Self, Lack> {
        HostDir::open(&self.root).map_err(|it| Lack::of_shared(&self.root, &self.root, it))?;
        Ok(self)
    }

    pub fn open(&self) -> Result<HostDir, Fault> {
        HostDir::open(&self.root)?.child(&self.path)
    }

    pub fn read(&self, file: &str) -> Result<Vec<u8>, Fault> {
        let mut contents = Vec::new();
        self.open()?.read(format_args!("{file}"), &mut contents)?;
        Ok(contents)
    }

    pub fn json<T: DeserializeOwned>(&self, file: &str) -> Result<T, Fault> {
        Ok(serde_json::from_slice(&self.read(file)?)?)
    }

    /// One of the container's records. Where it is broken, the lack of a name says so already.
    pub fn record<T: DeserializeOwned>(&self, file: &str) -> Result<T, Lack> {
        self.json(file).map_err(|fault| match fault {
            Fault::Malformed | Fault::Irregular | Fault::TooLarge => Lack::Gone,
            fault => self.lack(fault),
        })
    }

    pub fn lack(&self, fault: Fault) -> Lack {
        Lack::within(&self.root, fault)
    }
}

/// A folder directly in a store's root. The administrator may have moved it to another disk and left
/// a symlink, which is followed as the host would. A user's symlink is not.
pub fn top_folder(origin: &Origin, name: &str, host: &Host) -> Result<PathBuf, Lack> {
    let path = origin.root.join(name);
    if origin.user.is_none() && path.is_symlink() {
        let target = Folder::tree(host.path(host.name_of(&path)), &[]);
        return Ok(target.mounted()?.root);
    }
    let opened = HostDir::open(&origin.root).and_then(|root| root.child(name));
    opened.map_err(|fault| Lack::of_shared(&path, &origin.root, fault))?;
    Ok(path)
}
