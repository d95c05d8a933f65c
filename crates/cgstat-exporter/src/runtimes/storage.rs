//! The layout of the storage library, which Podman and CRI-O share.

use std::sync::Arc;

use super::runtime::Store;
use crate::model::Layer;

/// One for each storage driver.
pub const STORE_DIRS: &[&str] = &[
    "overlay-containers",
    "btrfs-containers",
    "zfs-containers",
    "vfs-containers",
];
pub const PID_FILE: &str = "userdata/pidfile";

pub fn layer(store: &Store, name: &[u8]) -> Arc<Layer> {
    Arc::new(Layer {
        root: store.root.path.clone(),
        path: [b"overlay/", name, b"/diff"].concat(),
    })
}
