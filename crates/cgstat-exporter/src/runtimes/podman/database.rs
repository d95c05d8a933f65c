//! Labels from Podman's SQLite database.

use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension};
use serde::Deserialize;

use crate::host::sqlite;
use crate::host::{Fault, Fingerprint, HostDir};
use crate::identity::path::ContainerId;
use crate::runtimes::metadata::{Pairs, Reader};

/// A commit takes a few milliseconds. Waiting one out spares a scrape without labels.
const BUSY_PAUSES: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(25)];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    labels: Pairs,
}

/// Opened only when a container's labels are wanted, and at most once in a round.
#[derive(Default)]
pub struct Database {
    state: Option<Result<Fingerprint, Fault>>,
    connection: Option<Result<Connection, Fault>>,
    /// Why some container lacks its labels in this round.
    fault: Option<Fault>,
    /// Why the last query failed, which holds until the database changes.
    last_failure: Option<Fault>,
}

impl Database {
    /// The escaped labels. `failed_at` is the state of the database when they were last missed.
    pub fn labels(
        &mut self,
        root: &Path,
        id: &ContainerId,
        failed_at: &mut Fingerprint,
        reader: &mut Reader,
    ) -> Option<Box<str>> {
        let state = *self
            .state
            .get_or_insert_with(|| sqlite::state(&folder(root)?));
        let fault = match state {
            Err(fault) => fault,
            Ok(state) if state == *failed_at && state != Fingerprint::default() => {
                self.last_failure?
            }
            Ok(state) => match self.query(root, id, reader) {
                Ok(labels) => return Some(labels.into()),
                Err(fault) => {
                    *failed_at = if fault.is_transient() {
                        Fingerprint::default()
                    } else {
                        state
                    };
                    *self.last_failure.insert(fault)
                }
            },
        };
        self.fault = Some(fault);
        None
    }

    fn query(
        &mut self,
        root: &Path,
        id: &ContainerId,
        reader: &mut Reader,
    ) -> Result<String, Fault> {
        let connection = self.connection.get_or_insert_with(|| {
            reader.parses += 1;
            open(root)
        });
        let connection = connection.as_ref().map_err(|&fault| fault)?;
        let config = connection.query_row(
            "SELECT JSON FROM ContainerConfig WHERE ID = ?1",
            [id.to_string()],
            |row| {
                Ok(serde_json::from_slice::<Config>(
                    row.get_ref(0)?.as_bytes()?,
                ))
            },
        );
        let config = config.optional()?.ok_or(Fault::Missing)??;
        Ok(reader.container_labels(&config.labels))
    }

    pub fn close(&mut self) -> Option<Fault> {
        (self.state, self.connection) = (None, None);
        self.fault.take()
    }
}

/// The database is in the graph root, unless Podman was given a static directory.
fn folder(root: &Path) -> Result<HostDir, Fault> {
    let root = HostDir::open(root)?;
    match root.stamp(format_args!("{}", sqlite::NAME)) {
        Err(Fault::Missing) => root.child("libpod"),
        _ => Ok(root),
    }
}

fn open(root: &Path) -> Result<Connection, Fault> {
    let folder = folder(root)?;
    let mut pauses = BUSY_PAUSES.into_iter();
    let connection = loop {
        match (sqlite::load(&folder), pauses.next()) {
            (Err(Fault::Busy), Some(pause)) => std::thread::sleep(pause),
            (loaded, _) => break loaded?,
        }
    };
    // A view in place of the table could run for ever.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    Ok(connection)
}

/// Drops SQLite's message, which can quote the database.
impl From<rusqlite::Error> for Fault {
    fn from(_: rusqlite::Error) -> Self {
        Self::Malformed
    }
}
