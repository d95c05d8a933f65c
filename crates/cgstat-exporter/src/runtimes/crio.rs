//! CRI-O's bundles.

use super::context::Context;
use super::json::{Pairs, embedded, unix_time};
use super::locate::{self, Locator};
use super::oci::Spec;
use super::record::{CONTAINER_NAME, Gap, Network, POD_NAME, POD_NAMESPACE, Record};
use super::runtime::{Candidate, Claim, Runtime, Seen, Store};
use super::storage;
use crate::host::{Fault, HostDir};
use crate::model::{Component, ContainerId};

const NAME: &str = "io.kubernetes.cri-o.Name";
/// On a sandbox, [`NAME`] is the pod's name and this is the container's.
const SANDBOX_NAME: &str = "io.kubernetes.cri-o.ContainerName";
const NO_LABELS: Gap = Gap {
    part: "their labels",
    file: "the annotation io.kubernetes.cri-o.Labels",
};

pub struct Crio;

impl Runtime for Crio {
    fn name(&self) -> &'static str {
        "cri-o"
    }

    fn claim(&self, cgroup: &Candidate<'_>) -> Option<Claim> {
        (cgroup.prefix == b"crio-" || cgroup.prefix.ends_with(b":crio:")).then_some(Claim::Certain)
    }

    fn is_helper(&self, cgroup: Component<'_>) -> bool {
        cgroup.name.starts_with(b"crio-conmon-")
    }

    fn locator(&self) -> &'static dyn Locator {
        &locate::storage::EitherRoot
    }

    fn store_dirs(&self) -> &'static [&'static str] {
        storage::STORE_DIRS
    }

    fn pid_file(&self) -> Option<&'static str> {
        Some(storage::PID_FILE)
    }

    fn load(
        &self,
        _: &mut Store,
        dir: &HostDir,
        id: &ContainerId,
        seen: &mut Seen,
        context: &mut Context,
    ) -> Result<Option<Record>, Fault> {
        let path = format_args!("{id}/userdata/config.json");
        let Some(spec) = context.json_if_changed::<Spec>(dir, path, &mut seen.fingerprint)? else {
            return Ok(None);
        };
        let annotations = &spec.annotations;
        let is_sandbox = annotations.get("io.kubernetes.cri-o.ContainerType") == b"sandbox";
        let labels = embedded::<Pairs>(annotations.get("io.kubernetes.cri-o.Labels"));
        let gap = labels.as_ref().err().map(|&fault| (&NO_LABELS, fault));
        let mut labels = labels.unwrap_or_default();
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
        let image =
            annotations.first(&["io.kubernetes.cri-o.ImageName", "io.kubernetes.cri-o.Image"]);
        let mut record = Record::new(name, image, is_sandbox)?;
        record.set_pod(&labels);
        record.metadata.labels = context.select_labels(&labels);
        record.metadata.created = unix_time(annotations.get("io.kubernetes.cri-o.Created"));
        record.network = match annotations.get("io.kubernetes.cri-o.HostNetwork") {
            b"true" if is_sandbox => Network::Shared,
            b"false" if is_sandbox => Network::Own,
            _ => spec.pod_network(is_sandbox),
        };
        Ok(Some(Record { gap, ..record }))
    }
}
