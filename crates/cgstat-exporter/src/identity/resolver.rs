//! Follows cgroups from their discovery to their removal, and keeps their identities current.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use slab::Slab;

use super::claims::{self, ClaimReader, Claims};
use super::container::State;
use super::containers::Containers;
use super::described::Described;
use super::discovery::{self, IdleSearch};
use super::finder::{ProcessFinder, Processes};
use super::inquiry::Inquiry;
use super::lacks;
use super::path::{Ending, Shape};
use super::pods::{self, Pods};
use super::processes;
use super::sources::Sources;
use super::status::{Problems, Status};
use super::stopped::{CgroupFilter, Stopped, StoppedContainers};
use super::succession;
use crate::host::{FaultLog, Procfs, Users};
use crate::model::{Component, ContainerId, Identity, Need, Origin, RuntimeStatus};
use crate::runtimes::{ContainerFilter, Context};

/// A table in the low two bits, and a key in that table above them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(NonZeroU32);

#[derive(Clone, Copy)]
enum Table {
    Containers = 1,
    Pods = 2,
    Described = 3,
}

impl Handle {
    fn new(table: Table, key: usize) -> Option<Self> {
        NonZeroU32::new((key as u32) << 2 | table as u32).map(Self)
    }

    fn split(self) -> (Table, usize) {
        let table = match self.0.get() & 3 {
            1 => Table::Containers,
            2 => Table::Pods,
            _ => Table::Described,
        };
        (table, (self.0.get() >> 2) as usize)
    }
}

pub struct Resolver {
    tracked: Tables,
    stopped: StoppedContainers,
    sources: Sources,
    claims: ClaimReader,
    inquiry: Inquiry,
    idle_search: IdleSearch,
    status: Status,
    has_refreshed: bool,
    /// Shared by all cgroups whose path means nothing.
    plain: Arc<Identity>,
}

impl Resolver {
    /// `cgroupfs` is the hierarchy in which processes are looked for.
    pub fn new(context: Context, cgroupfs: PathBuf) -> Self {
        let faults = FaultLog(context.telemetry.clone());
        Self {
            tracked: Tables::default(),
            stopped: StoppedContainers::default(),
            sources: Sources {
                stores: Default::default(),
                procfs: Procfs::of_host(&context.host),
                finder: ProcessFinder::new(cgroupfs),
                users: Users::new(&context.host, faults.clone()),
                accounts: Default::default(),
                faults,
                context,
            },
            claims: ClaimReader::default(),
            inquiry: Inquiry::default(),
            idle_search: IdleSearch::default(),
            status: Status::default(),
            has_refreshed: false,
            plain: Arc::default(),
        }
    }

    /// Leaves out the stopped containers whose cgroups would not pass `filter`.
    pub fn filter_stopped(mut self, filter: Option<CgroupFilter>) -> Self {
        self.stopped.filter = filter;
        self
    }

    pub fn containers(&self) -> &ContainerFilter {
        &self.sources.context.options.containers
    }

    pub fn claims(&self) -> &Claims {
        &self.claims.claims
    }

    /// Learns which cgroups the runtimes' files claim now.
    pub fn read_claims(&mut self) {
        self.claims.start_scrape(&mut self.sources);
    }

    /// Does so unless that has been done since `time`.
    pub fn read_claims_since(&mut self, time: Instant) {
        self.claims.read_since(time, &mut self.sources);
    }

    /// Reads the claims of the cgroups that have just been tracked. Returns whether any cgroup may
    /// have a new one since the last call.
    pub fn settle_claims(&mut self) -> bool {
        self.claims.settle(&mut self.sources)
    }

    pub fn is_claimed(&self, path: &[u8]) -> bool {
        self.claimed_id(path).is_some()
    }

    /// Whether the claim to the cgroup has come or moved since `handle` was made. A claim that has
    /// only gone leaves the cgroup its name, as any record does.
    pub fn has_outdated_claim(&self, path: &[u8], handle: Option<Handle>) -> bool {
        let tracked = match handle.map(Handle::split) {
            Some((Table::Containers, key)) => Some(&self.tracked.containers.all[key]),
            _ => None,
        };
        let old = tracked.filter(|it| it.ending == Ending::None);
        match self.claimed_id(path) {
            Some(id) => old.is_none_or(|old| old.id != id),
            None => old.is_some_and(|old| self.claims().has(&old.id)),
        }
    }

