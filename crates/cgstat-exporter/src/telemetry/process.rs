//! The standard `process_*` metrics.
//!
//! The `prometheus` crate's own collector lists `/proc/self/fd` on kernels before 6.2, which with
//! thousands of held files would cost as much as reading them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{Counter, Gauge};
use rustix::process::{Resource, getrlimit};

use crate::clock::{self, Step};

/// Reads a value, or gives `None` where the kernel does not offer it cheaply.
type Probe = fn() -> Option<u64>;

const GAUGES: [(&str, &str, Probe); 5] = [
    (
        "process_start_time_seconds",
        "When the exporter started, in Unix time.",
        || Some(Step::now().to_wall(clock::exporter_start())),
    ),
    (
        "process_resident_memory_bytes",
        "The exporter's pages that are in memory.",
        || statm_bytes(1),
    ),
    (
        "process_virtual_memory_bytes",
        "Size of the exporter's address space.",
        || statm_bytes(0),
    ),
    (
        "process_max_fds",
        "Descriptors that the exporter may have open.",
        || getrlimit(Resource::Nofile).current,
    ),
    (
        "process_open_fds",
        "Descriptors that the exporter has open (Linux 6.2 and later).",
        || {
            std::fs::metadata("/proc/self/fd")
                .ok()
                .map(|listing| listing.len())
                .filter(|&count| count > 0)
        },
    ),
];

#[derive(Clone)]
pub(super) struct ProcessMetrics {
    cpu: Counter,
    gauges: Vec<(Gauge, Probe)>,
    updating: Arc<Mutex<()>>,
}

impl ProcessMetrics {
    pub(super) fn new() -> prometheus::Result<Self> {
        Ok(Self {
            cpu: Counter::new(
                "process_cpu_seconds_total",
                "CPU time that the exporter has used.",
            )?,
            gauges: GAUGES
                .into_iter()
                .map(|(name, help, probe)| Ok((Gauge::new(name, help)?, probe)))
                .collect::<prometheus::Result<_>>()?,
            updating: Arc::default(),
        })
    }
}

impl Collector for ProcessMetrics {
    fn desc(&self) -> Vec<&Desc> {
        let gauges = self.gauges.iter().flat_map(|(gauge, _)| gauge.desc());
        gauges.chain(self.cpu.desc()).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let _updating = crate::lock::lock(&self.updating);
        let mut families = Vec::new();
        if let Ok(used) = clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID) {
            self.cpu.reset();
            self.cpu.inc_by(Duration::from(used).as_secs_f64());
            families.extend(self.cpu.collect());
        }
        for (gauge, probe) in &self.gauges {
            if let Some(value) = probe() {
                gauge.set(value as f64);
                families.extend(gauge.collect());
            }
        }
        families
    }
}

fn statm_bytes(field: usize) -> Option<u64> {
    let statm = std::fs::read_to_string("/proc/self/statm").ok()?;
    let pages: u64 = statm.split(' ').nth(field)?.parse().ok()?;
    Some(pages * crate::page::page_bytes() as u64)
}
