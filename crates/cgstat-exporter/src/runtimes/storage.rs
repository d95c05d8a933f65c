//! The layout of the storage library, which Podman and CRI-O share.

use std::sync::Arc;

use super::context::Options;
use super::runtime::{Root, Store};
use crate::model::Layer;

const GRAPH_ROOT: &str = "/var/lib/containers/storage";
const RUN_ROOT: &str = "/run/containers/storage";
/// One for each storage driver.
pub const STORE_DIRS: &[&str] = &[
    "overlay-containers",
    "btrfs-containers",
    "zfs-containers",
    "vfs-containers",
];
pub const PID_FILE: &str = "userdata/pidfile";

pub fn system_root(options: &Options) -> Root {
    let (path, run) = (&options.containers_storage, &options.containers_runroot);
    Root {
        path: path.clone().unwrap_or(GRAPH_ROOT.into()),
        run: run.clone().or(Some(RUN_ROOT.into())),
    }
}

pub fn layer(store: &Store, name: &[u8]) -> Arc<Layer> {
    Arc::new(Layer {
        root: store.root.path.clone(),
        path: [b"overlay/", name, b"/diff"].concat(),
    })
}
