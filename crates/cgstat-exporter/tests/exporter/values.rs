//! Formulas, absent values and bad input, on trees of ordinary files.

use std::fs;

use tempfile::TempDir;

use crate::support::{Scrape, once};

/// Scrapes a bare tree of these files. Paths that start with a v1 controller make it a v1 tree.
fn scrape(files: &[(&str, &str)], flags: &[&str]) -> Scrape {
    let root = TempDir::new().unwrap();
    let top = files[0].0.split('/').next().unwrap();
    let marker = match top {
        "memory" => "memory/memory.usage_in_bytes",
        "blkio" => "blkio/blkio.throttle.io_serviced",
        "cpu,cpuacct" => "cpu,cpuacct/cpuacct.usage",
        _ => "cgroup.controllers",
    };
    for (path, contents) in [(marker, if top == "blkio" { "Total 0\n" } else { "1\n" })]
        .iter()
        .chain(files)
    {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }
    once(
        &[
            &[format!("--path.cgroupfs={}", root.path().display()).as_str()],
            flags,
        ]
        .concat(),
    )
}

#[track_caller]
fn check(files: &[(&str, &str)], errors: u8, expected: &[(&str, Option<f64>)]) {
    let scrape = scrape(files, &[]);
    for &(name, value) in expected {
        assert_eq!(scrape.value(name, &[("id", "/a")]), value, "{name}");
    }
    let counted: f64 = scrape
        .select("cgstat_exporter_errors_total", &[])
        .iter()
        .map(|it| it.value)
        .sum();
    assert_eq!(counted, f64::from(errors), "errors");
}

const USAGE: &str = "container_memory_usage_bytes";
const LIMIT: &str = "container_spec_memory_limit_bytes";
const EFFECTIVE_LIMIT: &str = "cgstat_memory_effective_limit_bytes";
const RSS: &str = "container_memory_rss";
const CACHE: &str = "container_memory_cache";
const OOM: &str = "container_oom_events_total";

#[test]
fn a_bad_file_or_line_costs_only_itself() {
    for bad in ["", "12x\n", "18446744073709551616\n"] {
        check(
            &[("a/memory.current", bad), ("a/pids.current", "7")],
            1,
            &[(USAGE, None), ("container_threads", Some(7.0))],
        );
    }
    check(
        &[("a/memory.stat", "anon 18446744073709551616\nfile 8\n")],
        1,
        &[(RSS, None), (CACHE, Some(8.0))],
    );
    check(
        &[("a/memory.max", "lots\n"), ("a/memory.current", "1\n")],
        1,
        &[(LIMIT, None), (USAGE, Some(1.0))],
    );
    check(
        &[("a/io.stat", "8:0 rios=x\n8:1 rios=3\n")],
        1,
        &[("container_fs_reads_total", Some(3.0))],
    );
    check(
        &[("memory/a/memory.stat", "cache 1\ntotal_cache 9x\n")],
        1,
        &[(CACHE, None)],
    );
}

#[test]
fn files_that_people_saved_read_the_same() {
    for contents in ["42\r\n", " 42 \n", "\n42\n\n", "\u{feff}42"] {
        check(&[("a/memory.current", contents)], 0, &[(USAGE, Some(42.0))]);
    }
}

#[test]
fn large_numbers_are_written_exactly() {
    let files = [
        ("a/memory.current", "18446744073709551615"),
        (
            "a/cpu.stat",
            "usage_usec 90000000000000001\nuser_usec 1050\n",
        ),
    ];
    let text = scrape(&files, &[]).text;
    for line in [
        "{id=\"/a\"} 18446744073709551615\n",
        "} 90000000000.000001\n",
        "} 0.001050\n",
    ] {
        assert!(text.contains(line), "{line}");
    }
}

#[test]
fn unlimited_is_zero_in_cadvisors_families_and_absent_in_ours() {
    let unlimited = [(LIMIT, Some(0.0)), (EFFECTIVE_LIMIT, None)];
    check(&[("a/memory.max", "max\n")], 0, &unlimited);
    check(
        &[("memory/a/memory.limit_in_bytes", "9223372036854710272\n")],
        0,
        &unlimited,
    );
    check(
        &[("a/memory.max", "0\n"), ("a/memory.swap.max", "0\n")],
        0,
        &[
            (EFFECTIVE_LIMIT, Some(0.0)),
            ("cgstat_memory_swap_limit_bytes", Some(0.0)),
        ],
    );
    check(
        &[("a/pids.max", "max\n")],
        0,
        &[("container_threads_max", Some(0.0)), (LIMIT, None)],
    );
}

