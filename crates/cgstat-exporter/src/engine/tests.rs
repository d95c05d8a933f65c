//! Properties of whole collections that can be seen only from inside the process.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::Scraper;
use crate::engine::Config;
use crate::expose::{Gzip, TextChunks};
use crate::metrics::{Collector, Family};
use crate::telemetry::Telemetry;

const V1_MOUNTS: [(&str, &str); 4] = [
    ("memory", "memory.usage_in_bytes"),
    ("cpu", "cpu.shares"),
    ("cpuacct", "cpuacct.usage"),
    ("pids", "pids.current"),
];

/// In memory where possible, since these trees are large.
fn scratch() -> TempDir {
    TempDir::new_in("/dev/shm")
        .or_else(|_| TempDir::new())
        .unwrap()
}

fn write(path: &Path, contents: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

fn scraper(tree: &Path, adjust: impl FnOnce(&mut Config)) -> Scraper {
    let mut config = Config {
        cgroupfs: Some(tree.into()),
        rootfs: Some(tree.into()),
        ..Config::default()
    };
    adjust(&mut config);
    Scraper::new(config, 100, Arc::new(Telemetry::new().unwrap())).unwrap()
}

#[test]
fn allocations_of_a_scrape_do_not_grow_with_the_tree() {
    let sample = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../tests/fixtures/v2-linux-6.12/root/sys/fs/cgroup/demo/io");
    let allocations = |cgroups: usize, max_watches| {
        let tree = scratch();
        write(
            &tree.path().join("cgroup.controllers"),
            "cpu io memory pids\n",
        );
        for index in 0..cgroups {
            let cgroup = tree
                .path()
                .join(format!("system.slice/docker-{index:064x}.scope"));
            fs::create_dir_all(&cgroup).unwrap();
            for file in fs::read_dir(&sample).unwrap().map(Result::unwrap) {
                std::os::unix::fs::symlink(file.path(), cgroup.join(file.file_name())).unwrap();
            }
        }
        let (mut scraper, mut gzip) = (
            scraper(tree.path(), |config| config.max_watches = max_watches),
            Gzip::default(),
        );
        let mut scrape = || {
            allocation_counter::measure(|| {
                let snapshot = scraper.collect().unwrap();
                assert_eq!(snapshot.column(Family::FsWriteBytes).len(), cgroups);
                gzip.encode(&snapshot);
                TextChunks::new(snapshot).for_each(drop);
            })
        };
        // The first scrapes size the buffers, and formatting the exporter's own numbers varies a little.
        (0..6).map(|_| scrape().count_total).min().unwrap()
    };
    for max_watches in [None, Some(0)] {
        let (few, many) = (allocations(10, max_watches), allocations(400, max_watches));
        assert!(
            many <= few + 10,
            "{few} allocations for 10 cgroups, {many} for 400"
        );
    }
}

#[test]
fn the_tree_and_its_filters_take_under_400_bytes_a_cgroup() {
    const CGROUPS: usize = 27_000;
    let tree = scratch();
    let paths: Vec<_> = (0..CGROUPS)
        .map(|index| format!("/{}/{}/{}", index / 900, index / 30 % 30, index % 30))
        .collect();
    for (mount, file) in V1_MOUNTS {
        write(&tree.path().join(mount).join(file), "1\n");
    }
    for path in &paths {
        fs::create_dir_all(format!("{}/memory{path}", tree.path().display())).unwrap();
    }

    let mut kept = None;
    let memory = allocation_counter::measure(|| {
        let mut scraper = scraper(tree.path(), |config| {
            config.selection.include = paths.clone();
            // These cgroups have no files, so that leaves them no samples.
            config.collectors.set(Collector::Spec, false);
            config.max_watches = Some(0);
        });
        assert_eq!(scraper.collect().unwrap().summary.cgroups, CGROUPS);
        kept = Some(scraper);
    });
    // Even with the names, which are short here.
    assert!(
        memory.bytes_current as usize <= 400 * CGROUPS,
        "{} bytes a cgroup",
        memory.bytes_current as usize / CGROUPS
    );
}

#[derive(Clone, Debug)]
enum Step {
    Create(String),
    Remove(String),
    Rename(String, &'static str),
    Write(String, &'static str, u8),
    Scrape,
}

fn step() -> impl Strategy<Value = Step> {
    let name = || prop::sample::select(&["a", "b", "a-b"][..]);
    let path = || {
        let mount = prop::sample::select(&["memory", "cpu"][..]);
        (mount, prop::collection::vec(name(), 1..4))
            .prop_map(|(mount, names)| format!("{mount}/{}", names.join("/")))
    };
    // A usage file, which is held, and a limit, which is remembered.
    let write = |(path, is_limit, value): (String, bool, u8)| {
        let file = match (path.starts_with("cpu"), is_limit) {
            (true, _) => "cpu.shares",
            (false, true) => "memory.limit_in_bytes",
            (false, false) => "memory.usage_in_bytes",
        };
        Step::Write(path, file, value)
    };
    prop_oneof![
        path().prop_map(Step::Create),
        path().prop_map(Step::Remove),
        (path(), name()).prop_map(|(path, name)| Step::Rename(path, name)),
        (path(), any::<bool>(), any::<u8>()).prop_map(write),
        Just(Step::Scrape),
    ]
}

/// The text, without what depends on when and how often it was scraped.
fn timeless_text(scraper: &mut Scraper) -> String {
    let text = String::from_utf8(
        TextChunks::new(scraper.collect().unwrap())
            .flatten()
            .collect(),
    )
    .unwrap();
    let lines = text
        .lines()
        .filter(|line| line.contains("{id=") && !line.contains("_time_seconds"));
    lines
        .map(|line| {
            if line.contains("last_seen") {
                line.split(' ').next().unwrap()
            } else {
                line
            }
        })
        .collect::<Vec<_>>()
        .join("\n")
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_old_scraper_sees_what_a_new_one_does(steps in prop::collection::vec(step(), 1..60), max_watches in prop::sample::select(&[0, 5, 1000][..])) {
        let tree = scratch();
        for (mount, file) in V1_MOUNTS {
            write(&tree.path().join(mount).join(file), "1\n");
        }
        let mut old = scraper(tree.path(), |config| config.max_watches = Some(max_watches));
        for step in steps.into_iter().chain([Step::Scrape]) {
            let at = |path: &str| tree.path().join(path);
            match step {
                Step::Create(path) => fs::create_dir_all(at(&path)).unwrap(),
                // These two may find nothing to act on.
                Step::Remove(path) => drop(fs::remove_dir_all(at(&path))),
                Step::Rename(path, name) => drop(fs::rename(at(&path), at(&path).with_file_name(name))),
                Step::Write(path, file, value) => write(&at(&path).join(file), &value.to_string()),
                Step::Scrape => {
                    let mut new = scraper(tree.path(), |config| config.max_watches = Some(0));
                    prop_assert_eq!(timeless_text(&mut old), timeless_text(&mut new));
                }
            }
        }
    }
}
