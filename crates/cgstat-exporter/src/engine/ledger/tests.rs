//! What depends on the clock, on the order of reports, or on a full table.

use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus::IntCounter;

use super::history::{MAX_KILLED_RUNS, RETENTION, SeenBy, Sighting};
use super::table::{Ledger, MAX_ABSENT};
use super::tally::Member;
use crate::cgroups::Gauges;
use crate::engine::peaks::{Pace, Sampler};
use crate::metrics::{Collectors, Family, Snapshot, Subject, formulas};
use crate::model::{Count, Counts, Field, Identity, Inode, Role, Unit, Usage};
use crate::telemetry::Telemetry;

const SERVICE: &str = "/a.service";
const SPIKE: u64 = 1 << 40;
const SECOND: Duration = Duration::from_secs(1);

/// A ledger with a clock of its own, which moves a little with each report.
struct Rig {
    ledger: Ledger,
    dropped: IntCounter,
    now: Instant,
}

fn kills(count: u64) -> Counts {
    let mut counts = Counts::default();
    counts[Count::OomKills] = Field::Present(count);
    counts
}

fn head(count: u64) -> [Member; 1] {
    [Member::head(kills(count))]
}

fn inner(inode: u64, count: u64) -> Member {
    Member::inner(b"", Inode(inode), kills(count))
}

/// A path that ends in `.service` is a head.
fn subject(path: &str) -> Subject {
    let (kind, name, slice) = ("service", path.as_bytes().into(), Default::default());
    let identity = Identity {
        role: Role::Unit(Unit { kind, name, slice }),
        is_head: path.ends_with(".service"),
        owner: None,
    };
    Subject::of_cgroup(path.as_bytes(), &Arc::new(identity))
}

/// Its CPU time is as many seconds as its inode says.
fn sighting<'a>(
    subject: &'a Subject,
    inode: u64,
    members: &'a [Member],
    read_at: Instant,
) -> Sighting<'a> {
    Sighting {
        subject,
        inode: Inode(inode),
        started: None,
        members,
        usage: Usage {
            cpu: Field::Present(SECOND * inode as u32),
            ..Usage::default()
        },
        allowance: Default::default(),
        read_at,
    }
}

fn values(out: &Snapshot, family: Family) -> Vec<f64> {
    out.values(family).map(|(_, value)| value).collect()
}

impl Rig {
    fn new() -> Self {
        let dropped = IntCounter::new("dropped", "-").unwrap();
        Self {
            ledger: Ledger::new(
                Collectors::default().needs(),
                cgstat::Mode::Hybrid,
                dropped.clone(),
            ),
            dropped,
            now: Instant::now(),
        }
    }

    fn wait(&mut self, time: Duration) -> Instant {
        self.now += time;
        self.now
    }

    fn end(&mut self, path: &str, inode: u64, members: &[Member]) {
        let now = self.wait(SECOND / 1000);
        self.ledger.notify(
            &sighting(&subject(path), inode, members, now),
            SeenBy::End,
            now,
        );
    }

    fn scrape(&mut self, found: &[(&str, u64, &[Member])]) -> Snapshot {
        let (now, mut out) = (
            self.wait(SECOND / 1000),
            Snapshot::new(Collectors::default()),
        );
        self.ledger.start_scrape();
        for &(path, inode, members) in found {
            let subject = subject(path);
            let (counts, _) = self
                .ledger
                .scraped(&sighting(&subject, inode, members, now), now);
            out.begin(&subject);
            formulas::put_counts(&mut out, &counts);
        }
        self.ledger.finish_scrape(now, &mut out, now);
        out
    }

    /// Samples the cgroups of a captured host.
    fn sample(&mut self) {
        let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures");
        let tree = cgstat::Hierarchy::open(format!("{fixtures}/podman-systemd/root/sys/fs/cgroup"));
        let telemetry = Arc::new(Telemetry::new().unwrap());
        let gauges = Gauges::new(&tree.unwrap(), telemetry.clone());
        let sampler = Arc::new(Sampler::new(Pace::default(), gauges, telemetry));
        sampler.start();
        self.ledger.sample_with(sampler);
    }

    /// A workload is found between scrapes, and has a spike of memory.
    fn spike(&mut self, path: &str) {
        let now = self.wait(SECOND / 1000);
        self.ledger.discovered(&subject(path), now);
        self.ledger.peaks(path.as_bytes(), Some(SPIKE));
    }

    /// The series of `container_oom_events_total`, and those of `cgstat_exited_oom_kills`.
    fn kills(&mut self, found: &[(&str, u64, &[Member])]) -> [Vec<f64>; 2] {
        let out = self.scrape(found);
        [Family::OomEvents, Family::ExitedOomKills].map(|family| values(&out, family))
    }
}

