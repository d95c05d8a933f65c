//! Counts what could not be named, and says what would mend it.

use std::collections::HashMap;
use std::path::PathBuf;

use super::causes::{self, Cause};
use super::container::{Container, State};
use super::quest::Quest;
use super::sources::Sources;
use super::stores::Stores;
use crate::host::{Fault, cure_for_denial};
use crate::model::{ContainerId, Need, RuntimeStatus};
use crate::runtimes::{self, Gap, Runtime, Store};
use crate::telemetry::Topic;

const RUNTIMES: usize = runtimes::ALL.len();
/// Each runtime has a row on the status page, and all users' runtimes share one after those.
const ROWS: usize = RUNTIMES + 1;
const ROOTLESS: &str = "rootless";
const UNSEEN: &str = "unseen bundles";
const CURE_FOR_NAMESPACE: &str = "it is in the daemon's mount namespace, so give the exporter CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH (--cap-add SYS_PTRACE --cap-add DAC_READ_SEARCH)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Problem {
    Unusable {
        store: u16,
        container: Option<ContainerId>,
        fault: Fault,
    },
    /// No store has the container. It is an index into the causes.
    Unknown(usize),
    Incomplete {
        store: u16,
        gap: &'static Gap,
        fault: Fault,
    },
}

impl Problem {
    /// A missing name matters more than a missing part, and a broken file more than an absent one.
    fn weight(self) -> (u8, usize) {
        match self {
            Self::Unusable { fault, .. } => (2, (fault != Fault::Missing).into()),
            Self::Unknown(rank) => (1, usize::MAX - rank),
            Self::Incomplete { fault, .. } => (0, (!fault.is_absence()).into()),
        }
    }

    fn fault(self) -> Option<Fault> {
        match self {
            Self::Unusable { fault, .. } | Self::Incomplete { fault, .. } => Some(fault),
            Self::Unknown(_) => None,
        }
    }

    fn explain(self, causes: &[Cause], sources: &Sources) -> String {
        let (index, fault) = match self {
            Self::Unknown(rank) => return causes[rank].message.clone(),
            Self::Unusable { store, fault, .. } | Self::Incomplete { store, fault, .. } => {
                (usize::from(store), fault)
            }
        };
        let store = &sources.stores.known[index];
        let name = store.runtime.name();
        let root = (store.runtime.locator()).part_to_mount(&sources.stores.on_host[index]);
        let mount = sources.context.host.root_mount_option(root);
        let cure = match (fault, self) {
            (Fault::Denied, _) if store.root.seen_by.is_some() => CURE_FOR_NAMESPACE.into(),
            (Fault::Denied, _) => cure_for_denial(store.user.is_none()).into(),
            (Fault::Missing, _) => format!("mount the whole root with {mount}"),
            (Fault::NotBuilt, _) => runtimes::CURE_FOR_NOT_BUILT.into(),
            _ => "it is tried again on every scrape".to_owned(),
        };
        if let Self::Incomplete { gap, .. } = self {
            let (part, file, root) = (gap.part, gap.file, store.root.path.display());
            return format!("{name} containers lack {part}: {file} in {root}: {fault}; {cure}");
        }
        let path = match self {
            Self::Unusable {
                container: Some(id),
                ..
            } => store.runtime.record_path(store, &id),
            _ => store.path(),
        };
        let path = path.display();
        format!("cannot read {name}'s metadata in {path}: {fault}; {cure}")
    }
}

/// The worst problems of one refresh.
#[derive(Default)]
pub struct Problems {
    worst: [Option<Problem>; ROWS],
    /// By runtime and user. Such a store matters only if no other has the container.
    closed: HashMap<(&'static str, Option<u32>), Problem>,
}

impl Problems {
    /// Takes a container that `store` has just been asked about.
    pub fn note(&mut self, container: &Container, store: &Store, index: u16) {
        let unusable = |container, fault| Problem::Unusable {
            store: index,
            container,
            fault,
        };
        match &container.state {
            State::Blocked(fault) => {
                let key = (store.runtime.name(), store.user);
                self.closed.entry(key).or_insert(unusable(None, *fault));
            }
            State::Found(found) => {
                let problem = match found.fault.filter(|&fault| fault != Fault::Missing) {
                    // Whatever closes one record closes all.
                    Some(Fault::Denied) => Some(unusable(None, Fault::Denied)),
                    Some(fault) => Some(unusable(Some(container.id), fault)),
                    None => found.gap.map(|(gap, fault)| Problem::Incomplete {
                        store: index,
                        gap,
                        fault,
                    }),
                };
                self.add(row(store.runtime, store.user.is_some()), problem);
            }
            _ => {}
        }
    }

    fn add(&mut self, row: usize, problem: Option<Problem>) {
        if problem.map(Problem::weight) > self.worst[row].map(Problem::weight) {
            self.worst[row] = problem;
        }
    }

