//! No read touches the heap, by a counting allocator.

use std::fmt::Write;
use std::hint::black_box;

use cgstat::{Dir, ErrorKind, PageSize, Version, read_limit, read_uint, v1, v2};

use crate::catalog;
use crate::support::{HYBRID, Sink, Tree, V2, captured, fixture, repeat};

#[track_caller]
fn without_heap(work: impl FnOnce()) {
    assert_eq!(allocation_counter::measure(work).count_total, 0);
}

#[test]
fn the_counter_counts() {
    assert_eq!(
        allocation_counter::measure(|| drop(black_box(Box::new(1)))).count_total,
        1
    );
}

#[test]
fn every_typed_file_whether_good_bad_long_or_missing() {
    let size = PageSize::from_bytes(2 << 20).unwrap();
    let mut dirs = vec![fixture(V2).join("sys/fs/cgroup/demo")];
    let trees = fixture(HYBRID).join("sys/fs/cgroup").read_dir().unwrap();
    dirs.extend(trees.map(|tree| tree.unwrap().path().join("demo")));
    let readers: Vec<_> = [Version::V1, Version::V2]
        .into_iter()
        .flat_map(|version| catalog::readers(version, size))
        .collect();
    let bad = ["", "12x y=z\n", &"9".repeat(9000)].map(|contents| {
        let tree = Tree::new(&[]);
        readers
            .iter()
            .for_each(|reader| tree.write(&reader.file, contents));
        tree
    });
    dirs.extend(bad.iter().map(|tree| tree.at("")));

    let (mut values, mut errors) = (0, 0);
    without_heap(|| {
        for dir in dirs.iter().map(|path| Dir::open(path).unwrap()) {
            for reader in &readers {
                match (reader.read)(&dir, &mut Sink) {
                    Ok(()) => values += 1,
                    Err(error) => {
                        write!(Sink, "{error} {:?}", error.clone()).unwrap();
                        errors += usize::from(!error.is_absent());
                    }
                }
            }
        }
    });
    assert!(
        values > 200 && errors > 200,
        "{values} values, {errors} errors"
    );
}

#[test]
fn paths_of_4000_bytes_and_beyond_path_max() {
    let tree = Tree::new(&[("n", "7\n")]);
    let chain = tree.chain(30);
    let long = tree.at(format!(
        "{}n",
        "./".repeat(2000 - tree.at("").as_os_str().len() / 2)
    ));
    let longer = tree.at(format!("{chain}/{}n", "../".repeat(30)));
    let missing = tree.at(format!("{chain}/missing"));
    assert!((4000..4096).contains(&long.as_os_str().len()));
    let dir = tree.dir();
    without_heap(|| {
        assert_eq!(read_uint(&long), Ok(7));
        assert_eq!(read_limit(&longer).unwrap().value(), Some(7));
        let error = read_uint(&missing).unwrap_err();
        write!(Sink, "{error}").unwrap();
        assert_eq!(error.kind(), ErrorKind::NotFound);
        dir.child(&chain).unwrap().id().unwrap();
    });
}

