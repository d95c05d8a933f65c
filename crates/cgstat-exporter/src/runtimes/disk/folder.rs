//! A folder whose size is wanted.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::lack::Lack;
use crate::host::{Fault, Host, HostDir};
use crate::model::Origin;

const COMPRESSED: [&str; 5] = [".gz", ".xz", ".bz2", ".zst", ".lz4"];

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
            prefix.is_empty() || rest.is_some_and(is_rotation_suffix)
        })
    }
}

/// Nothing, a number as in `.1` or a date as in `-20260101`, and then perhaps a compressor's ending.
/// Whatever else follows a log's name, such as `-db` or `-2`, makes it that of another log.
fn is_rotation_suffix(suffix: &[u8]) -> bool {
    let plain = (COMPRESSED.iter()).find_map(|ending| suffix.strip_suffix(ending.as_bytes()));
    match plain.unwrap_or(suffix) {
        [] => true,
        [b'.', number @ ..] if number.iter().all(u8::is_ascii_digit) => !number.is_empty(),
        [b'.' | b'-', date @ ..] => {
            let digits = date.iter().filter(|it| it.is_ascii_digit()).count();
            digits >= "20260101".len()
                && date
                    .iter()
                    .all(|it| matches!(it, b'0'..=b'9' | b'-' | b'_' | b'.'))
        }
        _ => false,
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

    /// One of the container's records. Where it is gone or broken, the lack of a name says so already.
    pub fn record<T: DeserializeOwned>(&self, file: &str) -> Result<T, Lack> {
        self.json(file).map_err(|fault| match fault {
            Fault::Missing | Fault::Malformed | Fault::Irregular | Fault::TooLarge => Lack::Gone,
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
