//! Docker's states, in the shapes and the order in which it writes them.

use super::*;

/// Makes a record stand out among all that the exporter reads.
const PADDING: usize = 1 << 20;

fn cgroup(number: u32) -> String {
    format!("/docker/{}", id(number))
}

/// A record with the name `cNUMBER`, which was last started at 100.
fn record(number: u32, state: Value) -> Value {
    let stopped = json!({
        "Running": false, "Paused": false, "Restarting": false, "OOMKilled": false, "Dead": false,
        "Pid": 0, "ExitCode": 0, "Error": "", "StartedAt": time(100.0), "FinishedAt": NEVER,
    });
    json!({
        "Name": format!("/c{number}"),
        "State": with(stopped, state),
        "RestartCount": 0,
        "HasBeenManuallyStopped": false,
        "Config": {"Image": "shop:1", "Labels": {"team": "pay"}},
    })
}

fn running(number: u32) -> Value {
    record(number, json!({"Running": true, "Pid": number}))
}

/// The two records of a restart: the one that has the exit, and the one that replaces it.
fn restart(number: u32, restarts: u32, code: i64, finished: f64) -> [Value; 2] {
    let ended =
        json!({"Running": true, "FinishedAt": time(finished), "StartedAt": time(finished - 0.05)});
    let waiting = json!({"Restarting": true, "ExitCode": code, "OOMKilled": code == 137});
    let again = json!({"Pid": number, "StartedAt": time(finished + 0.1)});
    let count = json!({"RestartCount": restarts});
    [waiting, again].map(|it| with(record(number, with(ended.clone(), it)), count.clone()))
}

fn save(host: &Rootfs, number: u32, record: &Value) {
    let path = format!("/var/lib/docker/containers/{}/config.v2.json", id(number));
    host.write(&path, record.to_string());
}

/// Saves a record, and waits until the exporter has read it without being scraped.
fn show(host: &Rootfs, exporter: &Exporter, number: u32, record: &Value) {
    let before = exporter.bytes_read();
    let padded = with(record.clone(), json!({"Args": ["x".repeat(PADDING)]}));
    save(host, number, &padded);
    eventually("the record is read", || {
        exporter.bytes_read() > before + PADDING
    });
}

#[test]
fn each_state_and_each_reason() {
    let ended = |code: i64, oom: bool| json!({"ExitCode": code, "OOMKilled": oom, "FinishedAt": time(200.5)});
    let host = Rootfs::new();
    // The state, whether a user stopped it, what is exported, and the released exit code.
    let cases = [
        (json!({"StartedAt": NEVER}), false, "created 0 - - -", None),
        (
            json!({"StartedAt": NEVER, "ExitCode": 127, "Error": "no such file"}),
            false,
            "created 0 127 error -",
            Some(127.0),
        ),
        (json!({"Running": true}), false, "running 0 - - -", None),
        (
            json!({"Running": true, "OOMKilled": true}),
            false,
            "running 0 - - -",
            None,
        ),
        (
            json!({"Running": true, "Paused": true}),
            false,
            "paused 0 - - -",
            None,
        ),
        (
            json!({"Running": true, "FinishedAt": time(90.0)}),
            false,
            "running 0 - - 90",
            None,
        ),
        (
            with(
                ended(1, false),
                json!({"Running": true, "Restarting": true}),
            ),
            false,
            "restarting 0 1 error 200",
            Some(1.0),
        ),
        (
            with(ended(0, false), json!({"Dead": true})),
            false,
            "dead 0 0 completed 200",
            Some(0.0),
        ),
        (
            ended(137, true),
            false,
            "exited 0 137 oom_kill 200",
            Some(137.0),
        ),
        (
            ended(137, false),
            true,
            "exited 0 137 signal 200",
            Some(137.0),
        ),
        (
            ended(139, false),
            false,
            "exited 0 139 signal 200",
            Some(139.0),
        ),
        (
            ended(255, false),
            false,
            "exited 0 255 error 200",
            Some(255.0),
        ),
        // Only a child was killed.
        (
            ended(137, true),
            true,
            "exited 0 137 signal 200",
            Some(137.0),
        ),
        (ended(1, true), false, "exited 0 1 error 200", Some(1.0)),
        (ended(0, true), false, "exited 0 0 completed 200", Some(0.0)),
    ];
    for (number, (state, was_stopped, expected, _)) in (1..).zip(&cases) {
        let stopped = json!({"HasBeenManuallyStopped": was_stopped});
        save(&host, number, &with(record(number, state.clone()), stopped));
        if expected.starts_with("running") || expected.starts_with("paused") {
            host.cgroup(&cgroup(number));
        }
    }
    let scrape = host.once(&[]);
    for (number, (_, _, expected, code)) in (1..).zip(cases) {
        let name = format!("c{number}");
        assert_eq!(life(&scrape, &name), expected, "{name}");
        let released = scrape.value("cgstat_container_exit_code", &[("name", &name)]);
        assert_eq!(released, code, "{name}");
    }
    assert_eq!(
        scrape.value("cgstat_container_restarts_total", &[("name", "c1")]),
        None
    );
    assert!(!host.once(&["--no-collector.info"]).text.contains(STATE));
}

