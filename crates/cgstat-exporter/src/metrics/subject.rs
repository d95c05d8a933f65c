//! What a sample is about: typed values, with their labels escaped once and kept beside them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::escape::{escape_labels, push_label};
use crate::model::{ContainerLabels, Identity, PodName, Role, Unit, WorkloadKind};

/// A cgroup, say, or the machine. Clones share everything.
#[derive(Clone, Debug, Default)]
pub struct Subject(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    identity: Arc<Identity>,
    /// The three sets of labels and then the path, in a row to keep each cgroup small.
    text: Box<[u8]>,
    /// Where each set ends.
    ends: [u32; 3],
}

impl Subject {
    /// For what is not a cgroup.
    pub fn new(labels: &[(&str, &[u8])]) -> Self {
        Self::of_text(
            b"",
            Arc::default(),
            [escape_labels(labels), "".into(), "".into()],
        )
    }

    pub fn of_cgroup(path: &[u8], identity: &Arc<Identity>) -> Self {
        let sets = [
            labels(path, identity),
            description(identity),
            workload(identity),
        ];
        Self::of_text(path, identity.clone(), sets)
    }

    fn of_text(path: &[u8], identity: Arc<Identity>, sets: [String; 3]) -> Self {
        let mut text = Vec::new();
        let ends = sets.map(|set| {
            text.extend_from_slice(set.as_bytes());
            text.len() as u32
        });
        text.extend_from_slice(path);
        let text = text.into();
        Self(Arc::new(Shared {
            identity,
            text,
            ends,
        }))
    }

    /// Empty if it is not a cgroup.
    pub fn path(&self) -> &[u8] {
        &self.0.text[self.0.ends[2] as usize..]
    }

    pub fn identity(&self) -> &Identity {
        &self.0.identity
    }

    pub fn shared_identity(&self) -> &Arc<Identity> {
        &self.0.identity
    }

    /// Whether it was made from this very identity, and so need not be made again.
    pub fn is_of(&self, identity: &Arc<Identity>) -> bool {
        Arc::ptr_eq(&self.0.identity, identity)
    }

    /// The memory that its text takes.
    pub fn bytes(&self) -> usize {
        self.0.text.len()
    }

    /// Those of every series, as `a="x",b="y"`.
    #[inline]
    pub fn labels(&self) -> &[u8] {
        &self.0.text[..self.0.ends[0] as usize]
    }

    /// Those that `cgstat_cgroup_info` adds. Empty for no such series.
    pub(super) fn description(&self) -> &[u8] {
        &self.0.text[self.0.ends[0] as usize..self.0.ends[1] as usize]
    }

    /// Those that `cgstat_workload_info` adds. Empty for no such series.
    pub(super) fn workload(&self) -> &[u8] {
        &self.0.text[self.0.ends[1] as usize..self.0.ends[2] as usize]
    }
}

fn labels(path: &[u8], identity: &Identity) -> String {
    let mut text = escape_labels(&[("id", path)]);
    let push_pod = |text: &mut String, pod: &PodName| {
        push_label(text, "namespace", &pod.namespace);
        push_label(text, "pod", &pod.name);
    };
    if let Some(container) = identity.metadata() {
        push_label(&mut text, "name", &container.name);
        push_label(&mut text, "image", &container.image);
        push_label(&mut text, "container", &container.name_in_pod);
        push_pod(&mut text, &container.pod);
        for label in container_labels(&container.labels) {
            text.extend([",", &label]);
        }
    } else if let Role::Pod(pod) = &identity.role {
        push_pod(&mut text, pod);
    }
    text
}

/// Of keys that give the same name, the first wins. The prefix keeps these names apart from every
/// other label.
fn container_labels(labels: &ContainerLabels) -> Vec<String> {
    let mut by_name = BTreeMap::new();
    for (key, value) in labels.iter() {
        let key = String::from_utf8_lossy(key).replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        by_name
            .entry(format!("container_label_{key}"))
            .or_insert(value);
    }
    let escape = |(name, value): (String, &[u8])| escape_labels(&[(&name, value)]);
    let mut escaped: Vec<_> = by_name.into_iter().map(escape).collect();
    escaped.sort_unstable();
    escaped
}

fn description(identity: &Identity) -> String {
    let of_unit = |kind: &str, unit: Option<&Unit>, guest: &[u8]| {
        escape_labels(&[
            ("kind", kind.as_bytes()),
            ("unit", unit.map_or(b"", |unit| &unit.name)),
            ("slice", unit.map_or(b"", |unit| &unit.slice)),
            ("guest", guest),
        ])
    };
    let text = match &identity.role {
        Role::Plain | Role::Container(_) | Role::Pod(_) => return String::new(),
        Role::Unit(unit) => of_unit(unit.kind, Some(unit), b""),
        Role::Guest(guest) => match (guest.kind, &guest.unit) {
            // Queries select these as the service or scope that they also are.
            (WorkloadKind::Nspawn, Some(unit)) => of_unit(unit.kind, Some(unit), b""),
            (kind, unit) => of_unit(kind_name(kind), unit.as_ref(), &guest.name),
        },
        Role::Job(job) => escape_labels(&[
            (
                "kind",
                if job.step.is_empty() {
                    b"slurm_job"
                } else {
                    b"slurm_step"
                },
            ),
            ("slurm_job", &job.number),
            ("slurm_sluid", &job.sluid),
            ("slurm_step", &job.step),
        ]),
    };
    with_owner(text, identity)
}

fn workload(identity: &Identity) -> String {
    let Some(kind) = identity.workload() else {
        return String::new();
    };
    let kind = kind_name(kind).as_bytes();
    let mut text = escape_labels(&[("kind", kind), ("workload", &identity.title())]);
    if let Role::Job(job) = &identity.role {
        push_label(&mut text, "slurm_job", &job.number);
        push_label(&mut text, "slurm_sluid", &job.sluid);
    }
    with_owner(text, identity)
}

fn with_owner(mut text: String, identity: &Identity) -> String {
    if let Some(user) = &identity.owner {
        push_label(&mut text, "uid", user.uid.to_string());
        push_label(&mut text, "user", &user.name);
    }
    text
}

fn kind_name(kind: WorkloadKind) -> &'static str {
    match kind {
        WorkloadKind::Container => "container",
        WorkloadKind::SlurmJob => "slurm_job",
        WorkloadKind::Lxc => "lxc",
        WorkloadKind::Nspawn => "nspawn",
        WorkloadKind::Libvirt => "libvirt",
        WorkloadKind::ProxmoxVm => "proxmox_vm",
        WorkloadKind::Service => "service",
        WorkloadKind::Scope => "scope",
    }
}
