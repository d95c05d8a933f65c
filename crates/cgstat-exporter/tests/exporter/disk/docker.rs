//! Docker's graph drivers, logs and volumes, and with them what holds for every runtime.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;
use crate::support::{OBEY_PERMISSIONS, Opens};

fn mounts(names: &[&str]) -> Value {
    let mount = |name: &&str| (format!("/{name}"), json!({"Name": name, "Driver": "local"}));
    let mut all: serde_json::Map<_, _> = names.iter().map(mount).collect();
    all.insert("/bind".into(), json!({"Name": "", "Source": "/srv"}));
    json!({"MountPoints": all})
}

#[test]
fn usage_is_the_layer_and_the_containers_folder_whether_or_not_it_runs() {
    let host = Rootfs::new();
    let expected = [(10, "running"), (11, "stopped")].map(|(number, name)| {
        let folder = host.docker_record(number, name, number == 10, json!({}));
        host.fill(&format!("{folder}/{}-json.log", id(number)), 200_000);
        let layer = host.overlay2(number, 300_000);
        let file = host.path(&format!("{layer}/file"));
        fs::hard_link(&file, file.with_file_name("again")).unwrap();
        symlink(host.path("/sys"), file.with_file_name("link")).unwrap();
        symlink("loop", file.with_file_name("loop")).unwrap();
        (name, host.du(&[&layer, &folder]))
    });
    let exporter = host.start(&[]);
    let scrape = scrape_with(&exporter, USAGE, "name", &["running", "stopped"]);
    for (name, bytes) in expected {
        let value = |family| scrape.value(family, &[("name", name)]);
        assert_eq!(value(USAGE), bytes);
        assert_eq!(value("container_fs_inodes_total"), Some(4.0));
        assert!(value("container_fs_limit_bytes") > bytes && value(AGE) >= Some(0.0));
    }
    let id_of = |name| scrape.select(USAGE, &[("name", name)])[0].label("id");
    assert_eq!(id_of("running"), format!("/docker/{}", id(10)));
    assert_eq!(id_of("stopped"), id(11));
    assert_eq!(exporter.missing("sizes"), [""; 0]);
    assert!(host.once(&[]).select(USAGE, &[]).is_empty());
}

#[test]
fn other_graph_drivers_are_measured_or_named() {
    let host = Rootfs::new();
    let layers = [
        "aufs/diff/x",
        "fuse-overlayfs/x/diff",
        "overlay/x/upper",
        "vfs/dir/x",
    ];
    let drivers = layers.map(|layer| layer.split('/').next().unwrap());
    let expected = (10..)
        .zip(drivers)
        .zip(layers)
        .map(|((number, driver), layer)| {
            let folder = host.docker_record(number, driver, true, json!({"Driver": driver}));
            let record = format!("{DOCKER}/image/{driver}/layerdb/mounts/{}", id(number));
            host.write(&format!("{record}/mount-id"), "x");
            host.fill(&format!("{DOCKER}/{layer}/file"), 10_000 * number as usize);
            host.du(&[&format!("{DOCKER}/{layer}"), &folder])
        });
    let expected: Vec<_> = expected.collect();
    for number in [20, 21] {
        host.docker_record(
            number,
            &format!("z{number}"),
            true,
            json!({"Driver": "zfs"}),
        );
    }
    let exporter = host.start(&[]);
    exporter.wait_for_log("the storage driver zfs is not measured");
    let scrape = scrape_with(&exporter, USAGE, "name", &drivers);
    assert_eq!(
        expected,
        drivers.map(|it| scrape.value(USAGE, &[("name", it)]))
    );
    assert_eq!(exporter.log().matches("storage driver").count(), 1);
}

#[test]
fn logs_of_each_driver_count_with_their_rotated_files() {
    let host = Rootfs::new();
    let json_file = format!("{}-json.log", id(10));
    for (number, name, log) in [
        (10, "json", json_file.as_str()),
        (11, "local", "local-logs/container.log"),
        (12, "remote", "container-cached.log"),
        (13, "journald", "hosts"),
    ] {
        let folder = host.docker_record(number, name, true, json!({}));
        for (ending, bytes) in [("", 1000), (".1", 200), (".2.gz", number as usize)] {
            host.fill(&format!("{folder}/{log}{ending}"), bytes);
        }
        host.overlay2(number, 1);
    }
    let exporter = host.start(&[]);
    scrape_with(
        &exporter,
        USAGE,
        "name",
        &["journald", "json", "local", "remote"],
    );
    let names = ["json", "local", "remote"];
    let scrape = scrape_with(&exporter, LOGS, "name", &names);
    let bytes = names.map(|name| scrape.value(LOGS, &[("name", name)]).unwrap());
    assert_eq!(bytes, [1210.0, 1211.0, 1212.0]);
}

