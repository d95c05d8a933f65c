//! After a passing fault the exporter is as it was before, and it says so meanwhile.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::support::{Exporter, Scrape, Tree, eventually};

const HELD: &str = "cgstat_exporter_held_files";
const WATCHES: &str = "cgstat_exporter_watches";

fn degraded(scrape: &Scrape) -> Vec<&str> {
    let reasons = scrape.select("cgstat_exporter_degraded", &[]);
    assert!(!reasons.is_empty());
    let reasons = reasons.into_iter().filter(|it| it.value > 0.0);
    reasons.map(|it| it.label("reason")).collect()
}

fn add_running(tree: &Tree, name: &str) {
    fs::write(tree.add(name).join("cgroup.events"), "populated 1\n").unwrap();
}

/// Only the exit watcher can see this, since the cgroup stays.
fn assert_kill_is_caught(exporter: &Exporter, tree: &Tree, name: &str) {
    let cgroup = tree.path().join(name);
    fs::write(cgroup.join("memory.events"), "oom_kill 1\n").unwrap();
    fs::write(cgroup.join("cgroup.events"), "populated 0\n").unwrap();
    let id = format!("/{name}");
    eventually("the kill is caught", || {
        let scrape = exporter.scrape();
        scrape.value("cgstat_exited_oom_kills", &[("id", &id)]) == Some(1.0)
    });
}

fn queue_length() -> usize {
    cgstat::read_uint("/proc/sys/fs/inotify/max_queued_events").unwrap() as usize
}

fn lost_events(scrape: &Scrape) -> f64 {
    let errors = scrape.value("cgstat_exporter_errors_total", &[("kind", "watch")]);
    errors.unwrap()
}

/// The kernel's line for each watch, which has its number.
fn watches_of(exporter: &Exporter) -> BTreeSet<String> {
    let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", exporter.pid())).unwrap();
    let texts = descriptors.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok());
    let text = texts.collect::<String>();
    let watches = text.lines().filter(|line| line.starts_with("inotify wd:"));
    watches.map(String::from).collect()
}

fn is_unwatched(exporter: &Exporter, tree: &Tree, name: &str) -> bool {
    let events = fs::metadata(tree.path().join(name).join("cgroup.events")).unwrap();
    let inode = format!(" ino:{:x} ", events.ino());
    !watches_of(exporter)
        .iter()
        .any(|line| line.contains(&inode))
}

/// Removing a watch queues an event, so on a large tree that would cause the next overflow.
#[test]
fn recovery_from_an_overflow_removes_no_watch() {
    let tree = Tree::small();
    add_running(&tree, "app");
    let exporter = Exporter::start(&[&tree.flag()]);
    let before = watches_of(&exporter);
    exporter.paused(|| {
        let churn = tree.path().join("churn");
        for _ in 0..queue_length() / 2 + 1 {
            fs::create_dir(&churn).unwrap();
            fs::remove_dir(&churn).unwrap();
        }
        add_running(&tree, "unannounced");
    });
    assert_kill_is_caught(&exporter, &tree, "unannounced");
    // Each of the two queues has overflowed once.
    assert_eq!(lost_events(&exporter.scrape()), 2.0);
    eventually("it has the old watches, and three more", || {
        let after = watches_of(&exporter);
        after.is_superset(&before) && after.len() == before.len() + 3
    });
}

#[test]
fn events_do_not_pile_up_between_scrapes() {
    let tree = Tree::small();
    let exporter = Exporter::start(&[&tree.flag(), "--no-collector.exits"]);
    let reads = || {
        let io = fs::read_to_string(format!("/proc/{}/io", exporter.pid())).unwrap();
        let bytes = io.lines().find_map(|line| line.strip_prefix("rchar: "));
        bytes.unwrap().parse::<usize>().unwrap()
    };
    // The kernel folds an event into the one before it if they are the same.
    let files = ["memory.events", "pids.events"].map(|name| tree.path().join("app").join(name));
    let files = files.map(|path| fs::File::create(path).unwrap());
    for _ in 0..3 {
        let (before, events) = (reads(), queue_length() / 2);
        (0..events).for_each(|index| files[index % 2].set_len(0).unwrap());
        eventually("the events are read", || reads() >= before + events * 32);
    }
    assert_eq!(lost_events(&exporter.scrape()), 0.0);
}

#[test]
fn held_files_return_after_a_shortage_of_descriptors() {
    let tree = Tree::small();
    (0..100).for_each(|index| add_running(&tree, &index.to_string()));
    let exporter = Exporter::start_after("ulimit -n 2048", &[&tree.flag()]);
    let before = exporter.scrape();
    assert!(before.value(HELD, &[]) > Some(200.0));

    // Held files have all the numbers below this, so not even a connection can be accepted.
    exporter.limit_descriptors(64);
    for _ in 0..3 {
        let during = exporter.scrape();
        assert_eq!(
            (during.ids(), degraded(&during)),
            (before.ids(), vec!["descriptors"])
        );
    }
    exporter.limit_descriptors(2048);
    let after = exporter.scrape();
    assert_eq!(
        (after.value(HELD, &[]), degraded(&after)),
        (before.value(HELD, &[]), vec![])
    );
    exporter.wait_for_log("recovered (descriptors)");
    assert_eq!(exporter.log().matches("degraded (").count(), 1);
}

#[test]
fn a_cgroup_that_is_made_without_a_free_descriptor_is_watched_later() {
    let tree = Tree::small();
    let exporter = Exporter::start_after("ulimit -n 2048", &[&tree.flag()]);
    let mut client = exporter.connect();
    client.scrape();
    exporter.limit_descriptors(3);
    add_running(&tree, "late");
    assert_eq!(client.request("GET", "/metrics", &[]).status, 503);
    exporter.wait_for_log("degraded (collection)");
    exporter.limit_descriptors(2048);
    assert_kill_is_caught(&exporter, &tree, "late");
    let scrape = exporter.scrape();
    assert!((scrape.value("container_start_time_seconds", &[("id", "/late")])).is_some());
    exporter.wait_for_log("recovered (collection)");
}

