//! Rates, from the counters of two readings.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::row::{Counter, Counters, Rates, Row};
use crate::metrics::Snapshot;

/// Pressure is read no more often than this, and a quota's period may be as long.
pub const MIN_SPAN: Duration = Duration::from_secs(1);

/// Paths are kept as hashes, which nobody who names a cgroup can foresee.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// What is kept of a reading: about 100 bytes for each cgroup that had a row.
pub struct Baseline {
    read_at: Option<Instant>,
    pressure_read_at: Option<Instant>,
    /// In the order of their keys.
    counters: Vec<(u64, Counters)>,
}

impl Baseline {
    pub(super) fn new(snapshot: &Snapshot, rows: &[Row]) -> Self {
        let live = rows.iter().filter(|row| row.cgroup.is_some());
        let mut counters = Vec::with_capacity(live.clone().count());
        counters.extend(live.map(|row| (key(row), row.counters)));
        counters.sort_unstable_by_key(|&(key, _)| key);
        Self {
            read_at: snapshot.summary.read_at,
            pressure_read_at: snapshot.summary.pressure_read_at,
            counters,
        }
    }

    /// The time from this reading to that of `later`.
    pub fn span_to(&self, later: &Snapshot) -> Option<Duration> {
        span(self.read_at, later.summary.read_at)
    }

    /// `rows` are those of `later`. Returns the time between the two.
    pub(super) fn fill_rates(&self, later: &Snapshot, rows: &mut [Row]) -> Option<Duration> {
        let time = self.span_to(later)?;
        let pressure_time = span(self.pressure_read_at, later.summary.pressure_read_at);
        for row in rows.iter_mut().filter(|row| row.cgroup.is_some()) {
            let key = key(row);
            match self.counters.binary_search_by_key(&key, |it| it.0) {
                Ok(at) => {
                    row.rates = rates(&self.counters[at].1, &row.counters, time, pressure_time)
                }
                // All that it has used falls in this time. Its traffic may be the host's, though.
                Err(_) if row.age.is_some_and(|age| age <= time) => {
                    let used = row.counters.get(Counter::Cpu);
                    row.rates.cpu = used.map(|used| used / time.as_secs_f64());
                }
                Err(_) => {}
            }
        }
        Some(time)
    }
}

/// The start tells a cgroup from an earlier one at its path.
fn key(row: &Row) -> u64 {
    HASHER.hash_one((row.path(), row.started))
}

fn span(from: Option<Instant>, to: Option<Instant>) -> Option<Duration> {
    (to?.checked_duration_since(from?)).filter(|span| !span.is_zero())
}

fn rates(old: &Counters, new: &Counters, time: Duration, pressure_time: Option<Duration>) -> Rates {
    // A counter that fell was reset, and by how much it has risen since is not known.
    let rise = |it| Some(new.get(it)? - old.get(it)?).filter(|&rise| rise >= 0.0);
    let rate = |it| Some(rise(it)? / time.as_secs_f64());
    let stalled = |it| Some((rise(it)? / pressure_time?.as_secs_f64()).min(1.0));
    let periods = rise(Counter::ThrottledPeriods).zip(rise(Counter::Periods));
    let cpu = rate(Counter::Cpu);
    // Before Linux 5.13 there is only the time in which some task waited. Others may have run then.
    let waited_idle = || Some((stalled(Counter::CpuWaiting)? - cpu?).max(0.0));
    Rates {
        cpu,
        throttled: periods.map(|(throttled, all)| (throttled / all.max(1.0)).min(1.0)),
        throttled_time: rate(Counter::Throttled),
        stalled: [
            stalled(Counter::CpuStalled).or_else(waited_idle),
            stalled(Counter::MemoryStalled),
            stalled(Counter::IoStalled),
        ],
        io: [Counter::Read, Counter::Written].map(rate),
        network: [Counter::Received, Counter::Sent].map(rate),
    }
}