#[test]
fn a_fatal_kill_and_its_workload_stay_for_five_minutes() {
    let mut rig = Rig::new();
    assert_eq!(rig.kills(&[(SERVICE, 1, &head(0))]), [vec![0.0], vec![]]);
    rig.end(SERVICE, 1, &head(1));
    for wait in [SECOND / 10, RETENTION - SECOND] {
        rig.wait(wait);
        assert_eq!(rig.kills(&[]), [[1.0], [1.0]]);
        assert_eq!(values(&rig.scrape(&[]), Family::WorkloadInfo), [1.0]);
    }
    rig.wait(2 * SECOND);
    assert_eq!(rig.scrape(&[]).series(), 0);
    assert!(rig.ledger.subject(SERVICE.as_bytes()).is_none());
    assert_eq!(rig.kills(&[(SERVICE, 2, &head(0))]), [vec![0.0], vec![]]);
}

#[test]
fn a_cgroup_that_is_removed_long_after_it_emptied_has_one_exit() {
    let mut rig = Rig::new();
    rig.end(SERVICE, 1, &head(1));
    assert_eq!(rig.kills(&[(SERVICE, 1, &head(1))]), [[1.0], [1.0]]);
    rig.wait(RETENTION + SECOND);
    assert_eq!(rig.kills(&[(SERVICE, 1, &head(1))]), [vec![1.0], vec![]]);
    // Its count stays for five minutes from its removal, but it does not end again.
    for wait in [SECOND, RETENTION - SECOND] {
        rig.wait(wait);
        assert_eq!(rig.kills(&[]), [vec![1.0], vec![]]);
    }
}

#[test]
fn a_restart_carries_the_count_on_for_good_and_hides_no_kill() {
    let mut rig = Rig::new();
    rig.end(SERVICE, 1, &head(2));
    rig.wait(RETENTION / 2);
    rig.end(SERVICE, 2, &head(0));
    let running = [(SERVICE, 3, &head(1)[..])];
    assert_eq!(rig.kills(&running), [[3.0], [2.0]]);
    assert_eq!(values(&rig.scrape(&running), Family::ExitedCpu), [2.0]);
    rig.wait(RETENTION * 3 / 4);
    assert_eq!(rig.kills(&running), [[3.0], [0.0]]);
    rig.wait(RETENTION * 9);
    assert_eq!(rig.kills(&running), [vec![3.0], vec![]]);
}

#[test]
fn reports_in_any_order_count_a_kill_once() {
    let mut rig = Rig::new();
    rig.scrape(&[(SERVICE, 1, &head(1))]);
    // The scrape is a restart ahead of the watcher, which then reports both runs, one of them twice.
    rig.scrape(&[(SERVICE, 2, &head(1))]);
    rig.end(SERVICE, 1, &head(2));
    rig.end(SERVICE, 2, &head(1));
    rig.end(SERVICE, 2, &head(1));
    // It lost its race, and read nothing at all.
    rig.end(SERVICE, 0, &[Member::head(Counts::default())]);
    assert_eq!(rig.kills(&[]), [[3.0], [3.0]]);
}

#[test]
fn an_older_reading_is_no_reset_but_a_newer_one_is() {
    let mut rig = Rig::new();
    let (before, subject) = (rig.now, subject(SERVICE));
    rig.end(SERVICE, 1, &head(2));
    let (older, _) = rig
        .ledger
        .scraped(&sighting(&subject, 1, &head(1), before), rig.now);
    assert_eq!(older[Count::OomKills], Field::Present(2));
    for (kernels, shown) in [(2, 2.0), (0, 2.0), (1, 3.0)] {
        assert_eq!(rig.kills(&[(SERVICE, 1, &head(kernels))])[0], [shown]);
    }
}

#[test]
fn inner_cgroups_count_once_whenever_they_are_reported_or_missed() {
    let mut rig = Rig::new();
    let both = [head(0)[0], inner(2, 1)];
    // The scrapes are further apart than the watcher is ever late.
    for found in [&both[..], &both[..1], &both[..], &both[..1]] {
        rig.wait(RETENTION);
        assert_eq!(rig.kills(&[(SERVICE, 1, found)])[0], [1.0]);
    }
    rig.end(SERVICE, 1, &head(0));
    rig.end(SERVICE, 1, &[inner(3, 2)]);
    assert_eq!(rig.kills(&[]), [[3.0], [3.0]]);
}

