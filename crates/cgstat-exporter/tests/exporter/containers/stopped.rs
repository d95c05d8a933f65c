//! Stopped containers: their limit, and the filters.

use std::time::{Duration, UNIX_EPOCH};

use super::*;

const EXIT_CODE: &str = "cgstat_container_exit_code";
const OMITTED: &str = "cgstat_exporter_stopped_containers_omitted";

fn folder(number: u32) -> String {
    format!("/var/lib/docker/containers/{}", id(number))
}

impl Rootfs {
    /// A container named `cNUMBER` that has ended at that Unix time, or else runs.
    fn record(&self, number: u32, finished: Option<u64>) {
        let time = UNIX_EPOCH + Duration::from_secs(finished.unwrap_or(0));
        let time = humantime::format_rfc3339(time).to_string();
        let state = json!({"Running": finished.is_none(), "ExitCode": 1, "FinishedAt": time});
        let config = json!({"Name": format!("/c{number}"), "State": state});
        self.write(&(folder(number) + "/config.v2.json"), config.to_string());
    }

    fn cgroup_parent(&self, number: u32, parent: &str) {
        let config = json!({"CgroupParent": parent});
        self.write(&(folder(number) + "/hostconfig.json"), config.to_string());
    }
}

/// The names of the stopped containers, and how many are left out.
fn stopped(scrape: &Scrape) -> (String, f64) {
    let names = values_of(scrape, EXIT_CODE, "name").join(" ");
    (names, scrape.value(OMITTED, &[]).unwrap())
}

#[test]
fn those_that_ended_last_are_exported_and_the_rest_are_counted() {
    let host = Rootfs::new();
    for (number, finished) in [(1, 30), (2, 10), (3, 50), (4, 20), (5, 40)] {
        host.record(number, Some(finished));
    }
    assert_eq!(stopped(&host.once(&[])), ("c1 c2 c3 c4 c5".into(), 0.0));
    let none = host.once(&["--containers.max-stopped=0"]);
    assert_eq!(stopped(&none), ("".into(), 5.0));

    let exporter = host.start(&["--containers.max-stopped=2"]);
    let expect = |names: &str, omitted| {
        assert_eq!(stopped(&exporter.scrape()), (names.into(), omitted));
    };
    expect("c3 c5", 3.0);
    host.record(6, Some(45));
    expect("c3 c6", 4.0);
    fs::remove_dir_all(host.path(&folder(3))).unwrap();
    expect("c5 c6", 3.0);
    host.record(2, Some(60));
    expect("c2 c6", 3.0);
    let cgroup = host.cgroup(&format!("/docker/{}", id(6)));
    expect("c2 c5", 2.0);
    // The clock has stepped back.
    host.record(6, Some(5));
    host.remove_cgroup(&cgroup);
    expect("c2 c5", 3.0);
    exporter.wait_for_log("--containers.max-stopped");
    assert_eq!(exporter.log().matches("max-stopped").count(), 1);
}

#[test]
fn filters_apply_to_the_cgroup_that_a_container_would_have() {
    let systemd = r#"{"exec-opts": ["native.cgroupdriver=systemd"]}"#;
    let cgroupfs = r#"{"exec-opts": ["native.cgroupdriver=cgroupfs"]}"#;
    let batch = "\u{feff}{\"cgroup-parent\": \"/batch\"}\r\n";
    // The daemon's settings, the cgroups that exist, the container's own parent, and its cgroup.
    for (settings, existing, parent, cgroup) in [
        ("{}", "", "", "/docker/ID"),
        ("{}", "/system.slice", "", "/system.slice/docker-ID.scope"),
        ("{}", "/system.slice /docker", "", "/docker/ID"),
        (systemd, "/docker", "", "/system.slice/docker-ID.scope"),
        (cgroupfs, "/system.slice", "", "/docker/ID"),
        (batch, "", "", "/batch/ID"),
        (batch, "", "/ci//jobs/", "/ci/jobs/ID"),
        (
            systemd,
            "",
            "a-b.slice",
            "/a.slice/a-b.slice/docker-ID.scope",
        ),
    ] {
        let host = Rootfs::new();
        host.write("/etc/docker/daemon.json", settings);
        for path in existing.split_whitespace() {
            host.cgroup(path);
        }
        host.record(1, Some(1));
        host.cgroup_parent(1, parent);
        let (cgroup, depth) = (cgroup.replace("ID", &id(1)), cgroup.matches('/').count());
        let top = cgroup.split('/').nth(1).unwrap();
        for (flags, names) in [
            (format!("--cgroup.include={cgroup} -docker_only"), "c1"),
            ("--cgroup.include=/other".into(), ""),
            (format!("--cgroup.exclude=/{top}"), ""),
            (format!("--cgroup.max-depth={depth}"), "c1"),
            (format!("--cgroup.max-depth={}", depth - 1), ""),
        ] {
            let scrape = host.once(&Vec::from_iter(flags.split(' ')));
            assert_eq!(stopped(&scrape), (names.into(), 0.0), "{cgroup} {flags}");
        }
    }
}

#[test]
fn filtered_and_running_containers_take_no_place_and_are_not_counted() {
    let host = Rootfs::new();
    host.record(1, Some(10));
    host.record(2, Some(20));
    host.cgroup_parent(2, "/ci");
    for (number, parent) in [(3, "/ci"), (4, "/docker")] {
        host.record(number, None);
        host.cgroup_parent(number, parent);
        host.cgroup(&format!("{parent}/{}", id(number)));
    }
    let exporter = host.start(&[
        "--cgroup.exclude=/ci",
        "--cgroup.max-count=2",
        "--containers.max-stopped=1",
    ]);
    let scrape = exporter.scrape();
    assert_eq!(names(&scrape), [""; 0]);
    assert_eq!(stopped(&scrape), ("c1".into(), 0.0));
    host.record(3, Some(40));
    host.record(4, Some(30));
    assert_eq!(stopped(&exporter.scrape()), ("c4".into(), 1.0));
    host.write("/etc/docker/daemon.json", r#"{"cgroup-parent": "/ci"}"#);
    assert_eq!(stopped(&exporter.scrape()), ("c4".into(), 0.0));
}

#[test]
fn a_broken_record_is_counted_and_gives_way_to_the_next() {
    let host = Rootfs::new();
    for number in 1..=3 {
        host.record(number, Some(number.into()));
    }
    host.write(&(folder(3) + "/config.v2.json"), SECRET);
    let exporter = host.start(&["--containers.max-stopped=1"]);
    let scrape = exporter.scrape();
    assert_eq!(stopped(&scrape), ("c2".into(), 1.0));
    assert_eq!(errors(&scrape, "metadata"), 1.0);
    assert!(!exporter.wait_for_log(&id(3)).contains(SECRET));
    host.record(3, Some(3));
    assert_eq!(stopped(&exporter.scrape()), ("c3".into(), 2.0));
}
