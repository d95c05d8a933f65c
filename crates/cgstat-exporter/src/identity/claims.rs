//! The cgroups that are containers because a runtime's files say so, and not by their names.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::path::{self, Claimant, Paths};
use super::sources::Sources;
use super::units;
use crate::host::Fingerprint;
use crate::lock::lock;
use crate::model::{Component, ContainerId};
use crate::runtimes::{self, Store, Whereabouts};
use crate::telemetry::Topic;

/// Between scrapes, stores are searched for no more often than this.
const SEARCH_INTERVAL: Duration = Duration::from_secs(1);
const SOURCE_OF_COMPLAINTS: &str = "bundles";

/// Clones share one table, so the exit watcher's thread can have one.
#[derive(Clone, Default)]
pub struct Claims(Arc<Mutex<Arc<Table>>>);

impl Claims {
    pub fn read<T>(&self, ask: impl FnOnce(Paths<'_>) -> T) -> T {
        let table = lock(&self.0).clone();
        ask(Paths(&|cgroup| table.claimant(cgroup)))
    }
}

#[derive(Default, PartialEq, Eq)]
struct Table {
    by_path: HashMap<Box<[u8]>, Claim>,
    by_end: HashMap<Box<[u8]>, Claim>,
    by_id: HashMap<ContainerId, Claim>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Claim {
    claimant: Claimant,
    /// The owner of a rootless runtime, which can claim nothing outside that user's slice.
    user: Option<u32>,
}

impl Table {
    fn claimant(&self, cgroup: Component<'_>) -> Option<Claimant> {
        let path = cgroup.path;
        let ends = memchr::memchr_iter(b'/', path).take_while(|_| !self.by_end.is_empty());
        let by_id = || self.by_id.get(&path::id_in(cgroup)?.1);
        (self.by_path.get(path).into_iter())
            .chain(ends.filter_map(|start| self.by_end.get(&path[start..])))
            .chain((!self.by_id.is_empty()).then(by_id).flatten())
            .find(|claim| claim.user.is_none() || claim.user == units::user(cgroup))
            .map(|claim| claim.claimant)
    }

    /// Of two claims to one cgroup, the first stays.
    fn add(&mut self, whereabouts: &Whereabouts, claim: Claim) {
        let (table, path) = match whereabouts {
            Whereabouts::At(path) => (&mut self.by_path, path),
            Whereabouts::EndsWith(names) => (&mut self.by_end, names),
            Whereabouts::NamedById => {
                self.by_id.entry(claim.claimant.id).or_insert(claim);
                return;
            }
        };
        // Most containers are known by their names, so on most hosts the table stays empty.
        if Component::last_of(path).is_some_and(path::can_be_claimed) {
            table.entry(path.clone()).or_insert(claim);
        }
    }
}

/// Keeps the claims current.
#[derive(Default)]
pub struct ClaimReader {
    pub claims: Claims,
    /// The state of the stores that the table was made from.
    state: Fingerprint,
    read_at: Option<Instant>,
    searched_at: Option<Instant>,
    /// The table has changed since the followed cgroups were last held against it.
    has_changed: bool,
    /// Cgroups have been found since then.
    pub has_new_cgroups: bool,
}

impl ClaimReader {
    /// Looks for the stores of the runtimes that name their cgroups, as no path leads to those.
    /// Unless it `is_thorough`, one store of a runtime is enough.
    pub fn search(&mut self, sources: &mut Sources, is_thorough: bool) {
        self.searched_at = Some(Instant::now());
        for &runtime in runtimes::ALL.iter().filter(|it| it.names_cgroups()) {
            if is_thorough || !sources.stores.is_complete(runtime) {
                sources.stores.discover(runtime, &sources.context);
            }
        }
    }

    /// Makes sure of every claim that was made before `time`. One reading serves a run of notices.
    pub fn read_since(&mut self, time: Instant, sources: &mut Sources) {
        if self.read_at > Some(time) {
            return;
        }
        if (self.searched_at).is_none_or(|at| at.elapsed() >= SEARCH_INTERVAL) {
            self.search(sources, true);
        }
        self.read(sources);
    }

    /// Makes sure of the claims to new cgroups, and returns whether the table has changed.
    pub fn settle(&mut self, sources: &mut Sources) -> bool {
        if std::mem::take(&mut self.has_new_cgroups) {
            self.search(sources, true);
            self.read(sources);
        }
        std::mem::take(&mut self.has_changed)
    }

    pub fn read(&mut self, sources: &mut Sources) {
        self.read_at = Some(Instant::now());
        let stores = &mut sources.stores.known;
        let mut state = Fingerprint::default();
        for store in stores.iter_mut().filter(|it| it.runtime.names_cgroups()) {
            let runtime = store.runtime;
            let version = store.open().and_then(|dir| runtime.begin(store, &dir));
            runtime.end(store);
            state = Fingerprint::of((state, version));
        }
        if std::mem::replace(&mut self.state, state) == state {
            return;
        }
        let (table, mut shared) = (table_of(stores), lock(&self.claims.0));
        if table != **shared {
            (*shared, self.has_changed) = (Arc::new(table), true);
        }
    }
}

fn table_of(stores: &[Store]) -> Table {
    let mut table = Table::default();
    for (runtime, index) in runtimes::ALL.iter().zip(0..) {
        for store in (stores.iter()).filter(|store| store.runtime.name() == runtime.name()) {
            runtime.for_each_cgroup(store, &mut |id, whereabouts| {
                let (claimant, user) = (Claimant { id, runtime: index }, store.user);
                table.add(whereabouts, Claim { claimant, user });
            });
        }
    }
    table
}

/// Says what the containers of such stores lack. No unnamed container would show it.
pub fn report(sources: &Sources) {
    let mut stores = sources.stores.known.iter();
    let missing = &sources.context.telemetry.missing;
    match stores.find_map(|store| store.runtime.complaint(store)) {
        Some(text) => missing.report(Topic::Names, SOURCE_OF_COMPLAINTS, format_args!("{text}")),
        None => missing.clear(Topic::Names, SOURCE_OF_COMPLAINTS),
    }
}
