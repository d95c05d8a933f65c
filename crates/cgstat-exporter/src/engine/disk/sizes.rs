//! The scrape's side: says what there is to measure, and exports the last results.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::budget::CpuPercent;
use super::results::{ContainerResults, Outcome, StoreResults};
use super::tasks::Task;
use super::tools::Tools;
use super::workers::{PATIENCE, Workers};
use crate::engine::exported::Exported;
use crate::host::Host;
use crate::lock::lock;
use crate::metrics::{Detail, Family, Snapshot, Subject, formulas};
use crate::model::{ContainerId, Needs, Origin, Space};
use crate::runtimes::disk::{Container, Part, has_volumes};
use crate::runtimes::{Context, Options};
use crate::telemetry::{Telemetry, Topic};

const THREAD: &str = "thread";

pub struct Sizes {
    workers: Workers<Task>,
    containers: HashMap<ContainerId, Followed>,
    /// Those that may have volumes, in the order of their labels.
    stores: Vec<Arc<StoreResults>>,
    origins_seen: usize,
    /// Counts scrapes.
    round: u64,
    unlabelled: Subject,
    telemetry: Arc<Telemetry>,
}

struct Followed {
    results: Arc<ContainerResults>,
    /// Whether it runs, and when it last started.
    life: (bool, Option<u64>),
    /// The last one that it was exported in.
    round: u64,
}

/// For each [`Part`], one of the reasons why it is missing.
#[derive(Default)]
struct Lacks([Option<Arc<str>>; Part::ALL.len()]);

impl Lacks {
    /// Keeps the same one whatever their order, so that the status page stays still.
    fn note(&mut self, part: Part, message: Option<&Arc<str>>) {
        let kept = &mut self.0[part as usize];
        if message.is_some_and(|new| kept.as_ref().is_none_or(|kept| new < kept)) {
            *kept = message.cloned();
        }
    }

    fn value<'a, T>(&mut self, part: Part, outcome: &'a Outcome<T>) -> Option<(&'a T, Instant)> {
        match outcome {
            Outcome::Measured(value, at) => return Some((value, *at)),
            Outcome::Lacking(message) => self.note(part, Some(message)),
            Outcome::Absent => {}
        }
        None
    }
}

impl Sizes {
    pub fn new(
        budget: CpuPercent,
        host: &Host,
        options: &Options,
        telemetry: &Arc<Telemetry>,
    ) -> Self {
        let (host, options, shared) = (host.clone(), options.clone(), telemetry.clone());
        let context = move || Context::new(&host, &options, Needs::default(), shared.clone());
        Self {
            workers: Workers::new(budget, move || Tools::new(context())),
            containers: HashMap::new(),
            stores: Vec::new(),
            origins_seen: 0,
            round: 0,
            unlabelled: Subject::default(),
            telemetry: telemetry.clone(),
        }
    }

