//! The same work through cgroups-rs, cgroupfs and sysinfo, each set up once and by its cheapest call.

use std::hint::black_box;
use std::path::Path;

use cgroupfs::CgroupReader;
use cgroups_rs::fs::blkio::BlkIoController;
use cgroups_rs::fs::cpu::CpuController;
use cgroups_rs::fs::memory::MemController;
use cgroups_rs::fs::pid::PidController;
use cgstat::Version;

use crate::subject::{Subject, Work};
use crate::{Case, answers, forever};

pub fn cases(work: Work, subject: &Subject) -> Vec<Case> {
    [cgroups_rs(work, subject), cgroupfs(work, subject)]
        .into_iter()
        .flatten()
        .collect()
}

/// The memory and CPU limits of this process's cgroup alone, by the two crates that read files.
pub fn own_limits() -> Vec<Case> {
    let mut cases = vec![Case::new("cgroups-rs", answers::cgroups_rs)];
    if answers::cgroupfs().is_some() {
        cases.push(Case::new("cgroupfs", || answers::cgroupfs().unwrap()));
    }
    cases
}

/// It reads only the top of the tree, and so answers only in a container.
pub fn sysinfo_of_top() -> Option<Case> {
    let system = forever(answers::system_with_own_process());
    if_it_answers("System::cgroup_limits", move || system.cgroup_limits())
}

/// It finds the process's cgroup anew on each call, and walks up from there.
pub fn sysinfo_of_process() -> Option<Case> {
    let process = answers::own_process(forever(answers::system_with_own_process()));
    if_it_answers("Process::cgroup_limits", move || process.cgroup_limits())
}

/// Where sysinfo finds no limit it returns early, which would not be the same work.
fn if_it_answers(
    name: &'static str,
    read: impl Fn() -> Option<sysinfo::CGroupLimits> + Clone + Send + 'static,
) -> Option<Case> {
    if read().is_none() {
        eprintln!("skipped: sysinfo's {name}, which finds no memory limit here");
        return None;
    }
    Some(Case::shared(name, move || read().unwrap()))
}

fn cgroups_rs(work: Work, subject: &Subject) -> Option<Case> {
    const NAME: &str = "cgroups-rs";
    let is_v2 = subject.version == Version::V2;
    let cpu = forever(CpuController::new(
        subject.cpu.clone(),
        subject.cpu.clone(),
        is_v2,
    ));
    let memory = forever(MemController::new(
        subject.memory.clone(),
        subject.memory.clone(),
        is_v2,
    ));
    let pids = forever(PidController::new(
        subject.pids.clone(),
        subject.pids.clone(),
        is_v2,
    ));
    let io = forever(BlkIoController::new(
        subject.with_io_stat(),
        subject.with_io_stat(),
        true,
    ));
    let read_pids = move || (pids.get_pid_current().unwrap(), pids.get_pid_max().unwrap());
    Some(match work {
        Work::Integer => Case::shared(NAME, move || cpu.shares().unwrap()),
        Work::Pids => Case::shared(NAME, read_pids),
        Work::IoStat => Case::shared(NAME, move || io.blkio()),
        Work::WholeCgroup => Case::shared(NAME, move || {
            black_box((cpu.cpu(), cpu.shares().unwrap(), cpu.cfs_quota().unwrap()));
            black_box((memory.memory_stat(), read_pids()));
            if is_v2 {
                black_box(io.blkio());
            } else {
                black_box(cpu.cfs_period().unwrap());
            }
        }),
        // It reads memory.stat only with seven or more other files, and has no pressure.
        Work::MemoryStat | Work::CoreFiles => return None,
    })
}

/// It refuses anything but a live v2 tree.
fn cgroupfs(work: Work, subject: &Subject) -> Option<Case> {
    let dir = subject.unified.as_deref()?;
    Some(match work {
        Work::CoreFiles => with_reader(dir, |reader| {
            (
                reader.read_cpu_stat().unwrap(),
                reader.read_cgroup_stat().unwrap(),
                reader.read_pressure().unwrap(),
            )
        }),
        _ if subject.version == Version::V1 => return None,
        Work::Integer => with_reader(dir, |reader| reader.read_cpu_weight().unwrap()),
        Work::Pids => with_reader(dir, |reader| {
            (
                reader.read_pids_current().unwrap(),
                reader.read_pids_max().unwrap(),
            )
        }),
        Work::MemoryStat => with_reader(dir, |reader| reader.read_memory_stat().unwrap()),
        Work::IoStat if subject.with_io_stat() != dir => return None,
        Work::IoStat => with_reader(dir, |reader| reader.read_io_stat().unwrap()),
        Work::WholeCgroup => with_reader(dir, |reader| {
            black_box((
                reader.read_cpu_stat().unwrap(),
                reader.read_cpu_weight().unwrap(),
                reader.read_cpu_max().unwrap(),
            ));
            black_box((
                reader.read_memory_min().unwrap(),
                reader.read_memory_low().unwrap(),
            ));
            black_box((
                reader.read_memory_high().unwrap(),
                reader.read_memory_max().unwrap(),
            ));
            black_box((
                reader.read_memory_current().unwrap(),
                reader.read_memory_stat().unwrap(),
            ));
            black_box((
                reader.read_memory_swap_current().ok(),
                reader.read_io_stat().ok(),
            ));
            black_box((
                reader.read_pids_current().unwrap(),
                reader.read_pids_max().unwrap(),
            ));
        }),
    })
}

fn with_reader<T: 'static>(dir: &Path, read: fn(&CgroupReader) -> T) -> Case {
    let dir = dir.to_owned();
    Case::new("cgroupfs", move || {
        let reader = CgroupReader::new(dir.clone()).unwrap();
        move || read(&reader)
    })
}
