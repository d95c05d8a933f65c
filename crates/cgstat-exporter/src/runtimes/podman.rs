//! Podman: names from the storage library's lists, and all else from its own database.

use std::path::PathBuf;
use std::sync::Arc;

use memchr::memmem;
use serde::Deserialize;

use super::context::Context;
use super::json::{Text, embedded, unix_time};
use super::libpod::{self, Database, HealthLog, Lacks, Marks, Rows};
use super::lists::{Bookmark, Listed, Lists};
use super::locate::{self, Locator};
use super::oci::Spec;
use super::placement::Placement;
use super::record::{Gap, Network, Record};
use super::runtime::{Candidate, Claim, Runtime, Seen, Store};
use super::storage;
use crate::host::{Fault, Fingerprint, HostDir};
use crate::model::{Component, ContainerId, Health, HealthRecord, Need, Origin, RunState};
use crate::telemetry::Topic;

const POD_MARK: &[u8] = b"libpod_pod_";

const NO_LABELS: Gap = Gap {
    part: "their labels",
    file: "db.sql or libpod/bolt_state.db",
};
const NO_IMAGE: Gap = Gap {
    part: "their image",
    file: "the metadata of containers.json",
};
const NO_NETWORK_MODE: Gap = Gap {
    part: "their network mode",
    file: "ID/userdata/config.json",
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

    fn lists_stopped(&self) -> bool {
        true
    }

    fn cgroup(
        &self,
        store: &mut Store,
        _: &HostDir,
        id: &ContainerId,
        _: &Placement,
        context: &mut Context,
    ) -> Result<Vec<u8>, Fault> {
        let user = store.user;
        let shared = store.cache.get::<Shared>()?;
        let config = database(&mut shared.database, &store.origin, context).config(id)?;
        libpod::cgroup(&config, id, user)
    }

    fn take_lack(&self, store: &mut Store, topic: Topic, context: &Context) -> Option<String> {
        let shared = store.cache.get::<Shared>().ok()?;
        (shared.lacks).take(topic, shared.database.as_ref()?, &store.origin, context)
    }

    /// Asking the lists is cheap, so the result never claims that nothing was added.
    fn begin(&self, store: &mut Store, dir: &HostDir) -> Result<Fingerprint, Fault> {
        let run_dir = store.open_run_dir();
        let shared = store.cache.get::<Shared>()?;
        (shared.lists).begin(dir, run_dir.as_ref().map_err(|&fault| fault));
        shared.run_dir = Some(run_dir);
        Ok(Fingerprint::default())
    }

    fn end(&self, store: &mut Store) {
        if let Ok(shared) = store.cache.get::<Shared>() {
            shared.lists.end();
            shared.run_dir = None;
            shared.database.iter_mut().for_each(Database::close);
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
        let database = database(&mut shared.database, &store.origin, context);
        let needs = context.needs;
        let wants_state = needs.has(Need::StoppedContainers);
        let mark = match wants_state {
            true => shared.marks.get(database, id),
            false => Ok(Fingerprint::of(())),
        };
        if seen.lacks_cgroup {
            // Buildah and CRI-O keep containers in the same store, which have no row.
            mark.map_err(|it| shared.lacks.of_stopped(it))?;
            if seen.cache.peek::<Known>().is_none() && mark == Ok(seen.fingerprint) {
                return Ok(None);
            }
        }

        let known = seen.cache.get::<Known>()?;
        // The record is given again once the list is mended, even if the entry is as before.
        (known.update_entry(id, &mut shared.lists, context))
            .inspect_err(|_| seen.fingerprint = Fingerprint::default())?;
        let rows = &mut known.rows;
        if wants_state {
            rows.update_state(database, id, mark, context);
        }
        if wants_state || context.wants_labels() || needs.has(Need::Health) {
            rows.update_config(database, id, context);
        }
        let fault = rows.state_fault.or(rows.config_fault);
        if seen.lacks_cgroup {
            fault.map_or(Ok(()), |it| Err(shared.lacks.of_stopped(it)))?;
        } else {
            if let Some(fault) = fault {
                shared.lacks.note_running(fault, database.version().is_ok());
            }
            // Its network never changes, so it is read until it is known.
            if known.network.value.is_none() && needs.has(Need::Network) {
                read_network(dir, id, &mut known.network, context);
            }
        }
        let runs = !seen.lacks_cgroup || rows.state.is_some_and(|it| it.pid.is_some());
        // After a reboot a record may say that it runs, and its results are rightly gone.
        let is_owed = !seen.lacks_cgroup || seen.is_unconfined;
        let health = match needs.has(Need::Health) && runs {
            true => known.health(id, store.user, is_owed, shared, context),
            false => None,
        };

        let entry = known.entry.as_ref().ok_or(Fault::Missing)?;
        let rows = &known.rows;
        let gaps = [
            (
                &NO_LABELS,
                rows.config_fault.filter(|_| context.wants_labels()),
            ),
            (&NO_IMAGE, entry.image.as_ref().err().copied()),
            (&NO_NETWORK_MODE, known.network.fault),
        ];
        // A file that is merely not mounted must not hide one that is broken.
        let gap = (gaps
            .into_iter()
            .filter_map(|(gap, fault)| Some((gap, fault?))))
        .min_by_key(|&(_, fault)| fault.is_absence());
        let image = entry.image.as_deref().unwrap_or_default();
        let parts = (rows.config_mark, known.network.value.is_some(), health);
        let given = Fingerprint::of((&*entry.name, image, parts, gap));
        // The row of state alone stands for a container of which nothing else is remembered.
        let mark = Some(rows.mark).filter(|&it| it != Fingerprint::default());
        let mark = mark.unwrap_or(Fingerprint::of(()));
        let last = (seen.fingerprint, known.given);
        (seen.fingerprint, known.given) = (mark, given);
        if last == (mark, given) {
            return Ok(None);
        }

        let mut record = Record::new(&entry.name, image, false)?;
        record.metadata.created = entry.created;
        record.metadata.health = health.map_or(HealthRecord::Unknown, HealthRecord::Known);
        record.network = known.network.value.unwrap_or_default();
        describe(&mut record, rows, seen.lacks_cgroup);
        Ok(Some(Record { gap, ..record }))
    }
}

fn database<'a>(
    kept: &'a mut Option<Database>,
    origin: &Arc<Origin>,
    context: &Context,
) -> &'a mut Database {
    kept.get_or_insert_with(|| Database::new(origin, &context.host, &context.telemetry))
}

