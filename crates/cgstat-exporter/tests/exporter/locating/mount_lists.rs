//! The exporter in a mount namespace of its own, with the mounts that public deployments give it.

use std::process::Command;

use tempfile::TempDir;

use super::*;
use crate::support::BINARY;

/// Makes a container's root in `$1` with the mounts that follow, and scrapes once from inside.
const CONTAINER: &str = r#"
    set -e; root=$1; shift; mount -t tmpfs none "$root"
    while [ $# -gt 0 ]; do
        if [ -d "$1" ]; then mkdir -p "$root$2"; else mkdir -p "$(dirname "$root$2")"; : >"$root$2"; fi
        mount --rbind "$1" "$root$2"; shift 2
    done
    exec unshare --root="$root" /exporter --once --path.cgroupfs=/tree"#;

/// Each mount is `SOURCE:TARGET`, as for `-v`. Gives the names and the log.
fn in_container(host: &Machine, mounts: &str) -> (String, String) {
    let root = TempDir::new().unwrap();
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", CONTAINER, "sh"]);
    command.arg(root.path()).args([BINARY, "/exporter"]);
    for dir in ["/usr", "/lib", "/lib64", "/proc"] {
        command.args([dir; 2].into_iter().filter(|it| Path::new(it).exists()));
    }
    for mount in mounts.split_whitespace().chain(["/sys/fs/cgroup:/tree"]) {
        let (source, target) = mount.split_once(':').unwrap();
        command.arg(host.path(source)).arg(target);
    }
    let output = command.output().unwrap();
    let [out, log] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{log}");
    (running(&Scrape::parse(&out)).join(" "), log)
}

/// `None` where user namespaces are forbidden.
fn with_init() -> Option<Machine> {
    let trial = Command::new("unshare")
        .args(["--map-root-user", "--mount", "true"])
        .output()
        .unwrap();
    if !trial.status.success() {
        println!("skipped: cannot mount in a namespace: {trial:?}");
        return None;
    }
    let host = Machine::new();
    host.program(1, 0, "init");
    Some(host)
}

#[test]
fn the_usual_lists_give_names() {
    let Some(host) = with_init() else { return };
    host.docker("/var/lib/docker", 10, "docker");
    host.containerd("/run/containerd", 20, "task");
    for (mounts, expected) in [
        (
            "/:/rootfs /run:/var/run /var/lib/docker/:/var/lib/docker",
            "docker task",
        ),
        (
            "/run:/var/run /var/lib/docker/:/var/lib/docker",
            "docker task",
        ),
        ("/proc:/rootfs/proc /run:/rootfs/var/run", "task"),
        ("/:/host", "docker task"),
        ("/:/hostfs", "docker task"),
        ("/proc:/host/proc /:/host/root", "docker task"),
        (
            "/proc:/host/proc /var/lib/docker:/host/var/lib/docker /run:/run",
            "docker task",
        ),
    ] {
        assert_eq!(in_container(&host, mounts).0, expected, "{mounts}");
    }
}

#[test]
fn a_moved_root_is_found_wherever_it_is_mounted() {
    let Some(host) = with_init() else { return };
    host.write("/etc/docker/daemon.json", r#"{"data-root": "/srv/engine"}"#);
    host.docker("/srv/engine", 10, "self");
    let hostname = format!("/srv/engine/containers/{}/hostname", id(10));
    host.write(&hostname, "");
    for mounts in [
        "/srv/engine:/var/lib/docker",
        "/srv/engine:/var/lib/docker /proc:/rootfs/proc /etc:/rootfs/etc",
        "/srv/engine:/var/lib/docker /:/rootfs",
        // Only the exporter's own `/etc/hostname` tells what this is.
        &format!("/srv:/data {hostname}:/etc/hostname"),
    ] {
        assert_eq!(in_container(&host, mounts).0, "self", "{mounts}");
    }
}

#[test]
fn the_mount_in_a_warning_cures_it() {
    let Some(host) = with_init() else { return };
    host.docker("/var/lib/docker", 10, "docker");
    host.containerd("/run/containerd", 20, "task");
    host.podman("/var/lib/containers/storage", 30, "pod");
    for given in ["", "/proc:/rootfs/proc", "/proc:/host/proc"] {
        let (names, log) = in_container(&host, given);
        assert_eq!(names, "");
        let advice = (log.lines().filter(|line| line.contains("have no names")))
            .filter_map(|line| line.split_once("-v ")?.1.split(":ro").next());
        let mounts = advice.fold(given.to_owned(), |all, mount| all + " " + mount);
        assert_eq!(in_container(&host, &mounts).0, "docker pod task", "{log}");
    }
}
