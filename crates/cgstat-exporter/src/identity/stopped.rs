//! Containers that have a record but no cgroup. Nearly all of them do not run.
//!
//! A host may have tens of thousands. Each is parsed once, but only the newest keep their
//! identity and are checked on every scrape. The others are checked in turn, and when their
//! cgroup is seen.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::containers::Containers;
use super::liveness::{Liveness, Presence, Run};
use super::roster::{Entry, MAX_ENTRIES, Phase, Rank, Roster};
use super::sources::Sources;
use crate::host::{Fault, HostDir, optional};
use crate::model::{Container, ContainerId, Identity, Life, Need, Role, RunState};
use crate::runtimes::{self, Cache, Context, Placement, Record, Seen};

/// The most that are exported of those which run without a cgroup or wait for a restart.
const MAX_UNCONFINED: usize = 4096;

/// Says whether a container with this cgroup would be exported.
pub type CgroupFilter = Box<dyn Fn(&[u8]) -> bool + Send>;

#[derive(Clone, Debug)]
pub struct Stopped {
    pub id: ContainerId,
    pub identity: Arc<Identity>,
    pub exit_code: Option<i64>,
}

/// One that is exported.
struct Kept {
    stopped: Stopped,
    /// What its runtime remembers of it.
    cache: Cache,
    /// If its record says that it runs.
    run: Option<Run>,
}

impl Kept {
    /// When it last did anything. One that never started has only the time at which it was made.
    fn time(&self) -> u64 {
        let time = self.stopped.identity.metadata().and_then(|metadata| {
            let ended = metadata.life.and_then(|life| life.last_exit.time);
            (ended.map(|time| time.as_secs()).or(metadata.started)).or(metadata.created)
        });
        time.unwrap_or(0)
    }
}

#[derive(Default)]
pub struct StoppedContainers {
    /// `None` lets all pass, and spares finding their cgroups.
    pub filter: Option<CgroupFilter>,
    /// By the runtime's name. They are kept current only while there is a filter.
    placements: BTreeMap<&'static str, Placement>,
    roster: Roster,
    /// Those that do not run and are exported.
    newest: BTreeMap<Rank, Kept>,
    /// Those that run or restart, to which the limit on stopped ones does not apply.
    unconfined: BTreeMap<ContainerId, Kept>,
    liveness: Liveness,
    /// Reused: the store and the position in the roster of each entry that is to be checked.
    due: Vec<(u16, u32)>,
    has_warned: bool,
    /// The most for which there is memory.
    pub room: Option<usize>,
    /// Some were left out for lack of it.
    pub lacks_room: bool,
}

impl StoppedContainers {
    pub fn iter(&self) -> impl Iterator<Item = &Stopped> {
        let all = self.unconfined.values().chain(self.newest.values().rev());
        all.map(|kept| &kept.stopped)
    }

    /// Whether its cgroup has gone, and its record could not be read since.
    pub fn is_unread(&self, id: &ContainerId) -> bool {
        (self.roster.get(id)).is_some_and(|it| it.phase == Phase::Running && it.is_due())
    }

    /// A container that gains or loses its cgroup changes no directory.
    pub fn expect_change(&mut self, id: &ContainerId) {
        self.roster.expect_change(id);
    }

    pub fn refresh(&mut self, running: &mut Containers, sources: &mut Sources) {
        self.liveness.start_round();
        self.liveness.check_cgroups(running, sources);
        let limit = self.limit(&sources.context);
        while self.newest.len() > limit {
            self.newest.pop_first();
        }
        self.follow_placements(sources);
        let (newest, unconfined) = (&mut self.newest, &mut self.unconfined);
        let mut forget = |entry: &Entry| {
            entry.rank().and_then(|rank| newest.remove(&rank));
            unconfined.remove(&entry.id);
        };
        self.roster.list(&sources.stores, &mut forget);
        for entry in &mut self.roster.entries {
            if entry.is_due() && running.has(&entry.id) {
                forget(entry);
                entry.set_running();
            }
        }
        self.roster.take_turns(self.newest.keys().next().copied());
        self.check_due(sources);

        if self.call_up(limit) {
            self.check_due(sources);
        }
        self.liveness.end_round();
        self.report(&sources.context);
    }

    fn limit(&self, context: &Context) -> usize {
        let room = self.room.unwrap_or(usize::MAX);
        (context.options.max_stopped).min(room.saturating_sub(self.unconfined.len()))
    }

    fn max_unconfined(&self) -> usize {
        MAX_UNCONFINED.min(self.room.unwrap_or(usize::MAX))
    }

    /// The filter has to be asked again about every container if the runtime would move them.
    fn follow_placements(&mut self, sources: &mut Sources) {
        if self.filter.is_none() {
            return self.placements.clear();
        }
        for &runtime in runtimes::ALL {
            if runtime.lists_stopped()
                && sources.stores.has(runtime)
                && let Ok(now) = runtime.placement(sources.finder.dir_of(&[]), &sources.context)
                && self.placements.get(runtime.name()) != Some(&now)
            {
                self.placements.insert(runtime.name(), now);
                self.roster.entries.iter_mut().for_each(Entry::read_again);
            }
        }
    }

