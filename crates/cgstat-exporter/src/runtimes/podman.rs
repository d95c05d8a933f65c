//! Podman: names from the storage library's lists, and labels from its SQLite database.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use memchr::memmem;
use rusqlite::{Connection, OptionalExtension};
use serde::Deserialize;

use super::context::Context;
use super::json::{Pairs, Text, embedded, unix_time};
use super::oci::Spec;
use super::record::{Gap, Network, Record};
use super::runtime::{Candidate, Claim, Root, Runtime, Store};
use super::storage;
use crate::host::{Fault, Fingerprint, HostDir, sqlite};
use crate::model::{Component, ContainerId, ContainerLabels, Need};

const DATABASE: &str = "db.sql";
/// Holds the containers that were started with `--rm`.
const VOLATILE_LIST: &str = "volatile-containers.json";
/// Each list of containers, and whether it is below the run root.
const LISTS: [(&str, bool); 3] = [
    ("containers.json", false),
    (VOLATILE_LIST, false),
    (VOLATILE_LIST, true),
];
const POD_MARK: &[u8] = b"libpod_pod_";

const NO_LABELS: Gap = Gap {
    part: "their labels",
    file: DATABASE,
    cure: "mount it read-only (a BoltDB database is not read)",
};
const NO_IMAGE: Gap = Gap {
    part: "their image",
    file: "the metadata of containers.json",
    cure: "",
};
const NO_NETWORK_MODE: Gap = Gap {
    part: "their network mode",
    file: "ID/userdata/config.json",
    cure: "",
};

pub struct Podman;