    fn claimed_id(&self, path: &[u8]) -> Option<ContainerId> {
        self.claims().read(|paths| {
            paths.claimant(Component::last_of(path)?)?;
            match paths.classify(path)? {
                Shape::Container { id, ending, .. } => (ending == Ending::None).then_some(id),
                _ => None,
            }
        })
    }

    fn classify<'a>(&self, path: &'a [u8]) -> Option<Shape<'a>> {
        self.claims().read(|paths| paths.classify(path))
    }

    /// Starts following the cgroup at `path`. `None` if its path means nothing.
    pub fn track(&mut self, path: &[u8]) -> Option<Handle> {
        self.claims.expect_claim();
        let shape = self.classify(path)?;
        let handle = self.tracked.add(path, shape, &mut self.sources)?;
        self.tracked.announce(handle, &mut self.stopped);
        Some(handle)
    }

    pub fn forget(&mut self, handle: Handle) {
        self.tracked.announce(handle, &mut self.stopped);
        match handle.split() {
            (Table::Containers, key) => self.tracked.containers.remove(key),
            (Table::Pods, key) => self.tracked.pods.remove(key),
            (Table::Described, key) => self.tracked.described.remove(key),
        }
    }

    /// Brings every identity up to date. Allocates only for what changed.
    pub fn refresh(&mut self) {
        let (tables, sources) = (&mut self.tracked, &mut self.sources);
        trim(&mut tables.containers.all);
        trim(&mut tables.pods.all);
        trim(&mut tables.described.all);
        sources.stores.follow_symlinks(&sources.context.host);
        let mut problems = tables.refresh(sources);
        if sources.context.needs.has(Need::StoppedContainers) {
            self.idle_search.advance(sources);
        }
        let is_first = !std::mem::replace(&mut self.has_refreshed, true);
        succession::count_doubts(&mut tables.containers, sources, is_first);
        if succession::review(&tables.containers, sources, false) {
            problems = tables.refresh(sources);
        }
        let open = || (tables.containers.iter()).filter(|it| succession::needs_inquiry(it));
        if let Some(has_found) = self.inquiry.make_if_due(open, sources) {
            if has_found {
                problems = tables.refresh(sources);
            }
            if succession::review(&tables.containers, sources, true) {
                problems = tables.refresh(sources);
            }
        }
        claims::report(sources);
        processes::choose(&mut tables.containers, &mut tables.pods, sources);
        tables.described.choose_processes(sources);
        self.status.update(
            tables.containers.iter(),
            problems,
            &self.inquiry.causes,
            sources,
        );
        if sources.context.needs.has(Need::StoppedContainers) {
            self.stopped.refresh(&mut tables.containers, sources);
        }
        lacks::report(sources);
    }

    /// A changed identity is always a new `Arc`, as long as the caller keeps a clone of the old one.
    pub fn get(&self, handle: Option<Handle>) -> (&Arc<Identity>, Processes) {
        match handle {
            Some(handle) => self.tracked.get(handle),
            None => (&self.plain, Processes::default()),
        }
    }

    /// Finds one cgroup's identity now, without following it or warning of a missing name.
    pub fn look_up(&mut self, path: &[u8]) -> Arc<Identity> {
        self.look_up_as(path, || State::Unsearched)
    }

    /// The same for a cgroup that has been looked up before. Unlike a new container, it does not
    /// make the runtimes' settings be read afresh.
    pub fn look_up_again(&mut self, path: &[u8]) -> Arc<Identity> {
        self.look_up_as(path, || State::Unknown)
    }

    fn look_up_as(&mut self, path: &[u8], state: fn() -> State) -> Arc<Identity> {
        let mut tables = Tables::default();
        let handle =
            (self.classify(path)).and_then(|shape| tables.add(path, shape, &mut self.sources));
        let Some(handle) = handle.filter(|_| !self.is_passed_over(path)) else {
            return self.plain.clone();
        };
        for (_, container) in tables.containers.iter_mut() {
            container.state = state();
        }
        tables.announce(handle, &mut self.stopped);
        tables.refresh(&mut self.sources);
        tables.get(handle).0.clone()
    }

    /// Whether the last refresh found that `path` only looks like a container's head.
    pub fn is_passed_over(&self, path: &[u8]) -> bool {
        matches!(self.classify(path), Some(Shape::Container { id, place, .. })
            if self.tracked.containers.is_passed_over(&id, &place))
    }

    /// As of the last refresh.
    pub fn stopped(&self) -> impl Iterator<Item = &Stopped> {
        self.stopped.iter()
    }

    /// The identity of a container that is between its cgroup and its record: the first was there
    /// at the last refresh and is not left out, or the second could not be read.
    pub fn while_stopping<'a>(
        &'a self,
        id: &ContainerId,
        last: &'a Arc<Identity>,
    ) -> Option<&'a Arc<Identity>> {
        let Some(container) = self.tracked.containers.chosen(id) else {
            return self.stopped.is_unread(id).then_some(last);
        };
        let hex = id.hex();
        let [id, suffix] = container.ending.of(&hex);
        let path = [&container.place.stem, id, suffix].concat();
        let passes = self.stopped.filter.as_ref().is_none_or(|it| it(&path))
            && self.containers().keeps(&container.identity);
        (passes && container.identity.metadata().is_some()).then_some(&container.identity)
    }

    /// Keeps no more than there is memory for, from the next refresh on.
    pub fn limit_stopped(&mut self, room: usize) {
        self.stopped.room = Some(room);
    }

    pub fn lacks_room_for_stopped(&self) -> bool {
        self.stopped.lacks_room
    }

    /// Every store that is read. Between upheavals, the list only grows.
    pub fn origins(&self) -> impl Iterator<Item = &Arc<Origin>> {
        let stores = &self.sources.stores;
        let all = stores.known.iter().zip(&stores.standings);
        all.filter(|it| it.1.is_active()).map(|it| &it.0.origin)
    }

    /// Counts the times that a store was abandoned, taken back or moved.
    pub fn upheavals(&self) -> u64 {
        self.sources.stores.upheavals
    }

    pub fn runtimes(&self) -> Vec<RuntimeStatus> {
        self.status.runtimes(&self.sources.stores)
    }
}