    /// Makes due those that should fill the places of exported ones that have gone.
    fn call_up(&mut self, limit: usize) -> bool {
        let ranks = || self.roster.entries.iter().filter_map(Entry::rank);
        let oldest = self.newest.keys().next().copied();
        let bar = oldest.filter(|_| self.newest.len() == limit);
        if limit == 0 || ranks().filter(|&rank| Some(rank) >= bar).count() == self.newest.len() {
            return false;
        }
        let mut ranks: Vec<_> = ranks().collect();
        let surplus = ranks.len().saturating_sub(limit);
        let bar = *ranks.select_nth_unstable(surplus).1;
        for entry in &mut self.roster.entries {
            if (entry.rank()).is_some_and(|rank| rank >= bar && !self.newest.contains_key(&rank)) {
                entry.read_again();
            }
        }
        true
    }

    fn report(&mut self, context: &Context) {
        let ended = self.roster.entries.iter().filter_map(Entry::rank).count();
        let (older, unread) = (ended - self.newest.len(), self.roster.surplus());
        (context.telemetry.stopped_omitted).set((older + unread) as i64);
        let limit = context.options.max_stopped;
        self.lacks_room = older > 0 && self.limit(context) < limit;
        if older > 0 && self.newest.len() == limit && !std::mem::replace(&mut self.has_warned, true)
        {
            log::warn!(
                "only the newest {limit} of {ended} stopped containers are exported; remove old ones, or raise --containers.max-stopped"
            );
        }
        if unread > 0 {
            let message = format_args!(
                "{unread} containers are not read, since {MAX_ENTRIES} are the limit; remove stopped ones"
            );
            (context.telemetry.errors).report(Fault::TooLarge.metadata_kind(), message);
        }
    }

    fn check_due(&mut self, sources: &mut Sources) {
        let mut due = std::mem::take(&mut self.due);
        let entries = self.roster.entries.iter().zip(0..);
        let entries = entries.filter(|(entry, _)| entry.is_due());
        due.extend(entries.map(|(entry, position)| (entry.store, position)));
        due.sort_unstable();
        for of_store in due.chunk_by(|first, second| first.0 == second.0) {
            let index = usize::from(of_store[0].0);
            let store = &mut sources.stores.known[index];
            let is_placed = self.placements.contains_key(store.runtime.name());
            // A store that cannot be read is reported for its running containers.
            if (is_placed || self.filter.is_none())
                && let Ok(dir) = store.open()
            {
                if store.runtime.begin(store, &dir).is_ok() {
                    for &(_, position) in of_store {
                        self.check(position as usize, &dir, sources);
                    }
                }
                let store = &mut sources.stores.known[index];
                store.runtime.end(store);
            }
        }
        due.shrink_to(due.len() * 2);
        due.clear();
        self.due = due;
    }

    fn kept(&mut self, entry: &Entry) -> Option<&mut Kept> {
        match entry.rank() {
            Some(rank) => self.newest.get_mut(&rank),
            None => self.unconfined.get_mut(&entry.id),
        }
    }

    fn check(&mut self, position: usize, dir: &HostDir, sources: &mut Sources) {
        let mut entry = self.roster.entries[position];
        let (store, id) = (usize::from(entry.store), entry.id);
        let cache = self.kept(&entry).map(|it| std::mem::take(&mut it.cache));
        let was_exported = cache.is_some() || entry.phase == Phase::Running;
        let mut seen = Seen {
            fingerprint: entry.fingerprint,
            cache: cache.unwrap_or_default(),
            lacks_cgroup: true,
            is_unconfined: entry.phase == Phase::Unconfined,
        };
        let loaded = sources.stores.known[store].load(dir, &id, &mut seen, &mut sources.context);
        let judged = match loaded {
            Ok(None) => Ok(None),
            Ok(Some(record)) => self.judge(&entry, record, dir, sources).map(Some),
            Err(Fault::Missing) => Ok(Some((Phase::Waiting, None))),
            Err(fault) => Err(fault),
        };
        entry.fingerprint = seen.fingerprint;
        let fault = judged.as_ref().err().copied();
        if let Ok(Some((phase, kept))) = judged {
            self.replace(&mut entry, phase, kept, &sources.context);
        }
        let is_kept = self.kept(&entry).map(|it| it.cache = seen.cache).is_some();
        // It keeps its last good record.
        if let Some(fault) = fault {
            let store = &sources.stores.known[store];
            if fault != Fault::Busy {
                let path = store.runtime.record_path(store, &id);
                let message = format_args!("cannot read {}: {fault}", path.display());
                (sources.context.telemetry.errors).report(fault.metadata_kind(), message);
            }
            if fault.is_transient() {
                return self.roster.entries[position].read_again();
            }
            if !is_kept {
                entry.phase = Phase::Waiting;
            }
        }
        self.confirm_run(&mut entry, was_exported, sources);
        entry.count_check();
        self.roster.entries[position] = entry;
    }

