//! `Cgroup`: the same figures from v1 and v2.

use std::fs;
use std::time::Duration;

use cgstat::{Cgroup, Device, ErrorKind, Limit};

use crate::support::{HYBRID, Tree, V2, captured};

fn walk(top: &Cgroup) -> Vec<String> {
    top.descendants()
        .map(|cgroup| cgroup.unwrap().path().display().to_string())
        .collect()
}

#[test]
fn the_v2_capture() {
    let demo = captured(V2, "/demo");
    let (cpu, memory, io) = (
        demo.cpu().unwrap(),
        demo.memory().unwrap(),
        demo.io().unwrap(),
    );
    assert_eq!(
        [cpu.usage(), cpu.user(), cpu.system()],
        [2_087_904, 1_162_173, 925_731].map(|us| Some(Duration::from_micros(us)))
    );
    assert_eq!(
        (cpu.quota(), cpu.period()),
        (Some(Limit::Max), Some(Duration::from_millis(100)))
    );
    assert_eq!(
        [
            memory.usage(),
            memory.working_set(),
            memory.peak(),
            memory.anon(),
            memory.file(),
            memory.oom_kills()
        ],
        [
            18_599_936,
            18_599_936 - 16_850_944,
            33_878_016,
            417_792,
            17_084_416,
            2
        ]
        .map(Some)
    );
    assert_eq!(
        [io.read_bytes(), io.written_bytes(), io.reads(), io.writes()],
        [4_202_496, 25_165_824, 6, 24].map(Some)
    );
    let pids = demo.pids().unwrap();
    assert_eq!(
        (pids.current(), pids.peak(), pids.limit()),
        (Some(8), Some(9), Some(Limit::Max))
    );
    assert_eq!(
        demo.pressure()
            .unwrap()
            .memory()
            .unwrap()
            .full()
            .unwrap()
            .total(),
        26_627
    );

    let root = captured(V2, "/").memory().unwrap();
    assert_eq!(
        (
            root.usage(),
            root.working_set(),
            root.limit(),
            root.anon().is_some()
        ),
        (None, None, None, true)
    );
}

#[test]
fn the_hybrid_capture() {
    let demo = captured(HYBRID, "/demo");
    let (cpu, memory) = (demo.cpu().unwrap(), demo.memory().unwrap());
    assert_eq!(
        [cpu.usage(), cpu.user(), cpu.system()],
        [2_382_236_417, 1_280_000_000, 1_090_000_000].map(|ns| Some(Duration::from_nanos(ns)))
    );
    assert_eq!(
        [
            memory.usage(),
            memory.working_set(),
            memory.anon(),
            memory.file()
        ],
        [18_808_832, 18_808_832 - 16_842_752, 421_888, 17_104_896].map(Some)
    );
    assert_eq!(memory.limit(), Some(Limit::Max));
    assert_eq!(
        demo.child("oom").unwrap().memory().unwrap().oom_kills(),
        Some(2)
    );
    assert_eq!(
        demo.pressure()
            .unwrap()
            .cpu()
            .unwrap()
            .some()
            .unwrap()
            .total(),
        3_081_866
    );
    assert_eq!(walk(&demo), walk(&captured(V2, "/demo")));
}

#[test]
fn units_agree_between_versions() {
    let v1 = Tree::new(&[
        ("cpu.stat", "throttled_time 2000000000\n"),
        ("cpu.cfs_quota_us", "50000\n"),
    ]);
    let v2 = Tree::new(&[
        ("cpu.stat", "throttled_usec 2000000\n"),
        ("cpu.max", "50000 100000\n"),
    ]);
    for cpu in [v1, v2].map(|tree| tree.cgroup("/").cpu().unwrap()) {
        assert_eq!(cpu.throttled(), Some(Duration::from_secs(2)));
        assert_eq!(cpu.quota(), Some(Limit::Value(Duration::from_millis(50))));
    }
}

