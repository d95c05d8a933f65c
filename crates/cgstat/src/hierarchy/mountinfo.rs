//! The cgroup mounts in a `/proc/PID/mountinfo`.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Mount, Version};
use crate::{Controllers, Error, Result, sys};

/// Reads a whole procfs file, without blocking on a FIFO in a copy of one.
pub(super) fn read_file(path: &Path) -> Result<Vec<u8>> {
    const LONGEST: u64 = 256 << 20;
    let mut contents = Vec::new();
    let read = sys::open_std(path)?
        .take(LONGEST)
        .read_to_end(&mut contents);
    read.map_err(|error| Error::io(&error, path))?;
    Ok(contents)
}

/// The mounts of this process. Only Linux has any.
pub(super) fn own() -> Vec<Mount> {
    let table = Path::new("/proc/self/mountinfo");
    sys::require_linux(sys::bytes(table)).map_or(Vec::new(), |()| read(table))
}

/// A table that cannot be read names no mounts: the caller has other places to look.
pub(super) fn read(table: &Path) -> Vec<Mount> {
    parse(&read_file(table).unwrap_or_default())
}

/// The mounts that no other mount hides, but for v1 trees without a controller.
pub(crate) fn parse(table: &[u8]) -> Vec<Mount> {
    let lines: Vec<_> = lines(table).filter_map(Line::parse).collect();
    let parents = lines.iter().map(|line| (line.id, line.parent)).collect();
    let visible = lines.iter().enumerate().filter_map(|(index, line)| {
        let mount = line.to_mount()?;
        let (earlier, later) = (&lines[..index], &lines[index + 1..]);
        (!line.is_hidden(earlier, later, &parents)).then_some(mount)
    });
    visible.collect()
}

/// The lines of a file that may have been through an editor.
pub(super) fn lines(contents: &[u8]) -> impl Iterator<Item = &[u8]> {
    let contents = contents
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(contents);
    contents.split(|&byte| byte == b'\n')
}

struct Line<'a> {
    id: &'a [u8],
    parent: &'a [u8],
    root: &'a [u8],
    point: PathBuf,
    filesystem: &'a [u8],
    options: &'a [u8],
}

impl<'a> Line<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.trim_ascii().split(|&byte| byte == b' ');
        let (id, parent) = (fields.next()?, fields.next()?);
        let (root, point) = (fields.nth(1)?, unescape(fields.next()?));
        let mut tail = fields.skip(1).skip_while(|&field| field != b"-").skip(1);
        let (filesystem, options) = (tail.next()?, tail.last()?);
        let is_absolute = root.starts_with(b"/") && point.has_root();
        is_absolute.then_some(Self {
            id,
            parent,
            root,
            point,
            filesystem,
            options,
        })
    }

    fn to_mount(&self) -> Option<Mount> {
        let (version, controllers) = match (self.filesystem, Controllers::from_list(self.options)) {
            (b"cgroup2", _) => (Version::V2, Controllers::default()),
            (b"cgroup", controllers) if !controllers.is_empty() => (Version::V1, controllers),
            _ => return None,
        };
        Some(Mount {
            path: self.point.clone(),
            root: unescape(self.root),
            version,
            controllers,
        })
    }

    /// Whether something was mounted over this mount, or over a directory above it.
    ///
    /// Order alone does not tell: a mount that was moved is listed before its parent.
    fn is_hidden(&self, earlier: &[Self], later: &[Self], parents: &HashMap<&[u8], &[u8]>) -> bool {
        let mut ancestors = HashSet::new();
        let mut next = Some(self.parent);
        while let Some(id) = next.filter(|&id| ancestors.insert(id)) {
            next = parents.get(id).copied();
        }
        let is_on_top = |other: &Self| other.parent == self.id && other.point == self.point;
        let covers =
            |other: &Self| self.point.starts_with(&other.point) && !ancestors.contains(other.id);
        earlier.iter().any(is_on_top) || later.iter().any(covers)
    }
}

/// Decodes the kernel's `\ooo` escapes, once.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut path = Vec::with_capacity(field.len());
    loop {
        field = match field {
            [
                b'\\',
                high @ b'0'..=b'3',
                middle @ b'0'..=b'7',
                low @ b'0'..=b'7',
                rest @ ..,
            ] => {
                path.push((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'));
                rest
            }
            [byte, rest @ ..] => {
                path.push(*byte);
                rest
            }
            [] => return sys::path(&path).into(),
        };
    }
}
