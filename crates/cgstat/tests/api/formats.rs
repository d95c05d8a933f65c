//! Each format on ordinary, odd and bad input.

use std::fmt::Debug;

use cgstat::ErrorKind::{Empty, Malformed, Overflow};
use cgstat::v1::Operation;
use cgstat::{Controller, Device, ErrorKind, File, Limit, PageSize, Row, Value, v1, v2};

use crate::support::{repeat, rows};

fn parse<T: Value>(file: File<T>, contents: &str) -> T {
    file.parse(contents.as_bytes()).unwrap()
}

fn failure<T: Value>(file: File<T>, contents: &str) -> ErrorKind {
    file.parse(contents.as_bytes()).unwrap_err().kind()
}

#[test]
fn limits() {
    assert_eq!(parse(v2::MEMORY_MAX, "max\n"), Limit::Max);
    assert_eq!(parse(v2::MEMORY_MAX, "0\n"), Limit::Value(0));
    assert_eq!(parse(v1::CPU_CFS_QUOTA_US, "-1\n"), Limit::Max);
    for unlimited in [
        "9223372036854771712",
        "9223372036854759424",
        "9223372036854710272",
        "9223372036854775807",
        "18446744073709551615",
        "9223372035781033984",
    ] {
        assert_eq!(parse(v1::MEMORY_LIMIT_IN_BYTES, unlimited), Limit::Max);
        let stat = parse(
            v1::MEMORY_STAT,
            &format!("hierarchical_memory_limit {unlimited}\n"),
        );
        assert_eq!(stat.hierarchical_memory_limit(), Some(Limit::Max));
    }
    #[cfg(target_pointer_width = "64")]
    assert_eq!(
        parse(v1::MEMORY_LIMIT_IN_BYTES, "8796093018112"),
        Limit::Value(8_796_093_018_112)
    );
    for bad in ["-2", "maxx", "ma", "1 2"] {
        assert_eq!(failure(v2::MEMORY_MAX, bad), Malformed);
    }
    assert_eq!(failure(v2::MEMORY_MAX, "18446744073709551616"), Overflow);
    assert_eq!(
        format!("{:.1} {:5.1}", Limit::Value(1.25), Limit::<f64>::Max),
        "1.2   max"
    );
    assert_eq!(
        [Limit::Value(100), Limit::Max].map(|limit| format!("{limit:.<5}")),
        ["100..", "max.."]
    );
}

#[test]
fn integers() {
    assert_eq!(parse(v2::PIDS_CURRENT, "7"), 7);
    assert_eq!(parse(v2::CPU_WEIGHT_NICE, "-20\n"), -20);
    assert_eq!(
        failure(v2::CPU_WEIGHT_NICE, "9223372036854775808"),
        Overflow
    );
    for blank in ["", "\n", " \r\n\n"] {
        assert_eq!(failure(v2::MEMORY_CURRENT, blank), Empty);
        assert_eq!(failure(v2::MEMORY_STAT, blank), Empty);
        assert_eq!(failure(v2::CPU_PRESSURE, blank), Empty);
    }
    for bad in [
        "12x\n", "-1\n", "+1\n", "max\n", "1 2\n", "1\n2\n", "1.5\n", "0x10\n", "1\0",
    ] {
        assert_eq!(failure(v2::MEMORY_CURRENT, bad), Malformed, "{bad:?}");
    }
    for large in ["18446744073709551616\n", &"9".repeat(10_000)] {
        assert_eq!(failure(v2::MEMORY_CURRENT, large), Overflow);
    }
    assert_eq!(
        failure(v2::MEMORY_CURRENT, &format!("{}1", "0".repeat(5000))),
        Malformed
    );
}

#[test]
fn cpu_max() {
    for (contents, quota) in [
        ("max 50000\n", Limit::Max),
        ("max 50000 0\n", Limit::Max),
        ("100 50000", Limit::Value(100)),
    ] {
        let max = parse(v2::CPU_MAX, contents);
        assert_eq!((max.quota(), max.period()), (quota, 50_000));
    }
    assert_eq!(failure(v2::CPU_MAX, "max\n"), Malformed);
}

