//! The runtimes' stores on the host, and which of the places that a search suggests become one.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::host::{Account, Fault, owner_of};
use crate::model::ContainerId;
use crate::runtimes::{Context, Root, Runtime, Store};

const MAX_STORES: usize = u16::MAX as usize;
const MAX_STORES_OF_A_USER: usize = 32;
/// How long the result of a search holds, if nothing calls for another.
pub const SEARCH_LIFETIME: Duration = Duration::from_secs(600);

/// Whose stores are looked for.
#[derive(Clone, Copy)]
pub struct Quest<'a> {
    pub runtime: &'static dyn Runtime,
    /// `None` for the system's instance.
    pub account: Option<&'a Account<'a>>,
    pub context: &'a Context,
}

impl Quest<'_> {
    fn user(self) -> Option<u32> {
        self.account.map(|account| account.uid)
    }

    pub fn roots(self) -> Vec<Root> {
        let locator = self.runtime.locator();
        match self.account {
            Some(account) => locator.rootless_roots(account, self.context),
            None => locator.roots(self.context),
        }
    }

    /// The paths by which this process may reach one of the host's.
    pub fn reach(self, on_host: &Path) -> Vec<PathBuf> {
        let host = &self.context.host;
        match self.account {
            Some(account) => account.hazards.reach(host, on_host).collect(),
            None => host.candidates(on_host).collect(),
        }
    }

    /// A user's settings and symlinks must not make another's containers pass for theirs.
    pub fn may_have(self, on_host: &Path, reached: &Path) -> bool {
        (self.account).is_none_or(|account| account.has(&self.context.host, on_host, reached))
    }

    fn run_root(self, on_host: &Path) -> Option<PathBuf> {
        let paths = self.reach(on_host);
        let path = paths.iter().find(|path| path.exists()).or(paths.first())?;
        self.may_have(on_host, path).then(|| path.clone())
    }
}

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
        for are_guesses in [false, true] {
            let mut is_found = false;
            for root in roots.iter().filter(|root| root.is_guess == are_guesses) {
                is_found |= self.add_root(quest, root, test, &mut vacancies);
            }
            if is_found {
                break;
            }
        }
        vacancies.sort_unstable();
        vacancies.dedup();
        vacancies
    }

    /// Whether the root, as the host names it, has a store that passes the test.
    pub fn add_root(
        &mut self,
        quest: Quest<'_>,
        on_host: &Root,
        test: Test<'_>,
        vacancies: &mut Vec<PathBuf>,
    ) -> bool {
        let mut is_found = false;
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
                        Ok(is_store) => is_found |= is_store,
                        Err(Fault::Missing) if rank == 0 => vacancies.push(path),
                        Err(fault) => _ = quest.context.unless_shortage(fault),
                    }
                }
            }
        }
        is_found
    }

    fn offer(
        &mut self,
        mut store: Store,
        on_host: &Path,
        test: Test<'_>,
        is_usual: bool,
    ) -> Result<bool, Fault> {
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
            return Ok(false);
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
            return Ok(true);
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
            return Ok(true);
        }
        let mut count = store.user.map(|uid| self.counts.entry(uid).or_default());
        if self.known.len() >= MAX_STORES || count.as_deref() >= Some(&MAX_STORES_OF_A_USER) {
            return Ok(false);
        }
        count.iter_mut().for_each(|count| **count += 1);
        self.by_path.insert(key, self.known.len());
        (self.by_inode).extend(inode.map(|inode| ((name, inode), self.known.len())));
        self.on_host.push(on_host.into());
        self.known.push(store);
        self.revision += 1;
        Ok(true)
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
