//! Podman's states and health, from either kind of database.

use rusqlite::Connection;

use super::*;
use crate::support::bolt::Bolt;

const ROOT: &str = "/var/lib/containers/storage";
const RUN_ROOT: &str = "/run/containers/storage";
const SQLITE: &str = "/var/lib/containers/storage/db.sql";
const BOLT: &str = "/var/lib/containers/storage/libpod/bolt_state.db";
const SCHEMA: &str = "PRAGMA synchronous = OFF;
    CREATE TABLE ContainerConfig (ID TEXT PRIMARY KEY NOT NULL, JSON TEXT NOT NULL);
    CREATE TABLE ContainerState (ID TEXT PRIMARY KEY NOT NULL, State INTEGER, JSON TEXT NOT NULL);
    CREATE TABLE ContainerExitCode (ID TEXT PRIMARY KEY NOT NULL, Timestamp INTEGER, ExitCode INTEGER)";

/// One store, whose containers are named `cNUMBER`.
struct Podman<'a> {
    host: &'a Rootfs,
    root: &'a str,
    file: &'a str,
    sqlite: Option<Connection>,
    bolt: Bolt,
    listed: Vec<Value>,
}

impl<'a> Podman<'a> {
    fn new(host: &'a Rootfs, root: &'a str, file: &'a str) -> Self {
        let open = || Connection::open(host.write(file, "")).unwrap();
        let sqlite = file.ends_with(".sql").then(open);
        sqlite
            .iter()
            .for_each(|it| it.execute_batch(SCHEMA).unwrap());
        let (bolt, listed) = Default::default();
        Self {
            host,
            root,
            file,
            sqlite,
            bolt,
            listed,
        }
    }

    /// As Buildah and CRI-O do too.
    fn list(&mut self, numbers: impl IntoIterator<Item = u32>) {
        let folder = format!("{}/overlay-containers", self.root);
        for number in numbers {
            let metadata = json!({"image-name": "shop:1"}).to_string();
            let entry =
                json!({"id": id(number), "names": [format!("c{number}")], "metadata": metadata});
            self.listed.push(entry);
            fs::create_dir_all(self.host.path(&format!("{folder}/{}", id(number)))).unwrap();
        }
        (self.host).write(
            &format!("{folder}/containers.json"),
            json!(self.listed).to_string(),
        );
    }

    fn add(&mut self, number: u32, config: Value, state: Value) {
        self.list([number]);
        self.set_config(number, config);
        self.set_state(number, state);
    }

    fn set_config(&mut self, number: u32, config: Value) {
        let usual = json!({"labels": {"team": "pay"}, "healthcheck": null, "cgroupParent": "machine.slice"});
        let config = with(usual, config).to_string();
        self.bolt.put(&["ctr", &id(number), "config"], &config);
        self.commit(&format!(
            "ContainerConfig VALUES ('{}', CAST('{config}' AS BLOB))",
            id(number)
        ));
    }

    fn set_state(&mut self, number: u32, state: Value) {
        let usual = json!({"startedTime": time(100.0), "finishedTime": NEVER});
        let state = with(usual, state).to_string();
        self.bolt.put(&["ctr", &id(number), "state"], &state);
        // Podman does not keep the column `State` current.
        self.commit(&format!(
            "ContainerState VALUES ('{}', 1, CAST('{state}' AS BLOB))",
            id(number)
        ));
    }

    fn note_exit(&mut self, number: u32, code: i64, seconds: u32) {
        self.bolt.put(&["exit-code", &id(number)], code.to_string());
        (self.bolt).put(&["exit-code-time-stamp", &id(number)], time(seconds.into()));
        self.commit(&format!(
            "ContainerExitCode VALUES ('{}', {seconds}, {code})",
            id(number)
        ));
    }

    fn commit(&self, row: &str) {
        match &self.sqlite {
            Some(it) => it.execute_batch(&format!("REPLACE INTO {row}")).unwrap(),
            None => drop(self.host.write(self.file, self.bolt.bytes())),
        }
    }
}

