//! containerd's snapshots, and the logs that kubelet and nerdctl keep for its containers.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde::Deserialize;

use super::folder::Folder;
use super::lack::Lack;
use super::layout::{Attachments, Clues, Container, Layout};
use super::snapshots::Wanted;
use crate::host::Host;
use crate::model::number;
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

/// A bundle's `work` points at a folder that is as deep in the root as the bundle is in the state.
fn root_of(container: &Container, host: &Host) -> Option<PathBuf> {
    let origin = &container.origin;
    let bundle = origin.root.join(&origin.dir).join(&*container.key);
    let work = bundle.join("work").read_link().ok()?;
    Some(host.path(work.ancestors().nth(3)?))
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
