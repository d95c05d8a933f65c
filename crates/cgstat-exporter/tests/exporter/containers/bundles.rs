//! containerd's bundles, which name their own cgroups in any namespace.

use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::Value;

use super::*;
use crate::support::bolt::Bolt;
use crate::support::{OBEY_PERMISSIONS, eventually};

const BUNDLES: &str = "/run/containerd/io.containerd.runtime.v2.task";
const DATABASE: &str = "io.containerd.metadata.v1.bolt";
const POD: &str = "/kubepods/besteffort/pod11111111-2222-3333-4444-555555555555";
const WORKLOAD: &str = "cgstat_workload_info";

/// A `config.json` with a network namespace of its own.
fn spec(cgroups_path: &str, annotations: Value) -> Value {
    let mut spec: Value = serde_json::from_str(&oci_config(annotations)).unwrap();
    spec["linux"]["cgroupsPath"] = cgroups_path.into();
    spec
}

/// `folder` is `NAMESPACE/ID`.
fn bundle(host: &Rootfs, folder: &str, spec: &Value) {
    host.write(&format!("{BUNDLES}/{folder}/config.json"), spec.to_string());
}

fn claim(host: &Rootfs, folder: &str, cgroups_path: &str) {
    bundle(host, folder, &spec(cgroups_path, json!({})));
}

fn start_process(host: &Rootfs, folder: &str, pid: u32, cgroup: &str) {
    host.write(&format!("{BUNDLES}/{folder}/init.pid"), pid.to_string());
    host.process(pid, cgroup);
}

fn link_to_root(host: &Rootfs, folder: &str, root: &str) {
    let work = format!("{root}/io.containerd.runtime.v2.task/{folder}");
    symlink(work, host.path(&format!("{BUNDLES}/{folder}/work"))).unwrap();
}

/// Writes a database that has this one container.
fn database(host: &Rootfs, root: &str, folder: &str, image: &str, labels: &[(&str, &str)]) {
    let (namespace, name) = folder.split_once('/').unwrap();
    let (mut bolt, container) = (Bolt::default(), ["v1", namespace, "containers", name]);
    bolt.put(&[&container[..], &["image"]].concat(), image);
    bolt.put(&[&container[..], &["spec"]].concat(), SECRET);
    for (key, value) in labels {
        bolt.put(&[&container[..], &["labels", key]].concat(), value);
    }
    host.write(&format!("{root}/{DATABASE}/meta.db"), bolt.bytes());
}

/// The `id` and `name` of each named cgroup.
fn named(scrape: &Scrape) -> Vec<(&str, &str)> {
    let samples = scrape.select(LAST_SEEN, &[]).into_iter();
    let pairs = samples.map(|it| (it.label("id"), it.label("name")));
    pairs.filter(|(_, name)| !name.is_empty()).collect()
}

#[track_caller]
fn assert_no_alarm(exporter: &Exporter) {
    assert_eq!(exporter.scrape().value(UNNAMED, &[]), Some(0.0));
    assert_eq!(exporter.missing("names"), [""; 0]);
}

#[test]
fn each_form_of_path_makes_a_container_with_traffic() {
    let (hex, other) = (id(1), id(2));
    for (name, cgroups_path, cgroup) in [
        ("redis", "/default/redis", "/default/redis"),
        ("TASK-1234", "/ecs/TASK/TASK-1234/", "/ecs/TASK/TASK-1234"),
        ("web", "jobs/web", "/system.slice/jobs/web"),
        (
            "web",
            "a-b.slice:ctr:web",
            "/a.slice/a-b.slice/ctr-web.scope",
        ),
        ("web", ":ctr:web", "/system.slice/ctr-web.scope"),
        ("web", "a.slice:ctr:web", "/system.slice/a.slice:ctr:web"),
        ("web", "/web.service/inner", "/web.service/inner"),
        ("web", "", "/web"),
        ("web", "/vm/web", "/vm/kata_web"),
        ("web", &format!("/a/{other}"), &format!("/a/{other}")),
        (&hex, &format!("/shop/{hex}"), &format!("/shop/{hex}")),
        (&hex, "/shop/web", "/shop/web"),
        (&hex, "", &format!("/system.slice/runc-{hex}.scope")),
    ] {
        let (host, folder) = (Rootfs::new(), format!("shop.example/{name}"));
        claim(&host, &folder, cgroups_path);
        let inner = host.cgroup(&format!("{cgroup}/init.scope"));
        start_process(&host, &folder, 10, &inner);
        let scrape = host.once(&["-docker_only", "-containerd-namespace=k8s.io"]);
        assert_eq!(named(&scrape), [(cgroup, name)], "{cgroups_path}");
        assert_eq!(values_of(&scrape, LAST_SEEN, "id"), ["/", cgroup]);
        assert_eq!(scrape.value(RECEIVED, &[("id", cgroup)]), Some(10.0));
        assert_eq!(scrape.value(UNNAMED, &[]), Some(0.0));
        let scrape = host.once(&[]);
        assert_eq!(values_of(&scrape, WORKLOAD, "id"), [cgroup]);
        assert_eq!(values_of(&scrape, WORKLOAD, "kind"), ["container"]);
        assert!(!scrape.text.contains(SECRET));
    }
}