#[test]
fn named_volumes_are_measured_and_joined_to_their_containers() {
    let host = Rootfs::new();
    host.docker_record(10, "web", true, mounts(&["data", &id(99), "nfs"]));
    host.docker_record(11, "backup", false, mounts(&["data"]));
    for (name, bytes) in [
        ("data", 100_000),
        ("unused", 50_000),
        (&id(99), 1),
        ("nfs", 1),
    ] {
        host.fill(&format!("{DOCKER}/volumes/{name}/_data/deep/file"), bytes);
    }
    let options = json!({"MountType": "nfs", "MountDevice": ":/export"}).to_string();
    host.write(&format!("{DOCKER}/volumes/nfs/opts.json"), options);
    host.write(&format!("{DOCKER}/volumes/metadata.db"), "");
    let exporter = host.start(&[OFTEN]);
    exporter.wait_for_log("the volume nfs");
    scrape_with(&exporter, MOUNTS, "name", &["backup", "web", "web"]);
    let scrape = scrape_with(&exporter, VOLUME, "volume", &["data", "unused"]);
    for name in ["data", "unused"] {
        let labels = [("volume", name), ("runtime", "docker"), ("uid", "")];
        let bytes = host.du(&[&format!("{DOCKER}/volumes/{name}/_data")]);
        assert_eq!(scrape.value(VOLUME, &labels), bytes);
        assert!(scrape.value("cgstat_volume_usage_age_seconds", &labels) >= Some(0.0));
    }
    let users = scrape.select(MOUNTS, &[("volume", "data"), ("runtime", "docker")]);
    assert_eq!(users.len(), 2);

    fs::remove_dir_all(host.path(&format!("{DOCKER}/volumes/unused"))).unwrap();
    host.fill(&format!("{DOCKER}/volumes/new/_data/file"), 1);
    scrape_with(&exporter, VOLUME, "volume", &["data", "new"]);
}

#[test]
fn of_two_roots_the_one_in_use_gives_a_volume_its_size() {
    let host = Rootfs::new();
    // The root that `userns-remap` left behind is found first.
    let abandoned = format!("{DOCKER}/1000.1000");
    host.write(&format!("{abandoned}/containers/none"), "");
    host.fill(&format!("{abandoned}/volumes/data/_data/file"), 900_000);
    host.fill(&format!("{abandoned}/volumes/old/_data/file"), 1);
    host.docker_record(10, "web", false, mounts(&["data"]));
    host.fill(&format!("{DOCKER}/volumes/data/_data/file"), 1);
    let exporter = host.start(&[]);
    scrape_with(&exporter, VOLUME, "volume", &["data", "old"]);
    let bytes = host.du(&[&format!("{DOCKER}/volumes/data/_data")]);
    wait_for(&exporter, VOLUME, ("volume", "data"), bytes);
    // A running container shows that the other root is abandoned.
    host.docker_record(10, "web", true, mounts(&["data"]));
    scrape_with(&exporter, VOLUME, "volume", &["data"]);
}

#[test]
fn a_folder_that_was_moved_to_another_disk_is_followed_within_the_host() {
    let host = Rootfs::new();
    host.docker_record(10, "web", true, json!({"Driver": ""}));
    host.fill("/mnt/big/data/_data/file", 100_000);
    symlink("/mnt/big", host.path(&format!("{DOCKER}/volumes"))).unwrap();
    let bytes = host.du(&["/mnt/big/data/_data"]);
    wait_for(&host.start(&[]), VOLUME, ("volume", "data"), bytes);
}

#[test]
fn sizes_follow_growth_and_go_with_their_container() {
    let host = Rootfs::new();
    host.docker_record(9, "first", true, json!({"Driver": ""}));
    let exporter = host.start(&[OFTEN]);
    let layer = host.overlay2(10, 1);
    let folder = host.docker_record(10, "web", true, json!({}));
    for bytes in [100_000, 300_000] {
        host.fill(&format!("{layer}/file"), bytes);
        host.fill(&format!("{folder}/{}-json.log", id(10)), bytes);
        wait_for(
            &exporter,
            USAGE,
            ("name", "web"),
            host.du(&[&layer, &folder]),
        );
        wait_for(&exporter, LOGS, ("name", "web"), Some(bytes as f64));
    }
    // A runtime removes the layer before the record.
    host.remove_cgroup(&format!("/docker/{}", id(10)));
    host.docker_record(10, "web", false, json!({}));
    fs::remove_dir_all(host.path(&layer)).unwrap();
    wait_for(&exporter, USAGE, ("name", "web"), None);
    fs::remove_dir_all(host.path(&folder)).unwrap();
    scrape_with(&exporter, AGE, "name", &[]);
    assert!(!exporter.log().contains("no size"));
}

