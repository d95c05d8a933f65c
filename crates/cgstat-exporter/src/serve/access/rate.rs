//! `rate_limit`: one token bucket for all clients.

use std::time::{Duration, Instant};

use super::Warnings;
use super::file::{Interval, RateConfig};

/// The units of Go's durations, in nanoseconds.
const UNITS: [(&str, f64); 8] = [
    ("ns", 1.0),
    ("us", 1e3),
    ("\u{b5}s", 1e3),
    ("\u{3bc}s", 1e3),
    ("ms", 1e6),
    ("s", 1e9),
    ("m", 60e9),
    ("h", 3600e9),
];

/// The bucket gains a token in each `interval`, and holds at most `burst`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    interval: Duration,
    burst: u64,
}

impl Limit {
    pub fn new(config: &RateConfig, warnings: &mut Warnings) -> Result<Option<Self>, String> {
        let nanoseconds = match &config.interval {
            None => 0,
            Some(Interval::Nanoseconds(number)) => *number,
            Some(Interval::Text(text)) => nanoseconds(text).ok_or_else(|| {
                format!(
                    "rate_limit: interval: expected a time such as 500ms, 2s or 1h30m, found {text}"
                )
            })?,
        };
        let mut warn = |text: &str| warnings.push(format!("rate_limit: {text}"));
        let burst = config.burst.max(0).unsigned_abs();
        if nanoseconds <= 0 {
            if nanoseconds < 0 || config.interval.is_none() && burst > 0 {
                warn("nothing is limited without an interval above 0; give one, such as 1s");
            }
            return Ok(None);
        }
        if let Some(Interval::Nanoseconds(_)) = config.interval {
            warn("an interval without a unit is in nanoseconds; add one, as in 1s");
        }
        if burst == 0 {
            warn("every request is refused; set burst to 1 or more");
        }
        let interval = Duration::from_nanos(nanoseconds.unsigned_abs());
        Ok(Some(Self { interval, burst }))
    }

    fn within(self, other: Self) -> Self {
        Self {
            interval: self.interval.max(other.interval),
            burst: self.burst.min(other.burst),
        }
    }
}

/// Reads what Go's `time.ParseDuration` reads. `humantime` has other units, and no sign.
fn nanoseconds(text: &str) -> Option<i64> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    let mut total = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|it| !is_numeric(it))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit)?;
        total += number.parse::<f64>().ok()? * scale;
        rest = tail;
        if rest.is_empty() {
            return (total < i64::MAX as f64).then(|| sign * total.round() as i64);
        }
    }
}

/// It outlives a reload of the rules, which therefore gives nobody new tokens.
pub struct Bucket {
    limit: Option<Limit>,
    /// No reload goes beyond it: a file that is half written can be valid, and ask for less.
    loosest: Option<Limit>,
    /// The tokens that were left, and when. `None` until the first is taken.
    left: Option<(f64, Instant)>,
}

impl Bucket {
    pub fn interval(&self) -> Option<Duration> {
        self.limit.map(|limit| limit.interval)
    }

    pub fn new(limit: Option<Limit>) -> Self {
        Self {
            limit,
            loosest: limit,
            left: None,
        }
    }

    /// Takes up as much of `wanted` as lets no more requests through than before. True if that is all.
    pub fn tighten(&mut self, wanted: Option<Limit>, warnings: &mut Warnings) -> bool {
        self.limit = [wanted, self.loosest]
            .into_iter()
            .flatten()
            .reduce(Limit::within);
        if self.limit != wanted {
            let kept = "the longer interval and the smaller burst stay";
            warnings.push(format!("rate_limit: loosening it needs a restart; {kept}"));
        }
        // A file that is written only as far as `burst` must not shut everybody out for good.
        if self.limit.is_some_and(|limit| limit.burst > 0) {
            self.loosest = self.limit;
        }
        self.limit == wanted
    }

    /// Takes a token, or says how many seconds there are until the next.
    pub fn take(&mut self, now: Instant) -> Result<(), u64> {
        let Some(limit) = self.limit else {
            return Ok(());
        };
        let (interval, burst) = (limit.interval.as_secs_f64(), limit.burst as f64);
        let tokens = self.left.map_or(burst, |(tokens, then)| {
            burst.min(tokens + (now - then).as_secs_f64() / interval)
        });
        if tokens < 1.0 {
            return Err(((1.0 - tokens) * interval).ceil() as u64);
        }
        self.left = Some((tokens - 1.0, now));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_read_as_in_go() {
        for (text, expected) in [
            ("0", 0),
            ("0s", 0),
            ("2s", 2_000_000_000),
            ("+.5ms", 500_000),
            ("1h1.5m", 3_690_000_000_000),
            ("3\u{b5}s2ns", 3002),
            ("-1us", -1000),
        ] {
            assert_eq!(nanoseconds(text), Some(expected), "{text}");
        }
        for bad in [
            "", "-", "5", "s", ".s", "1d", "1 s", "1S", "1s2", "1.2.3s", "1e3s", "9999999h",
        ] {
            assert_eq!(nanoseconds(bad), None, "{bad}");
        }
    }

    #[test]
    fn tokens_come_back_one_an_interval_up_to_the_burst() {
        let limit = Limit {
            interval: Duration::from_secs(8),
            burst: 2,
        };
        let (mut bucket, start) = (Bucket::new(Some(limit)), Instant::now());
        let take = |second| bucket.take(start + Duration::from_secs(second));
        let ok = Ok(());
        assert_eq!(
            [0, 0, 0, 6, 8, 8, 900, 900, 900].map(take),
            [ok, ok, Err(8), Err(2), ok, Err(8), ok, ok, Err(8)]
        );
    }
}
