//! Each warning gives its cure, and none is given without cause.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::{Exporter, OBEY_PERMISSIONS};

const SHIM: &str = "containerd-shim-runc-v2";

#[test]
fn each_runtimes_warning_has_its_mount_and_its_flag() {
    let bundles = format!("/run/containerd/{BUNDLES}");
    for (prefix, mount, flag) in [
        ("docker", "/var/lib/docker", "--path.docker"),
        ("cri-containerd", &bundles, "--path.containerd"),
        (
            "libpod",
            "/var/lib/containers/storage",
            "--path.containers-storage",
        ),
        (
            "crio",
            "/var/lib/containers/storage",
            "--path.containers-storage",
        ),
    ] {
        let host = Machine::new();
        host.scope("/system.slice", prefix, 10);
        let log = host.shorten(&host.once_with_log(&[]).1);
        let cures = [format!("-v {mount}:/rootfs{mount}:ro"), format!("{flag}=")];
        assert!(cures.iter().all(|cure| log.contains(cure)), "{log}");
        assert_eq!(log.lines().count(), 1, "{log}");
    }
}

#[test]
fn the_warning_has_the_real_root_and_goes_when_that_is_mounted() {
    let host = Machine::new();
    host.in_docker("/var/lib/docker", 20, "abandoned", false);
    host.start_in(&host.scope("/system.slice", "docker", 10), 10, 0, SHIM);
    host.mounts("1", 0, &["8:2 /@syno /volume1 btrfs"]);
    host.mounts(
        "10",
        10,
        &["8:2 /@syno/@docker/containers/ID/hosts /etc/hosts btrfs"],
    );
    let mount = "-v /volume1/@docker:/rootfs/volume1/@docker:ro,rslave";
    assert_eq!(
        host.warnings(&[]),
        [format!(
            "docker containers have no names: /volume1/@docker/containers was not found; mount it with {mount}"
        )]
    );
    assert_eq!(
        host.warnings(&["--path.docker=/var/lib/docker"]),
        [format!(
            "docker containers have no names: --path.docker is not their root; set --path.docker=/volume1/@docker, and add {mount}"
        )]
    );
    let exporter = host.start(&[]);
    host.in_docker("/volume1/@docker", 10, "web", true);
    crate::support::eventually("it is named", || running(&exporter.scrape()) == ["web"]);
    assert_eq!(exporter.missing("names"), [""; 0]);
}

#[test]
fn a_users_problem_points_at_their_folder_and_root_is_not_told_to_be_root() {
    let (host, uid) = (Machine::new(), user());
    host.write("/etc/passwd", format!("ann:x:{uid}:1::/home/ann:\n"));
    host.podman("/var/lib/containers/storage", 20, "roots");
    host.scope(&format!("/user.slice/user-{uid}.slice"), "libpod", 10);
    let store = "/home/ann/.local/share/containers/storage";
    let warnings = host.warnings(&[]).concat();
    assert!(
        warnings.contains(&format!("-v {store}:/rootfs{store}:ro")),
        "{warnings}"
    );

    host.in_podman(store, 10, "web");
    let set_mode =
        |mode| fs::set_permissions(host.path("/home/ann"), PermissionsExt::from_mode(mode));
    set_mode(0).unwrap();
    let warnings = Exporter::start_after(OBEY_PERMISSIONS, &[&host.flag()]).missing("names");
    set_mode(0o700).unwrap();
    let denied = warnings
        .iter()
        .find(|it| it.contains("permission denied"))
        .unwrap();
    assert!(
        denied.contains(store) && denied.contains("--cap-add DAC_READ_SEARCH"),
        "{denied}"
    );
    assert!(!denied.contains("as root"), "{denied}");
}

#[test]
fn a_closed_root_that_no_container_needs_is_no_cause() {
    let host = Machine::new();
    host.in_docker("/var/lib/docker", 20, "abandoned", false);
    host.docker("/var/snap/docker/common/var-lib-docker", 10, "web");
    let set_mode = |mode| {
        fs::set_permissions(
            host.path("/var/lib/docker"),
            PermissionsExt::from_mode(mode),
        )
    };
    set_mode(0).unwrap();
    let exporter = Exporter::start_after(OBEY_PERMISSIONS, &[&host.flag()]);
    let (scrape, warnings) = (exporter.scrape(), exporter.missing("names"));
    set_mode(0o700).unwrap();
    assert_eq!((running(&scrape), warnings), (vec!["web"], vec![]));
}

#[test]
fn what_no_mount_would_name_is_no_cause() {
    let host = Machine::new();
    host.docker("/var/lib/docker", 10, "web");
    // Docker in Docker, with the host's cgroup namespace.
    host.start_in(&host.cgroup(&format!("/docker/{}", id(20))), 20, 0, SHIM);
    host.status(19, 0, 1, 1);
    let left_behind = host.scope("/system.slice", "docker", 30);
    host.write(
        &format!("/sys/fs/cgroup{left_behind}/cgroup.events"),
        "populated 0\n",
    );
    host.cgroup(&format!("/garden/{}", id(40)));
    host.scope("/lxc.payload.box/system.slice", "libpod", 50);
    assert_eq!(host.warnings(&[]), [""; 0]);
    host.status(19, 0, 1, 0);
    assert_eq!(host.warnings(&[]).len(), 1);
}

#[test]
fn a_bare_id_is_taken_for_dockers_only_if_docker_may_be_running() {
    let host = Machine::new();
    host.cgroup(&format!("/custom/{}", id(10)));
    assert_eq!(host.warnings(&[]).len(), 1);
    host.program(1, 0, "init");
    assert_eq!(host.warnings(&[]), [""; 0]);
    host.program(400, 0, "dockerd --data-root /srv/engine");
    assert!(host.warnings(&[])[0].contains("-v /srv/engine:/rootfs/srv/engine:ro"));
}

#[test]
fn containerds_unseen_bundles_are_reported_unless_they_are_dockers() {
    let host = Machine::new();
    host.program(300, 0, "containerd");
    host.cgroup("/default/redis");
    let with = |namespace: &str| {
        let row = format!("0:9 / /run/c/{BUNDLES}/{namespace}/redis/rootfs overlay");
        host.mounts("1", 0, &["8:1 / / ext4", &row]);
        host.warnings(&[]).concat()
    };
    assert_eq!(["moby", "moby-1.1", "plugins.moby"].map(with), [""; 3]);
    assert!(with("default").contains(&format!("-v /run/c/{BUNDLES}:")));
    host.program(300, 0, "containerd --state /run/c");
    host.in_containerd("/run/c", 10, "redis");
    assert_eq!(with("default"), "");
}
