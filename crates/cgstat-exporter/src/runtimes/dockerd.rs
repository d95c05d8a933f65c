//! The settings of Docker's daemon: where it keeps its files, and where it puts cgroups.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::context::Context;
use super::json::{Few, Text, embedded};
use super::placement::{Placement, clean_path, slice_path};
use crate::host::{Fault, optional};
use crate::model::ContainerId;

const SETTINGS: &str = "/etc/docker/daemon.json";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Storage {
    data_root: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Cgroups {
    cgroup_parent: Text,
    exec_opts: Few<Text>,
}

/// The defaults stand in for a file that stays unusable, but not during a shortage.
fn settings<T: Default + serde::de::DeserializeOwned>(
    what: &str,
    context: &Context,
) -> Result<T, Fault> {
    let settings = optional(context.host.read(SETTINGS))
        .and_then(|text| embedded(text.unwrap_or_default().trim_ascii()));
    settings.or_else(|fault| {
        let message = format_args!("cannot read {what} from {SETTINGS}: {fault}");
        (context.telemetry.errors).report(fault.metadata_kind(), message);
        context.unless_shortage(fault).map(|()| T::default())
    })
}

pub fn data_root(context: &Context) -> Result<Option<PathBuf>, Fault> {
    Ok(settings::<Storage>("data-root", context)?.data_root)
}

/// The daemon's flags are out of sight, so the tree has to show which driver is in use.
pub fn placement(cgroupfs: &Path, context: &Context) -> Result<Placement, Fault> {
    let settings = settings::<Cgroups>("cgroup-parent", context)?;
    let chosen = settings.exec_opts.iter().find_map(|option| {
        let (key, value) = option.split_at(memchr::memchr(b'=', option)?);
        (key.trim_ascii()
            .eq_ignore_ascii_case(b"native.cgroupdriver"))
        .then(|| value[1..].trim_ascii() == b"systemd")
    });
    let has = |name| cgroupfs.join(name).exists();
    // systemd's driver is the default on v2 under systemd. The other leaves its parent behind.
    let seems_systemd = || has("cgroup.controllers") && has("system.slice") && !has("docker");
    Ok(Placement {
        uses_systemd: chosen.unwrap_or_else(seems_systemd),
        parent: settings.cgroup_parent.0,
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
