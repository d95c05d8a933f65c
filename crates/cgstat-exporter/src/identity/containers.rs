//! The tracked containers, and the search for their records in the runtimes' stores.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use slab::Slab;

use super::container::{Container, Found, State};
use super::discovery;
use super::finder::ProcessFinder;
use super::path::{Ending, Place};
use super::pods::Pods;
use super::sources::Sources;
use super::status::Problems;
use crate::host::{Fault, Fingerprint, HostDir};
use crate::model::{ContainerId, Need};
use crate::runtimes::{Context, Store};

#[derive(Default)]
pub struct Containers {
    pub all: Slab<Container>,
    places: HashSet<Arc<Place>>,
    /// Keys of `all`, in the order of their IDs.
    by_id: Vec<u32>,
    /// The user and the key of those in a user's slice, in that order.
    by_user: Vec<(u32, u32)>,
    is_index_stale: bool,
    /// For each store, its state when containers were last looked for in it.
    searched: Vec<Fingerprint>,
    /// As of the last refresh.
    upheavals: u64,
}

impl Containers {
    pub fn add(&mut self, id: ContainerId, ending: Ending, place: Place) -> usize {
        self.is_index_stale = true;
        let shared = self.places.get(&place).cloned();
        let place = shared.unwrap_or_else(|| Arc::new(place));
        self.places.insert(place.clone());
        self.all.insert(Container::new(id, ending, place))
    }

    pub fn remove(&mut self, key: usize) {
        self.is_index_stale = true;
        let place = self.all.remove(key).place;
        // One reference is ours and one is the set's.
        if Arc::strong_count(&place) == 2 {
            self.places.remove(&place);
        }
    }

    /// The one cgroup of each container.
    pub fn iter(&self) -> impl Iterator<Item = &Container> {
        let all = self.all.iter().map(|(_, container)| container);
        all.filter(|container| container.is_chosen())
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (usize, &mut Container)> {
        (self.all.iter_mut()).filter(|(_, container)| container.is_chosen())
    }

    pub fn has(&self, id: &ContainerId) -> bool {
        self.by_id
            .binary_search_by_key(id, |&key| self.all[key as usize].id)
            .is_ok()
    }

    /// The cgroup that stands for the container, as of the last refresh.
    pub fn chosen(&self, id: &ContainerId) -> Option<&Container> {
        let first = (self.by_id).partition_point(|&key| self.all[key as usize].id < *id);
        let from_first = self.by_id[first..]
            .iter()
            .map(|&key| &self.all[key as usize]);
        (from_first.take_while(|it| it.id == *id)).find(|it| it.is_chosen())
    }

    /// Whether the tracked cgroup with this ID at this place stands for no container.
    pub fn is_passed_over(&self, id: &ContainerId, place: &Place) -> bool {
        let id_of = |&key: &u32| self.all.get(key as usize).map(|container| container.id);
        let first = self.by_id.partition_point(|key| id_of(key) < Some(*id));
        let same_id = self.by_id[first..]
            .iter()
            .take_while(|key| id_of(key) == Some(*id));
        (same_id.map(|&key| &self.all[key as usize]))
            .any(|it| it.place.stem == place.stem && !it.is_chosen())
    }

    /// Chooses one cgroup for each ID, if cgroups have come or gone. On v1 a container can have
    /// cgroups at two paths, in different hierarchies.
    fn reindex(&mut self, finder: &mut ProcessFinder) {
        if !std::mem::take(&mut self.is_index_stale) {
            return;
        }
        let all = &mut self.all;
        self.places.shrink_to(self.places.len() * 2);
        self.by_id = all.iter().map(|(key, _)| key as u32).collect();
        self.by_id.sort_unstable_by_key(|&key| all[key as usize].id);
        let user_and_key = |(key, it): (usize, &Container)| Some((it.place.user?, key as u32));
        self.by_user = all.iter().filter_map(user_and_key).collect();
        self.by_user.sort_unstable();
        finder.met_shortage = false;
        let pods = self.places.iter().filter_map(|place| place.runtime_pod);
        let pods: HashSet<_> = pods.collect();

        let mut rest = &self.by_id[..];
        while let Some(&first) = rest.first() {
            let id = all[first as usize].id;
            let count = rest.iter().take_while(|&&key| all[key as usize].id == id);
            let duplicates;
            (duplicates, rest) = rest.split_at(count.count());
            let chosen = duplicates.iter().copied().max_by_key(|&key| {
                let cgroup = &all[key as usize];
                let is_populated = duplicates.len() > 1 && cgroup.member(finder).is_some();
                (is_populated, cgroup.ending, Reverse(&cgroup.place.stem))
            });
            for &key in duplicates {
                let cgroup = &mut all[key as usize];
                match (&cgroup.state, Some(key) == chosen) {
                    // It stays a pod when its last container has gone.
                    (State::Pod, _) => {}
                    _ if pods.contains(&id) => cgroup.reset(State::Pod),
                    (State::Duplicate, true) => cgroup.reset(State::Unsearched),
                    (State::Duplicate, false) | (_, true) => {}
                    (_, false) => cgroup.reset(State::Duplicate),
                }
            }
        }
        // A cgroup whose processes could not be read has passed for an empty one.
        self.is_index_stale = finder.met_shortage;
    }

    /// Reads what is new or has changed in the runtimes' files.
    pub fn refresh(&mut self, sources: &mut Sources, pods: &mut Pods) -> Problems {
        self.reindex(&mut sources.finder);
        let stores = &sources.stores;
        let last = std::mem::replace(&mut self.upheavals, stores.upheavals);
        if last != stores.upheavals {
            self.searched.clear();
        }
        for (_, container) in self.iter_mut() {
            let standing = container.store().map(|index| &stores.standings[index]);
            if standing.is_some_and(|it| !it.is_active() || it.moved > last) {
                container.reset(State::Unsearched);
            } else if container.is_blocked() {
                container.state = State::Unsearched;
            }
        }
        let mut problems = Problems::default();
        let visited = self.visit_from(0, sources, pods, &mut problems);
        discovery::discover(self.iter().filter(|it| it.found().is_none()), sources);
        self.visit_from(visited, sources, pods, &mut problems);

        for (_, container) in self.iter_mut() {
            if let State::Unsearched = container.state {
                container.state = State::Unknown;
            }
            if sources.context.needs.has(Need::Owners) {
                let uid = container.found().map_or(container.place.user, |found| {
                    sources.stores.known[usize::from(found.store)].user
                });
                container.set_owner(uid, &mut sources.users);
            }
        }
        problems
    }

    /// Visits the stores from `first` on, and returns how many stores there are.
    fn visit_from(
        &mut self,
        first: usize,
        sources: &mut Sources,
        pods: &mut Pods,
        problems: &mut Problems,
    ) -> usize {
        let (stores, standings) = (&mut sources.stores.known, &sources.stores.standings);
        self.searched.resize(stores.len(), Fingerprint::default());
        for (index, store) in stores.iter_mut().enumerate().skip(first) {
            if !standings[index].is_active() {
                continue;
            }
            let owner = store.user;
            let mut round = Round {
                index: index as u16,
                store,
                searched: &mut self.searched[index],
                opened: None,
            };
            let mut visit = |it: &mut _| round.visit(it, &mut sources.context, pods, problems);
            match owner {
                None => self.all.iter_mut().for_each(|(_, it)| visit(it)),
                // With a store for each of many users, none can be shown every container.
                Some(owner) => {
                    let first = self.by_user.partition_point(|&(user, _)| user < owner);
                    let owned = self.by_user[first..].iter();
                    for &(_, key) in owned.take_while(|&&(user, _)| user == owner) {
                        visit(&mut self.all[key as usize]);
                    }
                }
            }
            store.runtime.end(store);
        }
        stores.len()
    }
}

/// One pass over the containers that a store holds or may hold.
struct Round<'a> {
    index: u16,
    store: &'a mut Store,
    searched: &'a mut Fingerprint,
    /// Once a container has needed it: the store's directory, and whether it may have gained one.
    opened: Option<Result<(HostDir, bool), Fault>>,
}

