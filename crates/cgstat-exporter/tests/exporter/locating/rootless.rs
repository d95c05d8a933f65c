//! The stores of users, who choose where those are and must not reach anyone else's.

use std::fs;
use std::os::unix::fs::symlink;

use super::*;
use crate::support::eventually;

const HOME: &str = "/home/ann";
const PODMAN: &str = "/home/ann/.local/share/containers/storage";
const DOCKER: &str = "/home/ann/.local/share/docker";

fn slice_of(uid: u32) -> String {
    format!("/user.slice/user-{uid}.slice/user@{uid}.service/user.slice")
}

fn with_account() -> Machine {
    let host = Machine::new();
    host.write("/etc/passwd", format!("ann:x:{}:1::{HOME}:\n", user()));
    host
}

#[test]
fn a_user_whom_passwd_lacks_is_found_by_their_home_or_their_processes() {
    let (host, slice) = (Machine::new(), slice_of(user()));
    host.scope(&slice, "libpod", 10);
    host.in_podman(PODMAN, 10, "home");
    let cgroup = host.scope(&slice, "libpod", 20);
    host.in_podman("/scratch/pods", 20, "conmon");
    host.start_in(
        &cgroup,
        20,
        user(),
        "conmon -b /scratch/pods/overlay-containers/ID/userdata",
    );
    let cgroup = host.scope(&slice, "docker", 30);
    host.in_docker("/scratch/docker", 30, "mounts", true);
    host.start_in(&cgroup, 30, user(), "containerd-shim-runc-v2");
    host.mounts(
        "30",
        30,
        &["8:1 /scratch/docker/containers/ID/hosts /etc/hosts ext4"],
    );
    [HOME, "/scratch"]
        .iter()
        .for_each(|it| host.give(it, user()));
    assert_eq!(running(&host.once(&[])), ["conmon", "home", "mounts"]);
}

#[test]
fn a_moved_store_is_found_by_its_settings() {
    let own = "/home/ann/.config/containers/storage.conf";
    let for_one = format!("/etc/containers/storage.rootless.conf.d/{}/a.conf", user());
    for (file, text, root) in [
        (own, "graphroot = '$HOME/pods'", "/home/ann/pods".into()),
        (&for_one, "graphroot = '/data/${USER}'", "/data/ann".into()),
        (
            "/etc/containers/storage.conf",
            "graphroot = '/roots'\nrootless_storage_path = '/data/$UID/s'",
            format!("/data/{}/s", user()),
        ),
    ] {
        let host = with_account();
        host.write(file, format!("[storage]\n{text}"));
        host.write(
            "/home/ann/.config/docker/daemon.json",
            r#"{"data-root": "/data/d"}"#,
        );
        host.scope(&slice_of(user()), "libpod", 10);
        host.in_podman(&root, 10, "podman");
        host.scope(&slice_of(user()), "docker", 20);
        host.in_docker("/data/d", 20, "docker", true);
        [HOME, "/data"].iter().for_each(|it| host.give(it, user()));
        assert_eq!(running(&host.once(&[])), ["docker", "podman"], "{text}");
    }
}

#[test]
fn a_system_unit_with_a_user_has_that_users_store() {
    if !geteuid().is_root() {
        return println!("skipped: only root can give a cgroup to another user");
    }
    let host = with_account();
    let cgroup = host.cgroup(&format!(
        "/system.slice/web.service/libpod-payload-{}",
        id(10)
    ));
    host.in_podman(PODMAN, 10, "web");
    assert_eq!(running(&host.once(&[])), [""; 0]);
    host.give("/sys/fs/cgroup/system.slice/web.service", user());
    let scrape = host.once(&[]);
    let labels = [("id", &*cgroup), ("workload", "web"), ("user", "ann")];
    assert_eq!(scrape.select("cgstat_workload_info", &labels).len(), 1);
}

#[test]
fn rootless_containerd_is_read_through_its_daemon_and_follows_a_restart() {
    let host = with_account();
    let start = |pid: u32, number, name| {
        host.program(pid, user(), "containerd");
        host.in_containerd(&format!("/proc/{pid}/root/run/containerd"), number, name);
        host.give(&format!("/proc/{pid}"), user());
        host.scope(&slice_of(user()), "nerdctl", number)
    };
    let cgroup = start(400, 10, "before");
    let exporter = host.start(&[]);
    assert_eq!(running(&exporter.scrape()), ["before"]);
    host.remove_cgroup(&cgroup);
    fs::remove_dir_all(host.path("/proc/400")).unwrap();
    start(500, 20, "after");
    eventually("the new daemon is found", || {
        running(&exporter.scrape()) == ["after"]
    });
}

