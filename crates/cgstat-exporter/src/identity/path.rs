//! Tells from a cgroup's path what it may be, and which workload it is in.

use super::{guests, slurm, units};
use crate::model::{Component, ContainerId, Guest, Identity, PodUid, Role, WorkloadKind};
use crate::runtimes::{self, Candidate, Runtime, Store};

const SCOPE: &[u8] = b".scope";

#[derive(Debug)]
pub enum Shape<'a> {
    Container {
        id: ContainerId,
        ending: Ending,
        place: Place,
    },
    Pod(PodUid),
    Described(Description<'a>),
}

/// What follows the stem in a container's path. Of two cgroups with one ID, the later kind wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    /// The stem is the whole path, which the container's runtime has claimed.
    None,
    Id,
    /// The ID and `.scope`.
    Scope,
}

impl Ending {
    pub fn of(self, id: &[u8]) -> [&[u8]; 2] {
        match self {
            Self::Id => [id, b""],
            Self::Scope => [id, SCOPE],
            Self::None => [b"", b""],
        }
    }
}

/// What the paths of sibling containers have in common.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// The path up to its [`Ending`].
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

/// The container whose runtime says that a cgroup is its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claimant {
    pub id: ContainerId,
    /// An index into [`runtimes::ALL`].
    pub runtime: u8,
}