#[test]
fn files_that_people_saved_read_like_clean_ones() {
    fn saved(clean: &str) -> [String; 4] {
        let padded = format!(" {}", clean.replace('\n', " \n\t"));
        [
            clean.replace('\n', "\r\n"),
            padded,
            format!("\n{}", clean.replace('\n', "\n\n")),
            format!("\u{feff}{clean}"),
        ]
    }
    fn value<T: Value + PartialEq>(file: File<T>, clean: &str) {
        saved(clean)
            .iter()
            .for_each(|text| assert_eq!(parse(file, text), parse(file, clean)));
    }
    fn list<T: Row + PartialEq>(file: File<T>, clean: &str) {
        saved(clean)
            .iter()
            .for_each(|text| assert_eq!(rows(file, text), rows(file, clean)));
    }
    value(v2::MEMORY_CURRENT, "42\n");
    value(v2::MEMORY_MAX, "max\n");
    value(v2::CPU_MAX, "1 2\n");
    value(v2::MEMORY_STAT, "anon 1\nfile 2\n");
    value(
        v1::MEMORY_STAT,
        "hierarchical_memory_limit 9223372036854771712\n",
    );
    value(v2::IO_PRESSURE, "some total=1\nfull total=2\n");
    value(v2::CGROUP_CONTROLLERS, "cpu pids\n");
    list(v2::IO_STAT, "8:0 rios=1\n8:1 rios=2\n");
    list(v2::CGROUP_PROCS, "1\n2\n");
    list(v2::CPUSET_CPUS, "0-1,5\n");
    list(v1::MEMORY_NUMA_STAT, "total=1 N0=1\n");
    list(v1::BLKIO_THROTTLE_IO_SERVICED, "8:0 Read 1\nTotal 1\n");
}

#[test]
fn a_bad_value_costs_only_its_line() {
    let stat = parse(v2::MEMORY_STAT, "anon 18446744073709551615\nfile 8\n");
    assert_eq!(
        (stat.anon(), stat.file(), stat.first_error()),
        (Some(u64::MAX), Some(8), None)
    );
    for (bad, kind) in [
        ("18446744073709551616", Overflow),
        (&"9".repeat(9000), Overflow),
        ("12x", Malformed),
        ("", Malformed),
        ("1 2", Malformed),
        ("-", Malformed),
    ] {
        let stat = parse(
            v2::MEMORY_STAT,
            &format!("sock 1\n\nanon {bad}\nfile 8\nslab x\n"),
        );
        assert_eq!(
            (stat.sock(), stat.anon(), stat.file()),
            (Some(1), None, Some(8))
        );
        let error = stat.first_error().unwrap();
        assert_eq!((error.kind(), error.line()), (kind, Some(3)));
    }
}

#[test]
fn a_gauge_below_zero_is_zero() {
    let stat = parse(v1::MEMORY_STAT, "rss -8192\ncache 8\n");
    assert_eq!(
        (stat.rss(), stat.cache(), stat.first_error()),
        (Some(0), Some(8), None)
    );
}

#[test]
fn a_counter_below_zero_is_an_error() {
    let cpu = parse(v2::CPU_STAT, "usage_usec -5\nuser_usec 2\n");
    assert_eq!((cpu.usage_usec(), cpu.user_usec()), (None, Some(2)));
    assert_eq!(cpu.first_error().unwrap().kind(), Malformed);
    assert_eq!(parse(v2::MEMORY_EVENTS, "oom_kill -1\n").oom_kill(), None);

    let paging = "pgfault -1\ninactive_file -4096\n";
    let (old, new) = (
        parse(v1::MEMORY_STAT, paging),
        parse(v2::MEMORY_STAT, paging),
    );
    assert_eq!((old.pgfault(), old.inactive_file()), (None, Some(0)));
    assert_eq!((new.pgfault(), new.inactive_file()), (None, Some(0)));
}

#[test]
fn keys_come_go_and_move() {
    let stat = parse(
        v2::MEMORY_STAT,
        "novel ?\nfile_mapped 2\nfile 3\nfil 4\nworkingset_refault 4\n",
    );
    assert_eq!(
        (stat.file(), stat.file_mapped(), stat.first_error()),
        (Some(3), Some(2), None)
    );
    assert_eq!(
        (
            stat.workingset_refault(),
            stat.workingset_refault_anon(),
            stat.workingset_refault_file()
        ),
        (Some(4), None, None)
    );

    let cpu = parse(v2::CPU_STAT, "usage_usec 9\ncore_sched.force_idle_usec 0\n");
    assert_eq!(
        (
            cpu.usage_usec(),
            cpu.core_sched_force_idle_usec(),
            cpu.nr_throttled()
        ),
        (Some(9), Some(0), None)
    );
    assert_eq!(parse(v2::CPU_STAT_LOCAL, "").throttled_usec(), None);

    let ticks = parse(v1::CPUACCT_STAT, "user 3\nextra 1\nsystem 2\n");
    assert_eq!((ticks.user(), ticks.system()), (Some(3), Some(2)));

    let oom = parse(v1::MEMORY_OOM_CONTROL, "oom_kill_disable 1\nunder_oom 0\n");
    assert_eq!(
        (oom.oom_kill_disable(), oom.under_oom(), oom.oom_kill()),
        (Some(true), Some(false), None)
    );
    assert_eq!(parse(v2::CGROUP_EVENTS, "populated 2\n").populated(), None);
}

