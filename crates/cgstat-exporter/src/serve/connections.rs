//! Knows what each connection is doing, and ends those that take too much time, room or memory.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::lock;
use super::refusals::Refusal;
use crate::engine::flight::Collection;

/// A full table ends no connection that has been quiet for less than this.
const QUIET_GRACE: Duration = Duration::from_millis(100);
/// Nor one that has been taking its response for less than this.
const SENDING_GRACE: Duration = Duration::from_secs(1);
/// `Limits::pinned_bytes` never leaves room for fewer scrapes than this, however large they are.
const PINNED_SCRAPES: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub connections: usize,
    /// For sending a whole request, and for each pause while taking a response.
    pub timeout: Duration,
    /// For taking a whole response.
    pub response_time: Duration,
    /// For the scrapes that are kept because someone is still reading them.
    pub pinned_bytes: usize,
}

impl Limits {
    pub fn with_connections(connections: usize) -> Self {
        Self {
            connections,
            timeout: Duration::from_secs(10),
            response_time: Duration::from_secs(60),
            pinned_bytes: 16 << 20,
        }
    }
}

/// The bytes that stay allocated while a scrape is being sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pinned {
    pub collection: Collection,
    /// Shared with the collection's other readers, or 0 if this one does not need it.
    pub snapshot: usize,
    /// The same, for the compressed body or its encoder, or for the status page.
    pub gzip: usize,
    /// This reader's alone.
    pub own: usize,
}

/// The readers of one collection, and what they pin between them.
struct Audience {
    pinned: Pinned,
    last_write: Instant,
    readers: Vec<Arc<Connection>>,
}

impl Audience {
    fn bytes(&self) -> usize {
        self.pinned.snapshot + self.pinned.gzip + self.pinned.own
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// Until a request is complete and allowed; this includes the handshake and the password.
    Receiving,
    Collecting,
    Sending(Option<Pinned>),
    /// Between requests. There is no deadline, so a quiet exporter has no timer.
    Idle,
    Ended {
        reason: Refusal,
        was_sending: bool,
    },
}

#[derive(Clone, Copy)]
struct State {
    phase: Phase,
    since: Instant,
    last_write: Instant,
}

impl State {
    fn new(phase: Phase) -> Self {
        let now = Instant::now();
        Self {
            phase,
            since: now,
            last_write: now,
        }
    }
}

pub struct Connection {
    state: Mutex<State>,
    changed: Notify,
    limits: Limits,
    _slot: OwnedSemaphorePermit,
}

impl Connection {
    pub fn note_read(&self) {
        if self.state().phase == Phase::Idle {
            self.enter(Phase::Receiving);
        }
    }

    pub fn note_write(&self) {
        lock(&self.state).last_write = Instant::now();
    }

    pub fn note_collecting(&self) {
        self.enter(Phase::Collecting);
    }

    /// Returns when the connection has to be closed, with the reason.
    pub async fn ended(&self) -> Refusal {
        loop {
            let state = self.state();
            let deadline = match state.phase {
                Phase::Ended { reason, .. } => return reason,
                Phase::Collecting | Phase::Idle => {
                    self.changed.notified().await;
                    continue;
                }
                Phase::Receiving => state.since + self.limits.timeout,
                Phase::Sending(_) => (state.since + self.limits.response_time)
                    .min(state.last_write + self.limits.timeout),
            };
            if deadline <= Instant::now() {
                self.end(Refusal::Slow);
                continue;
            }
            tokio::select! {
                () = self.changed.notified() => {}
                () = sleep_until(deadline) => {}
            }
        }
    }

    /// Whether it was ended in the middle of a response.
    pub fn is_cut_off(&self) -> bool {
        matches!(
            self.state().phase,
            Phase::Ended {
                was_sending: true,
                ..
            }
        )
    }

    fn end(&self, reason: Refusal) {
        let was_sending = matches!(self.state().phase, Phase::Sending(_));
        self.enter(Phase::Ended {
            reason,
            was_sending,
        });
    }

    fn state(&self) -> State {
        *lock(&self.state)
    }

    fn enter(&self, phase: Phase) {
        let mut state = lock(&self.state);
        if !matches!(state.phase, Phase::Ended { .. }) {
            *state = State::new(phase);
            self.changed.notify_one();
        }
    }

