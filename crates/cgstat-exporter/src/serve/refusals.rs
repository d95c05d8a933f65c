//! Counts the requests and connections that are turned away, and logs a few of them.

use std::fmt::Display;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use prometheus::{IntCounter, IntCounterVec};

const LOG_INTERVAL: Duration = Duration::from_secs(60);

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
    /// The collection failed or was late.
    Collection,
}

/// In the order of [`Refusal`].
const REASONS: [&str; 7] = [
    "full",
    "evicted",
    "slow",
    "malformed",
    "tls",
    "password",
    "collection",
];

pub struct Refusals([(IntCounter, Mutex<Option<Instant>>); REASONS.len()]);

impl Refusals {
    pub fn new(counters: &IntCounterVec) -> Self {
        Self(REASONS.map(|reason| (counters.with_label_values(&[reason]), Mutex::default())))
    }

    pub fn report(&self, refusal: Refusal, message: impl Display) {
        let (count, last_warning) = &self.0[refusal as usize];
        count.inc();
        let mut last_warning = super::lock(last_warning);
        if last_warning.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            *last_warning = Some(Instant::now());
            let reason = REASONS[refusal as usize];
            log::warn!("{message} (refused so far as {reason:?}: {})", count.get());
        } else {
            log::debug!("{message}");
        }
    }
}
