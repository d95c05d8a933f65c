//! Gives a scrape what Docker has said of its containers' health, without waiting for it.

use std::io;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::client::{Client, TIME_TO_ANSWER};
use super::endpoint::Endpoint;
use super::failure::Failure;
use super::follower::Follower;
use super::table::Table;
use crate::lock::lock;
use crate::model::{ContainerId, Health};
use crate::telemetry::{Telemetry, Topic};

/// The follower gives up sooner, unless it is held up itself, as by a name server.
const MAX_AGE: Duration = Duration::from_secs(10);
/// A container has its cgroup for a moment before Docker says that it has started.
const TIME_TO_BE_LISTED: Duration = Duration::from_secs(30);
const NO_FLAG: &str = "the results of Docker's health checks are left out, because only its API has them: \
    pass --docker.host=unix:///run/docker.sock or a read-only proxy's tcp://HOST:PORT, or --no-collector.health";

pub struct Daemon {
    /// `None` without `--docker.host`.
    follower: Option<Arc<Follower>>,
    thread: Option<JoinHandle<()>>,
    /// A container with a check that Docker does not list, and since when.
    stranger: Option<(ContainerId, Instant)>,
    telemetry: Arc<Telemetry>,
}

/// One scrape's questions.
pub struct Lookup<'a> {
    table: Option<&'a Table>,
    /// The least of the IDs that have a check and no result.
    unanswered: Option<ContainerId>,
}

impl Lookup<'_> {
    /// Takes a running container, and whether its files name a check.
    pub fn health(&mut self, id: &ContainerId, has_check: bool) -> Option<Health> {
        let health = self.table.and_then(|table| table.health(id, has_check));
        if has_check && health.is_none() {
            self.unanswered = Some(self.unanswered.map_or(*id, |other| other.min(*id)));
        }
        health
    }
}

impl Daemon {
    /// Opens no connection yet.
    pub fn new(endpoint: Option<&Endpoint>, telemetry: Arc<Telemetry>) -> Self {
        let follower = |endpoint: &Endpoint| Follower {
            endpoint: endpoint.clone(),
            telemetry: telemetry.clone(),
            answer: Mutex::default(),
        };
        Self {
            follower: endpoint.map(follower).map(Arc::new),
            thread: None,
            stranger: None,
            telemetry,
        }
    }

    /// Starts the thread that follows Docker's events, unless it runs.
    pub fn follow(&mut self) {
        if let Some(follower) = &self.follower
            && self.thread.as_ref().is_none_or(JoinHandle::is_finished)
        {
            let follower = follower.clone();
            self.thread = self.spawn(move || follower.run());
        }
    }

    /// Asks for one list and waits for it, for a process that makes only one scrape.
    pub fn ask_once(&self) {
        let Some(follower) = &self.follower else {
            return;
        };
        let ((sender, answer), shared) = (mpsc::channel(), follower.clone());
        // On a thread, because the search for a host's name has no deadline.
        let thread = self.spawn(move || {
            let client = Client::new(&shared.endpoint).map_err(Failure::from);
            let _ = sender.send(client.and_then(|client| shared.list_all(&client)));
        });
        let late = |_| Err(Failure::Io(io::ErrorKind::TimedOut.into()));
        if thread.is_some()
            && let Err(failure) = answer.recv_timeout(TIME_TO_ANSWER).unwrap_or_else(late)
        {
            follower.report(&failure);
        }
    }

    fn spawn(&self, work: impl FnOnce() + Send + 'static) -> Option<JoinHandle<()>> {
        let missing = &self.telemetry.missing;
        let thread = thread::Builder::new().name("health".into()).spawn(work);
        match &thread {
            Ok(_) => missing.clear(Topic::Health, "thread"),
            Err(error) => missing.report(Topic::Health, "thread", format_args!(
                "Docker's health is left out, because a thread cannot start ({error}): raise pids.max or ulimit -u"
            )),
        }
        thread.ok()
    }

    /// Lets a scrape look up its containers, and says why if one with a check got no result.
    pub fn look_up(&mut self, scrape: impl FnOnce(&mut Lookup<'_>)) {
        let answer = self.follower.as_ref().map(|it| lock(&it.answer));
        let current = (answer.as_deref().and_then(Option::as_ref))
            .filter(|answer| answer.confirmed.elapsed() < MAX_AGE);
        let mut lookup = Lookup {
            table: current.map(|answer| &answer.table),
            unanswered: None,
        };
        scrape(&mut lookup);

        // If Docker does not answer at all, the follower says so.
        let stranger = lookup.unanswered.filter(|_| current.is_some());
        self.stranger = stranger.map(|id| match self.stranger {
            Some(known) if known.0 == id => known,
            _ => (id, Instant::now()),
        });
        let missing = &self.telemetry.missing;
        let report =
            |message: std::fmt::Arguments<'_>| missing.report(Topic::Health, "checks", message);
        match (&self.follower, self.stranger) {
            (None, _) if lookup.unanswered.is_some() => report(format_args!("{NO_FLAG}")),
            (Some(follower), Some((_, since))) if since.elapsed() >= TIME_TO_BE_LISTED => {
                report(format_args!(
                    "the health of some containers is left out, because Docker at {} does not list them: point --docker.host at the daemon that runs them, leave them out with --cgroup.exclude, or pass --no-collector.health",
                    follower.endpoint
                ));
            }
            _ => missing.clear(Topic::Health, "checks"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtimes::api::follower::Answer;
    use crate::runtimes::api::table::Status;

    const LISTED: [u8; 64] = [b'a'; 64];

    /// One that has listed a healthy container. It never connects.
    fn answered_at(confirmed: Instant) -> Daemon {
        let endpoint = Endpoint::Unix("/nowhere".into());
        let daemon = Daemon::new(Some(&endpoint), Arc::new(Telemetry::new().unwrap()));
        let (mut table, id) = (Table::default(), ContainerId::parse(&LISTED).unwrap());
        table.set(id, Status::Stated(Health::Healthy)).unwrap();
        *lock(&daemon.follower.as_ref().unwrap().answer) = Some(Answer { table, confirmed });
        daemon
    }

    fn health(daemon: &mut Daemon, id: [u8; 64]) -> Option<Health> {
        let mut health = None;
        daemon.look_up(|it| health = it.health(&ContainerId::parse(&id).unwrap(), true));
        health
    }

    #[test]
    fn an_old_answer_is_not_used_even_if_the_follower_is_held_up() {
        let fresh = health(&mut answered_at(Instant::now()), LISTED);
        let old = health(&mut answered_at(Instant::now() - MAX_AGE), LISTED);
        assert_eq!((fresh, old), (Some(Health::Healthy), None));
    }

    #[test]
    fn only_a_container_that_stays_unlisted_is_blamed_on_another_daemon() {
        let mut daemon = answered_at(Instant::now());
        let mut causes_later = |id| {
            if let Some((_, since)) = &mut daemon.stranger {
                *since -= TIME_TO_BE_LISTED;
            }
            health(&mut daemon, id);
            daemon.telemetry.missing.list().len()
        };
        let ids = [[b'b'; 64], [b'c'; 64], [b'c'; 64], LISTED];
        assert_eq!(ids.map(&mut causes_later), [0, 0, 1, 0]);
    }
}
