//! Numbers that come from outside cgroupfs.

use std::sync::Arc;

use crate::host::Host;
use crate::identity::Identity;
use crate::metrics::Collectors;
use crate::snapshot::Snapshot;
use crate::telemetry::Telemetry;

/// From `/proc/meminfo`, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostMemory {
    pub total: Option<u64>,
    pub swap_total: Option<u64>,
    pub swap_free: Option<u64>,
}

pub struct System {}

impl System {
    pub fn new(_: &Host, _: Collectors, _: Arc<Telemetry>) -> Self {
        Self {}
    }

    /// Starts a scrape: reads the host's facts and adds the machine's samples, as subjects of their own.
    pub fn collect_machine(&mut self, _: &mut Snapshot) -> HostMemory {
        HostMemory::default()
    }

    /// Adds the host's network, filesystems and ulimit to the current subject, the root cgroup.
    pub fn collect_root(&mut self, _: &mut Snapshot) {}

    /// Adds a container's network, writable layer and ulimit to the current subject.
    pub fn collect_container(&mut self, _: &Identity, _: &mut Snapshot) {}

    /// Adds the descriptors and sockets of a cgroup's own processes to the current subject.
    /// A 0 in `pids` is a process outside our PID namespace.
    pub fn collect_descriptors(&mut self, _pids: &[u32], _: &mut Snapshot) {}

    /// `/dev/NAME`, or `MAJOR:MINOR` where no name is known. Never the same for two devices.
    pub fn device_name(&mut self, _major: u32, _minor: u32) -> &str {
        unimplemented!()
    }

    /// Unix seconds.
    pub fn boot_time(&self) -> Option<u64> {
        None
    }
}