#[test]
fn no_moment_of_a_crash_loop_breaks_a_series() {
    let host = Rootfs::new();
    host.show_processes();
    save(&host, 10, &running(10));
    host.process(10, &host.cgroup(&cgroup(10)));
    // Only scrapes see the exits here.
    let exporter = host.start(&["--max-watches=0"]);
    let expect = |expected: &[&str]| {
        let scrape = exporter.scrape();
        let found = life(&scrape, "c10");
        assert!(expected.contains(&&*found), "{found} for {expected:?}");
        let labels = format!(
            "container_label_team=pay id={} image=shop:1 name=c10",
            id(10)
        );
        assert_eq!(stable_labels(&scrape), labels);
    };
    let mut exit = "0 - - -";
    for (restarts, code, next) in [(1, 7, "1 7 error 201"), (2, 137, "2 137 oom_kill 202")] {
        let [waiting, again] = restart(10, restarts, code, f64::from(200 + restarts));
        fs::remove_dir_all(host.path("/proc/10")).unwrap();
        expect(&[&format!("running {exit}")]);
        host.remove_cgroup(&cgroup(10));
        expect(&[&format!("running {exit}")]);
        save(&host, 10, &waiting);
        exit = next;
        expect(&[&format!("restarting {exit}")]);
        host.process(10, &host.cgroup(&cgroup(10)));
        expect(&[&format!("restarting {exit}")]);
        save(&host, 10, &again);
        expect(&[&format!("running {exit}")]);
    }
    // The code of an exit that nobody saw is not that of the one before.
    save(&host, 10, &restart(10, 3, 1, 202.5)[1]);
    expect(&["running 3 - - 202"]);
}

#[test]
fn nor_does_a_cgroup_that_comes_or_goes_in_the_middle_of_a_scrape() {
    let host = Rootfs::new();
    save(&host, 10, &running(10));
    // They come first, and so lengthen the time between the listing and the container's turn.
    (0..30).for_each(|it| drop(host.cgroup(&format!("/a/{it}"))));
    let folder = host.path(&format!("/sys/fs/cgroup{}", host.cgroup(&cgroup(10))));
    let exporter = host.start(&["--max-held-files=0"]);
    std::thread::scope(|scope| {
        let scraper = scope.spawn(|| {
            for _ in 0..100 {
                assert_eq!(exporter.scrape().select(STATE, &[]).len(), 1);
            }
        });
        let pause = || std::thread::sleep(Duration::from_millis(2));
        for restarts in (1..).take_while(|_| !scraper.is_finished()) {
            let [waiting, again] = restart(10, restarts, 1, f64::from(200 + restarts));
            fs::remove_dir_all(&folder).unwrap();
            save(&host, 10, &waiting);
            pause();
            host.cgroup(&cgroup(10));
            save(&host, 10, &again);
            pause();
        }
    });
}