#[test]
fn differences_never_wrap() {
    let tree = Tree::new(&[
        ("memory.current", "4096"),
        ("memory.stat", "inactive_file 8192"),
    ]);
    assert_eq!(tree.cgroup("/").memory().unwrap().working_set(), Some(0));
    for (both, swap) in [("130", 30), ("90", 0)] {
        let tree = Tree::new(&[
            ("memory.usage_in_bytes", "100"),
            ("memory.memsw.usage_in_bytes", both),
            ("memory.stat", "cache 1\ntotal_cache 9\n"),
        ]);
        let memory = tree.cgroup("/").memory().unwrap();
        assert_eq!(
            (
                memory.swap(),
                memory.file(),
                memory.peak(),
                memory.working_set()
            ),
            (Some(swap), Some(9), None, None)
        );
    }
}

#[test]
fn a_bad_or_missing_file_costs_only_itself() {
    let tree = Tree::new(&[
        ("cgroup.controllers", ""),
        ("cpu.stat", "usage_usec 9\nuser_usec x\n"),
        ("memory.current", "12x\n"),
        ("memory.max", "0\n"),
        ("pids.current", ""),
    ]);
    let cgroup = tree.cgroup("/");
    let (cpu, memory) = (cgroup.cpu().unwrap(), cgroup.memory().unwrap());
    assert_eq!(
        (cpu.usage(), cpu.user(), cpu.periods(), cpu.quota()),
        (Some(Duration::from_micros(9)), None, None, None)
    );
    assert_eq!(cpu.first_error().unwrap().line(), Some(2));
    assert_eq!(
        (memory.usage(), memory.limit()),
        (None, Some(Limit::Value(0)))
    );
    assert_eq!(
        memory.first_error().unwrap().file(),
        std::path::Path::new("memory.current")
    );
    assert_eq!(cgroup.pids().unwrap_err().kind(), ErrorKind::Empty);
    assert!(cgroup.io().unwrap_err().is_absent() && cgroup.pressure().unwrap_err().is_absent());
}

#[test]
fn v1_io_never_adds_two_families_for_one_device() {
    let rows = |read| {
        format!("8:0 Read {read}\n8:0 Sync {read}\n8:0 Total {read}\n8:16 Read 1\nTotal 99\n")
    };
    let tree = Tree::new(&[
        ("blkio.throttle.io_serviced", &rows(2)),
        ("blkio.bfq.io_serviced_recursive", "Total 0\n"),
    ]);
    let cgroup = tree.cgroup("/");
    assert_eq!(cgroup.io().unwrap().reads(), Some(3));
    tree.write("blkio.bfq.io_serviced_recursive", rows(5));
    assert_eq!(
        (cgroup.io().unwrap().reads(), cgroup.io().unwrap().writes()),
        (Some(6), None)
    );
    assert_eq!(
        [0, 32].map(|minor| cgroup.io_on(Device::new(8, minor)).unwrap().reads()),
        [Some(5), None]
    );
}

#[test]
fn v1_io_is_not_hidden_by_a_scheduler_that_sees_less() {
    let tree = Tree::new(&[(
        "blkio.throttle.io_serviced_recursive",
        "8:0 Read 2\n8:0 Write 0\n259:0 Read 900\n",
    )]);
    for seen in [0, 2] {
        tree.write(
            "blkio.bfq.io_serviced_recursive",
            format!("8:0 Read {seen}\n"),
        );
        let io = tree.cgroup("/").io().unwrap();
        assert_eq!((io.reads(), io.writes()), (Some(902), Some(0)));
    }
}

#[test]
fn v1_io_is_chosen_for_each_device_and_figure() {
    let tree = Tree::new(&[
        (
            "blkio.bfq.io_serviced_recursive",
            "8:0 Read 5\n8:0 Write 0\n8:32 Read 7\n",
        ),
        (
            "blkio.throttle.io_serviced_recursive",
            "8:32 Read 7\n8:16 Read 900\n8:16 Write 30\n8:0 Read 0\n8:0 Write 2\n",
        ),
        ("blkio.bfq.io_service_bytes_recursive", "8:0 Read 4096\n"),
        ("blkio.throttle.io_service_bytes", "8:16 Read 512\n"),
    ]);
    let io = tree.cgroup("/").io().unwrap();
    assert_eq!(
        [io.read_bytes(), io.written_bytes(), io.reads(), io.writes()],
        [Some(4608), None, Some(912), Some(32)]
    );
}

