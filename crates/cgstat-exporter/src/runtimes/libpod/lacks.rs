//! Says why Podman's containers have no state or no health, and what would cure that.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::database::Database;
use crate::host::{Fault, cure_for_denial};
use crate::model::{Need, Origin};
use crate::runtimes::context::Context;
use crate::telemetry::Topic;

/// For [`Fault::NotBuilt`], which only Podman's database gives.
pub const CURE_FOR_NOT_BUILT: &str = "use a build with the Cargo feature `podman-labels`";

/// A fault that may pass by itself is told of once it has been met on so many scrapes in a row.
const PATIENCE: u8 = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Unusable(Fault),
    /// A container has a cgroup and no row, as it does for a moment when it is removed.
    NoRow,
}

/// What one store's containers have met since the last scrape.
#[derive(Default)]
pub struct Lacks {
    database: Streak,
    health: Streak,
    /// `--health-log-destination` of the container whose results could not be read.
    health_dir: Option<PathBuf>,
}

#[derive(Default)]
struct Streak {
    cause: Option<Cause>,
    scrapes: u8,
}

impl Streak {
    fn take(&mut self) -> Option<Cause> {
        let cause = self.cause.take();
        self.scrapes = cause.map_or(0, |_| self.scrapes.saturating_add(1));
        let is_firm = matches!(cause?, Cause::Unusable(fault) if !fault.is_transient());
        cause.filter(|_| is_firm || self.scrapes >= PATIENCE)
    }
}

impl Lacks {
    pub fn note_running(&mut self, fault: Fault, has_database: bool) {
        self.database.cause = Some(match fault {
            Fault::Missing if has_database => Cause::NoRow,
            fault => Cause::Unusable(fault),
        });
    }

    /// Notes a fault, and gives what it means for the container: it keeps its last state only
    /// through one that may pass.
    pub fn of_stopped(&mut self, fault: Fault) -> Fault {
        // Without a row, or any database, nothing shows that the container is Podman's.
        if fault != Fault::Missing {
            self.database.cause.get_or_insert(Cause::Unusable(fault));
        }
        match fault.is_transient() {
            true => Fault::Busy,
            false => Fault::Missing,
        }
    }

    pub fn note_health(&mut self, fault: Fault, chosen_dir: Option<&[u8]>) {
        if self.health.cause.is_none() {
            self.health.cause = Some(Cause::Unusable(fault));
            self.health_dir = chosen_dir.map(|dir| OsStr::from_bytes(dir).into());
        }
    }

    /// Is called once for each topic on each scrape.
    pub fn take(
        &mut self,
        topic: Topic,
        database: &Database,
        origin: &Origin,
        context: &Context,
    ) -> Option<String> {
        let has = |need| context.needs.has(need);
        match topic {
            Topic::State if has(Need::StoppedContainers) => {
                self.of_database("state, last exit or health", database, origin, context)
            }
            Topic::Health if has(Need::StoppedContainers) => self.of_health(origin, context),
            Topic::Health if has(Need::Health) => {
                let own = self.of_health(origin, context);
                self.of_database("health", database, origin, context)
                    .or(own)
            }
            _ => None,
        }
    }

    fn of_database(
        &mut self,
        what: &str,
        database: &Database,
        origin: &Origin,
        context: &Context,
    ) -> Option<String> {
        let cause = self.database.take()?;
        let elsewhere = "and likewise /etc/containers and the static_dir if containers.conf sets one, or the run root of a transient store";
        let (path, mount) = (database.path(), mount(&origin.root, context));
        let (path, root) = (path.display(), origin.root.display());
        let why = match cause {
            Cause::Unusable(Fault::Missing) => format!(
                "neither db.sql nor libpod/bolt_state.db is in {root}; mount all of that ({mount}), {elsewhere}"
            ),
            Cause::NoRow => format!(
                "{path} does not have all of them; mount the whole store ({mount}), {elsewhere}"
            ),
            Cause::Unusable(fault) => {
                format!("cannot read {path}: {fault}; {}", cure(fault, origin))
            }
        };
        Some(format!("podman containers have no {what}: {why}"))
    }

    fn of_health(&mut self, origin: &Origin, context: &Context) -> Option<String> {
        let Cause::Unusable(fault) = self.health.take()? else {
            return None;
        };
        let dir = match &self.health_dir {
            Some(on_host) => match context.host.path_for(origin.user, on_host) {
                Some(dir) => dir,
                None => {
                    return Some(format!(
                        "podman containers have no health: {} is not read, since the way to it could hang; choose a local --health-log-destination",
                        on_host.display()
                    ));
                }
            },
            None => origin.run.as_ref().unwrap_or(&origin.root).clone(),
        };
        let cure = match fault {
            Fault::Missing if self.health_dir.is_none() => format!(
                "mount Podman's run root ({}), or name it with --path.containers-runroot",
                mount(&dir, context)
            ),
            Fault::Missing => format!("mount it ({})", mount(&dir, context)),
            fault => cure(fault, origin).into(),
        };
        Some(format!(
            "podman containers have no health: cannot read their healthcheck.log in {}: {fault}; {cure}",
            dir.display()
        ))
    }
}

fn cure(fault: Fault, origin: &Origin) -> &'static str {
    match fault {
        Fault::Denied => cure_for_denial(origin.user.is_none()),
        Fault::NotBuilt => CURE_FOR_NOT_BUILT,
        Fault::Busy => "if Podman was killed while it wrote, `podman ps` mends that",
        _ => "it is tried again on every scrape",
    }
}

/// The option that mounts what this process looks for at `path`.
fn mount(path: &Path, context: &Context) -> String {
    context.host.root_mount_option(context.host.name_of(path))
}
