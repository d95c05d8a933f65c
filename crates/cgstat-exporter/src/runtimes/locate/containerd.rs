//! containerd's state directories and roots.

use std::path::PathBuf;

use super::locator::{Locator, Root};
use crate::runtimes::context::Context;

const STATE_DIRS: [&str; 4] = [
    "/run/containerd",
    "/run/k3s/containerd",
    "/run/k0s/containerd",
    "/var/snap/microk8s/common/run/containerd",
];

pub struct StateDir;

impl Locator for StateDir {
    fn roots(&self, context: &Context) -> Vec<Root> {
        match &context.options.containerd_state {
            Some(chosen) => vec![Root::at(chosen)],
            None => STATE_DIRS.map(Root::at).into(),
        }
    }
}

/// Where containerd may keep its databases and snapshots, as the host names it, likeliest first.
pub fn data_roots(_: &Context) -> Vec<PathBuf> {
    vec!["/var/lib/containerd".into()]
}
