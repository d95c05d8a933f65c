//! containerd, whose clients are its CRI plugin, nerdctl, `ctr` and others.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::fstat;

use super::bundles::{Bundles, split};
use super::containerd_database::{self as database, Entry};
use super::context::Context;
use super::json::Pairs;
use super::locate::{self, Locator};
use super::oci::Spec;
use super::record::{CONTAINER_NAME, POD_NAME, POD_NAMESPACE, Record};
use super::runtime::{Candidate, Claim, Runtime, Seen, Store};
use super::whereabouts::{Whereabouts, is_vm_helper};
use crate::host::{Fault, Fingerprint, Host, HostDir, cure_for_denial, optional};
use crate::model::{Component, ContainerId};

const KIND: &str = "io.kubernetes.cri.container-type";
/// A container's labels are in containerd's database; these ones have an annotation too.
const LABELS_FROM_ANNOTATIONS: [(&str, &str); 5] = [
    ("io.cri-containerd.kind", KIND),
    (CONTAINER_NAME, "io.kubernetes.cri.container-name"),
    (POD_NAME, "io.kubernetes.cri.sandbox-name"),
    (POD_NAMESPACE, "io.kubernetes.cri.sandbox-namespace"),
    ("io.kubernetes.pod.uid", "io.kubernetes.cri.sandbox-uid"),
];
/// containerd 1 has a sandbox's image only in its database, and network panels select on `image!=""`.
const UNKNOWN_PAUSE_IMAGE: &[u8] = b"pause";
const NERDCTL_NAME: &str = "nerdctl/name";
/// That of nerdctl and `ctr`. It is also the parent of their cgroups, unless they use systemd.
const DEFAULT_NAMESPACE: &str = "default";

pub struct Containerd;

impl Runtime for Containerd {
    fn name(&self) -> &'static str {
        "containerd"
    }

    fn claim(&self, cgroup: &Candidate<'_>) -> Option<Claim> {
        if matches!(cgroup.prefix, b"cri-containerd-" | b"nerdctl-")
            || cgroup.prefix.ends_with(b":cri-containerd:")
        {
            return Some(Claim::Certain);
        }
        let claim = if cgroup.parent == DEFAULT_NAMESPACE.as_bytes() {
            Claim::Certain
        } else if cgroup.is_in_pod {
            Claim::Likely
        } else {
            Claim::Possible
        };
        cgroup.is_bare().then_some(claim)
    }

    fn is_helper(&self, cgroup: Component<'_>) -> bool {
        is_vm_helper(cgroup)
    }

    fn locator(&self) -> &'static dyn Locator {
        &locate::containerd::StateDir
    }

    fn store_dirs(&self) -> &'static [&'static str] {
        &["io.containerd.runtime.v2.task"]
    }

    fn begin(&self, store: &mut Store, dir: &HostDir) -> Result<Fingerprint, Fault> {
        let bundles = store.cache.get::<Bundles>()?;
        bundles.scan(dir, &store.origin);
        // A rootless daemon's store gets another path, and starts counting again, at each restart.
        Ok(Fingerprint::of((bundles.version(), &store.root.path)))
    }

    fn holds(&self, store: &mut Store, _: &HostDir, id: &ContainerId) -> Result<(), Fault> {
        let bundles = store.cache.get::<Bundles>()?;
        let found = bundles.folder(id).map(drop);
        found.ok_or_else(|| bundles.fault().unwrap_or(Fault::Missing))
    }

    fn names_cgroups(&self) -> bool {
        true
    }

    fn for_each_cgroup(&self, store: &Store, visit: &mut dyn FnMut(ContainerId, &Whereabouts)) {
        for (_, bundle) in store.cache.peek().into_iter().flat_map(Bundles::all) {
            (bundle.whereabouts.iter()).for_each(|it| visit(bundle.id, it));
        }
    }

    fn complaint(&self, store: &Store) -> Option<Arc<str>> {
        let bundles = store.cache.peek::<Bundles>()?;
        let cure = match bundles.fault() {
            Some(Fault::Denied) if has_default_bundles(store) => {
                cure_for_denial(store.user.is_none())
            }
            Some(Fault::TooLarge) => "remove the bundles and namespaces that are left over",
            _ => return bundles.all().find_map(|(_, it)| it.complaint.clone()),
        };
        let (path, fault) = (store.path(), bundles.fault()?);
        let path = path.display();
        Some(
            format!("containerd containers have no names: cannot list {path}: {fault}; {cure}")
                .into(),
        )
    }

    fn folder<'a>(&self, store: &'a Store, id: &ContainerId) -> Option<&'a str> {
        Some(store.cache.peek::<Bundles>()?.folder(id)?)
    }

    fn record_path(&self, store: &Store, id: &ContainerId) -> PathBuf {
        store
            .path()
            .join(self.folder(store, id).unwrap_or_default())
    }

    fn pid_file(&self) -> Option<&'static str> {
        Some("init.pid")
    }

    fn load(
        &self,
        store: &mut Store,
        dir: &HostDir,
        id: &ContainerId,
        seen: &mut Seen,
        context: &mut Context,
    ) -> Result<Option<Record>, Fault> {
        let bundles = store.cache.get::<Bundles>()?;
        let folder = bundles.folder(id).ok_or(Fault::Missing)?.clone();
        let path = format_args!("{folder}/config.json");
        let Some(spec) = context.json_if_changed::<Spec>(dir, path, &mut seen.fingerprint)? else {
            return Ok(None);
        };
        let (bundle, origin) = bundles.get_mut(&folder).ok_or(Fault::Missing)?;
        let name = split(&folder).1;
        let is_cri = (LABELS_FROM_ANNOTATIONS.iter())
            .any(|(_, annotation)| !spec.annotations.get(annotation).is_empty());

        bundle.complaint = None;
        // The root of a rootless containerd has that path only in its own mount namespace.
        let entry = match store.user {
            Some(_) => None,
            None => look_up(dir, &folder, context).unwrap_or_else(|(root, fault)| {
                if fault.is_transient() {
                    seen.fingerprint = Fingerprint::default();
                }
                // CRI's annotations have all that most queries need.
                let is_optional = is_cri && matches!(fault, Fault::Missing | Fault::Denied);
                if !(is_optional || fault == Fault::Busy || fault.is_shortage()) {
                    bundle.complaint = Some(no_database(&root, fault, &context.host).into());
                }
                None
            }),
        };
        let mut record = match is_cri {
            true => pod_member(name, &spec, entry.unwrap_or_default(), context)?,
            false => standalone(name, &spec, entry, context)?,
        };
        record.metadata.origin = Some(origin.clone());
        record.metadata.folder = (name.as_bytes() != id.hex()).then(|| name.into());
        Ok(Some(record))
    }
}

