//! Decides which task gets the next slice.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::budget::Budget;

/// While unfinished walks keep more than this between them, the largest is finished first.
const MAX_KEPT_BYTES: usize = 4 << 20;
/// Neither long walks nor repeated ones can get further ahead of the other kind.
const MAX_LEAD_SECONDS: f64 = 0.05;

pub trait Queued {
    /// False once what it measures has gone.
    fn is_wanted(&self) -> bool;

    /// Whether something has happened that its last result cannot show.
    fn is_outdated(&self) -> bool;

    fn kept_bytes(&self) -> usize;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// The first slice of something new, which is all that most trees need.
    New,
    /// The first slice of a later measurement.
    Repeated,
    /// A further slice. Such walks take turns, and share the budget evenly with the repeated ones.
    Long,
}

pub struct Queue<T> {
    new: VecDeque<T>,
    /// By when they are due, and a serial number.
    repeated: BTreeMap<(Instant, u64), T>,
    serial: u64,
    long: VecDeque<T>,
    /// The CPU time that long walks have had beyond that of the repeated ones.
    lead_seconds: f64,
}

impl<T: Queued> Queue<T> {
    pub fn new() -> Self {
        Self {
            new: VecDeque::new(),
            repeated: BTreeMap::new(),
            serial: 0,
            long: VecDeque::new(),
            lead_seconds: 0.0,
        }
    }

    pub fn add(&mut self, task: T) {
        self.new.push_back(task);
    }

    pub fn resume(&mut self, task: T) {
        self.long.push_back(task);
    }

    pub fn repeat(&mut self, task: T, at: Instant) {
        self.serial += 1;
        self.repeated.insert((at, self.serial), task);
    }

    /// Drops the tasks that are no longer wanted, and makes outdated ones due.
    pub fn review(&mut self, now: Instant) {
        self.new.retain(T::is_wanted);
        self.long.retain(T::is_wanted);
        self.repeated.retain(|_, task| task.is_wanted());
        let later = (now, u64::MAX)..;
        let outdated = self.repeated.extract_if(later, |_, it| it.is_outdated());
        for (_, task) in outdated.collect::<Vec<_>>() {
            self.repeat(task, now);
        }
    }

    pub fn charge(&mut self, lane: Lane, cpu_time: Duration) {
        self.lead_seconds += match lane {
            Lane::New => 0.0,
            Lane::Repeated => -cpu_time.as_secs_f64(),
            Lane::Long => cpu_time.as_secs_f64(),
        };
        self.lead_seconds = (self.lead_seconds).clamp(-MAX_LEAD_SECONDS, MAX_LEAD_SECONDS);
    }

    /// The next task, or else how long to wait for one.
    pub fn next(&mut self, budget: &Budget, now: Instant) -> Result<(Lane, T), Duration> {
        let wait = budget.wait(!self.new.is_empty(), now);
        if !wait.is_zero() {
            return Err(wait);
        }
        if let Some(task) = self.new.pop_front() {
            return Ok((Lane::New, task));
        }
        let first = self.repeated.first_key_value();
        let wait = first.map_or(Duration::MAX, |((at, _), _)| at.duration_since(now));
        if wait.is_zero()
            && (self.long.is_empty() || self.lead_seconds >= 0.0)
            && let Some((_, task)) = self.repeated.pop_first()
        {
            return Ok((Lane::Repeated, task));
        }
        let kept = || self.long.iter().map(T::kept_bytes);
        let largest = (kept().sum::<usize>() > MAX_KEPT_BYTES).then(|| kept().zip(0..).max());
        let index = largest.flatten().map_or(0, |(_, index)| index);
        Ok((Lane::Long, self.long.remove(index).ok_or(wait)?))
    }
}
