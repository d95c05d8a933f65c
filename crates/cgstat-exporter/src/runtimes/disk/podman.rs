//! Podman's layers, log files and volumes.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;

use super::folder::{Folder, top_folder};
use super::lack::Lack;
use super::layout::{Attachments, Clues, Container, Layout};
use super::volume::{DATA, VOLUMES, Volumes, chosen_name};
use crate::host::{Fault, Host, HostDir, open_place};
use crate::model::Origin;
use crate::runtimes::context::Context;
use crate::runtimes::json::{Few, Pairs, Text};
use crate::runtimes::libpod::Database;
use crate::runtimes::lists::Bookmark;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    log_driver: Text,
    log_path: Text,
    named_volumes: Few<NamedVolume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NamedVolume {
    volume_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeConfig {
    name: Text,
    volume_driver: Text,
    mount_point: Text,
    volume_options: Pairs,
}

pub struct Podman;

impl Layout for Podman {
    fn runtime(&self) -> &'static str {
        "podman"
    }

    fn usage(
        &self,
        container: &Container,
        clues: &mut Clues,
        context: &Context,
    ) -> Result<Vec<Folder>, Lack> {
        let origin = &container.origin;
        let lists = &mut clues.lists;
        let listed =
            (lists.open(origin)).and_then(|()| lists.read(&container.id, &mut Bookmark::default()));
        lists.end();
        let layer = match listed {
            Ok(listed) if !listed.layer.is_empty() => listed.layer,
            Err(fault) if fault.is_transient() => return Err(Lack::within(&origin.root, fault)),
            // Where the list is broken, the lack of names says so already.
            _ => return Ok(Vec::new()),
        };
        let layer = storage_layer(origin, &layer, &context.host)?;
        Ok(vec![layer, container.folder()])
    }

    fn attachments(&self, container: &Container, context: &Context) -> Result<Attachments, Lack> {
        let origin = &container.origin;
        let row = Database::new(origin, &context.host, &context.telemetry).config(&container.id);
        let config = match row.and_then(|row| Ok(serde_json::from_slice(&row)?)) {
            Ok(config) => config,
            Err(fault) if fault.is_transient() => return Err(Lack::within(&origin.root, fault)),
            // The lack of labels says why. A log in the usual place is still found.
            Err(_) => Config::default(),
        };
        let names = config.named_volumes.iter();
        let names = names.filter_map(|it| chosen_name(&it.volume_name).map(Box::from));
        Ok(Attachments {
            volumes: names.collect(),
            ..Attachments::only_logs(log(container, &config, &context.host).map(Vec::from_iter))
        })
    }

    fn has_volumes(&self) -> bool {
        true
    }

    /// Only the database knows of a `volume_path`, and of volumes on devices of their own.
    fn volumes(&self, origin: &Arc<Origin>, context: &Context) -> Volumes {
        let (host, mut volumes) = (&context.host, Volumes::default());
        let usual = top_folder(origin, VOLUMES, host);
        let listed = Database::new(origin, host, &context.telemetry).for_each_volume(|row| {
            let config: VolumeConfig = serde_json::from_slice(row).unwrap_or_default();
            if let Some(name) = chosen_name(&config.name)
                && matches!(&*config.volume_driver, b"" | b"local")
            {
                let needs_mount = !config.volume_options.first(&["device", "type"]).is_empty();
                match parent_of_volume(name, &config, &usual, host) {
                    Ok(parent) => volumes.add(&parent, name, needs_mount),
                    Err(Lack::Gone) => {}
                    Err(lack) => volumes.lack = Some(lack),
                }
            }
        });
        match listed {
            Ok(()) => volumes,
            Err(fault) if fault.is_transient() => Volumes {
                lack: Some(Lack::within(&origin.root, fault)),
                ..volumes
            },
            Err(Fault::NotBuilt) => {
                let mut volumes = Volumes::list(origin, host, |_, _| false);
                volumes.lack.get_or_insert(Lack::NotBuilt);
                volumes
            }
            Err(_) => Volumes::list(origin, host, |_, _| false),
        }
    }
}

/// A layer of the storage library, which CRI-O uses too.
pub fn storage_layer(origin: &Origin, layer: &[u8], host: &Host) -> Result<Folder, Lack> {
    let top = |name| top_folder(origin, name, host);
    match origin
        .dir
        .as_os_str()
        .as_bytes()
        .strip_suffix(b"-containers")
    {
        Some(b"overlay") => Ok(Folder::tree(top("overlay")?, &[layer, b"diff"])),
        Some(b"vfs") => Ok(Folder::tree(top("vfs")?, &[b"dir", layer])),
        driver => Err(Lack::Driver(driver.unwrap_or_default().into())),
    }
}

fn log(container: &Container, config: &Config, host: &Host) -> Result<Option<Folder>, Lack> {
    if !matches!(&*config.log_driver, b"" | b"k8s-file" | b"json-file") {
        return Ok(None);
    }
    let usual = format!("/{}/userdata/ctr.log", container.key);
    let path = &*config.log_path;
    let Some(slash) = memchr::memrchr(b'/', path).filter(|_| !path.ends_with(usual.as_bytes()))
    else {
        let folder = container.folder().child("userdata");
        return Ok(Some(folder.only(&[b"ctr.log"], None)));
    };
    // A user chooses this path, and is not to learn the sizes of others' files by it.
    let (name, owner) = (&path[slash + 1..], container.origin.user);
    let folder = Folder::on_host(&path[..slash.max(1)], 0, host);
    (folder.map(|it| it.only(&[name], owner).mounted())).transpose()
}

/// The store may be in sight under another path than the database has, so the usual place is first.
fn parent_of_volume(
    name: &str,
    config: &VolumeConfig,
    usual: &Result<PathBuf, Lack>,
    host: &Host,
) -> Result<PathBuf, Lack> {
    if let Ok(usual) = usual
        && HostDir::open(usual).is_ok_and(|dir| open_place(dir, name.as_bytes()).is_ok())
    {
        return Ok(usual.clone());
    }
    let recorded = Folder::on_host(&config.mount_point, 2, host).ok_or(Lack::Gone)?;
    match recorded.path == format!("{name}/{DATA}").as_bytes() {
        true => Ok(recorded.mounted()?.root),
        false => Err(Lack::Gone),
    }
}