fn pod_member(id: &str, spec: &Spec, entry: Entry, context: &Context) -> Result<Record, Fault> {
    let (annotations, mut labels) = (&spec.annotations, entry.labels);
    for (label, annotation) in LABELS_FROM_ANNOTATIONS {
        match annotations.get(annotation) {
            b"" => {}
            value => labels.set(label, value),
        }
    }
    let is_sandbox = annotations.get(KIND) == b"sandbox";
    let image = match annotations.first(&[
        "io.kubernetes.cri.image-name",
        "io.kubernetes.cri.podsandbox.image-name",
    ]) {
        b"" if is_sandbox && entry.image.is_empty() => UNKNOWN_PAUSE_IMAGE.into(),
        b"" => entry.image,
        reference => full_reference(reference),
    };
    let mut record = Record::new(id.as_bytes(), &image, is_sandbox)?;
    record.set_pod(&labels);
    record.metadata.labels = context.select_labels(&labels);
    record.network = spec.pod_network(is_sandbox);
    Ok(record)
}

fn standalone(
    id: &str,
    spec: &Spec,
    entry: Option<Entry>,
    context: &Context,
) -> Result<Record, Fault> {
    // `ctr` copies every label to the annotations, and nerdctl those that it sets itself.
    let (image, labels): (&[u8], &Pairs) = match &entry {
        Some(entry) => (&entry.image, &entry.labels),
        None => (b"", &spec.annotations),
    };
    let names = [labels, &spec.annotations].map(|pairs| pairs.get(NERDCTL_NAME));
    let name = names.into_iter().find(|name| !name.is_empty());
    let mut record = Record::new(name.unwrap_or(id.as_bytes()), image, false)?;
    record.metadata.labels = context.select_labels(labels);
    record.network = spec.network();
    Ok(record)
}

/// A fault comes with the root that it is about.
fn look_up(
    dir: &HostDir,
    folder: &str,
    context: &Context,
) -> Result<Option<Entry>, (PathBuf, Fault)> {
    let (namespace, name) = split(folder);
    let ask = |root: &Path| database::look_up(&context.host, root, namespace, name);
    match database::root_of(dir, folder) {
        Ok(root) => ask(&root).map_err(|fault| (root, fault)),
        Err(fault) if fault.is_shortage() => Err((PathBuf::new(), fault)),
        // These roots are guesses, so it is no fault if they are not there.
        Err(_) => (locate::containerd::data_roots(context).into_iter())
            .map(|root| optional(ask(&root)).map_err(|fault| (root, fault)))
            .find_map(|found| found.map(Option::flatten).transpose())
            .transpose(),
    }
}

fn no_database(root: &Path, fault: Fault, host: &Host) -> String {
    let folder = root.join(database::FOLDER);
    let mount = host.mount_option(&folder);
    let (folder, file) = (folder.display(), database::FILE);
    let cure = match fault {
        Fault::Missing => format!("mount it with {mount}"),
        Fault::Denied => cure_for_denial(true).into(),
        _ => "it is read again for each new container".into(),
    };
    format!(
        "containerd containers lack their image or labels: cannot read {folder}/{file}: {fault}; {cure}"
    )
}

/// Anyone may look at a namespace's folder, whose link count gives its subfolders away. Without
/// that sign, a containerd that runs nothing, or only Docker's containers, would raise an alarm.
fn has_default_bundles(store: &Store) -> bool {
    let namespace = store.open().and_then(|dir| dir.child(DEFAULT_NAMESPACE));
    namespace.is_ok_and(|dir| fstat(dir).is_ok_and(|stat| stat.st_nlink > 2))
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
