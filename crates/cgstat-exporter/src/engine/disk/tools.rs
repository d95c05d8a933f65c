//! What a thread finds folders and names their filesystems with.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cgstat::Device;
use rustix::fs::fstatvfs;

use crate::host::{
    DeviceNames, Fault, FaultLog, FileFacts, HostDir, MountKind, MountTable, mount_kind, space_of,
};
use crate::runtimes::Context;
use crate::runtimes::disk::{Finder, Folder};

/// A number can be given to another device, so names are looked up again when they are this old.
const MAX_NAME_AGE: Duration = Duration::from_secs(5 * 60);
const MAX_NOTED_VOLUMES: usize = 16;

#[derive(Clone)]
pub struct Filesystem {
    pub device: Arc<[u8]>,
    pub limit_bytes: Option<u64>,
}

pub struct Tools {
    pub finder: Finder,
    names: HashMap<Device, Arc<[u8]>>,
    names_since: Instant,
    passed_over: Vec<Box<str>>,
}

impl Tools {
    pub fn new(context: Context) -> Self {
        Self {
            finder: Finder::new(context),
            names: HashMap::new(),
            names_since: Instant::now(),
            passed_over: Vec::new(),
        }
    }

    /// This is no warning, because nothing is wrong and nothing would cure it.
    pub fn note_passed_over(&mut self, volume: &str) {
        let noted = &mut self.passed_over;
        if noted.len() < MAX_NOTED_VOLUMES && !noted.iter().any(|it| **it == *volume) {
            noted.push(volume.into());
            log::info!(
                "the volume {} has no size while it is a network or FUSE mount, a symlink, or on a device that is not mounted",
                volume.escape_debug()
            );
        }
    }

    pub fn filesystem(&mut self, folder: &Folder) -> Result<Filesystem, Fault> {
        if self.names_since.elapsed() > MAX_NAME_AGE {
            (self.names, self.names_since) = (HashMap::new(), Instant::now());
        }
        let (dir, context) = (folder.open()?, &self.finder.context);
        let number = FileFacts::of(&dir, b"")?.device;
        let device = match self.names.get(&number) {
            Some(known) => known.clone(),
            None => name(number, &dir, context)?,
        };
        self.names.insert(number, device.clone());
        Ok(Filesystem {
            device,
            limit_bytes: space_of(&fstatvfs(&dir)?).limit_bytes,
        })
    }
}

/// The same name as the root cgroup's series have for that filesystem.
fn name(device: Device, dir: &HostDir, context: &Context) -> Result<Arc<[u8]>, Fault> {
    let faults = FaultLog(context.telemetry.clone());
    let mut mounts = MountTable::new(&context.host);
    if let Some(mount) = mounts.of_device(device, &faults) {
        return Ok(mount.source[..].into());
    }
    match mount_kind(dir) {
        // The files of a Btrfs subvolume have a device number that no mount has.
        Ok(MountKind::Local { source, .. }) => Ok(source.into()),
        Err(fault) if fault.is_shortage() => Err(fault),
        _ => {
            let name = DeviceNames::new(&context.host).name(device, &mut mounts, &faults);
            Ok(name.as_bytes().into())
        }
    }
}
