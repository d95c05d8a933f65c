//! How much CPU time the walks may take, and when.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, Instant};

const DEFAULT_CPU_PERCENT: f64 = 0.2;
/// What is not spent is saved up for this long. The exporter starts with full savings.
const SAVED_SECONDS: f64 = 900.0;
/// The part of the savings that is left to whatever has never been measured.
const RESERVE: f64 = 0.25;
/// Savings are spent no faster than this share of a core, which leaves room for scrapes under a
/// CPU limit.
const BURST_SHARE: f64 = 0.2;
/// Waking up has a cost too, so less work than this earns no rest yet.
const MIN_SPELL: Duration = Duration::from_millis(2);
/// How often a size is measured under the default budget. A larger one shortens that in proportion.
const PERIOD_SECONDS: f64 = 30.0;

/// Of one core.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CpuPercent(f64);

impl Default for CpuPercent {
    fn default() -> Self {
        Self(DEFAULT_CPU_PERCENT)
    }
}

impl FromStr for CpuPercent {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_suffix('%').unwrap_or(text).parse() {
            Ok(percent @ 0.001..=100.0) => Ok(Self(percent)),
            _ => Err("expected a number from 0.001 to 100; --no-collector.disk measures nothing"),
        }
    }
}

impl fmt::Display for CpuPercent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

pub struct Budget {
    /// Of one core.
    share: f64,
    /// Seconds of CPU time. A slice may overdraw it.
    balance: f64,
    balance_at: Instant,
    /// The work since the last rest.
    spell: Duration,
}

impl Budget {
    pub fn new(CpuPercent(percent): CpuPercent, now: Instant) -> Self {
        let share = percent / 100.0;
        Self {
            share,
            balance: share * SAVED_SECONDS,
            balance_at: now,
            spell: Duration::ZERO,
        }
    }

    /// The time from one measurement to the next, if the budget allows.
    pub fn period(&self) -> Duration {
        let seconds = PERIOD_SECONDS * DEFAULT_CPU_PERCENT / (self.share * 100.0);
        Duration::from_secs_f64(seconds.clamp(1.0, PERIOD_SECONDS))
    }

    /// Gives the time to rest for.
    pub fn spend(&mut self, cpu_time: Duration, now: Instant) -> Duration {
        self.balance = self.balance(now) - cpu_time.as_secs_f64();
        self.balance_at = now;
        self.spell += cpu_time;
        if self.spell < MIN_SPELL {
            return Duration::ZERO;
        }
        std::mem::take(&mut self.spell).mul_f64(1.0 / self.share.max(BURST_SHARE) - 1.0)
    }

    /// How long it is until a slice can be paid for.
    pub fn wait(&self, may_use_reserve: bool, now: Instant) -> Duration {
        let floor = match may_use_reserve {
            true => 0.0,
            false => self.share * SAVED_SECONDS * RESERVE,
        };
        let seconds = (floor - self.balance(now)) / self.share;
        Duration::from_secs_f64(seconds.clamp(0.0, SAVED_SECONDS))
    }

    fn balance(&self, now: Instant) -> f64 {
        let earned = now.duration_since(self.balance_at).as_secs_f64() * self.share;
        (self.balance + earned).min(self.share * SAVED_SECONDS)
    }
}
