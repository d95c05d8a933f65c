//! The tracked containers, and their search for metadata.

use std::collections::HashSet;
use std::sync::Arc;

use slab::Slab;

use super::path::{ContainerId, Place, SCOPE};
use super::pods::Pods;
use super::processes::{Incarnation, Pid, Processes};
use super::status::Problems;
use super::{Identity, Role};
use crate::host::{Fault, Fingerprint, HostDir};
use crate::runtimes::metadata::{Metadata, Network, Reader};
use crate::runtimes::{Runtime, Store, Stores};

pub struct Container {
    pub id: ContainerId,
    pub place: Arc<Place>,
    /// `None` while there is nothing to say, which saves its memory.
    pub identity: Option<Box<Identity>>,
    pub generation: u32,
    /// An index into `Stores::known`.
    pub store: Option<u16>,
    seen: Fingerprint,
    /// Why the latest attempt to read the metadata failed.
    pub fault: Option<Fault>,
    /// As the runtime recorded it; it may have ended since.
    pub recorded_pid: Option<Pid>,
    pub proven: Incarnation,
    pub network: Network,
    pub is_sandbox: bool,
    is_scope: bool,
    /// Whether every store has answered that it is not there.
    is_searched: bool,
    /// Another cgroup stands for this ID.
    is_shadowed: bool,
}

impl Container {
    pub fn is_named(&self) -> bool {
        self.identity
            .as_ref()
            .is_some_and(|identity| !identity.labels.is_empty())
    }

    pub fn identity_mut(&mut self) -> &mut Identity {
        self.identity
            .get_or_insert_with(|| Box::new(Identity::blank(Role::Container)))
    }

    pub fn member(&self, processes: &mut Processes) -> Option<Pid> {
        processes.member([
            &self.place.stem,
            &self.id.hex(),
            if self.is_scope { SCOPE } else { b"" },
        ])
    }

    fn is_homeless(&self) -> bool {
        self.store.is_none() && !self.is_shadowed
    }

    /// `has_changed` says whether a container may have appeared in the store since the last search.
    fn load(
        &mut self,
        index: u16,
        store: &mut Store,
        folder: &HostDir,
        has_changed: bool,
        reader: &mut Reader,
    ) -> Result<Option<Metadata>, Fault> {
        if self.store.is_none() {
            if self.is_searched && !has_changed {
                return Err(Fault::Missing);
            }
            store.holds(folder, &self.id)?;
            (self.store, self.fault) = (Some(index), None);
        }
        store.load(folder, &self.id, &mut self.seen, reader)
    }

    fn apply(&mut self, metadata: Metadata, pods: &mut Pods) {
        self.fault = None;
        if let Some(uid) = self.place.pod {
            pods.name(uid, &metadata.pod_labels);
        }
        (self.recorded_pid, self.network, self.is_sandbox) =
            (metadata.pid, metadata.network, metadata.is_sandbox);
        let identity = self.identity_mut();
        let is_relabelled = *identity.labels != metadata.labels;
        identity.labels = metadata.labels.into();
        identity.created = metadata.created;
        identity.started = metadata.started;
        identity.restarts = metadata.restarts;
        identity.layer = metadata.layer;
        self.generation = self.generation.wrapping_add(is_relabelled.into());
    }

    fn set_shadowed(&mut self, is_shadowed: bool) {
        if is_shadowed != self.is_shadowed {
            self.generation = self.generation.wrapping_add(1);
            (self.identity, self.store, self.fault, self.seen) = Default::default();
            (self.is_shadowed, self.is_searched) = (is_shadowed, false);
        }
    }
}

#[derive(Default)]
pub struct Containers {
    pub all: Slab<Container>,
    places: HashSet<Arc<Place>>,
    /// Keys of `all`, in the order of their IDs.
    by_id: Vec<u32>,
    is_index_stale: bool,
}