#[test]
fn a_stop_during_the_wait_for_a_restart_keeps_the_reason() {
    let host = Rootfs::new();
    let [mut record, _] = restart(10, 1, 137, 200.0);
    save(&host, 10, &record);
    let exporter = host.start(&[]);
    let stopped = json!({"Running": false, "Restarting": false, "FinishedAt": time(199.99)});
    record["State"] = with(record["State"].take(), stopped);
    save(
        &host,
        10,
        &with(record, json!({"HasBeenManuallyStopped": true})),
    );
    assert_eq!(life(&exporter.scrape(), "c10"), "exited 1 137 oom_kill 199");
}

#[test]
fn an_exit_between_scrapes_is_caught_even_in_a_new_container_and_on_v1() {
    for is_v1 in [false, true] {
        let host = match is_v1 {
            true => Rootfs::without_cgroups(tempfile::TempDir::new().unwrap()),
            false => Rootfs::new(),
        };
        let add_cgroup = |path: &str| match is_v1 {
            true => drop(host.write(
                &format!("/sys/fs/cgroup/memory{path}/memory.usage_in_bytes"),
                "1\n",
            )),
            false => drop(host.cgroup(path)),
        };
        add_cgroup("");
        add_cgroup(&cgroup(10));
        save(&host, 10, &running(10));
        let tree = format!("--path.cgroupfs={}", host.path("/sys/fs/cgroup").display());
        let exporter = host.start(&[&tree]);
        for (number, code) in [(10, 137), (11, 7)] {
            add_cgroup(&cgroup(number));
            let [waiting, again] = restart(number, 1, code, 200.0);
            show(&host, &exporter, number, &waiting);
            save(&host, number, &again);
        }
        for _ in 0..3 {
            let scrape = exporter.scrape();
            assert_eq!(life(&scrape, "c10"), "running 1 137 oom_kill 200");
            assert_eq!(life(&scrape, "c11"), "running 1 7 error 200");
        }
    }
}

#[test]
fn watches_are_given_back_and_a_lack_of_them_is_told_of() {
    let host = Rootfs::new();
    let add = |number| {
        save(&host, number, &running(number));
        host.cgroup(&cgroup(number));
    };
    add(1);
    let exporter = host.start(&["--max-watches=40", "--no-collector.exits"]);
    let watches = || {
        exporter
            .scrape()
            .value("cgstat_exporter_watches", &[])
            .unwrap()
    };
    let before = watches();
    assert_eq!(exporter.missing("state"), [""; 0]);
    (2..12).for_each(add);
    eventually("it is told of", || !exporter.missing("state").is_empty());
    assert!(exporter.missing("state")[0].contains("--max-watches"));
    assert!(watches() <= 40.0);
    assert_eq!(exporter.scrape().select(STATE, &[]).len(), 11);
    for number in 2..12 {
        host.remove_cgroup(&cgroup(number));
        fs::remove_dir_all(host.path(&format!("/var/lib/docker/containers/{}", id(number))))
            .unwrap();
    }
    eventually("all is as it was", || {
        watches() == before && exporter.missing("state").is_empty()
    });
}

