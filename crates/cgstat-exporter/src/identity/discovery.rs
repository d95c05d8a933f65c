//! Decides when to follow the runtimes' settings to further stores, and for whose.

use std::collections::BTreeMap;
use std::time::Instant;

use super::accounts::Accounts;
use super::container::{Container, State};
use super::finder::ProcessFinder;
use super::quest::Quest;
use super::sources::Sources;
use super::stores::{SEARCH_LIFETIME, Test};
use super::units;
use crate::host::owner_of;
use crate::model::Component;
use crate::runtimes::{self, Runtime, daemons};

const USERS_IN_A_SCRAPE: usize = 256;

/// Looks for stores that could hold the containers that no known store does.
pub fn discover<'a>(unnamed: impl Iterator<Item = &'a Container>, sources: &mut Sources) {
    // For each runtime and user, whether a search has been made.
    let mut tried: BTreeMap<_, bool> = BTreeMap::new();
    for container in unnamed {
        let is_new = matches!(container.state, State::Unsearched);
        for runtime in container.place.runtimes() {
            for user in [None, container.place.user] {
                let key = (runtime.name(), user);
                let is_due = match tried.get(&key) {
                    Some(&was_searched) => is_new && !was_searched,
                    None => is_new || sources.stores.is_due(runtime, user),
                };
                *tried.entry(key).or_default() |= is_due;
                if is_due {
                    search(runtime, user, sources);
                }
            }
        }
    }
}

fn search(runtime: &'static dyn Runtime, user: Option<u32>, sources: &mut Sources) {
    let context = &sources.context;
    let account = user.map(|uid| sources.accounts.get(uid, &mut sources.users, &context.host));
    if !matches!(account, Some(None)) {
        let account = account.as_ref().and_then(Option::as_ref);
        sources.stores.search(Quest {
            runtime,
            account,
            context,
        });
    }
}

/// The user to whom systemd has handed the unit that a container is in, as it does for `User=`.
/// Such a container is in no user's slice, though its runtime is rootless.
pub fn delegate(container: &[u8], finder: &mut ProcessFinder) -> Option<u32> {
    let mut above =
        std::iter::successors(Component::last_of(container)?.parent(), |it| it.parent());
    let unit = above.find(|&cgroup| units::runs_a_program(cgroup))?;
    let owner = owner_of(finder.dir_of(&[unit.path]))?;
    (Some(owner) != owner_of(finder.dir_of(&[b"/"]))).then_some(owner)
}

/// The search for stores that no running container leads to, since they may hold stopped ones.
#[derive(Default)]
pub struct IdleSearch {
    started: Option<Instant>,
    /// The users whose turn is yet to come, and whether each has processes.
    waiting: BTreeMap<u32, bool>,
}

impl IdleSearch {
    pub fn advance(&mut self, sources: &mut Sources) {
        let runtimes = || (runtimes::ALL.iter().copied()).filter(|it| it.lists_stopped());
        if self.started.is_none_or(|at| at.elapsed() > SEARCH_LIFETIME) {
            // A daemon whose root is out of sight may have stopped, with its PID file unseen too.
            match runtimes().any(|it| sources.stores.unseen_root(it).is_some()) {
                true => daemons::forget(&sources.context),
                false => daemons::forget_if_restarted(&sources.context),
            }
            runtimes().for_each(|runtime| search(runtime, None, sources));
            sources.accounts = Accounts::default();
            let context = &sources.context;
            if let Some(users) = sources.accounts.list(&mut sources.users, &context.host) {
                (self.started, self.waiting) = (Some(Instant::now()), users);
                let with_daemons = daemons::users(context).into_iter();
                self.waiting.extend(with_daemons.map(|uid| (uid, true)));
                self.waiting.remove(&0);
            }
        } else {
            // A host that has a runtime does not pay for a look at the places of the others.
            let has_none = sources.stores.known.is_empty();
            for runtime in runtimes() {
                let is_awaited = has_none || sources.stores.unseen_root(runtime).is_some();
                if is_awaited || !sources.stores.was_searched(runtime) {
                    sources.stores.discover(runtime, &sources.context);
                }
            }
        }

        let turns = std::iter::from_fn(|| self.waiting.pop_first());
        for (uid, is_active) in turns.take(USERS_IN_A_SCRAPE) {
            let context = &sources.context;
            let account = sources.accounts.get(uid, &mut sources.users, &context.host);
            if let Some(account) = account.filter(|it| is_active || it.has_files(&context.host)) {
                // No path leads to a store whose files name their own cgroups.
                let all = runtimes::ALL.iter().copied();
                for runtime in all.filter(|it| it.lists_stopped() || it.names_cgroups()) {
                    let quest = Quest {
                        runtime,
                        account: Some(&account),
                        context,
                    };
                    sources.stores.add_configured(quest, Test::Opens);
                }
            }
            if context.met_shortage.take() {
                self.started = None;
            }
        }
    }
}
