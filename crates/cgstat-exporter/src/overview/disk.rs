//! Who fills the disk: the largest writable layers, logs and volumes.

use std::collections::HashSet;

use super::gather::Table;
use super::groups::{self, is_on};
use super::row::Row;
use super::words;
use crate::metrics::{Family, Sample, Snapshot};

pub const MAX_USERS: usize = 10;
/// Of the containers that mount one volume, so many are named.
const MAX_MOUNTERS: usize = 3;

#[derive(Default)]
pub struct Disk {
    /// The largest first.
    pub users: Vec<DiskUser>,
    /// The containers that have no size, or none yet.
    pub unmeasured: usize,
    pub filesystems: Vec<Filesystem>,
}

pub struct DiskUser {
    pub bytes: f64,
    /// The container, or those that mount the volume.
    pub who: String,
    /// Such as `log` or `volume data`.
    pub what: String,
}

pub struct Filesystem {
    pub device: String,
    pub used: f64,
    pub size: f64,
    pub has_containers: bool,
}

enum Part<'a> {
    Layer(&'a Row),
    Log(&'a Row),
    Volume(&'a Sample),
}

impl Disk {
    pub(super) fn new(snapshot: &Snapshot, table: &Table) -> Self {
        let mut parts = Vec::new();
        for row in &table.rows {
            let layer = row.disk.map(|all| all - row.logs.unwrap_or(0.0));
            parts.extend(layer.map(|bytes| (bytes, Part::Layer(row))));
            parts.extend(row.logs.map(|bytes| (bytes, Part::Log(row))));
        }
        let volumes = snapshot.column(Family::VolumeUsage).iter();
        if is_on(snapshot, groups::VOLUMES) {
            parts.extend(volumes.map(|it| (it.value as f64, Part::Volume(it))));
        }
        parts.retain(|&(bytes, _)| bytes > 0.0);
        parts.sort_by(|a, b| b.0.total_cmp(&a.0));

        let user = |(bytes, part): &(f64, Part<'_>)| {
            let (who, what) = match part {
                Part::Layer(row) => (container(row), "writable layer".into()),
                Part::Log(row) => (container(row), "log".into()),
                Part::Volume(volume) => {
                    let name = words::name(snapshot.label(volume.detail, "volume"));
                    (mounters(snapshot, table, volume), format!("volume {name}"))
                }
            };
            let bytes = *bytes;
            DiskUser { bytes, who, what }
        };
        let is_unmeasured = |row: &&Row| {
            let metadata = row.subject.identity().metadata();
            // Once the runtime has forgotten a container, only the end of its cgroup is left.
            let is_kept = row.state.has_processes() || !row.subject.path().starts_with(b"/");
            metadata.is_some() && is_kept && row.disk.is_none()
        };
        Self {
            users: parts.iter().take(MAX_USERS).map(user).collect(),
            unmeasured: match is_on(snapshot, groups::LAYERS) {
                true => table.rows.iter().filter(is_unmeasured).count(),
                false => 0,
            },
            filesystems: filesystems(snapshot),
        }
    }

    /// Says that the list may lack the largest.
    pub fn caveat(&self) -> Option<String> {
        let containers = words::count(self.unmeasured as u64, "container");
        (self.unmeasured > 0).then(|| format!("No size is known yet for {containers}."))
    }
}

fn container(row: &Row) -> String {
    match row.state.has_processes() {
        true => row.name(),
        false => format!("{} ({})", row.name(), row.state.name()),
    }
}

fn mounters(snapshot: &Snapshot, table: &Table, volume: &Sample) -> String {
    let labels = snapshot.detail_text(volume.detail);
    let mounts = snapshot.column(Family::VolumeInfo).iter();
    let mut rows = mounts
        .filter(|mount| snapshot.detail_text(mount.detail) == labels)
        .filter_map(|mount| table.row(mount.subject as usize));
    let names: Vec<_> = rows.by_ref().take(MAX_MOUNTERS).map(container).collect();
    match (names.join(", "), rows.count()) {
        (names, _) if names.is_empty() => "no container".into(),
        (names, 0) => names,
        (names, more) => format!("{names} and {more} more"),
    }
}

/// Those of the host that are on a device or hold a container, which leaves out most tmpfs.
fn filesystems(snapshot: &Snapshot) -> Vec<Filesystem> {
    let of_host = |it: &&Sample| snapshot.subjects()[it.subject as usize].path() == b"/";
    let device = |it: &Sample| snapshot.label(it.detail, "device");
    let [usage, sizes] = [Family::FsUsage, Family::FsLimit].map(|it| snapshot.column(it));
    let of_containers: HashSet<_> = usage.iter().filter(|it| !of_host(it)).map(device).collect();
    // The host's come first in both columns, in the order in which their labels were made.
    let sizes = &sizes[..sizes.iter().take_while(of_host).count()];
    let filesystem = |used: &Sample| {
        let at = sizes.binary_search_by_key(&used.detail.index(), |it| it.detail.index());
        let (size, device) = (sizes[at.ok()?].value, device(used));
        let has_containers = of_containers.contains(device);
        let matters = has_containers || device.starts_with(b"/dev/");
        (size > 0 && matters).then(|| Filesystem {
            device: words::name(device),
            used: used.value as f64,
            size: size as f64,
            has_containers,
        })
    };
    usage
        .iter()
        .filter(of_host)
        .filter_map(filesystem)
        .collect()
}
