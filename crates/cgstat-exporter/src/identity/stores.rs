//! The runtimes' stores on the host, and which of the places that a search suggests become one.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::quest::Quest;
use super::standing::{Abandonment, Basis, Instance, Standing};
use crate::host::{Fault, Fingerprint, Host, owner_of};
use crate::model::ContainerId;
use crate::runtimes::{Context, Root, Runtime, Store};

const MAX_STORES: usize = u16::MAX as usize;
const MAX_STORES_OF_A_USER: usize = 32;
/// How long the result of a search holds, if nothing calls for another.
pub const SEARCH_LIFETIME: Duration = Duration::from_secs(600);

/// What a directory has to be, to become a store.
#[derive(Clone, Copy)]
pub enum Test<'a> {
    Opens,
    /// One that is closed to us will do, so that it can be reported.
    Exists,
    HoldsOneOf(&'a [ContainerId]),
}

struct Search {
    at: Instant,
    /// Where it looked for a store in vain.
    vacancies: Vec<PathBuf>,
}

/// The stores found so far. None is ever removed, so an index stays valid.
#[derive(Default)]
pub struct Stores {
    pub known: Vec<Store>,
    /// The root of each, as the host names it.
    pub on_host: Vec<PathBuf>,
    /// Rises whenever a store is added or gets another path.
    pub revision: u64,
    pub standings: Vec<Standing>,
    /// Rises whenever a store is abandoned or taken back, or a symlink leads it elsewhere.
    pub upheavals: u64,
    /// Stores that may be copies of a root that is out of sight, each with that root.
    pub suspects: BTreeMap<usize, PathBuf>,
    instances: HashMap<(&'static str, Option<u32>), Instance>,
    /// The path of each store, and the inode that was last there.
    places: Vec<(PathBuf, Option<(u64, u64)>)>,
    by_path: HashMap<(&'static str, PathBuf), usize>,
    /// One directory is often mounted under several names.
    by_inode: HashMap<(&'static str, (u64, u64)), usize>,
    counts: HashMap<u32, usize>,
    /// The latest for each runtime and user, unless a shortage cut it short.
    searches: HashMap<(&'static str, Option<u32>), Search>,
}

impl Stores {
    pub fn has(&self, runtime: &dyn Runtime) -> bool {
        (self.known.iter()).any(|store| store.runtime.name() == runtime.name())
    }

    /// The indexes of the stores of one instance, whether abandoned or not.
    pub fn of(&self, runtime: &dyn Runtime, user: Option<u32>) -> &[usize] {
        (self.instances.get(&(runtime.name(), user))).map_or(&[], |it| &it.stores)
    }

    pub fn is_in_use(&self, runtime: &dyn Runtime, user: Option<u32>) -> bool {
        (self.of(runtime, user).iter()).any(|&index| self.standings[index].is_in_use())
    }

    /// Whether the instance has a store that may be its own, and not just one that it has left.
    pub fn may_have_root(&self, runtime: &dyn Runtime, user: Option<u32>) -> bool {
        let instance = self.instances.get(&(runtime.name(), user));
        instance.is_some_and(|it| it.absent.is_none() && !it.stores.is_empty())
            || self.is_in_use(runtime, user)
    }

    /// The root of a flag or of a running daemon, if no store in sight could be that.
    pub fn unseen_root(&self, runtime: &dyn Runtime) -> Option<&Path> {
        let instance = self.instances.get(&(runtime.name(), None))?;
        let mut standings = instance.stores.iter().map(|&index| &self.standings[index]);
        let may_be_it = |it: &Standing| it.is_active() && it.basis != Basis::Configured;
        (instance.absent.as_deref()).filter(|_| instance.is_expected && !standings.any(may_be_it))
    }

    pub fn set_abandoned(&mut self, index: usize, abandoned: Option<Abandonment>) {
        let last = std::mem::replace(&mut self.standings[index].abandoned, abandoned);
        self.upheavals += u64::from(last.is_some() != abandoned.is_some());
    }

    /// Abandons each guess of an instance that has a store which is more than that.
    pub fn abandon_guesses(&mut self) {
        for index in 0..self.known.len() {
            let (store, standing) = (&self.known[index], &self.standings[index]);
            let is_better = |&other: &usize| {
                self.standings[other].is_active() && !self.standings[other].is_mere_guess()
            };
            if store.runtime.lists_stopped()
                && standing.is_active()
                && standing.is_mere_guess()
                && self.of(store.runtime, store.user).iter().any(is_better)
            {
                self.set_abandoned(index, Some(Abandonment::Unused));
            }
        }
    }

    /// Costs a `stat` for each store that is read.
    pub fn follow_symlinks(&mut self, host: &Host) {
        for index in 0..self.known.len() {
            if self.standings[index].is_active() {
                self.follow_symlink(index, host);
            }
        }
    }

    /// A symlink may have come into the store's path, which the kernel would follow from our own
    /// root and not from the host's.
    pub fn follow_symlink(&mut self, index: usize, host: &Host) {
        let (store, (path, last)) = (&mut self.known[index], &mut self.places[index]);
        if store.root.seen_by.is_some() {
            return;
        }
        let inode = inode_of(path);
        if inode.ok() == *last && inode != Err(Fault::Missing) {
            return;
        }
        let Some(now) = host.path_for(store.user, &host.name_of(&store.root.path)) else {
            return self.set_abandoned(index, Some(Abandonment::Unused));
        };
        let name = store.runtime.name();
        if now != store.root.path {
            let root = Root {
                path: now,
                ..store.root.clone()
            };
            *store = Store::new(store.runtime, store.user, &root, store.dir);
            self.by_path.remove(&(name, std::mem::take(path)));
            *path = store.path();
            self.by_path.entry((name, path.clone())).or_insert(index);
            self.revision += 1;
            self.upheavals += 1;
            self.standings[index].moved = self.upheavals;
        }
        *last = inode_of(path).ok();
    }

    pub fn was_searched(&self, runtime: &dyn Runtime) -> bool {
        self.searches.contains_key(&(runtime.name(), None))
    }

    /// Whether a new search could find more than the last. Costs a `stat` for each vacancy.
    pub fn is_due(&self, runtime: &dyn Runtime, user: Option<u32>) -> bool {
        (self.searches.get(&(runtime.name(), user))).is_none_or(|last| {
            let is_filled = |path: &PathBuf| path.symlink_metadata().is_ok();
            last.at.elapsed() > SEARCH_LIFETIME || last.vacancies.iter().any(is_filled)
        })
    }

    /// Adds the stores of the system's instance that exist now, if a search is due.
    pub fn discover(&mut self, runtime: &'static dyn Runtime, context: &Context) {
        if self.is_due(runtime, None) {
            let quest = Quest {
                runtime,
                account: None,
                context,
            };
            self.search(quest);
        }
    }

    /// Adds the stores that the settings lead to, and remembers where there was none.
    pub fn search(&mut self, quest: Quest<'_>) {
        let key = (quest.runtime.name(), quest.user());
        let vacancies = self.add_configured(quest, Test::Exists);
        self.searches.remove(&key);
        if !quest.context.met_shortage.take() {
            let at = Instant::now();
            self.searches.insert(key, Search { at, vacancies });
        }
    }

    /// The guesses count only if no other root has a store, since the containers in an abandoned
    /// root would be exported as stopped for ever. Returns the vacancies.
    pub fn add_configured(&mut self, quest: Quest<'_>, test: Test<'_>) -> Vec<PathBuf> {
        let (roots, mut vacancies) = (quest.roots(), Vec::new());
        let (mut found, mut absent) = (Vec::new(), None);
        for are_guesses in [false, true] {
            for root in roots.iter().filter(|root| root.is_guess == are_guesses) {
                let stores = self.add_root(quest, root, test, &mut vacancies);
                absent = absent.or(Some(root).filter(|_| !are_guesses && stores.is_empty()));
                found.extend(stores);
            }
            if !found.is_empty() {
                break;
            }
        }
        if quest.runtime.lists_stopped() && !quest.context.met_shortage.get() {
            let absent = absent.or(roots.first().filter(|_| found.is_empty()));
            self.take_note(quest, &roots, &found, absent);
        } else if quest.runtime.names_cgroups() && quest.account.is_none() {
            self.note_unseen_containers(quest);
        }
        vacancies.sort_unstable();
        vacancies.dedup();
        vacancies
    }

    /// Brings the standings in line with a search of `roots`.
    fn take_note(
        &mut self,
        quest: Quest<'_>,
        roots: &[Root],
        found: &[(usize, Basis)],
        absent: Option<&Root>,
    ) {
        let (key, locator) = (
            (quest.runtime.name(), quest.user()),
            quest.runtime.locator(),
        );
        // Most users have no store.
        if key.1.is_some() && !self.instances.contains_key(&key) {
            return;
        }
        let instance = self.instances.entry(key).or_default();
        let settings = Fingerprint::of(Vec::from_iter(roots.iter().map(|it| &it.path)));
        let has_changed = std::mem::replace(&mut instance.settings, settings) != settings;
        let has_daemon = absent.is_some() && key.1.is_none() && quest.has_daemon();
        instance.absent = absent.map(|root| root.path.clone());
        instance.is_expected = has_daemon || locator.flag(&quest.context.options).1.is_some();
        // The usual root is only assumed, since the daemon's settings may be out of sight.
        let elsewhere = absent.filter(|it| has_daemon && it.path != locator.usual_root());

        for index in instance.stores.clone() {
            let bases = found.iter().filter(|it| it.0 == index).map(|it| it.1);
            let (now, standing) = (bases.max(), &mut self.standings[index]);
            let is_new = now > Some(standing.basis) || has_changed && now.is_some();
            if has_changed {
                standing.used = None;
            }
            if has_changed || standing.basis != Basis::Traced || now == Some(Basis::Configured) {
                standing.basis = now.unwrap_or_default();
            }
            if let Some(root) = elsewhere.filter(|_| standing.is_mere_guess()) {
                self.suspects.insert(index, root.path.clone());
            }
            if is_new {
                self.set_abandoned(index, None);
            }
        }
    }

    /// For a runtime whose containers are ordinary cgroups while it has no store in sight.
    fn note_unseen_containers(&mut self, quest: Quest<'_>) {
        let instance = (self.instances.entry((quest.runtime.name(), None))).or_default();
        instance.is_expected = instance.stores.is_empty() && quest.has_daemon();
        let in_use = || quest.runtime.locator().root_in_use(quest.context);
        instance.absent = instance.is_expected.then(in_use).flatten();
    }

    /// The stores in the root, as the host names it, that pass the test.
    pub fn add_root(
        &mut self,
        quest: Quest<'_>,
        on_host: &Root,
        test: Test<'_>,
        vacancies: &mut Vec<PathBuf>,
    ) -> Vec<(usize, Basis)> {
        let mut found = Vec::new();
        let paths = match on_host.seen_by {
            Some(pid) => Vec::from_iter(quest.context.host.as_seen_by(pid, &on_host.path)),
            None => quest.reach(&on_host.path),
        };
        for path in paths {
            match path.symlink_metadata().map_err(Fault::from) {
                Ok(_) if !quest.may_have(&on_host.path, &path) => continue,
                Ok(_) | Err(Fault::Denied) => {}
                Err(fault) => {
                    let _ = quest.context.unless_shortage(fault);
                    vacancies.push(path.join(quest.runtime.store_dirs()[0]));
                    continue;
                }
            }
            let owner = quest.user().map(|uid| owner_of(&path).unwrap_or(uid));
            let run = on_host.run.as_ref().and_then(|run| quest.run_root(run));
            let inner = quest.runtime.locator().inner_roots(&path, quest.context);
            let basis = match test {
                // Of a root and those inside it, only one is in use.
                _ if on_host.is_guess || !inner.is_empty() => Basis::Guessed,
                Test::HoldsOneOf(_) => Basis::Traced,
                _ => Basis::Configured,
            };
            for path in inner.into_iter().chain([path]) {
                let root = Root {
                    run: run.clone(),
                    seen_by: on_host.seen_by,
                    owner,
                    ..Root::at(path)
                };
                for (rank, dir) in quest.runtime.store_dirs().iter().enumerate() {
                    let store = Store::new(quest.runtime, quest.user(), &root, dir);
                    let path = store.path();
                    match self.offer(store, &on_host.path, test, rank == 0) {
                        Ok(index) => found.extend(index.map(|index| (index, basis))),
                        Err(Fault::Missing) if rank == 0 => vacancies.push(path),
                        Err(fault) => _ = quest.context.unless_shortage(fault),
                    }
                }
            }
        }
        found
    }

    fn offer(
        &mut self,
        mut store: Store,
        on_host: &Path,
        test: Test<'_>,
        is_usual: bool,
    ) -> Result<Option<usize>, Fault> {
        let (name, path) = (store.runtime.name(), store.path());
        let inode = match inode_of(&path) {
            // A root that is closed to us is kept under its usual directory.
            Err(Fault::Denied) if is_usual => None,
            inode => Some(inode?),
        };
        let passes = match test {
            Test::Exists => true,
            Test::Opens => store.open().is_ok(),
            Test::HoldsOneOf(ids) => holds_one_of(&mut store, ids)?,
        };
        if !passes {
            return Ok(None);
        }
        let of_inode = inode.and_then(|inode| {
            let &index = self.by_inode.get(&(name, inode))?;
            (inode_of(&self.known[index].path()) == Ok(inode)).then_some(index)
        });
        let key = (name, path);
        if let Some(index) = self.by_path.get(&key).copied().or(of_inode) {
            // Some containers are listed only in the run root, so the one that had them is right.
            let known = &mut self.known[index];
            if let Test::HoldsOneOf(ids) = test
                && known.user == store.user
                && store.root.run.as_ref().is_some_and(|run| run.exists())
                && !holds_one_of(known, ids)?
            {
                self.revision += 1;
                Arc::make_mut(&mut known.origin).run = store.root.run.clone();
                known.root.run = store.root.run;
            }
            return Ok(Some(index));
        }
        // The path through a daemon changes whenever that starts again.
        let is_former = |it: &Store| {
            (it.runtime.name(), it.user) == (name, store.user)
                && it.root.seen_by.and(store.root.seen_by).is_some()
                && inode_of(&it.path()) == Err(Fault::Missing)
        };
        if let Some(index) = self.known.iter().position(is_former) {
            self.by_path.remove(&(name, self.known[index].path()));
            self.by_path.insert(key, index);
            self.known[index] = store;
            self.revision += 1;
            return Ok(Some(index));
        }
        let mut count = store.user.map(|uid| self.counts.entry(uid).or_default());
        if self.known.len() >= MAX_STORES || count.as_deref() >= Some(&MAX_STORES_OF_A_USER) {
            return Ok(None);
        }
        count.iter_mut().for_each(|count| **count += 1);
        let index = self.known.len();
        self.by_path.insert(key, index);
        (self.by_inode).extend(inode.map(|inode| ((name, inode), index)));
        let instance = self.instances.entry((name, store.user)).or_default();
        instance.stores.push(index);
        self.on_host.push(on_host.into());
        self.standings.push(Standing::default());
        self.places.push((store.path(), inode));
        self.known.push(store);
        self.revision += 1;
        Ok(Some(index))
    }
}

fn inode_of(path: &Path) -> Result<(u64, u64), Fault> {
    let metadata = path.symlink_metadata()?;
    Ok((metadata.dev(), metadata.ino()))
}

/// A store that is closed to us might, and is reported then.
fn holds_one_of(store: &mut Store, ids: &[ContainerId]) -> Result<bool, Fault> {
    let runtime = store.runtime;
    let asked = store.open().and_then(|dir| {
        runtime.begin(store, &dir)?;
        let mut answers = ids.iter().map(|id| runtime.holds(store, &dir, id));
        (answers.find(|answer| *answer != Err(Fault::Missing))).unwrap_or(Err(Fault::Missing))
    });
    runtime.end(store);
    match asked {
        Ok(()) | Err(Fault::Denied) => Ok(true),
        Err(fault) if fault.is_shortage() => Err(fault),
        Err(_) => Ok(false),
    }
}