impl Runtime for Podman {
    fn name(&self) -> &'static str {
        "podman"
    }

    fn claim(&self, cgroup: &Candidate<'_>) -> Option<Claim> {
        matches!(cgroup.prefix, b"libpod-" | b"libpod-payload-").then_some(Claim::Certain)
    }

    /// conmon's cgroups, and a pod's under the default parent of the cgroupfs driver.
    fn is_helper(&self, cgroup: Component<'_>) -> bool {
        cgroup.name.starts_with(b"libpod-conmon-")
            || cgroup.name.len() == ContainerId::DIGITS && cgroup.parent_name() == b"libpod_parent"
    }

    fn pod_of(&self, container: Component<'_>) -> Option<ContainerId> {
        let parent = container.between("libpod-", "").and(container.parent())?;
        match parent.between("", ".slice") {
            Some(slice) => {
                ContainerId::parse(&slice[memmem::rfind(slice, POD_MARK)? + POD_MARK.len()..])
            }
            // Podman runs inside a Docker container.
            None if parent.parent_name() == b"docker" => None,
            None => ContainerId::parse(parent.name),
        }
    }

    fn roots(&self, context: &Context) -> Vec<Root> {
        vec![storage::system_root(&context.options)]
    }

    fn rootless_root(&self, uid: u32, home: &Path) -> Option<Root> {
        Some(Root {
            path: home.join(".local/share/containers/storage"),
            run: Some(format!("/run/user/{uid}/containers").into()),
        })
    }

    fn store_dirs(&self) -> &'static [&'static str] {
        storage::STORE_DIRS
    }

    fn record_path(&self, store: &Store, _: &ContainerId) -> PathBuf {
        store.path()
    }

    fn pid_file(&self) -> Option<&'static str> {
        Some(storage::PID_FILE)
    }

    fn starts_at_pid_file(&self) -> bool {
        true
    }

    /// Asking the index is cheap, so the result never claims that nothing was added.
    fn begin(
        &self,
        store: &mut Store,
        dir: &HostDir,
        context: &mut Context,
    ) -> Result<Fingerprint, Fault> {
        let run_dir = store.open_run_dir();
        let index = store.cache.get::<Index>()?;
        for (list, (_, is_in_run_root)) in LISTS.into_iter().enumerate() {
            let dir = if is_in_run_root {
                run_dir.as_ref()
            } else {
                Ok(dir)
            };
            index.refresh(list, dir.map_err(|&fault| fault), context);
        }
        Ok(Fingerprint::default())
    }

    fn end(&self, store: &mut Store) {
        if let Ok(Index { database, .. }) = store.cache.get() {
            (database.state, database.connection) = (None, None);
        }
    }

    fn holds(&self, store: &mut Store, _: &HostDir, id: &ContainerId) -> Result<(), Fault> {
        let index = store.cache.get::<Index>()?;
        if index.entries.contains_key(id) {
            return Ok(());
        }
        let fault = index.lists.iter().find_map(|list| list.fault);
        Err(fault.unwrap_or(Fault::Missing))
    }

    fn load(
        &self,
        store: &mut Store,
        dir: &HostDir,
        id: &ContainerId,
        fingerprint: &mut Fingerprint,
        context: &mut Context,
    ) -> Result<Option<Record>, Fault> {
        self.holds(store, dir, id)?;
        let index = store.cache.get::<Index>()?;
        let entry = index.entries.get_mut(id).ok_or(Fault::Missing)?;
        // Neither its labels nor its network ever change, so each is read until it is known.
        if entry.labels.value.is_none() && context.wants_labels() {
            let root = &store.root.path;
            index
                .database
                .read_labels(root, id, &mut entry.labels, context);
        }
        if entry.network.value.is_none() && context.needs.has(Need::Network) {
            read_network(dir, id, &mut entry.network, context);
        }
        let gaps = [
            (&NO_LABELS, entry.labels.fault),
            (&NO_IMAGE, entry.image.as_ref().err().copied()),
            (&NO_NETWORK_MODE, entry.network.fault),
        ];
        // A file that is merely not mounted must not hide one that is broken.
        let gap = (gaps
            .into_iter()
            .filter_map(|(gap, fault)| Some((gap, fault?))))
        .min_by_key(|&(_, fault)| fault == Fault::Missing);
        let image = entry.image.as_deref().unwrap_or_default();
        let known = (entry.labels.value.is_some(), entry.network.value.is_some());
        let state = Fingerprint::of((&*entry.name, image, known, gap));
        if std::mem::replace(fingerprint, state) == state {
            return Ok(None);
        }

        let mut record = Record::new(&entry.name, image, false)?;
        record.metadata.labels = entry.labels.value.clone().unwrap_or_default();
        record.metadata.created = entry.created;
        record.network = entry.network.value.unwrap_or_default();
        if context.needs.has(Need::Layers) {
            let name = entry.layer.clone();
            record.metadata.layer = Some(storage::layer(store, &name));
        }
        Ok(Some(Record { gap, ..record }))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listed {
    id: Text,
    /// The name inside `metadata` is not changed by a rename.
    names: Option<Vec<Text>>,
    layer: Text,
    created: Text,
    metadata: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct ListedMetadata {
    image_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    labels: Pairs,
}

/// The containers of one store.
#[derive(Default)]
struct Index {
    lists: [Attempt<()>; LISTS.len()],
    entries: HashMap<ContainerId, Entry>,
    database: Database,
}

struct Entry {
    /// An index into [`LISTS`].
    list: usize,
    name: Text,
    image: Result<Text, Fault>,
    layer: Text,
    created: Option<u64>,
    labels: Attempt<ContainerLabels>,
    network: Attempt<Network>,
}

/// The latest try at reading something, and the state that its file was in.
#[derive(Default)]
struct Attempt<T> {
    value: Option<T>,
    fault: Option<Fault>,
    fingerprint: Fingerprint,
}

impl<T> Attempt<T> {
    /// A file that is not there is no fault. One that was malformed stays so until it changes.
    fn fail(&mut self, fault: Fault) {
        self.fault = Some(fault).filter(|&fault| fault != Fault::Missing);
        if fault != Fault::Malformed {
            self.fingerprint = Fingerprint::default();
        }
    }
}

impl Index {
    fn refresh(&mut self, list: usize, dir: Result<&HostDir, Fault>, context: &mut Context) {
        let (attempt, name) = (&mut self.lists[list], LISTS[list].0);
        let parsed = dir.and_then(|dir| {
            context.json_if_changed(dir, format_args!("{name}"), &mut attempt.fingerprint)
        });
        let listed: Option<Vec<Listed>> = match parsed {
            Ok(Some(listed)) => listed,
            Ok(None) => return,
            Err(fault) => return attempt.fail(fault),
        };
        attempt.fault = None;

        let earlier = self.entries.extract_if(|_, entry| entry.list == list);
        let mut earlier: HashMap<_, _> = earlier.collect();
        for listed in listed.unwrap_or_default() {
            let Some(id) = ContainerId::parse(&listed.id) else {
                continue;
            };
            let known = earlier.remove(&id).map(|it| (it.labels, it.network));
            let (labels, network) = known.unwrap_or_default();
            let entry = Entry {
                list,
                name: listed
                    .names
                    .into_iter()
                    .flatten()
                    .next()
                    .unwrap_or_default(),
                image: embedded::<ListedMetadata>(&listed.metadata).map(|it| it.image_name),
                layer: listed.layer,
                created: unix_time(&listed.created),
                labels,
                network,
            };
            self.entries.insert(id, entry);
        }
        self.entries.shrink_to(self.entries.len() * 2);
    }
}

fn read_network(
    dir: &HostDir,
    id: &ContainerId,
    into: &mut Attempt<Network>,
    context: &mut Context,
) {
    let path = format_args!("{id}/userdata/config.json");
    match context.json_if_changed::<Spec>(dir, path, &mut into.fingerprint) {
        Ok(Some(spec)) => (into.value, into.fault) = (Some(spec.network()), None),
        Ok(None) => {}
        Err(fault) => into.fail(fault),
    }
}

/// Looked at only when a container's labels are wanted, and copied at most once in a round.
#[derive(Default)]
struct Database {
    state: Option<Result<Fingerprint, Fault>>,
    connection: Option<Result<Connection, Fault>>,
}

impl Database {
    fn read_labels(
        &mut self,
        root: &Path,
        id: &ContainerId,
        into: &mut Attempt<ContainerLabels>,
        context: &Context,
    ) {
        let state = || sqlite::state(&database_dir(root)?, DATABASE);
        let state = *self.state.get_or_insert_with(state);
        // A query that failed would fail again, until the database changes.
        if state == Ok(into.fingerprint) && into.fingerprint != Fingerprint::default() {
            return;
        }
        let labels = state.and_then(|_| self.query(root, id, context));
        into.fault = labels.as_ref().err().copied();
        let will_last = into.fault.is_some_and(|fault| !fault.is_transient());
        into.fingerprint = state.ok().filter(|_| will_last).unwrap_or_default();
        into.value = labels.ok();
    }

    fn query(
        &mut self,
        root: &Path,
        id: &ContainerId,
        context: &Context,
    ) -> Result<ContainerLabels, Fault> {
        let connection = self.connection.get_or_insert_with(|| {
            context.telemetry.metadata_parses.inc();
            sqlite::load(&database_dir(root)?, DATABASE)
        });
        let config = connection.as_ref().map_err(|&fault| fault)?.query_row(
            "SELECT JSON FROM ContainerConfig WHERE ID = ?1",
            [id.to_string()],
            |row| {
                Ok(serde_json::from_slice::<Config>(
                    row.get_ref(0)?.as_bytes()?,
                ))
            },
        );
        let config = config.optional()?.ok_or(Fault::Missing)??;
        Ok(context.select_labels(&config.labels))
    }
}

/// The database is in the graph root, unless Podman was given a static directory.
fn database_dir(root: &Path) -> Result<HostDir, Fault> {
    let root = HostDir::open(root)?;
    match root.stamp(format_args!("{DATABASE}")) {
        Err(Fault::Missing) => root.child("libpod"),
        _ => Ok(root),
    }
}
