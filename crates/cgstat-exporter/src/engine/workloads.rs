//! Names what the exit watcher reports, and enters it in the ledger.
//!
//! A container that lives between two scrapes has to be named while it still runs, since its
//! runtime may remove its files with its last process. So a thread of its own does this as soon as
//! a notice comes. While a scrape has the lock, the scrape does it, between two workloads.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};

use super::ledger::{Ledger, Member, SeenBy, Sighting};
use crate::cgroups::{Filter, Notice, Probe, Watcher};
use crate::host::Inotify;
use crate::identity::{Handle, Resolver, is_container_or_pod};
use crate::lock::lock;
use crate::metrics::{Snapshot, Subject};
use crate::model::{Component, Count, Identity, Inode, WorkloadKind};

/// While this many notices wait, the watcher waits too, and the kernel queues its events.
const MAX_NOTICES: usize = 4096;
/// After working for so long, the naming thread pauses to let a scrape have the lock.
const TURN: Duration = Duration::from_millis(50);
const PAUSE: Duration = Duration::from_millis(1);
/// An identity that is incomplete when its workload starts is looked up again after the first of
/// these times, then after twice as long, and so on up to the second.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(640)];
const MAX_RETRIES: usize = 256;

pub struct Workloads {
    pub resolver: Resolver,
    pub ledger: Ledger,
    pub probe: Probe,
    pub filter: Arc<Filter>,
    notices: Option<Receiver<Box<Notice>>>,
    /// For each head, when it is due and how long the wait for that was.
    retries: BTreeMap<Box<[u8]>, (Instant, Duration)>,
}

impl Workloads {
    pub fn new(resolver: Resolver, ledger: Ledger, probe: Probe, filter: Arc<Filter>) -> Self {
        Self {
            resolver,
            ledger,
            probe,
            filter,
            notices: None,
            retries: BTreeMap::new(),
        }
    }

    pub fn is_watching(&self) -> bool {
        self.notices.is_some()
    }

    /// Starts both threads. They end at the first notice after `shared` has been dropped.
    pub fn watch(shared: &Arc<Mutex<Self>>, inotify: Inotify) -> io::Result<()> {
        let (sender, notices) = sync_channel(MAX_NOTICES);
        let this = &mut *lock(shared);
        // The watcher's filter judges each cgroup once.
        this.resolver.read_claims_since(Instant::now());
        let watcher = Watcher::new(inotify, this.probe.clone(), this.filter.clone());
        let shared = Arc::downgrade(shared);
        let namer = thread::Builder::new().name("names".into()).spawn(move || {
            while let Some(due) = shared.upgrade().map(|it| lock(&it).catch_up(&mut { TURN })) {
                match due {
                    Some(due) => {
                        thread::park_timeout(due.saturating_duration_since(Instant::now()))
                    }
                    None => thread::park(),
                }
            }
        })?;
        let send = move |notice| {
            let is_sent = sender.send(Box::new(notice)).is_ok();
            namer.thread().unpark();
            is_sent
        };
        let exits = thread::Builder::new().name("exits".into());
        exits.spawn(|| watcher.run(send))?;
        this.notices = Some(notices);
        Ok(())
    }

    /// Handles notices and the retries that are due, and takes the time for that off `time_left`.
    /// Returns when to come again, unless only a new notice calls for that.
    pub fn catch_up(&mut self, time_left: &mut Duration) -> Option<Instant> {
        while !time_left.is_zero()
            && let Ok(notice) = self.notices.as_ref()?.try_recv()
        {
            let began = Instant::now();
            self.handle(&notice);
            *time_left = time_left.saturating_sub(began.elapsed());
        }
        if time_left.is_zero() {
            return Some(Instant::now() + PAUSE);
        }
        let earliest = self.retries.values().map(|&(due, _)| due).min()?;
        if earliest <= Instant::now() {
            self.retry();
        }
        Some(earliest)
    }

    /// Starts following a cgroup that a scrape has found.
    pub fn track(&mut self, path: &[u8]) -> Option<Handle> {
        let handle = self.resolver.track(path);
        if self.resolver.get(handle).0.is_head {
            self.mark_holders(path);
        }
        handle
    }

    /// Has the workload of a new cgroup sampled. This stands in for the watcher's notice.
    pub fn discover(&mut self, path: &[u8]) {
        if let Some(head) = self.head_of(path).filter(|head| self.is_head(head)) {
            let subject = self.look_up(head);
            self.ledger.discovered(&subject, Instant::now());
            self.retry_if_incomplete(&subject, RETRY_DELAYS[0]);
        }
    }

    /// Whether flags leave out the container that has this cgroup.
    pub fn leaves_out(&self, path: &[u8], identity: &Identity, is_head: bool) -> bool {
        let containers = self.resolver.containers();
        match identity.metadata() {
            _ if containers.is_empty() => false,
            Some(_) => !containers.keeps(identity),
            // Its name may be known from before a restart.
            None => {
                is_head
                    && !containers.keeps(
                        self.ledger
                            .subject(path)
                            .map_or(identity, Subject::identity),
                    )
            }
        }
    }

    /// Takes the head of a container that a scrape leaves out.
    pub fn leave_out(&mut self, head: &Subject) {
        self.ledger.left_out(head, Instant::now());
        let is_unwanted = self.resolver.containers().rules_out(head.identity());
        self.probe.unwanted.set(head.path(), is_unwanted);
    }

    /// Adds what has ended, after a scrape's walk.
    pub fn finish_scrape(&mut self, began: Instant, out: &mut Snapshot) {
        self.ledger.finish_scrape(began, out, Instant::now());
        let containers = self.resolver.containers();
        self.probe.unwanted.retain(|head| {
            (self.ledger.subject(head)).is_some_and(|it| containers.rules_out(it.identity()))
        });
    }

