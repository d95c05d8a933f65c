//! Many clients, few descriptors, and none at all.

use std::fs;
use std::process::Command;
use std::thread;

use crate::support::{Exporter, REFUSED, Tree, eventually};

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
    let set_limit = |limit: &str| {
        let arguments = [
            format!("--pid={}", exporter.pid()),
            format!("--nofile={limit}:"),
        ];
        assert!(
            Command::new("prlimit")
                .args(arguments)
                .status()
                .unwrap()
                .success()
        );
    };
    set_limit("3");
    let mut client = exporter.connect();
    exporter.wait_for_log("cannot accept a connection");
    set_limit("512");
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