#[test]
fn nerdctl_gives_its_own_name() {
    let host = Rootfs::new();
    let cgroup = host.cgroup(&format!("/system.slice/nerdctl-{}.scope", id(1)));
    let exporter = host.start(&["-docker_only"]);
    assert_eq!(exporter.scrape().value(UNNAMED, &[]), Some(1.0));
    exporter.wait_for_log("containerd containers have no names");
    let spec = json!({"annotations": {"nerdctl/name": "web"}});
    bundle(&host, &format!("default/{}", id(1)), &spec);
    assert_eq!(
        labels(&exporter.scrape(), LAST_SEEN, &cgroup),
        "container_label_nerdctl_name=web image=unknown name=web"
    );
    assert_no_alarm(&exporter);
}

#[test]
fn the_database_gives_image_and_labels_and_is_read_once() {
    for root in ["/var/lib/containerd", "/srv/containerd"] {
        let host = Rootfs::new();
        let cgroup = host.cgroup("/default/redis");
        bundle(&host, "default/redis", &spec(&cgroup, json!({"a": SECRET})));
        if root.starts_with("/srv") {
            link_to_root(&host, "default/redis", root);
            database(&host, "/var/lib/containerd", "default/redis", "old", &[]);
        }
        database(&host, root, "default/redis", "redis:7", &[("team", "pay")]);
        let exporter = host.start(&[]);
        for _ in 0..2 {
            assert_eq!(
                labels(&exporter.scrape(), LAST_SEEN, &cgroup),
                "container_label_team=pay image=redis:7 name=redis"
            );
            database(&host, root, "default/redis", "unread", &[]);
        }
        assert_no_alarm(&exporter);
    }
}

#[test]
fn a_database_that_is_missing_or_broken_costs_only_the_image() {
    for (contents, cause) in [(None, "not found"), (Some("junk"), "expected format")] {
        let host = Rootfs::new();
        let cgroup = host.cgroup("/default/redis");
        bundle(&host, "default/redis", &spec(&cgroup, json!({"a": "b"})));
        link_to_root(&host, "default/redis", "/srv/containerd");
        let folder = format!("/srv/containerd/{DATABASE}");
        contents.map(|it| host.write(&format!("{folder}/meta.db"), it.repeat(4096)));
        let exporter = host.start(&[]);
        assert_eq!(
            labels(&exporter.scrape(), LAST_SEEN, &cgroup),
            "container_label_a=b image=unknown name=redis"
        );
        let [message] = &exporter.missing("names")[..] else {
            panic!("{}", exporter.log())
        };
        assert!(message.contains(cause), "{message}");
        let cure = format!("-v {folder}:");
        assert_eq!(message.contains(&cure), contents.is_none(), "{message}");

        host.remove_cgroup(&cgroup);
        fs::remove_dir_all(host.path(&format!("{BUNDLES}/default/redis"))).unwrap();
        assert_no_alarm(&exporter);
    }
}

#[test]
fn a_pods_members_keep_their_annotations_and_need_no_database() {
    let (host, root) = (Rootfs::new(), "/var/lib/containerd");
    let [sandbox, web] = [(1, "sandbox", ""), (2, "container", "nginx")].map(|(n, kind, image)| {
        let annotations = json!({
            "io.kubernetes.cri.container-type": kind,
            "io.kubernetes.cri.sandbox-name": "web-0",
            "io.kubernetes.cri.image-name": image,
        });
        let (folder, cgroup) = (format!("k8s.io/{}", id(n)), format!("{POD}/{}", id(n)));
        bundle(&host, &folder, &spec(&host.cgroup(&cgroup), annotations));
        link_to_root(&host, &folder, root);
        (folder, cgroup)
    });
    let exporter = host.start(&[]);
    let images = ["docker.io/library/nginx:latest", "pause"];
    assert_eq!(values_of(&exporter.scrape(), LAST_SEEN, "image"), images);
    assert_no_alarm(&exporter);

    for ((folder, cgroup), image) in [(sandbox, "recorded"), (web, images[0])] {
        database(&host, root, &folder, "recorded", &[("app", "web")]);
        let wanted = [
            ("id", &*cgroup),
            ("image", image),
            ("pod", "web-0"),
            ("container_label_app", "web"),
        ];
        assert!(
            host.once(&[]).value(LAST_SEEN, &wanted).is_some(),
            "{image}"
        );
    }
}

