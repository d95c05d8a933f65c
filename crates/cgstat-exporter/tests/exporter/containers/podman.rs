//! Podman's lists of containers, and its database in each state that a reader can meet.

use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use rusqlite::Connection;

use super::*;

const GRAPH_ROOT: &str = "/var/lib/containers/storage";
const TEAM: &str = "container_label_team";

pub fn create_database(host: &Rootfs, containers: &[(&str, serde_json::Value)]) -> Connection {
    let database = Connection::open(host.write(&format!("{GRAPH_ROOT}/db.sql"), "")).unwrap();
    database.execute_batch("PRAGMA synchronous = OFF; CREATE TABLE ContainerConfig (ID TEXT PRIMARY KEY NOT NULL, JSON TEXT NOT NULL)").unwrap();
    for (id, labels) in containers {
        insert(&database, id, labels);
    }
    database
}

/// Podman stores the JSON as a blob. The padding spreads it over several pages.
fn insert(database: &Connection, id: &str, labels: &serde_json::Value) {
    let config = json!({"env": [SECRET, "x".repeat(10_000)], "labels": labels}).to_string();
    database
        .execute(
            "INSERT INTO ContainerConfig VALUES (?1, ?2)",
            (id, config.as_bytes()),
        )
        .unwrap();
}

impl Rootfs {
    /// Lists containers under `file` and gives each a cgroup in `parent`.
    fn podman_list(&self, file: &str, parent: &str, containers: &[(u32, &str)]) {
        let entry = |&(number, name): &(u32, &str)| {
            self.cgroup(&format!("{parent}/libpod-{}.scope/container", id(number)));
            self.cgroup(&format!("{parent}/libpod-conmon-{}.scope", id(number)));
            json!({"id": id(number), "names": [name], "metadata": json!({"image-name": "shop:1", "name": "first"}).to_string()})
        };
        self.write(
            file,
            json!(containers.iter().map(entry).collect::<Vec<_>>()).to_string(),
        );
    }

    fn podman(&self, containers: &[(u32, &str)]) {
        self.podman_list(
            &format!("{GRAPH_ROOT}/overlay-containers/containers.json"),
            "/machine.slice",
            containers,
        );
    }

    fn graph_root_files(&self) -> Vec<(PathBuf, Option<Vec<u8>>)> {
        let paths = fs::read_dir(self.path(GRAPH_ROOT))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        paths
            .map(|path| (path.clone(), fs::read(path).ok()))
            .collect()
    }
}

#[test]
#[cfg_attr(not(feature = "podman-labels"), ignore = "needs the feature")]
fn a_rename_keeps_the_labels_and_a_broken_list_keeps_the_name() {
    let host = Rootfs::new();
    host.podman(&[(10, "old")]);
    create_database(&host, &[(&id(10), json!({"team": "a"}))]);
    let exporter = host.start(&[]);
    host.write(&format!("{GRAPH_ROOT}/db.sql"), SECRET);
    host.podman(&[(10, "new")]);
    let cgroup = format!("/machine.slice/libpod-{}.scope", id(10));
    for _ in 0..2 {
        let scrape = exporter.scrape();
        assert_eq!(
            labels(&scrape, LAST_SEEN, &cgroup),
            "container_label_team=a image=shop:1 name=new"
        );
        assert_eq!(
            (names(&scrape).len(), scrape.value(UNNAMED, &[])),
            (1, Some(0.0))
        );
        host.write(
            &format!("{GRAPH_ROOT}/overlay-containers/containers.json"),
            "[{",
        );
    }
    assert!(errors(&exporter.scrape(), "metadata") > 0.0);
    host.podman(&[(10, "new")]);
    let [first, second] = [(); 2].map(|()| errors(&exporter.scrape(), "metadata"));
    assert_eq!(first, second);
}

#[test]
fn volatile_rootless_and_pod_containers_are_found() {
    let host = Rootfs::new();
    host.write("/etc/passwd", "ann:x:1000:1000::/home/ann:/bin/sh\n");
    host.podman_list(
        &format!("{GRAPH_ROOT}/overlay-containers/volatile-containers.json"),
        &format!("/custom/{}", id(9)),
        &[(10, "in-pod")],
    );
    host.podman_list(
        "/run/containers/storage/overlay-containers/volatile-containers.json",
        "/machine.slice",
        &[(11, "transient")],
    );
    host.podman_list(
        "/home/ann/.local/share/containers/storage/vfs-containers/containers.json",
        "/user.slice/user-1000.slice",
        &[(12, "rootless")],
    );
    let scrape = host.once(&[]);
    assert_eq!(names(&scrape), ["in-pod", "rootless", "transient"]);
    assert_eq!(scrape.value(UNNAMED, &[]), Some(0.0));
}