#[test]
fn throttling_is_there_only_with_a_quota() {
    let families = |quota, throttled| {
        [
            ("container_spec_cpu_quota", quota),
            ("container_spec_cpu_period", Some(50000.0)),
            ("container_cpu_cfs_throttled_seconds_total", throttled),
        ]
    };
    let stat = ("a/cpu.stat", "usage_usec 9\nthrottled_usec 2000000\n");
    check(
        &[("a/cpu.max", "max 50000\n"), stat],
        0,
        &families(None, None),
    );
    check(
        &[("a/cpu.max", "1000 50000\n"), stat],
        0,
        &families(Some(1000.0), Some(2.0)),
    );
    let v1 = |quota| {
        [
            ("cpu,cpuacct/a/cpu.cfs_quota_us", quota),
            ("cpu,cpuacct/a/cpu.cfs_period_us", "50000\n"),
            ("cpu,cpuacct/a/cpu.stat", "throttled_time 2000000000\n"),
        ]
    };
    check(&v1("-1\n"), 0, &families(None, None));
    check(&v1("1000\n"), 0, &families(Some(1000.0), Some(2.0)));
}

#[test]
fn limits_are_inherited_even_from_cgroups_that_are_not_exported() {
    let files = [
        ("a/memory.max", "100\n"),
        ("a/cpu.max", "25000 50000\n"),
        ("a/b/memory.max", "200\n"),
        ("a/b/cpu.max", "200000 100000\n"),
        ("c/memory.max", "max\n"),
    ];
    let scrape = scrape(&files, &["--cgroup.include=/a/b", "--cgroup.include=/c"]);
    assert_eq!(Vec::from_iter(scrape.ids()), ["/a/b", "/c"]);
    assert_eq!(scrape.value(EFFECTIVE_LIMIT, &[]), Some(100.0));
    assert_eq!(
        scrape.value("cgstat_cpu_effective_quota_cores", &[]),
        Some(0.5)
    );
    assert_eq!(scrape.value(LIMIT, &[("id", "/a/b")]), Some(200.0));
}

#[test]
fn v1_memory_is_hierarchical_unless_that_is_off() {
    let stat = (
        "memory/a/memory.stat",
        "cache 1\nrss -8192\ntotal_cache 9\n",
    );
    check(&[stat], 0, &[(CACHE, Some(9.0)), (RSS, Some(0.0))]);
    check(
        &[stat, ("memory/a/memory.use_hierarchy", "0\n")],
        0,
        &[(CACHE, Some(1.0))],
    );
    let limit = ("memory/memory.limit_in_bytes", "4096\n");
    check(&[stat, limit], 0, &[(EFFECTIVE_LIMIT, Some(4096.0))]);
    check(
        &[stat, limit, ("memory/memory.use_hierarchy", "0\n")],
        0,
        &[(EFFECTIVE_LIMIT, None)],
    );
}

#[test]
fn differences_never_wrap() {
    check(
        &[
            ("a/memory.current", "4096"),
            ("a/memory.stat", "inactive_file 8192"),
        ],
        0,
        &[("container_memory_working_set_bytes", Some(0.0))],
    );
    for (both, swap) in [("130", 30.0), ("90", 0.0)] {
        let files = [
            ("memory/a/memory.usage_in_bytes", "100"),
            ("memory/a/memory.memsw.usage_in_bytes", both),
        ];
        check(&files, 0, &[("container_memory_swap", Some(swap))]);
    }
}

#[test]
fn the_roots_usage_is_made_up_only_where_it_has_no_file() {
    let stat = ("memory.stat", "anon 5\nfile 7\n");
    assert_eq!(scrape(&[stat], &[]).value(USAGE, &[]), Some(12.0));
    assert_eq!(
        scrape(&[stat, ("memory.current", "99")], &[]).value(USAGE, &[]),
        Some(99.0)
    );
    assert_eq!(
        scrape(&[stat, ("memory.current", "9x")], &[]).value(USAGE, &[]),
        None
    );
}

#[test]
fn a_parent_does_not_repeat_its_childrens_oom_kills() {
    let events = ("a/memory.events", "oom_kill 3\n");
    check(
        &[events, ("a/memory.events.local", "oom_kill 1\n")],
        0,
        &[
            (OOM, Some(1.0)),
            ("cgstat_subtree_oom_kills_total", Some(3.0)),
        ],
    );
    check(&[events], 0, &[(OOM, Some(3.0))]);
    check(
        &[(
            "memory/a/memory.oom_control",
            "oom_kill_disable 1\nunder_oom 0\n",
        )],
        0,
        &[(OOM, None)],
    );
}

#[test]
fn a_child_named_like_a_file_is_a_cgroup_and_no_error() {
    check(&[("a/memory.stat/pids.current", "1\n")], 0, &[(RSS, None)]);
    assert!(
        scrape(&[("a/memory.stat/pids.current", "1\n")], &[])
            .ids()
            .contains("/a/memory.stat")
    );
}

#[test]
fn threads_fall_back_to_processes_without_the_pids_controller() {
    check(
        &[("a/cgroup.procs", "0\n0\n")],
        0,
        &[
            ("container_threads", Some(2.0)),
            ("container_threads_max", None),
        ],
    );
}

