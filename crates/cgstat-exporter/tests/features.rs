//! What a build says and does when it lacks a Cargo feature.
//!
//! These tests are apart from `exporter/`, so that CI can run them without compiling all of that again.

#![cfg(not(any(feature = "podman-labels", feature = "tls", feature = "top")))]

#[allow(dead_code, unused_imports)]
#[path = "exporter/support/mod.rs"]
mod support;

use serde_json::json;

use support::{Exporter, Rootfs, command, eventually, failure};

const TLS: &str = "tls_server_config: {cert_file: server.crt, key_file: server.key}\n";
const LACKS_TLS: &str = "built without the Cargo feature `tls`";
const STORE: &str = "/var/lib/containers/storage";

fn web_config(host: &Rootfs, text: &str) -> String {
    let file = host.write("/web.yml", text);
    format!("--web.config.file={}", file.display())
}

fn is_healthy(exporter: &Exporter) -> bool {
    let address = format!("--web.listen-address={}", exporter.address());
    let output = command(&["--healthcheck", &address]).output().unwrap();
    output.status.success()
}

/// A host whose store lists one container, `web`, and has a volume, `data`.
fn host_with_store() -> (Rootfs, String) {
    let (host, id) = (Rootfs::new(), "ab".repeat(32));
    let metadata = json!({"image-name": "shop:1"}).to_string();
    let list = json!([{"id": id, "names": ["web"], "metadata": metadata}]);
    let folder = format!("{STORE}/overlay-containers");
    host.write(&format!("{folder}/containers.json"), list.to_string());
    host.write(&format!("{folder}/{id}/userdata/config.json"), "{}");
    host.write(&format!("{STORE}/volumes/data/_data/file"), "contents");
    (host, id)
}

#[test]
fn the_version_names_what_is_left_out() {
    let printed = |flag| String::from_utf8(command(&[flag]).output().unwrap().stdout).unwrap();
    let first = concat!("cgstat-exporter ", env!("CARGO_PKG_VERSION"), "\n");
    assert_eq!(printed("-V"), first);
    assert_eq!(
        printed("--version"),
        format!("{first}built without the Cargo features: podman-labels, tls, top\n")
    );
}

#[test]
fn a_file_that_asks_for_tls_stops_start_up() {
    let host = Rootfs::new();
    let flag = web_config(&host, TLS);
    let (code, line) = failure(&[&flag, &host.flag(), "--web.listen-address=127.0.0.1:0"]);
    assert!(code == 1 && line.contains(LACKS_TLS), "{line}");
}

#[test]
fn nothing_is_served_from_a_reload_that_asks_for_tls_until_the_file_is_mended() {
    let host = Rootfs::new();
    let exporter = host.start(&[&web_config(&host, "{}")]);
    let mut early = exporter.connect();
    early.scrape();

    web_config(&host, TLS);
    let refused = early.request("GET", "/metrics", &[]);
    assert!(refused.status == 503 && refused.text().contains(LACKS_TLS));
    assert!(exporter.wait_for_log("cannot reload").contains(LACKS_TLS));
    assert!(!is_healthy(&exporter));

    web_config(&host, "broken: [");
    assert_eq!(exporter.get("/").status, 503);

    web_config(&host, "{}");
    assert_eq!(exporter.get("/metrics").status, 200);
    assert!(is_healthy(&exporter));
}

#[test]
fn passwords_work_without_tls() {
    let (host, hash) = (Rootfs::new(), bcrypt::hash("a", 4).unwrap());
    let users = format!("basic_auth_users:\n  ann: {hash}\n");
    let exporter = host.start(&[&web_config(&host, &users)]);
    // They are `ann:a` and `ann:b`.
    let statuses = ["YW5uOmE=", "YW5uOmI="].map(|credentials| {
        let header = format!("Authorization: Basic {credentials}");
        let response = exporter.connect().request("GET", "/metrics", &[&header]);
        response.status
    });
    assert_eq!(statuses, [200, 401]);
    assert!(is_healthy(&exporter));
}

#[test]
fn top_prints_its_table_once_and_says_why() {
    let host = Rootfs::new();
    host.cgroup("/system.slice/shop.service");
    let output = command(&["--top", &host.flag()]).output().unwrap();
    let [table, log] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{log}");
    assert!(table.contains("shop.service"), "{table}");
    assert!(log.contains("without the Cargo feature `top`"), "{log}");
}

#[test]
fn podman_containers_keep_their_names_and_each_loss_names_the_feature() {
    for database in ["db.sql", "libpod/bolt_state.db"] {
        let (host, id) = host_with_store();
        host.cgroup(&format!("/machine.slice/libpod-{id}.scope"));
        host.write(&format!("{STORE}/{database}"), "never read");
        let exporter = host.start(&[]);
        for (topic, loss) in [
            ("names", "lack their labels"),
            ("state", "no state, last exit or health"),
            ("sizes", "only in their usual places"),
        ] {
            assert!(exporter.wait_for_log(loss).contains("`podman-labels`"));
            let tells = |row: &String| row.contains(loss) && row.contains("`podman-labels`");
            assert!(exporter.missing(topic).iter().any(tells), "{topic}");
        }
        eventually("the volume is measured", || {
            let volume = [("volume", "data")];
            (exporter
                .scrape()
                .value("cgstat_volume_usage_bytes", &volume))
            .is_some()
        });
        let (scrape, web) = (exporter.scrape(), [("name", "web"), ("image", "shop:1")]);
        assert_eq!(
            scrape.value("container_memory_usage_bytes", &web),
            Some(4096.0)
        );
        let errors = scrape.value("cgstat_exporter_errors_total", &[("kind", "metadata")]);
        assert_eq!(errors, Some(0.0));
    }
}

#[test]
fn stopped_podman_containers_are_missed_only_where_podman_has_a_database() {
    let (host, _) = host_with_store();
    // As on a host with only CRI-O or Buildah, which use the same store.
    let (_, log) = host.once_with_log(&[]);
    assert!(!log.contains("podman-labels"), "{log}");

    host.write(&format!("{STORE}/db.sql"), "never read");
    let (_, log) = host.once_with_log(&[]);
    let tells = |line: &str| line.contains("no state") && line.contains("`podman-labels`");
    assert!(log.lines().any(tells), "{log}");
}
