//! Many files of one cgroup. cgstat reads every file that any peer reads in the same group.

use std::hint::black_box;
use std::path::Path;

use cgstat::{Dir, File, Row, Value, Version, v1, v2};

use crate::stats::{bare_pread, drain};
use crate::subject::{Subject, Work, open};
use crate::{Case, Comparison, Group, Ratio, forever, peers};

type Read = Box<dyn FnMut() + Send>;

#[derive(Clone, Copy)]
enum Way {
    Opened,
    Held,
    /// Held and not parsed: the kernel's share of the time.
    Bare,
}

/// Prepares to read one file. One that the kernel lacks is looked for again on each read.
type Plan = Box<dyn Fn(Way) -> Read>;

fn value<T: Value>(dir: &'static Dir, file: File<T>) -> Plan {
    Box::new(move |way| match (way, dir.hold(file)) {
        (Way::Held, Ok(mut held)) => Box::new(move || _ = black_box(&held.read().unwrap())),
        (Way::Bare, Ok(held)) => Box::new(bare_pread(held)),
        _ => Box::new(move || _ = black_box(&dir.read_opt(file).unwrap())),
    })
}

fn rows<T: Row>(dir: &'static Dir, file: File<T>) -> Plan {
    Box::new(move |way| match (way, dir.hold(file)) {
        (Way::Held, Ok(mut held)) => Box::new(move || drain(held.rows().unwrap())),
        (Way::Bare, Ok(held)) => Box::new(bare_pread(held)),
        _ => Box::new(move || dir.rows(file).into_iter().for_each(drain)),
    })
}

pub fn cgroup(subject: &Subject) -> Option<Group> {
    let [cpu, memory, pids] = [&subject.cpu, &subject.memory, &subject.pids].map(|dir| open(dir));
    let mut plans = match subject.version {
        Version::V1 => vec![
            value(cpu, v1::CPU_STAT),
            value(cpu, v1::CPU_SHARES),
            value(cpu, v1::CPU_CFS_QUOTA_US),
            value(cpu, v1::CPU_CFS_PERIOD_US),
            value(memory, v1::MEMORY_FAILCNT),
            value(memory, v1::MEMORY_LIMIT_IN_BYTES),
            value(memory, v1::MEMORY_USAGE_IN_BYTES),
            value(memory, v1::MEMORY_MAX_USAGE_IN_BYTES),
            value(
                memory,
                File::<u64>::named("memory.move_charge_at_immigrate")?,
            ),
            rows(memory, v1::MEMORY_NUMA_STAT),
            value(memory, v1::MEMORY_OOM_CONTROL),
            value(memory, v1::MEMORY_SOFT_LIMIT_IN_BYTES),
            value(memory, v1::MEMORY_STAT),
            value(memory, v1::MEMORY_SWAPPINESS),
            value(memory, v1::MEMORY_USE_HIERARCHY),
        ],
        Version::V2 => vec![
            value(cpu, v2::CPU_STAT),
            value(cpu, v2::CPU_WEIGHT),
            value(cpu, v2::CPU_MAX),
            value(memory, v2::MEMORY_MIN),
            value(memory, v2::MEMORY_LOW),
            value(memory, v2::MEMORY_HIGH),
            value(memory, v2::MEMORY_MAX),
            value(memory, v2::MEMORY_CURRENT),
            value(memory, v2::MEMORY_PEAK),
            value(memory, v2::MEMORY_SWAP_CURRENT),
            value(memory, v2::MEMORY_STAT),
            rows(memory, v2::IO_STAT),
        ],
    };
    plans.extend([value(pids, v2::PIDS_CURRENT), value(pids, v2::PIDS_MAX)]);
    Some(group(
        "whole cgroup",
        &subject.memory,
        plans,
        peers::cases(Work::WholeCgroup, subject),
    ))
}

/// The files that need no controller, so that a v2-only peer can be measured on a hybrid host too.
pub fn core_files(subject: &Subject) -> Option<Group> {
    let has_pressure = |path: &&Path| open(path).read(v2::CPU_PRESSURE).is_ok();
    let Some(path) = subject.unified.as_deref().filter(has_pressure) else {
        eprintln!("skipped: the cgroup has no pressure files");
        return None;
    };
    let dir = open(path);
    let mut plans = vec![value(dir, v2::CPU_STAT), value(dir, v2::CGROUP_STAT)];
    plans.extend(
        [v2::CPU_PRESSURE, v2::MEMORY_PRESSURE, v2::IO_PRESSURE].map(|file| value(dir, file)),
    );
    Some(group(
        "v2 core files",
        path,
        plans,
        peers::cases(Work::CoreFiles, subject),
    ))
}

fn group(name: &'static str, source: &Path, plans: Vec<Plan>, mut cases: Vec<Case>) -> Group {
    let plans = forever(plans);
    for (name, way) in [
        ("Dir::read", Way::Opened),
        ("held", Way::Held),
        ("bare pread", Way::Bare),
    ] {
        cases.push(Case::new(name, move || {
            let mut reads: Vec<_> = plans.iter().map(|plan| plan(way)).collect();
            move || reads.iter_mut().for_each(|read| read())
        }));
    }
    let comparisons = vec![Comparison {
        case: "held",
        against: &["cgroups-rs", "cgroupfs"],
        ratio: Ratio::Speed,
    }];
    Group {
        comparisons,
        ..Group::new(name, source, cases)
    }
}
