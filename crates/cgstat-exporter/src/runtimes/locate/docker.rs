//! Docker's data roots.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::locator::{Locator, Root};
use crate::host::HostDir;
use crate::model::number;
use crate::runtimes::context::Context;
use crate::runtimes::dockerd;

const USUAL_ROOTS: [&str; 2] = ["/var/lib/docker", "/var/snap/docker/common/var-lib-docker"];
/// A daemon uses one, and leaves one behind for each earlier `userns-remap`.
const MAX_INNER_ROOTS: usize = 64;

pub struct DataRoot;

impl Locator for DataRoot {
    fn roots(&self, context: &Context) -> Vec<Root> {
        if let Some(chosen) = &context.options.docker_root {
            return vec![Root::at(chosen)];
        }
        (dockerd::data_root(context).into_iter().flatten())
            .chain(USUAL_ROOTS.map(PathBuf::from))
            .chain(context.options.docker_fallback_root.clone())
            .map(Root::at)
            .collect()
    }

    fn rootless_root(&self, _: u32, home: &Path) -> Option<Root> {
        Some(Root::at(home.join(".local/share/docker")))
    }

    /// With `userns-remap`, the root is a directory named `UID.GID` in the usual one.
    fn inner_roots(&self, root: &Path, context: &Context) -> Vec<PathBuf> {
        let mut roots = Vec::new();
        let collect = |name: &[u8]| {
            let path = root.join(OsStr::from_bytes(name));
            let parts = name.split(|&byte| byte == b'.');
            let is_numbers = parts
                .map(|part| number::<u32>(part).is_some())
                .eq([true; 2]);
            if is_numbers && roots.len() < MAX_INNER_ROOTS && !path.is_symlink() {
                roots.push(path);
            }
        };
        // If the root cannot be listed, its own store reports why.
        let listed = HostDir::open(root).and_then(|dir| dir.for_each_name(collect));
        let _ = listed.or_else(|fault| context.unless_shortage(fault));
        roots
    }
}
