//! Podman: names from the storage library's lists, and labels from its SQLite database.

use std::path::{Path, PathBuf};

use memchr::memmem;
use serde::Deserialize;

use super::context::Context;
use super::json::{Pairs, Text, embedded, unix_time};
use super::lists::{Bookmark, Listed, Lists};
use super::locate::{self, Locator};
use super::oci::Spec;
use super::record::{Gap, Network, Record};
use super::runtime::{Candidate, Claim, Runtime, Seen, Store};
use super::storage;
use crate::host::{Fault, Fingerprint, HostDir, sqlite};
use crate::model::{Component, ContainerId, ContainerLabels, Need};

const DATABASE: &str = "db.sql";
const CONFIGS: sqlite::Column = sqlite::Column {
    file: DATABASE,
    table: "ContainerConfig",
    name: "JSON",
};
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

    fn locator(&self) -> &'static dyn Locator {
        &locate::storage::GraphRoot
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

    /// Asking the lists is cheap, so the result never claims that nothing was added.
    fn begin(&self, store: &mut Store, dir: &HostDir) -> Result<Fingerprint, Fault> {
        let run_dir = store.open_run_dir();
        let lists = &mut store.cache.get::<Shared>()?.lists;
        lists.begin(dir, run_dir.as_ref().map_err(|&fault| fault));
        Ok(Fingerprint::default())
    }

    fn end(&self, store: &mut Store) {
        if let Ok(shared) = store.cache.get::<Shared>() {
            shared.lists.end();
            shared.database = Database::default();
        }
    }

    fn holds(&self, store: &mut Store, _: &HostDir, id: &ContainerId) -> Result<(), Fault> {
        store.cache.get::<Shared>()?.lists.find(id).map(drop)
    }

    fn load(
        &self,
        store: &mut Store,
        dir: &HostDir,
        id: &ContainerId,
        seen: &mut Seen,
        context: &mut Context,
    ) -> Result<Option<Record>, Fault> {
        let shared = store.cache.get::<Shared>()?;
        let known = seen.cache.get::<Known>()?;
        if !shared.lists.is_current(&known.bookmark) {
            // The record is given again once the list is mended, even if the entry is as before.
            let listed = shared.lists.read(id, &mut known.bookmark);
            let listed = listed.inspect_err(|_| seen.fingerprint = Fingerprint::default())?;
            let entry = Entry::new(listed);
            if known.entry.as_ref() != Some(&entry) {
                context.telemetry.metadata_parses.inc();
                known.entry = Some(entry);
            }
        }
        let entry = known.entry.as_ref().ok_or(Fault::Missing)?;
        // Neither its labels nor its network ever change, so each is read until it is known.
        if known.labels.value.is_none() && context.wants_labels() {
            (shared.database).read_labels(&store.root.path, id, &mut known.labels, context);
        }
        if known.network.value.is_none() && context.needs.has(Need::Network) {
            read_network(dir, id, &mut known.network, context);
        }
        let gaps = [
            (&NO_LABELS, known.labels.fault),
            (&NO_IMAGE, entry.image.as_ref().err().copied()),
            (&NO_NETWORK_MODE, known.network.fault),
        ];
        // A file that is merely not mounted must not hide one that is broken.
        let gap = (gaps
            .into_iter()
            .filter_map(|(gap, fault)| Some((gap, fault?))))
        .min_by_key(|&(_, fault)| fault == Fault::Missing);
        let image = entry.image.as_deref().unwrap_or_default();
        let parts = (known.labels.value.is_some(), known.network.value.is_some());
        let state = Fingerprint::of((&*entry.name, image, parts, gap));
        if std::mem::replace(&mut seen.fingerprint, state) == state {
            return Ok(None);
        }

        let mut record = Record::new(&entry.name, image, false)?;
        record.metadata.labels = known.labels.value.clone().unwrap_or_default();
        record.metadata.created = entry.created;
        record.network = known.network.value.unwrap_or_default();
        if context.needs.has(Need::Layers) {
            record.metadata.layer = Some(storage::layer(store, &entry.layer));
        }
        Ok(Some(Record { gap, ..record }))
    }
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

/// The files that all containers of a store are in.
#[derive(Default)]
struct Shared {
    lists: Lists,
    database: Database,
}

/// What has been read of one container.
#[derive(Default)]
struct Known {
    bookmark: Bookmark,
    entry: Option<Entry>,
    labels: Attempt<ContainerLabels>,
    network: Attempt<Network>,
}

#[derive(PartialEq)]
struct Entry {
    name: Text,
    image: Result<Text, Fault>,
    layer: Text,
    created: Option<u64>,
}

impl Entry {
    fn new(listed: Listed) -> Self {
        Self {
            name: listed.names.first().cloned().unwrap_or_default(),
            image: embedded::<ListedMetadata>(&listed.metadata).map(|it| it.image_name),
            layer: listed.layer,
            created: unix_time(&listed.created),
        }
    }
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

/// Looked at only when a container's labels are wanted, and kept open for the rest of that round.
#[derive(Default)]
struct Database {
    state: Option<Result<Fingerprint, Fault>>,
    reader: Option<Result<sqlite::Reader, Fault>>,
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
        let open = || Ok(sqlite::Reader::new(database_dir(root)?, CONFIGS));
        let reader = self.reader.get_or_insert_with(open);
        let config = reader.as_mut().map_err(|fault| *fault)?.get(&id.hex())?;
        context.telemetry.metadata_parses.inc();
        let config = serde_json::from_slice::<Config>(&config)?;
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
