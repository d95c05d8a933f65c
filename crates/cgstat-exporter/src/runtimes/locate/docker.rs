//! Docker's data roots.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::daemons::DOCKERD;
use super::dockerd::Dockerd;
use super::locator::{self, Locator, Root};
use super::settings::Settings;
use crate::host::{Account, HostDir, Traces};
use crate::model::{ContainerId, number};
use crate::runtimes::context::{Context, Options};

const USUAL_ROOTS: [&str; 2] = ["/var/lib/docker", "/var/snap/docker/common/var-lib-docker"];
/// A daemon uses one, and leaves one behind for each earlier `userns-remap`.
const MAX_INNER_ROOTS: usize = 64;

pub struct DataRoot;

impl Locator for DataRoot {
    fn flag<'a>(&self, options: &'a Options) -> (&'static str, Option<&'a Path>) {
        ("--path.docker", options.docker_root.as_deref())
    }

    fn daemon(&self) -> Option<&'static str> {
        Some(DOCKERD)
    }

    fn usual_root(&self) -> &'static Path {
        Path::new(USUAL_ROOTS[0])
    }

    fn roots(&self, context: &Context) -> Vec<Root> {
        if let Some(chosen) = &context.options.docker_root {
            return vec![Root::at(chosen)];
        }
        let daemons = Dockerd::of_system(context);
        let in_use = daemons.iter().filter_map(|daemon| {
            let default = || daemon.is_known().then(|| USUAL_ROOTS[0].into());
            daemon.data_root().or_else(default)
        });
        (in_use.map(Root::at))
            .chain(USUAL_ROOTS.map(Root::guess))
            .chain(context.options.docker_fallback_root.iter().map(Root::guess))
            .collect()
    }

    fn rootless_roots(&self, account: &Account<'_>, context: &Context) -> Vec<Root> {
        let author = Some(account);
        let daemons = Dockerd::all(Settings { context, author });
        (daemons.iter().filter_map(Dockerd::data_root).map(Root::at))
            .chain(account.in_home(".local/share/docker").map(Root::guess))
            .collect()
    }

    fn traced_roots(&self, id: &ContainerId, traces: &Traces) -> Vec<Root> {
        let above = |path| locator::above(path, "containers/ID", id);
        let roots = traces.paths.iter().map(PathBuf::as_path).filter_map(above);
        // A container that shares another's network has that one's files, but a layer of its own.
        let of_layer =
            (traces.upper.as_deref()).and_then(|it| locator::above(it, "overlay2/*/diff", id));
        roots.chain(of_layer).map(Root::at).collect()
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
