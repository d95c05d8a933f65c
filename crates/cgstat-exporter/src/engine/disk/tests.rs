//! Walks against `du`, and the scheduling against made-up tasks and a made-up clock.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rustix::fs::{Mode, OFlags, mkdirat, open, openat};
use tempfile::TempDir;

use super::budget::{Budget, CpuPercent};
use super::queue::{Lane, Queue, Queued};
use super::walk::Walk;
use super::workers::{MAX_HUNG, MAX_HUNG_IN_PLACE, Next, PATIENCE, Task, Workers};
use crate::engine::{Config, Scraper};
use crate::metrics::Family;
use crate::runtimes::disk::Folder;
use crate::telemetry::Telemetry;

/// The bytes and the inodes.
fn du(path: &Path) -> (u64, u64) {
    let [bytes, inodes] = ["-B1", "--inodes"].map(|unit| {
        let output = Command::new("du").args(["-sx", unit]).arg(path).output();
        let text = String::from_utf8(output.unwrap().stdout).unwrap();
        text.split('\t').next().unwrap().parse().unwrap()
    });
    (bytes, inodes)
}

/// Calls `between` after each slice but the last.
fn walk(path: &Path, slice: usize, mut between: impl FnMut(&Walk)) -> (u64, u64) {
    let (folder, mut walk) = (Folder::tree(path, &[b"."]), Walk::default());
    loop {
        match walk.advance(&folder, &mut { slice }).unwrap() {
            Some(totals) => return (totals.bytes, totals.inodes),
            None => between(&walk),
        }
    }
}

