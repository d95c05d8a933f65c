//! Every metric, declared once.

use super::{Family, Kind, Source};
use crate::Pressures;
use crate::v2::Pressure;

macro_rules! source {
    ($read:expr) => {
        Source::Single($read)
    };
    ($label:literal, $read:expr) => {
        Source::Labelled($label, $read)
    };
}

macro_rules! families {
    ($($kind:ident $name:literal $(by $label:literal)? $help:literal |$snapshot:ident| $value:expr;)+) => {
        static FAMILIES: &[Family] = &[$(
            Family { name: $name, help: $help, kind: Kind::$kind, source: source!($($label,)? |$snapshot| $value) },
        )+];

        /// Every metric that [`read`](super::read) can give. Later releases may add to them.
        ///
        /// | Metric | Type | Meaning |
        /// |---|---|---|
        $(#[doc = concat!("| `", $name, $("{", $label, "}",)? "` | ", stringify!($kind), " | ", $help, " |")])+
        pub fn families() -> impl ExactSizeIterator<Item = &'static Family> + Clone {
            FAMILIES.iter()
        }
    };
}

families! {
    Gauge "cgroup_budget_memory_available_bytes" "Memory that can still be allocated, at the level with the least room. Divide it by cgroup_budget_memory_limit_bytes to see how near the limit is." |s| Some(s.budget()?.memory_available() as f64);
    Gauge "cgroup_budget_memory_limit_bytes" "The tightest memory.max or memory.high here or above, or the host's memory if that is less." |s| Some(s.budget()?.memory_limit() as f64);
    Gauge "cgroup_budget_cpu_cores" "CPUs it may keep busy: the least of quotas, cpuset, affinity and the host's CPUs." |s| Some(s.budget()?.cpus());
    Gauge "cgroup_budget_unseen" by "what" "1 if this cannot be seen, so that the budget may be wrong, else 0." |s| s.unseen();
    Counter "cgroup_cpu_usage_seconds_total" "CPU time used." |s| Some(s.cpu()?.usage()?.as_secs_f64());
    Counter "cgroup_cpu_user_seconds_total" "CPU time in user mode." |s| Some(s.cpu()?.user()?.as_secs_f64());
    Counter "cgroup_cpu_system_seconds_total" "CPU time in the kernel." |s| Some(s.cpu()?.system()?.as_secs_f64());
    Counter "cgroup_cpu_periods_total" "Periods of its own quota in which it was runnable." |s| Some(s.cpu()?.periods()? as f64);
    Counter "cgroup_cpu_throttled_periods_total" "Periods in which it ran out of its own quota. For an ancestor's, see cgroup_cpu_quota_throttled_periods_total." |s| Some(s.cpu()?.throttled_periods()? as f64);
    Counter "cgroup_cpu_throttled_seconds_total" "Time throttled by its own quota, summed over CPUs." |s| Some(s.cpu()?.throttled()?.as_secs_f64());
    Counter "cgroup_cpu_quota_periods_total" by "levels_up" "Periods of the quota of the cgroup (0), its parent (1) and so on, in which anything below was runnable." |s| s.by_level(|level| Some(level.periods() as f64));
    Counter "cgroup_cpu_quota_throttled_periods_total" by "levels_up" "Periods in which that quota ran out, which stops everything below it." |s| s.by_level(|level| Some(level.throttled_periods() as f64));
    Counter "cgroup_cpu_quota_throttled_seconds_total" by "levels_up" "Time for which that quota had run out, summed over CPUs." |s| s.by_level(|level| Some(level.throttled()?.as_secs_f64()));
    Counter "cgroup_cpu_effective_throttled_seconds_total" "Time it was held back by any quota, even a hidden ancestor's, summed over CPUs. Needs Linux 6.6." |s| Some(s.throttling()?.throttled()?.as_secs_f64());
    Gauge "cgroup_cpu_limit_cores" "The tightest quota here or above, or its cpuset, in CPUs. Siblings may share it." |s| s.cpu_limit.as_ref().ok()?.value();
    Gauge "cgroup_memory_usage_bytes" "Memory in use, page cache included." |s| Some(s.memory()?.usage()? as f64);
    Gauge "cgroup_memory_working_set_bytes" "Memory in use less inactive page cache. It leaves out siblings and counts hot cache, so it does not tell the room left." |s| Some(s.memory()?.working_set()? as f64);
    Gauge "cgroup_memory_anon_bytes" "Anonymous memory." |s| Some(s.memory()?.anon()? as f64);
    Gauge "cgroup_memory_file_bytes" "Page cache." |s| Some(s.memory()?.file()? as f64);
    Gauge "cgroup_memory_swap_bytes" "Swap in use." |s| Some(s.memory()?.swap()? as f64);
    Gauge "cgroup_memory_limit_bytes" "The tightest memory.max here or above. Siblings may share it, so use cgroup_budget_memory_available_bytes for the room left." |s| Some(s.memory_limit.as_ref().ok()?.value()? as f64);
    Gauge "cgroup_memory_high_bytes" "Its own memory.high, above which allocation stalls." |s| Some(s.memory()?.high()?.value()? as f64);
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
    Gauge "cgroup_read_error" "1 if the cgroup was removed, or a file was there but could not be read, else 0." |s| Some(u8::from(s.has_error()).into());
}
