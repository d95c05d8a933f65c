//! The settings of one container, from its row in Podman's database.

use serde::Deserialize;

use crate::host::Fault;
use crate::model::{ContainerId, ContainerLabels};
use crate::runtimes::context::Context;
use crate::runtimes::json::{Few, Pairs, Text};
use crate::runtimes::placement::{clean_path, slice_path};

/// Quadlet's units set it.
const UNIT_LABEL: &str = "PODMAN_SYSTEMD_UNIT";
const CGROUPFS_PARENT: &[u8] = b"/libpod_parent";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Row {
    labels: Pairs,
    healthcheck: Option<Healthcheck>,
    health_log_destination: Text,
    #[serde(rename = "restart_policy")]
    restart_policy: Text,
    no_cgroups: bool,
    cgroups_mode: Text,
    cgroup_parent: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Healthcheck {
    test: Few<Text>,
}

pub struct Config {
    pub labels: ContainerLabels,
    pub has_check: bool,
    /// The host's directory that has the results of its check, unless that is the usual one.
    pub health_dir: Option<Vec<u8>>,
    pub restarts_after_success: bool,
}

impl Config {
    pub fn parse(json: &[u8], context: &Context) -> Result<Self, Fault> {
        let row: Row = serde_json::from_slice(json)?;
        let kind = row.healthcheck.as_ref().and_then(|it| it.test.first());
        Ok(Self {
            labels: context.select_labels(&row.labels),
            has_check: kind.is_some_and(|kind| !kind.eq_ignore_ascii_case(b"NONE")),
            health_dir: Some(row.health_log_destination.0)
                .filter(|dir| dir.starts_with(b"/") && dir.len() < nix::libc::PATH_MAX as usize),
            restarts_after_success: matches!(&*row.restart_policy, b"always" | b"unless-stopped"),
        })
    }
}

/// The cgroup that the container has while it runs. [`Fault::Missing`] if it gets none of its own.
pub fn cgroup(json: &[u8], id: &ContainerId, user: Option<u32>) -> Result<Vec<u8>, Fault> {
    let row: Row = serde_json::from_slice(json)?;
    let manager = user.map(|uid| format!("/user.slice/user-{uid}.slice/user@{uid}.service"));
    let (above, id) = (manager.as_deref().unwrap_or_default().as_bytes(), id.hex());
    let parent = &row.cgroup_parent[..row.cgroup_parent.len().min(nix::libc::PATH_MAX as usize)];
    if row.no_cgroups {
        return Err(Fault::Missing);
    }
    // It is then below the cgroup of whatever started it, which is known only for a unit.
    if *row.cgroups_mode == *b"split" {
        let unit = Some(row.labels.get(UNIT_LABEL)).filter(|unit| !unit.is_empty());
        let slice = user.map_or("/system.slice/", |_| "/app.slice/").as_bytes();
        let unit = unit.ok_or(Fault::Missing)?;
        return Ok([above, slice, unit, b"/libpod-payload-", &id].concat());
    }
    // Only the last name of a pod's parent is a slice's.
    let name = parent.rsplit(|&byte| byte == b'/').next();
    match slice_path(name.unwrap_or_default()) {
        Some(slice) => Ok([above, &slice, b"/libpod-", &id, b".scope"].concat()),
        None if parent.is_empty() || user.is_some() && parent == CGROUPFS_PARENT => {
            Err(Fault::Missing)
        }
        None => Ok([&clean_path(parent)[..], b"/libpod-", &id].concat()),
    }
}