impl Containers {
    pub fn add(&mut self, id: ContainerId, is_scope: bool, place: Place) -> usize {
        self.is_index_stale = true;
        let place = self
            .places
            .get(&place)
            .cloned()
            .unwrap_or_else(|| Arc::new(place));
        self.places.insert(place.clone());
        self.all.insert(Container {
            id,
            place,
            identity: None,
            generation: 0,
            store: None,
            seen: Fingerprint::default(),
            fault: None,
            recorded_pid: None,
            proven: Incarnation::default(),
            network: Network::Unknown,
            is_sandbox: false,
            is_scope,
            is_searched: false,
            is_shadowed: false,
        })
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
        self.all
            .iter()
            .map(|(_, container)| container)
            .filter(|container| !container.is_shadowed)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (usize, &mut Container)> {
        self.all
            .iter_mut()
            .filter(|(_, container)| !container.is_shadowed)
    }

    pub fn has(&self, id: &ContainerId) -> bool {
        self.by_id
            .binary_search_by_key(id, |&key| self.all[key as usize].id)
            .is_ok()
    }

    /// Chooses one cgroup for each ID, if cgroups have come or gone.
    pub fn reindex(&mut self, processes: &mut Processes) {
        if !std::mem::take(&mut self.is_index_stale) {
            return;
        }
        let all = &mut self.all;
        super::trim(all);
        self.places.shrink_to(self.places.len() * 2);
        self.by_id = all.iter().map(|(key, _)| key as u32).collect();
        self.by_id.sort_unstable_by_key(|&key| all[key as usize].id);
        // Under a parent of the user's choice, a Podman pod's folder looks like a Docker container.
        let mut podman_pods: Vec<_> = self
            .places
            .iter()
            .filter_map(|place| place.podman_pod)
            .collect();
        podman_pods.sort_unstable();

        let mut rest = &self.by_id[..];
        while let Some(&first) = rest.first() {
            let id = all[first as usize].id;
            let duplicates;
            (duplicates, rest) = rest.split_at(
                rest.iter()
                    .take_while(|&&key| all[key as usize].id == id)
                    .count(),
            );
            let chosen = duplicates.iter().copied().max_by_key(|&key| {
                let duplicate = &all[key as usize];
                let is_populated = duplicates.len() > 1 && duplicate.member(processes).is_some();
                (
                    is_populated,
                    duplicate.is_scope,
                    std::cmp::Reverse(&duplicate.place.stem),
                )
            });
            let is_pod = podman_pods.binary_search(&id).is_ok();
            for &key in duplicates {
                all[key as usize].set_shadowed(is_pod || Some(key) != chosen);
            }
        }
    }

    /// Reads what is new or has changed in the runtimes' files.
    pub fn refresh(
        &mut self,
        stores: &mut Stores,
        reader: &mut Reader,
        pods: &mut Pods,
        problems: &mut Problems,
    ) {
        for (_, container) in self
            .iter_mut()
            .filter(|(_, container)| container.store.is_none())
        {
            container.is_searched &= container.fault.take().is_none();
        }
        let mut visit_from = |first: usize, containers: &mut Self, stores: &mut Stores| {
            for (index, store) in stores.known.iter_mut().enumerate().skip(first) {
                containers.visit(index as u16, store, reader, pods, problems);
            }
        };
        visit_from(0, self, stores);
        let visited = stores.known.len();
        self.discover(stores);
        visit_from(visited, self, stores);
        for (_, container) in self.iter_mut() {
            container.is_searched = true;
        }
    }

    /// Looks for stores that could hold the containers that no known store does.
    fn discover(&self, stores: &mut Stores) {
        let mut wanted = Vec::new();
        for container in self.iter().filter(|container| container.is_homeless()) {
            for runtime in Runtime::ALL
                .into_iter()
                .filter(|&runtime| container.place.may_be(runtime))
            {
                for search in [(runtime, None), (runtime, container.place.user)] {
                    if !wanted.contains(&search) {
                        wanted.push(search);
                        stores.discover(search.0, search.1);
                    }
                }
            }
        }
    }

    fn visit(
        &mut self,
        index: u16,
        store: &mut Store,
        reader: &mut Reader,
        pods: &mut Pods,
        problems: &mut Problems,
    ) {
        let mut opened: Option<Result<(HostDir, bool), Fault>> = None;
        for (_, container) in self.iter_mut() {
            if container
                .store
                .map_or(!store.may_hold(&container.place), |home| home != index)
            {
                continue;
            }
            let opened = opened.get_or_insert_with(|| {
                let folder = store.open()?;
                let has_changed = store.begin(&folder, reader)?;
                Ok((folder, has_changed))
            });
            let loaded = match opened {
                Ok((folder, has_changed)) => {
                    container.load(index, store, folder, *has_changed, reader)
                }
                Err(fault) => {
                    container.seen = Fingerprint::default();
                    Err(*fault)
                }
            };
            match loaded {
                Ok(Some(metadata)) => container.apply(metadata, pods),
                // A malformed file stays so until it changes.
                Ok(None) => {
                    container.fault = container.fault.filter(|&fault| fault == Fault::Malformed)
                }
                Err(Fault::Missing) if container.store.is_none() => continue,
                Err(fault) => container.fault = Some(fault),
            }
            let is_its_runtime =
                container.store.is_some() || container.place.likely_runtime() == store.runtime;
            if let Some(fault) = container
                .fault
                .filter(|&fault| is_its_runtime && fault != Fault::Missing)
            {
                problems.note(store, index, container.store.map(|_| container.id), fault);
            }
        }
        if let Some(fault) = store.end() {
            problems.note_labels(store, index, fault);
        }
    }
}
