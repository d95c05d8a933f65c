//! Docker, and with it what holds for every runtime: retries, secrets, limits and special files.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::stat::Mode;
use nix::unistd::{geteuid, mkfifo};

use super::*;
use crate::support::BINARY;

const ROOT: &str = "/var/lib/docker";

fn config_path(root: &str, number: u32) -> String {
    format!("{root}/containers/{}/config.v2.json", id(number))
}

fn config(name: &str, pid: u32, labels: serde_json::Value) -> String {
    json!({
        "Name": format!("/{name}"),
        "Driver": "overlay2",
        "RestartCount": 2,
        "State": {"Running": pid > 0, "Pid": pid, "ExitCode": 3, "StartedAt": "2026-01-01T00:00:00.5Z"},
        "Config": {"Image": "shop:1", "Env": [format!("TOKEN={SECRET}")], "Labels": labels},
    })
    .to_string()
}

impl Rootfs {
    /// A running container whose PID is `number`. Returns the `id` of its cgroup.
    fn docker(&self, number: u32, name: &str) -> String {
        let cgroup = self.cgroup(&format!("/system.slice/docker-{}.scope", id(number)));
        self.write(
            &config_path(ROOT, number),
            config(name, number, json!(null)),
        );
        self.process(number, &cgroup);
        cgroup
    }
}

#[test]
fn a_rename_shows_on_the_next_scrape_and_nothing_else_is_parsed() {
    let host = Rootfs::new();
    host.docker(10, "old");
    host.docker(11, "other");
    let exporter = host.start(&[]);
    assert_eq!(exporter.scrape().value(PARSES, &[]), Some(2.0));
    host.write(&config_path(ROOT, 10), config("new", 10, json!({})));
    let scrape = exporter.scrape();
    assert_eq!(names(&scrape), ["new", "other"]);
    assert_eq!(scrape.value(PARSES, &[]), Some(3.0));
}

#[test]
fn late_and_broken_metadata_is_retried_and_never_costs_a_metric_or_a_secret() {
    let host = Rootfs::new();
    let cgroup = host.cgroup(&format!("/docker/{}", id(10)));
    let exporter = host.start(&["--log.level=debug"]);
    let expect = |name: &str| {
        let scrape = exporter.scrape();
        assert_eq!(
            scrape.value(
                "container_memory_usage_bytes",
                &[("id", &cgroup), ("name", name)]
            ),
            Some(4096.0)
        );
        assert_eq!(scrape.value(UNNAMED, &[]), Some(name.is_empty().into()));
        assert!(!scrape.text.contains(SECRET));
        scrape
    };
    expect("");
    let whole = config("web", 10, json!({}));
    // A JSON parser's message would quote the string that it found in place of a number.
    let broken = [
        String::new(),
        "{}".into(),
        whole[..whole.len() - 9].into(),
        json!({"State": {"Pid": SECRET}}).to_string(),
        format!("\"{SECRET}\""),
    ];
    for name in ["", "web"] {
        for text in &broken {
            host.write(&config_path(ROOT, 10), text);
            assert!(errors(&expect(name), "metadata") > 0.0);
        }
        host.write(&config_path(ROOT, 10), &whole);
        expect("web");
    }
    exporter.wait_for_log("not in the expected format");
    let log = exporter.log();
    assert_eq!(
        log.matches("/var/lib/docker/containers was not found; mount it")
            .count(),
        1,
        "{log}"
    );
    assert_eq!(
        log.matches("not in the expected format").count(),
        1,
        "{log}"
    );
    assert!(!log.contains(SECRET) && !exporter.get("/").text().contains(SECRET));
}

#[test]
fn a_container_is_found_when_it_appears_in_a_known_folder() {
    let host = Rootfs::new();
    host.docker(10, "first");
    host.cgroup(&format!("/system.slice/docker-{}.scope", id(11)));
    let exporter = host.start(&[]);
    exporter.scrape();
    exporter.wait_for_log("has no metadata for them");
    host.docker(11, "second");
    assert_eq!(names(&exporter.scrape()), ["first", "second"]);
}

#[test]
fn a_missing_permission_is_named_and_costs_only_the_name() {
    let host = Rootfs::new();
    let cgroup = host.docker(10, "web");
    host.write(&format!("/sys/fs/cgroup{cgroup}/cgroup.procs"), "10\n");
    let set_mode = |path, mode| {
        fs::set_permissions(host.path(path), fs::Permissions::from_mode(mode)).unwrap()
    };
    let opened = Command::new("chmod")
        .args(["-R", "a+rX"])
        .arg(host.path(""))
        .status();
    assert!(opened.unwrap().success());
    set_mode(ROOT, 0o000);
    let mut command = Command::new(BINARY);
    if geteuid().is_root() {
        // The build folder may be closed to other users. `cp` writes the copy, because a file that
        // this process had open for writing could not be run while another thread forks.
        assert!(
            Command::new("cp")
                .arg(BINARY)
                .arg(host.path("exporter"))
                .status()
                .unwrap()
                .success()
        );
        command = Command::new(host.path("exporter"));
        command.uid(65534).gid(65534);
    }
    let output = command.args(["--once", &host.flag()]).output().unwrap();
    set_mode(ROOT, 0o755);
    let scrape = Scrape::parse(str::from_utf8(&output.stdout).unwrap());
    assert_eq!(scrape.value(UNNAMED, &[]), Some(1.0));
    assert_eq!(errors(&scrape, "permission"), 1.0);
    assert_eq!(scrape.value(RECEIVED, &[("id", &cgroup)]), Some(10.0));
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(
        log.contains("/var/lib/docker/containers: permission denied; run as root"),
        "{log}"
    );
}