    /// From when the connection has to make way for a newcomer.
    fn evictable_at(&self) -> Option<Instant> {
        let state = self.state();
        match state.phase {
            Phase::Receiving | Phase::Idle => Some(state.since + QUIET_GRACE),
            Phase::Sending(_) => Some(state.since + SENDING_GRACE),
            Phase::Collecting | Phase::Ended { .. } => None,
        }
    }
}

/// Lives as long as a response is being sent.
pub struct Delivery(Arc<Connection>);

impl Drop for Delivery {
    fn drop(&mut self) {
        self.0.enter(Phase::Idle);
    }
}

pub struct Connections {
    limits: Limits,
    slots: Arc<Semaphore>,
    table: Mutex<Vec<Weak<Connection>>>,
}

impl Connections {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            slots: Arc::new(Semaphore::new(limits.connections)),
            table: Mutex::default(),
        }
    }

    /// Finds room for a connection, at the cost of a stalled or idle one if need be.
    pub async fn admit(&self) -> Option<Arc<Connection>> {
        let slot = match self.slots.clone().try_acquire_owned() {
            Ok(slot) => slot,
            Err(_) => self.make_room().await?,
        };
        let connection = Arc::new(Connection {
            state: Mutex::new(State::new(Phase::Receiving)),
            changed: Notify::new(),
            limits: self.limits,
            _slot: slot,
        });
        let mut table = lock(&self.table);
        table.retain(|entry| entry.strong_count() > 0);
        table.push(Arc::downgrade(&connection));
        Some(connection)
    }

    async fn make_room(&self) -> Option<OwnedSemaphorePermit> {
        let give_up = Instant::now() + SENDING_GRACE;
        loop {
            let due = self.evict().filter(|due| *due <= give_up)?;
            let now = Instant::now();
            let pause = if due > now {
                QUIET_GRACE.min(due - now)
            } else {
                QUIET_GRACE
            };
            if let Ok(slot) = timeout(pause, self.slots.clone().acquire_owned()).await {
                return slot.ok();
            }
        }
    }

    /// Ends the connection whose grace runs out first, if it has. Returns when that was or will
    /// be, or `None` if every connection is waiting for a collection.
    pub fn evict(&self) -> Option<Instant> {
        let (due, victim) = (self.open().into_iter())
            .filter_map(|connection| Some((connection.evictable_at()?, connection)))
            .min_by_key(|(due, _)| *due)?;
        if due <= Instant::now() {
            victim.end(Refusal::Evicted);
        }
        Some(due)
    }

    /// Starts a response. If too much memory is then pinned, other scrapes are dropped, with
    /// their readers.
    pub fn deliver(&self, connection: &Arc<Connection>, pinned: Option<Pinned>) -> Delivery {
        connection.enter(Phase::Sending(pinned));
        if pinned.is_some() {
            self.shed();
        }
        Delivery(connection.clone())
    }

    fn shed(&self) {
        let mut audiences = self.audiences();
        audiences.sort_unstable_by_key(|it| Reverse(it.pinned.collection.number));
        let Some((newest, older)) = audiences.split_first_mut() else {
            return;
        };
        // Under a memory limit the oldest go first.
        let room = newest.pinned.collection.room_for_readers;
        let older = keep_within(room.unwrap_or(usize::MAX), newest, older);

        // With or without one, so do those that have gone unread longest.
        let largest = older
            .iter()
            .map(Audience::bytes)
            .fold(newest.bytes(), usize::max);
        let budget = self.limits.pinned_bytes.max(PINNED_SCRAPES * largest);
        older.sort_unstable_by_key(|it| Reverse(it.last_write));
        keep_within(budget, newest, older);
    }

    fn audiences(&self) -> Vec<Audience> {
        let mut audiences = HashMap::new();
        for connection in self.open() {
            let state = connection.state();
            let Phase::Sending(Some(pinned)) = state.phase else {
                continue;
            };
            let audience = (audiences.entry(pinned.collection.number)).or_insert(Audience {
                pinned: Pinned { own: 0, ..pinned },
                last_write: state.last_write,
                readers: Vec::new(),
            });
            audience.pinned.snapshot = audience.pinned.snapshot.max(pinned.snapshot);
            audience.pinned.gzip = audience.pinned.gzip.max(pinned.gzip);
            audience.pinned.own += pinned.own;
            audience.last_write = audience.last_write.max(state.last_write);
            audience.readers.push(connection);
        }
        audiences.into_values().collect()
    }

    /// Returns once no request is being answered.
    pub async fn drain(&self) {
        const POLL_INTERVAL: Duration = Duration::from_millis(10);
        let is_busy = |connection: &Arc<Connection>| {
            matches!(
                connection.state().phase,
                Phase::Collecting | Phase::Sending(_)
            )
        };
        while self.open().iter().any(is_busy) {
            sleep(POLL_INTERVAL).await;
        }
    }

    fn open(&self) -> Vec<Arc<Connection>> {
        lock(&self.table).iter().filter_map(Weak::upgrade).collect()
    }
}

/// Returns as many of `others`, in order, as fit `budget` beside `newest`, and evicts the rest.
fn keep_within<'a>(
    budget: usize,
    newest: &Audience,
    others: &'a mut [Audience],
) -> &'a mut [Audience] {
    let mut total = newest.bytes();
    let fits = |audience: &&Audience| {
        total += audience.bytes();
        total <= budget
    };
    let count = others.iter().take_while(fits).count();
    let (kept, evicted) = others.split_at_mut(count);
    for reader in evicted.iter().flat_map(|audience| &audience.readers) {
        reader.end(Refusal::Evicted);
    }
    kept
}