    /// Tells the ledger which cgroups are no heads, now that `head` is below them.
    fn mark_holders(&mut self, head: &[u8]) {
        let holders = self.resolver.claims().read(|paths| paths.holders_of(head));
        for holder in holders.into_iter().filter(|_| self.filter.includes(head)) {
            self.ledger.mark_holder(holder, Instant::now());
        }
    }

    /// A bundle, and with it its claim, may be gone before its container's end is handled. The
    /// ledger then still knows the container.
    fn head_of<'a>(&self, path: &'a [u8]) -> Option<&'a [u8]> {
        let mut cgroups = Component::all_of(path).map(|cgroup| cgroup.path);
        (cgroups.find(|path| self.is_known_container(path)))
            // Below one that is named by an ID, only the path tells a pod from a container.
            .filter(|path| !is_container_or_pod(path))
            .or_else(|| self.resolver.claims().read(|paths| paths.head_of(path)))
    }

    fn is_known_container(&self, path: &[u8]) -> bool {
        let kind = (self.ledger.subject(path)).and_then(|known| known.identity().workload());
        kind == Some(WorkloadKind::Container)
    }

    fn handle(&mut self, notice: &Notice) {
        self.resolver.read_claims_since(notice.read_at);
        let head = self.head_of(&notice.path);
        head.inspect(|head| self.mark_holders(head));
        let head = head.filter(|head| self.is_head(head));
        let (path, last) = (
            head.unwrap_or(&notice.path),
            notice.ended.unwrap_or_default(),
        );
        let known = self.ledger.subject(path).cloned();
        let is_of_interest = known.is_some() || last.counts.has_any(Count::OomKills);
        if head.is_none() && !(is_of_interest && self.is_exported(path, false)) {
            return;
        }

        let is_own = path.len() == notice.path.len();
        let of_level = |level: Option<&(Inode, _)>| level.copied().unwrap_or_default();
        let (inode, started) = of_level(notice.lineage.get(Component::all_of(path).count()));
        let mut own = if is_own { last } else { Default::default() };
        // Slurm removes a job's cgroup too quickly for the watcher, but its steps end earlier.
        if !is_own && notice.ended.is_some() {
            own.usage = self.probe.usage(path, inode);
        }
        // Unlike an ID, a name that a bundle claims can pass from one container to another.
        let has_started = is_own && notice.ended.is_none();
        let is_outdated =
            self.resolver.is_claimed(path) && (has_started || !self.is_known_container(path));
        let complete = known.filter(|subject| subject.identity().unknowns() == 0 && !is_outdated);
        let was_complete = complete.is_some();
        let subject = complete.unwrap_or_else(|| self.look_up(path));
        let is_unwanted = self.resolver.containers().rules_out(subject.identity());
        self.probe.unwanted.set(path, is_unwanted && head.is_some());
        let member = match is_own {
            true => Member::head(last.counts),
            false => Member::inner(&notice.path, of_level(notice.lineage.last()).0, last.counts),
        };
        let mut sighting = Sighting {
            subject: &subject,
            inode,
            started,
            members: &[member],
            usage: own.usage,
            allowance: own.allowance,
            read_at: notice.read_at,
        };
        if notice.ended.is_some() {
            return self.ledger.notify(&sighting, SeenBy::End, Instant::now());
        }
        // At its end the limits may be gone before they are read. A job gets them after its first
        // process, but before its tasks show whose it is.
        if is_own || !was_complete {
            sighting.allowance = self.probe.allowance(path, inode);
        }
        self.ledger.notify(&sighting, SeenBy::Start, Instant::now());
        self.retry_if_incomplete(&subject, RETRY_DELAYS[0]);
    }

    /// Looks up the incomplete identities that are due.
    pub fn retry(&mut self) {
        let now = Instant::now();
        let due: Vec<_> = self
            .retries
            .extract_if(.., |_, (due, _)| *due <= now)
            .collect();
        for (path, (_, delay)) in due {
            if (self.ledger.subject(&path)).is_some_and(|known| known.identity().unknowns() > 0) {
                let subject = self.look_up(&path);
                self.ledger.learn(&subject, now);
                self.retry_if_incomplete(&subject, delay * 2);
            }
        }
    }

    fn retry_if_incomplete(&mut self, subject: &Subject, delay: Duration) {
        let has_room = delay <= RETRY_DELAYS[1] && self.retries.len() < MAX_RETRIES;
        if has_room && subject.identity().unknowns() > 0 {
            self.retries
                .insert(subject.path().into(), (Instant::now() + delay, delay));
        }
    }

    fn look_up(&mut self, path: &[u8]) -> Subject {
        let identity = match self.ledger.subject(path) {
            Some(_) => self.resolver.look_up_again(path),
            None => self.resolver.look_up(path),
        };
        Subject::of_cgroup(path, &identity)
    }

    /// Whether a scrape would take `path` for a head, as its path suggests.
    fn is_head(&self, path: &[u8]) -> bool {
        !self.ledger.rules_out_head(path)
            && !self.resolver.is_passed_over(path)
            && self.is_exported(path, true)
    }

    fn is_exported(&self, path: &[u8], is_head: bool) -> bool {
        let is_container_or_pod = self.is_known_container(path)
            || (self.resolver.claims()).read(|paths| paths.is_container_or_pod(path));
        self.filter.includes(path) && self.filter.exports(path, is_container_or_pod, is_head)
    }
}