fn cgroup(number: u32) -> String {
    format!("/machine.slice/libpod-{}.scope", id(number))
}

fn running(number: u32) -> Value {
    json!({"state": 3, "pid": number})
}

fn exited(code: i64) -> Value {
    json!({"state": 6, "exited": true, "exitCode": code, "finishedTime": time(200.5)})
}

fn health(scrape: &Scrape, name: &str) -> Option<f64> {
    scrape.value("container_health_state", &[("name", name)])
}

#[test]
fn each_state_and_each_reason_in_both_formats() {
    let awaiting = json!({"state": 4, "restartPolicyMatch": true});
    let again = json!({"state": 3, "restartCount": 1, "finishedTime": time(200.5)});
    // The state, the code that is noted apart and its time, and what is exported.
    let cases = [
        (
            json!({"state": 1, "startedTime": NEVER}),
            None,
            "created 0 - - -",
        ),
        (
            json!({"state": 2, "startedTime": NEVER}),
            None,
            "created 0 - - -",
        ),
        (
            json!({"state": 1, "startedTime": NEVER, "error": "no such file"}),
            None,
            "created 0 - error -",
        ),
        (json!({"state": 3}), None, "running 0 - - -"),
        (json!({"state": 8}), None, "running 0 - - -"),
        (json!({"state": 5}), None, "paused 0 - - -"),
        (
            json!({"state": 6, "exited": true, "finishedTime": time(200.5)}),
            None,
            "exited 0 0 completed 200",
        ),
        (exited(3), None, "exited 0 3 error 200"),
        (
            with(exited(137), json!({"oomKilled": true})),
            None,
            "exited 0 137 oom_kill 200",
        ),
        // Podman never takes that mark back.
        (
            with(
                exited(137),
                json!({"oomKilled": true, "stoppedByUser": true}),
            ),
            None,
            "exited 0 137 signal 200",
        ),
        (
            with(exited(1), awaiting.clone()),
            None,
            "restarting 0 1 error 200",
        ),
        (with(exited(0), awaiting), None, "exited 0 0 completed 200"),
        (
            with(again.clone(), json!({"state": 2})),
            Some((7, 201)),
            "restarting 1 7 error 200",
        ),
        (again.clone(), Some((7, 201)), "running 1 7 error 200"),
        (
            with(again.clone(), json!({"oomKilled": true})),
            Some((137, 200)),
            "running 1 137 oom_kill 200",
        ),
        (again.clone(), Some((7, 150)), "running 1 - - 200"),
        (again, None, "running 1 - - 200"),
        (
            with(exited(0), json!({"state": 7})),
            None,
            "dead 0 0 completed 200",
        ),
        // It ran when the host went down.
        (
            json!({"state": 6, "finishedTime": time(50.0)}),
            Some((7, 50)),
            "exited 0 - - -",
        ),
    ];
    for file in [SQLITE, BOLT] {
        let host = Rootfs::new();
        let mut podman = Podman::new(&host, ROOT, file);
        for (number, (state, noted, expected)) in (1..).zip(&cases) {
            podman.add(
                number,
                json!({"restart_policy": "on-failure"}),
                state.clone(),
            );
            noted.inspect(|&(code, seconds)| podman.note_exit(number, code, seconds));
            if expected.starts_with("running") || expected.starts_with("paused") {
                host.cgroup(&cgroup(number));
            }
        }
        podman.list([100]);
        let (scrape, log) = host.once_with_log(&[]);
        for (number, (_, _, expected)) in (1..).zip(&cases) {
            assert_eq!(
                life(&scrape, &format!("c{number}")),
                *expected,
                "c{number} in {file}"
            );
        }
        let labelled = scrape.select(STATE, &[("container_label_team", "pay")]);
        assert_eq!(
            (labelled.len(), scrape.select(STATE, &[]).len()),
            (cases.len(), cases.len())
        );
        let released = |family, id: &str| scrape.value(family, &[("id", id)]);
        assert_eq!(released("cgstat_container_exit_code", &id(8)), Some(3.0));
        assert_eq!(
            released("cgstat_container_restarts_total", &cgroup(14)),
            Some(1.0)
        );
        assert_eq!(scrape.errors(), []);
        assert!(!log.contains("WARN"), "{log}");
    }
}

