//! Tells from a cgroup's path what it may be, and which workload it is in.

use memchr::memmem;

use super::{guests, slurm, units};
use crate::model::{Component, ContainerId, Guest, Identity, PodUid, Role, WorkloadKind};
use crate::runtimes::{self, Candidate, Runtime, Store};

pub const SCOPE: &[u8] = b".scope";

#[derive(Debug)]
pub enum Shape<'a> {
    Container {
        id: ContainerId,
        is_scope: bool,
        place: Place,
    },
    Pod(PodUid),
    Described(Description<'a>),
}

/// What the paths of sibling containers have in common.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// The path up to the container's ID.
    pub stem: Box<[u8]>,
    /// Indexes into [`runtimes::ALL`] of those that claim it, the likeliest first. Never empty.
    claimants: Box<[u8]>,
    /// The user whose slice this is in, and whose rootless runtime may know it.
    pub user: Option<u32>,
    pub pod: Option<PodUid>,
    /// A pod that is the runtime's own, and not Kubernetes's.
    pub runtime_pod: Option<ContainerId>,
    /// False inside a job, which is the workload.
    pub is_head: bool,
}

impl Place {
    pub fn runtimes(&self) -> impl Iterator<Item = &'static dyn Runtime> {
        (self.claimants.iter()).map(|&index| runtimes::ALL[usize::from(index)])
    }

    pub fn likely_runtime(&self) -> &'static dyn Runtime {
        runtimes::ALL[usize::from(self.claimants[0])]
    }

    pub fn may_be_in(&self, store: &Store) -> bool {
        self.runtimes()
            .any(|runtime| runtime.name() == store.runtime.name())
            && store.user.is_none_or(|user| self.user == Some(user))
    }
}

/// A unit, a job or a guest.
#[derive(Debug)]
pub struct Description<'a> {
    /// Without its owner.
    pub identity: Identity,
    pub uid: Option<u32>,
    /// The path of the job that it is or is a step of, if that path names no user.
    pub job: Option<&'a [u8]>,
}

/// The head of the workload that the cgroup is in, which may be the cgroup itself.
///
/// That is the outermost container, guest or job, or if there is none the outermost service or
/// scope. So a Quadlet's container is a head although it is inside a service, and the services
/// inside a guest are none.
pub fn head_of(path: &[u8]) -> Option<&[u8]> {
    let mut unit = None;
    for (cgroup, child) in with_children(path) {
        if is_isolated(cgroup, child) || slurm::job(cgroup).is_some() {
            return Some(cgroup.path);
        }
        if units::runs_a_program(cgroup) && !slurm::holds_jobs(cgroup) && !is_helper(cgroup) {
            unit = unit.or(Some(cgroup.path));
        }
    }
    unit
}

/// The cgroups above `head` that would pass for heads themselves, since a path cannot show what is
/// below it. Workloads do not nest, so these are none.
pub fn holders_of(head: &[u8]) -> impl Iterator<Item = &[u8]> {
    fn holder(head: &[u8]) -> Option<&[u8]> {
        head_of(Component::last_of(head)?.above())
    }
    std::iter::successors(holder(head), |&head| holder(head))
}

pub fn is_inner(path: &[u8]) -> bool {
    head_of(path).is_some_and(|head| head != path)
}

pub fn is_container_or_pod(path: &[u8]) -> bool {
    matches!(
        classify(path),
        Some(Shape::Container { .. } | Shape::Pod(_))
    )
}

