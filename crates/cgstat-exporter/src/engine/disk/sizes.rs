//! The scrape's side: says what there is to measure, and exports the last results.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::budget::CpuPercent;
use super::results::{ContainerResults, Outcome, StoreResults};
use super::tasks::Task;
use super::tools::Tools;
use super::workers::{PATIENCE, Workers};
use crate::engine::exported::Exported;
use crate::host::Host;
use crate::lock::lock;
use crate::metrics::{Detail, Family, Snapshot, Subject, formulas};
use crate::model::{ContainerId, Need, Needs, Origin, Space};
use crate::runtimes::disk::{Container, Part, has_volumes};
use crate::runtimes::{Context, Options};
use crate::telemetry::{Telemetry, Topic};

const THREAD: &str = "thread";
const BUDGET: &str = "budget";
/// A first measurement that takes longer is told of.
const MAX_FIRST_WAIT: Duration = Duration::from_secs(2 * 60);

pub struct Sizes {
    needs: Needs,
    workers: Workers<Task>,
    containers: HashMap<ContainerId, Followed>,
    /// Those that may have volumes, in the order of their labels.
    stores: Vec<Arc<StoreResults>>,
    origins_seen: usize,
    upheavals: u64,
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

#[derive(Default)]
struct Lacks {
    /// For each [`Part`], one of the reasons why it is missing.
    reasons: [Option<Arc<str>>; Part::ALL.len()],
    /// Since when the longest wait for a first measurement has lasted.
    awaited: Option<Instant>,
}

impl Lacks {
    /// Keeps the same one whatever their order, so that the status page stays still.
    fn note(&mut self, part: Part, message: Option<&Arc<str>>) {
        let kept = &mut self.reasons[part as usize];
        if message.is_some_and(|new| kept.as_ref().is_none_or(|kept| new < kept)) {
            *kept = message.cloned();
        }
    }

    fn value<'a, T>(&mut self, part: Part, outcome: &'a Outcome<T>) -> Option<(&'a T, Instant)> {
        match outcome {
            Outcome::Measured(value, at) => return Some((value, *at)),
            Outcome::Lacking(message) => self.note(part, Some(message)),
            Outcome::Awaited(since) => {
                self.awaited = Some(self.awaited.map_or(*since, |it| it.min(*since)))
            }
            Outcome::Absent | Outcome::Lost(_) => {}
        }
        None
    }
}

impl Sizes {
    pub fn new(
        needs: Needs,
        budget: CpuPercent,
        host: &Host,
        options: &Options,
        telemetry: &Arc<Telemetry>,
    ) -> Self {
        let (host, options, shared) = (host.clone(), options.clone(), telemetry.clone());
        let context = move || Context::new(&host, &options, Needs::default(), shared.clone());
        Self {
            needs,
            workers: Workers::new(budget, move || Tools::new(context())),
            containers: HashMap::new(),
            stores: Vec::new(),
            origins_seen: 0,
            upheavals: 0,
            round: 0,
            unlabelled: Subject::default(),
            telemetry: telemetry.clone(),
        }
    }