#[test]
fn v1_io_counts_each_of_many_devices_once() {
    // The kernel lists devices in no set order. Multiplying by a prime shuffles them.
    let rows = |count: u64, prime: u64, reads: fn(u64) -> u64| -> String {
        let minors = (0..count).map(|index| index * prime % count);
        minors
            .map(|minor| format!("253:{minor} Read {}\n", reads(minor)))
            .collect()
    };
    let (bfq, throttle) = (|minor| minor % 2 * 1000, |minor| minor % 3 + 1);
    for count in [127, 128, 129, 256, 700] {
        let tree = Tree::new(&[
            ("blkio.bfq.io_serviced_recursive", &rows(count, 101, bfq)),
            ("blkio.throttle.io_serviced", &rows(count, 37, throttle)),
        ]);
        let expected = (0..count).map(|minor| bfq(minor).max(throttle(minor)));
        let io = tree.cgroup("/").io().unwrap();
        assert_eq!(io.reads(), Some(expected.sum()), "{count} devices");
    }
}

/// That cgroup wrote 8 MiB, but had no throttle rule, so its files hold only zeros.
#[test]
fn v1_io_that_the_kernel_did_not_count_is_absent() {
    let io = captured(HYBRID, "/demo/io").io().unwrap();
    assert_eq!(
        [io.read_bytes(), io.written_bytes(), io.reads(), io.writes()],
        [None; 4]
    );
}

#[test]
fn a_v1_cgroup_need_not_be_in_every_tree() {
    let tree = Tree::new(&[
        ("memory/a/memory.usage_in_bytes", "1"),
        ("memory/both/tasks", ""),
        ("cpu/both/cpu.shares", "2"),
        ("cpu/a", ""),
    ]);
    assert_eq!(tree.cgroup("/a").memory().unwrap().usage(), Some(1));
    assert!(tree.cgroup("/a").cpu().unwrap_err().is_absent());
    assert_eq!(walk(&tree.cgroup("/")), ["/a", "/both"]);
}

#[test]
fn the_memory_limit_is_the_tightest_above() {
    for file in ["memory.max", "memory.limit_in_bytes"] {
        let tree = Tree::new(&[]);
        for (dir, limit) in [
            ("a", "100"),
            ("a/b", "max"),
            ("a/b/c", "200"),
            ("a/tight", "50"),
            ("free", "max"),
            ("bad", "1x"),
        ] {
            tree.write(format!("{dir}/{file}"), limit);
        }
        tree.write("a/b/c/no-controller/cgroup.procs", "");
        let limit = |path| {
            tree.cgroup(path)
                .effective_memory_limit()
                .map_err(|error| error.kind())
        };
        assert_eq!(
            ["a/b/c/no-controller", "a/tight", "free", "bad"].map(limit),
            [
                Ok(Limit::Value(100)),
                Ok(Limit::Value(50)),
                Ok(Limit::Max),
                Err(ErrorKind::Malformed)
            ]
        );

        let removed = tree.cgroup("a/tight");
        fs::remove_dir_all(tree.at("a/tight")).unwrap();
        assert!(removed.effective_memory_limit().unwrap_err().is_absent());
    }
    let contained = Tree::new(&[
        ("memory.limit_in_bytes", "200"),
        ("memory.stat", "hierarchical_memory_limit 100\n"),
    ]);
    assert_eq!(
        contained.cgroup("/").effective_memory_limit(),
        Ok(Limit::Value(100))
    );
    for (stat, limit) in [
        ("hierarchical_memory_limit 1x\n", Err(ErrorKind::Malformed)),
        ("", Err(ErrorKind::Empty)),
        (
            "rss x\nhierarchical_memory_limit 100\n",
            Ok(Limit::Value(100)),
        ),
        ("rss 1\n", Ok(Limit::Value(200))),
    ] {
        contained.write("memory.stat", stat);
        let found = contained.cgroup("/").effective_memory_limit();
        assert_eq!(found.map_err(|error| error.kind()), limit, "{stat:?}");
    }
}

