//! Containers that have a record but no cgroup.
//!
//! A host may have tens of thousands. Each is parsed once, but only the newest keep their
//! identity and are checked on every scrape. The others are checked in turn, and when their
//! cgroup is seen.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::containers::Containers;
use super::roster::{Entry, MAX_ENTRIES, Phase, Rank, Roster};
use super::sources::Sources;
use crate::host::{Fault, HostDir};
use crate::model::{Container, ContainerId, Identity, Role};
use crate::runtimes::{self, Context, Placement, Record, Seen, Store};

/// Says whether a container with this cgroup would be exported.
pub type CgroupFilter = Box<dyn Fn(&[u8]) -> bool + Send>;

#[derive(Clone, Debug)]
pub struct Stopped {
    pub id: ContainerId,
    pub identity: Arc<Identity>,
    pub exit_code: i64,
}

#[derive(Default)]
pub struct StoppedContainers {
    /// `None` lets all pass, and spares finding their cgroups.
    pub filter: Option<CgroupFilter>,
    /// By the runtime's name, while there is a filter.
    placements: BTreeMap<&'static str, Placement>,
    roster: Roster,
    /// Those that are exported.
    newest: BTreeMap<Rank, Stopped>,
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
        self.newest.values().rev()
    }

    /// A container that gains or loses its cgroup changes no directory.
    pub fn expect_change(&mut self, id: &ContainerId) {
        self.roster.expect_change(id);
    }

    pub fn refresh(&mut self, running: &Containers, sources: &mut Sources) {
        let limit = self.limit(&sources.context);
        while self.newest.len() > limit {
            self.newest.pop_first();
        }
        self.follow_placements(sources);
        let newest = &mut self.newest;
        self.roster.list(&sources.stores.known, |gone| {
            gone.rank().and_then(|rank| newest.remove(&rank));
        });
        self.roster.take_turns(self.newest.keys().next().copied());
        for entry in &mut self.roster.entries {
            if entry.is_due() && running.has(&entry.id) {
                entry.rank().and_then(|rank| self.newest.remove(&rank));
                entry.set_running();
            }
        }
        self.check_due(sources);

        if self.call_up(limit) {
            self.check_due(sources);
        }
        self.report(&sources.context);
    }

    fn limit(&self, context: &Context) -> usize {
        (context.options.max_stopped).min(self.room.unwrap_or(usize::MAX))
    }

    /// The filter has to be asked again about every container if the runtime would move them.
    fn follow_placements(&mut self, sources: &mut Sources) {
        for &runtime in runtimes::ALL {
            if self.filter.is_some()
                && runtime.lists_stopped()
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
            let store = &mut sources.stores.known[usize::from(of_store[0].0)];
            let is_placed = self.placements.contains_key(store.runtime.name());
            // A store that cannot be read is reported for its running containers.
            if (is_placed || self.filter.is_none())
                && let Ok(dir) = store.open()
            {
                for &(_, position) in of_store {
                    self.check(position as usize, store, &dir, &mut sources.context);
                }
            }
        }
        due.shrink_to(due.len() * 2);
        due.clear();
        self.due = due;
    }

    fn check(&mut self, position: usize, store: &mut Store, dir: &HostDir, context: &mut Context) {
        let mut entry = self.roster.entries[position];
        let mut seen = Seen {
            fingerprint: entry.fingerprint,
            ..Seen::default()
        };
        let loaded = match store.load(dir, &entry.id, &mut seen, context) {
            Ok(None) => Ok(None),
            Ok(Some(record)) => self.judge(entry.id, record, store, dir, context).map(Some),
            Err(Fault::Missing) => Ok(Some((Phase::Waiting, None))),
            Err(fault) => Err(fault),
        };
        entry.fingerprint = seen.fingerprint;
        match loaded {
            Ok(None) => {}
            Ok(Some((phase, stopped))) => {
                entry.rank().and_then(|rank| self.newest.remove(&rank));
                entry.phase = phase;
                self.newest.extend(entry.rank().zip(stopped));
                if self.newest.len() > self.limit(context) {
                    self.newest.pop_first();
                }
            }
            // It keeps its last good record.
            Err(fault) => {
                let path = store.runtime.record_path(store, &entry.id);
                let message = format_args!("cannot read {}: {fault}", path.display());
                (context.telemetry.errors).report(fault.metadata_kind(), message);
                if fault.is_transient() {
                    return self.roster.entries[position].read_again();
                }
                if entry.rank().is_none_or(|it| !self.newest.contains_key(&it)) {
                    entry.phase = Phase::Waiting;
                }
            }
        }
        entry.count_check();
        self.roster.entries[position] = entry;
    }

    fn judge(
        &self,
        id: ContainerId,
        record: Record,
        store: &Store,
        dir: &HostDir,
        context: &mut Context,
    ) -> Result<(Phase, Option<Stopped>), Fault> {
        // This also keeps out a running container whose cgroup a filter or a limit has left out.
        let Some(exit_code) = record.exit_code else {
            return Ok((Phase::Waiting, None));
        };
        if let Some(filter) = &self.filter
            && let Some(placement) = self.placements.get(store.runtime.name())
            && !filter(&(store.runtime).cgroup(store, dir, &id, placement, context)?)
        {
            return Ok((Phase::Filtered, None));
        }
        // One that failed to start has only the time at which it was made.
        let ended = (record.finished.or(record.metadata.started)).or(record.metadata.created);
        let metadata = Some(Box::new(record.metadata));
        let identity = Arc::new(Identity {
            role: Role::Container(Container { id, metadata }),
            ..Identity::default()
        });
        let stopped = Stopped {
            id,
            identity,
            exit_code,
        };
        Ok((Phase::Ended(ended.unwrap_or(0)), Some(stopped)))
    }
}
