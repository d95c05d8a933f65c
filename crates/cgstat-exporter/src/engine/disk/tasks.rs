//! The measurements: each finds its folders, walks them, and leaves the outcome for scrapes.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Instant;

use super::queue::Queued;
use super::results::{ContainerResults, Outcome, StoreResults, Usage, VolumeResults};
use super::tools::Tools;
use super::walk::{Totals, Walk};
use super::workers::{self, Next};
use crate::host::Fault;
use crate::lock::lock;
use crate::model::{Need, Needs, Origin};
use crate::runtimes::disk::{Folder, Lack, Part};
use crate::telemetry::Topic;

/// The files that one slice looks at.
const SLICE_WORK: usize = 2000;
/// A stopped container's files change only if someone copies into it or truncates its log.
const STOPPED_PERIODS: u32 = 30;

pub struct Task {
    origin: Arc<Origin>,
    target: Target,
    /// The container's count of changes when the last measurement began.
    changes: u64,
    /// Kept from one measurement of a running container to the next, until one fails.
    folders: Option<Vec<Folder>>,
    progress: Option<Box<Progress>>,
    /// The last measurement did not find the layer, although its container ran.
    has_missed: bool,
}

enum Target {
    /// Also notes which volumes the container mounts.
    Logs(Weak<ContainerResults>),
    Usage(Weak<ContainerResults>),
    /// Lists the store's volumes.
    Store(Weak<StoreResults>),
    Volume(Weak<VolumeResults>),
}

#[derive(Default)]
struct Progress {
    /// Of the folders that have been walked.
    totals: Vec<Totals>,
    walk: Walk,
}

impl Task {
    fn new(origin: &Arc<Origin>, target: Target) -> Self {
        Self {
            origin: origin.clone(),
            target,
            changes: 0,
            folders: None,
            progress: None,
            has_missed: false,
        }
    }

    /// Its logs are a task of their own, so that they never wait for a large layer.
    pub fn of_container(
        results: &Arc<ContainerResults>,
        needs: Needs,
    ) -> impl Iterator<Item = Self> {
        let of = || Arc::downgrade(results);
        let logs = needs.has(Need::Logs).then(|| Target::Logs(of()));
        let usage = needs.has(Need::Layers).then(|| Target::Usage(of()));
        (logs.into_iter().chain(usage)).map(|target| Self::new(&results.container.origin, target))
    }

    pub fn of_store(results: &Arc<StoreResults>) -> Self {
        Self::new(&results.origin, Target::Store(Arc::downgrade(results)))
    }

    fn part(&self) -> Part {
        match self.target {
            Target::Logs(_) => Part::Logs,
            Target::Usage(_) => Part::Layers,
            Target::Store(_) | Target::Volume(_) => Part::Volumes,
        }
    }

    /// Walks for one slice, and gives each folder's totals after the last.
    fn advance(
        &mut self,
        find: impl FnOnce() -> Result<Vec<Folder>, Lack>,
    ) -> Result<Option<Vec<Totals>>, Lack> {
        let folders = self.folders.take().map_or_else(find, Ok)?;
        let (mut progress, mut work) = (self.progress.take().unwrap_or_default(), SLICE_WORK);
        while let Some(folder) = folders.get(progress.totals.len()) {
            let totals = match progress.walk.advance(folder, &mut work) {
                Ok(Some(totals)) => totals,
                Ok(None) => {
                    (self.folders, self.progress) = (Some(folders), Some(progress));
                    return Ok(None);
                }
                // Log files come and go, and so may their folder.
                Err(Fault::Missing) if folder.files.is_some() => Totals::default(),
                Err(fault) => return Err(folder.lack(fault)),
            };
            progress.totals.push(totals);
            progress.walk = Walk::default();
        }
        self.folders = Some(folders);
        Ok(Some(progress.totals))
    }

    fn measure_logs(&mut self, results: &ContainerResults, tools: &mut Tools) -> Option<bool> {
        let find = || {
            let found = tools.finder.attachments(&results.container)?;
            let lack = (found.volumes_lack).and_then(|lack| explain(&lack, Part::Volumes, tools));
            let mut sizes = lock(&results.sizes);
            (sizes.volumes, sizes.volumes_lack) = (found.volumes, lack);
            found.logs
        };
        let bytes = self.advance(find).transpose()?.map(|totals| {
            let sum = sum(&totals);
            (sum.inodes > 0).then_some(sum.length)
        });
        // Only a new search can tell that the cause is over.
        if lock(&results.sizes).volumes_lack.is_some() {
            self.folders = None;
        }
        let outcome = outcome(bytes, Part::Logs, tools);
        Some(lock(&results.sizes).log_bytes.update(outcome))
    }

    fn measure_usage(&mut self, results: &ContainerResults, tools: &mut Tools) -> Option<bool> {
        let find = || tools.finder.usage(&results.container);
        let usage = self.advance(find).transpose()?.and_then(|totals| {
            let Some((layer, own)) = self.folders.iter().flatten().zip(&totals).next() else {
                return Ok(None);
            };
            Ok(Some(Usage {
                filesystem: tools.filesystem(layer).map_err(|fault| layer.lack(fault))?,
                bytes: sum(&totals).bytes,
                // As in cAdvisor, the logs add bytes but no inodes.
                inodes: own.inodes,
            }))
        });
        let is_missed = matches!(usage, Err(Lack::NotFound(_))) && results.is_running.load(Relaxed);
        let outcome = match (std::mem::replace(&mut self.has_missed, is_missed), usage) {
            (true, Err(lack)) if is_missed => {
                let message = lack.message(Part::Layers, &tools.finder.context.host);
                message.map(|it| Outcome::Lost(it.into()))
            }
            (_, usage) => outcome(usage, Part::Layers, tools),
        };
        Some(lock(&results.sizes).usage.update(outcome))
    }