#[test]
fn a_rootless_bundle_claims_a_cgroup_only_in_its_users_slice() {
    let host = with_account();
    host.program(400, user(), "containerd");
    let bundles = "/proc/400/root/run/containerd/io.containerd.runtime.v2.task/default";
    for (name, path) in [("own", "user.slice:ctr:own"), ("other", "/cron.service")] {
        let spec = format!(r#"{{"linux":{{"cgroupsPath":"{path}"}}}}"#);
        host.write(&format!("{bundles}/{name}/config.json"), spec);
    }
    host.give("/proc/400", user());
    host.cgroup("/cron.service");
    let manager = format!("/user.slice/user-{0}.slice/user@{0}.service", user());
    host.cgroup(&format!("{manager}/user.slice/ctr-own.scope"));
    assert_eq!(running(&host.start(&[]).scrape()), ["own"]);
}

#[test]
fn a_user_with_only_stopped_containers_is_found_unless_the_way_could_hang() {
    let host = with_account();
    host.in_docker(DOCKER, 10, "job", false);
    for (mount, expected) in [
        ("8:2 / /home ext4", 1),
        ("0:9 / /home autofs", 0),
        ("0:9 / /home/ann nfs4", 0),
        ("0:9 / /home/ann/.local fuse.sshfs", 0),
    ] {
        host.mounts("self", 0, &["8:1 / / ext4", mount]);
        assert_eq!(stopped(&host.once(&[])).len(), expected, "{mount}");
    }
    // A container that runs from there shows that the home answers.
    host.in_docker(DOCKER, 20, "web", true);
    host.scope(&slice_of(user()), "docker", 20);
    assert_eq!(running(&host.once(&[])), ["web"]);
}

#[test]
fn a_users_store_names_only_that_users_containers() {
    let host = with_account();
    for (number, parent) in [
        (10, slice_of(user())),
        (20, slice_of(user() + 1)),
        (30, "/system.slice".into()),
    ] {
        let cgroup = host.scope(&parent, "docker", number);
        host.in_docker(DOCKER, number, &format!("c{number}"), true);
        host.start_in(&cgroup, number, user(), "containerd-shim-runc-v2");
        let row = format!("8:1 {DOCKER}/containers/ID/hosts /etc/hosts ext4");
        host.mounts(&number.to_string(), number, &[&row]);
    }
    host.give(HOME, user());
    assert_eq!(running(&host.once(&[])), ["c10"]);
}

#[test]
fn a_user_cannot_make_anothers_store_their_own() {
    // The test's files are not this user's. So the home is not in /home, where a folder counts as
    // the home of its owner, who owns the other store too.
    let (host, uid) = (Machine::new(), user() + 1);
    host.write("/etc/passwd", format!("ann:x:{uid}:1::/users/ann:\n"));
    host.scope(&slice_of(uid), "docker", 10);
    host.in_docker("/srv/bob", 10, "bobs", true);
    host.in_docker("/srv/bob", 20, "private", false);
    let settings = host.write(
        "/users/ann/.config/docker/daemon.json",
        r#"{"data-root": "/srv/bob"}"#,
    );
    assert!(!host.once(&[]).text.contains("private"));
    assert!(host.warnings(&[])[0].contains("/srv/bob is not read, since it is not theirs"));
    fs::remove_file(settings).unwrap();
    fs::create_dir_all(host.path("/users/ann/.local/share")).unwrap();
    symlink("/srv/bob", host.path("/users/ann/.local/share/docker")).unwrap();
    assert!(!host.once(&[]).text.contains("private"));
}

#[test]
fn a_store_that_is_swapped_for_anothers_is_no_longer_read() {
    if !geteuid().is_root() {
        return println!("skipped: only root can make files of two users");
    }
    let host = with_account();
    host.in_docker(DOCKER, 10, "job", false);
    host.give(HOME, user());
    host.in_docker("/srv/bob", 20, "private", false);
    let exporter = host.start(&[]);
    assert_eq!(stopped(&exporter.scrape()), ["job"]);
    fs::rename(host.path(DOCKER), host.path("/home/ann/old")).unwrap();
    symlink(host.path("/srv/bob"), host.path(DOCKER)).unwrap();
    assert!(!exporter.scrape().text.contains("private"));
}

#[test]
fn a_users_unusable_settings_cost_neither_a_name_nor_a_warning() {
    let host = with_account();
    host.scope(&slice_of(user()), "libpod", 10);
    host.in_podman(PODMAN, 10, "web");
    let file = "/home/ann/.config/containers/storage.conf";
    let check = || {
        let (scrape, log) = host.once_with_log(&[]);
        assert_eq!(running(&scrape), ["web"]);
        assert!(!log.contains("storage.conf"), "{log}");
    };
    let long = format!("storage.graphroot = '{}'", "/a".repeat(20_000));
    for text in [
        "a = [".repeat(10_000),
        "#".repeat(1 << 20),
        long,
        "storage.graphroot = '${'".into(),
    ] {
        host.write(file, text);
        check();
    }
    fs::remove_file(host.path(file)).unwrap();
    nix::unistd::mkfifo(&host.path(file), nix::sys::stat::Mode::S_IRWXU).unwrap();
    check();
}
