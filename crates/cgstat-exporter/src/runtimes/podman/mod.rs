//! Podman's containers: names from the storage library's lists, labels from Podman's database.

mod database;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use super::oci::Spec;
use crate::host::{Fault, Fingerprint, HostDir};
use crate::identity::path::ContainerId;
use crate::metrics::Collector;
use crate::runtimes::metadata::{Layer, Metadata, Network, Reader, Text, unix_time};
use database::Database;

/// The second holds containers started with `--rm`; the third is that list under the run root.
const LISTS: [&str; 3] = ["containers.json", VOLATILE_LIST, VOLATILE_LIST];
const VOLATILE_LIST: &str = "volatile-containers.json";
const RUN_ROOT_LIST: usize = 2;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listed {
    id: Text,
    /// The name inside `metadata` is not changed by a rename.
    names: Option<Vec<Text>>,
    layer: Text,
    created: Text,
    /// JSON inside a string.
    metadata: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Details {
    image_name: Text,
}

#[derive(Default)]
struct Entry {
    list: usize,
    name: Text,
    image: Text,
    layer: Text,
    created: Option<u64>,
    /// Escaped. A container's labels never change, so they are read once.
    labels: Option<Box<str>>,
    /// The state of the database when it last failed to give the labels.
    database: Fingerprint,
    network: Option<Network>,
    spec: Fingerprint,
}

#[derive(Default)]
pub struct Index {
    lists: [(Fingerprint, Option<Fault>); LISTS.len()],
    entries: HashMap<ContainerId, Entry>,
    database: Database,
}

impl Index {
    pub fn refresh(
        &mut self,
        folder: &HostDir,
        run_folder: Result<HostDir, Fault>,
        reader: &mut Reader,
    ) {
        for (list, name) in LISTS.into_iter().enumerate() {
            let folder = if list == RUN_ROOT_LIST {
                run_folder.as_ref().map_err(|&fault| fault)
            } else {
                Ok(folder)
            };
            let (seen, fault) = &mut self.lists[list];
            match folder.and_then(|folder| {
                reader.json_if_changed::<Option<Vec<Listed>>>(folder, format_args!("{name}"), seen)
            }) {
                Ok(None) => {}
                Ok(Some(listed)) => {
                    *fault = None;
                    self.replace(list, listed.unwrap_or_default());
                }
                Err(Fault::Malformed) => *fault = Some(Fault::Malformed),
                Err(other) => {
                    (*seen, *fault) = (
                        Fingerprint::default(),
                        Some(other).filter(|&other| other != Fault::Missing),
                    )
                }
            }
        }
    }

    fn replace(&mut self, list: usize, listed: Vec<Listed>) {
        let mut earlier: HashMap<_, _> = self
            .entries
            .extract_if(|_, entry| entry.list == list)
            .collect();
        for listed in listed {
            let Some(id) = ContainerId::parse(&listed.id) else {
                continue;
            };
            let details: Details = serde_json::from_slice(&listed.metadata).unwrap_or_default();
            let entry = Entry {
                list,
                name: listed
                    .names
                    .into_iter()
                    .flatten()
                    .next()
                    .unwrap_or_default(),
                image: details.image_name,
                layer: listed.layer,
                created: unix_time(&listed.created),
                ..earlier.remove(&id).unwrap_or_default()
            };
            self.entries.insert(id, entry);
        }
        self.entries.shrink_to(self.entries.len() * 2);
    }

    pub fn holds(&self, id: &ContainerId) -> Result<(), Fault> {
        match self.entries.contains_key(id) {
            true => Ok(()),
            false => Err(self
                .lists
                .iter()
                .find_map(|(_, fault)| *fault)
                .unwrap_or(Fault::Missing)),
        }
    }

    pub fn load(
        &mut self,
        root: &Path,
        folder: &HostDir,
        id: &ContainerId,
        seen: &mut Fingerprint,
        reader: &mut Reader,
    ) -> Result<Option<Metadata>, Fault> {
        self.holds(id)?;
        let entry = self.entries.get_mut(id).ok_or(Fault::Missing)?;
        if entry.labels.is_none() && reader.wants_labels() {
            entry.labels = self.database.labels(root, id, &mut entry.database, reader);
        }
        if entry.network.is_none() && reader.wants(Collector::Network) {
            entry.network = match reader.json_if_changed::<Spec>(
                folder,
                format_args!("{id}/userdata/config.json"),
                &mut entry.spec,
            ) {
                Ok(spec) => spec.map(|spec| spec.network()),
                Err(_) => None,
            };
        }
        let state = Fingerprint::of((
            &*entry.name,
            &*entry.image,
            entry.labels.is_some(),
            entry.network.is_some(),
        ));
        if std::mem::replace(seen, state) == state {
            return Ok(None);
        }
        let mut metadata = Metadata::new(&entry.name, &entry.image, false)?;
        metadata.add_labels(entry.labels.as_deref().unwrap_or_default());
        metadata.created = entry.created;
        metadata.network = entry.network.unwrap_or_default();
        metadata.layer = reader
            .wants(Collector::Disk)
            .then(|| storage_layer(root, &entry.layer));
        Ok(Some(metadata))
    }

    pub fn close_database(&mut self) -> Option<Fault> {
        self.database.close()
    }
}

/// A layer of the storage library, which CRI-O uses too.
pub fn storage_layer(root: &Path, layer: &[u8]) -> Arc<Layer> {
    Arc::new(Layer {
        root: root.into(),
        path: [b"overlay/", layer, b"/diff"].concat(),
    })
}