#[test]
fn a_rootless_container_keeps_its_series_through_a_busy_database() {
    let host = Rootfs::new();
    host.write("/etc/passwd", "ann:x:1000:1000::/home/ann:/bin/sh\n");
    let root = "/home/ann/.local/share/containers/storage";
    let file = format!("{root}/db.sql");
    let mut podman = Podman::new(&host, root, &file);
    podman.add(10, json!({}), running(10));
    let manager = "/user.slice/user-1000.slice/user@1000.service";
    let cgroup = host.cgroup(&format!("{manager}/user.slice/libpod-{}.scope", id(10)));
    let exporter = host.start(&[]);
    let expect = |expected: &str| {
        let scrape = exporter.scrape();
        assert_eq!(life(&scrape, "c10"), expected);
        let labels = format!(
            "container_label_team=pay id={} image=shop:1 name=c10 uid=1000 user=ann",
            id(10)
        );
        assert_eq!(stable_labels(&scrape), labels);
    };
    // A journal that begins with anything but a zero is that of a commit under way.
    let busy = |expected: &str| {
        let journal = host.write(&format!("{file}-journal"), "!");
        expect(expected);
        fs::remove_file(journal).unwrap();
    };
    expect("running 0 - - -");
    host.remove_cgroup(&cgroup);
    podman.set_state(10, exited(7));
    busy("running 0 - - -");
    expect("exited 0 7 error 200");
    host.cgroup(&cgroup);
    podman.set_state(
        10,
        with(
            running(10),
            json!({"restartCount": 1, "finishedTime": time(200.5)}),
        ),
    );
    busy("exited 0 7 error 200");
    // Podman 3 notes no code apart, so this is the one that was seen.
    expect("running 1 7 error 200");
    assert_eq!(exporter.missing("state"), [""; 0]);
}

#[test]
fn the_database_is_found_wherever_podman_keeps_it() {
    let settings = "\u{feff}[engine]\r\n\r\nstatic_dir = '/srv/libpod' # moved\r\n";
    for (file, conf) in [
        ("/var/lib/containers/storage/libpod/db.sql", None),
        ("/run/containers/storage/db.sql", None),
        ("/run/libpod/bolt_state.db", None),
        (
            "/srv/libpod/db.sql",
            Some("/etc/containers/containers.conf"),
        ),
        (
            "/srv/libpod/bolt_state.db",
            Some("/etc/containers/containers.conf.d/10-dir.conf"),
        ),
    ] {
        let host = Rootfs::new();
        conf.map(|conf| host.write(conf, settings));
        let mut usual = Podman::new(&host, ROOT, SQLITE);
        usual.add(1, json!({}), exited(1));
        let mut other = Podman::new(&host, ROOT, file);
        other.list([1]);
        other.add(2, json!({}), exited(2));
        let scrape = host.once(&[]);
        let lives = ["c1", "c2"].map(|name| life(&scrape, name));
        assert_eq!(
            lives,
            ["exited 0 1 error 200", "exited 0 2 error 200"],
            "{file}"
        );
    }
}

#[test]
fn a_database_that_cannot_be_had_is_told_of_only_if_podman_is_in_use() {
    let host = Rootfs::new();
    let mut podman = Podman::new(&host, ROOT, BOLT);
    podman.list([10]);
    let exporter = host.start(&[]);
    assert_eq!(exporter.missing("state"), [""; 0]);
    assert!(!exporter.log().contains("WARN"), "{}", exporter.log());

    host.cgroup(&cgroup(10));
    let expect = |words: &str, expected: &str| {
        assert_eq!(life(&exporter.scrape(), "c10"), expected);
        let told = exporter.missing("state").concat();
        assert!(
            told.contains(words) && told.is_empty() == words.is_empty(),
            "{told}"
        );
    };
    expect(&format!("-v {ROOT}:"), "- - - - -");
    podman.set_config(10, json!({}));
    podman.set_state(10, running(10));
    expect("", "running 0 - - -");
    host.write(BOLT, "no database");
    expect(
        "bolt_state.db: incomplete or not in the expected format",
        "- - - - -",
    );
    podman.set_state(10, running(10));
    expect("", "running 0 - - -");
}

