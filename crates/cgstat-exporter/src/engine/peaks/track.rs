//! What the ledger and the sampler share of one workload.

use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU64};

use super::meter::Meter;
use crate::lock::lock;
use crate::model::Peaks;

/// The sampler does not have the track: it is new, or its cgroup has gone.
const IDLE: u8 = 0;
/// Its cgroup was seen since the last sample began.
const RENEWED: u8 = 1;
const SAMPLED: u8 = 2;

#[derive(Default)]
pub struct Track {
    state: AtomicU8,
    /// Only the sampler's thread takes this lock.
    meter: Mutex<Meter>,
    unreclaimable: Figure,
    microcores: Figure,
}

impl Track {
    /// As of the last sample. They stay as they are once the cgroup has gone.
    pub fn peaks(&self) -> Peaks {
        Peaks {
            unreclaimable: self.unreclaimable.get(),
            microcores: self.microcores.get(),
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
        (self.state.compare_exchange(SAMPLED, IDLE, SeqCst, SeqCst)).is_ok()
    }

    pub(super) fn with_meter(&self, sample: impl FnOnce(&mut Meter)) -> Peaks {
        let meter = &mut *lock(&self.meter);
        sample(meter);
        meter.peaks()
    }

    pub(super) fn publish(&self, peaks: Peaks) {
        self.unreclaimable.set(peaks.unreclaimable);
        self.microcores.set(peaks.microcores);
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
        (self.0).store(value.map_or(0, |it| it.saturating_add(1)), SeqCst);
    }
}
