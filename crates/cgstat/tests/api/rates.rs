//! Rates between two samples, on a clock that the test moves.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use cgstat::{Cgroup, Device, ErrorKind, Hierarchy, Throttling};

use crate::support::Tree;

/// Its clock moves two seconds at each sample.
fn ticking(tree: &Tree, path: &str) -> Cgroup {
    let (start, ticks) = (Instant::now(), AtomicU64::new(0));
    let clock = move || start + Duration::from_secs(ticks.fetch_add(2, Ordering::Relaxed));
    let hierarchy = Hierarchy::open(tree.at("")).unwrap().with_clock(clock);
    hierarchy.with_current(path).current().unwrap()
}

#[test]
fn cpu_io_and_pressure() {
    let tree = Tree::new(&[
        ("cpu.stat", "usage_usec 0\n"),
        ("io.stat", ""),
        ("cpu.pressure", "some total=0\nfull total=7\n"),
    ]);
    let cgroup = ticking(&tree, "/");
    let cpu = cgroup.cpu().unwrap();
    tree.write("cpu.stat", "usage_usec 3000000\n");
    assert_eq!(cgroup.cpu().unwrap().since(&cpu).cpus(), Some(1.5));

    let pressure = cgroup.pressure().unwrap();
    tree.write("cpu.pressure", "some total=500000\nfull total=6\n");
    let rate = cgroup.pressure().unwrap().since(&pressure);
    assert_eq!(
        (rate.cpu().unwrap().some(), rate.cpu().unwrap().full()),
        (Some(0.25), None)
    );
    assert_eq!((rate.elapsed(), rate.io()), (Duration::from_secs(2), None));

    let mut before = cgroup.io().unwrap();
    let mut rate_after = |contents| {
        tree.write("io.stat", contents);
        let now = cgroup.io().unwrap();
        let rate = now.since(&std::mem::replace(&mut before, now.clone()));
        (rate.read_bytes(), rate.writes())
    };
    assert_eq!(rate_after(""), (None, None));
    assert_eq!(
        rate_after("8:0 rbytes=100 wios=4\n"),
        (Some(50.0), Some(2.0))
    );
    assert_eq!(rate_after("8:0 rbytes=90 wios=4\n"), (None, Some(0.0)));
    assert_eq!(
        rate_after("8:0 rbytes=90 wios=4\n8:16 rbytes=x\n"),
        (None, None)
    );
    assert_eq!(
        rate_after("8:0 rbytes=90 wios=4\n8:16 rbytes=900\n"),
        (None, None)
    );
    let one = cgroup.io_on(Device::new(8, 0)).unwrap();
    assert_eq!(cgroup.io().unwrap().since(&one).read_bytes(), None);
}

#[test]
fn samples_with_the_same_figures_are_equal() {
    let tree = Tree::new(&[
        ("io.stat", "8:0 rios=1\n"),
        ("io.pressure", "some total=1\n"),
    ]);
    let cgroup = ticking(&tree, "/");
    assert_eq!(
        (cgroup.io(), cgroup.pressure()),
        (cgroup.io(), cgroup.pressure())
    );
}

fn stat(usage: u64, periods: u64, throttled: u64) -> String {
    format!(
        "usage_usec {usage}\nnr_periods {periods}\nnr_throttled {throttled}\nthrottled_usec 0\n"
    )
}

/// Writes `files`, and gives the share and the bound since the last call.
fn step(
    tree: &Tree,
    cgroup: &Cgroup,
    before: &mut Throttling,
    files: &[(&str, &str)],
) -> (Option<f64>, Option<String>) {
    files
        .iter()
        .for_each(|(path, contents)| tree.write(path, contents));
    let now = cgroup.throttling().unwrap();
    let rate = now.since(before);
    *before = now;
    (rate.share(), rate.bound().map(ToString::to_string))
}

#[test]
fn a_parents_quota_throttles_a_child_that_runs() {
    let (pod, app) = ("pod/cpu.stat", "pod/app/cpu.stat");
    let tree = Tree::new(&[
        ("cgroup.controllers", ""),
        (pod, &stat(0, 0, 0)),
        (app, &stat(0, 0, 0)),
    ]);
    let cgroup = ticking(&tree, "/pod/app");
    let mut before = cgroup.throttling().unwrap();
    assert_eq!((before.levels().count(), before.throttled()), (0, None));
    let mut step = |files: &[(&str, &str)]| step(&tree, &cgroup, &mut before, files);
    let by = |share, bound: &str| (Some(share), Some(format!("cpu.max of {bound}")));

    assert_eq!(
        step(&[(pod, &stat(5, 20, 15)), (app, &stat(5, 0, 0))]),
        by(0.75, "/pod")
    );
    assert_eq!(step(&[(pod, &stat(9, 40, 35))]), (Some(0.0), None));
    assert_eq!(
        step(&[(pod, &stat(9, 60, 40)), (app, &stat(6, 20, 10))]),
        by(0.5, "/pod/app")
    );
    assert_eq!(step(&[(pod, &stat(9, 1, 1))]), (None, None));

    // From Linux 6.6 the kernel tells whether the child was held back.
    let local = "pod/app/cpu.stat.local";
    step(&[(local, "throttled_usec 0\n")]);
    assert_eq!(
        step(&[(pod, &stat(9, 2, 2)), (app, &stat(7, 20, 10))]),
        (Some(0.0), None)
    );
    assert_eq!(
        step(&[(pod, &stat(9, 3, 3)), (local, "throttled_usec 9\n")]),
        by(1.0, "/pod")
    );
}