#[test]
fn each_device_has_one_distinct_series() {
    let mut stat: String = (0..500)
        .map(|minor| format!("4000:{minor} rios={minor} wios=0\n"))
        .collect();
    stat += "4000:7 rios=1\n(unknown) rios=1\n";
    let scrape = scrape(&[("a/io.stat", &stat)], &[]);
    assert_eq!(scrape.select("container_fs_writes_total", &[]).len(), 500);
    assert_eq!(
        scrape.value("container_fs_reads_total", &[("device", "4000:7")]),
        Some(7.0)
    );
}

#[test]
fn one_v1_io_policy_is_used_and_never_their_sum() {
    let throttle = (
        "blkio/a/blkio.throttle.io_serviced_recursive",
        "8:0 Read 2\n8:0 Sync 2\n8:0 Total 2\nTotal 2\n",
    );
    let reads = |count| [("container_fs_reads_total", Some(count))];
    check(
        &[
            throttle,
            (
                "blkio/a/blkio.bfq.io_serviced_recursive",
                "8:0 Read 5\nTotal 5\n",
            ),
        ],
        0,
        &reads(5.0),
    );
    check(
        &[
            throttle,
            ("blkio/a/blkio.bfq.io_serviced_recursive", "Total 0\n"),
        ],
        0,
        &reads(2.0),
    );
    check(
        &[("blkio/a/blkio.throttle.io_serviced", "8:0 Read 4\n")],
        0,
        &reads(4.0),
    );
    let cfq = [
        ("blkio/a/blkio.io_serviced_recursive", "8:0 Read 1\n"),
        (
            "blkio/a/blkio.io_service_time_recursive",
            "8:0 Read 1500000000\n",
        ),
    ];
    check(&cfq, 0, &[("container_fs_read_seconds_total", Some(1.5))]);
}

#[test]
fn per_cpu_usage_replaces_the_total() {
    let files = [
        ("cpu,cpuacct/a/cpuacct.usage", "3000000000"),
        (
            "cpu,cpuacct/a/cpuacct.usage_percpu",
            "1000000000 0 2000000000 \n",
        ),
    ];
    let usage = |flags| {
        let scrape = scrape(&files, flags);
        let samples = scrape.select("container_cpu_usage_seconds_total", &[("id", "/a")]);
        samples
            .iter()
            .map(|it| format!("{} {}", it.label("cpu"), it.value))
            .collect::<Vec<_>>()
    };
    assert_eq!(usage(&[]), ["total 3"]);
    assert_eq!(usage(&["--collector.percpu"]), ["cpu00 1", "cpu02 2"]);
}

#[test]
fn a_collector_that_is_off_reads_no_file() {
    let broken = [
        "memory.current",
        "memory.stat",
        "memory.events",
        "memory.max",
        "cpu.stat",
        "cpu.max",
        "io.stat",
        "pids.current",
        "pids.max",
    ];
    let paths = broken.map(|name| format!("a/{name}"));
    let mut files: Vec<_> = paths
        .iter()
        .map(|path| (path.as_str(), "anon usage_usec\n"))
        .collect();
    files.push(("a/cpu.pressure", "some avg10=0.00 total=9\n"));
    let scrape = scrape(
        &files,
        &["--collector.disable-defaults", "--collector.pressure"],
    );
    let families: Vec<_> = scrape
        .samples
        .iter()
        .filter(|it| it.label("id") == "/a")
        .map(|it| &it.name)
        .collect();
    assert_eq!(families, ["container_pressure_cpu_waiting_seconds_total"]);
    assert_eq!(
        scrape.value("cgstat_exporter_errors_total", &[("kind", "parse")]),
        Some(0.0)
    );
}

#[test]
fn nothing_stands_in_for_a_faulty_file() {
    let files = [
        ("memory.max", "junk\n"),
        ("cpu.max", "junk\n"),
        ("a/memory.max", "200\n"),
        ("a/cpu.max", "1000 100000\n"),
    ];
    let quota = "cgstat_cpu_effective_quota_cores";
    check(
        &files,
        2,
        &[(LIMIT, Some(200.0)), (EFFECTIVE_LIMIT, None), (quota, None)],
    );

    let files = [
        ("a/hugetlb.2MB.max", "max\n"),
        ("a/hugetlb.2MB.current", "5\n"),
        ("a/hugetlb.2MB.rsvd.current", "junk\n"),
    ];
    let usage =
        |files| scrape(files, &["--collector.hugetlb"]).value("container_hugetlb_usage_bytes", &[]);
    assert_eq!([usage(&files[..2]), usage(&files)], [Some(5.0), None]);
}

#[test]
fn a_repeated_numa_row_repeats_no_series() {
    let stat = (
        "memory/a/memory.numa_stat",
        "anon=9 N0=4 N0=5\nanon=1 N0=1\n",
    );
    let scrape = scrape(&[stat], &["--collector.memory_numa"]);
    assert_eq!(scrape.value("container_memory_numa_pages", &[]), Some(4.0));
}
