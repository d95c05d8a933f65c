//! Containers that have a record but no cgroup.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::containers::Containers;
use super::sources::Sources;
use crate::host::{Fault, Fingerprint};
use crate::model::{Container, ContainerId, Identity, Role};
use crate::runtimes::{self, Context, Record, Seen, Store};

#[derive(Clone, Debug)]
pub struct Stopped {
    pub id: ContainerId,
    pub identity: Arc<Identity>,
    pub exit_code: i64,
}

#[derive(Default)]
pub struct StoppedContainers {
    /// By ID, so that a directory that is mounted twice counts once.
    entries: BTreeMap<ContainerId, Entry>,
    /// For each store, its state when it was last listed.
    listed: Vec<Fingerprint>,
}

struct Entry {
    store: usize,
    seen: Seen,
    stopped: Option<Stopped>,
}

impl StoppedContainers {
    pub fn iter(&self) -> impl Iterator<Item = &Stopped> {
        (self.entries.values()).filter_map(|entry| entry.stopped.as_ref())
    }

    /// A container that loses its cgroup changes no directory, so they must be listed again.
    pub fn list_again(&mut self) {
        self.listed.fill(Fingerprint::default());
    }

    pub fn refresh(&mut self, running: &Containers, sources: &mut Sources) {
        let (stores, context) = (&mut sources.stores, &mut sources.context);
        for &runtime in runtimes::ALL {
            if runtime.lists_stopped() && !stores.has(runtime) {
                stores.discover(runtime, context);
            }
        }
        self.listed
            .resize(stores.known.len(), Fingerprint::default());
        self.entries.retain(|id, _| !running.has(id));
        for (index, store) in stores.known.iter_mut().enumerate() {
            // A store that cannot be read is reported for its running containers.
            if store.runtime.lists_stopped()
                && self.visit(index, store, running, context) == Err(Fault::Missing)
            {
                self.entries.retain(|_, entry| entry.store != index);
            }
        }
    }

    fn visit(
        &mut self,
        index: usize,
        store: &mut Store,
        running: &Containers,
        context: &mut Context,
    ) -> Result<(), Fault> {
        let dir = store.open()?;
        let stamp = dir.own_stamp()?;
        if stamp.state != self.listed[index] {
            dir.for_each_name(|name| {
                if let Some(id) = ContainerId::parse(name).filter(|id| !running.has(id)) {
                    self.entries.entry(id).or_insert(Entry {
                        store: index,
                        seen: Seen::default(),
                        stopped: None,
                    });
                }
            })?;
            self.listed[index] = stamp.proof();
        }
        self.entries.retain(|id, entry| {
            if entry.store != index {
                return true;
            }
            match store.load(&dir, id, &mut entry.seen, context) {
                Ok(Some(record)) => entry.stopped = describe(*id, record),
                Err(Fault::Missing) => {
                    entry.stopped = None;
                    return store.runtime.holds(store, &dir, id) != Err(Fault::Missing);
                }
                Ok(None) | Err(_) => {}
            }
            true
        });
        Ok(())
    }
}

fn describe(id: ContainerId, record: Record) -> Option<Stopped> {
    let (exit_code, metadata) = (record.exit_code?, Some(Box::new(record.metadata)));
    let identity = Arc::new(Identity {
        role: Role::Container(Container { id, metadata }),
        ..Identity::default()
    });
    Some(Stopped {
        id,
        identity,
        exit_code,
    })
}
