//! The OCI runtime configuration, `config.json`.

use serde::Deserialize;

use super::json::{Few, Pairs, Text};
use super::record::Network;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub annotations: Pairs,
    pub root: Root,
    linux: Linux,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Root {
    pub path: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Linux {
    namespaces: Few<Namespace>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Namespace {
    r#type: Text,
    path: Text,
}

/// What is read of every bundle, whether or not its cgroup is followed.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Layout {
    linux: Cgroups,
    mounts: Few<Mount>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cgroups {
    #[serde(rename = "cgroupsPath")]
    path: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Mount {
    source: Text,
}

impl Layout {
    pub fn cgroups_path(&self) -> &[u8] {
        &self.linux.path
    }

    pub fn mount_sources(&self) -> impl Iterator<Item = &[u8]> {
        self.mounts.iter().map(|mount| &*mount.source)
    }
}

impl Spec {
    pub fn network(&self) -> Network {
        let mut namespaces = self.linux.namespaces.iter();
        match namespaces.find(|namespace| *namespace.r#type == *b"network") {
            None => Network::Shared,
            Some(namespace) if namespace.path.starts_with(b"/proc/") => Network::Joined,
            Some(_) => Network::Own,
        }
    }

    /// The network of a container in a Kubernetes pod, which only the sandbox reports.
    pub fn pod_network(&self, is_sandbox: bool) -> Network {
        match self.network() {
            _ if !is_sandbox => Network::Joined,
            Network::Shared => Network::Shared,
            _ => Network::Own,
        }
    }
}
