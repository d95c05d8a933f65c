//! Layers that containerd keeps: for Docker's image store, for pods and for `ctr`.

use super::*;
use crate::support::bolt::Bolt;

const ROOT: &str = "/var/lib/containerd";
const SNAPSHOTTER: &str = "io.containerd.snapshotter.v1.overlayfs";
const BUNDLES: &str = "/run/containerd/io.containerd.runtime.v2.task";

impl Rootfs {
    /// Returns the snapshot's tree.
    fn snapshot(&self, root: &str, number: u32) -> String {
        let tree = format!("{root}/{SNAPSHOTTER}/snapshots/{number}/fs");
        self.fill(&format!("{tree}/file"), number as usize * 5000);
        tree
    }

    fn mount_root(&self, pid: u32, upper: &str) {
        let options = format!(
            "rw,lowerdir=/l,upperdir={},workdir=/w",
            upper.replace(' ', "\\040")
        );
        let table = format!(
            "9 8 0:5 / /proc rw - proc proc rw\n8 7 0:50 / / rw - overlay overlay {options}\n"
        );
        self.write(&format!("/proc/{pid}/mountinfo"), table);
    }

    /// Enters snapshots by their namespace, their key and the bytes of their number.
    fn databases(&self, root: &str, mut metadata: Bolt, snapshots: &[(&str, &str, &[u8])]) {
        let mut own = Bolt::default();
        metadata.put(&["v1", "version"], [6]);
        for (namespace, key, number) in snapshots {
            let name = format!("{namespace}/5/{key}");
            metadata.put(
                &["v1", namespace, "snapshots", "overlayfs", key, "name"],
                &name,
            );
            own.put(&["v1", "snapshots", &name, "id"], number);
        }
        self.write(
            &format!("{root}/io.containerd.metadata.v1.bolt/meta.db"),
            metadata.bytes(),
        );
        self.write(&format!("{root}/{SNAPSHOTTER}/metadata.db"), own.bytes());
    }

    fn bundle(&self, folder: &str, cgroup: &str, pid: u32, annotations: Value) {
        let config = json!({"annotations": annotations, "linux": {"cgroupsPath": cgroup}});
        self.write(
            &format!("{BUNDLES}/{folder}/config.json"),
            config.to_string(),
        );
        self.write(&format!("{BUNDLES}/{folder}/init.pid"), pid.to_string());
        self.process(pid, &self.cgroup(cgroup));
    }

    fn on_image_store(&self, number: u32, name: &str, is_running: bool) -> String {
        self.docker_record(number, name, is_running, json!({"Driver": "overlayfs"}))
    }
}

#[test]
fn a_running_containers_mount_leads_to_its_layer_and_to_those_of_stopped_ones() {
    let (host, root) = (Rootfs::new(), "/srv/my containerd");
    let running = [
        host.snapshot(root, 7),
        host.on_image_store(10, "running", true),
    ];
    host.mount_root(10, &running[0]);
    let exporter = host.start(&[]);
    wait_for(
        &exporter,
        USAGE,
        ("name", "running"),
        host.du(&[&running[0], &running[1]]),
    );

    host.databases(root, Bolt::default(), &[("moby", &id(11), &[0xac, 2])]);
    let stopped = [
        host.snapshot(root, 300),
        host.on_image_store(11, "stopped", false),
    ];
    wait_for(
        &exporter,
        USAGE,
        ("name", "stopped"),
        host.du(&[&stopped[0], &stopped[1]]),
    );
    assert_eq!(exporter.missing("sizes"), [""; 0]);
}

