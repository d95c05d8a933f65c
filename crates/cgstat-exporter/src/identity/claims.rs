//! The cgroups that are containers because a runtime's files say so, and not by their names.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::path::{self, Claimant, Paths};
use super::sources::Sources;
use super::units;
use crate::host::Fingerprint;
use crate::host::files::lines;
use crate::lock::lock;
use crate::model::{Component, ContainerId};
use crate::runtimes::{self, Whereabouts};
use crate::telemetry::Topic;

/// Stores are searched for by so many scrapes, from the one that finds a new cgroup on.
const SEARCHES_FOR_A_CGROUP: u8 = 4;
/// And otherwise at these intervals, while cgroups start or end and while none does.
const BUSY_SEARCH_INTERVAL: Duration = Duration::from_secs(1);
const IDLE_SEARCH_INTERVAL: Duration = Duration::from_secs(60);
const SOURCE_OF_COMPLAINTS: &str = "bundles";

/// Clones share one table, so the exit watcher's thread can have one.
#[derive(Clone, Default)]
pub struct Claims(Arc<Mutex<Arc<Table>>>);

impl Claims {
    pub fn read<T>(&self, ask: impl FnOnce(Paths<'_>) -> T) -> T {
        let table = lock(&self.0).clone();
        ask(Paths(&|cgroup| table.claimant(cgroup)))
    }

    /// Whether the container claims any cgroup.
    pub fn has(&self, id: &ContainerId) -> bool {
        lock(&self.0).claimants.contains(id)
    }
}

#[derive(Default, PartialEq, Eq)]
struct Table {
    by_path: HashMap<Box<[u8]>, Claim>,
    by_end: HashMap<Box<[u8]>, Claim>,
    by_id: HashMap<ContainerId, Claim>,
    claimants: HashSet<ContainerId>,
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
        if can_be_claimed(path) {
            table.entry(path.clone()).or_insert(claim);
            self.claimants.insert(claim.claimant.id);
        }
    }
}

/// Keeps the claims current.
#[derive(Default)]
pub struct ClaimReader {
    pub claims: Claims,
    /// The state of the stores that the table was made from.
    state: Fingerprint,
    /// The store and the ID of each container that has a relative path and no first process yet.
    vague: Vec<(usize, ContainerId)>,
    read_at: Option<Instant>,
    searched_at: Option<Instant>,
    /// How many more scrapes search for stores.
    searches_left: u8,
    /// The table has changed since the followed cgroups were last held against it.
    has_changed: bool,
}

impl ClaimReader {
    /// A new cgroup may be the first of a store that is not known yet.
    pub fn expect_claim(&mut self) {
        self.searches_left = SEARCHES_FOR_A_CGROUP;
    }

    /// Makes sure of every claim that was made before `time`. One reading serves a run of notices.
    pub fn read_since(&mut self, time: Instant, sources: &mut Sources) {
        if self.read_at <= Some(time) {
            self.search_every(BUSY_SEARCH_INTERVAL, sources);
            self.read(sources);
        }
    }

    /// Comes before a scrape lists the cgroups.
    pub fn start_scrape(&mut self, sources: &mut Sources) {
        match self.searches_left.checked_sub(1) {
            Some(left) => {
                self.searches_left = left;
                self.search_every(Duration::ZERO, sources);
            }
            None => self.search_every(IDLE_SEARCH_INTERVAL, sources),
        }
        self.read(sources);
    }

    /// Comes after that. Returns whether the table has changed since the last call.
    pub fn settle(&mut self, sources: &mut Sources) -> bool {
        if self.searches_left == SEARCHES_FOR_A_CGROUP {
            self.start_scrape(sources);
        }
        std::mem::take(&mut self.has_changed)
    }

    /// Looks for the stores of the runtimes that name their cgroups, as no path leads to those.
    fn search_every(&mut self, interval: Duration, sources: &mut Sources) {
        if (self.searched_at).is_none_or(|at| at.elapsed() >= interval) {
            self.searched_at = Some(Instant::now());
            for &runtime in runtimes::ALL.iter().filter(|it| it.names_cgroups()) {
                sources.stores.discover(runtime, &sources.context);
            }
        }
    }

    fn read(&mut self, sources: &mut Sources) {
        self.read_at = Some(Instant::now());
        let (stores, context) = (&mut sources.stores.known, &mut sources.context);
        let mut state = Fingerprint::default();
        for store in stores.iter_mut().filter(|it| it.runtime.names_cgroups()) {
            let runtime = store.runtime;
            let version = store.open().and_then(|dir| runtime.begin(store, &dir));
            runtime.end(store);
            state = Fingerprint::of((state, version));
        }
        let has_started =
            |(store, id): &(usize, _)| stores[*store].read_pid_file(id, context).is_some();
        if std::mem::replace(&mut self.state, state) == state && !self.vague.iter().any(has_started)
        {
            return;
        }
        let (table, mut shared) = (self.make_table(sources), lock(&self.claims.0));
        if table != **shared {
            (*shared, self.has_changed) = (Arc::new(table), true);
        }
    }

    fn make_table(&mut self, sources: &mut Sources) -> Table {
        let (mut table, mut vague) = (Table::default(), Vec::new());
        for (index, store) in sources.stores.known.iter().enumerate() {
            let mut all = runtimes::ALL.iter();
            let runtime = all.position(|it| it.name() == store.runtime.name());
            let (runtime, user) = (runtime.unwrap_or_default() as u8, store.user);
            let mut add = |id, whereabouts: &Whereabouts| {
                let claimant = Claimant { id, runtime };
                let exact = match whereabouts {
                    // Other cgroups may end in the same names, so the first process decides.
                    Whereabouts::EndsWith(names) if can_be_claimed(names) => {
                        let pid = store.read_pid_file(&id, &mut sources.context);
                        vague.extend(pid.is_none().then_some((index, id)));
                        pid.and_then(|(pid, _)| narrow(names, sources.procfs.cgroups(pid).ok()?))
                    }
                    _ => None,
                };
                table.add(
                    exact.as_ref().unwrap_or(whereabouts),
                    Claim { claimant, user },
                );
            };
            store.runtime.for_each_cgroup(store, &mut add);
        }
        vague.dedup();
        self.vague = vague;
        table
    }
}

fn can_be_claimed(path: &[u8]) -> bool {
    Component::last_of(path).is_some_and(path::can_be_claimed)
}

/// The cgroup that ends in `names` and holds a process, given that process's `/proc/PID/cgroup`.
fn narrow(names: &[u8], cgroups: &[u8]) -> Option<Whereabouts> {
    let path = lines(cgroups).find_map(|line| {
        let path = line.splitn(3, |&byte| byte == b':').nth(2)?;
        (Component::all_of(path).map(|it| it.path)).find(|path| path.ends_with(names))
    })?;
    // Our cgroup namespace puts `..` in place of the ancestors that we share with it.
    Some(
        match Component::all_of(path).filter(|it| it.name == b"..").last() {
            Some(hidden) => Whereabouts::EndsWith(path[hidden.path.len()..].into()),
            None => Whereabouts::At(path.into()),
        },
    )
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
