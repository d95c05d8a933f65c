//! The serialized form of views, rates and budgets, which the guide promises.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use cgstat::{Cgroup, Hierarchy};
use serde_test::{Configure, Token, assert_ser_tokens};

use crate::samples::{app, pod};
use crate::shapes::json;
use crate::support::Tree;

/// `/pod/app`, on a clock that is two seconds later each time it is read.
fn timed_app(pod: &Tree) -> Cgroup {
    let (start, seconds) = (Instant::now(), AtomicU64::new(0));
    let clock = move || start + Duration::from_secs(seconds.fetch_add(2, Ordering::Relaxed));
    let hierarchy = Hierarchy::under(pod.at("")).unwrap().with_clock(clock);
    hierarchy.cgroup("/pod/app").unwrap()
}

fn write(pod: &Tree, file: &str, contents: &str) {
    pod.write(format!("sys/fs/cgroup/pod/app/{file}"), contents);
}

#[test]
fn memory_and_pids() {
    let pod = pod();
    assert_eq!(
        json(app(&pod).memory().unwrap()),
        r#"{"usage":10485760,"working_set":10485760,"limit":"max","high":"max","anon":10485760}"#
    );
    write(&pod, "pids.current", "0");
    write(&pod, "pids.max", "x");
    assert_eq!(
        json(app(&pod).pids().unwrap()),
        r#"{"current":0,"first_error":"/pod/app/pids.max:1: expected an integer or \"max\", found \"x\""}"#
    );
}

#[test]
fn cpu_and_its_rate() {
    let pod = pod();
    let cgroup = timed_app(&pod);
    let before = cgroup.cpu().unwrap();
    assert_eq!(
        json(&before),
        r#"{"usage":0.2,"periods":0,"throttled_periods":0,"quota":"max","period":0.1}"#
    );
    write(&pod, "cpu.stat", "usage_usec 1200000");
    write(&pod, "cpu.max", "50000 100000");
    let after = cgroup.cpu().unwrap();
    assert_eq!(json(&after), r#"{"usage":1.2,"quota":0.05,"period":0.1}"#);
    assert_eq!(json(after.since(&before)), r#"{"elapsed":2.0,"cpus":0.5}"#);
}

#[test]
fn io_and_its_rate() {
    let pod = pod();
    let cgroup = timed_app(&pod);
    let [before, after] = [
        "8:0 rbytes=1 wbytes=2 rios=3 wios=4",
        "8:0 rbytes=9 wbytes=2 rios=4 wios=8",
    ]
    .map(|row| {
        write(&pod, "io.stat", row);
        cgroup.io().unwrap()
    });
    assert_eq!(
        json(&before),
        r#"{"read_bytes":1,"written_bytes":2,"reads":3,"writes":4}"#
    );
    assert_eq!(
        json(after.since(&before)),
        r#"{"elapsed":2.0,"read_bytes":4.0,"written_bytes":0.0,"reads":0.5,"writes":2.0}"#
    );
}

#[test]
fn pressure_and_its_rates() {
    let pod = pod();
    let cgroup = timed_app(&pod);
    let [before, after] = [
        "some total=0\nfull total=0",
        "some total=500000\nfull total=0",
    ]
    .map(|lines| {
        write(&pod, "io.pressure", lines);
        cgroup.pressure().unwrap()
    });
    assert_eq!(
        json(&after),
        r#"{"io":{"some":{"total":500000},"full":{"total":0}}}"#
    );
    assert_eq!(
        json(after.since(&before)),
        r#"{"elapsed":2.0,"io":{"some":0.25,"full":0.0}}"#
    );
}

#[test]
fn throttling_and_its_rate() {
    let pod = pod();
    let cgroup = timed_app(&pod);
    let before = cgroup.throttling().unwrap();
    assert_eq!(
        json(&before),
        r#"{"levels":[{"levels_up":1,"periods":10,"throttled_periods":9,"throttled":0.75}],"throttled":0.5}"#
    );
    write(&pod, "../cpu.stat", "nr_periods 30\nnr_throttled 19");
    write(&pod, "cpu.stat.local", "throttled_usec 1500000");
    assert_eq!(
        json(cgroup.throttling().unwrap().since(&before)),
        r#"{"elapsed":2.0,"share":0.5,"throttled":1.0,"bound":{"setting":"cpu_quota","cgroup":"/pod","levels_up":1}}"#
    );
}

#[test]
fn a_budget() {
    let pod = pod();
    write(&pod, "../cpu.max", "max 100000");
    pod.write("sys/fs/cgroup/cgroup.events", "populated 1");
    let bound = r#"{"setting":"memory_max","cgroup":"/pod","levels_up":1}"#;
    let expected = [
        format!(r#"{{"memory_limit":167772160,"memory_limit_bound":{bound}"#),
        format!(r#""memory_available":52428800,"memory_available_bound":{bound}"#),
        r#""cpus":4.0,"cpus_bound":{"setting":"host"},"threads":4,"unseen":["ancestors"]}"#.into(),
    ];
    assert_eq!(json(app(&pod).budget().unwrap()), expected.join(","));
}

#[test]
fn a_list_in_a_view_gives_its_length() {
    let tree = Tree::new(&[("cpu.max", "max 100000"), ("cgroup.controllers", "cpu")]);
    let tokens = [
        Token::Map { len: Some(1) },
        Token::Str("levels"),
        Token::Seq { len: Some(0) },
        Token::SeqEnd,
        Token::MapEnd,
    ];
    assert_ser_tokens(&tree.cgroup("/").throttling().unwrap().compact(), &tokens);
}

#[test]
#[cfg(target_os = "linux")]
fn a_name_that_is_not_utf8_does_not_cost_the_budget() {
    use std::os::unix::ffi::OsStrExt;

    let pod = pod();
    let name = std::ffi::OsStr::from_bytes(b"p\xffd");
    let top = pod.at("sys/fs/cgroup");
    std::fs::rename(top.join("pod"), top.join(name)).unwrap();
    let cgroup = Hierarchy::under(pod.at("")).unwrap().cgroup(name).unwrap();
    assert!(json(cgroup.budget().unwrap()).contains("\"cgroup\":\"/p\u{fffd}d\""));
}