#[test]
fn a_container_is_measured_again_as_soon_as_it_starts() {
    let host = Rootfs::new();
    let (layer, folder) = (
        host.overlay2(10, 1),
        host.docker_record(10, "web", false, json!({})),
    );
    // Otherwise, that would be in a quarter of an hour.
    let exporter = host.start(&[]);
    scrape_with(&exporter, USAGE, "name", &["web"]);
    host.fill(&format!("{layer}/file"), 100_000);
    host.docker_record(10, "web", true, json!({}));
    wait_for(
        &exporter,
        USAGE,
        ("name", "web"),
        host.du(&[&layer, &folder]),
    );
}

#[test]
fn with_only_the_records_mounted_logs_are_measured_and_the_rest_names_its_mount() {
    let host = Rootfs::new();
    let names = ["a", "b", "c"];
    let folders = [10, 11, 12].map(|number| {
        let folder =
            host.docker_record(number, names[number as usize - 10], true, mounts(&["data"]));
        host.fill(&format!("{folder}/{}-json.log", id(number)), 1000);
        folder
    });
    let exporter = host.start(&[OFTEN]);
    let mount = format!("-v {DOCKER}:{}:ro", host.path(DOCKER).display());
    for part in ["writable layers", "volumes"] {
        let line = exporter.wait_for_log(&format!("some {part} have no size"));
        assert!(
            line.contains(&mount) && line.contains("--no-collector.disk"),
            "{line}"
        );
    }
    let scrape = scrape_with(&exporter, LOGS, "name", &names);
    assert!(scrape.select(USAGE, &[]).is_empty());
    assert_eq!(
        scrape.errors(),
        host.once(&["--no-collector.disk"]).errors()
    );
    assert_eq!(exporter.missing("sizes").len(), 2);

    let layers = [10, 11, 12].map(|number| host.overlay2(number, 1));
    host.fill(&format!("{DOCKER}/volumes/data/_data/file"), 1);
    wait_for(
        &exporter,
        USAGE,
        ("name", "a"),
        host.du(&[&layers[0], &folders[0]]),
    );
    eventually("nothing is missing", || {
        exporter.missing("sizes").is_empty()
    });
    assert_eq!(exporter.log().matches("no size").count(), 2);
}

#[test]
fn a_closed_folder_gives_no_partial_sum_and_names_the_capability() {
    let host = Rootfs::new();
    for (number, name) in [(10, "closed"), (11, "open")] {
        host.docker_record(number, name, true, json!({}));
        host.overlay2(number, 1000);
    }
    let private = host.write(&format!("{DOCKER}/overlay2/layer10/diff/private/file"), "x");
    let set_mode = |mode| {
        fs::set_permissions(private.parent().unwrap(), fs::Permissions::from_mode(mode)).unwrap();
    };
    // The first cannot be listed, and the second not searched.
    for mode in [0o100, 0o400] {
        set_mode(mode);
        let exporter = Exporter::start_after(OBEY_PERMISSIONS, &[&host.flag()]);
        let line = exporter.wait_for_log("some writable layers have no size");
        assert!(line.contains("DAC_READ_SEARCH"), "{line}");
        let scrape = scrape_with(&exporter, USAGE, "name", &["open"]);
        assert_eq!(
            scrape.errors(),
            host.once(&["--no-collector.disk"]).errors()
        );
    }
    set_mode(0o700);
}

#[test]
fn a_record_cannot_lead_a_walk_out_of_the_store() {
    let host = Rootfs::new();
    host.fill("/secret/diff/file", 1);
    for (number, name, layer) in [(10, "up", "../../../../secret"), (11, "link", "link")] {
        host.docker_record(number, name, true, json!({}));
        let record = format!("{DOCKER}/image/overlay2/layerdb/mounts/{}", id(number));
        host.write(&format!("{record}/mount-id"), layer);
    }
    host.docker_record(12, "web", true, json!({}));
    host.overlay2(12, 1);
    symlink(
        host.path("/secret"),
        host.path(&format!("{DOCKER}/overlay2/link")),
    )
    .unwrap();
    let exporter = host.start(&[]);
    exporter.wait_for_log("a symlink or special file is in the way");
    scrape_with(&exporter, USAGE, "name", &["web"]);
}