/// Reads paths, given who claims the cgroups whose names say nothing.
#[derive(Clone, Copy)]
pub struct Paths<'a>(pub &'a dyn Fn(Component<'_>) -> Option<Claimant>);

impl Paths<'_> {
    /// Goes by the names alone.
    pub const UNCLAIMED: Paths<'static> = Paths(&|_| None);

    /// The head of the workload that the cgroup is in, which may be the cgroup itself.
    ///
    /// That is the outermost container, guest or job, or if there is none the outermost service or
    /// scope. So a Quadlet's container is a head although it is inside a service, and the services
    /// inside a guest are none.
    pub fn head_of(self, path: &[u8]) -> Option<&[u8]> {
        let mut unit = None;
        for (cgroup, child) in with_children(path) {
            if self.is_isolated(cgroup, child) || slurm::job(cgroup).is_some() {
                return Some(cgroup.path);
            }
            if units::runs_a_program(cgroup) && !slurm::holds_jobs(cgroup) && !is_helper(cgroup) {
                unit = unit.or(Some(cgroup.path));
            }
        }
        unit
    }

    /// The cgroups above `head` that would pass for heads themselves, since a path cannot show what
    /// is below it. Workloads do not nest, so these are none.
    pub fn holders_of(self, head: &[u8]) -> Vec<&[u8]> {
        let holder = |head| self.head_of(Component::last_of(head)?.above());
        std::iter::successors(holder(head), |&head| holder(head)).collect()
    }

    pub fn is_inner(self, path: &[u8]) -> bool {
        self.head_of(path).is_some_and(|head| head != path)
    }

    pub fn is_container_or_pod(self, path: &[u8]) -> bool {
        matches!(
            self.classify(path),
            Some(Shape::Container { .. } | Shape::Pod(_))
        )
    }

    pub fn classify(self, path: &[u8]) -> Option<Shape<'_>> {
        let cgroup = Component::last_of(path)?;
        // What runs inside a container or a guest is counted there already, and is not the host's.
        let is_inside =
            |(above, child): (_, Option<_>)| child.is_some() && self.is_isolated(above, child);
        if with_children(path).any(is_inside) {
            return None;
        }
        let (is_head, user) = (self.head_of(path) == Some(path), units::user(cgroup));
        let place = |stem: &[u8], claimants| Place {
            stem: stem.into(),
            claimants,
            user,
            pod: enclosing_pod(cgroup),
            runtime_pod: runtime_pod(cgroup),
            is_head,
        };
        if let Some((id, ending, claimants)) = container(cgroup) {
            let stem = path.len() - ending.of(&id.hex()).concat().len();
            let place = place(&path[..stem], claimants);
            return Some(Shape::Container { id, ending, place });
        }
        if let Some(Claimant { id, runtime }) = self.claimant(cgroup) {
            let (ending, place) = (Ending::None, place(path, [runtime].into()));
            return Some(Shape::Container { id, ending, place });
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

    /// `None` also for a cgroup that cannot be claimed.
    pub fn claimant(self, cgroup: Component<'_>) -> Option<Claimant> {
        self.0(cgroup).filter(|_| can_be_claimed(cgroup))
    }

    /// Whether the cgroup is a container or a guest. A runtime's pod can be named like a container,
    /// and then only its child tells them apart.
    fn is_isolated(self, cgroup: Component<'_>, child: Option<Component<'_>>) -> bool {
        let is_in_pod = |child| runtime_pod(child).is_some() && container(child).is_some();
        container(cgroup).is_some() && !child.is_some_and(is_in_pod)
            || guest(cgroup).is_some()
            || self.claimant(cgroup).is_some()
    }
}

/// Goes by the names alone, which is enough for a container that is named by its ID.
pub fn is_inner(path: &[u8]) -> bool {
    Paths::UNCLAIMED.is_inner(path)
}

/// Goes by the names alone.
pub fn is_container_or_pod(path: &[u8]) -> bool {
    Paths::UNCLAIMED.is_container_or_pod(path)
}

/// False if the name says what the cgroup is, or that it groups workloads, which would all lose
/// their names inside a container.
pub fn can_be_claimed(cgroup: Component<'_>) -> bool {
    let is_group = units::unit(cgroup).is_some() && !units::runs_a_program(cgroup)
        || slurm::holds_jobs(cgroup)
        || runtimes::is_usual_parent(cgroup);
    let is_known = container(cgroup).is_some()
        || pod_uid(cgroup).is_some()
        || guest(cgroup).is_some()
        || slurm::job_or_step(cgroup).is_some()
        || is_helper(cgroup);
    !is_group && !is_known
}

/// The ID that the cgroup's name ends in, and what comes before that.
pub fn id_in(cgroup: Component<'_>) -> Option<(&[u8], ContainerId, Ending)> {
    let (name, ending) = match cgroup.name.strip_suffix(SCOPE) {
        Some(name) => (name, Ending::Scope),
        None => (cgroup.name, Ending::Id),
    };
    let (prefix, hex) = name.split_last_chunk::<{ ContainerId::DIGITS }>()?;
    Some((prefix, ContainerId::parse(hex)?, ending))
}

/// Each component of `path`, outermost first, with the one that follows it.
fn with_children(path: &[u8]) -> impl Iterator<Item = (Component<'_>, Option<Component<'_>>)> {
    let children = Component::all_of(path).skip(1).map(Some).chain([None]);
    Component::all_of(path).zip(children)
}

/// A cgroup such as `machine-.scope` has the form of a guest's, but names none.
fn guest(cgroup: Component<'_>) -> Option<(WorkloadKind, Vec<u8>)> {
    guests::guest(cgroup).filter(|(_, name)| !name.is_empty())
}

fn container(cgroup: Component<'_>) -> Option<(ContainerId, Ending, Box<[u8]>)> {
    let (prefix, id, ending) = id_in(cgroup).filter(|_| !is_helper(cgroup))?;
    let candidate = Candidate {
        prefix: runtimes::without_vm_prefix(prefix),
        parent: cgroup.parent_name(),
        is_scope: ending == Ending::Scope,
        is_in_pod: enclosing_pod(cgroup).is_some(),
    };
    let claim = |&index: &u8| runtimes::ALL[usize::from(index)].claim(&candidate);
    let mut claimants: Vec<_> = (0..runtimes::ALL.len() as u8).collect();
    claimants.retain(|index| claim(index).is_some());
    claimants.sort_by_key(|index| std::cmp::Reverse(claim(index)));
    (!claimants.is_empty()).then(|| (id, ending, claimants.into()))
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
    // These names are so short that setting up a faster search would cost more than it saves.
    let find_last = |name: &[u8]| name.array_windows().rposition(|it| it == b"-pod");
    let is_below_kubepods = || cgroup.path.array_windows().any(|it| it == b"kubepods");
    let name = &cgroup.name[..memchr::memchr(b':', cgroup.name).unwrap_or(cgroup.name.len())];
    let uid = match name.strip_suffix(b".slice") {
        Some(slice) => &slice[find_last(slice)? + 4..],
        None => name.strip_prefix(b"pod")?,
    };
    PodUid::parse(uid).filter(|_| is_below_kubepods())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PATHS: Paths<'_> = Paths::UNCLAIMED;
    const UID: &str = "11111111-2222-3333-4444-555555555555";

    fn summary(pattern: &str) -> String {
        let path = pattern
            .replace("ID", &"ab".repeat(32))
            .replace("OTHER", &"cd".repeat(32))
            .replace("U-", UID)
            .replace("U_", &UID.replace('-', "_"));
        match PATHS.classify(path.as_bytes()) {
            Some(Shape::Container { id, ending, place }) => {
                let rebuilt = [&place.stem[..], &ending.of(&id.hex()).concat()].concat();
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
            ("/default/ID", "containerd"),
            ("/system.slice/nerdctl-ID.scope", "containerd"),
            ("/kubepods/podU-/kata_ID", "containerd in pod"),
            ("/kubepods/podU-/kata_crio-ID", "cri-o in pod"),
            ("/docker/kata_ID", "docker"),
            ("/system.slice:docker:ID", "docker"),
            ("/kubepods-podU_.slice:crio:ID", "cri-o in pod"),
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
            ("/kata_overhead/ID", "None"),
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
        assert_eq!(PATHS.head_of(b"/lxc.payload."), None);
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
            PATHS.classify(&tail);
            prop_assert!(PATHS.classify(&[&b"/docker/"[..], &[b'b'; 64], &tail].concat()).is_none());
        }
    }
}
