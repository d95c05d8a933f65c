//! The highest value of a sliding window, in a fixed space.

use std::time::Duration;

/// The window slides in this many steps. So a value stays for its length, and up to a step longer.
pub const STEPS: u64 = 12;
/// The step that is under way has a slot too.
const SLOTS: u64 = STEPS + 1;

/// The number of the step that has `time`, for a window of `length`.
pub fn step_at(time: Duration, length: Duration) -> u64 {
    (time.as_millis() as u64).saturating_mul(STEPS) / (length.as_millis() as u64).max(1)
}

#[derive(Default)]
pub struct Window {
    step: u64,
    /// The highest value of each step, in a ring.
    slots: [Option<u64>; SLOTS as usize],
    highest: Option<u64>,
}

impl Window {
    /// Forgets the values that are too old at `step`.
    pub fn slide_to(&mut self, step: u64) {
        if step <= self.step {
            return;
        }
        for entered in (self.step + 1..=step).take(self.slots.len()) {
            self.slots[(entered % SLOTS) as usize] = None;
        }
        self.step = step;
        self.highest = self.slots.into_iter().flatten().max();
    }

    pub fn record(&mut self, value: u64) {
        let slot = &mut self.slots[(self.step % SLOTS) as usize];
        *slot = Some(value).max(*slot);
        self.highest = Some(value).max(self.highest);
    }

    /// A value that does not pass this one can never be the window's highest.
    pub fn highest_of_step(&self) -> Option<u64> {
        self.slots[(self.step % SLOTS) as usize]
    }

    pub fn highest(&self) -> Option<u64> {
        self.highest
    }
}
