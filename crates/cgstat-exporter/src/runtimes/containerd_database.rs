//! A container's image and labels, from the database in containerd's root.

use std::path::{Path, PathBuf};

use nix::fcntl::readlinkat;

use super::json::Pairs;
use crate::host::bolt::{Bucket, Database};
use crate::host::{Fault, Host, HostDir, optional};

pub const FOLDER: &str = "io.containerd.metadata.v1.bolt";
pub const FILE: &str = "meta.db";
/// The keys and values of one container's labels. containerd allows 4 KiB for each label.
const MAX_LABEL_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Entry {
    pub image: Vec<u8>,
    pub labels: Pairs,
}

/// The root of the containerd that made a bundle, as the host names it. A bundle's `work` is a
/// symlink to `ROOT/PLUGIN/NAMESPACE/NAME`.
pub fn root_of(bundles: &HostDir, folder: &str) -> Result<PathBuf, Fault> {
    let work = PathBuf::from(readlinkat(bundles.child(folder)?, "work")?);
    let root = work.ancestors().nth(3).filter(|root| root.is_absolute());
    root.map(Into::into).ok_or(Fault::Missing)
}

/// `None` if the database is there and has no such container.
pub fn look_up(
    host: &Host,
    root: &Path,
    namespace: &str,
    name: &str,
) -> Result<Option<Entry>, Fault> {
    let dir = HostDir::open(&host.path(root.join(FOLDER)))?;
    optional(Database::open(&dir, FILE)?.read(|top| {
        let namespace = top.bucket(b"v1")?.bucket(namespace.as_bytes())?;
        let container = namespace.bucket(b"containers")?.bucket(name.as_bytes())?;
        Ok(Entry {
            image: optional(container.get(b"image"))?.unwrap_or_default(),
            labels: optional(labels(&container))?.unwrap_or_default(),
        })
    }))
}

fn labels(container: &Bucket<'_>) -> Result<Pairs, Fault> {
    let (mut labels, mut bytes) = (Pairs::default(), 0usize);
    container.bucket(b"labels")?.for_each(|key, value| {
        let value = value.unwrap_or_default();
        bytes = bytes.saturating_add(key.len() + value.len());
        match str::from_utf8(key) {
            Ok(key) if bytes <= MAX_LABEL_BYTES => labels.set(key, value),
            _ => labels.dropped += 1,
        }
    })?;
    Ok(labels)
}