/// Without the settings there is no state either, since its series would lack their labels.
fn describe(record: &mut Record, rows: &Rows, lacks_cgroup: bool) {
    let Some(config) = &rows.config else { return };
    record.metadata.labels = config.labels.clone();
    let Some(state) = rows.state else { return };
    let life = state.life(config.restarts_after_success);
    record.metadata.life = Some(life);
    record.metadata.restarts = Some(state.restarts);
    let has_ended = !(life.state.has_process() || life.state == RunState::Created);
    record.exit_code = life.last_exit.code.filter(|_| has_ended);
    // One that has a cgroup gets both from its PID file, which is written first.
    if lacks_cgroup {
        record.metadata.started = state.started.map(|time| time.as_secs());
        record.pid = state.pid;
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct ListedMetadata {
    image_name: Text,
}

/// The files that all containers of a store are in.
#[derive(Default)]
struct Shared {
    lists: Lists,
    database: Option<Database>,
    marks: Marks,
    /// Open during a round.
    run_dir: Option<Result<HostDir, Fault>>,
    lacks: Lacks,
}

/// What has been read of one container.
#[derive(Default)]
struct Known {
    bookmark: Bookmark,
    entry: Option<Entry>,
    rows: Rows,
    network: Attempt<Network>,
    log: HealthLog,
    /// Stands for all of the last record but its state.
    given: Fingerprint,
}

impl Known {
    fn update_entry(
        &mut self,
        id: &ContainerId,
        lists: &mut Lists,
        context: &Context,
    ) -> Result<(), Fault> {
        if !lists.is_current(&self.bookmark) {
            let entry = Entry::new(lists.read(id, &mut self.bookmark)?);
            if self.entry.as_ref() != Some(&entry) {
                context.telemetry.metadata_parses.inc();
                self.entry = Some(entry);
            }
        }
        Ok(())
    }

    fn health(
        &mut self,
        id: &ContainerId,
        user: Option<u32>,
        is_owed: bool,
        shared: &mut Shared,
        context: &mut Context,
    ) -> Option<Health> {
        let config = self.rows.config.as_ref()?;
        if !config.has_check {
            return Some(Health::NoCheck);
        }
        let run_dir = shared.run_dir.as_ref()?.as_ref().map_err(|&fault| fault);
        let chosen_dir = config.health_dir.as_deref();
        if let Err(fault) = self.log.update(id, run_dir, chosen_dir, user, context)
            && is_owed
            && self.rows.state.is_none_or(|state| state.pid.is_some())
        {
            shared.lacks.note_health(fault, chosen_dir);
        }
        self.log.health
    }
}

#[derive(PartialEq)]
struct Entry {
    name: Text,
    image: Result<Text, Fault>,
    created: Option<u64>,
}

impl Entry {
    fn new(listed: Listed) -> Self {
        Self {
            name: listed.names.first().cloned().unwrap_or_default(),
            image: embedded::<ListedMetadata>(&listed.metadata).map(|it| it.image_name),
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
