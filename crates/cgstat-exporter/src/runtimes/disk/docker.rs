//! Docker's graph drivers, its containerd image store, its log drivers and its local volumes.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use super::folder::{Folder, top_folder};
use super::lack::Lack;
use super::layout::{Attachments, Clues, Container, Layout};
use super::snapshots::Wanted;
use super::volume::{VOLUMES, Volumes, chosen_name};
use crate::model::{Origin, Pid};
use crate::runtimes::context::Context;
use crate::runtimes::docker_state::RECORD;
use crate::runtimes::json::Text;

/// Each driver, and the names before and after the ID of a layer in the driver's folder.
const GRAPH_DRIVERS: [(&str, &str, &str); 5] = [
    ("overlay2", ".", "diff"),
    ("fuse-overlayfs", ".", "diff"),
    ("overlay", ".", "upper"),
    ("aufs", "diff", "."),
    ("vfs", "dir", "."),
];
/// These keep a container's changes in no folder of their own.
const BLOCK_DRIVERS: [&str; 3] = ["btrfs", "devicemapper", "zfs"];
/// The root of a containerd that the daemon has started itself.
const OWN_CONTAINERD: &str = "containerd/daemon";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Record {
    driver: Text,
    state: State,
    mount_points: Option<BTreeMap<Text, MountPoint>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct State {
    pid: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct MountPoint {
    name: Text,
    driver: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct VolumeOptions {
    mount_device: Text,
}

pub struct Docker;

impl Layout for Docker {
    fn runtime(&self) -> &'static str {
        "docker"
    }

    fn usage(
        &self,
        container: &Container,
        clues: &mut Clues,
        context: &Context,
    ) -> Result<Vec<Folder>, Lack> {
        let record: Record = container.folder().record(RECORD)?;
        let driver = &*record.driver;
        let mut on_snapshotter = || {
            let wanted = Wanted {
                key: &container.key,
                namespace: None,
                snapshotter: Some(driver),
                pid: Pid::new(record.state.pid),
                user: container.origin.user,
                likely_root: Some(container.origin.root.join(OWN_CONTAINERD)),
            };
            clues.snapshots.find(&wanted, context)
        };
        let layer = match GRAPH_DRIVERS.iter().find(|it| it.0.as_bytes() == driver) {
            // A snapshotter has this name too.
            Some(graph @ ("fuse-overlayfs", ..)) => graph_layer(container, graph, context)
                .or_else(|lack| on_snapshotter().map_err(|_| lack))?,
            Some(graph) => graph_layer(container, graph, context)?,
            None if driver.is_empty() => return Ok(Vec::new()),
            None if BLOCK_DRIVERS.iter().any(|it| it.as_bytes() == driver) => {
                return Err(Lack::Driver(driver.into()));
            }
            None => on_snapshotter()?,
        };
        Ok(vec![layer, container.folder()])
    }

    fn attachments(&self, container: &Container, context: &Context) -> Result<Attachments, Lack> {
        let folder = container.folder();
        let record: Record = folder.record(RECORD)?;
        let mounts = record.mount_points.unwrap_or_default();
        let named = || (mounts.values()).filter_map(|it| Some((chosen_name(&it.name)?, it)));
        let has_local = named().any(|(_, mount)| *mount.driver == *b"local");
        let place = has_local.then(|| top_folder(&container.origin, VOLUMES, &context.host));
        let json_file = format!("{}-json.log", container.key);
        let logs = vec![
            (folder.child("local-logs")).only(&[b"container.log"], None),
            // A driver that sends logs elsewhere keeps a cache of them for `docker logs`.
            folder.only(&[json_file.as_bytes(), b"container-cached.log"], None),
        ];
        Ok(Attachments {
            logs: Ok(logs),
            volumes: named().map(|(name, _)| name.into()).collect(),
            volumes_lack: place.and_then(Result::err),
        })
    }

    fn has_volumes(&self) -> bool {
        true
    }

    fn volumes(&self, origin: &Arc<Origin>, context: &Context) -> Volumes {
        Volumes::list(origin, &context.host, |parent: &Path, name| {
            let options = Folder::tree(parent, &[name.as_bytes()]).json("opts.json");
            options.is_ok_and(|it: VolumeOptions| !it.mount_device.is_empty())
        })
    }
}

fn graph_layer(
    container: &Container,
    &(driver, before, after): &(&str, &str, &str),
    context: &Context,
) -> Result<Folder, Lack> {
    let top = |name| top_folder(&container.origin, name, &context.host);
    let (layers, images) = (top(driver)?, top("image")?);
    let record = [driver, "layerdb/mounts", &container.key].map(str::as_bytes);
    let record = Folder::tree(images, &record);
    let id = record.read("mount-id").map_err(|it| record.lack(it))?;
    let names = [before.as_bytes(), id.trim_ascii(), after.as_bytes()];
    Ok(Folder::tree(layers, &names))
}