#[test]
#[cfg_attr(not(feature = "podman-labels"), ignore = "needs the feature")]
fn only_committed_labels_are_read_whatever_locks_are_held() {
    for mode in ["DELETE", "PERSIST", "WAL"] {
        let host = Rootfs::new();
        host.podman(&[(10, "first"), (11, "second")]);
        let database = create_database(&host, &[]);
        database.pragma_update(None, "journal_mode", mode).unwrap();
        insert(&database, &id(10), &json!({"team": "a"}));
        let exporter = host.start(&[]);

        database.execute_batch("BEGIN EXCLUSIVE").unwrap();
        insert(&database, &id(11), &json!({"team": "b"}));
        database.cache_flush().unwrap();
        assert_eq!(
            values_of(&exporter.scrape(), LAST_SEEN, TEAM),
            ["a"],
            "{mode}"
        );
        database.execute_batch("COMMIT").unwrap();
        assert_eq!(
            values_of(&exporter.scrape(), LAST_SEEN, TEAM),
            ["a", "b"],
            "{mode}"
        );

        drop(database);
        let before = host.graph_root_files();
        assert_eq!(
            values_of(&host.once(&[]), LAST_SEEN, TEAM),
            ["a", "b"],
            "{mode}"
        );
        assert!(
            host.graph_root_files() == before,
            "{mode}: files were changed"
        );
    }
}

