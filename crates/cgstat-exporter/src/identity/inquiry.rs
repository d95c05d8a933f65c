//! The last resort for containers that no settings lead to, or whose record says that they do not
//! run: their own processes and mounts.
//!
//! It searches `/proc`, so it is made seldom, and ever more so while it finds nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::time::{Duration, Instant};

use super::accounts::Accounts;
use super::causes::{self, Cause, Subject};
use super::container::Container;
use super::quest::Quest;
use super::sources::Sources;
use super::stores::{Stores, Test};
use crate::host::{Account, Census, Fingerprint, Hazards, MountViews, Traces, owner_of};
use crate::model::ContainerId;
use crate::runtimes::{Root, Runtime, daemons};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const LONGEST_PAUSE_AFTER_A_CHANGE: Duration = Duration::from_secs(30);
/// While the same containers lack names.
const FEWEST_SCRAPES_BETWEEN: u32 = 4;
/// Of more containers, the next inquiry takes the next ones.
const MAX_CONTAINERS: usize = 256;
/// A batch with fewer new containers is filled up to this many with some that were traced before.
/// A few are enough, since traces seldom change and most containers lack a name for one reason.
const MAX_CONTAINERS_AGAIN: usize = 4;
const MAX_CAUSES: usize = 32;

#[derive(Default)]
pub struct Inquiry {
    last: Option<Instant>,
    pause: Duration,
    scrapes_since: u32,
    /// Stands for the containers that lacked names then, and the stores that there were.
    situation: Fingerprint,
    turn: usize,
    /// Those of them that have been traced, and the revision of the stores at that time.
    traced: (BTreeSet<ContainerId>, u64),
    /// Why some of those containers have no name, where that can be mended.
    pub causes: Vec<Cause>,
}

/// The containers that one runtime, of the system or of one user, may have.
struct Group {
    runtime: &'static dyn Runtime,
    ids: Vec<ContainerId>,
    traced: Vec<Root>,
}

impl Inquiry {
    /// `None` if it is not due, and otherwise whether it has found a store.
    pub fn make_if_due<'a, I: Iterator<Item = &'a Container>>(
        &mut self,
        unnamed: impl Fn() -> I,
        sources: &mut Sources,
    ) -> Option<bool> {
        let (count, ids) = unnamed().fold((0, Fingerprint::default()), |(count, ids), it| {
            (count + 1, Fingerprint::of((ids, it.id)))
        });
        if count == 0 {
            self.causes = Vec::new();
            self.traced.0.clear();
            self.situation = Fingerprint::default();
            return None;
        }
        let situation = Fingerprint::of((ids, sources.stores.revision));
        self.scrapes_since = self.scrapes_since.saturating_add(1);
        let is_due = self
            .last
            .is_none_or(|last| match situation == self.situation {
                true => {
                    last.elapsed() >= self.pause && self.scrapes_since >= FEWEST_SCRAPES_BETWEEN
                }
                false => last.elapsed() >= self.pause.min(LONGEST_PAUSE_AFTER_A_CHANGE),
            });
        if !is_due {
            return None;
        }
        if let Some(last) = self.last.filter(|_| situation == self.situation) {
            // Scrapes may be further apart than the pause is long.
            self.pause = self.pause.max(last.elapsed());
        }
        let (stores, revision) = (sources.stores.known.len(), sources.stores.revision);
        // Where containers come and go, only the new ones are worth their cost.
        let is_traced =
            |it: &&Container| self.traced.1 == revision && self.traced.0.contains(&it.id);
        let (traced, mut batch): (Vec<_>, Vec<_>) = unnamed().partition(is_traced);
        batch.truncate(MAX_CONTAINERS);
        self.turn %= traced.len().max(1);
        let again = traced.iter().cycle().skip(self.turn);
        let count = (traced.len()).min(MAX_CONTAINERS_AGAIN.saturating_sub(batch.len()));
        batch.extend(again.take(count));
        self.turn += count;

        // A shortage leaves the last result standing, and the next scrape tries again.
        if let Some(mut causes) = inquire(&batch, sources) {
            let is_open = |cause: &Cause| {
                batch.iter().all(|it| it.id != cause.id) && unnamed().any(|it| it.id == cause.id)
            };
            causes.extend(self.causes.drain(..).filter(is_open));
            causes::thin_out(&mut causes, MAX_CAUSES);
            (self.causes, self.situation) = (causes, situation);
            (self.last, self.scrapes_since) = (Some(Instant::now()), 0);
            let ids = traced.iter().chain(&batch).map(|it| it.id);
            self.traced = (ids.collect(), revision);
            self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        }
        if sources.stores.known.len() > stores {
            self.pause = Duration::ZERO;
        }
        Some(sources.stores.revision > revision)
    }
}