#[test]
fn controllers_and_keywords() {
    let set = parse(v2::CGROUP_CONTROLLERS, "cpu novel pids\n");
    assert!(set.iter().eq([Controller::Cpu, Controller::Pids]));
    assert!(parse(v2::CGROUP_CONTROLLERS, "").is_empty());
    assert_eq!(
        parse(v2::CGROUP_TYPE, "domain threaded\n"),
        v2::CgroupType::DomainThreaded
    );
    assert_eq!(failure(v2::CGROUP_TYPE, "domain novel\n"), Malformed);
    assert_eq!(
        parse(
            v2::CPUSET_CPUS_PARTITION,
            "root invalid (Cpu list is empty)\n"
        ),
        v2::Partition::RootInvalid
    );
    assert_eq!(
        parse(v2::IO_PRIO_CLASS, "none-to-rt\n"),
        v2::IoPrioClass::PromoteToRt
    );
    assert_eq!(
        parse(v1::FREEZER_STATE, "FREEZING\n"),
        v1::FreezerState::Freezing
    );
    assert_eq!(
        ["12.34\n", "max\n"].map(|text| parse(v2::CPU_UCLAMP_MAX, text).percent()),
        [12.34, 100.0]
    );
}

#[test]
fn per_cpu_usage() {
    let all = rows(v1::CPUACCT_USAGE_ALL, "cpu user system x\n0 5 6 7\n");
    assert!(
        all.iter()
            .map(|row| (row.cpu(), row.user(), row.system()))
            .eq([(0, 5, 6)])
    );
    let after_a_bad_one = v1::CPUACCT_USAGE_PERCPU
        .parse_rows(b"5 x 7 \n")
        .map(|row| row.ok().map(|row| (row.cpu(), row.usage())));
    assert!(after_a_bad_one.eq([Some((0, 5)), None, Some((2, 7))]));
}

#[test]
fn numa_stat() {
    let read = |file, text| -> Vec<_> {
        let show =
            |row: &cgstat::NumaStat| format!("{} {:?} {}", row.key(), row.node(), row.value());
        rows(file, text).iter().map(show).collect()
    };
    assert_eq!(
        read(v1::MEMORY_NUMA_STAT, "total=3 N0=1 N2=2 odd\n"),
        ["total None 3", "total Some(0) 1", "total Some(2) 2"]
    );
    assert_eq!(
        read(v2::MEMORY_NUMA_STAT, "anon N0=4096\n"),
        ["anon Some(0) 4096"]
    );
}

#[test]
fn io_stat() {
    let many_idle = repeat(2000, |n| format!("7:{n} ")) + "8:0 rios=5\n";
    for (contents, expected) in [
        ("", vec![]),
        ("7:1 \n8:0 rios=5\n", vec![(8, 0, 5)]),
        ("7:1 7:2 8:0 rios=5\n", vec![(8, 0, 5)]),
        (&many_idle, vec![(8, 0, 5)]),
        ("8:0 rios=5\n7:1 ", vec![(8, 0, 5)]),
        (
            "(unknown) rios=1\n(unknown) rios=2\n8:0 rios=3\n",
            vec![(8, 0, 3)],
        ),
        ("7:1 (unknown) rios=1\n", vec![]),
        ("8:0 rios=3 cost.vrate=87.50 depth=max\n", vec![(8, 0, 3)]),
        ("259:70000 rios=1\n", vec![(259, 70_000, 1)]),
    ] {
        let found = rows(v2::IO_STAT, contents).into_iter().map(|row| {
            (
                row.device().major(),
                row.device().minor(),
                row.rios().unwrap(),
            )
        });
        assert_eq!(found.collect::<Vec<_>>(), expected, "{contents:?}");
    }
    let [row] = &rows(v2::IO_STAT, "8:0  cost.usage=4\n")[..] else {
        panic!()
    };
    assert_eq!((row.cost_usage(), row.rbytes()), (Some(4), None));
    let depths = rows(v2::IO_STAT, "8:0 depth=max\n8:1 depth=4\n");
    assert!(
        depths
            .iter()
            .map(v2::IoStat::depth)
            .eq([Some(Limit::Max), Some(Limit::Value(4))])
    );
}

