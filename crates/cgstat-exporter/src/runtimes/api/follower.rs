//! The thread that keeps the table of health current, or else takes it away.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::client::Client;
use super::endpoint::Endpoint;
use super::failure::Failure;
use super::messages::{EVENT_FILTER, Event, Events, parse_list};
use super::table::{Change, Table};
use crate::lock::lock;
use crate::model::ContainerId;
use crate::telemetry::{Telemetry, Topic};

const LIST: &str = "/containers/json";
/// A frozen daemon and an idle one send the same events: none.
const PING_INTERVAL: Duration = Duration::from_secs(3);
/// The least time from one subscription to the next.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// The least time between two lists, however many containers start.
const LIST_INTERVAL: Duration = Duration::from_millis(500);
/// Docker drops the events that a reader is too slow for, and a proxy may drop an idle stream or
/// hold events back. Each new subscription comes with a list, which makes up for that.
const SUBSCRIPTION_TIME: Duration = Duration::from_secs(30);
/// For more containers than these, the whole list is asked for.
const MAX_DOUBTS: usize = 16;
const SOURCE: &str = "daemon";

/// What the thread shares with scrapes. It ends when nothing else holds this.
pub struct Follower {
    pub endpoint: Endpoint,
    pub telemetry: Arc<Telemetry>,
    pub answer: Mutex<Option<Answer>>,
}

pub struct Answer {
    pub table: Table,
    /// When Docker last showed that it was at work.
    pub confirmed: Instant,
}

/// The containers whose events have left their health open.
enum Doubts {
    Few(BTreeSet<ContainerId>),
    All,
}

impl Doubts {
    const NONE: Self = Self::Few(BTreeSet::new());

    fn note(&mut self, id: ContainerId, change: Change) {
        let Self::Few(ids) = self else { return };
        match change {
            Change::Started | Change::Other if ids.len() == MAX_DOUBTS => *self = Self::All,
            Change::Started | Change::Other => drop(ids.insert(id)),
            Change::Result(_) | Change::Ended => drop(ids.remove(&id)),
            Change::Paused => {}
        }
    }

    fn is_empty(&self) -> bool {
        matches!(self, Self::Few(ids) if ids.is_empty())
    }
}

impl Follower {
    pub fn run(self: Arc<Self>) {
        let mut is_in_outage = false;
        while self.is_wanted() {
            let started = Instant::now();
            if let Err(failure) = self.follow() {
                let had_answered = lock(&self.answer).take().is_some();
                // A daemon that stops resets connections, then refuses them, then has no socket.
                if had_answered || !(is_in_outage && failure.is_outage()) {
                    self.report(&failure);
                }
                is_in_outage = failure.is_outage();
            }
            std::thread::sleep(RETRY_INTERVAL.saturating_sub(started.elapsed()));
        }
    }

    fn is_wanted(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1
    }

    pub fn report(&self, failure: &Failure) {
        let endpoint = &self.endpoint;
        let message = format_args!("health is left out, because Docker at {endpoint} {failure}");
        (self.telemetry.missing).report(Topic::Health, SOURCE, message);
    }

    /// Follows one subscription to its end, which is no failure unless the next cannot be had.
    fn follow(self: &Arc<Self>) -> Result<(), Failure> {
        let client = Client::new(&self.endpoint)?;
        // Events wait in the stream while a list is read, so none can fall between the two.
        let mut events = Events::new(client.get("/events", &filters(EVENT_FILTER))?);
        self.list_all(&client)?;
        let (started, mut doubts) = (Instant::now(), Doubts::NONE);
        let (mut ping_due, mut list_due) = (started + PING_INTERVAL, started);
        while self.is_wanted() && started.elapsed() < SUBSCRIPTION_TIME {
            let now = Instant::now();
            if !doubts.is_empty() && now >= list_due {
                self.settle(&client, std::mem::replace(&mut doubts, Doubts::NONE))?;
                list_due = Instant::now() + LIST_INTERVAL;
                ping_due = Instant::now() + PING_INTERVAL;
            } else if now >= ping_due {
                ping(&client)?;
                self.confirm();
                ping_due = Instant::now() + PING_INTERVAL;
            }
            events.stream.get_mut().deadline = match doubts.is_empty() {
                true => ping_due,
                false => ping_due.min(list_due),
            };
            match events.read() {
                Ok(Event::Changed(id, change)) => {
                    self.edit(|table| table.apply(id, change))?;
                    doubts.note(id, change);
                }
                Ok(Event::Irrelevant) => {}
                Ok(Event::Unreadable) => doubts = Doubts::All,
                Err(error) if error.kind() == ErrorKind::TimedOut => {}
                Ok(Event::EndOfStream) | Err(_) => break,
            }
        }
        Ok(())
    }

    pub fn list_all(&self, client: &Client<'_>) -> Result<(), Failure> {
        let (table, confirmed) = (parse_list(client.get(LIST, "")?)?, Instant::now());
        self.telemetry.missing.clear(Topic::Health, SOURCE);
        *lock(&self.answer) = Some(Answer { table, confirmed });
        Ok(())
    }

    fn settle(&self, client: &Client<'_>, doubts: Doubts) -> Result<(), Failure> {
        let Doubts::Few(ids) = doubts else {
            return self.list_all(client);
        };
        let filter = serde_json::json!({"id": Vec::from_iter(ids.iter().map(ToString::to_string))});
        let listed = parse_list(client.get(LIST, &filters(&filter.to_string()))?)?;
        self.edit(|table| ids.iter().try_for_each(|&id| table.update(id, &listed)))?;
        self.confirm();
        Ok(())
    }

    fn edit(&self, edit: impl FnOnce(&mut Table) -> Result<(), Failure>) -> Result<(), Failure> {
        (lock(&self.answer).as_mut()).map_or(Ok(()), |answer| edit(&mut answer.table))
    }

    fn confirm(&self) {
        if let Some(answer) = &mut *lock(&self.answer) {
            answer.confirmed = Instant::now();
        }
    }
}

fn ping(client: &Client<'_>) -> Result<(), Failure> {
    match client.get("/_ping", "") {
        // A proxy's refusal says nothing about the daemon behind it.
        Err(Failure::Status(status, _)) if status.is_client_error() => {
            client.get(LIST, "?limit=1").map(drop)
        }
        answer => answer.map(drop),
    }
}

/// The query for a filter in JSON.
fn filters(json: &str) -> String {
    let encoded = percent_encoding::utf8_percent_encode(json, percent_encoding::NON_ALPHANUMERIC);
    format!("?filters={encoded}")
}