#[test]
fn a_cgroup_and_its_bundle_may_come_in_either_order() {
    let host = Rootfs::new();
    host.cgroup("/default/early/cron.service");
    let exporter = host.start(&[]);
    let scrape = exporter.scrape();
    assert_eq!(values_of(&scrape, WORKLOAD, "workload"), ["cron.service"]);
    claim(&host, "default/late", "/default/late");
    // The folder comes before the file, and the file is written in place.
    fs::create_dir(host.path(&format!("{BUNDLES}/default/early"))).unwrap();
    assert_eq!(named(&exporter.scrape()), []);
    let file = host.write(&format!("{BUNDLES}/default/early/config.json"), "{");
    exporter.wait_until_missing("default/early/config.json");
    fs::write(file, spec("/default/early", json!({})).to_string()).unwrap();
    let scrape = exporter.scrape();
    assert_eq!(values_of(&scrape, WORKLOAD, "workload"), ["early"]);
    assert_eq!(values_of(&scrape, "cgstat_cgroup_info", "unit"), [""; 0]);
    host.cgroup("/default/late");
    assert_eq!(names(&exporter.scrape()), ["early", "late"]);
    assert_no_alarm(&exporter);
}

impl Exporter {
    fn wait_until_missing(&self, text: &str) {
        eventually(text, || self.missing("names").concat().contains(text));
    }
}

#[test]
fn a_name_may_be_used_again_or_in_two_namespaces() {
    let host = Rootfs::new();
    for namespace in ["a", "b"] {
        let cgroup = host.cgroup(&format!("/{namespace}/web"));
        claim(&host, &format!("{namespace}/web"), &cgroup);
    }
    let exporter = host.start(&[]);
    let both = [("/a/web", "web"), ("/b/web", "web")];
    assert_eq!(named(&exporter.scrape()), both);

    // A cgroup may outlast its bundle by a moment.
    fs::remove_dir_all(host.path(&format!("{BUNDLES}/a/web"))).unwrap();
    assert_eq!(named(&exporter.scrape()), both);
    claim(&host, "a/web", &host.cgroup("/c"));
    claim(&host, "a/db", "/b/web");
    fs::remove_dir_all(host.path(&format!("{BUNDLES}/b"))).unwrap();
    assert_eq!(named(&exporter.scrape()), [("/b/web", "db"), ("/c", "web")]);
    assert_no_alarm(&exporter);
}

#[test]
fn the_first_process_tells_which_cgroup_a_relative_path_means() {
    for seen_as in ["/system.slice/web/inner", "/../../system.slice/web"] {
        let host = Rootfs::new();
        host.cgroup("/batch/web/cron.service");
        host.cgroup("/system.slice/web");
        claim(&host, "default/web", "web");
        let exporter = host.start(&[]);
        start_process(&host, "default/web", 10, seen_as);
        let scrape = exporter.scrape();
        assert_eq!(named(&scrape), [("/system.slice/web", "web")]);
        assert_eq!(values_of(&scrape, "cgstat_cgroup_info", "kind").len(), 2);
    }
}

#[test]
fn dockers_bundles_neither_name_its_containers_nor_hide_that_they_have_no_names() {
    let host = Rootfs::new();
    for (number, namespace, cgroups_path) in [
        (1, "moby", "/custom/"),
        (2, "moby-1000.1000", "/docker/"),
        (3, "chosen", "/custom/"),
    ] {
        let id = id(number);
        let mut spec = spec(&host.cgroup(&format!("{cgroups_path}{id}")), json!({}));
        if namespace == "chosen" {
            spec["mounts"] = json!([{"source": format!("/data/containers/{id}/hostname")}]);
        }
        bundle(&host, &format!("{namespace}/{id}"), &spec);
    }
    claim(&host, "default/joiner", &format!("/docker/{}", id(2)));
    let exporter = host.start(&[]);
    let scrape = exporter.scrape();
    assert_eq!(named(&scrape), []);
    assert_eq!(scrape.value(UNNAMED, &[]), Some(3.0));
    let warning = exporter.wait_for_log("containers have no names");
    assert!(warning.contains("/var/lib/docker"), "{warning}");

    for number in 1..=3 {
        let path = format!("/var/lib/docker/containers/{}/config.v2.json", id(number));
        host.write(&path, json!({"Name": format!("/c{number}")}).to_string());
    }
    assert_eq!(names(&exporter.scrape()), ["c1", "c2", "c3"]);
}