#[test]
fn the_databases_stand_in_for_a_mount_that_cannot_be_believed_or_seen() {
    for root in [ROOT, &format!("{DOCKER}/containerd/daemon")] {
        let host = Rootfs::new();
        let names = ["forged", "moved", "reused", "stopped"];
        let expected = [10, 11, 12, 13].map(|number| {
            let folder = host.on_image_store(number, names[number as usize - 10], number < 13);
            host.du(&[&host.snapshot(root, number), &folder])
        });
        let keys = [10, 11, 12, 13].map(|number| (id(number), [number as u8]));
        let snapshots = keys
            .each_ref()
            .map(|(key, number)| ("moby", &key[..], &number[..]));
        host.databases(root, Bolt::default(), &snapshots);
        host.mount_root(10, "/var/lib/docker/containers");
        host.mount_root(11, &format!("/elsewhere/{SNAPSHOTTER}/snapshots/11/fs"));
        host.mount_root(12, &host.snapshot(root, 99));
        host.process(12, "/system.slice/other.service");
        let scrape = scrape_with(&host.start(&[]), USAGE, "name", &names);
        assert_eq!(
            names.map(|name| scrape.value(USAGE, &[("name", name)])),
            expected
        );
    }
}

#[test]
fn a_rootless_container_is_never_given_the_systems_snapshot() {
    let (host, me) = (Rootfs::new(), nix::unistd::geteuid());
    // Whoever runs the tests stands for the user, unless that is root.
    let uid = if me.is_root() { 54321 } else { me.as_raw() };
    host.write(
        "/etc/passwd",
        format!("ann:x:{uid}:{uid}::/home/ann:/bin/sh\n"),
    );
    let home = "/home/ann/.local/share/docker";
    let (root, folder) = (
        format!("{home}/containerd/daemon"),
        format!("{home}/containers/{}", id(10)),
    );
    let record =
        json!({"Name": "/web", "Driver": "overlayfs", "State": {"Running": true, "Pid": 10}});
    host.write(&format!("{folder}/config.v2.json"), record.to_string());
    let slice = format!("/user.slice/user-{uid}.slice/user@{uid}.service/user.slice");
    host.process(
        10,
        &host.cgroup(&format!("{slice}/docker-{}.scope", id(10))),
    );
    let own = host.snapshot(&root, 7);
    host.databases(&root, Bolt::default(), &[("moby", &id(10), &[7])]);
    std::os::unix::fs::chown(host.path(&format!("{root}/{SNAPSHOTTER}")), Some(uid), None).unwrap();
    host.mount_root(10, &format!("{ROOT}/{SNAPSHOTTER}/snapshots/7/fs"));
    if me.is_root() {
        host.fill(&format!("{}/roots", host.snapshot(ROOT, 7)), 500_000);
    }
    wait_for(
        &host.start(&[]),
        USAGE,
        ("name", "web"),
        host.du(&[&own, &folder]),
    );
}

#[test]
fn a_root_that_is_not_mounted_is_named() {
    for (is_running, root) in [(true, "/data/containerd"), (false, ROOT)] {
        let host = Rootfs::new();
        host.on_image_store(10, "web", is_running);
        host.mount_root(10, &format!("{root}/{SNAPSHOTTER}/snapshots/7/fs"));
        let exporter = host.start(&[]);
        let line = exporter.wait_for_log("some writable layers have no size");
        assert!(
            line.contains(&format!("-v {root}:{}:ro", host.path(root).display())),
            "{line}"
        );
        assert!(exporter.scrape().select(USAGE, &[]).is_empty());
    }
}