#[test]
fn symlinks_fifos_and_huge_files_neither_leak_nor_hang() {
    let host = Rootfs::new();
    host.docker(10, "honest");
    let elsewhere = host.write("/elsewhere/config.v2.json", config(SECRET, 0, json!({})));
    let configs = [11, 12, 13, 14].map(|number| {
        host.docker(number, "replaced");
        let path = host.path(&config_path(ROOT, number));
        fs::remove_file(&path).unwrap();
        path
    });
    symlink(&elsewhere, &configs[0]).unwrap();
    fs::remove_dir(configs[1].parent().unwrap()).unwrap();
    symlink(elsewhere.parent().unwrap(), configs[1].parent().unwrap()).unwrap();
    mkfifo(&configs[2], Mode::S_IRWXU).unwrap();
    fs::write(
        &configs[3],
        config("huge", 0, json!({})) + &" ".repeat(8 << 20),
    )
    .unwrap();
    let scrape = host.once(&[]);
    assert_eq!(names(&scrape), ["honest"]);
    assert_eq!(scrape.value(UNNAMED, &[]), Some(4.0));
    assert!(!scrape.text.contains(SECRET));

    fs::rename(host.path("/var/lib/docker/containers"), host.path("/moved")).unwrap();
    symlink(host.path("/moved"), host.path("/var/lib/docker/containers")).unwrap();
    assert_eq!(host.once(&[]).value(UNNAMED, &[]), Some(5.0));
}

#[test]
fn labels_of_any_bytes_are_valid_and_collisions_resolve_by_key() {
    let host = Rootfs::new();
    let cgroup = host.docker(10, "web");
    let pairs: [&[u8]; 6] = [
        br#""a_b":"3""#,
        br#""a-b":"1""#,
        br#""a.b":"2""#,
        br#""name":"\"\\\n""#,
        b"\"9\xc3\xa9\xff\":\"\xfe\"",
        br#""empty":null"#,
    ];
    for reverse in [false, true] {
        let mut pairs = pairs.to_vec();
        if reverse {
            pairs.reverse();
        }
        host.write(
            &config_path(ROOT, 10),
            [
                br#"{"Name":"/web","Config":{"Image":"i","Labels":{"#,
                &pairs.join(&b',')[..],
                b"}}}",
            ]
            .concat(),
        );
        let expected = "container_label_9__=\u{fffd}fe container_label_a_b=1 container_label_name=\"\\\n image=i name=web";
        assert_eq!(labels(&host.once(&[]), LAST_SEEN, &cgroup), expected);
    }
    let scrape = host.once(&[
        "-store_container_labels=false",
        "-whitelisted_container_labels=a.b",
    ]);
    assert_eq!(
        labels(&scrape, LAST_SEEN, &cgroup),
        "container_label_a_b=2 image=i name=web"
    );
}

#[test]
fn past_the_limit_the_longest_labels_are_left_out_and_counted() {
    let host = Rootfs::new();
    let cgroup = host.docker(10, "web");
    host.write(
        &config_path(ROOT, 10),
        config(
            "web",
            10,
            json!({"a": "x".repeat(20_000), "b": "y".repeat(19_000), "c": "small"}),
        ),
    );
    let scrape = host.once(&[]);
    let sample = scrape.select(LAST_SEEN, &[("id", &cgroup)])[0];
    assert_eq!(
        ["a", "b", "c"].map(|key| sample.label(&format!("container_label_{key}")).len()),
        [0, 19_000, 5]
    );
    assert_eq!(
        scrape.value("cgstat_exporter_container_labels_dropped_total", &[]),
        Some(1.0)
    );
}

#[test]
fn one_cgroup_of_a_container_is_named() {
    let host = Rootfs::new();
    let idle = host.docker(10, "web");
    let busy = host.cgroup(&format!("/docker/{}", id(10)));
    host.write(&format!("/sys/fs/cgroup{busy}/cgroup.procs"), "10\n");
    host.cgroup(&format!("{busy}{busy}"));
    host.cgroup(&format!("{busy}/docker/{}", id(11)));
    let exporter = host.start(&[]);
    let expect = |cgroup: &str| {
        let scrape = exporter.scrape();
        assert_eq!(
            scrape.select(LAST_SEEN, &[("name", "web")])[0].label("id"),
            cgroup
        );
        assert_eq!(
            (names(&scrape).len(), scrape.select(RECEIVED, &[]).len()),
            (1, 1)
        );
        assert_eq!(scrape.value(UNNAMED, &[]), Some(0.0));
    };
    expect(&busy);
    host.remove_cgroup(&busy);
    expect(&idle);
}

