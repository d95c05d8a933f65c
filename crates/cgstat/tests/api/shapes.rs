//! The serialized form of values, stat structs and rows, which the guide promises.

use std::fmt::Debug;
use std::time::Duration;

use cgstat::Limit::{Max, Value};
use cgstat::{Controller, Controllers, Device, File, Limit, Mode, PageSize, Row, v1, v2};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_test::{Configure, Token, assert_ser_tokens, assert_tokens};

use crate::support::{HYBRID, V2, fixture, rows};

pub fn json(value: impl Serialize) -> String {
    serde_json::to_string(&value).unwrap()
}

fn whole<T: cgstat::Value + Serialize>(file: File<T>, contents: &str) -> String {
    json(file.parse(contents.as_bytes()).unwrap())
}

fn list<T: Row + Serialize>(file: File<T>, contents: &str) -> String {
    json(rows(file, contents))
}

#[test]
fn plain_values_go_both_ways() {
    #[track_caller]
    fn check<T: Debug + DeserializeOwned + PartialEq + Serialize>(value: T, text: &str) {
        assert_eq!(json(&value), text);
        assert_eq!(serde_json::from_str::<T>(text).unwrap(), value);
    }
    check(
        [Value(0), Value(u64::MAX), Max],
        r#"[0,18446744073709551615,"max"]"#,
    );
    check([Value(1.5), Max], r#"[1.5,"max"]"#);
    check([Value(Duration::from_millis(1140)), Max], r#"[1.14,"max"]"#);
    check(Device::new(8, 16), r#""8:16""#);
    check(PageSize::from_bytes(1 << 30).unwrap(), r#""1GB""#);
    check(Mode::Hybrid, r#""hybrid""#);
    check(v2::CgroupType::DomainThreaded, r#""domain threaded""#);
    check(
        Controllers::from_iter([Controller::Io, Controller::Cpu]),
        r#"["cpu","io"]"#,
    );
    assert_eq!(serde_json::from_str::<Limit<f64>>("2").unwrap(), Value(2.0));
}

#[test]
fn bad_plain_values_are_refused_with_the_cause() {
    #[track_caller]
    fn check<T: Debug + DeserializeOwned>(text: &str, cause: &str) {
        let message = serde_json::from_str::<T>(text).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    check::<Limit>(r#""1G""#, r#"string "1G", expected a number or "max""#);
    check::<Limit>("null", r#"expected a number or "max""#);
    check::<Limit>("-1", "integer `-1`, expected u64");
    check::<Limit>("1.5", "floating point `1.5`, expected u64");
    check::<Limit<Duration>>("-1", "negative");
    check::<Device>(
        r#""sda""#,
        r#"expected a device's major:minor, found "sda""#,
    );
    check::<Controllers>(r#"["cpu","ram"]"#, r#"found "ram""#);
}

#[test]
fn stat_structs_have_the_kernels_keys_and_no_others() {
    assert_eq!(
        whole(
            v2::CPU_STAT,
            "usage_usec 0\nnovel 1\ncore_sched.force_idle_usec 2\n"
        ),
        r#"{"usage_usec":0,"core_sched.force_idle_usec":2}"#
    );
    assert_eq!(
        whole(
            v1::MEMORY_STAT,
            "hierarchical_memory_limit 4096\nhierarchical_memsw_limit 9223372036854771712\n"
        ),
        r#"{"hierarchical_memory_limit":4096,"hierarchical_memsw_limit":"max"}"#
    );
    assert_eq!(
        whole(v2::CGROUP_EVENTS, "populated 1\nfrozen 0\n"),
        r#"{"populated":true,"frozen":false}"#
    );
    assert_eq!(whole(v2::CPU_STAT_LOCAL, ""), "{}");
    assert_eq!(
        whole(v2::CPU_MAX, "max 100000\n"),
        r#"{"quota":"max","period":100000}"#
    );
    assert_eq!(whole(v2::CPU_UCLAMP_MIN, "12.50\n"), "12.5");
    assert_eq!(
        whole(
            v2::IO_PRESSURE,
            "some avg10=0.25 avg60=1.00 avg300=2.50 total=7\nfull total=3\n"
        ),
        r#"{"some":{"avg10":0.25,"avg60":1.0,"avg300":2.5,"total":7},"full":{"total":3}}"#
    );
}

#[test]
fn a_captured_stat_file_comes_out_line_for_line() {
    fn check<T: cgstat::Value + Serialize>(file: File<T>, capture: &str, dir: &str) {
        let text = std::fs::read_to_string(fixture(capture).join(dir).join(file.name())).unwrap();
        let lines = text.lines().map(|line| line.split_once(' ').unwrap());
        let expected = lines.map(|(key, value)| match value {
            "9223372036854771712" => (key, serde_json::json!("max")),
            _ => (key, value.parse().unwrap()),
        });
        let written: serde_json::Value = whole(file, &text).parse().unwrap();
        assert_eq!(written, expected.collect::<serde_json::Value>());
    }
    check(v2::MEMORY_STAT, V2, "sys/fs/cgroup/demo");
    check(v1::MEMORY_STAT, HYBRID, "sys/fs/cgroup/memory/demo");
}

#[test]
fn a_bad_line_leaves_its_message() {
    assert_eq!(
        whole(v2::MEMORY_STAT, "anon 12x\nfile 8\n"),
        r#"{"file":8,"first_error":"memory.stat:1: expected an integer, found \"12x\""}"#
    );
    assert_eq!(
        whole(v2::IO_PRESSURE, "some total=1\nfull\n"),
        r#"{"some":{"total":1},"first_error":"io.pressure:2: expected total=, found nothing"}"#
    );
}

#[test]
fn rows_are_records() {
    for (written, expected) in [
        (
            list(v2::IO_STAT, "8:0 rbytes=1 cost.usage=2"),
            r#"{"device":"8:0","rbytes":1,"cost.usage":2}"#,
        ),
        (
            list(v2::IO_MAX, "8:0 rbps=5 wbps=max"),
            r#"{"device":"8:0","rbps":5,"wbps":"max"}"#,
        ),
        (
            list(v2::IO_LATENCY, "8:0 target=75"),
            r#"{"device":"8:0","target":75}"#,
        ),
        (
            list(v2::IO_WEIGHT, "default 100\n8:0 50"),
            r#"{"weight":100},{"device":"8:0","weight":50}"#,
        ),
        (
            list(v2::IO_COST_QOS, "8:0 ctrl=auto"),
            r#"{"subject":"8:0","key":"ctrl","value":"auto"}"#,
        ),
        (
            list(v2::MISC_CURRENT, "sev 3"),
            r#"{"name":"sev","value":3}"#,
        ),
        (
            list(v2::MISC_MAX, "sev max"),
            r#"{"name":"sev","value":"max"}"#,
        ),
        (
            list(v2::RDMA_CURRENT, "mlx hca_object=2"),
            r#"{"device":"mlx","hca_object":2}"#,
        ),
        (
            list(v2::RDMA_MAX, "mlx hca_handle=1 hca_object=max"),
            r#"{"device":"mlx","hca_handle":1,"hca_object":"max"}"#,
        ),
        (
            list(
                v2::RDMA_EVENTS,
                "mlx hca_handle.max=1 hca_handle.alloc_fail=2 hca_object.max=3 hca_object.alloc_fail=4",
            ),
            r#"{"device":"mlx","hca_handle.max":1,"hca_handle.alloc_fail":2,"hca_object.max":3,"hca_object.alloc_fail":4}"#,
        ),
        (list(v2::CPUSET_CPUS, "0-3"), r#"{"start":0,"end":3}"#),
        (
            list(v1::MEMORY_NUMA_STAT, "total=3 N1=3"),
            r#"{"key":"total","value":3},{"key":"total","node":1,"value":3}"#,
        ),
        (
            list(v1::BLKIO_IO_SERVICED, "8:0 Read 2"),
            r#"{"device":"8:0","operation":"Read","value":2}"#,
        ),
        (
            list(v1::BLKIO_SECTORS, "8:0 2"),
            r#"{"device":"8:0","value":2}"#,
        ),
        (
            list(v1::CPUACCT_USAGE_PERCPU, "9"),
            r#"{"cpu":0,"usage":9}"#,
        ),
        (
            list(v1::CPUACCT_USAGE_ALL, "cpu user system\n1 2 3"),
            r#"{"cpu":1,"user":2,"system":3}"#,
        ),
    ] {
        assert_eq!(written, format!("[{expected}]"));
    }
}

#[test]
fn a_compact_format_is_told_each_length_and_keeps_the_keys() {
    let stat = v2::MEMORY_STAT.parse(b"file 8\n").unwrap();
    let tokens = [
        Token::Map { len: Some(1) },
        Token::Str("file"),
        Token::U64(8),
        Token::MapEnd,
    ];
    assert_ser_tokens(&stat.compact(), &tokens);
    let set = Controllers::from_iter([Controller::Cpu]);
    assert_tokens(
        &set.compact(),
        &[
            Token::Seq { len: Some(1) },
            Token::Str("cpu"),
            Token::SeqEnd,
        ],
    );
}

#[test]
fn in_a_compact_format_a_limit_is_an_enum() {
    let name = "Limit";
    let value = [
        Token::NewtypeVariant {
            name,
            variant: "value",
        },
        Token::U64(5),
    ];
    assert_tokens(&Value(5_u64).compact(), &value);
    assert_tokens(
        &Limit::<u64>::Max.compact(),
        &[Token::UnitVariant {
            name,
            variant: "max",
        }],
    );
    let by_index = [Token::Enum { name }, Token::U32(1), Token::Unit];
    serde_test::assert_de_tokens(&Limit::<u64>::Max.compact(), &by_index);
}
