//! The bundles of containerd's CRI plugin.

use super::context::Context;
use super::json::Pairs;
use super::locate::{self, Locator};
use super::oci::Spec;
use super::record::{CONTAINER_NAME, POD_NAME, POD_NAMESPACE, Record};
use super::runtime::{Candidate, Claim, Runtime, Seen, Store};
use crate::host::{Fault, HostDir};
use crate::model::ContainerId;

const KIND: &str = "io.kubernetes.cri.container-type";
/// A container's labels are in containerd's database; these ones have an annotation too.
const LABELS_FROM_ANNOTATIONS: [(&str, &str); 5] = [
    ("io.cri-containerd.kind", KIND),
    (CONTAINER_NAME, "io.kubernetes.cri.container-name"),
    (POD_NAME, "io.kubernetes.cri.sandbox-name"),
    (POD_NAMESPACE, "io.kubernetes.cri.sandbox-namespace"),
    ("io.kubernetes.pod.uid", "io.kubernetes.cri.sandbox-uid"),
];
/// containerd 1 does not record a sandbox's image, and network panels select on `image!=""`.
const UNKNOWN_PAUSE_IMAGE: &[u8] = b"pause";

pub struct Containerd;

impl Runtime for Containerd {
    fn name(&self) -> &'static str {
        "containerd"
    }

    fn claim(&self, cgroup: &Candidate<'_>) -> Option<Claim> {
        if cgroup.prefix == b"cri-containerd-" || cgroup.prefix.ends_with(b":cri-containerd:") {
            return Some(Claim::Certain);
        }
        let claim = if cgroup.is_in_pod {
            Claim::Likely
        } else {
            Claim::Possible
        };
        cgroup.is_bare().then_some(claim)
    }

    fn locator(&self) -> &'static dyn Locator {
        &locate::containerd::StateDir
    }

    fn store_dirs(&self) -> &'static [&'static str] {
        &["io.containerd.runtime.v2.task/k8s.io"]
    }

    fn pid_file(&self) -> Option<&'static str> {
        Some("init.pid")
    }

    fn load(
        &self,
        _: &mut Store,
        dir: &HostDir,
        id: &ContainerId,
        seen: &mut Seen,
        context: &mut Context,
    ) -> Result<Option<Record>, Fault> {
        let Some(spec) = context.json_if_changed::<Spec>(
            dir,
            format_args!("{id}/config.json"),
            &mut seen.fingerprint,
        )?
        else {
            return Ok(None);
        };
        let annotations = &spec.annotations;
        let mut labels = Pairs::default();
        for (label, annotation) in LABELS_FROM_ANNOTATIONS {
            labels.set(label, annotations.get(annotation));
        }
        if labels.first(&[POD_NAME, CONTAINER_NAME]).is_empty() {
            return Err(Fault::Malformed);
        }
        let is_sandbox = annotations.get(KIND) == b"sandbox";
        let image = match annotations.first(&[
            "io.kubernetes.cri.image-name",
            "io.kubernetes.cri.podsandbox.image-name",
        ]) {
            b"" if is_sandbox => UNKNOWN_PAUSE_IMAGE.into(),
            reference => full_reference(reference),
        };
        let mut record = Record::new(&id.hex(), &image, is_sandbox)?;
        record.set_pod(&labels);
        record.metadata.labels = context.select_labels(&labels);
        record.network = spec.pod_network(is_sandbox);
        Ok(Some(record))
    }
}

/// containerd 2 records an image as it was typed, whereas kubelet reports it in full.
fn full_reference(typed: &[u8]) -> Vec<u8> {
    if typed.is_empty() || typed.starts_with(b"sha256:") {
        return typed.into();
    }
    let is_registry =
        |part: &[u8]| part == b"localhost" || part.contains(&b'.') || part.contains(&b':');
    let (registry, name) = match memchr::memchr(b'/', typed) {
        Some(slash) if is_registry(&typed[..slash]) => (&typed[..slash], &typed[slash + 1..]),
        _ => (&b"docker.io"[..], typed),
    };
    let library = if registry == b"docker.io" && !name.contains(&b'/') {
        "library/"
    } else {
        ""
    };
    let tag = if name.contains(&b':') { "" } else { ":latest" };
    [registry, b"/", library.as_bytes(), name, tag.as_bytes()].concat()
}

#[cfg(test)]
mod tests {
    #[test]
    fn completes_image_references() {
        for (typed, full) in [
            ("nginx", "docker.io/library/nginx:latest"),
            ("nginx:1", "docker.io/library/nginx:1"),
            (
                "docker.io/nginx@sha256:ab",
                "docker.io/library/nginx@sha256:ab",
            ),
            ("shop/web:1", "docker.io/shop/web:1"),
            ("localhost:5000/web", "localhost:5000/web:latest"),
            ("example.test/pause:1", "example.test/pause:1"),
            ("sha256:ab", "sha256:ab"),
        ] {
            assert_eq!(super::full_reference(typed.as_bytes()), full.as_bytes());
        }
    }
}
