//! The families that come from a cgroup's own files, under cAdvisor's formulas.

use std::collections::HashSet;

use cgstat::Device;

use super::{cpu, io, memory, spec};
use crate::metrics::families::Family;
use crate::metrics::snapshot::{Detail, Snapshot};
use crate::model::{HostMemory, Inherited, Reading, Settings};

const PRESSURE: [[Family; 2]; 3] = [
    [Family::PressureCpuSome, Family::PressureCpuFull],
    [Family::PressureMemorySome, Family::PressureMemoryFull],
    [Family::PressureIoSome, Family::PressureIoFull],
];

/// Everything that is known of one cgroup's files.
pub struct Cgroup<'a> {
    pub reading: &'a Reading,
    pub settings: &'a Settings,
    pub in_force: Inherited,
    /// Only for a job.
    pub cpuset_size: Option<u64>,
    pub host: HostMemory,
    pub is_root: bool,
}

/// The labels that many cgroups of one scrape share.
#[derive(Default)]
pub struct SharedLabels {
    cpu_total: Detail,
    faults: [Detail; 4],
    devices: io::DeviceLabels,
    /// The NUMA rows of the current cgroup. A repeated one would repeat its series.
    numa_rows: HashSet<(u32, &'static str, bool)>,
}

impl SharedLabels {
    pub fn start_scrape(&mut self, out: &mut Snapshot) {
        self.cpu_total = out.detail(&[("cpu", b"total")]);
        self.faults = memory::fault_details(out);
        self.devices.clear();
    }
}

/// Leaves out the [`Counts`](crate::model::Counts), which may belong to another cgroup.
pub fn put_cgroup(
    out: &mut Snapshot,
    shared: &mut SharedLabels,
    cgroup: &Cgroup<'_>,
    device_name: impl FnMut(Device) -> String,
) {
    let Cgroup {
        reading, settings, ..
    } = cgroup;
    spec::put(out, settings, cgroup.in_force, cgroup.host, cgroup.is_root);
    out.put(Family::CpusetCpus, cgroup.cpuset_size);
    cpu::put(out, reading, shared.cpu_total);
    let host = cgroup.is_root.then_some(cgroup.host);
    memory::put(out, reading, settings, host, shared.faults);
    io::put(out, &reading.lists.io, &mut shared.devices, device_name);
    out.put(Family::Threads, reading.threads.value());
    for (stalls, [some, full]) in reading.pressure.iter().zip(PRESSURE) {
        out.put_time(some, stalls.some.value());
        out.put_time(full, stalls.full.value());
    }
    for pages in &reading.lists.huge_pages {
        let detail = out.formatted_detail("pagesize", format_args!("{}", pages.size));
        out.put_with(Family::HugetlbUsage, detail, pages.usage.value());
        out.put_with(Family::HugetlbPeak, detail, pages.peak.value());
        out.put_with(Family::HugetlbFailcnt, detail, pages.failures.value());
    }
    shared.numa_rows.clear();
    for row in &reading.lists.numa {
        if shared
            .numa_rows
            .insert((row.node, row.kind, row.includes_descendants))
        {
            let scope = if row.includes_descendants {
                b"hierarchy"
            } else {
                b"container"
            };
            let detail = out.detail(&[
                ("node", itoa::Buffer::new().format(row.node).as_bytes()),
                ("scope", scope),
                ("type", row.kind.as_bytes()),
            ]);
            out.put_with(Family::MemoryNumaPages, detail, row.pages);
        }
    }
}
