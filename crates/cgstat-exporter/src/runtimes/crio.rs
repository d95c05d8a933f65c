//! CRI-O's bundles.

use std::path::Path;

use super::oci::Spec;
use super::podman::storage_layer;
use crate::host::{Fault, Fingerprint, HostDir};
use crate::identity::path::ContainerId;
use crate::metrics::Collector;
use crate::runtimes::metadata::{
    CONTAINER_NAME, Metadata, Network, POD_NAME, POD_NAMESPACE, Pairs, Reader, unix_time,
};

const NAME: &str = "io.kubernetes.cri-o.Name";
/// On a sandbox, [`NAME`] is the pod's name and this is the container's.
const SANDBOX_NAME: &str = "io.kubernetes.cri-o.ContainerName";

pub fn load(
    root: &Path,
    folder: &HostDir,
    id: &ContainerId,
    seen: &mut Fingerprint,
    reader: &mut Reader,
) -> Result<Option<Metadata>, Fault> {
    let path = format_args!("{id}/userdata/config.json");
    let Some(spec) = reader.json_if_changed::<Spec>(folder, path, seen)? else {
        return Ok(None);
    };
    let annotations = &spec.annotations;
    let is_sandbox = annotations.get("io.kubernetes.cri-o.ContainerType") == b"sandbox";
    let mut labels: Pairs =
        serde_json::from_slice(annotations.get("io.kubernetes.cri-o.Labels")).unwrap_or_default();
    for key in [CONTAINER_NAME, POD_NAME, POD_NAMESPACE] {
        if labels.get(key).is_empty() {
            labels.set(key, annotations.get(key));
        }
    }
    if is_sandbox {
        labels.set(CONTAINER_NAME, b"POD");
    }
    let name = annotations.first(if is_sandbox {
        &[SANDBOX_NAME, NAME]
    } else {
        &[NAME]
    });
    let image = annotations.first(&["io.kubernetes.cri-o.ImageName", "io.kubernetes.cri-o.Image"]);
    let mut metadata = Metadata::new(name, image, is_sandbox)?;
    metadata.add_kubelet_labels(&labels);
    metadata.add_labels(&reader.container_labels(&labels));
    metadata.created = unix_time(annotations.get("io.kubernetes.cri-o.Created"));
    metadata.network = match annotations.get("io.kubernetes.cri-o.HostNetwork") {
        b"true" if is_sandbox => Network::Shared,
        b"false" if is_sandbox => Network::Own,
        _ => spec.pod_network(is_sandbox),
    };
    if reader.wants(Collector::Disk) {
        let layer = spec
            .root
            .path
            .strip_suffix(b"/merged")
            .and_then(|path| path.rsplit(|&byte| byte == b'/').next());
        metadata.layer = layer.map(|layer| storage_layer(root, layer));
    }
    Ok(Some(metadata))
}
