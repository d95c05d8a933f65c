//! Which cgroups are in a scrape, as the tree changes and at its limits.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Exporter, OBEY_PERMISSIONS, Scrape, Tree, eventually, once};

const USAGE: &str = "container_memory_usage_bytes";

fn ids(scrape: &Scrape) -> Vec<&str> {
    scrape.ids().into_iter().collect()
}

#[test]
fn every_change_shows_on_the_next_scrape() {
    for flags in [
        &[][..],
        &["--max-watches=0"],
        &["--max-watches=2"],
        &["--max-held-files=0"],
    ] {
        let tree = Tree::small();
        let exporter = Exporter::start(&[&[tree.flag().as_str()], flags].concat());
        let value = |name| exporter.scrape().value(name, &[("id", "/app")]);
        let app = tree.path().join("app");

        fs::write(app.join("memory.current"), "8192\n").unwrap();
        assert_eq!(value(USAGE), Some(8192.0), "{flags:?}");
        fs::write(app.join("next"), "1\n").unwrap();
        fs::rename(app.join("next"), app.join("memory.current")).unwrap();
        assert_eq!(value(USAGE), Some(1.0), "{flags:?}");
        fs::remove_file(app.join("memory.current")).unwrap();
        assert_eq!(value(USAGE), None, "{flags:?}");
        for limit in [100.0, 200.0] {
            fs::write(app.join("memory.max"), limit.to_string()).unwrap();
            assert_eq!(
                value("container_spec_memory_limit_bytes"),
                Some(limit),
                "{flags:?}"
            );
        }

        fs::remove_dir_all(&app).unwrap();
        tree.add("app");
        assert_eq!(value(USAGE), Some(4096.0), "{flags:?}");
        fs::rename(&app, tree.path().join("renamed")).unwrap();
        tree.add("renamed/child");
        assert_eq!(
            ids(&exporter.scrape()),
            ["/", "/renamed", "/renamed/child"],
            "{flags:?}"
        );
        fs::remove_dir_all(tree.path().join("renamed/child")).unwrap();
        assert_eq!(ids(&exporter.scrape()), ["/", "/renamed"], "{flags:?}");
    }
}

#[test]
fn a_tree_that_is_gone_is_a_503_until_it_returns() {
    let tree = Tree::small();
    let exporter = Exporter::start(&[&tree.flag()]);
    fs::remove_dir_all(tree.path()).unwrap();
    let response = exporter.get("/metrics");
    assert_eq!(response.status, 503);
    assert!(
        response.text().contains("cannot open the cgroups"),
        "{}",
        response.text()
    );
    tree.add("other");
    assert_eq!(ids(&exporter.scrape()), ["/", "/other"]);
}

#[test]
fn a_tree_that_is_closed_to_us_is_a_503() {
    let tree = Tree::small();
    let exporter = Exporter::start_after(OBEY_PERMISSIONS, &[&tree.flag()]);
    let status_at = |mode| {
        fs::set_permissions(tree.path(), fs::Permissions::from_mode(mode)).unwrap();
        exporter.get("/metrics").status
    };
    assert_eq!([0o000, 0o600, 0o700].map(status_at), [503, 503, 200]);
}

#[test]
fn held_files_stay_within_their_budget_and_are_given_back() {
    let tree = Tree::small();
    let exporter = Exporter::start(&[&tree.flag(), "--max-held-files=20"]);
    let resources = || {
        let scrape = exporter.scrape();
        let links = fs::read_dir(format!("/proc/{}/fd", exporter.pid()))
            .unwrap()
            .filter_map(|fd| fs::read_link(fd.ok()?.path()).ok());
        let files = links
            .filter(|target| target.starts_with(tree.path()) && !target.is_dir())
            .count() as f64;
        (
            files,
            scrape.value("cgstat_exporter_held_files", &[]).unwrap(),
            scrape.value("cgstat_exporter_watches", &[]).unwrap(),
        )
    };
    let before = resources();
    (0..50).for_each(|index| drop(tree.add(format!("many/{index}"))));
    eventually("the budget is spent", || {
        matches!(resources(), (20.0, 20.0, _))
    });
    assert_eq!(
        exporter.scrape().select(USAGE, &[]).len(),
        50 + before.0 as usize / 2
    );
    fs::remove_dir_all(tree.path().join("many")).unwrap();
    eventually("all is given back", || resources() == before);
}

#[test]
fn names_of_any_bytes_get_distinct_labels() {
    let tree = Tree::small();
    let names: [&[u8]; 7] = [
        b"a\xfe",
        b"a\xff",
        br"a\xff",
        "a\u{fffd}ff".as_bytes(),
        b"a\"b",
        b"a\nb",
        br"a\x2db.slice",
    ];
    names
        .iter()
        .for_each(|name| drop(tree.add(OsStr::from_bytes(name))));
    let scrape = Exporter::start(&[&tree.flag()]).scrape();
    assert_eq!(scrape.ids().len(), names.len() + 2);
    assert!(
        ["/a\"b", "/a\nb", r"/a\x2db.slice"]
            .iter()
            .all(|id| scrape.ids().contains(id))
    );
}

