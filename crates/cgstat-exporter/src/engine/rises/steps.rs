//! The recent rises of one count, each with the collections between which it came.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::metrics::{Family, RECENT, Rise};

/// Rises that are closer together are kept as one, which bounds their number.
const RESOLUTION: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Steps(VecDeque<Step>);

/// A rise that was found `at`, and came `after` a recent collection if there was one.
struct Step {
    by: u64,
    after: Option<Instant>,
    at: Instant,
}

impl Steps {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn forget_old(&mut self, now: Instant) {
        self.0.retain(|step| now - step.at <= RECENT);
    }

    pub fn add(&mut self, by: u64, after: Option<Instant>, at: Instant) {
        self.forget_old(at);
        match self.0.back_mut() {
            _ if by == 0 => {}
            Some(last) if last.after.is_some() == after.is_some() && at - last.at < RESOLUTION => {
                last.by = last.by.saturating_add(by);
            }
            _ => self.0.push_back(Step { by, after, at }),
        }
    }

    pub fn merge(&mut self, other: Self) {
        let mut steps: Vec<_> = self.0.drain(..).chain(other.0).collect();
        steps.sort_by_key(|step| step.at);
        for Step { by, after, at } in steps {
            self.add(by, after, at);
        }
    }

    /// Takes back what was added last.
    pub fn retract(&mut self, mut by: u64) {
        for step in self.0.iter_mut().rev() {
            let taken = step.by.min(by);
            (step.by, by) = (step.by - taken, by - taken);
        }
        self.0.retain(|step| step.by > 0);
    }

    pub fn recent(&self, family: Family, subject: u32, now: Instant) -> Option<Rise> {
        let sum = |is_dated: bool| {
            let steps = self.0.iter().filter(|it| it.after.is_some() == is_dated);
            steps.fold(0, |sum, step| step.by.saturating_add(sum))
        };
        let earliest = self.0.iter().find_map(|step| step.after);
        (!self.is_empty()).then(|| Rise {
            family,
            subject,
            dated: sum(true),
            within: earliest.map_or(Duration::ZERO, |after| now - after),
            undated: sum(false),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn their_number_is_bounded() {
        let (mut steps, start) = (Steps::default(), Instant::now());
        for second in 1..5000 {
            steps.add(1, Some(start), start + Duration::from_secs(second));
        }
        assert!((15..=16).contains(&steps.0.len()));
    }
}