#[test]
fn a_record_without_a_cgroup_is_believed_only_while_its_process_is_there() {
    let host = Rootfs::new();
    for number in 10..14 {
        save(&host, number, &running(number));
    }
    host.child_process(10, &format!("containerd-shim-runc-v2 -id {}", id(10)));
    // Another process has its PID.
    host.process(11, "/system.slice/cron.service");
    // Its cgroup is left out, and is not where it was expected.
    host.process(13, &host.cgroup(&format!("/ci/{}", id(13))));
    let states = || {
        let scrape = host.once(&["--cgroup.exclude=/ci"]);
        assert_eq!(scrape.value("cgstat_container_exit_code", &[]), None);
        ["c10", "c11", "c12", "c13"].map(|name| life(&scrape, name))
    };
    let (runs, gone, none) = ("running 0 - - -", "exited 0 - - -", "- - - - -");
    // Nothing shows that the host's processes or cgroups are in sight.
    assert_eq!(states(), [runs, runs, runs, none]);
    host.write("/proc/stat", "btime 150\n");
    assert_eq!(states(), [runs, gone, gone, none]);
    host.write("/proc/stat", "btime 50\n");
    host.cgroup("/docker");
    assert_eq!(states(), [runs, gone, gone, none]);
    host.remove_cgroup("/docker");
    host.show_processes();
    assert_eq!(states(), [runs, gone, gone, none]);
}

#[test]
fn a_container_that_ends_while_its_daemon_is_down_does_not_run_for_ever() {
    let host = Rootfs::new();
    host.show_processes();
    let events = format!("/sys/fs/cgroup{}/cgroup.events", cgroup(11));
    for number in 10..13 {
        save(&host, number, &running(number));
        host.process(number, &host.cgroup(&cgroup(number)));
    }
    host.write(&events, "populated 1\nfrozen 0\n");
    let exporter = host.start(&[]);
    let states = || {
        let scrape = exporter.scrape();
        ["c10", "c11", "c12"].map(|name| life(&scrape, name))
    };
    // systemd removes an empty scope, but the cgroupfs driver leaves that to the daemon.
    host.remove_cgroup(&cgroup(10));
    host.write(&events, "populated 0\nfrozen 0\n");
    for pid in [10, 11] {
        fs::remove_dir_all(host.path(&format!("/proc/{pid}"))).unwrap();
    }
    eventually("both have ended", || {
        let states = states();
        assert!(!states.iter().any(|it| it.starts_with('-')), "{states:?}");
        states == ["exited 0 - - -", "exited 0 - - -", "running 0 - - -"]
    });
    let noticed = json!({"ExitCode": 255, "FinishedAt": time(300.0)});
    save(&host, 10, &record(10, noticed));
    assert_eq!(states()[0], "exited 0 255 error 300");
}

#[test]
fn the_limit_bounds_all_that_neither_run_nor_restart() {
    let host = Rootfs::new();
    save(&host, 1, &record(1, json!({"FinishedAt": time(200.0)})));
    save(&host, 2, &restart(2, 1, 1, 150.0)[0]);
    let created = record(3, json!({"StartedAt": NEVER}));
    save(&host, 3, &with(created, json!({"Created": time(300.0)})));
    save(&host, 4, &running(4));
    let scrape = host.once(&["--containers.max-stopped=1"]);
    let mut names: Vec<_> = (scrape.select(STATE, &[]).iter())
        .map(|it| it.label("name"))
        .collect();
    names.sort_unstable();
    assert_eq!(names, ["c2", "c3", "c4"]);
    let omitted = scrape.value("cgstat_exporter_stopped_containers_omitted", &[]);
    assert_eq!(omitted, Some(1.0));
}

#[test]
fn a_crash_loop_keeps_its_series_when_no_stopped_container_is_exported() {
    let host = Rootfs::new();
    let [waiting, again] = restart(10, 1, 7, 200.0);
    save(&host, 10, &waiting);
    let exporter = host.start(&["--containers.max-stopped=0"]);
    let expect = |expected| assert_eq!(life(&exporter.scrape(), "c10"), expected);
    expect("restarting 1 7 error 200");
    host.cgroup(&cgroup(10));
    save(&host, 10, &again);
    expect("running 1 7 error 200");
    host.remove_cgroup(&cgroup(10));
    save(&host, 10, &restart(10, 2, 7, 300.0)[0]);
    expect("restarting 2 7 error 300");
    save(&host, 10, &record(10, json!({"FinishedAt": time(300.0)})));
    expect("- - - - -");
}

