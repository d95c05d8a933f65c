//! What the ledger and the sampler share of one workload.

use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::time::{Duration, Instant};

use super::meter::Meter;
use crate::lock::lock;
use crate::model::Peaks;

/// The sampler does not have the track: it is new, or its cgroup has gone.
const IDLE: u8 = 0;
/// Its cgroup was seen since the last sample began.
const RENEWED: u8 = 1;
const SAMPLED: u8 = 2;

pub struct Track {
    state: AtomicU8,
    /// Only the sampler's thread takes this lock.
    meter: Mutex<Meter>,
    unreclaimable: Figure,
    microcores: Figure,
    /// The most unreclaimable memory that scrapes have read, until a sample adds it to the window.
    offered: Figure,
    made: Instant,
    /// The seconds from then until the sampler last found the cgroup gone.
    released: Figure,
}

impl Default for Track {
    fn default() -> Self {
        Self {
            state: AtomicU8::new(IDLE),
            meter: Mutex::default(),
            unreclaimable: Figure::default(),
            microcores: Figure::default(),
            offered: Figure::default(),
            made: Instant::now(),
            released: Figure::default(),
        }
    }
}

impl Track {
    /// As of the last sample. They stay as they are once the cgroup has gone.
    pub fn peaks(&self) -> Peaks {
        // The offer is read first, since it is withdrawn only after it has been published.
        Peaks {
            unreclaimable: self.offered.get().max(self.unreclaimable.get()),
            microcores: self.microcores.get(),
        }
    }

    /// Takes what a scrape has read. A peak is then never below it, for this scraper or another.
    pub fn offer(&self, unreclaimable: u64) {
        (self.offered.0).fetch_max(Figure::encode(Some(unreclaimable)), SeqCst);
    }

    /// When the cgroup was last known to be there, if it was ever sampled.
    pub fn last_followed(&self, now: Instant) -> Option<Instant> {
        match self.is_idle() {
            true => Some(self.made + Duration::from_secs(self.released.get()?)),
            false => Some(now),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.state.load(SeqCst) == IDLE
    }

    /// Notes that the cgroup is there. True if the sampler has to be given the track.
    pub(super) fn renew(&self) -> bool {
        self.state.swap(RENEWED, SeqCst) == IDLE
    }

    /// True if the track was renewed since the last call.
    pub(super) fn begin_sample(&self) -> bool {
        self.state.swap(SAMPLED, SeqCst) == RENEWED
    }

    /// For a sample that found no cgroup. False if a new one has been seen meanwhile.
    pub(super) fn release(&self) -> bool {
        self.released.set(Some(self.made.elapsed().as_secs()));
        (self.state.compare_exchange(SAMPLED, IDLE, SeqCst, SeqCst)).is_ok()
    }

    pub(super) fn with_meter(&self, sample: impl FnOnce(&mut Meter)) -> Peaks {
        let meter = &mut *lock(&self.meter);
        sample(meter);
        meter.peaks()
    }

    pub(super) fn offered(&self) -> Option<u64> {
        self.offered.get()
    }

    /// The `peaks` cover what was `offered`. A higher offer that has come since then stays.
    pub(super) fn publish(&self, peaks: Peaks, offered: Option<u64>) {
        self.unreclaimable.set(peaks.unreclaimable);
        self.microcores.set(peaks.microcores);
        let _ = (self.offered.0).compare_exchange(Figure::encode(offered), 0, SeqCst, SeqCst);
    }
}

/// An optional number, kept as one more than it is.
#[derive(Default)]
struct Figure(AtomicU64);

impl Figure {
    fn get(&self) -> Option<u64> {
        self.0.load(SeqCst).checked_sub(1)
    }

    fn set(&self, value: Option<u64>) {
        self.0.store(Self::encode(value), SeqCst);
    }

    fn encode(value: Option<u64>) -> u64 {
        value.map_or(0, |it| it.saturating_add(1))
    }
}