    /// Touches no file, and allocates only for what is new.
    pub fn collect<'a>(
        &mut self,
        exported: &[Exported],
        origins: impl Iterator<Item = &'a Arc<Origin>>,
        out: &mut Snapshot,
    ) {
        self.round += 1;
        let (now, mut lacks) = (Instant::now(), Lacks::default());
        let (mut new, mut has_changed) = (Vec::new(), false);
        for container in exported {
            if let Some(results) = self.follow(container, &mut new, &mut has_changed) {
                put_container(container, results, now, &mut lacks, out);
            }
        }
        let (count, round) = (self.containers.len(), self.round);
        self.containers.retain(|_, it| it.round == round);
        self.containers.shrink_to(self.containers.len() * 4);
        has_changed |= self.containers.len() < count;
        for origin in origins.skip(self.origins_seen) {
            self.origins_seen += 1;
            self.add_store(origin, &mut new);
        }
        self.put_volumes(exported, now, &mut lacks, out);

        if has_changed || !new.is_empty() {
            self.workers.change(new);
        }
        // A host without containers needs no thread.
        if self.origins_seen > 0 {
            self.tend(now);
        }
        let missing = &self.telemetry.missing;
        for (part, lack) in Part::ALL.iter().zip(lacks.0) {
            match lack {
                Some(text) => missing.report(Topic::Sizes, part.name(), format_args!("{text}")),
                None => missing.clear(Topic::Sizes, part.name()),
            }
        }
    }

    /// `None` if the scrape has had this container already.
    fn follow(
        &mut self,
        exported: &Exported,
        new: &mut Vec<Task>,
        has_changed: &mut bool,
    ) -> Option<&ContainerResults> {
        let (id, metadata, origin) = exported.parts()?;
        let life = (exported.cgroup.is_some(), metadata.started);
        let mut start = || {
            let results = Arc::new(ContainerResults {
                container: Container::new(origin, id, metadata),
                is_running: life.0.into(),
                changes: 0.into(),
                sizes: Default::default(),
            });
            new.extend(Task::of_container(&results));
            let round = 0;
            Followed {
                results,
                life,
                round,
            }
        };
        let followed = self.containers.entry(*id).or_insert_with(&mut start);
        if followed.round == self.round {
            return None;
        }
        if followed.results.container.origin != *origin {
            *followed = start();
        }
        followed.round = self.round;
        if std::mem::replace(&mut followed.life, life) != life {
            followed.results.is_running.store(life.0, Relaxed);
            followed.results.changes.fetch_add(1, Relaxed);
            *has_changed = true;
        }
        Some(&followed.results)
    }

    fn add_store(&mut self, origin: &Arc<Origin>, new: &mut Vec<Task>) {
        let place = (self.stores).partition_point(|it| labels(&it.origin) <= labels(origin));
        let mut alike = (self.stores[..place].iter().rev())
            .take_while(|it| labels(&it.origin) == labels(origin));
        if has_volumes(origin) && !alike.any(|it| it.origin.root == origin.root) {
            let (origin, volumes) = (origin.clone(), Default::default());
            let results = Arc::new(StoreResults { origin, volumes });
            new.push(Task::of_store(&results));
            self.stores.insert(place, results);
        }
    }

    /// Two stores may give the same labels: an abandoned root and its successor, or one root that is
    /// mounted twice. A name then belongs to the store that is most in use.
    fn put_volumes(
        &mut self,
        all: &[Exported],
        now: Instant,
        lacks: &mut Lacks,
        out: &mut Snapshot,
    ) {
        if !self.stores.is_empty() {
            out.begin(&self.unlabelled);
        }
        for alike in (self.stores).chunk_by_mut(|a, b| labels(&a.origin) == labels(&b.origin)) {
            let running_and_stopped = |store: &StoreResults| {
                let own = (all.iter())
                    .filter(|it| it.parts().is_some_and(|it| it.2.root == store.origin.root));
                (own.clone().any(|it| it.cgroup.is_some()), own.count())
            };
            if alike.len() > 1
                && let Some(best) = (0..alike.len())
                    .rev()
                    .max_by_key(|&it| running_and_stopped(&alike[it]))
            {
                alike.swap(0, best);
            }
            for (rank, store) in alike.iter().enumerate() {
                let volumes = lock(&store.volumes);
                lacks.note(Part::Volumes, volumes.lack.as_ref().filter(|_| rank == 0));
                for (name, results) in &volumes.by_name {
                    let has_it =
                        |it: &Arc<StoreResults>| lock(&it.volumes).by_name.contains_key(name);
                    if !alike[..rank].iter().any(has_it)
                        && let Some((&bytes, at)) =
                            lacks.value(Part::Volumes, &lock(&results.bytes))
                    {
                        let detail = volume_detail(name, &store.origin, out);
                        out.put_with(Family::VolumeUsage, detail, bytes);
                        out.put_with(Family::VolumeAge, detail, (now - at).as_secs());
                    }
                }
            }
        }
    }

    fn tend(&self, now: Instant) {
        let missing = &self.telemetry.missing;
        let report =
            |message: std::fmt::Arguments<'_>| missing.report(Topic::Sizes, THREAD, message);
        if let Err(error) = self.workers.tend(now) {
            return report(format_args!(
                "no sizes are measured, because a thread cannot be started: {error}; raise pids.max or ulimit -u, or pass --no-collector.disk"
            ));
        }
        let hung = self.workers.first_hung(|(part, origin)| {
            let (part, root) = (part.name(), origin.root.display());
            report(format_args!(
                "some sizes are old or absent, because a look at the {part} of {root} has not returned within {PATIENCE:?}; restore or unmount the filesystem that hangs, or pass --no-collector.disk"
            ));
        });
        if hung.is_none() {
            missing.clear(Topic::Sizes, THREAD);
        }
    }
}

fn put_container(
    container: &Exported,
    results: &ContainerResults,
    now: Instant,
    lacks: &mut Lacks,
    out: &mut Snapshot,
) {
    let sizes = lock(&results.sizes);
    let usage = lacks.value(Part::Layers, &sizes.usage);
    if let Some((usage, _)) = usage {
        let space = Space {
            used_bytes: Some(usage.bytes),
            limit_bytes: usage.filesystem.limit_bytes,
            inodes: Some(usage.inodes),
            free_inodes: None,
        };
        out.resume(container.cgroup.unwrap_or(container.own));
        formulas::put_space(out, &usage.filesystem.device, space);
    }
    out.resume(container.own);
    let logs = lacks.value(Part::Logs, &sizes.log_bytes);
    out.put(Family::LogBytes, logs.map(|(&bytes, _)| bytes));
    let times = [usage.map(|it| it.1), logs.map(|it| it.1)];
    let oldest = times.into_iter().flatten().min();
    out.put(Family::DiskAge, oldest.map(|at| (now - at).as_secs()));
    lacks.note(Part::Volumes, sizes.volumes_lack.as_ref());
    for name in &sizes.volumes {
        let detail = volume_detail(name, &results.container.origin, out);
        out.put_with(Family::VolumeInfo, detail, 1);
    }
}

/// What tells a store's volumes from those of the same name in another.
fn labels(origin: &Origin) -> (&str, Option<u32>) {
    (origin.runtime, origin.user)
}

fn volume_detail(name: &str, origin: &Origin, out: &mut Snapshot) -> Detail {
    let mut digits = itoa::Buffer::new();
    let uid = origin.user.map_or("", |uid| digits.format(uid));
    out.detail(&[
        ("volume", name.as_bytes()),
        ("runtime", origin.runtime.as_bytes()),
        ("uid", uid.as_bytes()),
    ])
}