#[test]
fn lists_of_any_length_are_read_whole() {
    let tree = Tree::new(&[
        (
            "io.stat",
            &repeat(500, |n| {
                format!("259:{n} rbytes={n} wbytes=0 rios=1 wios=0\n")
            }),
        ),
        (
            "cpuacct.usage_percpu",
            &repeat(1024, |n| format!("{} ", u64::from(n) << 32)),
        ),
        ("cgroup.procs", &repeat(100_000, |n| format!("{n}\n"))),
        (
            "cpuset.cpus",
            &(repeat(4095, |n| format!("{},", n * 2)) + "8190\n"),
        ),
        (
            "memory.numa_stat",
            &format!("anon{}\n", repeat(1024, |n| format!(" N{n}={n}"))),
        ),
    ]);
    let dir = tree.dir();
    without_heap(|| {
        assert!(
            dir.rows(v2::IO_STAT)
                .unwrap()
                .map(|row| row.unwrap().rbytes().unwrap())
                .eq(0..500)
        );
        let usage = dir
            .rows(v1::CPUACCT_USAGE_PERCPU)
            .unwrap()
            .map(Result::unwrap);
        assert!(
            usage
                .map(|row| (row.cpu(), row.usage()))
                .eq((0..1024).map(|n| (n, u64::from(n) << 32)))
        );
        assert!(dir.rows(v2::CGROUP_PROCS).unwrap().eq((0..100_000).map(Ok)));
        assert!(
            dir.rows(v2::CPUSET_CPUS)
                .unwrap()
                .eq((0..4096).map(|n| Ok(n * 2..=n * 2)))
        );
        assert!(
            dir.rows(v2::MEMORY_NUMA_STAT)
                .unwrap()
                .map(|row| row.unwrap().value())
                .eq(0..1024)
        );
    });
}

#[test]
fn listing_and_raw_reads() {
    let dir = Dir::open(fixture(V2).join("sys/fs/cgroup/demo")).unwrap();
    without_heap(|| {
        let mut children = 0;
        dir.for_each_child(|_, _| children += 1).unwrap();
        assert_eq!(children, 9);
        let events = dir
            .page_sizes()
            .unwrap()
            .map(|size| dir.read(v2::hugetlb_events(size)).unwrap());
        assert_eq!(events.count(), 2);
        assert_eq!(
            dir.read_bytes(v2::MEMORY_MAX, &mut [0; 16]),
            Ok(&b"max\n"[..])
        );
        assert_eq!(dir.rows(v2::IO_STAT.entries()).unwrap().count(), 6);
    });
}

#[test]
fn the_view() {
    for cgroup in [V2, HYBRID].map(|name| captured(name, "/demo/throttled")) {
        without_heap(|| {
            black_box(cgroup.cpu().unwrap().since(&cgroup.cpu().unwrap()));
            black_box((
                cgroup.memory().unwrap(),
                cgroup.io().unwrap(),
                cgroup.pids().unwrap(),
            ));
            black_box(cgroup.pressure().unwrap());
            black_box((
                cgroup.effective_cpu_limit().unwrap(),
                cgroup.effective_memory_limit().unwrap(),
            ));
        });
    }
}

#[test]
fn a_held_budget_whose_siblings_come_in_any_number() {
    let tree = Tree::new(&[
        ("cgroup.controllers", "memory\n"),
        ("pod/memory.max", "100\n"),
        ("pod/memory.current", "100\n"),
        ("pod/memory.stat", "active_file 100\n"),
        ("pod/app/memory.min", "0\n"),
    ]);
    let mut held = tree.cgroup("/pod/app").hold_budget().unwrap();
    for n in 1..=40 {
        tree.write(format!("pod/{n}/memory.min"), "1\n");
        without_heap(|| assert_eq!(held.read().unwrap().memory_available(), 100 - n));
    }
    tree.write("pod/1/memory.min", "x\n");
    without_heap(|| assert!(held.read().is_err()));
}

#[test]
fn budgets_rates_and_held_views() {
    for cgroup in [V2, HYBRID].map(|name| captured(name, "/demo/oom")) {
        let mut held = cgroup.hold().unwrap();
        without_heap(|| {
            write!(
                Sink,
                "{}{}",
                cgroup.budget().unwrap(),
                held.budget().unwrap()
            )
            .unwrap();
            black_box(
                held.throttling()
                    .unwrap()
                    .since(&cgroup.throttling().unwrap()),
            );
            black_box(held.io().unwrap().since(&cgroup.io().unwrap()));
            black_box(held.pressure().unwrap().since(&cgroup.pressure().unwrap()));
            black_box((
                held.memory().unwrap(),
                held.cpu().unwrap(),
                held.pids().unwrap(),
            ));
        });
    }
}