fn until(what: &str, mut is_true: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_true() {
        assert!(started.elapsed().as_secs() < 60, "never: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_tree_in_any_slices_is_as_large_as_du_says(
        entries in prop::collection::vec((0..5_u8, any::<prop::sample::Index>(), 0..250_usize), 0..300),
        slice in 1..100_usize,
    ) {
        let top = TempDir::new().unwrap();
        let (mut dirs, mut files) = (vec![top.path().to_owned()], Vec::new());
        for (number, (kind, choice, size)) in entries.into_iter().enumerate() {
            // Half of them go into the top, whose names then take several listings.
            let parent = if number % 2 == 0 { &dirs[0] } else { choice.get(&dirs) };
            let path = parent.join(format!("{number:0size$}"));
            match kind {
                0 | 1 => dirs.push(fs::create_dir(&path).map(|()| path).unwrap()),
                2 => symlink(choice.get(&dirs), path).unwrap(),
                3 if !files.is_empty() => fs::hard_link(choice.get(&files), path).unwrap(),
                _ => files.push(fs::write(&path, vec![1; size * 40]).map(|()| path).unwrap()),
            }
        }
        prop_assert_eq!(walk(top.path(), slice, |_| {}), du(top.path()));
    }
}

#[test]
fn a_tree_deeper_than_any_path_is_measured() {
    const DEPTH: usize = 3000;
    let top = TempDir::new().unwrap();
    let mut dir = open(top.path(), OFlags::DIRECTORY, Mode::empty()).unwrap();
    for _ in 0..DEPTH {
        for name in ["before", "down", "later"] {
            mkdirat(&dir, name, Mode::RWXU).unwrap();
        }
        dir = openat(&dir, "down", OFlags::DIRECTORY, Mode::empty()).unwrap();
    }
    let (mut most_kept, mut slices) = (0, 0);
    let found = walk(top.path(), 100, |walk| {
        most_kept = walk.kept_bytes().max(most_kept);
        slices += 1;
    });
    let expected = du(top.path());
    // The standard library would need a descriptor for each level.
    let removal = Command::new("rm").arg("-r").arg(top.path()).status();
    assert!(removal.unwrap().success());
    assert_eq!((found, found.1), (expected, 3 * DEPTH as u64 + 1));
    assert!(most_kept < DEPTH * 50, "{most_kept}");
    assert!((2..200).contains(&slices), "{slices}");
}

#[test]
fn a_wide_folder_is_not_kept_in_memory() {
    let top = TempDir::new().unwrap();
    for number in 0..3000 {
        fs::create_dir(top.path().join(format!("{number:0100}"))).unwrap();
    }
    let mut most_kept = 0;
    let found = walk(top.path(), 50, |it| {
        most_kept = it.kept_bytes().max(most_kept)
    });
    assert_eq!(found, du(top.path()));
    assert!((1..5000).contains(&most_kept), "{most_kept}");
}

#[test]
fn a_folder_that_leaves_during_a_walk_takes_the_walk_nowhere_else() {
    for moment in 0..30 {
        let scratch = TempDir::new().unwrap();
        let [top, outside] = ["top", "outside"].map(|name| scratch.path().join(name));
        for path in ["a/b/c", "a/b/d", "a/e", "f/g"] {
            fs::create_dir_all(top.join(path)).unwrap();
        }
        fs::create_dir_all(outside.join("c")).unwrap();
        fs::write(outside.join("c/large"), vec![1; 1 << 20]).unwrap();
        let mut slices = 0..;
        let (bytes, inodes) = walk(&top, 1, |_| {
            if slices.next() == Some(moment) {
                fs::rename(top.join("a/b"), outside.join("b")).unwrap();
                symlink(&outside, top.join("a/b")).unwrap();
            }
        });
        assert!(
            bytes < 1 << 20 && (5..=9).contains(&inodes),
            "{moment}: {bytes} {inodes}"
        );
    }
}

/// A tree that takes so many slices.
struct Tree {
    slices: u32,
    done: u32,
    kept_bytes: usize,
    finished: Vec<Duration>,
}

impl Queued for (usize, usize) {
    fn is_wanted(&self) -> bool {
        true
    }

    fn is_outdated(&self) -> bool {
        false
    }

    fn kept_bytes(&self) -> usize {
        self.1
    }
}

const SLICE: Duration = Duration::from_millis(5);

/// Runs trees that each appear at a second, under the default budget. Gives the CPU time as well.
fn simulate(trees: &[(u64, u32, usize)], seconds: u64) -> (Vec<Tree>, Duration) {
    let start = Instant::now();
    let (mut queue, mut budget) = (Queue::new(), Budget::new(CpuPercent::default(), start));
    let (mut all, mut time, mut cpu_time) = (Vec::new(), Duration::ZERO, Duration::ZERO);
    while time.as_secs() < seconds {
        while let Some(&(_, slices, kept_bytes)) =
            trees.get(all.len()).filter(|it| it.0 <= time.as_secs())
        {
            queue.add((all.len(), kept_bytes));
            all.push(Tree {
                slices,
                done: 0,
                kept_bytes,
                finished: Vec::new(),
            });
        }
        let Ok((lane, (index, _))) = queue.next(&budget, start + time) else {
            time += Duration::from_secs(1);
            continue;
        };
        let tree = &mut all[index];
        assert_eq!(lane == Lane::Long, tree.done > 0);
        (time, cpu_time) = (time + SLICE, cpu_time + SLICE);
        tree.done = (tree.done + 1) % tree.slices;
        if tree.done == 0 {
            tree.finished.push(time);
            queue.repeat((index, 0), start + time + budget.period());
        } else {
            queue.resume((index, tree.kept_bytes));
        }
        queue.charge(lane, SLICE);
        time += budget.spend(SLICE, start + time);
    }
    (all, cpu_time)
}

#[test]
fn huge_trees_keep_to_the_budget_and_starve_nothing() {
    let mut trees = vec![(0, 1000, 0); 3];
    trees.extend([(0, 1, 0), (0, 10, 0), (5000, 1, 0)]);
    let (trees, cpu_time) = simulate(&trees, 20_000);
    assert!(
        (39.0..42.0).contains(&cpu_time.as_secs_f64()),
        "{cpu_time:?}"
    );
    assert!(trees.iter().all(|tree| !tree.finished.is_empty()));
    let (small, medium, late) = (&trees[3].finished, &trees[4].finished, &trees[5].finished);
    assert!(medium[0].as_secs() < 5 && late[0].as_secs() == 5000);
    assert!(small.windows(2).all(|it| (it[1] - it[0]).as_secs() < 45));
}

#[test]
fn many_small_trees_do_not_starve_a_large_one() {
    let mut trees = vec![(0, 1, 0); 300];
    trees.push((0, 200, 0));
    let (trees, _) = simulate(&trees, 3000);
    assert!(trees.iter().all(|tree| tree.finished.len() >= 2));
}

#[test]
fn walks_that_keep_much_memory_are_finished_one_at_a_time() {
    let (trees, _) = simulate(&[(0, 100, 3 << 20), (0, 100, 2 << 20)], 20);
    let [first, second] = [0, 1].map(|index| trees[index].finished[0]);
    assert!(first < second * 2 / 3, "{first:?} {second:?}");
}

/// Hangs for as long as its gate is locked.
struct Gated {
    place: usize,
    gate: Arc<RwLock<()>>,
    begun: Arc<AtomicUsize>,
}

impl Queued for Gated {
    fn is_wanted(&self) -> bool {
        true
    }

    fn is_outdated(&self) -> bool {
        false
    }

    fn kept_bytes(&self) -> usize {
        0
    }
}

impl Task for Gated {
    type Tools = ();
    type Place = usize;

    fn place(&self) -> usize {
        self.place
    }

    fn run(&mut self, (): &mut (), _: &mut Vec<Self>) -> Next {
        self.begun.fetch_add(1, Relaxed);
        drop(self.gate.read());
        Next::After(1000)
    }
}

#[test]
fn a_hang_costs_a_thread_and_leaves_other_places_alone() {
    let (gate, [threads, stuck, free]) = (Arc::<RwLock<()>>::default(), Default::default());
    let (counter, closed): (Arc<AtomicUsize>, _) = (Arc::clone(&threads), gate.write().unwrap());
    let workers = Workers::new("10".parse().unwrap(), move || {
        counter.fetch_add(1, Relaxed);
    });
    let task = |place, gate: &Arc<_>, begun: &Arc<_>| Gated {
        place,
        gate: Arc::clone(gate),
        begun: Arc::clone(begun),
    };
    let outwait = |count| {
        until("a task hangs", || stuck.load(Relaxed) == count);
        workers.tend(Instant::now() + PATIENCE * 2).unwrap();
    };
    workers.change((0..5).map(|_| task(0, &gate, &stuck)));
    workers.change([task(1, &Arc::default(), &free)]);
    workers.tend(Instant::now()).unwrap();
    (1..=MAX_HUNG_IN_PLACE).for_each(outwait);
    until("another place is measured", || free.load(Relaxed) == 1);
    assert_eq!(stuck.load(Relaxed), MAX_HUNG_IN_PLACE);
    assert_eq!(workers.first_hung(|&place| place), Some(0));

    workers.change((2..22).map(|place| task(place, &gate, &stuck)));
    (MAX_HUNG_IN_PLACE + 1..=MAX_HUNG).for_each(outwait);
    outwait(MAX_HUNG);
    assert_eq!(threads.load(Relaxed), MAX_HUNG);

    drop(closed);
    until("everything is measured", || {
        workers.tend(Instant::now()).unwrap();
        stuck.load(Relaxed) == 25 && workers.first_hung(|_| ()).is_none()
    });
    assert_eq!(threads.load(Relaxed), MAX_HUNG + 1);
}

#[test]
fn allocations_of_a_scrape_do_not_grow_with_the_sizes() {
    let allocations = |count: usize| {
        let root = TempDir::new().unwrap();
        let write = |path: String, contents: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        };
        write("sys/fs/cgroup/cgroup.controllers".into(), "memory\n");
        for id in (0..count).map(|number| format!("{number:064x}")) {
            let volume = serde_json::json!({"/data": {"Name": format!("v{id}")}});
            let record =
                serde_json::json!({"Name": id, "Driver": "overlay2", "MountPoints": volume});
            write(format!("sys/fs/cgroup/docker/{id}/cgroup.controllers"), "");
            for (path, contents) in [
                (
                    format!("containers/{id}/config.v2.json"),
                    &record.to_string(),
                ),
                (format!("containers/{id}/{id}-json.log"), &id),
                (format!("image/overlay2/layerdb/mounts/{id}/mount-id"), &id),
                (format!("overlay2/{id}/diff/file"), &id),
                (format!("volumes/v{id}/_data/file"), &id),
            ] {
                write(format!("var/lib/docker/{path}"), contents);
            }
        }
        let config = Config {
            rootfs: Some(root.path().into()),
            max_watches: Some(0),
            ..Config::default()
        };
        let mut scraper = Scraper::new(config, 100, Arc::new(Telemetry::new().unwrap())).unwrap();
        scraper.serve();
        until("everything is measured", || {
            let snapshot = scraper.collect().unwrap();
            [
                Family::FsUsage,
                Family::LogBytes,
                Family::VolumeInfo,
                Family::VolumeUsage,
            ]
            .iter()
            .all(|&family| snapshot.column(family).len() == count)
        });
        let scrapes = (0..6).map(|_| allocation_counter::measure(|| drop(scraper.collect())));
        scrapes.map(|it| it.count_total).min().unwrap()
    };
    let (few, many) = (allocations(2), allocations(60));
    assert!(many <= few + 10, "{few} for 2 containers, {many} for 60");
}
