//! Peaks against a plain model, and what sampling must never do.

use std::cell::Cell;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cgstat::Hierarchy;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::meter::{Baseline, CHARGE_BATCH_BYTES, Glance, Meter};
use super::rounds::{Entries, Entry, Rounds};
use super::window::STEPS;
use super::{Pace, Track};
use crate::cgroups::{FILES_A_WORKLOAD, Gauges};
use crate::telemetry::Telemetry;

const MIB: u64 = 1 << 20;

/// A cgroup, and a meter that samples it at the default pace.
#[derive(Default)]
struct Bench {
    meter: Meter,
    baseline: Baseline,
    now: Duration,
    cpu_time: Duration,
    stat_reads: Cell<usize>,
}

impl Bench {
    /// Lets a second pass, at the end of which the cgroup has so much heap and cache.
    fn second(&mut self, cpu_milliseconds: u64, heap: u64, cache: u64) {
        self.now += Duration::from_secs(1);
        self.cpu_time += Duration::from_millis(cpu_milliseconds);
        self.sample(Duration::ZERO, heap, cache);
    }

    /// The sampler is kept waiting for `pause` before it gets to read the CPU time.
    fn sample(&mut self, pause: Duration, heap: u64, cache: u64) {
        let glance = Glance {
            cpu_time: Some(self.cpu_time),
            before: self.now - pause,
            after: self.now,
            memory_usage: Some(heap + cache),
        };
        (self.meter).sample(Pace::default(), &mut self.baseline, glance, || {
            self.stat_reads.update(|reads| reads + 1);
            Some(heap)
        });
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// Few sizes, so that heap and cache often add up to the same usage.
    #[test]
    fn a_peak_is_the_highest_value_of_the_window(
        phases in vec((0..4_u64, 0..8_u64, 0..8_u64, prop_oneof![1..3_usize, 1..90_usize]), 1..30),
    ) {
        let (mut bench, mut heaps, mut rates) = (Bench::default(), Vec::new(), Vec::new());
        bench.second(0, 0, 0);
        for (load, heap, cache, seconds) in phases {
            let (heap, cache) = (heap * MIB / 5, cache * MIB / 5);
            for second in 0..seconds {
                let milliseconds = load * 500 + u64::from(second == 0);
                bench.second(milliseconds, heap, cache);
                heaps.push(heap);
                rates.push(milliseconds * 1000);
                let highest = |of: &[u64], last| of.iter().rev().take(last).max().copied();
                let (longest, peaks) = (60 + 60 / STEPS as usize, bench.meter.peaks());
                let with_batch = peaks.unreclaimable.map(|it| it + CHARGE_BATCH_BYTES);
                prop_assert!(with_batch >= highest(&heaps, 61));
                prop_assert!(peaks.unreclaimable <= highest(&heaps, longest));
                prop_assert!(peaks.microcores >= highest(&rates, 61));
                prop_assert!(peaks.microcores <= highest(&rates, longest));
            }
        }
    }
}

#[test]
fn a_spike_is_caught_while_the_usage_stands_still_at_the_limit() {
    let mut bench = Bench::default();
    for heap in [34, 34, 89, 34] {
        bench.second(1, heap * MIB, (100 - heap) * MIB);
    }
    assert_eq!(bench.meter.peaks().unreclaimable, Some(89 * MIB));
}

#[test]
fn the_costly_file_is_read_only_when_a_new_peak_is_possible() {
    let reads_in_a_minute = |cpu_milliseconds, cache| {
        let mut bench = Bench::default();
        (0..59).for_each(|_| bench.second(cpu_milliseconds, 30 * MIB, cache));
        assert_eq!(bench.meter.peaks().unreclaimable, Some(30 * MIB));
        bench.stat_reads.get()
    };
    assert_eq!(reads_in_a_minute(0, 70 * MIB), 1);
    assert_eq!(reads_in_a_minute(900, 4096), STEPS as usize);
    assert_eq!(reads_in_a_minute(1, 70 * MIB), 59);
}

#[test]
fn a_pause_of_the_sampler_or_a_short_burst_makes_no_peak_of_cpu() {
    let mut bench = Bench::default();
    // One core is busy throughout.
    for (milliseconds, pause) in [(1000, 0), (1000, 0), (1400, 400), (600, 0), (1000, 0)] {
        bench.now += Duration::from_millis(milliseconds);
        bench.cpu_time = bench.now;
        bench.sample(Duration::from_millis(pause), 0, 0);
    }
    bench.now += Duration::from_millis(1);
    bench.cpu_time += Duration::from_millis(8);
    bench.sample(Duration::ZERO, 0, 0);
    assert_eq!(bench.meter.peaks().microcores, Some(1_000_000));
}

#[test]
fn a_workload_that_is_busy_for_all_of_its_one_and_a_half_intervals_has_its_full_peak() {
    for next_round in (1..=1000).step_by(37) {
        let mut bench = Bench::default();
        for milliseconds in [0, next_round, next_round + 1000] {
            if milliseconds <= 1500 {
                bench.now = Duration::from_millis(milliseconds);
                bench.cpu_time = bench.now;
                bench.sample(Duration::ZERO, 0, 0);
            }
        }
        assert_eq!(
            bench.meter.peaks().microcores,
            Some(1_000_000),
            "{next_round}"
        );
    }
}

#[test]
fn a_counter_that_was_reset_makes_no_peak_and_is_followed_again() {
    let mut bench = Bench::default();
    bench.second(90_000, 0, 0);
    bench.cpu_time = Duration::ZERO;
    bench.second(100, 0, 0);
    assert_eq!(bench.meter.peaks().microcores, None);
    bench.second(250, 0, 0);
    assert_eq!(bench.meter.peaks().microcores, Some(250_000));
}

#[test]
fn a_pace_that_could_not_work_is_refused() {
    let pace = |interval, window| {
        let [interval, window] = [interval, window].map(Duration::from_millis);
        Pace::new(interval, window).map(drop)
    };
    assert_eq!([pace(100, 100), pace(60_000, 3_600_000)], [Ok(()); 2]);
    for refused in [pace(0, 1000), pace(99, 1000), pace(60_001, 90_000)] {
        assert!(refused.unwrap_err().starts_with("--peaks.interval"));
    }
    for refused in [pace(1000, 999), pace(1000, 3_600_001)] {
        assert!(refused.unwrap_err().starts_with("--peaks.window"));
    }
}

/// Copies the files of a real cgroup, in each hierarchy of a capture, to `/a` in a new tree.
fn tree_like(capture: &str, mounts: &[&str]) -> TempDir {
    let (tree, project) = (TempDir::new().unwrap(), env!("CARGO_MANIFEST_DIR"));
    let captured = format!("{project}/../../tests/fixtures/{capture}/root/sys/fs/cgroup");
    for mount in mounts {
        for (from, to) in [("", ""), ("demo/cache", "a")] {
            let to = tree.path().join(mount).join(to);
            fs::create_dir_all(&to).unwrap();
            for entry in fs::read_dir(Path::new(&captured).join(mount).join(from)).unwrap() {
                let path = entry.unwrap().path();
                if path.is_file() {
                    fs::copy(&path, to.join(path.file_name().unwrap())).unwrap();
                }
            }
        }
    }
    tree
}

#[test]
fn sampling_allocates_nothing_from_the_first_sample_to_the_end() {
    for (capture, mounts, usage) in [
        ("v2-linux-6.12", &[""][..], "a/memory.current"),
        (
            "hybrid-linux-6.1",
            &["memory", "cpu,cpuacct"],
            "memory/a/memory.usage_in_bytes",
        ),
    ] {
        for file_limit in [0, 1, 100] {
            let tree = tree_like(capture, mounts);
            let hierarchy = Hierarchy::open(tree.path()).unwrap();
            let gauges = Gauges::new(&hierarchy, Arc::new(Telemetry::new().unwrap()));
            let track = Arc::new(Track::default());
            assert!(track.renew());
            let files = gauges.files_at(b"/a");
            let entries =
                Entries::from([Entry::new(Arc::downgrade(&track), files, Duration::ZERO)]);
            let mut rounds = Rounds::new(Pace::default(), Instant::now(), gauges);
            rounds.limit_held_files(file_limit);

            let mut allocations = allocation_counter::measure(|| _ = rounds.admit(entries));
            let first = track.peaks().unreclaimable.unwrap();
            assert!(first < 2 * MIB, "{capture} has 16 MiB of cache: {first}");
            let before = fs::read_to_string(tree.path().join(usage)).unwrap();
            let grown = before.trim().parse::<u64>().unwrap() + 5 * MIB;
            fs::write(tree.path().join(usage), format!("{grown}\n")).unwrap();
            allocations += allocation_counter::measure(|| _ = rounds.sample_all());
            assert_eq!(rounds.held_files(), file_limit.min(FILES_A_WORKLOAD));

            for mount in mounts {
                fs::remove_dir_all(tree.path().join(mount).join("a")).unwrap();
            }
            allocations += allocation_counter::measure(|| _ = rounds.sample_all());
            assert_eq!(track.peaks().unreclaimable, Some(first + 5 * MIB));
            assert_eq!((track.is_idle(), rounds.held_files()), (true, 0));
            assert_eq!(allocations.count_total, 0, "{capture}, {file_limit}");
        }
    }
}
