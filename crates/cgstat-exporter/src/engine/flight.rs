//! Runs collections on one thread, each shared by every request that waits for it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use tokio::sync::oneshot;

use super::scraper::ScrapeError;
use crate::expose::{Compressed, Gzip};
use crate::metrics::Snapshot;

/// For requests that state none. It is Prometheus's default.
pub const DEFAULT_DEADLINE: Duration = Duration::from_secs(10);
/// This many failed collections in a row make the exporter unhealthy.
const UNHEALTHY_FAILURES: u64 = 3;
/// Probes need no password, so after a failure they start no collection for this many times as
/// long as it took, within these bounds.
const RETRY_PAUSE_FACTOR: u32 = 4;
const MIN_RETRY_PAUSE: Duration = Duration::from_secs(1);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(30);

pub trait Source: Send + 'static {
    /// Runs once, before any collection.
    fn prepare(&mut self) {}

    /// Runs while no collection is wanted. Returns how soon to run again, if before the next one.
    fn tend(&mut self) -> Option<Duration> {
        None
    }

    fn collect(&mut self) -> Result<Arc<Snapshot>, ScrapeError>;
}

#[derive(Clone, Debug)]
pub enum Failure {
    Failed(ScrapeError),
    Late(Duration),
    /// How many collections in a row have failed. Anyone may see this, so it leaves out their
    /// errors, which name paths.
    Failing(u64),
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(error) => write!(formatter, "the collection failed: {error}"),
            Self::Late(time) => write!(
                formatter,
                "the collection has not finished after {time:.1?}; a read may be hanging"
            ),
            Self::Failing(count) => write!(
                formatter,
                "the last {count} collections failed; the log and the answer to a scrape say why"
            ),
        }
    }
}

/// Which collection a result is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collection {
    /// A later collection has a higher one.
    pub number: u64,
    pub room_for_readers: Option<usize>,
}

type Waiter<T> = oneshot::Sender<Result<(Collection, T), ScrapeError>>;

#[derive(Default)]
struct State {
    want_snapshot: Vec<Waiter<Arc<Snapshot>>>,
    want_gzip: Vec<Waiter<Compressed>>,
    /// A collection is wanted, but not its result.
    wants_retry: bool,
    busy_since: Option<Instant>,
    /// A request has given up on the work in progress.
    is_late: bool,
    successes: u64,
    failures_in_a_row: u64,
    /// From when a probe may start a collection.
    retry_at: Option<Instant>,
}

impl State {
    fn finish(&mut self) {
        self.busy_since = None;
        self.is_late = false;
        self.wants_retry = false;
    }
}

#[derive(Default)]
pub struct Flight {
    state: Mutex<State>,
    wanted: Condvar,
}

impl Flight {
    pub fn start(source: impl Source) -> io::Result<Arc<Self>> {
        let flight = Arc::new(Self::default());
        flight.lock().busy_since = Some(Instant::now());
        let shared = flight.clone();
        thread::Builder::new()
            .name("collector".into())
            .spawn(move || shared.work(source))?;
        Ok(flight)
    }

    pub async fn snapshot(
        &self,
        deadline: Duration,
    ) -> Result<(Collection, Arc<Snapshot>), Failure> {
        self.join(|state| &mut state.want_snapshot, deadline).await
    }

    pub async fn gzip(&self, deadline: Duration) -> Result<(Collection, Compressed), Failure> {
        self.join(|state| &mut state.want_gzip, deadline).await
    }

    /// Fails while a collection is overdue, or the last few have failed. It never waits.
    pub fn health(&self) -> Result<(), Failure> {
        let mut state = self.lock();
        if let Some(time) = state.busy_since.map(|since| since.elapsed())
            && (state.is_late || time > DEFAULT_DEADLINE)
        {
            return Err(Failure::Late(time));
        }
        if state.failures_in_a_row < UNHEALTHY_FAILURES {
            return Ok(());
        }
        // An unhealthy exporter may get no more scrapes, and then only probes can find that the
        // cause has passed.
        if state.retry_at.is_some_and(|time| time <= Instant::now()) {
            state.wants_retry = true;
            self.wanted.notify_one();
        }
        Err(Failure::Failing(state.failures_in_a_row))
    }