#[test]
fn a_pid_that_another_process_has_taken_is_not_used() {
    let host = Rootfs::new();
    let cgroup = host.docker(10, "web");
    let exporter = host.start(&[]);
    let received = || exporter.scrape().value(RECEIVED, &[("name", "web")]);
    assert_eq!(received(), Some(10.0));
    fs::rename(host.path("/proc/10"), host.path("/ended")).unwrap();
    assert_eq!(received(), None);
    host.process(10, "/system.slice/cron.service");
    assert_eq!(received(), None);
    host.process(20, &cgroup);
    host.write(&format!("/sys/fs/cgroup{cgroup}/cgroup.procs"), "0\n20\n");
    assert_eq!(received(), Some(20.0));
}

#[test]
fn the_exporters_own_container_has_traffic_inside_a_cgroup_namespace() {
    let host = Rootfs::new();
    host.docker(10, "exporter");
    host.docker(11, "stale");
    host.process(1, "/../../init.scope");
    host.process(10, "/");
    host.process(11, "/../cron.service");
    assert_eq!(values_of(&host.once(&[]), RECEIVED, "name"), ["exporter"]);
}

#[test]
fn a_stopped_container_has_an_exit_code_until_it_is_removed() {
    let host = Rootfs::new();
    let cgroup = host.docker(10, "web");
    host.write(
        &config_path(ROOT, 11),
        json!({"Name": "/never-started", "State": {"ExitCode": 0}}).to_string(),
    );
    let exporter = host.start(&[]);
    let expect = |exit_code: Option<f64>, restarts: Option<f64>| {
        let scrape = exporter.scrape();
        assert_eq!(scrape.value("cgstat_container_exit_code", &[]), exit_code);
        assert_eq!(
            scrape.value("cgstat_container_restarts_total", &[("name", "web")]),
            restarts
        );
    };
    expect(None, Some(2.0));
    for _ in 0..2 {
        host.docker(10, "web");
        expect(None, Some(2.0));
        host.write(&config_path(ROOT, 10), config("web", 0, json!({})));
        host.remove_cgroup(&cgroup);
        expect(Some(3.0), Some(2.0));
    }
    fs::remove_dir_all(host.path(&config_path(ROOT, 10)).parent().unwrap()).unwrap();
    expect(None, None);
}

#[test]
fn other_roots_are_found() {
    let host = Rootfs::new();
    host.write("/etc/docker/daemon.json", r#"{"data-root": "/link"}"#);
    symlink("/data", host.path("/link")).unwrap();
    host.write("/etc/passwd", "ann:x:1000:1000::/home/ann:/bin/sh\n");
    let roots = [
        ("configured", "/data"),
        ("flag", "/srv/docker"),
        ("remapped", "/var/lib/docker/165536.165536"),
        ("rootless", "/home/ann/.local/share/docker"),
        ("snap", "/var/snap/docker/common/var-lib-docker"),
    ];
    for (number, (name, root)) in (10..).zip(roots) {
        host.cgroup(&format!(
            "/user.slice/user-1000.slice/docker-{}.scope",
            id(number)
        ));
        host.write(&config_path(root, number), config(name, number, json!({})));
    }
    assert_eq!(
        names(&host.once(&[])),
        ["configured", "remapped", "rootless", "snap"]
    );
    assert_eq!(
        names(&host.once(&["--path.docker=/srv/docker"])),
        ["flag", "rootless"]
    );
}

#[test]
fn many_containers_need_few_descriptors() {
    let host = Rootfs::new();
    for number in 10..110 {
        host.docker(number, &format!("c{number}"));
    }
    let scrape = Exporter::start_after("ulimit -n 64", &[&host.flag()]).scrape();
    assert_eq!(values_of(&scrape, RECEIVED, "name").len(), 100);
}

#[test]
fn cri_dockerd_gives_kubelets_labels() {
    let host = Rootfs::new();
    let pod = format!("/kubepods/pod{}", "1".repeat(32));
    for (number, kind, container) in [(10, "podsandbox", "POD"), (11, "container", "web")] {
        host.process(number, &host.cgroup(&format!("{pod}/{}", id(number))));
        let labels = json!({"io.kubernetes.docker.type": kind, "io.kubernetes.container.name": container, "io.kubernetes.pod.name": "web-0", "io.kubernetes.pod.namespace": "shop"});
        host.write(
            &config_path(ROOT, number),
            config(container, number, labels),
        );
    }
    let scrape = host.once(&[]);
    assert_eq!(labels(&scrape, LAST_SEEN, &pod), "namespace=shop pod=web-0");
    assert_eq!(values_of(&scrape, LAST_SEEN, "container"), ["POD", "web"]);
    assert_eq!(values_of(&scrape, RECEIVED, "container"), ["POD"]);
}
