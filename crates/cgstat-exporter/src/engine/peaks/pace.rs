//! How often workloads are sampled, and for how long a peak is shown.

use std::ops::RangeInclusive;
use std::time::Duration;

/// Below this, the scheduler's ticks and a quota's periods would pass for peaks of CPU use.
const INTERVALS: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(60);
const MAX_WINDOW: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pace {
    interval: Duration,
    window: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(1),
            window: Duration::from_secs(60),
        }
    }
}

impl Pace {
    pub fn new(interval: Duration, window: Duration) -> Result<Self, &'static str> {
        if !INTERVALS.contains(&interval) {
            Err("--peaks.interval must be from 100ms to 1m")
        } else if !(interval..=MAX_WINDOW).contains(&window) {
            Err("--peaks.window must be at least --peaks.interval, and at most 1h")
        } else {
            Ok(Self { interval, window })
        }
    }

    pub fn interval(self) -> Duration {
        self.interval
    }

    pub fn window(self) -> Duration {
        self.window
    }

    /// Every spike of this length is caught, as long as no two samples are further apart.
    pub(super) fn longest_gap(self) -> Duration {
        self.interval * 3 / 2
    }
}
