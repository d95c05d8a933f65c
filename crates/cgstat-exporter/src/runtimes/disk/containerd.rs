//! containerd's snapshots, and the logs that kubelet and nerdctl keep for its containers.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde::Deserialize;

use super::folder::Folder;
use super::lack::Lack;
use super::layout::{Attachments, Clues, Container, Layout};
use super::snapshots::Wanted;
use crate::host::{Host, HostDir};
use crate::model::number;
use crate::runtimes::containerd_database;
use crate::runtimes::context::Context;
use crate::runtimes::json::Pairs;

/// `containers/NAMESPACE/ID`, and the hash of containerd's address before it.
const NERDCTL_DEPTH: usize = 4;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Bundle {
    annotations: Pairs,
}

pub struct Containerd;

impl Layout for Containerd {
    fn runtime(&self) -> &'static str {
        "containerd"
    }

    fn usage(
        &self,
        container: &Container,
        clues: &mut Clues,
        context: &Context,
    ) -> Result<Vec<Folder>, Lack> {
        let pid = container.folder().read("init.pid").ok();
        let wanted = Wanted {
            key: &container.key,
            namespace: container.origin.dir.file_name().map(OsStrExt::as_bytes),
            snapshotter: None,
            pid: pid.and_then(|pid| number(pid.trim_ascii())),
            user: container.origin.user,
            likely_root: root_of(container, &context.host),
        };
        let mut folders = vec![clues.snapshots.find(&wanted, context)?];
        folders.extend(logs(container, &context.host)?);
        Ok(folders)
    }

    fn attachments(&self, container: &Container, context: &Context) -> Result<Attachments, Lack> {
        let logs = logs(container, &context.host);
        Ok(Attachments::only_logs(logs.map(Vec::from_iter)))
    }
}

fn root_of(container: &Container, host: &Host) -> Option<PathBuf> {
    let origin = &container.origin;
    let bundles = HostDir::open(&origin.root.join(&origin.dir)).ok()?;
    let root = containerd_database::root_of(&bundles, &container.key).ok()?;
    // A rootless daemon's paths are those of its own mount namespace.
    let procfs = host.path("/proc");
    let mut above = origin.root.ancestors();
    match above.find(|it| it.ancestors().nth(2) == Some(&procfs)) {
        Some(own_top) => Some(own_top.join(root.strip_prefix("/").ok()?)),
        None => Some(host.path(root)),
    }
}

fn logs(container: &Container, host: &Host) -> Result<Option<Folder>, Lack> {
    let Bundle { annotations } = container.folder().record("config.json")?;
    let owner = container.origin.user;
    let name = annotations.get("io.kubernetes.cri.container-name");
    let folder = if name.is_empty() {
        let file = format!("{}-json.log", container.key);
        Folder::on_host(annotations.get("nerdctl/state-dir"), NERDCTL_DEPTH, host)
            .map(|folder| folder.only(&[file.as_bytes()], owner))
    } else {
        // Only the sandbox knows where the pod's logs are.
        let sandbox = String::from_utf8_lossy(annotations.get("io.kubernetes.cri.sandbox-id"));
        let sandbox: Bundle =
            Folder::of_container(&container.origin, &sandbox).record("config.json")?;
        match (sandbox.annotations).get("io.kubernetes.cri.sandbox-log-directory") {
            b"" => None,
            pod => Folder::on_host(&[pod, name].join(&b'/'), 2, host),
        }
        .map(|folder| folder.only(&[b""], owner))
    };
    folder.map(Folder::mounted).transpose()
}
