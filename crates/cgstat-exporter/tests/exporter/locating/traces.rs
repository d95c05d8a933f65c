//! Roots that only a container's monitor or its mounts reveal.

use super::*;

const SHIM: &str =
    "containerd-shim-runc-v2 -namespace moby -id ID -address /run/containerd/containerd.sock";

#[test]
fn a_containers_hostname_leads_to_dockers_root_on_any_filesystem() {
    for (root, hosts_mount, source) in [
        ("/opt/engine", "8:2 / / ext4", "/opt/engine"),
        ("/var/engine", "8:2 / /var xfs", "/engine"),
        (
            "/volume1/@docker",
            "8:2 /@syno /volume1 btrfs",
            "/@syno/@docker",
        ),
        (
            "/my disk/docker",
            r"8:2 /a\040b /my\040disk ext4",
            r"/a\040b/docker",
        ),
    ] {
        let host = Machine::new();
        host.start_in(&host.docker(root, 10, "web"), 10, 0, SHIM);
        host.mounts("1", 0, &["8:1 / / ext4", hosts_mount]);
        host.mounts(
            "10",
            10,
            &[&format!(
                "8:2 {source}/containers/ID/hostname /etc/hostname ext4"
            )],
        );
        let (scrape, log) = host.once_with_log(&[]);
        assert_eq!((running(&scrape), &*log), (vec!["web"], ""), "{root}");
    }
}

#[test]
fn a_writable_layer_leads_to_the_root() {
    let host = Machine::new();
    host.start_in(&host.docker("/opt/engine", 10, "sidecar"), 10, 0, SHIM);
    host.mounts(
        "10",
        10,
        &["0:9 / / overlay rw,upperdir=/opt/engine/overlay2/a/diff"],
    );
    host.start_in(&host.podman("/opt/pods", 20, "web"), 20, 0, "init");
    host.mounts(
        "20",
        20,
        &["0:8 / / overlay upperdir=/opt/pods/overlay/b/diff,uuid=on"],
    );
    assert_eq!(running(&host.once(&[])), ["sidecar", "web"]);
}

#[test]
fn a_monitors_arguments_lead_to_the_root() {
    let host = Machine::new();
    let podmans = "conmon -c ID --exit-command /usr/bin/podman --exit-command-arg --root --exit-command-arg /a --exit-command-arg --runroot --exit-command-arg /run/a";
    host.start_in(&host.podman("/a", 10, "podman"), 10, 0, podmans);
    let crios = "conmon -b /run/b/overlay-containers/ID/userdata --persist-dir /b/overlay-containers/ID/userdata";
    host.start_in(&host.crio("/b", 20, "crio"), 20, 0, crios);
    let shim = "containerd-shim-runc-v2 -id ID -address /run/c/containerd.sock";
    host.start_in(&host.containerd("/run/c", 30, "socket"), 30, 0, shim);
    host.containerd("/run/d", 40, "mounted");
    host.mounts(
        "1",
        40,
        &[&format!("0:9 / /run/d/{BUNDLES}/default/ID/rootfs overlay")],
    );
    assert_eq!(
        running(&host.once(&[])),
        ["crio", "mounted", "podman", "socket"]
    );
}

#[test]
fn a_transient_store_is_found_in_the_run_root_that_conmon_names() {
    let host = Machine::new();
    host.podman("/var/lib/containers/storage", 10, "lasting");
    let list = json!([{"id": id(20), "names": ["passing"]}]).to_string();
    host.write("/run/a/overlay-containers/volatile-containers.json", list);
    let conmon = "conmon -p /run/a/overlay-containers/ID/userdata/pidfile --exit-command-arg --root --exit-command-arg /var/lib/containers/storage";
    host.start_in(&host.scope("/machine.slice", "libpod", 20), 20, 0, conmon);
    assert_eq!(running(&host.once(&[])), ["lasting", "passing"]);
}

#[test]
fn only_what_the_runtime_made_is_followed() {
    let host = Machine::new();
    host.start_in(&host.docker("/srv/upload", 10, "forged"), 10, 0, SHIM);
    let names_with = |point: &str| {
        host.mounts(
            "10",
            10,
            &[&format!(
                "8:1 /srv/upload/containers/ID/hostname {point} ext4"
            )],
        );
        running(&host.once(&[])).len()
    };
    assert_eq!([names_with("/etc/hostname"), names_with("/data")], [1, 0]);
    host.status(9, user(), 1, 0);
    assert_eq!(names_with("/etc/hostname"), 0, "a user's monitor");
    assert!(!host.warnings(&[])[0].contains("/srv/upload"));
    if geteuid().is_root() {
        host.status(9, 0, 1, 0);
        host.give("/srv/upload", user());
        assert_eq!(names_with("/etc/hostname"), 0, "a user's folder");
    }
}

#[test]
fn no_trace_leads_out_of_the_hosts_root() {
    let (host, outside) = (Machine::new(), Machine::new());
    outside.in_podman("/pods", 10, "outside");
    let target = outside.path("/pods");
    std::os::unix::fs::symlink(&target, host.path("/link")).unwrap();
    let cgroup = host.scope("/machine.slice", "libpod", 10);
    let climbing = format!("{}{}", "/..".repeat(20), target.display());
    for root in ["/link", &climbing, target.to_str().unwrap()] {
        host.start_in(
            &cgroup,
            10,
            0,
            &format!("conmon -b {root}/overlay-containers/ID/userdata"),
        );
        assert_eq!(running(&host.once(&[])), [""; 0], "{root}");
    }
    host.in_podman(target.to_str().unwrap(), 10, "inside");
    assert_eq!(running(&host.once(&[])), ["inside"]);
}