#[test]
fn a_bundle_cannot_claim_what_is_anothers() {
    let host = Rootfs::new();
    claim(&host, "default/outer", &host.cgroup("/default/outer"));
    let in_docker = format!("/docker/{}", id(1));
    let path = format!("/var/lib/docker/containers/{}/config.v2.json", id(1));
    host.write(&path, json!({"Name": "/docked"}).to_string());
    host.cgroup(&format!("/default/outer/docker/{}", id(2)));
    host.cgroup("/system.slice/cron.service");
    for (number, cgroup) in [
        "/",
        "/kubepods",
        "/kubepods/besteffort",
        POD,
        "/system.slice",
        "/lxc.payload.box",
        "/lxc.payload.box/default/web",
        "/default/outer/default/web",
        "/docker",
        &format!("{in_docker}/default/web"),
    ]
    .iter()
    .enumerate()
    {
        claim(&host, &format!("default/{number}"), &host.cgroup(cgroup));
    }
    let exporter = host.start(&[]);
    let scrape = exporter.scrape();
    assert_eq!(names(&scrape), ["docked", "outer"]);
    assert_eq!(
        values_of(&scrape, WORKLOAD, "workload"),
        ["box", "cron.service", "docked", "outer"]
    );
    assert_no_alarm(&exporter);
}

#[test]
fn a_kata_sandbox_is_named_and_its_other_cgroups_raise_no_alarm() {
    let host = Rootfs::new();
    for (number, kind) in [(1, "sandbox"), (2, "container")] {
        let annotations = json!({
            "io.kubernetes.cri.container-type": kind,
            "io.kubernetes.cri.sandbox-name": "web-0",
        });
        let spec = spec(&format!("{POD}/{}", id(number)), annotations);
        bundle(&host, &format!("k8s.io/{}", id(number)), &spec);
    }
    let sandbox = host.cgroup(&format!("{POD}/kata_{}", id(1)));
    host.cgroup(&format!("/kata_overhead/{}", id(1)));
    host.cgroup(&format!("/kata_sandboxed_pod/{}", id(3)));
    // There is no PID file. The shim is on the host's network, and the hypervisor on the pod's.
    host.process(1, "/");
    host.process(11, &sandbox);
    host.write("/proc/10/cgroup", format!("0::{sandbox}\n"));
    symlink("../1/net", host.path("/proc/10/net")).unwrap();
    host.write(&format!("/sys/fs/cgroup{sandbox}/cgroup.procs"), "10\n11\n");
    let exporter = host.start(&[]);
    let scrape = exporter.scrape();
    assert_eq!(named(&scrape), [(&*sandbox, &*id(1))]);
    assert_eq!(values_of(&scrape, WORKLOAD, "id"), [&sandbox]);
    assert_eq!(scrape.value(RECEIVED, &[("pod", "web-0")]), Some(11.0));
    assert_no_alarm(&exporter);
}

#[test]
fn bundles_that_cannot_be_listed_are_told_of_only_if_there_are_any() {
    // On tmpfs, as in /run, a folder's link count shows its subfolders.
    let host = Rootfs::without_cgroups(tempfile::TempDir::new_in("/dev/shm").unwrap());
    claim(&host, &format!("moby/{}", id(1)), &host.cgroup("/a"));
    let set_mode = |mode| fs::set_permissions(host.path(BUNDLES), Permissions::from_mode(mode));
    set_mode(0o311).unwrap();
    let exporter = Exporter::start_after(OBEY_PERMISSIONS, &[&host.flag()]);
    assert_no_alarm(&exporter);
    claim(&host, "default/redis", "/a");
    exporter.wait_until_missing("permission denied");
    set_mode(0o711).unwrap();
    assert_eq!(names(&exporter.scrape()), ["redis"]);
    assert_no_alarm(&exporter);
}
