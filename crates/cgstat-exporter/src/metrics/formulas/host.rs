//! The families that come from outside cgroupfs.

use crate::metrics::families::Family;
use crate::metrics::snapshot::Snapshot;
use crate::metrics::subject::Subject;
use crate::model::{HostMemory, Machine, Processors, Space, Traffic};

/// The subjects of the machine's families.
pub struct MachineSubjects {
    ids: Subject,
    versions: Subject,
}

impl MachineSubjects {
    pub fn new(machine: &Machine) -> Self {
        Self {
            ids: Subject::new(&[
                ("boot_id", &machine.boot_id),
                ("machine_id", &machine.machine_id),
                ("system_uuid", &machine.system_uuid),
            ]),
            versions: Subject::new(&[
                ("kernelVersion", &machine.kernel_version),
                ("osVersion", &machine.os_version),
            ]),
        }
    }
}

/// Each argument is `None` if it could not be read. The current subject must have no labels.
pub fn put_machine(
    out: &mut Snapshot,
    subjects: Option<&MachineSubjects>,
    processors: Option<Processors>,
    memory: Option<HostMemory>,
) {
    let has_failed = subjects.is_none() || processors.is_none() || memory.is_none();
    out.put(Family::MachineScrapeError, u64::from(has_failed));
    let Some(subjects) = subjects else { return };
    let (processors, memory) = (processors.unwrap_or_default(), memory.unwrap_or_default());
    out.begin(&subjects.ids);
    out.put(Family::MachineCpuCores, processors.logical);
    out.put(Family::MachinePhysicalCores, processors.cores);
    out.put(Family::MachineSockets, processors.sockets);
    out.put(Family::MachineMemory, memory.total);
    out.put(Family::MachineSwap, memory.swap_total);
    if !subjects.versions.labels().is_empty() {
        out.begin(&subjects.versions);
        out.put(Family::VersionInfo, 1);
    }
}

pub fn put_no_scrape_error(out: &mut Snapshot) {
    out.put(Family::ScrapeError, 0);
}

pub fn put_traffic(out: &mut Snapshot, interface: &[u8], received: Traffic, sent: Traffic) {
    let detail = out.detail(&[("interface", interface)]);
    for (family, value) in [
        (Family::NetworkReceiveBytes, received.bytes),
        (Family::NetworkReceivePackets, received.packets),
        (Family::NetworkReceiveErrors, received.errors),
        (Family::NetworkReceiveDropped, received.dropped),
        (Family::NetworkTransmitBytes, sent.bytes),
        (Family::NetworkTransmitPackets, sent.packets),
        (Family::NetworkTransmitErrors, sent.errors),
        (Family::NetworkTransmitDropped, sent.dropped),
    ] {
        out.put_with(family, detail, value);
    }
}

pub fn put_space(out: &mut Snapshot, device: &[u8], space: Space) {
    let detail = out.detail(&[("device", device)]);
    out.put_with(Family::FsUsage, detail, space.used_bytes);
    out.put_with(Family::FsLimit, detail, space.limit_bytes);
    out.put_with(Family::FsInodesTotal, detail, space.inodes);
    out.put_with(Family::FsInodesFree, detail, space.free_inodes);
}

pub fn put_open_files_limit(out: &mut Snapshot, soft: i64) {
    let detail = out.detail(&[("ulimit", b"max_open_files")]);
    out.put_with(Family::UlimitsSoft, detail, soft.cast_unsigned());
}
