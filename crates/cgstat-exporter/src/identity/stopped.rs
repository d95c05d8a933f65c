//! Docker's containers that have a record but no cgroup.

use std::collections::BTreeMap;

use super::Stopped;
use super::containers::Containers;
use super::path::ContainerId;
use crate::host::{Fault, Fingerprint, HostDir};
use crate::metrics::Labels;
use crate::runtimes::metadata::{Metadata, Reader};
use crate::runtimes::{Runtime, Store, Stores};

#[derive(Default)]
pub struct StoppedContainers {
    /// By ID, so that a folder that is mounted twice counts once.
    records: BTreeMap<ContainerId, Record>,
    /// For each store, its state when it was last listed.
    listed: Vec<Fingerprint>,
}

struct Record {
    store: usize,
    seen: Fingerprint,
    stopped: Option<Stopped>,
}

impl StoppedContainers {
    pub fn iter(&self) -> impl Iterator<Item = &Stopped> {
        self.records
            .values()
            .filter_map(|record| record.stopped.as_ref())
    }

    /// A container that loses its cgroup changes no folder, so they must be listed again.
    pub fn list_again(&mut self) {
        self.listed.fill(Fingerprint::default());
    }

    pub fn refresh(&mut self, running: &Containers, stores: &mut Stores, reader: &mut Reader) {
        if !stores
            .known
            .iter()
            .any(|store| store.runtime == Runtime::Docker)
        {
            stores.discover(Runtime::Docker, None);
        }
        self.listed
            .resize(stores.known.len(), Fingerprint::default());
        self.records.retain(|id, _| !running.has(id));
        for (index, store) in stores
            .known
            .iter_mut()
            .enumerate()
            .filter(|(_, store)| store.runtime == Runtime::Docker)
        {
            // A store that cannot be read is reported for its running containers.
            let visited = store
                .open()
                .and_then(|folder| self.visit(index, store, &folder, running, reader));
            if visited == Err(Fault::Missing) {
                self.records.retain(|_, record| record.store != index);
            }
        }
    }

    fn visit(
        &mut self,
        index: usize,
        store: &mut Store,
        folder: &HostDir,
        running: &Containers,
        reader: &mut Reader,
    ) -> Result<(), Fault> {
        let stamp = folder.own_stamp()?;
        let has_changed = stamp.state != self.listed[index];
        if has_changed {
            folder.for_each_name(|name| {
                if let Some(id) = ContainerId::parse(name).filter(|id| !running.has(id)) {
                    self.records.entry(id).or_insert(Record {
                        store: index,
                        seen: Fingerprint::default(),
                        stopped: None,
                    });
                }
            })?;
            self.listed[index] = stamp.proof();
        }
        self.records.retain(|id, record| {
            if record.store != index {
                return true;
            }
            match store.load(folder, id, &mut record.seen, reader) {
                Ok(Some(metadata)) => record.stopped = describe(id, &metadata),
                Err(Fault::Missing) => {
                    record.stopped = None;
                    return store.holds(folder, id) != Err(Fault::Missing);
                }
                Ok(None) | Err(_) => {}
            }
            true
        });
        Ok(())
    }
}

fn describe(id: &ContainerId, metadata: &Metadata) -> Option<Stopped> {
    Some(Stopped {
        exit_code: metadata.exit_code?,
        // Without a leading slash, the ID is the path of no cgroup.
        labels: Labels::of_cgroup(&id.hex(), &metadata.labels),
        restarts: metadata.restarts,
    })
}
