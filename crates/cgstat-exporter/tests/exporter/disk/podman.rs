//! The storage library's layers, under Podman and CRI-O.

use rusqlite::Connection;

use super::*;

const ROOT: &str = "/var/lib/containers/storage";

impl Rootfs {
    /// A store with a running container for each of `configs`, numbered from `first`. Returns the
    /// layer and the folder of each.
    fn podman_store(
        &self,
        (root, slice): (&str, &str),
        first: u32,
        configs: &[Value],
        volumes: &[Value],
    ) -> Vec<[String; 2]> {
        let database = Connection::open(self.write(&format!("{root}/db.sql"), "")).unwrap();
        database.execute_batch("PRAGMA synchronous = OFF").unwrap();
        let ids: Vec<_> = (first..).take(configs.len()).map(id).collect();
        let names = volumes
            .iter()
            .map(|it| it["name"].as_str().unwrap().to_owned());
        for (table, keys, rows) in [
            ("ContainerConfig", ids.clone(), configs),
            ("VolumeConfig", names.collect(), volumes),
        ] {
            let create = format!("CREATE TABLE {table} (ID TEXT PRIMARY KEY NOT NULL, JSON TEXT)");
            database.execute_batch(&create).unwrap();
            for (key, row) in keys.iter().zip(rows) {
                let insert = format!("INSERT INTO {table} VALUES (?1, ?2)");
                database.execute(&insert, (key, row.to_string())).unwrap();
            }
        }
        let entry = |(id, config): (_, &Value)| json!({"id": id, "names": [config["name"]], "layer": format!("l{id}")});
        let list: Value = ids.iter().zip(configs).map(entry).collect();
        self.write(
            &format!("{root}/overlay-containers/containers.json"),
            list.to_string(),
        );
        let folders = |id: &String| {
            self.cgroup(&format!("{slice}/libpod-{id}.scope"));
            let folders = [
                format!("{root}/overlay/l{id}/diff"),
                format!("{root}/overlay-containers/{id}"),
            ];
            self.fill(&format!("{}/file", folders[0]), 50_000);
            self.write(&format!("{}/userdata/config.json", folders[1]), "{}");
            folders
        };
        ids.iter().map(folders).collect()
    }

    fn podman_volume(&self, parent: &str, name: &str, bytes: usize) -> Value {
        let data = format!("{parent}/{name}/_data");
        self.fill(&format!("{data}/file"), bytes);
        json!({"name": name, "volumeDriver": "local", "mountPoint": data})
    }
}

#[test]
#[cfg_attr(not(feature = "podman-labels"), ignore = "needs the feature")]
fn podman_has_layers_logs_and_volumes_wherever_its_database_puts_them() {
    let host = Rootfs::new();
    let usual = format!("{ROOT}/overlay-containers/{}/userdata/ctr.log", id(10));
    let mounts = json!([{"volumeName": "data"}, {"volumeName": id(99)}]);
    let configs = [
        json!({"name": "web", "logDriver": "k8s-file", "logPath": usual, "namedVolumes": mounts}),
        json!({"name": "custom", "logDriver": "k8s-file", "logPath": "/var/log/shop.log"}),
        json!({"name": "journal", "logDriver": "journald"}),
    ];
    for (path, bytes) in [
        (&usual[..], 30_000),
        ("/var/log/shop.log", 100),
        ("/var/log/shop.log.1", 10),
        ("/var/log/shop.log-20260101.zst", 6),
        ("/var/log/shop.log.2026-01-02", 4),
        // These are its neighbours'.
        ("/var/log/shop.log-db", 1000),
        ("/var/log/shop.log-2", 2000),
        ("/var/log/shop.log.db.1", 4000),
        ("/var/log/shop.logs", 3),
    ] {
        host.fill(path, bytes);
    }
    let parent = format!("{ROOT}/volumes");
    let mut volumes = [
        (&parent[..], "data"),
        ("/srv/volumes", "moved"),
        (&parent, &id(99)),
        (&parent, "nfs"),
    ]
    .map(|(parent, name)| host.podman_volume(parent, name, name.len() * 9000));
    volumes[3]["volumeOptions"] = json!({"type": "nfs", "device": "server:/"});
    let folders = host.podman_store((ROOT, "/machine.slice"), 10, &configs, &volumes);

    let exporter = host.start(&[]);
    exporter.wait_for_log("the volume nfs");
    scrape_with(&exporter, USAGE, "name", &["custom", "journal", "web"]);
    scrape_with(&exporter, LOGS, "name", &["custom", "web"]);
    scrape_with(&exporter, MOUNTS, "volume", &["data"]);
    let scrape = scrape_with(&exporter, VOLUME, "volume", &["data", "moved"]);
    let value = |family, name| scrape.value(family, &[("name", name)]);
    assert_eq!(
        value(USAGE, "web"),
        host.du(&[&folders[0][0], &folders[0][1]])
    );
    assert_eq!(
        [value(LOGS, "web"), value(LOGS, "custom")],
        [Some(30_000.0), Some(120.0)]
    );
    let moved = scrape.value(VOLUME, &[("volume", "moved"), ("runtime", "podman")]);
    assert_eq!(moved, host.du(&["/srv/volumes/moved/_data"]));
    assert_eq!(exporter.missing("sizes"), [""; 0]);
}

