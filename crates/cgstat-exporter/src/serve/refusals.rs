//! Counts the requests and connections that are turned away, and logs a few of them.

use std::fmt::Display;

use prometheus::{IntCounter, IntCounterVec};

use crate::logging::Throttle;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// There was no room for the connection.
    Full,
    /// It was closed to make room, or to free memory.
    Evicted,
    Slow,
    Malformed,
    Tls,
    Password,
    RateLimit,
    /// The collection failed or was late.
    Collection,
}

/// In the order of [`Refusal`].
const REASONS: [&str; 8] = [
    "full",
    "evicted",
    "slow",
    "malformed",
    "tls",
    "password",
    "rate_limit",
    "collection",
];

pub struct Refusals([(IntCounter, Throttle); REASONS.len()]);

impl Refusals {
    pub fn new(counters: &IntCounterVec) -> Self {
        Self(REASONS.map(|reason| (counters.with_label_values(&[reason]), Throttle::default())))
    }

    pub fn report(&self, refusal: Refusal, message: impl Display) {
        let (count, warnings) = &self.0[refusal as usize];
        count.inc();
        if warnings.admits() {
            let reason = REASONS[refusal as usize];
            log::warn!("{message} (refused so far as {reason:?}: {})", count.get());
        } else {
            log::debug!("{message}");
        }
    }
}