#[test]
fn filters_apply_to_the_cgroup_that_a_container_would_have() {
    let host = Rootfs::new();
    host.show_processes();
    let mut podman = Podman::new(&host, ROOT, SQLITE);
    podman.add(1, json!({}), exited(1));
    podman.add(2, json!({"cgroupParent": "/libpod_parent"}), exited(1));
    let quadlet = json!({"cgroupsMode": "split", "labels": {"PODMAN_SYSTEMD_UNIT": "web.service"}});
    podman.add(3, quadlet, exited(1));
    podman.add(4, json!({"noCgroups": true}), running(4));
    host.child_process(4, &format!("conmon -c {}", id(4)));
    podman.add(
        5,
        json!({"cgroupParent": "machine.slice/machine-libpod_pod_a.slice"}),
        exited(1),
    );
    for (include, expected) in [
        (cgroup(1).as_str(), "c1 c4"),
        ("/machine.slice/machine-libpod_pod_a.slice", "c4 c5"),
        ("/libpod_parent", "c2 c4"),
        ("/system.slice/web.service", "c3 c4"),
    ] {
        let scrape = host.once(&[&format!("--cgroup.include={include}")]);
        let mut names: Vec<_> = (scrape.select(STATE, &[]).iter())
            .map(|it| it.label("name"))
            .collect();
        names.sort_unstable();
        assert_eq!(names.join(" "), expected, "{include}");
        assert_eq!(life(&scrape, "c4"), "running 0 - - -");
    }
}

#[test]
fn stopped_containers_are_bounded_and_read_only_after_a_commit() {
    let host = Rootfs::new();
    let mut podman = Podman::new(&host, ROOT, SQLITE);
    podman.list(1..=60);
    for number in 1..=40 {
        podman.set_config(number, json!({}));
        podman.set_state(
            number,
            with(exited(1), json!({"finishedTime": time(number.into())})),
        );
    }
    let exporter = host.start(&["--containers.max-stopped=2"]);
    let parses = || {
        exporter
            .scrape()
            .value("cgstat_exporter_metadata_parses_total", &[])
            .unwrap()
    };
    eventually("a scrape reads less than two pages", || {
        let before = exporter.bytes_read();
        exporter.scrape();
        exporter.bytes_read() - before < 8192
    });
    let before = parses();
    podman.set_state(1, exited(9));
    let scrape = exporter.scrape();
    let lives = ["c1", "c39", "c40"].map(|name| life(&scrape, name));
    assert_eq!(
        lives,
        ["exited 0 9 error 200", "- - - - -", "exited 0 1 error 40"]
    );
    assert_eq!(
        scrape.value("cgstat_exporter_stopped_containers_omitted", &[]),
        Some(38.0)
    );
    // Its entry in the list, its settings and its state.
    assert_eq!(parses() - before, 3.0);
}