#[test]
fn io_settings() {
    let [max] = &rows(
        v2::IO_MAX,
        "8:16 rbps=2097152 wbps=max riops=max wiops=120\n",
    )[..] else {
        panic!()
    };
    assert_eq!(
        (max.rbps(), max.wbps(), max.wiops()),
        (
            Some(Limit::Value(2 << 20)),
            Some(Limit::Max),
            Some(Limit::Value(120))
        )
    );
    let weights = rows(v2::IO_WEIGHT, "default 100\n8:16 200\n");
    assert!(
        weights
            .iter()
            .map(|row| (row.device(), row.weight()))
            .eq([(None, 100), (Some(Device::new(8, 16)), 200)])
    );
    assert_eq!(rows(v2::IO_BFQ_WEIGHT, "100\n"), weights[..1]);
    assert_eq!(
        rows(v2::IO_LATENCY, "8:0 target=75000\n")[0].target(),
        Some(Limit::Value(75_000))
    );
}

#[test]
fn blkio() {
    let read = |text| -> Vec<_> {
        rows(v1::BLKIO_THROTTLE_IO_SERVICED, text)
            .iter()
            .map(|row| (row.operation(), row.value()))
            .collect()
    };
    let expected = [
        (Operation::Read, 2),
        (Operation::Sync, 2),
        (Operation::Discard, 1),
        (Operation::Total, 3),
    ];
    assert_eq!(
        read("8:0 Read 2\n8:0 Sync 2\n8:0 Novel 9\n8:0 Discard 1\n8:0 Total 3\nTotal 3\n"),
        expected.map(|(op, n)| (Some(op), n))
    );
    assert_eq!(read("Total 0\n"), []);
    assert_eq!(
        parse(v1::BLKIO_PRIO_CLASS, "restrict-to-be\n"),
        v1::IoPrioClass::RestrictToBe
    );
    assert_eq!(read("8:0 4096\n"), [(None, 4096)]);
}

#[test]
fn named_resources() {
    let [rdma] = &rows(
        v2::RDMA_MAX,
        "mlx4_0 hca_handle=2 novel=? hca_object=max \n",
    )[..] else {
        panic!()
    };
    assert_eq!(
        (rdma.device(), rdma.hca_handle(), rdma.hca_object()),
        ("mlx4_0", Some(Limit::Value(2)), Some(Limit::Max))
    );
    let [events] = &rows(
        v2::RDMA_EVENTS,
        "mlx4_0 hca_handle.max=1 hca_handle.alloc_fail=2 hca_object.max=3 hca_object.alloc_fail=4\n",
    )[..] else {
        panic!()
    };
    assert_eq!(events.device(), "mlx4_0");
    assert_eq!(
        [
            events.hca_handle_max(),
            events.hca_handle_alloc_fail(),
            events.hca_object_max(),
            events.hca_object_alloc_fail()
        ],
        [1, 2, 3, 4].map(Some)
    );
    let misc = rows(v2::MISC_MAX, "sev max\nsev_es 4\n");
    assert!(
        misc.iter()
            .map(|row| (row.name(), row.value()))
            .eq([("sev", Limit::Max), ("sev_es", Limit::Value(4))])
    );
    assert_eq!(
        rows(v2::DMEM_CURRENT, "drm/0000:03:00.0/vram0 12550144\n")[0].value(),
        12_550_144
    );
}

