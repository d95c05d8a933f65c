//! The families that come from a cgroup's own files, under cAdvisor's formulas.

mod cpu;
mod hugetlb;
mod io;
mod memory;
mod numa;
mod oom;
mod pids;
mod pressure;
mod settings;
mod sources;
mod spec;

use std::collections::HashSet;

pub use pids::list_processes;
pub use settings::{Inherited, Settings};

use super::system::System;
use crate::cgroups::Reader;
use crate::exits::Counters;
use crate::metrics::{Collector, Collectors};
use crate::metrics::{Detail, Snapshot};
use crate::model::{HostMemory, WorkloadKind};

/// One cgroup, while its samples are taken.
pub struct Cgroup<'a, 'tree> {
    pub files: &'a mut Reader<'tree>,
    pub out: &'a mut Snapshot,
    pub system: &'a mut System,
    pub shared: &'a mut Shared,
    pub settings: &'a Settings,
    pub inherited: Inherited,
    pub kind: Option<WorkloadKind>,
    pub is_root: bool,
    /// Filled in on the way, in case this is the last that is seen of the cgroup.
    pub counters: Counters,
}

/// What all the cgroups of one scrape have in common.
#[derive(Default)]
pub struct Shared {
    host_memory: HostMemory,
    cpu_total: Detail,
    faults: [Detail; 4],
    devices: io::Devices,
    /// The node, scope and type of each row met in the current file.
    numa_rows: HashSet<(u32, &'static str, &'static str)>,
}

impl Shared {
    pub fn start_scrape(&mut self, host_memory: HostMemory, out: &mut Snapshot) {
        self.host_memory = host_memory;
        self.cpu_total = out.detail(&[("cpu", b"total")]);
        self.faults = memory::fault_details(out);
        self.devices.clear();
    }
}

impl Cgroup<'_, '_> {
    /// Files of one hierarchy are read together, so that its directory is opened only once.
    pub fn collect(&mut self) {
        spec::collect(self);
        if self.is_on(Collector::Cpu) {
            cpu::collect(self);
        } else if self.is_on(Collector::Exits) {
            cpu::collect_total(self);
        }
        let events = memory::collect(self);
        if self
            .collectors()
            .has_any(&[Collector::Oom, Collector::Exits])
        {
            oom::collect(self, events);
        }
        if self.is_on(Collector::MemoryNuma) {
            numa::collect(self);
        }
        if self.is_on(Collector::DiskIo) {
            io::collect(self);
        }
        if self.is_on(Collector::Pids) {
            pids::collect(self);
        }
        if self.is_on(Collector::Hugetlb) {
            hugetlb::collect(self);
        }
        if self.is_on(Collector::Pressure) {
            pressure::collect(self);
        }
    }

    fn collectors(&self) -> Collectors {
        self.out.collectors()
    }

    fn is_on(&self, collector: Collector) -> bool {
        self.collectors().has(collector)
    }
}
