//! Runs the rounds on a thread of their own, and says when they fall behind.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::pace::Pace;
use super::rounds::{Entries, Entry, Rounds};
use super::track::Track;
use crate::cgroups::{FILES_A_WORKLOAD, Gauges};
use crate::lock::lock;
use crate::telemetry::{Degradation, Telemetry};

/// Files are set aside for this many workloads that start before the next scrape.
const NEW_WORKLOADS: usize = 16;
/// How often, and for how long each time, a scrape that is out of descriptors waits for ours.
const RELEASE_WAITS: (usize, Duration) = (20, Duration::from_millis(5));
/// One long pause between scrapes may be a restart of Prometheus. So many in a row are its setting.
const SPARSE_SCRAPES: usize = 3;

pub struct Sampler {
    pace: Pace,
    /// All times are since this.
    epoch: Instant,
    gauges: Gauges,
    arrivals: Mutex<Entries>,
    thread: OnceLock<Thread>,
    file_limit: AtomicUsize,
    held_files: AtomicUsize,
    round_began: Time,
    /// The last gap between two samples that was too long, and until when it shows in the peaks.
    late_gap: Time,
    late_until: Time,
    last_scrape: Time,
    sparse_scrapes: AtomicUsize,
    telemetry: Arc<Telemetry>,
}

impl Sampler {
    pub fn new(pace: Pace, gauges: Gauges, telemetry: Arc<Telemetry>) -> Self {
        Self {
            pace,
            epoch: Instant::now(),
            gauges,
            arrivals: Mutex::default(),
            thread: OnceLock::new(),
            file_limit: AtomicUsize::new(0),
            held_files: AtomicUsize::new(0),
            round_began: Time::default(),
            late_gap: Time::default(),
            late_until: Time::default(),
            last_scrape: Time::default(),
            sparse_scrapes: AtomicUsize::new(0),
            telemetry,
        }
    }

    pub fn pace(&self) -> Pace {
        self.pace
    }

    /// Starts the thread, unless it runs. It ends soon after the sampler has been dropped.
    pub fn start(self: &Arc<Self>) {
        if self.thread.get().is_some() {
            return;
        }
        let rounds = Rounds::new(self.pace, self.epoch, self.gauges.sibling());
        let (this, thread) = (Arc::downgrade(self), thread::Builder::new());
        match thread
            .name("peaks".into())
            .spawn(move || run(&this, rounds))
        {
            Ok(thread) => drop(self.thread.set(thread.thread().clone())),
            Err(error) => self.telemetry.degraded.begin(
                Degradation::Peaks,
                format_args!(
                    "cannot start a thread to sample peaks: {error}; raise pids.max or ulimit -u"
                ),
            ),
        }
    }

    /// Has the cgroup at `path` sampled, until it is gone or `track` is dropped.
    pub fn follow(&self, track: &Arc<Track>, path: &[u8]) {
        // Without the thread, nothing would take the entry off the list.
        if let Some(thread) = self.thread.get()
            && track.renew()
        {
            let files = self.gauges.files_at(path);
            let entry = Entry::new(Arc::downgrade(track), files, self.epoch.elapsed());
            lock(&self.arrivals).push_back(entry);
            thread.unpark();
        }
    }

    pub fn held_files(&self) -> usize {
        self.held_files.load(SeqCst)
    }

    /// Takes what `workloads` need of the files that are `available`, and returns the rest. Ours
    /// come first, since they are read many times for each scrape.
    pub fn claim_files(&self, workloads: usize, available: usize) -> usize {
        let claimed = available.min((workloads + NEW_WORKLOADS) * FILES_A_WORKLOAD);
        self.file_limit.store(claimed, SeqCst);
        if self.held_files() > claimed {
            self.thread.get().inspect(|thread| thread.unpark());
        }
        available - claimed
    }

    /// Waits a moment for all files to be closed.
    pub fn release_files(&self) {
        self.claim_files(0, 0);
        for _ in (0..RELEASE_WAITS.0).take_while(|_| self.held_files() > 0) {
            thread::sleep(RELEASE_WAITS.1);
        }
    }

    /// Whether no round has begun for a whole window, so that the peaks are of an earlier one.
    pub fn is_stalled(&self) -> bool {
        self.since_round() > self.pace.window() + self.pace.longest_gap()
    }

    /// Takes a time for which a workload has no sample.
    pub fn note_gap(&self, gap: Duration) {
        if gap > self.pace.longest_gap() {
            self.late_gap.set(gap);
            self.late_until
                .set(self.epoch.elapsed() + self.pace.window());
        }
    }

    /// Tells of spikes that may have been missed. Each scrape calls it once.
    pub fn report(&self) {
        let (now, pace) = (self.epoch.elapsed(), self.pace);
        let recent = Some(self.late_gap.get()).filter(|_| now < self.late_until.get());
        let present = Some(self.since_round()).filter(|&gap| gap > pace.longest_gap());
        let (degraded, interval) = (&self.telemetry.degraded, pace.interval());
        match recent.max(present) {
            Some(gap) => degraded.begin(
                Degradation::Peaks,
                format_args!(
                    "sampling fell behind, with {gap:.1?} between two samples in place of {interval:?}, so a spike may be missing from the peaks; give the exporter more CPU time or --max-held-files, or raise --peaks.interval"
                ),
            ),
            None if self.thread.get().is_some() => degraded.end(Degradation::Peaks),
            None => {}
        }

        let (pause, window) = (now.saturating_sub(self.last_scrape.get()), pace.window());
        self.last_scrape.set(now);
        let in_a_row = match self.sparse_scrapes.load(SeqCst) {
            // It has been logged.
            SPARSE_SCRAPES => return,
            earlier if pause > window + pace.longest_gap() => earlier + 1,
            _ => 0,
        };
        self.sparse_scrapes.store(in_a_row, SeqCst);
        if in_a_row == SPARSE_SCRAPES {
            log::warn!(
                "scrapes are {pause:.0?} apart, but a peak is shown for {window:?}, so some reach no scrape; raise --peaks.window"
            );
        }
    }

    fn since_round(&self) -> Duration {
        let began = self.round_began.get();
        self.epoch.elapsed().saturating_sub(began)
    }

    /// Does what has been asked for, and the round if it is `due`. Returns the time to sleep.
    fn work(&self, rounds: &mut Rounds, due: &mut Duration) -> Duration {
        rounds.limit_held_files(self.file_limit.load(SeqCst));
        let (began, mut gap) = (self.epoch.elapsed(), Duration::ZERO);
        if *due <= began {
            self.round_began.set(began);
            gap = rounds.sample_all();
            // Rounds keep their beat, but those that were missed are not made up for.
            *due = (*due + self.pace.interval()).max(began + self.pace.interval() / 2);
        }
        let arrivals = std::mem::take(&mut *lock(&self.arrivals));
        gap = gap.max(rounds.admit(arrivals));
        self.held_files.store(rounds.held_files(), SeqCst);
        self.note_gap(gap);
        due.saturating_sub(self.epoch.elapsed())
    }
}

fn run(sampler: &Weak<Sampler>, mut rounds: Rounds) {
    let mut due = Duration::ZERO;
    while let Some(rest) = sampler.upgrade().map(|it| it.work(&mut rounds, &mut due)) {
        thread::park_timeout(rest);
    }
}

/// A duration that threads share.
#[derive(Default)]
struct Time(AtomicU64);

impl Time {
    fn get(&self) -> Duration {
        Duration::from_micros(self.0.load(SeqCst))
    }

    fn set(&self, time: Duration) {
        self.0.store(time.as_micros() as u64, SeqCst);
    }
}
