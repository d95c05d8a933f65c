//! Figures as the kernel's files have them.

use std::fmt::Display;

use super::figures::{Figures, PERIOD, PRESSURE_FILES, Stalls, Traffic, Usage, limit};
use crate::{File, v2};

/// The files that one kind of change rewrites.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Group {
    Constants,
    MemoryMax,
    MemoryHigh,
    PidsMax,
    CpuQuota,
    Cpuset,
    Memory,
    Tasks,
    OomKills,
    CpuTime,
    ThrottledTime,
    Io,
    /// With an index into [`PRESSURE_FILES`].
    Stalls(usize),
}

pub(super) struct Rendered {
    pub name: String,
    pub contents: String,
    pub is_in_root: bool,
}

/// A file that every cgroup has.
fn everywhere<T>(file: File<T>, lines: impl Display) -> Rendered {
    let mut contents = lines.to_string();
    if !contents.is_empty() {
        contents.push('\n');
    }
    Rendered {
        name: file.name().into(),
        contents,
        is_in_root: true,
    }
}

/// A file that the root lacks.
fn below_root<T>(file: File<T>, lines: impl Display) -> Rendered {
    Rendered {
        is_in_root: false,
        ..everywhere(file, lines)
    }
}

impl Group {
    pub fn all() -> impl Iterator<Item = Self> {
        use Group::*;

        let limits = [MemoryMax, MemoryHigh, PidsMax, CpuQuota, Cpuset];
        let others = [
            Constants,
            Memory,
            Tasks,
            OomKills,
            CpuTime,
            ThrottledTime,
            Io,
        ];
        let stalls = (0..PRESSURE_FILES.len()).map(Stalls);
        limits.into_iter().chain(others).chain(stalls)
    }

    /// `cpus` is how many the host and the cpusets leave to the cgroup.
    pub fn render(self, figures: &Figures, cpus: u32) -> Vec<Rendered> {
        const CONTROLLERS: &str = "cpuset cpu io memory pids";
        let total = &figures.total;
        match self {
            Self::Constants => vec![
                everywhere(v2::CGROUP_CONTROLLERS, CONTROLLERS),
                everywhere(v2::CGROUP_SUBTREE_CONTROL, CONTROLLERS),
                everywhere(v2::CGROUP_PROCS, ""),
                everywhere(v2::CGROUP_THREADS, ""),
                below_root(v2::CGROUP_TYPE, "domain"),
                below_root(v2::MEMORY_MIN, 0),
                below_root(v2::MEMORY_LOW, 0),
                below_root(v2::MEMORY_SWAP_CURRENT, 0),
            ],
            Self::MemoryMax => vec![below_root(v2::MEMORY_MAX, limit(figures.memory_max))],
            Self::MemoryHigh => vec![below_root(v2::MEMORY_HIGH, limit(figures.memory_high))],
            Self::PidsMax => vec![below_root(v2::PIDS_MAX, limit(figures.pids_max))],
            Self::CpuQuota => {
                let quota = limit(figures.quota);
                vec![below_root(v2::CPU_MAX, format!("{quota} {PERIOD}"))]
            }
            Self::Cpuset => {
                let asked = figures.cpuset.map(cpu_list).unwrap_or_default();
                vec![
                    below_root(v2::CPUSET_CPUS, asked),
                    everywhere(v2::CPUSET_CPUS_EFFECTIVE, cpu_list(cpus)),
                ]
            }
            Self::Memory => vec![
                below_root(v2::MEMORY_PEAK, figures.memory_peak),
                below_root(v2::MEMORY_CURRENT, total.memory()),
                everywhere(v2::MEMORY_STAT, memory_stat(total)),
            ],
            Self::Tasks => {
                let events = [("populated", total.tasks.min(1)), ("frozen", 0)];
                vec![
                    below_root(v2::PIDS_PEAK, figures.tasks_peak),
                    below_root(v2::PIDS_CURRENT, total.tasks),
                    below_root(v2::CGROUP_EVENTS, keyed(&events)),
                ]
            }
            Self::OomKills => vec![
                below_root(v2::MEMORY_EVENTS, events(figures.oom_kills)),
                below_root(v2::MEMORY_EVENTS_LOCAL, events(figures.own_oom_kills)),
            ],
            Self::CpuTime => vec![everywhere(v2::CPU_STAT, cpu_stat(figures))],
            Self::ThrottledTime => {
                let stat = [("throttled_usec", figures.throttled_by_any)];
                vec![everywhere(v2::CPU_STAT_LOCAL, keyed(&stat))]
            }
            Self::Io => vec![everywhere(v2::IO_STAT, io_stat(figures))],
            Self::Stalls(index) => {
                let file = PRESSURE_FILES[index];
                vec![everywhere(file, pressure(file, figures.stalls[index]))]
            }
        }
    }
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.collect::<Vec<_>>().join("\n")
}

