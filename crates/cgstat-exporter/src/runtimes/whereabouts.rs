//! Where a bundle's `cgroupsPath` puts its container.

use super::placement::{clean_path, slice_path};
use crate::model::{Component, ContainerId};

/// Kata Containers puts this before the last name of a path that is not systemd's.
const KATA_PREFIX: &[u8] = b"kata_";
const USUAL_PARENTS: [&str; 6] = [
    "/default",
    "/docker",
    "/k8s.io",
    "/libpod_parent",
    "/lxc",
    "/machine",
];
/// As long as a path that the kernel takes.
const MAX_PATH_BYTES: usize = 4096;

/// One way to know a container's cgroup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Whereabouts {
    /// The cgroup has this path.
    At(Box<[u8]>),
    /// Its path ends in these names. What comes before them depends on where the runtime runs.
    EndsWith(Box<[u8]>),
    /// Its name ends in the container's ID, or in that and `.scope`.
    NamedById,
}

impl Whereabouts {
    /// Every cgroup that a runtime may make of the `cgroups_path` of the bundle called `name`.
    /// `user` owns a rootless runtime.
    pub fn of(name: &str, cgroups_path: &[u8], user: Option<u32>) -> Vec<Self> {
        let clean = clean_path(cgroups_path);
        if cgroups_path.is_empty() {
            if ContainerId::parse(name.as_bytes()).is_some() {
                return vec![Self::NamedById];
            }
            // What runc chooses, without systemd and with it.
            let chosen = [format!("/{name}"), format!("/runc-{name}.scope")];
            return chosen
                .map(|it| Self::EndsWith(it.into_bytes().into()))
                .into();
        }
        let Some(last) = Component::last_of(&clean).filter(|_| clean.len() <= MAX_PATH_BYTES)
        else {
            return Vec::new();
        };
        if let Some(scope) = scope_path(cgroups_path, user) {
            // A runtime that does not use systemd takes the same text for a relative path.
            return vec![Self::At(scope.into()), Self::EndsWith(clean.into())];
        }
        let renamed = [last.above(), b"/", KATA_PREFIX, last.name].concat();
        let paths = [clean.into(), renamed.into()];
        match cgroups_path.starts_with(b"/") {
            true => paths.map(Self::At).into(),
            false => paths.map(Self::EndsWith).into(),
        }
    }
}

/// The scope that systemd makes for `SLICE:PREFIX:NAME`.
fn scope_path(text: &[u8], user: Option<u32>) -> Option<Vec<u8>> {
    let (slice, prefix, name) = split_systemd(text)?;
    let (manager, usual_slice) = match user {
        Some(uid) => (
            format!("/user.slice/user-{uid}.slice/user@{uid}.service"),
            "user.slice",
        ),
        None => (String::new(), "system.slice"),
    };
    let slice = match slice {
        b"" => slice_path(usual_slice.as_bytes())?,
        chosen => slice_path(chosen)?,
    };
    Some(
        [
            manager.as_bytes(),
            &slice,
            b"/",
            prefix,
            b"-",
            name,
            b".scope",
        ]
        .concat(),
    )
}

fn split_systemd(text: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let mut parts = text.split(|&byte| byte == b':');
    let found = (parts.next()?, parts.next()?, parts.next()?);
    (parts.next().is_none() && !text.contains(&b'/')).then_some(found)
}

/// Whether a runtime or kubelet puts its workloads below this cgroup when it does not use systemd.
pub fn is_usual_parent(cgroup: Component<'_>) -> bool {
    let is_of_pods = cgroup.name == b"kubepods" || cgroup.parent_name() == b"kubepods";
    is_of_pods || USUAL_PARENTS.iter().any(|it| it.as_bytes() == cgroup.path)
}

/// What comes before the ID in a cgroup's name, without Kata's addition.
pub fn without_vm_prefix(prefix: &[u8]) -> &[u8] {
    prefix.strip_prefix(KATA_PREFIX).unwrap_or(prefix)
}

/// Whether Kata has named the cgroup by a sandbox's ID although no bundle leads to it. It has the
/// sandbox's threads other than its virtual CPUs, or a sandbox that has no `config.json`.
pub fn is_vm_helper(cgroup: Component<'_>) -> bool {
    matches!(
        cgroup.parent_name(),
        b"kata_overhead" | b"kata-overhead.slice" | b"kata_sandboxed_pod"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(cgroups_path: &str, user: Option<u32>) -> String {
        let describe = |it| match it {
            Whereabouts::At(path) => path.escape_ascii().to_string(),
            Whereabouts::EndsWith(names) => format!("*{}", names.escape_ascii()),
            Whereabouts::NamedById => "ID".into(),
        };
        let all = Whereabouts::of("web", cgroups_path.as_bytes(), user);
        Vec::from_iter(all.into_iter().map(describe)).join(" ")
    }

    #[test]
    fn reads_each_form_of_path() {
        for (cgroups_path, expected) in [
            ("", "*/web */runc-web.scope"),
            ("/", ""),
            ("/a/..", ""),
            ("/a//b/", "/a/b /a/kata_b"),
            ("../a", "*/a */kata_a"),
            ("/a.slice:b:c", "/a.slice:b:c /kata_a.slice:b:c"),
            (":b:c", "/system.slice/b-c.scope */:b:c"),
            ("-.slice:b:c", "/b-c.scope */-.slice:b:c"),
            (
                "a-b.slice:c:d",
                "/a.slice/a-b.slice/c-d.scope */a-b.slice:c:d",
            ),
            (&"/a".repeat(3000), ""),
        ] {
            assert_eq!(summary(cgroups_path, None), expected, "{cgroups_path}");
        }
        assert_eq!(
            summary(":b:c", Some(7)),
            "/user.slice/user-7.slice/user@7.service/user.slice/b-c.scope */:b:c"
        );
    }
}
