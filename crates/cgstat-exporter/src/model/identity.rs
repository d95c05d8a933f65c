//! What a cgroup is: a container, a pod, a unit, a job or a guest.

use std::sync::Arc;

use super::health::HealthRecord;
use super::life::Life;
use super::origin::Origin;
use super::path::ContainerId;

/// A name as the host spells it, which need not be UTF-8. It is empty if it is not known.
pub type Name = Box<[u8]>;

/// As many digits of an ID as `docker ps` shows.
const SHORT_ID_DIGITS: usize = 12;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub role: Role,
    /// Whether the cgroup stands for a whole workload, as the head of its subtree.
    pub is_head: bool,
    pub owner: Option<User>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Plain,
    Container(Container),
    /// A Kubernetes pod, which groups workloads and is none itself.
    Pod(PodName),
    Unit(Unit),
    /// A Slurm job, or one of its steps.
    Job(Job),
    Guest(Box<Guest>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkloadKind {
    Container,
    SlurmJob,
    Lxc,
    Nspawn,
    Libvirt,
    ProxmoxVm,
    Service,
    Scope,
}

impl Identity {
    /// The kind of workload that the cgroup is the head of.
    pub fn workload(&self) -> Option<WorkloadKind> {
        match &self.role {
            _ if !self.is_head => None,
            Role::Container(_) => Some(WorkloadKind::Container),
            Role::Job(_) => Some(WorkloadKind::SlurmJob),
            Role::Guest(guest) => Some(guest.kind),
            Role::Unit(unit) if unit.kind == "service" => Some(WorkloadKind::Service),
            Role::Unit(_) => Some(WorkloadKind::Scope),
            Role::Plain | Role::Pod(_) => None,
        }
    }

    /// What a person calls it. Empty for a plain cgroup.
    pub fn title(&self) -> Vec<u8> {
        match &self.role {
            Role::Plain => Vec::new(),
            Role::Container(container) => match &container.metadata {
                None => container.id.hex()[..SHORT_ID_DIGITS].into(),
                Some(named) if named.pod.name.is_empty() => named.name.to_vec(),
                Some(named) => join(&[&named.pod.namespace, &named.pod.name, &named.name_in_pod]),
            },
            Role::Pod(pod) => join(&[&pod.namespace, &pod.name]),
            Role::Unit(unit) => unit.name.to_vec(),
            Role::Job(job) if job.number.is_empty() => job.sluid.to_vec(),
            Role::Job(job) => job.number.to_vec(),
            Role::Guest(guest) => guest.name.to_vec(),
        }
    }

    pub fn metadata(&self) -> Option<&Metadata> {
        match &self.role {
            Role::Container(container) => container.metadata.as_deref(),
            _ => None,
        }
    }

    pub fn is_container_or_pod(&self) -> bool {
        matches!(self.role, Role::Container(_) | Role::Pod(_))
    }

    /// How much is still to be learnt: 0 for nothing. A name or a user can be read only at some
    /// times in a workload's life, so of two identities of one cgroup the later may be the poorer.
    pub fn unknowns(&self) -> u8 {
        match &self.role {
            Role::Container(container) => container.metadata.is_none().into(),
            Role::Pod(pod) => pod.name.is_empty().into(),
            Role::Job(job) => {
                // A task starts as root and then becomes its user, so root may not be the answer.
                let user = self.owner.as_ref().map_or(2, |user| (user.uid == 0).into());
                user + if job.number.is_empty() { 3 } else { 0 }
            }
            Role::Plain | Role::Unit(_) | Role::Guest(_) => 0,
        }
    }
}

fn join(names: &[&[u8]]) -> Vec<u8> {
    let known = names.iter().copied().filter(|name| !name.is_empty());
    known.collect::<Vec<_>>().join(&b'/')
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub name: Name,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container {
    pub id: ContainerId,
    /// `None` until the runtime's files have been read.
    pub metadata: Option<Box<Metadata>>,
}

/// What a runtime's files say of a container. Times are Unix seconds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    pub name: Name,
    pub image: Name,
    pub pod: PodName,
    pub name_in_pod: Name,
    pub labels: ContainerLabels,
    pub created: Option<u64>,
    pub started: Option<u64>,
    pub restarts: Option<u64>,
    /// Only from a runtime that keeps a record of stopped containers.
    pub life: Option<Life>,
    pub health: HealthRecord,
    pub origin: Option<Arc<Origin>>,
    /// Its folder in the origin's `dir`, if that is not named by the [`ContainerId`]. The name is
    /// then the ID that its runtime knows it by.
    pub folder: Option<Box<str>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodName {
    pub namespace: Name,
    pub name: Name,
}

/// A container's own keys and values. They share one buffer, since a container may have dozens.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ContainerLabels {
    text: Box<[u8]>,
    /// The lengths of each key and of its value.
    lengths: Box<[(u32, u32)]>,
    pub matches: LabelMatches,
}

/// Whether any of a container's labels, exported or not, is one that flags include or exclude.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LabelMatches {
    pub is_included: bool,
    pub is_excluded: bool,
}

impl ContainerLabels {
    pub fn new(pairs: &[(&[u8], &[u8])]) -> Self {
        let bytes = pairs
            .iter()
            .flat_map(|&(key, value)| key.iter().chain(value));
        let lengths = pairs
            .iter()
            .map(|(key, value)| (key.len() as u32, value.len() as u32));
        Self {
            text: bytes.copied().collect(),
            lengths: lengths.collect(),
            matches: LabelMatches::default(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut rest = &*self.text;
        self.lengths.iter().filter_map(move |&(key, value)| {
            let key = rest.split_off(..key as usize)?;
            Some((key, rest.split_off(..value as usize)?))
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    /// The suffix of its name, such as `service`.
    pub kind: &'static str,
    pub name: Name,
    pub slice: Name,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Job {
    /// The digits that `squeue` prints.
    pub number: Name,
    /// Slurm 26.05 names a job's cgroup by this ID in place of the number.
    pub sluid: Name,
    /// Empty for the job itself.
    pub step: Name,
}

/// A system container or a virtual machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guest {
    pub kind: WorkloadKind,
    pub name: Name,
    /// The systemd unit that its cgroup also is.
    pub unit: Option<Unit>,
}