fn keyed(entries: &[(&str, u64)]) -> String {
    lines(entries.iter().map(|(key, value)| format!("{key} {value}")))
}

/// The first `count` CPUs. There is at least one.
pub(super) fn cpu_list(count: u32) -> String {
    match count {
        1 => "0".into(),
        _ => format!("0-{}", count - 1),
    }
}

/// The kernel counts shared memory in `file`, but keeps it on the lists of anonymous memory.
fn memory_stat(usage: &Usage) -> String {
    keyed(&[
        ("anon", usage.anon),
        ("file", usage.page_cache + usage.shared),
        ("shmem", usage.shared),
        ("file_dirty", 0),
        ("file_writeback", 0),
        ("inactive_anon", 0),
        ("active_anon", usage.anon + usage.shared),
        ("inactive_file", usage.page_cache),
        ("active_file", 0),
        ("unevictable", 0),
    ])
}

fn events(oom_kills: u64) -> String {
    keyed(&[
        ("low", 0),
        ("high", 0),
        ("max", 0),
        ("oom", oom_kills),
        ("oom_kill", oom_kills),
    ])
}

fn cpu_stat(figures: &Figures) -> String {
    keyed(&[
        ("usage_usec", figures.user + figures.system),
        ("user_usec", figures.user),
        ("system_usec", figures.system),
        ("nr_periods", figures.periods),
        ("nr_throttled", figures.throttled_periods),
        ("throttled_usec", figures.throttled),
    ])
}

fn io_stat(figures: &Figures) -> String {
    lines(
        figures
            .io
            .iter()
            .map(|(device, Traffic { read, written })| {
                format!(
                    "{device} rbytes={} wbytes={} rios={} wios={} dbytes=0 dios=0",
                    read.bytes, written.bytes, read.requests, written.requests
                )
            }),
    )
}

/// The averages are left out, so that they read as absent and not as a wrong 0.
fn pressure(file: File<v2::Pressure>, Stalls { some, full }: Stalls) -> String {
    if file.name() == v2::IRQ_PRESSURE.name() {
        return format!("full total={full}");
    }
    format!("some total={some}\nfull total={full}")
}

/// `/proc/meminfo` of a host with `memory` bytes. Its length never changes, so a reader that
/// makes a second read to find the end finds nothing more.
pub(super) fn meminfo(memory: u64, usage: &Usage) -> String {
    let entries = [
        ("MemTotal:", memory),
        ("MemFree:", memory.saturating_sub(usage.memory())),
        (
            "MemAvailable:",
            memory.saturating_sub(usage.anon + usage.shared),
        ),
        ("Buffers:", 0),
        ("Cached:", usage.page_cache + usage.shared),
        ("Active(file):", 0),
        ("Inactive(file):", usage.page_cache),
        ("SwapTotal:", 0),
        ("SwapFree:", 0),
        ("Dirty:", 0),
        ("Writeback:", 0),
        ("AnonPages:", usage.anon),
        ("Shmem:", usage.shared),
    ];
    let line = |(key, bytes): (&str, u64)| format!("{key:<16}{:>17} kB\n", bytes >> 10);
    entries.map(line).concat()
}