pub fn classify(path: &[u8]) -> Option<Shape<'_>> {
    let cgroup = Component::last_of(path)?;
    // What runs inside a container or a guest is counted there already, and is not the host's.
    if with_children(path).any(|(above, child)| child.is_some() && is_isolated(above, child)) {
        return None;
    }
    let (is_head, user) = (head_of(path) == Some(path), units::user(cgroup));
    if let Some((id, candidate, claimants)) = container(cgroup) {
        let place = Place {
            stem: path[..cgroup.above().len() + 1 + candidate.prefix.len()].into(),
            claimants,
            user,
            pod: enclosing_pod(cgroup),
            runtime_pod: runtime_pod(cgroup),
            is_head,
        };
        let is_scope = candidate.is_scope;
        return Some(Shape::Container {
            id,
            is_scope,
            place,
        });
    }
    if let Some(uid) = pod_uid(cgroup) {
        return Some(Shape::Pod(uid));
    }
    let (role, uid, job) = if let Some(found) = slurm::job_or_step(cgroup) {
        let job = found.uid.is_none().then_some(found.path);
        (Role::Job(found.job), found.uid, job)
    } else if let Some((kind, name)) = guest(cgroup) {
        let (name, unit) = (name.into(), units::unit(cgroup));
        (
            Role::Guest(Box::new(Guest { kind, name, unit })),
            user,
            None,
        )
    } else {
        (Role::Unit(units::unit(cgroup)?), user, None)
    };
    let identity = Identity {
        role,
        is_head,
        owner: None,
    };
    Some(Shape::Described(Description { identity, uid, job }))
}

/// Each component of `path`, outermost first, with the one that follows it.
fn with_children(path: &[u8]) -> impl Iterator<Item = (Component<'_>, Option<Component<'_>>)> {
    let children = Component::all_of(path).skip(1).map(Some).chain([None]);
    Component::all_of(path).zip(children)
}

/// Whether the cgroup is a container or a guest. A runtime's pod can be named like a container,
/// and then only its child tells them apart.
fn is_isolated(cgroup: Component<'_>, child: Option<Component<'_>>) -> bool {
    let is_in_pod = |child| runtime_pod(child).is_some() && container(child).is_some();
    container(cgroup).is_some() && !child.is_some_and(is_in_pod) || guest(cgroup).is_some()
}

/// A cgroup such as `machine-.scope` has the form of a guest's, but names none.
fn guest(cgroup: Component<'_>) -> Option<(WorkloadKind, Vec<u8>)> {
    guests::guest(cgroup).filter(|(_, name)| !name.is_empty())
}

fn container(cgroup: Component<'_>) -> Option<(ContainerId, Candidate<'_>, Box<[u8]>)> {
    let name = cgroup.name.strip_suffix(SCOPE).unwrap_or(cgroup.name);
    let (prefix, hex) = name.split_at(name.len().checked_sub(ContainerId::DIGITS)?);
    let id = ContainerId::parse(hex).filter(|_| !is_helper(cgroup))?;
    let candidate = Candidate {
        prefix,
        is_scope: name != cgroup.name,
        is_in_pod: enclosing_pod(cgroup).is_some(),
    };
    let claim = |&index: &u8| runtimes::ALL[usize::from(index)].claim(&candidate);
    let mut claimants: Vec<_> = (0..runtimes::ALL.len() as u8).collect();
    claimants.retain(|index| claim(index).is_some());
    claimants.sort_by_key(|index| std::cmp::Reverse(claim(index)));
    (!claimants.is_empty()).then(|| (id, candidate, claimants.into()))
}

fn is_helper(cgroup: Component<'_>) -> bool {
    runtimes::ALL
        .iter()
        .any(|runtime| runtime.is_helper(cgroup))
}

fn runtime_pod(container: Component<'_>) -> Option<ContainerId> {
    (runtimes::ALL.iter()).find_map(|runtime| runtime.pod_of(container))
}

/// The pod is the container's parent, or else is named in front of a colon in its own name.
fn enclosing_pod(container: Component<'_>) -> Option<PodUid> {
    pod_uid(container).or_else(|| pod_uid(container.parent()?))
}