    /// Lets go of the volumes of stores that are no longer read, if `upheavals` has risen.
    pub fn follow_upheavals<'a>(
        &mut self,
        upheavals: u64,
        origins: impl Iterator<Item = &'a Arc<Origin>>,
    ) {
        if std::mem::replace(&mut self.upheavals, upheavals) != upheavals {
            let roots: HashSet<_> = origins.map(|it| &it.root).collect();
            self.stores.retain(|it| roots.contains(&it.origin.root));
            self.origins_seen = 0;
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
        let is_stuck = self.origins_seen > 0 && !self.tend(now);
        let missing = &self.telemetry.missing;
        match lacks.awaited.is_some_and(|since| now > since + MAX_FIRST_WAIT) && !is_stuck {
            true => missing.report(Topic::Sizes, BUDGET, format_args!(
                "some layers, logs or volumes have no size yet, because their first walk needs more CPU time than it has had: wait for it, raise --disk.cpu-percent, or pass --no-collector.disk"
            )),
            false => missing.clear(Topic::Sizes, BUDGET),
        }
        for (part, lack) in Part::ALL.iter().zip(lacks.reasons) {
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
        let life = (exported.runs(), metadata.started);
        let mut start = || {
            let results = Arc::new(ContainerResults {
                container: Container::new(origin, id, metadata),
                is_running: life.0.into(),
                changes: 0.into(),
                sizes: Default::default(),
            });
            new.extend(Task::of_container(&results, self.needs));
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
        if self.needs.has(Need::Volumes)
            && has_volumes(origin)
            && !alike.any(|it| it.origin.root == origin.root)
        {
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
                (own.clone().any(Exported::runs), own.count())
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

    /// Says whether the walks go on unhindered.
    fn tend(&self, now: Instant) -> bool {
        let missing = &self.telemetry.missing;
        let report =
            |message: std::fmt::Arguments<'_>| missing.report(Topic::Sizes, THREAD, message);
        if let Err(error) = self.workers.tend(now) {
            report(format_args!(
                "no sizes are measured, because a thread cannot be started: {error}; raise pids.max or ulimit -u, or pass --no-collector.disk"
            ));
            return false;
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
        hung.is_none()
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
    // What is not measured would be awaited for ever.
    let needs = out.contents().needs();
    let usage = (needs.has(Need::Layers))
        .then(|| lacks.value(Part::Layers, &sizes.usage))
        .flatten();
    if let Outcome::Lost(message) = &sizes.usage
        && container.runs()
    {
        lacks.note(Part::Layers, Some(message));
    }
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
    let has_logs = [Family::LogBytes, Family::DiskAge]
        .into_iter()
        .any(|it| out.contents().has(it));
    let logs = has_logs
        .then(|| lacks.value(Part::Logs, &sizes.log_bytes))
        .flatten();
    out.put(Family::LogBytes, logs.map(|(&bytes, _)| bytes));
    let times = [usage.map(|it| it.1), logs.map(|it| it.1)];
    // The age of the logs alone would pass for that of a layer which is still being walked.
    let is_whole = !matches!(sizes.usage, Outcome::Awaited(_));
    let oldest = times.into_iter().flatten().min().filter(|_| is_whole);
    out.put(Family::DiskAge, oldest.map(|at| (now - at).as_secs()));
    if needs.has(Need::Volumes) || out.contents().has(Family::VolumeInfo) {
        lacks.note(Part::Volumes, sizes.volumes_lack.as_ref());
    }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::Collectors;
    use crate::model::{self, Identity, Metadata, Role};

    #[test]
    fn a_long_wait_for_a_first_size_is_told_of_and_has_no_age() {
        let telemetry = Arc::new(Telemetry::new().unwrap());
        let (host, options) = (Host::new(None), Options::default());
        let needs = Collectors::default().needs();
        let mut sizes = Sizes::new(needs, CpuPercent::default(), &host, &options, &telemetry);
        let origin = Origin {
            runtime: "docker",
            root: "/nowhere".into(),
            run: None,
            dir: "containers".into(),
            user: None,
        };
        let metadata = Some(Box::new(Metadata {
            origin: Some(Arc::new(origin)),
            ..Metadata::default()
        }));
        let id = ContainerId::parse(&[b'a'; 64]).unwrap();
        let role = Role::Container(model::Container { id, metadata });
        let subject = Subject::of_cgroup(
            b"/a",
            &Arc::new(Identity {
                role,
                ..Identity::default()
            }),
        );
        // No store is given, so no thread starts and the outcomes are the test's.
        let scrape = |sizes: &mut Sizes| {
            let mut out = Snapshot::new(Collectors::default());
            let (subject, own) = (subject.clone(), out.begin(&subject));
            let exported = Exported {
                subject,
                cgroup: Some(own),
                own,
            };
            sizes.collect(&[exported], std::iter::empty(), &mut out);
            let told = telemetry.missing.list();
            let is_told = told.iter().any(|it| it.1.contains("--disk.cpu-percent"));
            (is_told, out.column(Family::DiskAge).len())
        };
        scrape(&mut sizes);
        let results = sizes.containers[&id].results.clone();
        lock(&results.sizes).log_bytes = Outcome::Measured(1, Instant::now());
        assert_eq!(scrape(&mut sizes), (false, 0));

        let overdue = || Outcome::Awaited(Instant::now() - MAX_FIRST_WAIT * 2);
        lock(&results.sizes).usage = overdue();
        assert_eq!(scrape(&mut sizes), (true, 0));
        // A try that met a passing fault has had its turn.
        lock(&results.sizes).usage.update(None);
        assert_eq!(scrape(&mut sizes), (false, 0));
        lock(&results.sizes).usage = overdue();
        lock(&results.sizes).usage.update(Some(Outcome::Absent));
        assert_eq!(scrape(&mut sizes), (false, 1));
    }
}