    /// Starts a collection, at a bounded rate, so that held files are given up. Without a free
    /// descriptor no request can arrive to do that.
    pub fn free_descriptors(&self) {
        let (mut state, now) = (self.lock(), Instant::now());
        if state.retry_at.is_none_or(|time| time <= now) {
            (state.wants_retry, state.retry_at) = (true, Some(now + MIN_RETRY_PAUSE));
            self.wanted.notify_one();
        }
    }

    async fn join<T>(
        &self,
        queue: fn(&mut State) -> &mut Vec<Waiter<T>>,
        deadline: Duration,
    ) -> Result<(Collection, T), Failure> {
        let (waiter, answer) = oneshot::channel();
        {
            let mut state = self.lock();
            let queue = queue(&mut state);
            // While a read hangs, nothing else clears out those that have given up.
            queue.retain(|waiter| !waiter.is_closed());
            queue.push(waiter);
        }
        self.wanted.notify_one();
        match tokio::time::timeout(deadline, answer).await {
            Ok(answer) => answer
                .unwrap_or_else(|_| Err(crashed()))
                .map_err(Failure::Failed),
            Err(_) => {
                let mut state = self.lock();
                state.is_late = state.busy_since.is_some();
                Err(Failure::Late(deadline))
            }
        }
    }

    fn work(&self, mut source: impl Source) {
        // The panic hook has logged the cause; the first request tries again.
        let _ = catch_unwind(AssertUnwindSafe(|| source.prepare()));
        self.lock().finish();
        let mut gzip = Gzip::default();
        loop {
            self.wait_for_request(&mut source);
            if catch_unwind(AssertUnwindSafe(|| {
                self.collect_and_answer(&mut source, &mut gzip)
            }))
            .is_err()
            {
                gzip = Gzip::default();
                self.fail(&crashed());
            }
        }
    }

    fn wait_for_request(&self, source: &mut impl Source) {
        let is_unwanted = |state: &mut State| {
            state.want_snapshot.is_empty() && state.want_gzip.is_empty() && !state.wants_retry
        };
        while is_unwanted(&mut self.lock())
            && let Ok(Some(rest)) = catch_unwind(AssertUnwindSafe(|| source.tend()))
        {
            drop(
                self.wanted
                    .wait_timeout_while(self.lock(), rest, is_unwanted),
            );
        }
        let waited = self.wanted.wait_while(self.lock(), is_unwanted);
        waited.unwrap_or_else(PoisonError::into_inner).busy_since = Some(Instant::now());
    }

    /// Keeps nothing, so that no result is used twice and the source can reuse its buffers.
    fn collect_and_answer(&self, source: &mut impl Source, gzip: &mut Gzip) {
        let snapshot = match source.collect() {
            Ok(snapshot) => snapshot,
            Err(error) => return self.fail(&error),
        };
        let mut state = self.lock();
        state.successes += 1;
        let collection = Collection {
            number: state.successes,
            room_for_readers: snapshot.summary.room_for_readers,
        };
        state.want_gzip.retain(|waiter| !waiter.is_closed());
        if !state.want_gzip.is_empty() {
            drop(state);
            let compressed = gzip.encode(&snapshot);
            state = self.lock();
            answer(&mut state.want_gzip, Ok((collection, compressed)));
        }
        answer(&mut state.want_snapshot, Ok((collection, snapshot)));
        state.failures_in_a_row = 0;
        state.finish();
    }

    fn fail(&self, error: &ScrapeError) {
        let mut state = self.lock();
        answer(&mut state.want_gzip, Err(error.clone()));
        answer(&mut state.want_snapshot, Err(error.clone()));
        let took = state
            .busy_since
            .map_or(Duration::ZERO, |since| since.elapsed());
        let pause = (took * RETRY_PAUSE_FACTOR).clamp(MIN_RETRY_PAUSE, MAX_RETRY_PAUSE);
        state.retry_at = Some(Instant::now() + pause);
        state.failures_in_a_row += 1;
        state.finish();
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        crate::lock::lock(&self.state)
    }

    #[cfg(test)]
    pub fn waiters(&self) -> usize {
        let state = self.lock();
        state.want_snapshot.len() + state.want_gzip.len()
    }
}

fn answer<T: Clone>(waiters: &mut Vec<Waiter<T>>, result: Result<(Collection, T), ScrapeError>) {
    for waiter in waiters.drain(..) {
        // The request may have given up.
        let _ = waiter.send(result.clone());
    }
}

fn crashed() -> ScrapeError {
    ScrapeError("an internal error, which is logged; the next scrape starts afresh".into())
}