#[test]
fn a_bad_row_is_one_error_and_the_rest_follow() {
    #[track_caller]
    fn check<T: Row + PartialEq + Debug>(file: File<T>, good: &str, bad_lines: &[&str]) {
        let row = rows(file, good).remove(0);
        for bad in bad_lines {
            let contents = format!("{good}\n{bad}\n{good}\n");
            let found = file
                .parse_rows(contents.as_bytes())
                .map(|row| row.map_err(|error| error.line()));
            assert_eq!(
                found.collect::<Vec<_>>(),
                [Ok(row.clone()), Err(Some(2)), Ok(row.clone())],
                "{bad:?}"
            );
        }
    }
    let long = "x".repeat(9000);
    check(
        v2::IO_STAT,
        "8:0 rios=1",
        &[
            "8:0 rios=x wios=y",
            "8:0 rios=-1",
            "8 rios=1",
            "rios=1",
            "8:4294967296 rios=1",
            "8:0 rios=1 8:1 rios=2",
            &long,
        ],
    );
    check(v2::IO_WEIGHT, "8:0 1", &["default", "8:0 1 2", "8 1"]);
    check(
        v1::BLKIO_SECTORS,
        "8:0 Read 1",
        &[
            "8:0 Read",
            "8:0 Read -1",
            "8:0 -1",
            "8:0",
            "8:0 1x",
            "sda Read 1",
        ],
    );
    check(v2::CGROUP_PROCS, "0", &["-1", "4294967296", &long]);
    check(v2::CPUSET_CPUS, "0-3", &["3-0", "1-", "1-2-3", ","]);
    check(
        v2::MEMORY_NUMA_STAT,
        "anon N0=1",
        &["anon N0=x N1=y", "total=x N0=1", &long],
    );
    check(v1::CPUACCT_USAGE_ALL, "0 1 2", &["0 1"]);
    check(
        v2::RDMA_CURRENT,
        "mlx hca_handle=1",
        &["mlx hca_handle=max", "mlx 1"],
    );
    check(v2::MISC_CURRENT, "sev 1", &["sev", "sev max", "sev -1"]);
    check(v2::MEMORY_STAT.entries(), "anon 1", &["a b c d", &long]);
}

#[test]
fn pressure() {
    let cpu = parse(
        v2::CPU_PRESSURE,
        "some avg10=1.50 avg60=0.00 avg300=0.07 total=9\n",
    );
    let some = cpu.some().unwrap();
    assert_eq!(
        (some.avg10(), some.avg300(), some.total(), cpu.full()),
        (Some(1.5), Some(0.07), 9, None)
    );
    assert_eq!(some.duration().as_micros(), 9);
    for bad in [
        "",
        "some avg10=0.00",
        "some total=x",
        "some avg10=nan total=1",
        "some total=1 2",
    ] {
        let irq = parse(
            v2::IRQ_PRESSURE,
            &format!("{bad}\nnovel ?\nfull novel=? total=3\n"),
        );
        assert_eq!((irq.some(), irq.full().unwrap().total()), (None, 3));
        assert_eq!(irq.first_error().is_some(), !bad.is_empty());
    }
}

#[test]
fn hugetlb_names() {
    let size = |bytes| PageSize::from_bytes(bytes).unwrap();
    assert_eq!(
        parse(v2::hugetlb_events(size(2 << 20)), "max 3\n").max(),
        Some(3)
    );
    assert_eq!(
        v1::hugetlb_rsvd_failcnt(size(16 << 30)).name(),
        "hugetlb.16GB.rsvd.failcnt"
    );
    assert!(
        v1::hugetlb_rsvd_max_usage_in_bytes(size(1 << 63))
            .name()
            .starts_with("hugetlb.8589934592GB.")
    );
    assert_eq!([0, 512, 3 << 20].map(PageSize::from_bytes), [None; 3]);
}

#[test]
fn devices_and_page_sizes_line_up_in_columns() {
    let (device, size) = (Device::new(8, 16), PageSize::from_bytes(2 << 20).unwrap());
    assert_eq!(format!("{device:>6}|{size:<5}|"), "  8:16|2MB  |");
}

#[test]
fn entries_reach_any_key() {
    let contents = "novel 1\n7:1 8:0 a=2 b=max\ntotal=3 N0=3\n8:0 Read 4\n7:1 7:2\nlonely\n";
    let entries = rows(v2::IO_STAT.entries(), contents);
    let found: Vec<_> = entries
        .iter()
        .map(|entry| (entry.subject(), entry.key(), entry.value()))
        .collect();
    let disk = Some("8:0");
    assert_eq!(
        found,
        [
            (None, "novel", "1"),
            (disk, "a", "2"),
            (disk, "b", "max"),
            (None, "total", "3"),
            (None, "N0", "3"),
            (disk, "Read", "4")
        ]
    );
    let stray = v2::IO_STAT.entries().parse_rows(b"8:0 a=1 odd\n8:1 a=2\n");
    let values = stray.map(|entry| {
        entry
            .map(|entry| entry.value().to_owned())
            .map_err(|error| error.line())
    });
    assert_eq!(
        values.collect::<Vec<_>>(),
        [Ok("1".into()), Err(Some(1)), Ok("2".into())]
    );
    for bad in ["", "a/b", "a\0", &"n".repeat(64)] {
        assert!(File::<u64>::named(bad).is_none());
    }
}