#[test]
fn an_oom_kill_that_is_noted_after_the_exit_is_its_reason() {
    let host = Rootfs::new();
    let [noted, again] = restart(10, 1, 137, 200.0);
    let mut early = noted.clone();
    early["State"]["OOMKilled"] = false.into();
    save(&host, 10, &early);
    save(&host, 11, &with(early, json!({"Name": "/c11"})));
    let exporter = host.start(&[]);
    assert_eq!(
        life(&exporter.scrape(), "c10"),
        "restarting 1 137 signal 200"
    );
    // No scrape sees the note of the first.
    show(&host, &exporter, 10, &noted);
    host.cgroup(&cgroup(10));
    save(&host, 10, &again);
    save(&host, 11, &with(noted, json!({"Name": "/c11"})));
    let scrape = exporter.scrape();
    assert_eq!(life(&scrape, "c10"), "running 1 137 oom_kill 200");
    assert_eq!(life(&scrape, "c11"), "restarting 1 137 oom_kill 200");
}

#[test]
fn a_signal_that_a_container_outlived_hides_no_oom_kill_that_it_restarts_from() {
    let host = Rootfs::new();
    let [record, _] = restart(10, 1, 137, 200.0);
    let signalled = json!({"HasBeenManuallyStopped": true});
    save(&host, 10, &with(record, signalled));
    assert_eq!(
        life(&host.once(&[]), "c10"),
        "restarting 1 137 oom_kill 200"
    );
}

#[test]
fn the_first_scrape_believes_no_record_that_the_boot_or_an_empty_cgroup_refutes() {
    let host = Rootfs::new();
    host.write("/proc/stat", "btime 250\n");
    save(&host, 10, &restart(10, 1, 7, 200.0)[0]);
    save(&host, 11, &restart(11, 1, 7, 300.0)[0]);
    save(&host, 12, &running(12));
    let events = format!("/sys/fs/cgroup{}/cgroup.events", host.cgroup(&cgroup(12)));
    host.write(&events, "populated 0\nfrozen 0\n");
    let scrape = host.once(&[]);
    let lives = ["c10", "c11", "c12"].map(|name| life(&scrape, name));
    assert_eq!(
        lives,
        [
            "exited 1 7 error 200",
            "restarting 1 7 error 300",
            "exited 0 - - -"
        ]
    );
}

#[test]
fn stopped_containers_are_selected_before_they_are_counted_and_again_when_renamed() {
    let host = Rootfs::new();
    let stopped = |number| record(number, json!({"FinishedAt": time(f64::from(200 + number))}));
    for number in 1..=3 {
        save(&host, number, &stopped(number));
    }
    let exporter = host.start(&["--containers.exclude=c3,old", "--containers.max-stopped=2"]);
    let wait_for = |expected: &[&str]| {
        eventually(&format!("{expected:?} are exported"), || {
            let scrape = exporter.scrape();
            let mut names = Vec::from_iter(scrape.of_host().map(|it| it.label("name")));
            names.sort_unstable();
            names.dedup();
            names[1..] == *expected
        });
    };
    wait_for(&["c1", "c2"]);
    save(&host, 2, &with(stopped(2), json!({"Name": "/old"})));
    wait_for(&["c1"]);
    save(&host, 3, &with(stopped(3), json!({"Name": "/new"})));
    wait_for(&["c1", "new"]);

    // One that runs must not pass for one that is stopping.
    save(&host, 1, &running(1));
    host.process(1, &host.cgroup(&cgroup(1)));
    wait_for(&["c1", "new"]);
    save(&host, 1, &with(running(1), json!({"Name": "/old"})));
    wait_for(&["new"]);
}
