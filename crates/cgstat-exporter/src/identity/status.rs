//! Counts what could not be named, and says once what would mend it.

use std::sync::Arc;

use super::RuntimeStatus;
use super::containers::Containers;
use super::path::ContainerId;
use crate::host::Fault;
use crate::runtimes::{Runtime, Store, Stores};
use crate::telemetry::{ErrorKind, Telemetry};

const RUNTIMES: usize = Runtime::ALL.len();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Problem {
    /// No folder of the runtime was found.
    NoStore,
    /// The runtime's folder is there, but has nothing on a container.
    NoRecord,
    Unusable {
        store: u16,
        container: Option<ContainerId>,
        fault: Fault,
    },
    NoLabels {
        store: u16,
        fault: Fault,
    },
}

impl Problem {
    /// The same for problems that have one remedy.
    fn cause(self) -> Self {
        match self {
            Self::Unusable { store, fault, .. } => Self::Unusable {
                store,
                container: None,
                fault,
            },
            other => other,
        }
    }

    fn explain(self, runtime: Runtime, stores: &Stores) -> String {
        let name = runtime.name();
        let remedy = |fault| match fault {
            Fault::Denied => {
                "run as root, which needs no capabilities, or with CAP_DAC_READ_SEARCH"
            }
            _ => "it is tried again on every scrape",
        };
        // Nothing in a cgroup's path tells Docker's containers from nerdctl's.
        let unless = match runtime {
            Runtime::Docker => " (those of nerdctl and ctr look alike, and cannot be named)",
            _ => "",
        };
        match self {
            Self::NoStore => format!(
                "{name} containers have no names: {} was not found; mount it read-only, or name the runtime's root with a flag{unless}",
                stores.usual_path(runtime).display()
            ),
            Self::NoRecord => format!(
                "some {name} containers have no names: {} has no metadata for them; if the runtime's root is elsewhere, mount it read-only and name it with a flag{unless}",
                stores.usual_path(runtime).display()
            ),
            Self::Unusable {
                store,
                container,
                fault,
            } => {
                let mut path = stores.known[usize::from(store)].path();
                path.extend(
                    container
                        .filter(|_| runtime != Runtime::Podman)
                        .map(|id| id.to_string()),
                );
                format!(
                    "cannot read {name}'s metadata in {}: {fault}; {}",
                    path.display(),
                    remedy(fault)
                )
            }
            Self::NoLabels { store, fault } => format!(
                "{name} containers lack their labels: {}: {fault}; {}",
                stores.known[usize::from(store)]
                    .root
                    .join("db.sql")
                    .display(),
                if fault == Fault::Missing {
                    "mount it read-only (a BoltDB database is not read)"
                } else {
                    remedy(fault)
                }
            ),
        }
    }
}

/// The first problem of each runtime in one refresh.
#[derive(Default)]
pub struct Problems([Option<Problem>; RUNTIMES]);

impl Problems {
    pub fn note(
        &mut self,
        store: &Store,
        index: u16,
        container: Option<ContainerId>,
        fault: Fault,
    ) {
        self.0[store.runtime as usize].get_or_insert(Problem::Unusable {
            store: index,
            container,
            fault,
        });
    }

    pub fn note_labels(&mut self, store: &Store, index: u16, fault: Fault) {
        self.0[store.runtime as usize].get_or_insert(Problem::NoLabels {
            store: index,
            fault,
        });
    }
}

#[derive(Default)]
struct Tally {
    named: usize,
    unnamed: usize,
    problem: Option<(Problem, Arc<str>)>,
    logged: Vec<Problem>,
}

#[derive(Default)]
pub struct Status([Tally; RUNTIMES]);

impl Status {
    pub fn update(
        &mut self,
        containers: &Containers,
        problems: Problems,
        stores: &Stores,
        telemetry: &Telemetry,
    ) {
        let mut counts = [(0, 0); RUNTIMES];
        for container in containers.iter() {
            let runtime = match container.store {
                Some(store) => stores.known[usize::from(store)].runtime,
                None => container.place.likely_runtime(),
            };
            let (named, unnamed) = &mut counts[runtime as usize];
            *(if container.is_named() { named } else { unnamed }) += 1;
        }
        for runtime in Runtime::ALL {
            let tally = &mut self.0[runtime as usize];
            (tally.named, tally.unnamed) = counts[runtime as usize];
            let has_store = stores.known.iter().any(|store| store.runtime == runtime);
            let absence = if has_store {
                Problem::NoRecord
            } else {
                Problem::NoStore
            };
            match problems.0[runtime as usize].or((tally.unnamed > 0).then_some(absence)) {
                Some(problem) => tally.report(problem, runtime, stores, telemetry),
                None => tally.problem = None,
            }
        }
        let unnamed: usize = self.0.iter().map(|tally| tally.unnamed).sum();
        telemetry.unnamed_containers.set(unnamed as i64);
    }

    pub fn runtimes(&self, stores: &Stores) -> Vec<RuntimeStatus> {
        let is_present = |runtime, tally: &Tally| {
            // Podman and CRI-O share their folders, so only a container shows which is in use.
            let has_own_store = runtime == Runtime::Docker
                && stores.known.iter().any(|store| store.runtime == runtime);
            has_own_store || tally.named + tally.unnamed > 0
        };
        let present = Runtime::ALL
            .into_iter()
            .zip(&self.0)
            .filter(|(runtime, tally)| is_present(*runtime, tally));
        present
            .map(|(runtime, tally)| RuntimeStatus {
                name: runtime.name(),
                named: tally.named,
                unnamed: tally.unnamed,
                problem: tally.problem.as_ref().map(|(_, text)| text.clone()),
            })
            .collect()
    }
}

impl Tally {
    fn report(
        &mut self,
        problem: Problem,
        runtime: Runtime,
        stores: &Stores,
        telemetry: &Telemetry,
    ) {
        let lasts = self
            .problem
            .as_ref()
            .is_some_and(|(last, _)| *last == problem);
        if !lasts {
            self.problem = Some((problem, problem.explain(runtime, stores).into()));
        }
        if let Problem::Unusable { fault, .. } | Problem::NoLabels { fault, .. } = problem {
            match fault {
                Fault::Missing => {}
                Fault::Denied => telemetry.errors.count(ErrorKind::Permission),
                _ => telemetry.errors.count(ErrorKind::Metadata),
            }
        }
        // A cgroup is often a moment ahead of its metadata, which is not worth a warning.
        let may_pass = matches!(
            problem,
            Problem::NoRecord
                | Problem::NoLabels {
                    fault: Fault::Busy,
                    ..
                }
        );
        if let Some((_, text)) = &self.problem
            && (lasts || !may_pass)
            && !self.logged.contains(&problem.cause())
        {
            self.logged.push(problem.cause());
            log::warn!("{text}");
        }
    }
}