#[test]
fn health_is_that_of_the_file_on_each_scrape() {
    let host = Rootfs::new();
    let mut podman = Podman::new(&host, ROOT, SQLITE);
    let check =
        json!({"healthcheck": {"Test": ["CMD-SHELL", "true"]}, "healthLogDestination": "local"});
    let elsewhere = with(
        check.clone(),
        json!({"healthLogDestination": "/srv/checks"}),
    );
    let configs = [
        check,
        elsewhere,
        json!({}),
        json!({"healthcheck": {"Test": ["NONE"]}}),
    ];
    let log = |number| {
        format!(
            "{RUN_ROOT}/overlay-containers/{}/healthcheck.log",
            id(number)
        )
    };
    for (number, config) in (1..).zip(configs) {
        podman.add(number, config, running(number));
        host.cgroup(&cgroup(number));
    }
    let exporter = host.start(&[]);
    let all = || {
        let scrape = exporter.scrape();
        ["c1", "c2", "c3", "c4"].map(|name| health(&scrape, name))
    };
    let told = || exporter.missing("health").concat();
    assert_eq!(all(), [None, None, Some(-1.0), Some(-1.0)]);
    assert!(told().contains(&format!("-v {RUN_ROOT}:")), "{}", told());
    // Podman 5 writes this for a container without a check too.
    host.write(&log(3), r#"{"Status":"reset"}"#);
    fs::create_dir_all(host.path(&log(1)).parent().unwrap()).unwrap();
    assert_eq!(all(), [Some(0.0), None, Some(-1.0), Some(-1.0)]);
    assert!(told().contains("-v /srv/checks:"), "{}", told());

    let write = |text: &str| {
        host.write(&log(1), text);
        host.write(&format!("/srv/checks/{}-healthcheck.log", id(2)), text);
    };
    for (status, value) in [
        ("reset", 0),
        ("starting", 0),
        ("healthy", 1),
        ("unhealthy", 0),
        ("healthy", 1),
    ] {
        write(&json!({"Status": status, "FailingStreak": 0, "Log": null}).to_string());
        assert_eq!(all()[..2], [Some(value.into()); 2], "{status}");
    }
    assert_eq!(told(), "");
    // The file is empty for a moment each time that it is written.
    write("");
    assert_eq!(all()[0], Some(1.0));
    assert_eq!(all()[0], None);
    assert!(told().contains("not in the expected format"), "{}", told());
    write(r#"{"Status":"healthy"}"#);
    assert_eq!(
        health(&host.once(&["--no-collector.info"]), "c1"),
        Some(1.0)
    );
}

#[test]
fn a_container_without_a_cgroup_has_health_and_fresh_sizes_while_it_runs() {
    let host = Rootfs::new();
    host.show_processes();
    let mut podman = Podman::new(&host, ROOT, SQLITE);
    let config = json!({"noCgroups": true, "healthcheck": {"Test": ["CMD", "true"]}});
    podman.add(10, config, running(10));
    // Its record has outlived it, so it is no wonder that its results are not there.
    let exporter = host.start(&["--disk.cpu-percent=10"]);
    assert_eq!(life(&exporter.scrape(), "c10"), "exited 0 - - -");
    assert_eq!(exporter.missing("health"), [""; 0]);

    host.child_process(11, &format!("conmon -c {}", id(10)));
    podman.set_state(10, running(11));
    eventually("the run root is asked for", || {
        !exporter.missing("health").is_empty()
    });
    let results = format!("{RUN_ROOT}/overlay-containers/{}/healthcheck.log", id(10));
    let log = format!("{ROOT}/overlay-containers/{}/userdata/ctr.log", id(10));
    for (status, value) in [("healthy", 1.0), ("unhealthy", 0.0)] {
        host.write(&results, json!({"Status": status}).to_string());
        host.write(&log, status);
        let own = |family| exporter.scrape().value(family, &[("id", &id(10))]);
        assert_eq!(own("container_health_state"), Some(value));
        eventually("the log is measured", || {
            own("cgstat_container_log_bytes") == Some(status.len() as f64)
        });
    }
    podman.set_state(10, exited(0));
    assert_eq!(health(&exporter.scrape(), "c10"), None);
    assert_eq!(exporter.missing("health"), [""; 0]);
}

#[test]
fn a_start_does_not_turn_a_users_kill_into_an_old_oom_kill() {
    let host = Rootfs::new();
    let mut podman = Podman::new(&host, ROOT, SQLITE);
    let killed = json!({"oomKilled": true, "stoppedByUser": true});
    podman.add(10, json!({}), with(exited(137), killed));
    podman.note_exit(10, 137, 200);
    let exporter = host.start(&[]);
    assert_eq!(life(&exporter.scrape(), "c10"), "exited 0 137 signal 200");
    host.cgroup(&cgroup(10));
    let again = json!({"oomKilled": true, "startedTime": time(300.0), "finishedTime": time(200.5)});
    podman.set_state(10, with(running(10), again));
    assert_eq!(life(&exporter.scrape(), "c10"), "running 0 137 signal 200");
}
