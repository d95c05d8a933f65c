//! Tells from a cgroup's path what it may be.

use std::fmt;

use memchr::memmem;

use super::units::{self, Unit};
use crate::host::files::number;
use crate::runtimes::Runtime;

const ID_DIGITS: usize = 64;
pub const SCOPE: &[u8] = b".scope";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContainerId([u8; ID_DIGITS / 2]);

impl ContainerId {
    pub fn parse(hex: &[u8]) -> Option<Self> {
        decode_hex(hex.iter().copied()).map(Self)
    }

    pub fn hex(&self) -> [u8; ID_DIGITS] {
        std::array::from_fn(|index| {
            let byte = self.0[index / 2];
            b"0123456789abcdef"[usize::from(if index % 2 == 0 { byte >> 4 } else { byte & 15 })]
        })
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(str::from_utf8(&self.hex()).map_err(|_| fmt::Error)?)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PodUid([u8; 16]);

impl PodUid {
    /// A dash would mean nesting in the name of a slice, so kubelet writes underscores there.
    /// The UID of a static pod has neither.
    pub fn parse(text: &[u8]) -> Option<Self> {
        decode_hex(text.iter().copied().filter(|byte| !b"-_".contains(byte))).map(Self)
    }
}

/// Takes exactly two lower-case digits for each byte.
fn decode_hex<const BYTES: usize>(mut digits: impl Iterator<Item = u8>) -> Option<[u8; BYTES]> {
    let mut next = || match digits.next()? {
        digit @ b'0'..=b'9' => Some(digit - b'0'),
        digit @ b'a'..=b'f' => Some(digit - b'a' + 10),
        _ => None,
    };
    let mut bytes = [0; BYTES];
    for byte in &mut bytes {
        *byte = next()? << 4 | next()?;
    }
    digits.next().is_none().then_some(bytes)
}

/// What the paths of sibling containers have in common.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// The path up to the container's ID.
    pub stem: Box<[u8]>,
    /// `None` for a bare ID, which both Docker and containerd use.
    runtime: Option<Runtime>,
    /// The user whose slice this is in, and whose rootless runtime may know it.
    pub user: Option<u32>,
    pub pod: Option<PodUid>,
    pub podman_pod: Option<ContainerId>,
}

impl Place {
    pub fn may_be(&self, runtime: Runtime) -> bool {
        match self.runtime {
            Some(known) => known == runtime,
            None => matches!(runtime, Runtime::Docker | Runtime::Containerd),
        }
    }

    pub fn likely_runtime(&self) -> Runtime {
        self.runtime.unwrap_or(if self.pod.is_some() {
            Runtime::Containerd
        } else {
            Runtime::Docker
        })
    }
}

#[derive(Debug)]
pub enum Shape {
    Container {
        id: ContainerId,
        is_scope: bool,
        place: Place,
    },
    Pod {
        uid: PodUid,
    },
    Unit(Unit),
}

/// One component of a path, with the components before it.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub above: &'a [u8],
    pub name: &'a [u8],
}

impl<'a> Step<'a> {
    fn last_of(path: &'a [u8]) -> Option<Self> {
        let slash = memchr::memrchr(b'/', path)?;
        Some(Self {
            above: &path[..slash],
            name: &path[slash + 1..],
        })
    }

    pub fn parent(self) -> Option<Self> {
        Self::last_of(self.above)
    }

    pub fn parent_name(self) -> &'a [u8] {
        self.parent().map_or(b"", |parent| parent.name)
    }

    /// This step, then its ancestors, nearest first.
    pub fn lineage(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |step| step.parent())
    }

    pub fn between(self, prefix: &str, suffix: &str) -> Option<&'a [u8]> {
        self.name
            .strip_prefix(prefix.as_bytes())?
            .strip_suffix(suffix.as_bytes())
    }

    pub fn user(self) -> Option<u32> {
        self.lineage()
            .find_map(|step| number(step.between("user-", ".slice")?))
    }

    /// The ID, what comes before it in the name, and the runtime that this implies.
    fn container(self) -> Option<(ContainerId, &'a [u8], Option<Runtime>)> {
        let name = self.name.strip_suffix(SCOPE).unwrap_or(self.name);
        let (prefix, hex) = name.split_at(name.len().checked_sub(ID_DIGITS)?);
        let runtime = match prefix {
            b"" if self.parent_name() != b"libpod_parent" && name == self.name => None,
            b"docker-" => Some(Runtime::Docker),
            b"libpod-" | b"libpod-payload-" => Some(Runtime::Podman),
            b"crio-" => Some(Runtime::Crio),
            b"cri-containerd-" => Some(Runtime::Containerd),
            _ if prefix.ends_with(b":cri-containerd:") => Some(Runtime::Containerd),
            _ => return None,
        };
        Some((ContainerId::parse(hex)?, prefix, runtime))
    }

    fn pod_uid(self) -> Option<PodUid> {
        let name = self.name.split(|&byte| byte == b':').next()?;
        let uid = match name.strip_suffix(b".slice") {
            Some(slice) => &slice[memmem::rfind(slice, b"-pod")? + 4..],
            None => name.strip_prefix(b"pod")?,
        };
        let is_kubelets = [self.above, name]
            .iter()
            .any(|part| memmem::find(part, b"kubepods").is_some());
        PodUid::parse(uid).filter(|_| is_kubelets)
    }

    /// The pod that a Podman container is in.
    fn podman_pod(self) -> Option<ContainerId> {
        let parent = self
            .parent()
            .filter(|_| self.name.starts_with(b"libpod-"))?;
        match parent.name.strip_suffix(b".slice") {
            Some(slice) => ContainerId::parse(&slice[memmem::rfind(slice, b"libpod_pod_")? + 11..]),
            None if parent.parent_name() == b"docker" => None,
            None => ContainerId::parse(parent.name),
        }
    }
}

/// The path of the container that a cgroup is inside of.
pub fn enclosing_container(path: &[u8]) -> Option<&[u8]> {
    let ancestors = Step::last_of(path)?.lineage().skip(1);
    ancestors
        .filter(|ancestor| ancestor.container().is_some())
        .map(|ancestor| &path[..ancestor.above.len() + 1 + ancestor.name.len()])
        .find(|path| matches!(classify(path), Some(Shape::Container { .. })))
}

pub fn classify(path: &[u8]) -> Option<Shape> {
    let step = Step::last_of(path)?;
    let podman_pod = step.podman_pod();
    // What runs inside a container or a guest is counted there already, and is not the host's.
    let mut ancestors = step
        .lineage()
        .skip(if podman_pod.is_some() { 2 } else { 1 });
    if ancestors.any(|ancestor| ancestor.container().is_some() || units::guest(ancestor).is_some())
    {
        return None;
    }
    if let Some((id, prefix, runtime)) = step.container() {
        let place = Place {
            stem: path[..step.above.len() + 1 + prefix.len()].into(),
            runtime,
            user: step.user(),
            pod: step.lineage().take(2).find_map(Step::pod_uid),
            podman_pod,
        };
        return Some(Shape::Container {
            id,
            is_scope: step.name.ends_with(SCOPE),
            place,
        });
    }
    match step.pod_uid() {
        Some(uid) => Some(Shape::Pod { uid }),
        None => units::describe(step).map(Shape::Unit),
    }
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
            Some(Shape::Pod { uid }) if Some(uid) == PodUid::parse(UID.as_bytes()) => "pod".into(),
            Some(Shape::Unit(_)) => "unit".into(),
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