#[test]
fn filters_prune_and_overlapping_ones_repeat_nothing() {
    let tree = Tree::small();
    ["a/b/c", "a/x.mount/d", "ab"]
        .iter()
        .for_each(|path| drop(tree.add(path)));
    let select = |flags: &[&str]| ids(&once(&[&[tree.flag().as_str()], flags].concat())).join(" ");
    assert_eq!(
        select(&[
            "--cgroup.include=/a",
            "--cgroup.include=/a/b",
            "--cgroup.exclude=/a/*.mount"
        ]),
        "/a /a/b /a/b/c"
    );
    assert_eq!(select(&["--cgroup.exclude=/a"]), "/ /ab /app");
    assert_eq!(select(&["--cgroup.max-depth=1"]), "/ /a /ab /app");
    assert_eq!(select(&["-docker_only"]), "/");
    assert_eq!(
        select(&[
            "-raw_cgroup_prefix_whitelist=/a/b",
            "-disable_root_cgroup_stats"
        ]),
        "/a/b /a/b/c"
    );
}

#[test]
fn what_a_limit_leaves_out_is_counted_until_there_is_room() {
    let tree = Tree::small();
    tree.add(["d"; 200].join("/"));
    let omitted = |scrape: &Scrape, reason| {
        scrape
            .value("cgstat_exporter_cgroups_omitted", &[("reason", reason)])
            .unwrap()
    };
    let scrape = once(&[&tree.flag()]);
    assert_eq!(
        (scrape.ids().len(), omitted(&scrape, "depth")),
        (2 + 128, 1.0)
    );
    let scrape = once(&[&tree.flag(), "--cgroup.max-depth=2"]);
    assert_eq!(
        (scrape.ids().len(), omitted(&scrape, "depth")),
        (2 + 2, 0.0)
    );

    let tree = Tree::small();
    ["b", "c", "d"].iter().for_each(|path| drop(tree.add(path)));
    let exporter = Exporter::start(&[&tree.flag(), "--cgroup.max-count=3"]);
    let scrape = exporter.scrape();
    assert_eq!(
        (ids(&scrape), omitted(&scrape, "count")),
        (vec!["/", "/app", "/b"], 2.0)
    );
    fs::remove_dir_all(tree.path().join("app")).unwrap();
    let scrape = exporter.scrape();
    assert_eq!(
        (ids(&scrape), omitted(&scrape, "count")),
        (vec!["/", "/b", "/c"], 1.0)
    );
}

#[test]
fn an_oom_kill_between_two_scrapes_outlives_its_cgroup() {
    let tree = Tree::small();
    let cgroup = tree.add("app");
    fs::write(cgroup.join("cgroup.events"), "populated 1\n").unwrap();
    let exporter = Exporter::start(&[&tree.flag()]);
    fs::write(cgroup.join("memory.events"), "oom_kill 2\n").unwrap();
    fs::write(cgroup.join("cgroup.events"), "populated 0\n").unwrap();
    let kills = || {
        exporter
            .scrape()
            .value("cgstat_exited_oom_kills", &[("id", "/app")])
    };
    eventually("the watcher records the exit", || kills() == Some(2.0));

    fs::remove_dir_all(cgroup).unwrap();
    let scrape = exporter.scrape();
    let left =
        [USAGE, "container_oom_events_total"].map(|name| scrape.value(name, &[("id", "/app")]));
    assert_eq!(left, [None, Some(2.0)]);
    assert_eq!(kills(), Some(2.0));
}

#[test]
fn without_inotify_an_exit_has_the_last_scrapes_counters() {
    let tree = Tree::small();
    fs::write(tree.add("killed").join("memory.events"), "oom_kill 1\n").unwrap();
    let exporter = Exporter::start(&[&tree.flag(), "--max-watches=0"]);
    ["app", "killed"]
        .iter()
        .for_each(|name| fs::remove_dir_all(tree.path().join(name)).unwrap());
    let scrape = exporter.scrape();
    assert_eq!(
        scrape.value("cgstat_exited_oom_kills", &[("id", "/killed")]),
        Some(1.0)
    );
    assert_eq!(
        scrape.value("cgstat_exited_cpu_usage_seconds", &[]),
        Some(1.0)
    );
}

#[test]
fn exits_need_no_other_collector() {
    let v1 = [
        ("memory/memory.usage_in_bytes", "1"),
        ("memory/job/memory.oom_control", "oom_kill 2\n"),
        ("memory/job/memory.max_usage_in_bytes", "7"),
        ("cpuacct/cpuacct.usage", "1"),
        ("cpuacct/job/cpuacct.usage", "3000000000"),
    ];
    let v2 = [
        ("cgroup.controllers", "memory\n"),
        ("job/memory.events", "oom_kill 2\n"),
        ("job/memory.peak", "7"),
        ("job/cpu.stat", "usage_usec 3000000\n"),
    ];
    for files in [&v1[..], &v2] {
        let root = tempfile::tempdir().unwrap();
        for (path, contents) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        }
        let exporter = Exporter::start(&[
            &format!("--path.cgroupfs={}", root.path().display()),
            "--collector.disable-defaults",
            "--collector.exits",
            "--max-watches=0",
        ]);
        for job in ["job", "memory/job", "cpuacct/job"] {
            let _ = fs::remove_dir_all(root.path().join(job));
        }
        let scrape = exporter.scrape();
        let last = ["oom_kills", "memory_peak_bytes", "cpu_usage_seconds"]
            .map(|name| scrape.value(&format!("cgstat_exited_{name}"), &[("id", "/job")]));
        assert_eq!(last, [2.0, 7.0, 3.0].map(Some), "{files:?}");
    }
}
