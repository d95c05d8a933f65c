//! Numbers that come from outside cgroupfs.

use std::collections::HashSet;
use std::fmt::Arguments;
use std::sync::Arc;

use super::layers::Layers;
use crate::host::Host;
use crate::host::devices::Devices;
use crate::host::files::KernelFiles;
use crate::host::machine::{self, Machine};
use crate::host::mountinfo::Mounts;
use crate::host::process::{self, Descriptors};
use crate::host::{Fault, optional};
use crate::host::{filesystems, network};
use crate::identity::{Identity, Pid};
use crate::metrics::Snapshot;
use crate::metrics::{Collector, Collectors};
use crate::telemetry::Telemetry;

/// From `/proc/meminfo`, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostMemory {
    pub total: Option<u64>,
    pub swap_total: Option<u64>,
    pub swap_free: Option<u64>,
}

pub struct System {
    collectors: Collectors,
    procfs: KernelFiles,
    /// `None` if the procfs in reach is a container's own.
    host_init: Option<Pid>,
    interfaces: HashSet<u64>,
    machine: Machine,
    mounts: Mounts,
    devices: Devices,
    descriptors: Option<Descriptors>,
    layers: Option<Layers>,
    faults: Faults,
}

impl System {
    pub fn new(host: &Host, collectors: Collectors, telemetry: Arc<Telemetry>) -> Self {
        let mut procfs = KernelFiles::new(host.path("/proc"));
        let is_foreign = collectors.has_any(&[Collector::Network, Collector::Process])
            && process::is_a_containers(&mut procfs);
        if is_foreign {
            log::warn!(
                "network counters are left out, because the only procfs is this container's: mount the host's /proc at /rootfs/proc, or share its PID namespace"
            );
        }
        Self {
            collectors,
            host_init: Pid::new(1).filter(|_| !is_foreign),
            interfaces: HashSet::new(),
            machine: Machine::new(host, &mut procfs),
            mounts: Mounts::new(host),
            devices: Devices::new(host),
            descriptors: collectors
                .has(Collector::Process)
                .then(|| Descriptors::new(host)),
            layers: collectors
                .has(Collector::Disk)
                .then(|| Layers::start(telemetry.clone()))
                .flatten(),
            faults: Faults(telemetry),
            procfs,
        }
    }

    /// Starts a scrape: reads the host's facts and adds the machine's samples, as subjects of their own.
    pub fn collect_machine(&mut self, snapshot: &mut Snapshot) -> HostMemory {
        self.devices.begin_scrape();
        let mut memory = Ok(HostMemory::default());
        // The root cgroup's limits and swap are the host's.
        if self.collectors.has_any(&[
            Collector::Machine,
            Collector::Memory,
            Collector::Spec,
            Collector::Limits,
        ]) {
            memory = machine::memory(&mut self.procfs);
        }
        let memory = self.faults.check(memory, format_args!("/proc/meminfo"));
        if self.collectors.has(Collector::Machine) {
            self.machine
                .collect(memory, &mut self.procfs, &self.faults, snapshot);
        }
        memory.unwrap_or_default().unwrap_or_default()
    }

    /// Adds the host's network, filesystems and ulimit to the current subject, the root cgroup.
    pub fn collect_root(&mut self, snapshot: &mut Snapshot) {
        self.collect_through(self.host_init, self.host_init, snapshot);
        if self.collectors.has(Collector::Filesystem) {
            filesystems::collect(self.mounts.local(&self.faults), &self.faults, snapshot);
        }
    }

    /// Adds a container's network, writable layer and ulimit to the current subject.
    pub fn collect_container(&mut self, identity: &Identity, snapshot: &mut Snapshot) {
        self.collect_through(identity.pid, identity.network_pid, snapshot);
        if let (Some(layers), Some(layer)) = (&self.layers, &identity.layer)
            && let Some(usage) = layers.usage(layer)
        {
            let mounts = self.mounts.as_last_read(&self.faults);
            match mounts.iter().find(|mount| mount.device == usage.device) {
                Some(mount) => usage.put(&mount.source, snapshot),
                None => usage.put(
                    self.device_name(usage.device.0, usage.device.1).as_bytes(),
                    snapshot,
                ),
            }
        }
    }

    fn collect_through(
        &mut self,
        pid: Option<Pid>,
        network_pid: Option<Pid>,
        snapshot: &mut Snapshot,
    ) {
        if let Some(pid) = network_pid.filter(|_| self.collectors.has(Collector::Network)) {
            let collected = network::collect(&mut self.procfs, pid, &mut self.interfaces, snapshot);
            let _ = self
                .faults
                .check(collected, format_args!("/proc/{pid}/net/dev"));
        }
        if let Some(pid) = pid.filter(|_| self.collectors.has(Collector::Process)) {
            let collected = process::collect_ulimit(&mut self.procfs, pid, snapshot);
            let _ = self
                .faults
                .check(collected, format_args!("/proc/{pid}/limits"));
        }
    }

    /// Adds the descriptors and sockets of a cgroup's own processes to the current subject.
    /// A 0 in `pids` is a process outside our PID namespace.
    pub fn collect_descriptors(&mut self, pids: &[u32], snapshot: &mut Snapshot) {
        if let Some(descriptors) = &mut self.descriptors {
            descriptors.collect(pids, &self.faults, snapshot);
        }
    }

    /// `/dev/NAME`, or `MAJOR:MINOR` where no name is known. Never the same for two devices.
    pub fn device_name(&mut self, major: u32, minor: u32) -> &str {
        self.devices
            .name((major, minor), &mut self.mounts, &self.faults)
    }

    /// Unix seconds.
    pub fn boot_time(&self) -> Option<u64> {
        self.machine.boot_time
    }
}

/// A major and a minor number.
pub type Device = (u32, u32);

pub struct Faults(pub Arc<Telemetry>);

impl Faults {
    /// Reports a fault. A missing file is none: the process has ended, or the host has no such file.
    pub fn check<T>(
        &self,
        result: Result<T, Fault>,
        file: Arguments<'_>,
    ) -> Result<Option<T>, Fault> {
        optional(result).inspect_err(|fault| {
            self.0
                .errors
                .report(fault.kind(), format_args!("cannot read {file}: {fault}"));
        })
    }
}
