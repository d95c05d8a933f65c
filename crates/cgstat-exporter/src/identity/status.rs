//! Counts what could not be named, and says once what would mend it.

use std::sync::Arc;

use super::container::{Container, State};
use super::sources::Sources;
use super::stores::Stores;
use crate::host::Fault;
use crate::model::{ContainerId, RuntimeStatus};
use crate::runtimes::{self, Gap, Runtime, Store};

const RUNTIMES: usize = runtimes::ALL.len();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Problem {
    /// No store of the runtime was found.
    NoStore,
    /// The runtime's store is there, but has nothing on a container.
    NoRecord,
    Unusable {
        store: u16,
        container: Option<ContainerId>,
        fault: Fault,
    },
    Incomplete {
        store: u16,
        gap: &'static Gap,
        fault: Fault,
    },
}

impl Problem {
    /// The same for problems that have one remedy.
    fn cause(mut self) -> Self {
        if let Self::Unusable { container, .. } = &mut self {
            *container = None;
        }
        self
    }

    /// A missing name matters more than a missing part, and a broken file more than an absent one.
    fn weight(self) -> (bool, bool) {
        (
            matches!(self, Self::Unusable { .. }),
            self.fault() != Some(Fault::Missing),
        )
    }

    fn fault(self) -> Option<Fault> {
        match self {
            Self::Unusable { fault, .. } | Self::Incomplete { fault, .. } => Some(fault),
            Self::NoStore | Self::NoRecord => None,
        }
    }

    fn explain(self, runtime: &dyn Runtime, sources: &Sources) -> String {
        let (name, remark) = (runtime.name(), runtime.unnamed_remark());
        let usual_path = || {
            let root = runtime.locator().roots(&sources.context).into_iter().next();
            root.map(|root| root.path.join(runtime.store_dirs()[0]))
                .unwrap_or_default()
        };
        let store_at = |index: u16| &sources.stores.known[usize::from(index)];
        let remedy = match self.fault() {
            Some(Fault::Denied) => {
                "run as root, which needs no capabilities, or with CAP_DAC_READ_SEARCH"
            }
            _ => "it is tried again on every scrape",
        };
        match self {
            Self::NoStore => format!(
                "{name} containers have no names: {} was not found; mount it read-only, or name the runtime's root with a flag{remark}",
                usual_path().display()
            ),
            Self::NoRecord => format!(
                "some {name} containers have no names: {} has no metadata for them; if the runtime's root is elsewhere, mount it read-only and name it with a flag{remark}",
                usual_path().display()
            ),
            Self::Unusable {
                store,
                container,
                fault,
            } => {
                let store = store_at(store);
                let path = container.map_or(store.path(), |id| runtime.record_path(store, &id));
                format!(
                    "cannot read {name}'s metadata in {}: {fault}; {remedy}",
                    path.display()
                )
            }
            Self::Incomplete { store, gap, fault } => format!(
                "{name} containers lack {}: {} in {}: {fault}; {}",
                gap.part,
                gap.file,
                store_at(store).root.path.display(),
                if fault == Fault::Missing {
                    gap.cure
                } else {
                    remedy
                }
            ),
        }
    }
}

/// The worst problem of each runtime in one refresh.
#[derive(Default)]
pub struct Problems([Option<Problem>; RUNTIMES]);

impl Problems {
    /// Takes a container that `store` has just been asked about.
    pub fn note(&mut self, container: &Container, store: &Store, index: u16) {
        let unusable = |container, fault| Problem::Unusable {
            store: index,
            container,
            fault,
        };
        let (problem, is_its_runtime) = match &container.state {
            State::Blocked(fault) => (
                Some(unusable(None, *fault)),
                container.place.likely_runtime().name() == store.runtime.name(),
            ),
            State::Found(found) => match found.fault.filter(|&fault| fault != Fault::Missing) {
                Some(fault) => (Some(unusable(Some(container.id), fault)), true),
                None => {
                    let store = index;
                    let incomplete = |(gap, fault)| Problem::Incomplete { store, gap, fault };
                    (found.gap.map(incomplete), true)
                }
            },
            _ => return,
        };
        let worst = &mut self.0[position(store.runtime)];
        if is_its_runtime && problem.map(Problem::weight) > worst.map(Problem::weight) {
            *worst = problem;
        }
    }
}

#[derive(Default)]
struct RuntimeState {
    named: usize,
    unnamed: usize,
    problem: Option<(Problem, Arc<str>)>,
    logged: Vec<Problem>,
}

#[derive(Default)]
pub struct Status([RuntimeState; RUNTIMES]);

impl Status {
    pub fn update<'a>(
        &mut self,
        containers: impl Iterator<Item = &'a Container>,
        problems: Problems,
        sources: &Sources,
    ) {
        for state in &mut self.0 {
            (state.named, state.unnamed) = (0, 0);
        }
        for container in containers {
            let runtime = container
                .found()
                .map_or(container.place.likely_runtime(), |found| {
                    sources.stores.known[usize::from(found.store)].runtime
                });
            let state = &mut self.0[position(runtime)];
            match container.identity.metadata() {
                Some(_) => state.named += 1,
                None => state.unnamed += 1,
            }
        }
        for ((state, problem), &runtime) in self.0.iter_mut().zip(problems.0).zip(runtimes::ALL) {
            let absence = match sources.stores.has(runtime) {
                true => Problem::NoRecord,
                false => Problem::NoStore,
            };
            match problem.or((state.unnamed > 0).then_some(absence)) {
                Some(problem) => state.report(problem, runtime, sources),
                None => state.problem = None,
            }
        }
        let unnamed: usize = self.0.iter().map(|state| state.unnamed).sum();
        (sources.context.telemetry.unnamed_containers).set(unnamed as i64);
    }

    pub fn runtimes(&self, stores: &Stores) -> Vec<RuntimeStatus> {
        // Runtimes can share a store, so for most of them only a container shows which is in use.
        let is_present = |(runtime, state): &(&&dyn Runtime, &RuntimeState)| {
            runtime.lists_stopped() && stores.has(**runtime) || state.named + state.unnamed > 0
        };
        (runtimes::ALL.iter().zip(&self.0).filter(is_present))
            .map(|(runtime, state)| RuntimeStatus {
                name: runtime.name(),
                named: state.named,
                unnamed: state.unnamed,
                problem: state.problem.as_ref().map(|(_, text)| text.clone()),
            })
            .collect()
    }
}

impl RuntimeState {
    fn report(&mut self, problem: Problem, runtime: &dyn Runtime, sources: &Sources) {
        let lasts = (self.problem.as_ref()).is_some_and(|(last, _)| *last == problem);
        if !lasts {
            self.problem = Some((problem, problem.explain(runtime, sources).into()));
        }
        if let Some(fault) = problem.fault().filter(|&fault| fault != Fault::Missing) {
            sources
                .context
                .telemetry
                .errors
                .count(fault.metadata_kind());
        }
        // A cgroup is often a moment ahead of its metadata, which is not worth a warning.
        let may_pass = problem == Problem::NoRecord || problem.fault() == Some(Fault::Busy);
        if let Some((_, text)) = &self.problem
            && (lasts || !may_pass)
            && !self.logged.contains(&problem.cause())
        {
            self.logged.push(problem.cause());
            log::warn!("{text}");
        }
    }
}

fn position(runtime: &dyn Runtime) -> usize {
    let mut names = runtimes::ALL.iter().map(|known| known.name());
    names.position(|name| name == runtime.name()).unwrap_or(0)
}