fn pod_uid(cgroup: Component<'_>) -> Option<PodUid> {
    let name = cgroup.name.split(|&byte| byte == b':').next()?;
    let uid = match name.strip_suffix(b".slice") {
        Some(slice) => &slice[memmem::rfind(slice, b"-pod")? + 4..],
        None => name.strip_prefix(b"pod")?,
    };
    PodUid::parse(uid).filter(|_| memmem::find(cgroup.path, b"kubepods").is_some())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const UID: &str = "11111111-2222-3333-4444-555555555555";

    fn summary(pattern: &str) -> String {
        let path = pattern
            .replace("ID", &"ab".repeat(32))
            .replace("OTHER", &"cd".repeat(32))
            .replace("U-", UID)
            .replace("U_", &UID.replace('-', "_"));
        match classify(path.as_bytes()) {
            Some(Shape::Container {
                id,
                is_scope,
                place,
            }) => {
                let rebuilt = [
                    &place.stem[..],
                    &id.hex(),
                    if is_scope { SCOPE } else { b"" },
                ]
                .concat();
                assert_eq!(rebuilt, path.as_bytes());
                assert!(place.pod.is_none() || place.pod == PodUid::parse(UID.as_bytes()));
                let pod = if place.pod.is_some() { " in pod" } else { "" };
                let user = place
                    .user
                    .map(|uid| format!(" of {uid}"))
                    .unwrap_or_default();
                format!("{}{pod}{user}", place.likely_runtime().name())
            }
            Some(Shape::Pod(uid)) if Some(uid) == PodUid::parse(UID.as_bytes()) => "pod".into(),
            Some(Shape::Described(_)) => "unit".into(),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn knows_each_runtime_under_both_drivers() {
        for (path, expected) in [
            ("/docker/ID", "docker"),
            ("/system.slice/docker-ID.scope", "docker"),
            (
                "/user.slice/user-7.slice/user@7.service/user.slice/docker-ID.scope",
                "docker of 7",
            ),
            ("/kubepods/podU-", "pod"),
            (
                "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podU_.slice",
                "pod",
            ),
            ("/kubepods/burstable/podU-/ID", "containerd in pod"),
            (
                "/kubepods.slice/kubepods-podU_.slice/cri-containerd-ID.scope",
                "containerd in pod",
            ),
            (
                "/system.slice/containerd.service/kubepods-podU_.slice:cri-containerd:ID",
                "containerd in pod",
            ),
            (
                "/kubepods.slice/kubepods-podU_.slice/crio-ID.scope",
                "cri-o in pod",
            ),
            ("/kubepods/podU-/crio-ID", "cri-o in pod"),
            ("/machine.slice/libpod-ID.scope", "podman"),
            (
                "/machine.slice/machine-libpod_pod_OTHER.slice/libpod-ID.scope",
                "podman",
            ),
            ("/libpod_parent/OTHER/libpod-ID", "podman"),
            ("/custom/OTHER/libpod-ID", "podman"),
            ("/system.slice/web.service/libpod-payload-ID", "podman"),
        ] {
            assert_eq!(summary(path), expected, "{path}");
        }
    }

    #[test]
    fn look_alikes_are_not_containers() {
        for (path, expected) in [
            ("/", "None"),
            ("/docker/IDa", "None"),
            ("/podU-", "None"),
            ("/libpod_parent/ID", "None"),
            ("/libpod_parent/ID/conmon", "None"),
            ("/machine.slice/libpod-conmon-ID.scope", "unit"),
            ("/machine.slice/libpod-ID.scope/container", "None"),
            ("/kubepods/podU-/crio-conmon-ID", "None"),
            ("/docker/ID/docker/ID", "None"),
            ("/docker/ID/docker/OTHER", "None"),
            ("/docker/ID/libpod-payload-OTHER", "None"),
            ("/system.slice/docker-ID.scope/kubepods/podU-", "None"),
            (
                "/system.slice/docker-ID.scope/system.slice/cron.service",
                "None",
            ),
            ("/lxc.payload.box/system.slice/docker-ID.scope", "None"),
        ] {
            assert_eq!(summary(path), expected, "{path}");
        }
    }

    #[test]
    fn a_guest_has_a_name() {
        assert_eq!(head_of(b"/lxc.payload."), None);
        assert_eq!(summary("/machine-.scope/docker-ID.scope"), "docker");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn nothing_below_a_container_has_a_meaning(pieces in prop::collection::vec(prop::sample::select(vec![
            &b"/"[..], b"-", b"_", b":", b"\\x", b"\xff", b"1", b"pod", b"kubepods", b".slice", b".scope", b"docker-",
            b"libpod-", b"libpod_pod_", b"lxc", b"machine-qemu\\x2d", b"job_", b"slurm", &[b'a'; 32],
        ]), 0..12)) {
            let tail = [b"/", &pieces.concat()[..]].concat();
            classify(&tail);
            prop_assert!(classify(&[&b"/docker/"[..], &[b'b'; 64], &tail].concat()).is_none());
        }
    }
}