#[test]
fn a_container_of_a_pod_counts_with_its_logs_or_not_at_all() {
    let (host, logs) = (Rootfs::new(), "/var/log/pods/shop_web-0_1");
    for (number, mut annotations) in [
        (
            10,
            json!({"container-type": "sandbox", "sandbox-log-directory": logs}),
        ),
        (
            11,
            json!({"container-name": "web", "sandbox-id": id(10), "image-name": "shop:1"}),
        ),
    ] {
        annotations["sandbox-name"] = "web-0".into();
        let pairs = annotations.as_object().unwrap().iter();
        let pairs = pairs.map(|(key, value)| (format!("io.kubernetes.cri.{key}"), value.clone()));
        let cgroup = format!("/kubepods/pod{}/{}", "1".repeat(32), id(number));
        host.bundle(
            &format!("k8s.io/{}", id(number)),
            &cgroup,
            number,
            pairs.collect(),
        );
        host.mount_root(number, &host.snapshot(ROOT, number));
    }
    let exporter = host.start(&[OFTEN]);
    exporter.wait_for_log("-v /var/log/pods:");
    scrape_with(&exporter, USAGE, "name", &[&id(10)]);

    let files = ["1.log", "1.log.20260101-000000.gz", "0.log"].map(|it| format!("{logs}/web/{it}"));
    files.iter().for_each(|file| host.fill(file, 7000));
    host.fill(&format!("{logs}/other/0.log"), 1);
    let bytes = host.du(&[&host.snapshot(ROOT, 11), &files[0], &files[1], &files[2]]);
    wait_for(&exporter, USAGE, ("container", "web"), bytes);
    wait_for(&exporter, LOGS, ("container", "web"), Some(21_000.0));
}

#[test]
fn a_container_with_a_name_for_an_id_has_the_snapshot_of_its_own_namespace() {
    let (host, mut metadata) = (Rootfs::new(), Bolt::default());
    let state = "/var/lib/nerdctl/1935db59/containers/shop/redis";
    for (namespace, pid) in [("default", 10), ("shop", 11)] {
        let annotations = json!({"nerdctl/state-dir": if pid == 11 { state } else { "" }});
        host.bundle(
            &format!("{namespace}/redis"),
            &format!("/{namespace}/redis"),
            pid,
            annotations,
        );
        for (key, value) in [
            ("snapshotter", "overlayfs"),
            ("snapshotKey", "key"),
            ("image", "shop:1"),
        ] {
            metadata.put(&["v1", namespace, "containers", "redis", key], value);
        }
    }
    host.databases(
        ROOT,
        metadata,
        &[("default", "key", &[10]), ("shop", "key", &[11])],
    );
    let (layers, log) = (
        [10, 11].map(|it| host.snapshot(ROOT, it)),
        format!("{state}/redis-json.log"),
    );
    host.fill(&log, 9000);
    let exporter = host.start(&[]);
    wait_for(
        &exporter,
        USAGE,
        ("id", "/default/redis"),
        host.du(&[&layers[0]]),
    );
    wait_for(
        &exporter,
        USAGE,
        ("id", "/shop/redis"),
        host.du(&[&layers[1], &log]),
    );
    wait_for(&exporter, LOGS, ("name", "redis"), Some(9000.0));
}

#[test]
fn a_root_that_is_mounted_but_empty_is_not_asked_for_again() {
    let host = Rootfs::new();
    host.on_image_store(10, "web", false);
    fs::create_dir_all(host.path(ROOT)).unwrap();
    let line = (host.start(&[])).wait_for_log("some writable layers have no size");
    assert!(
        line.contains("meta.db") && line.contains("containerd config dump"),
        "{line}"
    );
    assert!(!line.contains(&format!("-v {ROOT}:")), "{line}");
}

#[test]
fn a_snapshot_is_missed_only_if_the_container_should_have_one() {
    let (host, mut metadata) = (Rootfs::new(), Bolt::default());
    // As after `ctr run --rootfs`.
    host.bundle("default/bare", "/default/bare", 10, json!({}));
    metadata.put(&["v1", "default", "containers", "bare", "snapshotKey"], "");
    host.databases(ROOT, metadata, &[]);
    host.on_image_store(11, "web", true);
    let exporter = host.start(&[OFTEN]);
    eventually("it is told of", || !exporter.missing("sizes").is_empty());
    let told = exporter.missing("sizes").concat();
    assert!(told.contains(&format!("-v {ROOT}:")), "{told}");
    host.remove_cgroup(&format!("/docker/{}", id(11)));
    host.on_image_store(11, "web", false);
    assert_eq!(exporter.missing("sizes"), [""; 0]);
}
