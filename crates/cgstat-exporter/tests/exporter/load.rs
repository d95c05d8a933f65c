//! Many clients, few descriptors, and none at all.

use std::fs;
use std::thread;

use serde_json::json;

use crate::support::{Exporter, REFUSED, Rootfs, Tree, eventually};

#[test]
fn thirty_scrapers_get_whole_scrapes_with_64_descriptors() {
    let tree = Tree::small();
    for number in 0..48 {
        tree.add(format!("job{number}"));
    }
    let exporter = Exporter::start_after("ulimit -n 64", &[&tree.flag()]);
    exporter.wait_for_log("leaves room for 32 connections");
    thread::scope(|scope| {
        for _ in 0..30 {
            let mut client = exporter.connect();
            scope.spawn(move || {
                for _ in 0..3 {
                    assert_eq!(
                        client
                            .scrape()
                            .select("container_memory_usage_bytes", &[])
                            .len(),
                        50
                    );
                }
            });
        }
    });
}

#[test]
fn silent_clients_beyond_the_cap_do_not_lock_out_a_scrape() {
    let tree = Tree::small();
    let exporter = Exporter::start(&[&tree.flag(), "--web.max-connections=16"]);
    let _silent: Vec<_> = (0..40).map(|_| exporter.connect()).collect();
    let scrape = exporter.scrape();
    assert_eq!(scrape.value(REFUSED, &[("reason", "evicted")]), Some(25.0));
}

#[test]
fn accepting_survives_running_out_of_descriptors() {
    let tree = Tree::small();
    let exporter = Exporter::start(&[&tree.flag()]);
    exporter.limit_descriptors(3);
    let mut client = exporter.connect();
    exporter.wait_for_log("cannot accept a connection");
    exporter.limit_descriptors(512);
    assert!(client.scrape().ids().contains("/app"));
    assert_eq!(exporter.log().matches("cannot accept").count(), 1);
}

#[test]
fn nothing_wakes_between_scrapes() {
    let tree = Tree::small();
    let exporter = Exporter::start(&[&tree.flag()]);
    let mut kept_open = exporter.connect();
    kept_open.scrape();
    let context_switches = || -> Vec<String> {
        let threads = fs::read_dir(format!("/proc/{}/task", exporter.pid())).unwrap();
        let status = |thread: fs::DirEntry| fs::read_to_string(thread.path().join("status"));
        let all: String = threads
            .map(|thread| status(thread.unwrap()).unwrap())
            .collect();
        all.lines()
            .filter(|line| line.contains("ctxt_switches"))
            .map(Into::into)
            .collect()
    };
    eventually("no thread has run for two seconds", || {
        let before = context_switches();
        thread::sleep(std::time::Duration::from_secs(2));
        !before.is_empty() && before == context_switches()
    });
    kept_open.scrape();
}

#[test]
fn a_large_gzip_body_is_never_held_whole() {
    let host = Rootfs::new();
    for number in 0..10_u128 {
        let id = format!("{number:064x}");
        let word = |index: u128| {
            (number << 16 | index).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)
        };
        // Each line is longer than deflate's window, so none can be copied from the one before.
        let label: String = (0..1022)
            .map(|index| format!("{:032x}", word(index)))
            .collect();
        let config = json!({"Name": format!("/c{number}"), "Config": {"Labels": {"a": label}}});
        let path = format!("/var/lib/docker/containers/{id}/config.v2.json");
        host.write(&path, config.to_string());
        let cgroup = host.cgroup(&format!("/docker/{id}"));
        let device = |minor| format!("8:{minor} rbytes=1 wbytes=1 rios=1 wios=1\n");
        let devices: String = (0..24).map(device).collect();
        host.write(&format!("/sys/fs/cgroup{cgroup}/io.stat"), devices);
    }
    let exporter = host.start(&[]);
    let peak_bytes = || -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", exporter.pid())).unwrap();
        let kibibytes = status
            .split_once("VmHWM:")
            .unwrap()
            .1
            .split_whitespace()
            .next();
        kibibytes.unwrap().parse::<usize>().unwrap() * 1024
    };
    let before = peak_bytes();

    let mut stalled = exporter.connect();
    stalled.send("GET /metrics HTTP/1.1\r\nHost: a\r\nAccept-Encoding: gzip\r\n\r\n");
    assert_eq!(stalled.receive(false).status, 200);
    let response = (exporter.connect()).request("GET", "/metrics", &["Accept-Encoding: gzip"]);
    let (growth, body) = (peak_bytes() - before, response.body.len());
    assert!(
        growth < body,
        "{growth} bytes more for two bodies of {body}"
    );
}