#[test]
fn the_cpu_limit_is_the_tightest_quota_or_the_cpuset() {
    let v2 = Tree::new(&[
        ("cgroup.controllers", ""),
        ("free/cpu.max", "max 100000"),
        ("a/cpu.max", "250000 100000"),
        ("a/loose/cpu.max", "40000 10000"),
        ("a/pinned/cpuset.cpus.effective", "0,7"),
        ("a/pinned/inner/cgroup.procs", ""),
        ("a/pinned/partition/cpuset.cpus.effective", "1-6"),
        ("zero/cpu.max", "1 0"),
    ]);
    let limit = |path| v2.cgroup(path).effective_cpu_limit();
    assert_eq!(
        ["a/loose", "a/pinned/inner", "a/pinned/partition"].map(limit),
        [2.5, 2.0, 2.5].map(|cpus| Ok(Limit::Value(cpus)))
    );
    assert_eq!(limit("free"), Ok(Limit::Max));
    assert!(limit("zero").is_err());

    let v1 = Tree::new(&[
        ("cpu/cpu.cfs_quota_us", "-1"),
        ("cpu/a/cpu.cfs_quota_us", "150000"),
        ("cpu/a/cpu.cfs_period_us", "100000"),
        ("cpuset/a/cpuset.cpus", "0-3"),
        ("cpuset/b/cpuset.effective_cpus", "0-3"),
    ]);
    assert_eq!(
        ["a", "b"].map(|path| v1.cgroup(path).effective_cpu_limit()),
        [1.5, 4.0].map(|cpus| Ok(Limit::Value(cpus)))
    );
}

#[test]
fn rates_survive_a_reset() {
    let tree = Tree::new(&[("cgroup.controllers", "")]);
    let sample = |path: &str, usage: u64, periods: u64, throttled: u64| {
        std::thread::sleep(Duration::from_millis(1));
        tree.write(
            format!("{path}/cpu.stat"),
            format!("usage_usec {usage}\nnr_periods {periods}\nnr_throttled {throttled}\n"),
        );
        tree.cgroup(path).cpu().unwrap()
    };
    let (first, second) = (sample("a", 1000, 10, 5), sample("a", 501_000, 14, 6));
    let rate = second.since(&first);
    assert!((rate.cpus().unwrap() * rate.elapsed().as_secs_f64() - 0.5).abs() < 1e-9);
    assert_eq!(rate.throttled_share(), Some(0.25));

    let toggled = sample("a", 501_000, 0, 0).since(&second);
    assert_eq!(
        (toggled.cpus(), toggled.throttled_share()),
        (Some(0.0), None)
    );
    assert_eq!(
        sample("a", 501_000, 14, 6).since(&second).throttled_share(),
        Some(0.0)
    );
    for rate in [
        sample("a", 7, 1, 0).since(&second),
        sample("b", 999_999, 99, 9).since(&second),
        first.since(&second),
        first.since(&first),
    ] {
        assert_eq!((rate.cpus(), rate.throttled_share()), (None, None));
    }
}

#[test]
fn a_walk_survives_removal() {
    let tree = Tree::new(&[("a/x/cpu.max", ""), ("b/y/cpu.max", ""), ("c/cpu.max", "")]);
    let root = tree.cgroup("/");
    let mut walk = root
        .descendants()
        .map(|cgroup| cgroup.unwrap().path().to_owned());
    assert_eq!(walk.next().unwrap(), std::path::Path::new("/a"));
    ["a", "b"]
        .iter()
        .for_each(|name| fs::remove_dir_all(tree.at(name)).unwrap());
    assert!(walk.eq([std::path::Path::new("/c")]));
}

#[cfg(all(target_os = "linux", not(cgstat_portable)))]
#[test]
fn a_walk_goes_beyond_path_max() {
    let tree = Tree::new(&[("memory.max", "7")]);
    let chain = tree.chain(50);
    let paths = walk(&tree.cgroup("/"));
    assert_eq!((paths.len(), &paths[49][1..]), (50, &*chain));
    assert_eq!(
        tree.cgroup(&chain).effective_memory_limit(),
        Ok(Limit::Value(7))
    );
}