#[test]
#[cfg_attr(not(feature = "podman-labels"), ignore = "needs the feature")]
fn a_log_that_has_started_again_hides_its_older_frames() {
    let host = Rootfs::new();
    host.podman(&[(10, "web")]);
    let database = create_database(&host, &[]);
    database.pragma_update(None, "journal_mode", "WAL").unwrap();
    for number in 10..20 {
        insert(&database, &id(number), &json!({"team": "old"}));
    }
    database
        .execute_batch("PRAGMA wal_checkpoint(RESTART)")
        .unwrap();
    database
        .execute(
            "UPDATE ContainerConfig SET JSON = ?1 WHERE ID = ?2",
            (r#"{"labels":{"team":"new"}}"#, id(10)),
        )
        .unwrap();
    assert_eq!(values_of(&host.once(&[]), LAST_SEEN, TEAM), ["new"]);
}

#[test]
#[cfg_attr(not(feature = "podman-labels"), ignore = "needs the feature")]
fn an_unusable_database_costs_only_the_labels() {
    let spoilers: [fn(&Path); 5] = [
        |path| fs::write(path, SECRET.repeat(100)).unwrap(),
        |path| {
            fs::File::options()
                .write(true)
                .open(path)
                .unwrap()
                .set_len(5000)
                .unwrap()
        },
        |path| mkfifo(&path.with_extension("sql-wal"), Mode::S_IRWXU).unwrap(),
        |path| {
            fs::rename(path, path.with_file_name("other")).unwrap();
            std::os::unix::fs::symlink("other", path).unwrap();
        },
        |path| {
            let endless = "DROP TABLE ContainerConfig; CREATE VIEW ContainerConfig AS
                WITH RECURSIVE row(ID, JSON) AS (SELECT 1, 1 UNION ALL SELECT * FROM row) SELECT * FROM row";
            Connection::open(path)
                .unwrap()
                .execute_batch(endless)
                .unwrap();
        },
    ];
    for spoil in spoilers {
        let host = Rootfs::new();
        host.podman(&[(10, "web")]);
        create_database(&host, &[(&id(10), json!({"team": "a"}))]);
        spoil(&host.path(&format!("{GRAPH_ROOT}/db.sql")));
        let exporter = host.start(&[]);
        let scrape = exporter.scrape();
        assert_eq!(
            (names(&scrape), values_of(&scrape, LAST_SEEN, TEAM)),
            (vec!["web"], vec![])
        );
        assert!(errors(&scrape, "metadata") > 0.0);
        assert!(!exporter.wait_for_log("lack their labels").contains(SECRET));
    }
}

#[test]
fn a_restart_within_the_same_cgroup_is_followed() {
    let host = Rootfs::new();
    host.podman(&[(10, "web")]);
    let exporter = host.start(&[]);
    for pid in [20, 21] {
        host.process(
            pid,
            &format!("/machine.slice/libpod-{}.scope/container", id(10)),
        );
        let pidfile = host.write(
            &format!(
                "/run/containers/storage/overlay-containers/{}/userdata/pidfile",
                id(10)
            ),
            pid.to_string(),
        );
        let started = std::time::UNIX_EPOCH + std::time::Duration::from_secs(pid.into());
        fs::File::open(pidfile)
            .unwrap()
            .set_modified(started)
            .unwrap();
        let scrape = exporter.scrape();
        for family in [RECEIVED, "container_start_time_seconds"] {
            assert_eq!(
                scrape.value(family, &[("name", "web")]),
                Some(pid.into()),
                "{family}"
            );
        }
        fs::remove_dir_all(host.path(&format!("/proc/{pid}"))).unwrap();
    }
}

#[test]
#[cfg_attr(not(feature = "podman-labels"), ignore = "needs the feature")]
fn a_start_reads_as_little_among_5000_records_as_among_50() {
    let [few, many] = [50, 5000].map(|count| {
        let host = Rootfs::new();
        let database = create_database(&host, &[]);
        let fill = "WITH RECURSIVE row(n) AS (SELECT 100 UNION ALL SELECT n + 1 FROM row LIMIT ?1)
            INSERT INTO ContainerConfig SELECT printf('%064x', n), json_object('env', printf('%2000d', n)) FROM row";
        database.execute(fill, [count]).unwrap();
        let entry = |number| format!(r#"{{"id":"{}","names":["c{number}"],"layer":"{:400}"}}"#, id(number), "");
        let mut entries: Vec<_> = (100..100 + count).map(entry).collect();
        let list = format!("{GRAPH_ROOT}/overlay-containers/containers.json");
        let start = |number| host.cgroup(&format!("/machine.slice/libpod-{}.scope", id(number)));
        host.write(&list, format!("[{}]", entries.join(",")));
        // The oldest one still runs.
        start(100);
        let exporter = host.start(&["--no-collector.disk"]);

        let before = exporter.bytes_read();
        for number in 10..15 {
            insert(&database, &id(number), &json!({"team": "a"}));
            entries.push(entry(number));
            host.write(&list, format!("[{}]", entries.join(",")));
            exporter.paused(|| {
                let events = format!("/sys/fs/cgroup{}/cgroup.events", start(number));
                host.write(&events, "populated 1\n");
            });
            let scrape = exporter.scrape();
            let started = number as usize - 9;
            assert_eq!(values_of(&scrape, LAST_SEEN, TEAM).len(), started);
            assert_eq!(names(&scrape).len(), started + 1);
        }
        exporter.bytes_read() - before
    });
    assert!(many < few * 3, "{few} and {many} bytes");
}

#[test]
fn a_container_is_followed_when_those_before_it_leave_the_list() {
    let host = Rootfs::new();
    host.podman(&[(10, "gone"), (11, "old")]);
    let exporter = host.start(&[]);
    host.remove_cgroup(&format!("/machine.slice/libpod-{}.scope", id(10)));
    host.podman(&[(11, "new")]);
    assert_eq!(names(&exporter.scrape()), ["new"]);
}

#[test]
fn a_list_past_its_limit_is_counted_and_costs_only_its_own_names() {
    let host = Rootfs::new();
    host.podman(&[(10, "lost")]);
    let folder = format!("{GRAPH_ROOT}/overlay-containers");
    let volatile = format!("{folder}/volatile-containers.json");
    host.podman_list(&volatile, "/machine.slice", &[(11, "kept")]);
    let list = host.path(&format!("{folder}/containers.json"));
    let list = fs::File::options().write(true).open(list).unwrap();
    list.set_len((64 << 20) + 1).unwrap();
    let exporter = host.start(&[]);
    let scrape = exporter.scrape();
    assert_eq!(names(&scrape), ["kept"]);
    assert!(errors(&scrape, "metadata") > 0.0);
    exporter.wait_for_log("over the size limit");
}
