//! What each crate tells a process about its own room.
//!
//! cgroups-rs and cgroupfs give the contents of files, and leave the answer to the caller. Both get
//! the sum that cgstat does for one level, on the process's own cgroup.

use std::path::PathBuf;

use cgroupfs::CgroupReader;
use cgroups_rs::fs::cgroup::{existing_path, get_cgroups_relative_paths};
use cgroups_rs::fs::cpu::CpuController;
use cgroups_rs::fs::cpuset::CpuSetController;
use cgroups_rs::fs::memory::MemController;
use cgroups_rs::fs::{Cgroup, MaxValue, hierarchies};
use sysinfo::{
    CpuRefreshKind, Pid, Process, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System,
};

/// `None` is no answer, or "unlimited".
pub struct Answer {
    pub memory_limit: Option<u64>,
    pub memory_available: Option<u64>,
    pub cpus: Option<f64>,
}

pub fn cgstat() -> Answer {
    let budget = cgstat::Budget::current().unwrap();
    Answer {
        memory_limit: Some(budget.memory_limit()),
        memory_available: Some(budget.memory_available()),
        cpus: Some(budget.cpus()),
    }
}

/// `Process::cgroup_limits`, or the host's figures where those are less or it has none.
pub fn sysinfo() -> Answer {
    let mut system = system_with_own_process();
    system.refresh_memory();
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    let limits = own_process(&system).cgroup_limits();
    let (total, free) = limits.map(|it| (it.total_memory, it.free_memory)).unzip();
    Answer {
        memory_limit: least([total, Some(system.total_memory())]),
        memory_available: least([free, Some(system.available_memory())]),
        cpus: Some(system.cpus().len() as f64),
    }
}

pub(crate) fn system_with_own_process() -> System {
    let mut system = System::new_with_specifics(RefreshKind::nothing()).unwrap();
    let own = ProcessesToUpdate::Some(&[Pid::from_u32(std::process::id())]);
    system.refresh_processes_specifics(own, false, ProcessRefreshKind::nothing());
    system
}

pub(crate) fn own_process(system: &System) -> &Process {
    system.process(Pid::from_u32(std::process::id())).unwrap()
}

/// Finds the cgroup once, and returns what reads it.
pub fn cgroups_rs() -> impl Fn() -> Answer + Send {
    let is_v2 = hierarchies::is_cgroup2_unified_mode();
    let mut paths = get_cgroups_relative_paths().unwrap();
    if !is_v2 {
        paths = existing_path(paths).unwrap();
    }
    let load = |controller: &str| {
        let path = &paths[if is_v2 { "" } else { controller }];
        Cgroup::load(hierarchies::auto(), path.trim_start_matches('/'))
    };
    let [memory, cpu, cpuset] = ["memory", "cpu", "cpuset"].map(load);
    let memory = memory.controller_of::<MemController>().unwrap().clone();
    let cpu = cpu.controller_of::<CpuController>().unwrap().clone();
    let cpuset = cpuset.controller_of::<CpuSetController>().unwrap().clone();
    move || {
        let all = memory.memory_stat();
        let stat = &all.stat;
        let (other_limit, unclean) = if is_v2 {
            let high = match memory.get_mem().unwrap().high {
                Some(MaxValue::Value(bytes)) => bytes,
                _ => -1,
            };
            (high, stat.raw["file_dirty"] + stat.raw["file_writeback"])
        } else {
            (stat.hierarchical_memory_limit, stat.dirty + stat.writeback)
        };
        let set = cpuset.cpuset();
        let ranges = if is_v2 { set.cpus } else { set.effective_cpus };
        Level {
            limits: [all.limit_in_bytes, other_limit],
            usage: all.usage_in_bytes,
            clean_cache: (stat.active_file + stat.inactive_file).saturating_sub(unclean),
            quota: cpu.cfs_quota().unwrap(),
            period: cpu.cfs_period().unwrap(),
            cpuset: ranges.iter().map(|(first, last)| last - first + 1).sum(),
        }
        .answer()
    }
}

/// The same, or `None` unless the memory controller is on v2.
pub fn cgroupfs() -> Option<impl Fn() -> Answer + Send> {
    // It has no call that finds a process's cgroup.
    let path = PathBuf::from(get_cgroups_relative_paths().unwrap().remove("")?);
    let reader =
        CgroupReader::new_with_relative_path(cgroupfs::DEFAULT_CG_ROOT.into(), path).ok()?;
    reader.read_memory_max().ok()?;
    Some(move || {
        let stat = reader.read_memory_stat().unwrap();
        let cache = stat.active_file.unwrap() + stat.inactive_file.unwrap();
        let unclean = stat.file_dirty.unwrap() + stat.file_writeback.unwrap();
        let cpu = reader.read_cpu_max().unwrap();
        Level {
            limits: [reader.read_memory_max(), reader.read_memory_high()].map(Result::unwrap),
            usage: reader.read_memory_current().unwrap(),
            clean_cache: cache.saturating_sub(unclean),
            quota: cpu.max_usec,
            period: cpu.period_usec,
            cpuset: reader.read_cpuset_cpus_effective().unwrap().cpus.len() as u64,
        }
        .answer()
    })
}

/// One cgroup's figures as those two crates give them: -1 or nearly 2^63 is no limit.
struct Level {
    limits: [i64; 2],
    usage: u64,
    clean_cache: u64,
    quota: i64,
    period: u64,
    /// 0 if there is none.
    cpuset: u64,
}

impl Level {
    fn answer(self) -> Answer {
        let finite = |limit: i64| (0..1 << 62).contains(&limit).then_some(limit as u64);
        let limit = least(self.limits.map(finite));
        let in_use = self.usage.saturating_sub(self.clean_cache);
        let quota = finite(self.quota).map(|quota| quota as f64 / self.period as f64);
        let cpuset = (self.cpuset > 0).then_some(self.cpuset as f64);
        Answer {
            memory_limit: limit,
            memory_available: limit.map(|limit| limit.saturating_sub(in_use)),
            cpus: quota.into_iter().chain(cpuset).reduce(f64::min),
        }
    }
}

fn least(figures: [Option<u64>; 2]) -> Option<u64> {
    figures.into_iter().flatten().min()
}