    fn replace(&mut self, entry: &mut Entry, phase: Phase, kept: Option<Kept>, context: &Context) {
        entry.rank().and_then(|rank| self.newest.remove(&rank));
        self.unconfined.remove(&entry.id);
        entry.phase = phase;
        match entry.rank() {
            Some(rank) => self.newest.extend(kept.map(|kept| (rank, kept))),
            None => self.unconfined.extend(kept.map(|kept| (entry.id, kept))),
        }
        // One that is said to run has yet to be confirmed, and must not push another out.
        if entry.rank().is_some() && self.newest.len() > self.limit(context) {
            self.newest.pop_first();
        }
    }

    /// Sees whether a container that is said to run without a cgroup does.
    fn confirm_run(&mut self, entry: &mut Entry, was_exported: bool, sources: &mut Sources) {
        let Some(run) = (self.unconfined.get(&entry.id)).and_then(|it| it.run.as_ref()) else {
            return;
        };
        let presence = self.liveness.presence(&entry.id, run, sources);
        let context = &sources.context;
        let is_in_doubt = presence != Presence::Unconfined;
        // Its series must not break while its record and its cgroup catch up with each other.
        if was_exported && is_in_doubt && !self.liveness.has_lasted(entry.id, run.started) {
            return;
        }
        match presence {
            Presence::Unconfined => {
                let most = self.max_unconfined();
                if self.unconfined.len() > most {
                    let message = format_args!(
                        "of the containers that run without a cgroup, only {most} have a state"
                    );
                    (context.telemetry.errors).report(Fault::TooLarge.metadata_kind(), message);
                    self.replace(entry, Phase::Waiting, None, context);
                }
            }
            Presence::InCgroup => self.replace(entry, Phase::Waiting, None, context),
            Presence::Gone => {
                if let Some(mut kept) = self.unconfined.remove(&entry.id) {
                    kept.run = None;
                    if let Role::Container(it) = &mut Arc::make_mut(&mut kept.stopped.identity).role
                    {
                        it.metadata.get_or_insert_default().life = Some(Life::unrecorded_exit());
                    }
                    self.replace(entry, Phase::Ended(kept.time()), Some(kept), context);
                }
            }
        }
    }

    fn judge(
        &mut self,
        entry: &Entry,
        mut record: Record,
        dir: &HostDir,
        sources: &mut Sources,
    ) -> Result<(Phase, Option<Kept>), Fault> {
        let Some(life) = &mut record.metadata.life else {
            return Ok((Phase::Waiting, None));
        };
        let ended = life.last_exit.time.map(|time| time.as_secs());
        if life.state == RunState::Restarting && self.liveness.is_before_boot(ended, sources) {
            life.state = RunState::Exited;
        }
        let (runs, restarts) = (life.state.has_process(), life.state == RunState::Restarting);
        let cgroup = match runs || self.filter.is_some() {
            true => self.cgroup_of(entry, dir, sources)?,
            false => None,
        };
        if (self.filter.as_ref().zip(cgroup.as_ref())).is_some_and(|(filter, it)| !filter(it)) {
            return Ok((Phase::Filtered, None));
        }
        let run = runs.then_some(Run {
            pid: record.pid,
            started: record.metadata.started,
            cgroup,
        });
        let (id, metadata) = (entry.id, Some(Box::new(record.metadata)));
        let user = sources.stores.known[usize::from(entry.store)].user;
        let user = user.filter(|_| sources.context.needs.has(Need::Owners));
        let identity = Arc::new(Identity {
            role: Role::Container(Container { id, metadata }),
            is_head: false,
            owner: user.map(|uid| sources.users.user(uid)),
        });
        if !sources.context.options.containers.keeps(&identity) {
            return Ok((Phase::Unselected, None));
        }
        let kept = Kept {
            stopped: Stopped {
                id,
                identity,
                exit_code: record.exit_code,
            },
            cache: Cache::default(),
            run,
        };
        let has_room =
            self.unconfined.len() < self.max_unconfined() || self.unconfined.contains_key(&id);
        let phase = match runs || restarts && has_room {
            true => Phase::Unconfined,
            false => Phase::Ended(kept.time()),
        };
        Ok((phase, Some(kept)))
    }

    /// The cgroup that it has while it runs, if it gets one.
    fn cgroup_of(
        &mut self,
        entry: &Entry,
        dir: &HostDir,
        sources: &mut Sources,
    ) -> Result<Option<Vec<u8>>, Fault> {
        let store = &mut sources.stores.known[usize::from(entry.store)];
        let (runtime, context) = (store.runtime, &mut sources.context);
        if !self.placements.contains_key(runtime.name()) {
            let placement = runtime.placement(sources.finder.dir_of(&[]), context)?;
            self.placements.insert(runtime.name(), placement);
        }
        let placement = &self.placements[runtime.name()];
        optional(runtime.cgroup(store, dir, &entry.id, placement, context))
    }
}
