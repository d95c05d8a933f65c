use std::fs;
use std::sync::Barrier;
use std::thread;

use cgstat::{Dir, v1, v2};

use crate::support::Tree;

/// Runs `work` on `count` threads that start together.
fn race(count: usize, work: impl Fn(usize) + Sync) {
    let (start, work) = (&Barrier::new(count), &work);
    thread::scope(|scope| {
        for index in 0..count {
            scope.spawn(move || {
                start.wait();
                work(index);
            });
        }
    });
}

/// A buffer shared between readers gave `300100` in containerd/cgroups#275.
#[test]
fn threads_that_share_a_dir_get_their_own_values() {
    let tree = Tree::new(&[
        ("pids.current", "100"),
        ("pids.peak", "200"),
        ("cpu.shares", "300"),
    ]);
    let dir = tree.dir();
    race(24, |index| {
        let (file, own) = [
            (v1::PIDS_CURRENT, 100),
            (v1::PIDS_PEAK, 200),
            (v1::CPU_SHARES, 300),
        ][index % 3];
        let mut held = dir.hold(file).unwrap();
        for _ in 0..500 {
            assert_eq!(dir.read(file), Ok(own));
            assert_eq!(held.read(), Ok(own));
            #[cfg(all(target_os = "linux", not(cgstat_portable)))]
            assert_eq!(cgstat::read_uint(tree.at(file.name())), Ok(own));
        }
    });
}

#[test]
fn threads_that_share_a_dir_each_list_all_of_it() {
    let tree = Tree::new(&[]);
    for index in 0..300 {
        fs::create_dir(tree.at(format!("{index:0>100}"))).unwrap();
    }
    let dir = tree.dir();
    race(8, |_| {
        for _ in 0..20 {
            let mut count = 0;
            dir.for_each_child(|_, _| count += 1).unwrap();
            assert_eq!(count, 300);
        }
    });
}

#[test]
fn a_read_that_races_with_replacement_sees_one_version() {
    let versions = ["anon 1\nfile 1\n", "anon 22222222\nfile 22222222\n"];
    let tree = Tree::new(&[("memory.stat", versions[0])]);
    let dir = tree.dir();
    race(5, |index| {
        for round in 0..500 {
            if index == 0 {
                tree.write("next", versions[round % 2]);
                fs::rename(tree.at("next"), tree.at("memory.stat")).unwrap();
            } else {
                let stat = dir.read(v2::MEMORY_STAT).unwrap();
                assert!(matches!(stat.anon(), Some(1 | 22_222_222)));
                assert_eq!(stat.anon(), stat.file());
            }
        }
    });
}

#[test]
fn a_read_that_races_with_removal_is_absent_or_from_one_cgroup() {
    let tree = Tree::new(&[("cgroup.controllers", "")]);
    let (top, root) = (tree.dir(), tree.cgroup("/"));
    race(5, |index| {
        for round in 0..300 {
            if index == 0 {
                tree.write("next/pids.current", round.to_string());
                tree.write("next/pids.peak", round.to_string());
                fs::rename(tree.at("next"), tree.at("a")).unwrap();
                thread::yield_now();
                fs::remove_dir_all(tree.at("a")).unwrap();
            } else {
                let both = |dir: Dir| Ok((dir.read(v2::PIDS_CURRENT)?, dir.read(v2::PIDS_PEAK)?));
                match top.child("a").and_then(both) {
                    Ok((current, peak)) => assert_eq!(current, peak),
                    Err(error) => assert!(error.is_absent(), "{error}"),
                }
                assert!(root.descendants().all(|cgroup| cgroup.is_ok()));
            }
        }
    });
}

/// `Value` and `Row` require the same of every type that a file reads as.
const _: () = {
    use cgstat::*;

    const fn shareable<T: Send + Sync>() {}
    shareable::<(cgstat::ControllersIter, cgstat::ParseError)>();
    shareable::<(cgstat::samples::Family, cgstat::samples::Sample)>();
    #[cfg(feature = "prometheus")]
    shareable::<(cgstat::prometheus::Builder, cgstat::prometheus::BuildError)>();
    shareable::<(
        Dir,
        File<u64>,
        Held<u64>,
        Rows<'_, Entry>,
        Error,
        ErrorKind,
        PageSize,
        Device,
    )>();
    shareable::<(
        Hierarchy,
        Mount,
        Mode,
        Version,
        Controller,
        Cgroup,
        Descendants<'_>,
    )>();
    shareable::<(
        Cpu,
        CpuRate,
        Memory,
        Io,
        Pids,
        Pressures,
        v2::Stall,
        v1::Operation,
    )>();
    assert!(size_of::<Error>() < 128);
};