#[test]
#[cfg_attr(not(feature = "podman-labels"), ignore = "needs the feature")]
fn a_users_volumes_are_apart_from_roots_and_others_files_are_not_their_logs() {
    let (host, own) = (Rootfs::new(), "/home/ann/.local/share/containers/storage");
    host.write("/etc/passwd", "ann:x:54321:54321::/home/ann:/bin/sh\n");
    host.fill("/root/diary", 1234);
    let slice = "/user.slice/user-54321.slice/user@54321.service/user.slice";
    let mut layers = Vec::new();
    for (number, name, store) in [
        (10, "roots", (ROOT, "/machine.slice")),
        (20, "anns", (own, slice)),
    ] {
        let volume = host.podman_volume(&format!("{}/volumes", store.0), "data", number * 9000);
        let config = json!({"name": name, "logPath": "/root/diary", "namedVolumes": [{"volumeName": "data"}]});
        layers.extend(host.podman_store(store, number as u32, &[config], &[volume]));
    }
    let exporter = host.start(&[]);
    wait_for(
        &exporter,
        USAGE,
        ("name", "anns"),
        host.du(&[&layers[1][0], &layers[1][1]]),
    );
    scrape_with(&exporter, MOUNTS, "uid", &["", "54321"]);
    let scrape = scrape_with(&exporter, VOLUME, "uid", &["", "54321"]);
    for (uid, root) in [("", ROOT), ("54321", own)] {
        let bytes = host.du(&[&format!("{root}/volumes/data/_data")]);
        assert_eq!(scrape.value(VOLUME, &[("uid", uid)]), bytes);
    }
    scrape_with(&exporter, LOGS, "name", &["roots"]);
}

#[test]
fn cri_o_has_its_layer_even_if_its_bundle_is_found_in_the_run_root() {
    for store in [ROOT, "/run/containers/storage"] {
        let (host, log) = (Rootfs::new(), "/var/log/pods/shop_web-0_1/web/0.log");
        host.cgroup(&format!("/kubepods/pod{}/crio-{}", "1".repeat(32), id(10)));
        let config = json!({
            "root": {"path": format!("{ROOT}/overlay/abc/merged")},
            "annotations": {"io.kubernetes.cri-o.Name": "k8s_web", "io.kubernetes.cri-o.LogPath": log},
        });
        let bundle = format!("{store}/overlay-containers/{}/userdata", id(10));
        host.write(&format!("{bundle}/config.json"), config.to_string());
        let layer = format!("{ROOT}/overlay/abc/diff");
        host.fill(&format!("{layer}/file"), 70_000);
        host.fill(log, 9000);
        let exporter = host.start(&[]);
        wait_for(
            &exporter,
            USAGE,
            ("name", "k8s_web"),
            host.du(&[&layer, log]),
        );
        wait_for(&exporter, LOGS, ("name", "k8s_web"), Some(9000.0));
        assert_eq!(exporter.missing("sizes"), [""; 0]);
    }
}