#[derive(Default)]
struct Tables {
    containers: Containers,
    pods: Pods,
    described: Described,
}

impl Tables {
    fn add(&mut self, path: &[u8], shape: Shape<'_>, sources: &mut Sources) -> Option<Handle> {
        match shape {
            Shape::Container {
                id,
                ending,
                mut place,
            } => {
                place.user = place
                    .user
                    .or_else(|| discovery::delegate(path, &mut sources.finder));
                Handle::new(Table::Containers, self.containers.add(id, ending, place))
            }
            Shape::Pod(uid) => Handle::new(Table::Pods, self.pods.add(uid)),
            Shape::Described(description) => {
                let key = self.described.add(path, description, sources.context.needs);
                Handle::new(Table::Described, key)
            }
        }
    }

    /// Tells `stopped` that a container's cgroup has come or gone.
    fn announce(&self, handle: Handle, stopped: &mut StoppedContainers) {
        if let (Table::Containers, key) = handle.split() {
            stopped.expect_change(&self.containers.all[key].id);
        }
    }

    fn refresh(&mut self, sources: &mut Sources) -> Problems {
        sources.users.expire();
        let problems = self.containers.refresh(sources, &mut self.pods);
        // The log directories are only a second source, and need not be there.
        let named = self.pods.name_from_logs(&sources.context.host);
        let _ = sources.faults.check(named, format_args!("{}", pods::LOGS));
        self.described.complete(sources);
        problems
    }

    fn get(&self, handle: Handle) -> (&Arc<Identity>, Processes) {
        match handle.split() {
            (Table::Containers, key) => {
                let container = &self.containers.all[key];
                (&container.identity, container.processes)
            }
            (Table::Pods, key) => {
                let pod = &self.pods.all[key];
                let (first, network) = (None, pod.network_pid);
                (&pod.identity, Processes { first, network })
            }
            (Table::Described, key) => (&self.described.all[key], self.described.processes(key)),
        }
    }
}

/// Gives back the memory of a spike that has passed.
fn trim<T>(table: &mut Slab<T>) {
    if table.capacity() > 64.max(table.len() * 4) {
        table.shrink_to_fit();
    }
}