impl Round<'_> {
    fn visit(
        &mut self,
        container: &mut Container,
        context: &mut Context,
        pods: &mut Pods,
        problems: &mut Problems,
    ) {
        let store = &mut *self.store;
        let is_concerned = match container.found() {
            Some(found) => found.store == self.index,
            None => container.is_chosen() && container.place.may_be_in(store),
        };
        if !is_concerned {
            return;
        }
        let opened = self.opened.get_or_insert_with(|| {
            let dir = store.open()?;
            let state = store.runtime.begin(store, &dir)?;
            let last = std::mem::replace(self.searched, state);
            Ok((dir, state != last || state == Fingerprint::default()))
        });
        let opened = opened.as_ref().map_err(|&fault| fault);

        let search = match (&container.state, opened) {
            (State::Found(_), _) => Ok(()),
            (State::Unknown, Ok((_, false))) => Err(Fault::Missing),
            _ => opened.and_then(|(dir, _)| store.runtime.holds(store, dir, &container.id)),
        };
        match search {
            Ok(()) if container.found().is_some() => {}
            Ok(()) => container.state = State::Found(Box::new(Found::new(self.index))),
            Err(Fault::Missing) => return,
            Err(fault) => container.state = State::Blocked(fault),
        }

        if let State::Found(found) = &mut container.state {
            let loaded = opened
                .inspect_err(|_| found.seen.fingerprint = Fingerprint::default())
                .and_then(|(dir, _)| store.load(dir, &container.id, &mut found.seen, context));
            match loaded {
                Ok(Some(record)) => {
                    if let Some(uid) = container.place.pod {
                        pods.name(uid, &record.metadata.pod);
                    }
                    container.apply(record);
                }
                // A malformed file stays so until it changes.
                Ok(None) => found.fault = found.fault.filter(|&fault| fault == Fault::Malformed),
                Err(fault) => found.fault = Some(fault),
            }
        }
        problems.note(container, store, self.index);
    }
}
