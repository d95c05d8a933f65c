//! Turns one workload's readings into peaks, and decides when `memory.stat` has to be read.

use std::time::Duration;

use super::pace::Pace;
use super::window::{STEPS, Window, step_at};
use crate::model::Peaks;

/// The kernel charges 64 pages at a time, so its own figures are no finer than this.
pub const CHARGE_BATCH_BYTES: u64 = 256 << 10;

/// What the cheap files said. Times are since the sampler was made.
#[derive(Clone, Copy, Debug)]
pub struct Glance {
    pub cpu_time: Option<Duration>,
    /// The CPU time was read between these two.
    pub before: Duration,
    pub after: Duration,
    pub memory_usage: Option<u64>,
}

/// What is kept of one cgroup between samples. It means nothing for a successor.
#[derive(Clone, Copy, Default)]
pub struct Baseline {
    /// The CPU time, and a moment before it was read.
    cpu: Option<(Duration, Duration)>,
    memory: Option<Breakdown>,
}

/// The last read of `memory.stat`, and what the cheap files had said before it.
#[derive(Clone, Copy)]
struct Breakdown {
    step: u64,
    cheap: (Duration, u64),
    unreclaimable: u64,
}

/// Outlasts a cgroup, so that a restart does not hide the spike that came before it.
#[derive(Default)]
pub struct Meter {
    memory: Window,
    cpu: Window,
}

impl Meter {
    /// `read_unreclaimable` is called only if its answer could be a new peak.
    pub fn sample(
        &mut self,
        pace: Pace,
        baseline: &mut Baseline,
        glance: Glance,
        read_unreclaimable: impl FnOnce() -> Option<u64>,
    ) {
        let step = step_at(glance.after, pace.window());
        self.memory.slide_to(step);
        self.cpu.slide_to(step);
        if let Some(microcores) = baseline.cpu_rate(pace, glance) {
            self.cpu.record(microcores);
        }
        let Some(usage) = glance.memory_usage else {
            return;
        };
        // A cgroup at its limit trades page cache for heap with no change in its usage. But that
        // takes CPU time, so only the two together show that nothing has happened.
        let cheap = glance.cpu_time.map(|time| (time, usage));
        // The kernel updates `memory.stat` lazily, so no read of it is trusted for ever.
        let holds = |last: &Breakdown| Some(last.cheap) == cheap && step < last.step + STEPS;
        // The unreclaimable part is never more than the usage.
        let is_out_of_reach = |peak: u64| usage <= peak.saturating_add(CHARGE_BATCH_BYTES);
        if let Some(last) = baseline.memory.filter(holds) {
            self.memory.record(last.unreclaimable);
        } else if !self.memory.highest_of_step().is_some_and(is_out_of_reach)
            && let Some(unreclaimable) = read_unreclaimable()
        {
            self.memory.record(unreclaimable);
            baseline.memory = cheap.map(|cheap| Breakdown {
                step,
                cheap,
                unreclaimable,
            });
        }
    }

    /// For a value that a scrape has read since the sample before the last.
    pub fn add_unreclaimable(&mut self, bytes: u64) {
        self.memory.record(bytes);
    }

    pub fn peaks(&self) -> Peaks {
        Peaks {
            unreclaimable: self.memory.highest(),
            microcores: self.cpu.highest(),
        }
    }
}

impl Baseline {
    fn cpu_rate(&mut self, pace: Pace, glance: Glance) -> Option<u64> {
        let time = glance.cpu_time?;
        let (earlier, since) = *self.cpu.get_or_insert((time, glance.before));
        // The longest that it can have been, so that a pause of this thread never makes a peak.
        let elapsed = glance.after.saturating_sub(since);
        // A workload's first two samples can be close together, and a short burst is no peak. But
        // the second may be its last, so it is waited out only if a third is sure to come in time.
        if elapsed < pace.interval() / 4 {
            return None;
        }
        self.cpu = Some((time, glance.before));
        // On v1, anyone who may write to the counter can reset it.
        let used = time.checked_sub(earlier)?;
        let cores = used.div_duration_f64(elapsed.max(pace.interval() / 2));
        Some((cores * 1e6).round() as u64)
    }
}