    fn measure_volume(&mut self, results: &VolumeResults, tools: &mut Tools) -> Next {
        let find = || {
            let folder = results.volume.folder()?;
            if folder.is_none() {
                tools.note_passed_over(&results.volume.name);
            }
            Ok(Vec::from_iter(folder))
        };
        let Some(totals) = self.advance(find).transpose() else {
            return Next::Slice;
        };
        // By the next time, something may have been mounted on it.
        self.folders = None;
        let bytes = totals.map(|totals| totals.first().map(|it| it.bytes));
        let outcome = outcome(bytes, Part::Volumes, tools);
        lock(&results.bytes).update(outcome);
        Next::After(1)
    }

    fn list_volumes(&self, results: &StoreResults, tools: &mut Tools, found: &mut Vec<Self>) {
        let listed = tools.finder.volumes(&self.origin);
        if listed.lack.as_ref().is_some_and(Lack::will_pass) {
            return;
        }
        let lack = (listed.lack).and_then(|lack| explain(&lack, Part::Volumes, tools));
        let known = &mut *lock(&results.volumes);
        known.lack = lack;
        (known.by_name).retain(|name, it| listed.by_name.get(name) == Some(&it.volume));
        for (name, volume) in listed.by_name {
            known.by_name.entry(name).or_insert_with(|| {
                let bytes = Default::default();
                let results = Arc::new(VolumeResults { volume, bytes });
                let target = Target::Volume(Arc::downgrade(&results));
                found.push(Self::new(&self.origin, target));
                results
            });
        }
    }

    /// `measure` gives `None` after a slice that is not the last, and else whether it has an outcome.
    fn run_for_container(
        &mut self,
        results: Option<Arc<ContainerResults>>,
        measure: fn(&mut Self, &ContainerResults, &mut Tools) -> Option<bool>,
        tools: &mut Tools,
    ) -> Next {
        let Some(results) = results else {
            return Next::After(1);
        };
        let changes = results.changes.load(Relaxed);
        if self.progress.is_none() && std::mem::replace(&mut self.changes, changes) != changes {
            self.folders = None;
        }
        match measure(self, &results, tools) {
            None => Next::Slice,
            Some(true) if !results.is_running.load(Relaxed) => {
                self.folders = None;
                Next::After(STOPPED_PERIODS)
            }
            Some(_) => Next::After(1),
        }
    }
}

impl Queued for Task {
    fn is_wanted(&self) -> bool {
        0 < match &self.target {
            Target::Logs(results) | Target::Usage(results) => results.strong_count(),
            Target::Store(results) => results.strong_count(),
            Target::Volume(results) => results.strong_count(),
        }
    }

    fn is_outdated(&self) -> bool {
        matches!(&self.target, Target::Logs(results) | Target::Usage(results)
            if results.upgrade().is_some_and(|it| it.changes.load(Relaxed) != self.changes))
    }

    fn kept_bytes(&self) -> usize {
        (self.progress.as_ref()).map_or(0, |progress| progress.walk.kept_bytes())
    }
}

impl workers::Task for Task {
    type Tools = Tools;
    type Place = (Part, Arc<Origin>);

    fn place(&self) -> Self::Place {
        (self.part(), self.origin.clone())
    }

    fn run(&mut self, tools: &mut Tools, found: &mut Vec<Self>) -> Next {
        match &self.target {
            Target::Logs(it) => self.run_for_container(it.upgrade(), Self::measure_logs, tools),
            Target::Usage(it) => self.run_for_container(it.upgrade(), Self::measure_usage, tools),
            Target::Store(results) => {
                if let Some(results) = results.upgrade() {
                    self.list_volumes(&results, tools, found);
                }
                Next::After(1)
            }
            Target::Volume(results) => match results.upgrade() {
                Some(results) => self.measure_volume(&results, tools),
                None => Next::After(1),
            },
        }
    }
}

fn sum(totals: &[Totals]) -> Totals {
    let mut sum = Totals::default();
    totals.iter().for_each(|&it| sum.add(it));
    sum
}

/// `None` if the cause will pass, so that the last outcome stands.
fn outcome<T>(result: Result<Option<T>, Lack>, part: Part, tools: &Tools) -> Option<Outcome<T>> {
    Some(match result {
        Ok(Some(value)) => Outcome::Measured(value, Instant::now()),
        Ok(None) => Outcome::Absent,
        Err(lack) if lack.will_pass() => return None,
        Err(lack) => explain(&lack, part, tools).map_or(Outcome::Absent, Outcome::Lacking),
    })
}

/// Logs a lack at once, unless a removal may explain it. Scrapes keep it on the status page for as
/// long as it lasts.
fn explain(lack: &Lack, part: Part, tools: &Tools) -> Option<Arc<str>> {
    if matches!(lack, Lack::NotFound(_)) {
        return None;
    }
    let context = &tools.finder.context;
    let message = lack.message(part, &context.host)?;
    (context.telemetry.missing).report(Topic::Sizes, part.name(), format_args!("{message}"));
    Some(message.into())
}
