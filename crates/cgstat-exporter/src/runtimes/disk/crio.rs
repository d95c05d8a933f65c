//! CRI-O's layers, and the logs that kubelet keeps for its containers.

use super::folder::Folder;
use super::lack::Lack;
use super::layout::{Attachments, Clues, Container, Layout};
use super::podman::storage_layer;
use crate::host::Host;
use crate::runtimes::context::Context;
use crate::runtimes::oci::Spec;

const BUNDLE: &str = "userdata/config.json";

pub struct Crio;

impl Layout for Crio {
    fn runtime(&self) -> &'static str {
        "cri-o"
    }

    fn usage(
        &self,
        container: &Container,
        _: &mut Clues,
        context: &Context,
    ) -> Result<Vec<Folder>, Lack> {
        let spec: Spec = container.folder().record(BUNDLE)?;
        let host = &context.host;
        let merged = spec.root.path.strip_suffix(b"/merged");
        let Some(named) = Folder::on_host(merged.unwrap_or(&spec.root.path), 1, host) else {
            return Ok(Vec::new());
        };
        let in_store = storage_layer(&container.origin, &named.path, host);
        let layer = match in_store {
            Ok(layer) if layer.open().is_ok() => layer,
            // The bundle may have been found in the run root, which has no layers.
            _ if merged.is_some() => named.child("diff").mounted()?,
            in_store => in_store?,
        };
        Ok([layer].into_iter().chain(logs(&spec, host)?).collect())
    }

    fn attachments(&self, container: &Container, context: &Context) -> Result<Attachments, Lack> {
        let logs = logs(&container.folder().record(BUNDLE)?, &context.host);
        Ok(Attachments::only_logs(logs.map(Vec::from_iter)))
    }
}

/// The log is `POD/CONTAINER/ATTEMPT.log`, and its neighbours are its rotated and earlier ones.
fn logs(spec: &Spec, host: &Host) -> Result<Option<Folder>, Lack> {
    if spec.annotations.get("io.kubernetes.cri-o.ContainerType") == b"sandbox" {
        return Ok(None);
    }
    let file = spec.annotations.get("io.kubernetes.cri-o.LogPath");
    let folder = memchr::memrchr(b'/', file).and_then(|it| Folder::on_host(&file[..it], 2, host));
    folder.map(|it| it.only(&[b""], None).mounted()).transpose()
}