    /// Takes a container that no store has owned up to.
    fn note_unknown(&mut self, container: &Container, causes: &[Cause]) {
        let (runtime, user) = (container.place.likely_runtime(), container.place.user);
        let rank = causes.iter().position(|cause| cause.id == container.id);
        let user = user.filter(|&uid| uid != 0 && rank.is_none_or(|it| causes[it].is_rootless));
        if let State::Blocked(_) = container.state
            && let Some(&problem) = self.closed.get(&(runtime.name(), user))
        {
            self.add(row(runtime, user.is_some()), Some(problem));
        } else if let Some(rank) = rank {
            let row = row(causes[rank].runtime, causes[rank].is_rootless);
            self.add(row, Some(Problem::Unknown(rank)));
        }
    }
}

#[derive(Default)]
pub struct Status {
    /// For each runtime, the containers with a name and without.
    counts: [(usize, usize); RUNTIMES],
    rows: [Option<Row>; ROWS],
    /// For each runtime, the root that is reported as out of sight.
    unseen: [Option<PathBuf>; RUNTIMES],
}

struct Row {
    problem: Problem,
    message: String,
}

impl Status {
    pub fn update<'a>(
        &mut self,
        containers: impl Iterator<Item = &'a Container>,
        mut problems: Problems,
        causes: &[Cause],
        sources: &Sources,
    ) {
        self.counts = Default::default();
        for container in containers {
            let runtime = match container.found() {
                Some(found) => sources.stores.known[usize::from(found.store)].runtime,
                None => {
                    problems.note_unknown(container, causes);
                    container.place.likely_runtime()
                }
            };
            let (named, unnamed) = &mut self.counts[row(runtime, false)];
            match container.identity.metadata() {
                Some(_) => *named += 1,
                None => *unnamed += 1,
            }
        }
        let telemetry = &sources.context.telemetry;
        let unnamed: usize = self.counts.iter().map(|&(_, unnamed)| unnamed).sum();
        telemetry.unnamed_containers.set(unnamed as i64);

        let names = runtimes::ALL.iter().map(|it| it.name()).chain([ROOTLESS]);
        for ((row, problem), name) in self.rows.iter_mut().zip(problems.worst).zip(names) {
            let Some(problem) = problem else {
                if row.take().is_some() {
                    telemetry.missing.clear(Topic::Names, name);
                }
                continue;
            };
            if let Some(fault) = problem.fault().filter(|fault| !fault.is_absence()) {
                telemetry.errors.count(fault.metadata_kind());
            }
            // A cgroup is often a moment ahead of its metadata, which is not worth a warning.
            let (may_pass, last) = match problem {
                Problem::Unknown(rank) => {
                    let cause = &causes[rank];
                    (
                        cause.may_pass,
                        row.take().filter(|it| it.message == cause.message),
                    )
                }
                _ => {
                    let last = row.take().filter(|it| it.problem == problem);
                    (problem.fault() == Some(Fault::Busy), last)
                }
            };
            let lasts = last.is_some();
            let message = last.map_or_else(|| problem.explain(causes, sources), |it| it.message);
            match lasts || !may_pass {
                true => (telemetry.missing).report(Topic::Names, name, format_args!("{message}")),
                false => telemetry.missing.clear(Topic::Names, name),
            }
            *row = Some(Row { problem, message });
        }
        self.report_unseen_roots(sources);
    }

    /// Tells of the roots out of sight that no unnamed container has brought up.
    fn report_unseen_roots(&mut self, sources: &Sources) {
        let (stores, context) = (&sources.stores, &sources.context);
        for ((&runtime, row), last) in runtimes::ALL.iter().zip(&self.rows).zip(&mut self.unseen) {
            let has_stopped = runtime.lists_stopped();
            let matters = !has_stopped || context.needs.has(Need::StoppedContainers);
            let root = stores
                .unseen_root(runtime)
                .filter(|_| matters && row.is_none());
            if root == last.as_deref() {
                continue;
            }
            *last = root.map(Into::into);
            let (name, missing) = (runtime.name(), &context.telemetry.missing);
            let (topic, source, lack) = match has_stopped {
                true => (
                    Topic::State,
                    name,
                    format!("stopped {name} containers are not exported"),
                ),
                false => (
                    Topic::Names,
                    UNSEEN,
                    format!("{name} containers have no names"),
                ),
            };
            let Some(root) = root else {
                missing.clear(topic, source);
                continue;
            };
            let quest = Quest {
                runtime,
                account: None,
                context,
            };
            let message = causes::explain(&lack, quest, root, !has_stopped, stores);
            missing.report(topic, source, format_args!("{message}"));
        }
    }

    pub fn runtimes(&self, stores: &Stores) -> Vec<RuntimeStatus> {
        // Runtimes can share a store, so for most of them only a container shows which is in use.
        let has_own_store = |runtime: &dyn Runtime| {
            runtime.lists_stopped() && runtime.locator().daemon().is_some() && stores.has(runtime)
        };
        (runtimes::ALL.iter().zip(self.counts))
            .filter(|&(&runtime, counts)| counts != (0, 0) || has_own_store(runtime))
            .map(|(runtime, (named, unnamed))| RuntimeStatus {
                name: runtime.name(),
                named,
                unnamed,
            })
            .collect()
    }
}

fn row(runtime: &dyn Runtime, is_rootless: bool) -> usize {
    let mut names = runtimes::ALL.iter().map(|known| known.name());
    let position = names.position(|name| name == runtime.name());
    position.filter(|_| !is_rootless).unwrap_or(RUNTIMES)
}