#[test]
fn a_record_that_is_made_during_a_scrape_waits_for_the_next() {
    let (mut rig, mut out) = (Rig::new(), Snapshot::new(Collectors::default()));
    let began = rig.now;
    rig.ledger.start_scrape();
    rig.end("/plain", 1, &head(1));
    rig.ledger.finish_scrape(began, &mut out, rig.now);
    assert_eq!(out.series(), 0);
    assert_eq!(rig.kills(&[]), [[1.0], [1.0]]);
}

#[test]
fn a_rename_is_no_exit() {
    let mut rig = Rig::new();
    rig.scrape(&[(SERVICE, 1, &head(1))]);
    assert_eq!(
        rig.kills(&[("/b.service", 1, &head(1))]),
        [vec![1.0], vec![]]
    );
}

#[test]
fn a_crash_loop_keeps_every_kill() {
    let (mut rig, restarts) = (Rig::new(), MAX_KILLED_RUNS as u64 * 3);
    (1..=restarts).for_each(|inode| rig.end(SERVICE, inode, &head(1)));
    let grown = allocation_counter::measure(|| {
        (restarts + 1..=2 * restarts).for_each(|inode| rig.end(SERVICE, inode, &head(1)));
    });
    assert_eq!(grown.bytes_current, 0);
    assert_eq!(rig.kills(&[]), [[2.0 * restarts as f64]; 2]);
}

#[test]
fn a_full_table_drops_clean_exits_first_and_counts_them() {
    let mut rig = Rig::new();
    rig.end("/killed.service", 1, &head(1));
    for index in 0..MAX_ABSENT + 9 {
        rig.end(&format!("/{index}.service"), 2, &head(0));
    }
    let [counts, exits] = rig.kills(&[]);
    assert_eq!(counts, [1.0]);
    assert!((MAX_ABSENT / 8 * 7..=MAX_ABSENT).contains(&exits.len()));
    assert_eq!(exits.len() + rig.dropped.get() as usize, MAX_ABSENT + 10);
}

#[test]
fn workloads_that_have_only_peaks_push_no_exit_out() {
    let mut rig = Rig::new();
    rig.sample();
    rig.end(SERVICE, 1, &head(0));
    for index in 0..2 * MAX_ABSENT {
        rig.spike(&format!("/{index}.service"));
    }
    assert_eq!(rig.kills(&[])[1], [0.0]);
    assert_eq!(rig.dropped.get(), 0);
}

#[test]
fn peaks_wait_for_a_first_scrape_that_comes_long_after_the_start() {
    const RUNNING: &str = "/system.slice/dbus.service";
    let mut rig = Rig::new();
    rig.sample();
    rig.now -= 2 * RETENTION;
    rig.spike(RUNNING);
    // The tree does not have this one, so it has ended by the first sample.
    rig.spike(SERVICE);
    rig.now = Instant::now();
    rig.scrape(&[(RUNNING, 1, &head(0))]);
    for path in [RUNNING, SERVICE] {
        let peaks = rig.ledger.peaks(path.as_bytes(), None);
        assert_eq!(peaks.unreclaimable, Some(SPIKE), "{path}");
    }
}

#[test]
fn a_holder_is_a_head_again_later_and_without_the_kills_of_what_it_held() {
    let (mut rig, held) = (Rig::new(), "/a.service/b.service");
    let mut counts = kills(0);
    counts[Count::SubtreeOomKills] = Field::Present(1);
    let holder = [(SERVICE, 1, &[Member::head(counts)][..])];
    rig.ledger.mark_holder(SERVICE.as_bytes(), rig.now);
    rig.end(held, 2, &head(1));
    assert_eq!(rig.kills(&holder), [vec![0.0, 1.0], vec![1.0]]);
    assert!(rig.ledger.holds_workloads(SERVICE.as_bytes()));
    rig.wait(RETENTION + SECOND);
    rig.scrape(&holder);
    assert!(!rig.ledger.holds_workloads(SERVICE.as_bytes()));
    assert_eq!(rig.kills(&holder), [vec![0.0], vec![]]);
}

#[test]
fn runs_without_a_memory_directory_are_told_apart() {
    let (mut rig, subject) = (Rig::new(), subject(SERVICE));
    for seconds in [9, 1] {
        for seen_by in [SeenBy::Start, SeenBy::End] {
            let (now, members) = (rig.wait(SECOND), [Member::head(Counts::default())]);
            let inode = Inode::default();
            let sighting = Sighting {
                inode,
                ..sighting(&subject, seconds, &members, now)
            };
            rig.ledger.notify(&sighting, seen_by, now);
        }
        assert_eq!(
            values(&rig.scrape(&[]), Family::ExitedCpu),
            [seconds as f64]
        );
    }
}
