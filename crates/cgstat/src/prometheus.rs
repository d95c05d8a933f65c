//! Exports one cgroup through the `prometheus` crate, version 0.14. Needs the `prometheus` feature.
//!
//! ```
//! let registry = prometheus::Registry::new();
//! # if cgstat::Cgroup::current().is_err() { return Ok(()); }
//! registry.register(Box::new(cgstat::prometheus::Collector::current()?))?;
//!
//! print!("{}", prometheus::TextEncoder::new().encode_to_string(&registry.gather())?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::collections::HashMap;

use ::prometheus::core::{Collector as Collect, Desc};
use ::prometheus::proto::MetricFamily;
use ::prometheus::{Counter, Gauge};

use crate::v2::{Pressure, Stall};
use crate::{Cgroup, Cpu, Error, Io, Limit, Memory, Pids, Pressures, Result};

enum Kind {
    Counter,
    Gauge,
}

struct Family {
    name: &'static str,
    help: &'static str,
    kind: Kind,
    value: fn(&Sample) -> Option<f64>,
}

macro_rules! families {
    ($($kind:ident $name:literal $help:literal |$sample:ident| $value:expr;)+) => {
        const FAMILIES: &[Family] = &[$(
            Family { name: $name, help: $help, kind: Kind::$kind, value: |$sample| $value },
        )+];

        /// Reads a cgroup each time that its registry is gathered.
        ///
        /// A figure that the kernel does not report has no series, and nor has a limit that is not
        /// set. Unlike the rest of this crate, gathering allocates.
        ///
        /// | Metric | Type | Meaning |
        /// |---|---|---|
        $(#[doc = concat!("| `", $name, "` | ", stringify!($kind), " | ", $help, " |")])+
        #[derive(Debug)]
        pub struct Collector {
            cgroup: Cgroup,
            descs: Vec<Desc>,
        }
    };
}

families! {
    Counter "cgroup_cpu_usage_seconds_total" "CPU time used." |s| Some(s.cpu()?.usage()?.as_secs_f64());
    Counter "cgroup_cpu_user_seconds_total" "CPU time in user mode." |s| Some(s.cpu()?.user()?.as_secs_f64());
    Counter "cgroup_cpu_system_seconds_total" "CPU time in the kernel." |s| Some(s.cpu()?.system()?.as_secs_f64());
    Counter "cgroup_cpu_periods_total" "Quota periods in which the cgroup was runnable." |s| Some(s.cpu()?.periods()? as f64);
    Counter "cgroup_cpu_throttled_periods_total" "Periods in which it ran out of quota." |s| Some(s.cpu()?.throttled_periods()? as f64);
    Counter "cgroup_cpu_throttled_seconds_total" "Time throttled, summed over CPUs." |s| Some(s.cpu()?.throttled()?.as_secs_f64());
    Gauge "cgroup_cpu_limit_cores" "CPUs it may keep busy, given its ancestors and cpuset." |s| s.cpu_limit.as_ref().ok()?.value();
    Gauge "cgroup_memory_usage_bytes" "Memory in use, page cache included." |s| Some(s.memory()?.usage()? as f64);
    Gauge "cgroup_memory_working_set_bytes" "Memory in use less inactive page cache." |s| Some(s.memory()?.working_set()? as f64);
    Gauge "cgroup_memory_anon_bytes" "Anonymous memory." |s| Some(s.memory()?.anon()? as f64);
    Gauge "cgroup_memory_file_bytes" "Page cache." |s| Some(s.memory()?.file()? as f64);
    Gauge "cgroup_memory_swap_bytes" "Swap in use." |s| Some(s.memory()?.swap()? as f64);
    Gauge "cgroup_memory_limit_bytes" "Memory it may use, given its ancestors." |s| Some(s.memory_limit.as_ref().ok()?.value()? as f64);
    Counter "cgroup_memory_oom_kills_total" "Processes killed for lack of memory." |s| Some(s.memory()?.oom_kills()? as f64);
    Counter "cgroup_io_read_bytes_total" "Bytes read, summed over block devices." |s| Some(s.io()?.read_bytes()? as f64);
    Counter "cgroup_io_written_bytes_total" "Bytes written, summed over block devices." |s| Some(s.io()?.written_bytes()? as f64);
    Counter "cgroup_io_reads_total" "Reads, summed over block devices." |s| Some(s.io()?.reads()? as f64);
    Counter "cgroup_io_writes_total" "Writes, summed over block devices." |s| Some(s.io()?.writes()? as f64);
    Gauge "cgroup_pids" "Tasks, each thread being one." |s| Some(s.pids()?.current()? as f64);
    Gauge "cgroup_pids_limit" "Its own limit on tasks." |s| Some(s.pids()?.limit()?.value()? as f64);
    Counter "cgroup_pressure_cpu_waiting_seconds_total" "Time in which some task waited for a CPU." |s| s.stalled(Pressures::cpu, Pressure::some);
    Counter "cgroup_pressure_cpu_stalled_seconds_total" "Time in which all tasks waited for a CPU." |s| s.stalled(Pressures::cpu, Pressure::full);
    Counter "cgroup_pressure_memory_waiting_seconds_total" "Time in which some task waited for memory." |s| s.stalled(Pressures::memory, Pressure::some);
    Counter "cgroup_pressure_memory_stalled_seconds_total" "Time in which all tasks waited for memory." |s| s.stalled(Pressures::memory, Pressure::full);
    Counter "cgroup_pressure_io_waiting_seconds_total" "Time in which some task waited for I/O." |s| s.stalled(Pressures::io, Pressure::some);
    Counter "cgroup_pressure_io_stalled_seconds_total" "Time in which all tasks waited for I/O." |s| s.stalled(Pressures::io, Pressure::full);
    Gauge "cgroup_read_error" "1 if a file was there but could not be read, else 0." |s| Some(u8::from(s.has_error()).into());
}

impl Collector {
    /// Exports the cgroup of this process.
    pub fn current() -> Result<Self> {
        Cgroup::current().map(Self::new)
    }

    /// Exports `cgroup`.
    pub fn new(cgroup: Cgroup) -> Self {
        let describe = |family: &Family| {
            Desc::new(
                family.name.into(),
                family.help.into(),
                Vec::new(),
                HashMap::new(),
            )
            .expect(VALID)
        };
        Self {
            cgroup,
            descs: FAMILIES.iter().map(describe).collect(),
        }
    }
}

const VALID: &str = "the names and help texts are valid constants";

impl Collect for Collector {
    fn desc(&self) -> Vec<&Desc> {
        self.descs.iter().collect()
    }

    /// Each call builds its own metrics, so concurrent calls cannot mix their samples.
    fn collect(&self) -> Vec<MetricFamily> {
        let sample = Sample::read(&self.cgroup);
        let present = FAMILIES
            .iter()
            .filter_map(|family| Some((family, (family.value)(&sample)?)));
        present
            .flat_map(|(family, value)| family.with(value))
            .collect()
    }
}

impl Family {
    fn with(&self, value: f64) -> Vec<MetricFamily> {
        match self.kind {
            Kind::Counter => {
                let counter = Counter::new(self.name, self.help).expect(VALID);
                counter.inc_by(value);
                counter.collect()
            }
            Kind::Gauge => {
                let gauge = Gauge::new(self.name, self.help).expect(VALID);
                gauge.set(value);
                gauge.collect()
            }
        }
    }
}

struct Sample {
    cpu: Result<Cpu>,
    cpu_limit: Result<Limit<f64>>,
    memory: Result<Memory>,
    memory_limit: Result<Limit>,
    io: Result<Io>,
    pids: Result<Pids>,
    pressure: Result<Pressures>,
}

impl Sample {
    fn read(cgroup: &Cgroup) -> Self {
        Self {
            cpu: cgroup.cpu(),
            cpu_limit: cgroup.effective_cpu_limit(),
            memory: cgroup.memory(),
            memory_limit: cgroup.effective_memory_limit(),
            io: cgroup.io(),
            pids: cgroup.pids(),
            pressure: cgroup.pressure(),
        }
    }

    fn cpu(&self) -> Option<&Cpu> {
        self.cpu.as_ref().ok()
    }

    fn memory(&self) -> Option<&Memory> {
        self.memory.as_ref().ok()
    }

    fn io(&self) -> Option<&Io> {
        self.io.as_ref().ok()
    }

    fn pids(&self) -> Option<&Pids> {
        self.pids.as_ref().ok()
    }

    fn stalled(
        &self,
        resource: fn(&Pressures) -> Option<Pressure>,
        line: fn(&Pressure) -> Option<Stall>,
    ) -> Option<f64> {
        let pressure = resource(self.pressure.as_ref().ok()?)?;
        Some(line(&pressure)?.duration().as_secs_f64())
    }

    fn has_error(&self) -> bool {
        fn is_bad<T>(result: &Result<T>, skipped: fn(&T) -> Option<&Error>) -> bool {
            result
                .as_ref()
                .map_or_else(Some, skipped)
                .is_some_and(|error| !error.is_absent())
        }

        is_bad(&self.cpu, Cpu::first_error)
            || is_bad(&self.cpu_limit, |_| None)
            || is_bad(&self.memory, Memory::first_error)
            || is_bad(&self.memory_limit, |_| None)
            || is_bad(&self.io, Io::first_error)
            || is_bad(&self.pids, Pids::first_error)
            || is_bad(&self.pressure, Pressures::first_error)
    }
}
