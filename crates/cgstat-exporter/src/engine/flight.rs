//! Runs collections on one thread, each shared by every request that waits for it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use bytes::Bytes;
use tokio::sync::oneshot;

use super::scraper::ScrapeError;
use crate::expose::Gzip;
use crate::metrics::Snapshot;

/// For requests that state none. It is Prometheus's default.
pub const DEFAULT_DEADLINE: Duration = Duration::from_secs(10);

pub trait Source: Send + 'static {
    /// Runs once, before any collection.
    fn prepare(&mut self) {}

    fn collect(&mut self) -> Result<Arc<Snapshot>, ScrapeError>;
}

#[derive(Clone, Debug)]
pub enum Failure {
    Failed(ScrapeError),
    Late(Duration),
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(error) => write!(formatter, "the collection failed: {error}"),
            Self::Late(time) => write!(
                formatter,
                "the collection has not finished after {time:.1?}; a read may be hanging"
            ),
        }
    }
}

type Waiter<T> = oneshot::Sender<Result<T, ScrapeError>>;

#[derive(Default)]
struct State {
    want_snapshot: Vec<Waiter<Arc<Snapshot>>>,
    want_gzip: Vec<Waiter<Bytes>>,
    busy_since: Option<Instant>,
    /// A request has given up on the work in progress.
    is_late: bool,
}

impl State {
    fn finish(&mut self) {
        self.busy_since = None;
        self.is_late = false;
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

    pub async fn snapshot(&self, deadline: Duration) -> Result<Arc<Snapshot>, Failure> {
        self.join(|state| &mut state.want_snapshot, deadline).await
    }

    pub async fn gzip(&self, deadline: Duration) -> Result<Bytes, Failure> {
        self.join(|state| &mut state.want_gzip, deadline).await
    }

    /// Fails while a collection is overdue.
    pub fn health(&self) -> Result<(), Failure> {
        let state = self.lock();
        match state.busy_since.map(|since| since.elapsed()) {
            Some(time) if state.is_late || time > DEFAULT_DEADLINE => Err(Failure::Late(time)),
            _ => Ok(()),
        }
    }

    async fn join<T>(
        &self,
        queue: fn(&mut State) -> &mut Vec<Waiter<T>>,
        deadline: Duration,
    ) -> Result<T, Failure> {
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
            self.wait_for_request();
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

    fn wait_for_request(&self) {
        let is_unwanted =
            |state: &mut State| state.want_snapshot.is_empty() && state.want_gzip.is_empty();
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
        state.want_gzip.retain(|waiter| !waiter.is_closed());
        if !state.want_gzip.is_empty() {
            drop(state);
            let compressed = gzip.encode(&snapshot);
            state = self.lock();
            answer(&mut state.want_gzip, Ok(compressed));
        }
        answer(&mut state.want_snapshot, Ok(snapshot));
        state.finish();
    }

    fn fail(&self, error: &ScrapeError) {
        let mut state = self.lock();
        answer(&mut state.want_gzip, Err(error.clone()));
        answer(&mut state.want_snapshot, Err(error.clone()));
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

fn answer<T: Clone>(waiters: &mut Vec<Waiter<T>>, result: Result<T, ScrapeError>) {
    for waiter in waiters.drain(..) {
        // The request may have given up.
        let _ = waiter.send(result.clone());
    }
}

fn crashed() -> ScrapeError {
    ScrapeError("an internal error, which is logged; the next scrape starts afresh".into())
}
