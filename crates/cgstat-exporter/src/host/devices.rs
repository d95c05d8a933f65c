//! Names of block devices.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use cgstat::Device;

use super::dir::HostDir;
use super::fault::{Fault, FaultLog, optional};
use super::files::KernelFiles;
use super::mountinfo::{MountTable, parse_device};
use super::root::Host;

/// A number can be given to another device, so names are looked up again when they are this old.
const MAX_AGE: Duration = Duration::from_secs(60);
/// These are named only if they are mounted, as cAdvisor does it.
const VIRTUAL_PREFIXES: [&str; 3] = ["loop", "ram", "sr"];

pub struct DeviceNames {
    block: KernelFiles,
    /// `None` for a device that was looked for and has no name.
    names: HashMap<Device, Option<String>>,
    scanned_at: Option<Instant>,
    is_due: bool,
    /// The outcome of this scrape's scan. There is only one, so that no name changes midway.
    scan_succeeded: Option<bool>,
}

impl DeviceNames {
    pub fn new(host: &Host) -> Self {
        Self {
            block: KernelFiles::new(host.path("/sys/block")),
            names: HashMap::new(),
            scanned_at: None,
            is_due: true,
            scan_succeeded: None,
        }
    }

    pub fn begin_scrape(&mut self) {
        self.is_due = self.scanned_at.is_none_or(|at| at.elapsed() >= MAX_AGE);
        self.scan_succeeded = None;
    }

    /// `/dev/NAME`, or `MAJOR:MINOR` where no name is known. Never the same for two devices.
    pub fn name(&mut self, device: Device, mounts: &mut MountTable, faults: &FaultLog) -> String {
        let is_known = self.names.contains_key(&device);
        if self.scan_succeeded.is_none() && (self.is_due || !is_known) {
            let scanned = self.scan(mounts, faults);
            self.scan_succeeded = Some(faults.check(scanned, format_args!("/sys/block")).is_ok());
        }
        if self.scan_succeeded == Some(true) {
            self.names.entry(device).or_default();
        }
        match self.names.get(&device) {
            Some(Some(name)) => name.clone(),
            _ => device.to_string(),
        }
    }

    fn scan(&mut self, mounts: &mut MountTable, faults: &FaultLog) -> Result<(), Fault> {
        let mut listed = Vec::new();
        if let Some(dir) = optional(HostDir::open(self.block.path(format_args!(""))))? {
            dir.for_each_name(|name| listed.extend(str::from_utf8(name).map(str::to_owned)))?;
        }
        listed.retain(|name| {
            !VIRTUAL_PREFIXES
                .iter()
                .any(|prefix| name.starts_with(prefix))
        });
        let mut names = HashMap::new();
        for name in listed {
            match optional(self.number_of(&name)) {
                Ok(device) => {
                    let name = format!("/dev/{name}");
                    names.extend(device.flatten().map(|it| (it, Some(name))));
                }
                // The names that are known are better than a list with a passing gap.
                Err(fault) if fault.is_transient() => return Err(fault),
                Err(fault) => faults.report(fault, format_args!("/sys/block/{name}")),
            }
        }
        let mut taken: HashSet<String> = names.values().flatten().cloned().collect();
        for mount in mounts.local(faults) {
            if let Ok(source) = str::from_utf8(&mount.source)
                && source.starts_with("/dev/")
                && !names.contains_key(&mount.device)
                && taken.insert(source.to_owned())
            {
                names.insert(mount.device, Some(source.to_owned()));
            }
        }
        (self.names, self.scanned_at) = (names, mounts.is_read.then(Instant::now));
        Ok(())
    }

    fn number_of(&mut self, name: &str) -> Result<Option<Device>, Fault> {
        // Each path of a multipath device is hidden, and repeats the device's traffic.
        if optional(self.block.text(format_args!("{name}/hidden")))? == Some("1") {
            return Ok(None);
        }
        let number = self.block.text(format_args!("{name}/dev"))?;
        Ok(parse_device(number.as_bytes()))
    }
}