fn inquire(batch: &[&Container], sources: &mut Sources) -> Option<Vec<Cause>> {
    let context = &sources.context;
    let host = &context.host;
    // An empty cgroup is one that its runtime has left behind, or has not yet started.
    let mut batch = batch.to_vec();
    batch.retain(|it| !causes::is_empty(it, &mut sources.finder));
    if batch.is_empty() {
        return Some(Vec::new());
    }
    daemons::forget(context);
    sources.accounts = Accounts::default();
    let members = batch
        .iter()
        .map(|it| (it.id, it.member(&mut sources.finder)));
    let (views, mut census) = (MountViews::read(host), Census::of(host.path("/proc")));
    let traces = views.trace(members.collect(), &mut census);
    batch.retain(|it| !traces[&it.id].is_nested);

    for ((_, user), group) in group(&batch, &traces) {
        let account = match user {
            Some(uid) => Some(sources.accounts.get(uid, &mut sources.users, host)?),
            None => None,
        };
        let quest = Quest {
            runtime: group.runtime,
            account: account.as_ref(),
            context,
        };
        group.follow(quest, &views, &mut sources.stores);
    }

    let mut usual_roots = HashMap::new();
    let mut causes = Vec::new();
    for container in batch {
        let traces = &traces[&container.id];
        let account = match owner(container, traces) {
            Some(uid) => Some(sources.accounts.get(uid, &mut sources.users, host)?),
            None => None,
        };
        let subject = Subject {
            container,
            traces,
            account: account.as_ref(),
            context,
        };
        let cause = subject.cause(&sources.stores, &mut usual_roots);
        if let Some(index) = container.store()
            && let Some(cause) = &cause
            && cause.runtime.name() == sources.stores.known[index].runtime.name()
            && cause.is_rootless == sources.stores.known[index].user.is_some()
            && let Some(root) = &cause.unseen_root
        {
            sources.stores.suspects.insert(index, root.clone());
        }
        causes.extend(cause);
    }
    (!context.met_shortage.take() && census.shortage.is_none()).then_some(causes)
}

/// The user whose runtime has the container. Root may start one in anyone's slice.
fn owner(container: &Container, traces: &Traces) -> Option<u32> {
    let is_roots = |&uid: &u32| uid == 0 || traces.monitors_uid == Some(0);
    container.place.user.filter(|uid| !is_roots(uid))
}

type Groups = BTreeMap<(&'static str, Option<u32>), Group>;

fn group(batch: &[&Container], traces: &HashMap<ContainerId, Traces>) -> Groups {
    let mut groups = Groups::new();
    for container in batch {
        let traces = &traces[&container.id];
        let owner = owner(container, traces);
        for runtime in container.place.runtimes() {
            for user in [None].into_iter().chain(owner.map(Some)) {
                let group = groups.entry((runtime.name(), user)).or_insert(Group {
                    runtime,
                    ids: Vec::new(),
                    traced: Vec::new(),
                });
                group.ids.push(container.id);
                // What a user's process says leads to none but that user's stores.
                if user == owner && traces.are_of(user) {
                    let roots = runtime.locator().traced_roots(&container.id, traces);
                    extend_distinct(&mut group.traced, roots);
                }
            }
        }
    }
    groups
}

impl Group {
    fn follow(mut self, quest: Quest<'_>, views: &MountViews, stores: &mut Stores) {
        let context = quest.context;
        let (_, chosen) = quest.runtime.locator().flag(&context.options);
        if quest.account.is_none() && chosen.is_some() {
            self.traced.clear();
        }
        // The settings may have changed, and the daemons have been searched for again.
        stores.search(quest);
        let mut try_all = |quest: Quest<'_>, roots: &[Root], are_traced: bool| {
            let mut is_found = false;
            for root in roots.iter().flat_map(|root| renamed(root, views, quest)) {
                if !are_traced || quest.account.is_some() || is_roots(&root.path, quest) {
                    let test = Test::HoldsOneOf(&self.ids);
                    for (index, basis) in stores.add_root(quest, &root, test, &mut Vec::new()) {
                        let standing = &mut stores.standings[index];
                        (standing.basis, is_found) = (standing.basis.max(basis), true);
                    }
                }
            }
            is_found
        };
        let is_found = try_all(quest, &self.traced, true) | try_all(quest, &quest.roots(), false);

        // A running container vouches for a home that could hang, as an idle user cannot.
        if let Some(account) = quest.account.filter(|_| !is_found) {
            let account = Account {
                hazards: &Hazards::default(),
                name: account.name.clone(),
                home: account.home.clone(),
                ..*account
            };
            let account = Some(&account);
            let quest = Quest { account, ..quest };
            match self.traced.is_empty() {
                true => try_all(quest, &quest.roots(), false),
                false => try_all(quest, &self.traced, true),
            };
        }
    }
}

/// The root under the host's name for it, and then under those that it is mounted at for us.
fn renamed(root: &Root, views: &MountViews, quest: Quest<'_>) -> Vec<Root> {
    let names = |path: &Path| {
        let mut names = vec![path.to_owned()];
        extend_distinct(&mut names, views.names_of(path, &quest.context.host));
        names
    };
    let run = root.run.as_deref().map(|run| {
        let mut others = names(run).into_iter();
        let is_there = |name: &Path| quest.reach(name).iter().any(|it| it.exists());
        others.find(|name| is_there(name)).unwrap_or(run.into())
    });
    let with_run = |path| Root {
        path,
        run: run.clone(),
        ..root.clone()
    };
    names(&root.path).into_iter().map(with_run).collect()
}

/// A container can be given any file as its `/etc/hostname`, so a root that only a container leads
/// to is the system's only if no other user could have filled it.
fn is_roots(on_host: &Path, quest: Quest<'_>) -> bool {
    let owners = quest
        .reach(on_host)
        .into_iter()
        .filter_map(|it| owner_of(&it));
    (owners.into_iter()).all(|uid| uid == 0 || uid == nix::unistd::geteuid().as_raw())
}

fn extend_distinct<T: PartialEq>(all: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if !all.contains(&item) {
            all.push(item);
        }
    }
}
