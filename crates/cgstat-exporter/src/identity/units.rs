//! systemd's units, from the path alone.

use crate::model::{Component, Unit, number};

const UNIT_TYPES: [&str; 6] = ["service", "scope", "slice", "socket", "mount", "swap"];

pub fn unit(cgroup: Component<'_>) -> Option<Unit> {
    let (kind, name) = type_and_name(cgroup)?;
    let slice = match cgroup.parent().and_then(type_and_name) {
        Some(("slice", slice)) => slice,
        _ => b"",
    };
    Some(Unit {
        kind,
        name: name.into(),
        slice: slice.into(),
    })
}

/// Whether the cgroup is a service or a scope. A user's manager does not count, since it only
/// groups that user's units.
pub fn runs_a_program(cgroup: Component<'_>) -> bool {
    matches!(type_and_name(cgroup), Some(("service" | "scope", _)))
        && cgroup.between("user@", ".service").is_none()
}

/// The user whose slice the cgroup is in.
pub fn user(cgroup: Component<'_>) -> Option<u32> {
    std::iter::successors(Some(cgroup), |cgroup| cgroup.parent())
        .find_map(|cgroup| number(cgroup.between("user-", ".slice")?))
}

/// The name is as `systemctl` shows it.
fn type_and_name(cgroup: Component<'_>) -> Option<(&'static str, &[u8])> {
    let dot = memchr::memrchr(b'.', cgroup.name).filter(|&dot| dot > 0)?;
    let kind = UNIT_TYPES
        .into_iter()
        .find(|kind| kind.as_bytes() == &cgroup.name[dot + 1..])?;
    // systemd puts an underscore before a name that could be taken for a kernel file.
    Some((kind, cgroup.name.strip_prefix(b"_").unwrap_or(cgroup.name)))
}
