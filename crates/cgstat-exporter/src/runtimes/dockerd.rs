//! Where Docker's daemon puts cgroups.

use std::path::Path;

use super::context::Context;
use super::locate::dockerd::Dockerd;
use super::placement::{Placement, clean_path, slice_path};
use crate::host::Fault;
use crate::model::ContainerId;

/// If the daemon's settings choose no driver, the tree has to show which is in use.
pub fn placement(cgroupfs: &Path, context: &Context) -> Result<Placement, Fault> {
    context.met_shortage.set(false);
    let daemon = Dockerd::of_system(context).swap_remove(0);
    // The defaults stand in for a file that stays unusable, but not during a shortage.
    if context.met_shortage.take() {
        return Err(Fault::Busy);
    }
    let options = daemon.values(&["--exec-opt"], "exec-opts");
    let chosen = options.iter().rev().find_map(|option| {
        let (key, value) = option.split_once('=')?;
        (key.trim().eq_ignore_ascii_case("native.cgroupdriver")).then(|| value.trim() == "systemd")
    });
    let parent = daemon.values(&["--cgroup-parent"], "cgroup-parent").pop();
    let has = |name| cgroupfs.join(name).exists();
    // systemd's driver is the default on v2 under systemd. The other leaves its parent behind.
    let seems_systemd = || has("cgroup.controllers") && has("system.slice") && !has("docker");
    Ok(Placement {
        uses_systemd: chosen.unwrap_or_else(seems_systemd),
        parent: parent.unwrap_or_default().into(),
    })
}

/// `own_parent` is the container's `--cgroup-parent`, and `user` the owner of a rootless daemon.
pub fn cgroup(
    id: &ContainerId,
    own_parent: &[u8],
    user: Option<u32>,
    placement: &Placement,
) -> Vec<u8> {
    // A rootless daemon has settings of its own, and makes cgroups only through systemd.
    let (above, default): (String, &[u8]) = match user {
        Some(uid) => (
            format!("/user.slice/user-{uid}.slice/user@{uid}.service"),
            b"user.slice",
        ),
        None if !placement.parent.is_empty() => (String::new(), &placement.parent),
        None if placement.uses_systemd => (String::new(), b"system.slice"),
        None => (String::new(), b"/docker"),
    };
    let parent = if own_parent.is_empty() {
        default
    } else {
        own_parent
    };
    let parent = &parent[..parent.len().min(nix::libc::PATH_MAX as usize)];
    // systemd's driver accepts nothing but a slice, and no one names one for the other driver.
    match slice_path(parent) {
        Some(slice) => [above.as_bytes(), &slice, b"/docker-", &id.hex(), b".scope"].concat(),
        None => [&clean_path(parent)[..], b"/", &id.hex()].concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rootless_and_odd_parents() {
        let hex = "a".repeat(ContainerId::DIGITS);
        let id = ContainerId::parse(hex.as_bytes()).unwrap();
        let manager = "/user.slice/user-7.slice/user@7.service";
        for (parent, user, expected) in [
            ("", Some(7), "MANAGER/user.slice/docker-ID.scope"),
            ("ci.slice", Some(7), "MANAGER/ci.slice/docker-ID.scope"),
            ("-.slice", None, "/docker-ID.scope"),
            ("/a.slice", None, "/a.slice/ID"),
            ("../a/./b/../c", None, "/a/c/ID"),
            ("/", None, "/ID"),
        ] {
            let found = cgroup(&id, parent.as_bytes(), user, &Placement::default());
            let expected = expected.replace("MANAGER", manager).replace("ID", &hex);
            assert_eq!(String::from_utf8(found).unwrap(), expected);
        }
    }
}
