//! A root that has been moved, and the copy that stays behind.

use std::fs;
use std::os::unix::fs::symlink;

use super::*;
use crate::support::eventually;

const OLD: &str = "/var/lib/docker";
const NEW: &str = "/data/docker";
const SETTINGS: &str = r#"{"data-root": "/data/docker"}"#;
const MOUNT: &str = "-v /data/docker:/rootfs/data/docker:ro,rslave";

/// Container 10 runs, and the old root has its outdated record and one that is long gone.
fn with_copy() -> (Machine, String) {
    let host = Machine::new();
    host.in_docker(OLD, 10, "stale", false);
    host.in_docker(OLD, 20, "ancient", false);
    let cgroup = host.scope("/system.slice", "docker", 10);
    (host, cgroup)
}

fn trace_to(host: &Machine, cgroup: &str, root: &str, uid: u32) {
    host.start_in(cgroup, 10, uid, "containerd-shim-runc-v2");
    host.mounts("1", 0, &["8:1 / / ext4"]);
    let row = format!("8:1 {root}/containers/ID/hosts /etc/hosts ext4");
    host.mounts("10", 10, &[&row]);
}

/// The names of the running containers, and those of the stopped.
fn both(scrape: &Scrape) -> String {
    let names = [running(scrape), stopped(scrape)];
    names.map(|it| it.join(" ")).join("|")
}

fn once(host: &Machine, flags: &[&str]) -> (String, String) {
    let (scrape, log) = host.once_with_log(flags);
    (both(&scrape), host.shorten(&log))
}

#[test]
fn a_copy_names_nothing_while_the_true_root_is_out_of_sight() {
    let evidence: [fn(&Machine, &str); 3] = [
        |host, _| host.program(400, 0, "dockerd --data-root=/data/docker"),
        |host, _| drop(host.write("/etc/docker/daemon.json", SETTINGS)),
        |host, cgroup| {
            host.program(400, 0, "dockerd");
            trace_to(host, cgroup, NEW, 0);
        },
    ];
    for give in evidence {
        let (host, cgroup) = with_copy();
        give(&host, &cgroup);
        let (names, log) = once(&host, &[]);
        assert_eq!((&*names, log.lines().count()), ("|", 1), "{log}");
        assert!(log.contains(MOUNT), "{log}");
        host.in_docker(NEW, 10, "web", true);
        assert_eq!(once(&host, &[]), ("web|".into(), "".into()));
    }
}

#[test]
fn podmans_copy_names_nothing_either() {
    let host = Machine::new();
    host.write("/etc/containers/storage.conf", "storage.graphroot = '/st'");
    host.podman("/var/lib/containers/storage", 10, "stale");
    let (names, log) = once(&host, &[]);
    assert_eq!(names, "|");
    assert!(log.contains("-v /st:/rootfs/st:ro,rslave"), "{log}");
}

#[test]
fn a_moved_root_that_is_mounted_at_the_usual_place_is_no_copy() {
    let (host, cgroup) = with_copy();
    host.program(400, 0, "dockerd --data-root=/data/docker");
    trace_to(&host, &cgroup, NEW, 0);
    let mounted = |source| {
        let row = format!("8:1 {source} {OLD} ext4");
        host.mounts("self", 0, &["0:9 / / overlay", &row]);
        once(&host, &[])
    };
    // The start has yet to be recorded.
    let expected = ("stale|ancient".into(), "".into());
    assert_eq!(mounted(NEW), expected);
    assert_eq!(mounted("/where/a/symlink/leads"), expected);
    assert_eq!(mounted(OLD).0, "|");
}

#[test]
fn the_new_root_takes_over_while_serving_and_gives_way_again() {
    let host = Machine::new();
    host.docker(OLD, 10, "before");
    host.in_docker(OLD, 20, "ancient", false);
    let exporter = host.start(&[]);
    let becomes = |names: &str| eventually(names, || both(&exporter.scrape()) == names);
    becomes("before|ancient");
    host.write("/etc/docker/daemon.json", SETTINGS);
    host.in_docker(NEW, 10, "after", true);
    host.in_docker(OLD, 10, "before", false);
    becomes("after|");
    host.write("/etc/docker/daemon.json", "");
    host.in_docker(OLD, 10, "back", true);
    host.in_docker(NEW, 10, "after", false);
    becomes("back|ancient");
}

#[test]
fn an_abandoned_root_returns_when_a_container_runs_from_it() {
    let (host, _) = with_copy();
    host.program(400, 0, "dockerd --data-root=/data/docker");
    let exporter = host.start(&[]);
    assert_eq!(both(&exporter.scrape()), "|");
    host.in_docker(OLD, 10, "web", true);
    eventually("it is named", || both(&exporter.scrape()) == "web|ancient");
    assert_eq!(exporter.missing("names"), [""; 0]);
    assert_eq!(exporter.missing("state"), [""; 0]);
}

