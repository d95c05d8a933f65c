//! When a sample was taken and of what, so that two can be turned into a rate.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug)]
pub(super) struct Stamp {
    taken: Instant,
    /// Such as the IDs of the directories that were read.
    subject: [Option<u64>; 2],
}

impl Stamp {
    pub(super) fn new(taken: Instant, subject: [Option<u64>; 2]) -> Self {
        Self { taken, subject }
    }

    /// The time since `earlier`, and whether the two samples can be compared.
    pub(super) fn since(&self, earlier: &Self) -> (Duration, bool) {
        let elapsed = self.taken.saturating_duration_since(earlier.taken);
        (
            elapsed,
            self.subject == earlier.subject && !elapsed.is_zero(),
        )
    }
}

/// Two samples are equal if their figures are, whenever they were taken.
impl PartialEq for Stamp {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