#[test]
fn the_thread_runs_only_with_the_collector_on_and_a_store_to_look_at() {
    let has_thread = |exporter: &Exporter| {
        let threads = fs::read_dir(format!("/proc/{}/task", exporter.pid())).unwrap();
        let mut names = threads.map(|it| fs::read(it.unwrap().path().join("comm")));
        names.any(|name| name.is_ok_and(|name| name == b"disk\n"))
    };
    let host = Rootfs::new();
    assert!(!has_thread(&host.start(&[])));
    host.docker_record(10, "web", true, json!({}));
    let (off, on) = (host.start(&["--no-collector.disk"]), host.start(&[]));
    on.wait_for_log("no size");
    assert!(has_thread(&on) && !has_thread(&off));
    assert!(!off.log().contains("no size"));
}

#[test]
fn a_budget_that_is_no_share_of_a_core_is_refused() {
    for percent in ["0", "101", "NaN", "much"] {
        let (code, line) = crate::support::failure(&[&format!("--disk.cpu-percent={percent}")]);
        assert!(code == 2 && line.contains("from 0.001 to 100"), "{line}");
    }
}

#[test]
fn a_layer_that_is_not_found_is_told_of_for_as_long_as_its_container_runs() {
    for (folder, lost) in [("overlay2", "layer10"), ("image", "overlay2")] {
        let host = Rootfs::new();
        host.docker_record(9, "bare", true, json!({"Driver": ""}));
        host.docker_record(10, "web", true, json!({}));
        host.overlay2(10, 1);
        fs::remove_dir_all(host.path(&format!("{DOCKER}/{folder}/{lost}"))).unwrap();
        let exporter = host.start(&[OFTEN]);
        eventually("it is told of", || !exporter.missing("sizes").is_empty());
        let told = exporter.missing("sizes").concat();
        assert!(told.contains(&format!("-v {DOCKER}/{folder}:")), "{told}");
        host.remove_cgroup(&format!("/docker/{}", id(10)));
        host.docker_record(10, "web", false, json!({}));
        assert_eq!(exporter.missing("sizes"), [""; 0]);
    }
}

#[test]
fn only_what_is_exported_is_measured() {
    let host = Rootfs::new();
    let layers = [(10, "running"), (11, "stopped")].map(|(number, name)| {
        let folder = host.docker_record(number, name, number == 10, mounts(&["data"]));
        host.fill(&format!("{folder}/{}-json.log", id(number)), 5000);
        host.overlay2(number, 300_000)
    });
    let volume = format!("{DOCKER}/volumes/data/_data");
    host.fill(&format!("{volume}/file"), 5000);
    let watch = || [&layers[0], &layers[1], &volume].map(|it| Opens::below(&host.path(it)));
    let families = [
        USAGE,
        "container_fs_inodes_total",
        LOGS,
        AGE,
        MOUNTS,
        VOLUME,
        "cgstat_volume_usage_age_seconds",
    ];
    let full = {
        let exporter = host.start(&[]);
        for family in [USAGE, LOGS, AGE] {
            scrape_with(&exporter, family, "name", &["running", "stopped"]);
        }
        scrape_with(&exporter, VOLUME, "volume", &["data"])
    };
    let walked = [
        [true, true, false],
        [true, true, false],
        [false; 3],
        [true, true, false],
        [false; 3],
        [false, false, true],
        [false, false, true],
    ];
    for (family, walked) in families.into_iter().zip(walked) {
        let opens = watch();
        let exporter = host.start(&["--metrics.include", family]);
        let expected = full.steady(|it| it.name == family);
        eventually(&format!("{family} is the same alone"), || {
            exporter.scrape().steady(|_| true) == expected
        });
        assert_eq!(opens.map(|it| it.was_listed()), walked, "{family}");
    }

    let opens = watch();
    let exporter = host.start(&["--containers.exclude=running"]);
    for family in [USAGE, LOGS, MOUNTS] {
        scrape_with(&exporter, family, "name", &["stopped"]);
    }
    scrape_with(&exporter, VOLUME, "volume", &["data"]);
    assert_eq!(opens.map(|it| it.was_listed()), [false, true, true]);
}