#[test]
fn a_root_with_a_running_container_ends_the_guesses() {
    for (root, daemon) in [
        (NEW, "dockerd --config-file /out/of/sight.json"),
        ("/var/snap/docker/common/var-lib-docker", ""),
        ("/var/lib/docker/100000.100000", ""),
        ("/var/lib/docker/100000.100000", "dockerd"),
    ] {
        let host = Machine::new();
        host.program(400, 0, daemon);
        host.in_docker(OLD, 20, "ancient", false);
        host.in_docker(root, 30, "job", false);
        trace_to(&host, &host.docker(root, 10, "web"), root, 0);
        assert_eq!(both(&host.once(&[])), "web|job", "{root} {daemon}");
    }
}

#[test]
fn a_users_traced_root_ends_the_guess() {
    let (host, uid) = (Machine::new(), user());
    host.write("/etc/passwd", format!("ann:x:{uid}:1::/home/ann:\n"));
    host.in_docker("/home/ann/.local/share/docker", 20, "ancient", false);
    host.in_docker(NEW, 10, "web", true);
    host.give(NEW, uid);
    let cgroup = host.scope(&format!("/user.slice/user-{uid}.slice"), "docker", 10);
    trace_to(&host, &cgroup, NEW, uid);
    assert_eq!(both(&host.once(&[])), "web|");
}

#[test]
fn cadvisors_flag_is_one_more_guess() {
    let host = Machine::new();
    host.in_docker(OLD, 20, "usual", false);
    host.in_docker(NEW, 30, "other", false);
    assert_eq!(
        once(&host, &["-docker_root=/data/docker"]).0,
        "|other usual"
    );
    host.write("/etc/docker/daemon.json", SETTINGS);
    assert_eq!(once(&host, &["-docker_root=/var/lib/docker"]).0, "|other");
}

#[test]
fn an_empty_usual_root_does_not_hide_that_the_configured_one_is_absent() {
    for cgroup in ["/ci/ID", "/system.slice/docker-ID.scope"] {
        let host = Machine::new();
        host.write("/etc/docker/daemon.json", SETTINGS);
        fs::create_dir_all(host.path("/var/lib/docker/containers")).unwrap();
        host.cgroup(&cgroup.replace("ID", &id(10)));
        assert!(once(&host, &[]).1.contains(MOUNT), "{cgroup}");
    }
}

#[test]
fn a_root_out_of_sight_is_reported_though_no_container_runs() {
    let host = Machine::new();
    assert!(
        once(&host, &["--path.docker=/data/docker"])
            .1
            .contains(MOUNT)
    );
    host.program(400, 0, "dockerd --data-root=/data/docker");
    assert!(once(&host, &[]).1.contains(MOUNT));
    host.in_docker(OLD, 20, "ancient", false);
    let exporter = host.start(&[]);
    assert_eq!(both(&exporter.scrape()), "|");
    assert!(host.shorten(&exporter.missing("state")[0]).contains(MOUNT));
    host.in_docker(NEW, 10, "job", false);
    eventually("it is found", || both(&exporter.scrape()) == "|job");
    assert_eq!(exporter.missing("state"), [""; 0]);
}

#[test]
fn a_mistaken_flag_is_cured_with_the_root_of_the_settings() {
    let host = Machine::new();
    host.program(400, 0, "dockerd -g/data/docker");
    host.in_docker(NEW, 10, "web", false);
    for _ in ["stopped", "running"] {
        let log = once(&host, &["--path.docker=/nope"]).1;
        assert!(log.ends_with("set --path.docker=/data/docker\n"), "{log}");
        host.docker(NEW, 10, "web");
    }
}

#[test]
fn without_the_hosts_processes_their_mount_is_the_first_cure() {
    let host = Machine::new();
    host.docker(OLD, 10, "outer");
    host.cgroup(&format!("/docker/{}", id(20)));
    let warning = host.warnings(&[]).concat();
    let first = warning.split_once("-v ").unwrap().1;
    assert!(first.starts_with("/proc:/rootfs/proc:ro"), "{warning}");
}

#[test]
fn a_symlink_that_appears_while_serving_is_followed_as_the_host_would() {
    for link in [OLD, "/var/lib"] {
        let (host, outside) = (Machine::new(), Machine::new());
        host.docker(OLD, 10, "web");
        host.in_docker(OLD, 20, "job", false);
        let exporter = host.start(&[]);
        assert_eq!(both(&exporter.scrape()), "web|job");

        let (target, below) = (outside.path("/moved"), &OLD[link.len()..]);
        outside.in_docker(&format!("/moved{below}"), 10, "outside", true);
        let target = target.to_str().unwrap();
        fs::create_dir_all(host.path(target)).unwrap();
        fs::rename(host.path(link), host.path(target)).unwrap();
        symlink(target, host.path(link)).unwrap();
        host.in_docker(&format!("{target}{below}"), 10, "renamed", true);
        assert_eq!(both(&exporter.scrape()), "renamed|job", "{link}");
    }
}