#[test]
fn a_level_without_counters_is_not_taken_for_unthrottled() {
    let app = "pod/app/cpu.stat";
    let tree = Tree::new(&[
        ("cgroup.controllers", ""),
        ("pod/cpu.max", "20000 100000\n"),
        (app, &stat(0, 0, 0)),
    ]);
    let cgroup = ticking(&tree, "/pod/app");
    let mut before = cgroup.throttling().unwrap();
    let mut step = |stat: String| step(&tree, &cgroup, &mut before, &[(app, &stat)]).0;
    assert_eq!(step(stat(5, 0, 0)), None);
    assert_eq!(step(stat(9, 20, 10)), Some(0.5));
    // With nothing to run, it was not held back.
    assert_eq!(step(stat(9, 20, 10)), Some(0.0));
}

#[test]
fn a_hidden_ancestor_shows_in_the_local_time() {
    let tree = Tree::new(&[
        ("cgroup.events", "populated 1\n"),
        ("cpu.stat", &stat(0, 0, 0)),
        ("cpu.stat.local", "throttled_usec 0\n"),
    ]);
    let cgroup = ticking(&tree, "/");
    let mut before = cgroup.throttling().unwrap();
    assert_eq!(
        step(
            &tree,
            &cgroup,
            &mut before,
            &[("cpu.stat.local", "throttled_usec 1600000\n")]
        ),
        (Some(0.8), Some("cpu.max of a hidden ancestor".into()))
    );
}

#[test]
fn the_quota_that_held_it_back_the_most_is_the_bound() {
    let stat = |periods, throttled, time| {
        format!("nr_periods {periods}\nnr_throttled {throttled}\nthrottled_usec {time}\n")
    };
    let tree = Tree::new(&[
        ("cgroup.events", "populated 1\n"),
        ("cpu.stat", &stat(0, 0, 0)),
        ("app/cpu.stat.local", "throttled_usec 0\n"),
    ]);
    let cgroup = ticking(&tree, "/app");
    let mut before = cgroup.throttling().unwrap();
    let mut step = |stat: String, local: u64| {
        let local = format!("throttled_usec {local}\n");
        step(
            &tree,
            &cgroup,
            &mut before,
            &[("cpu.stat", &stat), ("app/cpu.stat.local", &local)],
        )
    };
    let by = |share, bound: &str| (Some(share), Some(format!("cpu.max of {bound}")));
    // The visible quota explains little of the time.
    assert_eq!(
        step(stat(20, 1, 100_000), 1_600_000),
        by(0.75, "a hidden ancestor")
    );
    // It ran out in every period, but we waited for only a sixteenth of that time.
    assert_eq!(step(stat(40, 21, 1_700_000), 1_700_000), by(0.0625, "/"));
}

#[test]
fn v1_throttling_is_in_nanoseconds() {
    let tree = Tree::new(&[
        (
            "cpu/pod/cpu.stat",
            "nr_periods 4\nnr_throttled 3\nthrottled_time 2000\n",
        ),
        ("cpu/pod/app/cpu.stat.local", "throttled_time 1000\n"),
        ("cpu/cpu.shares", "1024\n"),
    ]);
    let sample = tree.cgroup("/pod/app").throttling().unwrap();
    let levels = sample.levels().map(|it| {
        (
            it.levels_up(),
            it.periods(),
            it.throttled_periods(),
            it.throttled(),
        )
    });
    assert_eq!(
        Vec::from_iter(levels),
        [(1, 4, 3, Some(Duration::from_micros(2)))]
    );
    assert_eq!(sample.throttled(), Some(Duration::from_micros(1)));
}

#[test]
fn a_level_that_cannot_be_read_or_kept_is_an_error() {
    let tree = Tree::new(&[("cgroup.controllers", "")]);
    for depth in 1..=17 {
        tree.write(format!("{}cpu.stat", "a/".repeat(depth)), stat(0, 1, 0));
    }
    let at = |depth| tree.cgroup(&"a/".repeat(depth)).throttling();
    assert_eq!(at(16).unwrap().levels().count(), 16);
    assert_eq!(at(17).unwrap_err().kind(), ErrorKind::Overflow);
    tree.write("a/cpu.stat", "nr_periods 1\nnr_throttled x\n");
    assert!(
        at(2)
            .unwrap_err()
            .to_string()
            .starts_with("/a/cpu.stat:2: ")
    );
}