#[test]
fn too_few_watches_are_told_of_until_they_are_enough() {
    let tree = Tree::small();
    (0..30).for_each(|index| add_running(&tree, &format!("job-{index}")));
    let exporter = Exporter::start(&[&tree.flag(), "--max-watches=24"]);
    let scrape = exporter.scrape();
    assert_eq!(degraded(&scrape), ["watches"]);
    assert!(scrape.value(WATCHES, &[]) <= Some(24.0));
    let line = exporter.wait_for_log("degraded (watches)");
    assert!(
        line.contains("OOM kills") && line.contains("--max-watches"),
        "{line}"
    );

    // Whichever were left out, some of them stay.
    let kept = [0, 10, 20, 29];
    for index in (0..30).filter(|index| !kept.contains(index)) {
        fs::remove_dir_all(tree.path().join(format!("job-{index}"))).unwrap();
    }
    eventually("all are watched", || {
        degraded(&exporter.scrape()).is_empty()
    });
    for index in kept {
        assert_kill_is_caught(&exporter, &tree, &format!("job-{index}"));
    }

    let chosen = Exporter::start(&[&tree.flag(), "--max-watches=0"]);
    assert_eq!(degraded(&chosen.scrape()), [""; 0]);
}

#[test]
fn an_old_exit_that_is_watched_late_is_not_taken_for_a_new_one() {
    let tree = Tree::small();
    let names: Vec<_> = (0..12).map(|index| format!("{index}.service")).collect();
    for name in &names {
        let cgroup = tree.add(name);
        fs::write(cgroup.join("cgroup.events"), "populated 0\n").unwrap();
        fs::write(cgroup.join("memory.events"), "oom_kill 1\n").unwrap();
    }
    let exporter = Exporter::start(&[&tree.flag(), "--max-watches=12"]);

    let unwatched = |name: &&String| is_unwatched(&exporter, &tree, name);
    let (kept, watched): (Vec<_>, Vec<_>) = names.iter().partition(unwatched);
    let wait_for_unwatched = |count| {
        eventually("the room is filled", || {
            kept.iter().copied().filter(unwatched).count() == count
        });
    };
    fs::remove_dir_all(tree.path().join(watched[0])).unwrap();
    wait_for_unwatched(kept.len() - 1);
    // The watcher rests after that, so it fills this room while no directory can be opened.
    fs::remove_dir_all(tree.path().join(watched[1])).unwrap();
    std::thread::sleep(Duration::from_millis(50));
    let limit = exporter.limit_descriptors(3);
    std::thread::sleep(Duration::from_millis(600));
    exporter.limit_descriptors(limit);
    wait_for_unwatched(kept.len() - 2);

    // Exits are reported in order, so a false one would come before this.
    assert_kill_is_caught(&exporter, &tree, watched[2]);
    let scrape = exporter.scrape();
    for name in kept {
        assert_eq!(
            scrape.value("cgstat_exited_oom_kills", &[("id", &format!("/{name}"))]),
            None
        );
    }
}

#[test]
fn exits_are_caught_in_a_tree_that_has_come_back() {
    let elsewhere = tempfile::tempdir().unwrap();
    let remove = |tree: &Path| fs::remove_dir_all(tree).unwrap();
    let move_away = |tree: &Path| fs::rename(tree, elsewhere.path().join("old")).unwrap();
    for lose in [&remove as &dyn Fn(&Path), &move_away] {
        let tree = Tree::small();
        let exporter = Exporter::start(&[&tree.flag()]);
        lose(tree.path());
        assert_eq!(exporter.get("/metrics").status, 503);
        tree.add("");
        add_running(&tree, "app");
        assert_kill_is_caught(&exporter, &tree, "app");
    }
}

#[test]
fn pressure_is_read_at_most_once_a_second() {
    let tree = Tree::small();
    let stall = |micros: u32| {
        let line = format!("some avg10=0.00 avg60=0.00 avg300=0.00 total={micros}\n");
        fs::write(tree.path().join("app/cpu.pressure"), line).unwrap();
    };
    stall(0);
    let exporter = Exporter::start(&[&tree.flag()]);
    let (began, mut seen, mut micros) = (Instant::now(), Vec::new(), 0);
    // Each read finds another value.
    eventually("it has been read three more times", || {
        micros += 1;
        stall(micros);
        let family = "container_pressure_cpu_waiting_seconds_total";
        seen.push(exporter.scrape().value(family, &[("id", "/app")]).unwrap());
        seen.dedup();
        seen.len() == 4
    });
    assert!(began.elapsed() >= Duration::from_secs(2), "{seen:?}");
}

#[test]
fn a_file_that_is_no_longer_read_is_no_longer_held() {
    let tree = tempfile::tempdir().unwrap();
    let write = |file, text| fs::write(tree.path().join("cpu").join(file), text).unwrap();
    fs::create_dir_all(tree.path().join("cpu/app")).unwrap();
    write("cpu.shares", "1024\n");
    write("app/cpu.stat", "nr_periods 1\n");
    write("app/cpu.cfs_period_us", "100000\n");
    let exporter = Exporter::start(&[&format!("--path.cgroupfs={}", tree.path().display())]);
    let held = ["-1", "50000", "-1"].map(|quota| {
        write("app/cpu.cfs_quota_us", quota);
        exporter.scrape().value(HELD, &[]).unwrap()
    });
    assert_eq!(held, [0.0, 1.0, 0.0]);
}
