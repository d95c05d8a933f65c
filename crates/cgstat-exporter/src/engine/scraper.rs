//! Sets up collection, and runs one after another.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cgstat::{Controller, Dir, Hierarchy, Mode, v2};

use super::config::Config;
use super::dates::Dates;
use super::disk::Sizes;
use super::health::HealthChecks;
use super::held_files::HeldFiles;
use super::ledger::Ledger;
use super::lives::{self, Lives};
use super::missing::Survey;
use super::peaks::Sampler;
use super::resources::Resources;
use super::rises::Rises;
use super::state::{State, Tracker};
use super::system::System;
use super::walk::{Buffers, Walk};
use super::workloads::Workloads;
use crate::cgroups::{Failure, Filter, Gauges, Mounts, Probe, Tree, read};
use crate::clock::{thread_cpu_time, wall_time};
use crate::host::{FaultLog, Host, Inotify, Purpose, WatchBudget, has_local_memory_events};
use crate::identity::Resolver;
use crate::lock::lock;
use crate::metrics::{Contents, Snapshot, Summary};
use crate::model::Need;
use crate::runtimes::Context;
use crate::telemetry::{Degradation, ErrorKind, Telemetry};

/// Under a memory limit a large tree takes several walks to take in. After this long, the rest wait
/// for the next scrape.
const TIME_TO_GROW: Duration = Duration::from_secs(3);
/// After looking for new workloads, the next look waits this many times as long as its CPU time.
const DISCOVERY_REST_FACTOR: u32 = 20;
const MISSING_FILE_RETRY: Duration = Duration::from_secs(5 * 60);

/// One line that says what went wrong and what to do.
#[derive(Clone, Debug)]
pub struct ScrapeError(pub String);

impl fmt::Display for ScrapeError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for ScrapeError {}

impl From<Failure> for ScrapeError {
    fn from(failure: Failure) -> Self {
        Self(match failure {
            Failure::Exhausted(error) => {
                format!("{error}; raise the exporter's limit on open files or memory")
            }
            Failure::Root(message) => message,
        })
    }
}

pub struct Scraper {
    contents: Contents,
    mode: Mode,
    survey: Survey,
    /// Whether threads are to run between scrapes, and whether that of changes does.
    is_serving: bool,
    is_tended: bool,
    resources: Resources,
    dates: Dates,
    tree: Tree<State>,
    workloads: Arc<Mutex<Workloads>>,
    system: System,
    lives: Lives,
    health: HealthChecks,
    sizes: Option<Sizes>,
    rises: Rises,
    kills_are_local: bool,
    /// Flags include only some containers, and no collection has had any container to judge yet.
    doubts_inclusion: bool,
    pressure_read_at: Option<Instant>,
    buffers: Buffers,
    missing_files_retried: Instant,
    /// The CPU time of the last look for new workloads.
    discovery_cost: Duration,
    last: Arc<Snapshot>,
    telemetry: Arc<Telemetry>,
}

impl Scraper {
    /// Finds the cgroups. At most `spare_descriptors` are spent on held files.
    pub fn new(
        config: Config,
        spare_descriptors: usize,
        telemetry: Arc<Telemetry>,
    ) -> Result<Self, ScrapeError> {
        let contents = Contents::new(config.collectors, config.families);
        let (host, needs) = (Host::new(config.rootfs.as_deref()), contents.needs());
        let hierarchy = find_cgroups(config.cgroupfs.as_deref(), &host)?;
        // On v1 the listed trees decide which cgroups there are. Leaving out one family must not
        // take cgroups from another, so this goes by whole collectors.
        let mounts = Mounts::to_list(&hierarchy, config.collectors.needs());
        if mounts.is_empty() {
            return Err(no_cgroups("none of the mounted controllers has statistics"));
        }
        let watches = WatchBudget::new(config.max_watches, telemetry.clone())
            .map_err(|error| ScrapeError(format!("cannot start collecting: {error}")))?;
        let watches = Arc::new(watches);
        let held_files = HeldFiles::new(config.max_held_files, spare_descriptors);
        let mut resources = Resources::new(watches.clone(), held_files, telemetry.clone());
        resources.start(count_cgroups(&hierarchy).unwrap_or(0));
        resources.sampler = needs.has(Need::Peaks).then(|| {
            let gauges = Gauges::new(&hierarchy, telemetry.clone()).only_for(needs);
            Arc::new(Sampler::new(config.pace, gauges, telemetry.clone()))
        });
        let system = System::new(&host, needs, FaultLog(telemetry.clone()));
        let max_cgroups = config.selection.max_cgroups;
        let context = Context::new(&host, &config.runtimes, needs, telemetry.clone());
        let (mode, dropped) = (hierarchy.mode(), telemetry.exits_dropped.clone());
        let resolver = Resolver::new(context, tree_of_processes(&hierarchy, &host))
            .filter_stopped(lives::cgroup_filter(&config.selection));
        let claims = resolver.claims().clone();
        let is_inner = move |path: &[u8]| claims.read(|paths| paths.is_inner(path));
        let filter = Arc::new(Filter::new(&config.selection, is_inner));
        let workloads = Workloads::new(
            resolver,
            Ledger::new(needs, mode, dropped).only_for(config.runtimes.containers.clone()),
            Probe::new(&hierarchy, needs, telemetry.clone()),
            filter.clone(),
        );
        Ok(Self {
            contents,
            mode,
            survey: Survey::new(&host, &hierarchy, &mounts, config.cgroupfs.is_some()),
            is_serving: false,
            is_tended: false,
            resources,
            dates: Dates::new(mounts.is_live(), system.boot_time),
            tree: Tree::new(mounts, filter, max_cgroups, &watches, telemetry.clone()),
            workloads: Arc::new(Mutex::new(workloads)),
            system,
            lives: Lives::default(),
            health: HealthChecks::new(&config.runtimes, needs, &telemetry),
            sizes: (needs.has_any(&[Need::Layers, Need::Logs, Need::Volumes])).then(|| {
                Sizes::new(
                    needs,
                    config.disk_budget,
                    &host,
                    &config.runtimes,
                    &telemetry,
                )
            }),
            rises: Rises::default(),
            // The collectors that need the mount table report one that cannot be read.
            kills_are_local: mode == Mode::V2 && has_local_memory_events(&host).unwrap_or(false),
            doubts_inclusion: !config.runtimes.containers.include.is_empty(),
            pressure_read_at: None,
            buffers: Buffers::default(),
            missing_files_retried: Instant::now(),
            discovery_cost: Duration::ZERO,
            last: Arc::new(Snapshot::new(contents)),
            telemetry,
        })
    }

    /// Makes this scraper follow the tree between scrapes too, catch exits and sample peaks.
    pub fn serve(&mut self) {
        self.is_serving = true;
        (self.lives.watcher).serve(&self.resources.watches, &self.telemetry);
        if let Some(sampler) = &self.resources.sampler {
            lock(&self.workloads).ledger.sample_with(sampler.clone());
        }
    }

    /// Hands new workloads to the sampler where the watcher does not see them all: it needs watches,
    /// and a workload may be only in v1's trees. Returns how soon to call it again, if peaks are on.
    pub fn discover(&mut self) -> Option<Duration> {
        let sampler = self.resources.sampler.clone()?;
        let (cpu_before, workloads) = (thread_cpu_time(), &mut *lock(&self.workloads));
        let is_short = self.resources.watches.is_short(Purpose::Exits);
        if self.mode == Mode::V2 && workloads.is_watching() && !is_short {
            // It can run short of watches at any time.
            return Some(sampler.pace().interval());
        }
        let (most, intake) = self.resources.room();
        let mut tracker = Tracker {
            workloads,
            dates: &self.dates,
            intake,
            is_between_scrapes: true,
        };
        // The next scrape meets the same failure, and reports it.
        let _ = tracker.sync(&mut self.tree, most);
        workloads.retry();
        let used = thread_cpu_time().saturating_sub(cpu_before);
        // What new cgroups cost once, a scrape would have paid too. Only a cost that recurs counts.
        let recurring = used.min(std::mem::replace(&mut self.discovery_cost, used));
        let rest = (sampler.pace().interval()).max(recurring * DISCOVERY_REST_FACTOR);
        // A workload that starts now goes unsampled for that long.
        sampler.note_gap(rest);
        Some(rest)
    }

    /// Starts the threads that do not run yet. A shortage may have kept them from it so far.
    fn start_threads(&mut self) {
        if !self.is_serving {
            return;
        }
        self.resources.sampler.as_ref().inspect(|it| it.start());
        let watches = &self.resources.watches;
        if watches.is_off() {
            return;
        }
        let report = |error| {
            let message = format_args!("cannot start a thread to watch cgroups: {error}");
            self.telemetry.errors.report(ErrorKind::Watch, message);
        };
        self.is_tended = self.is_tended || self.tree.tend().map_err(report).is_ok();
        if self.contents.needs().has(Need::LastCounts)
            && self.mode != Mode::V1
            && !lock(&self.workloads).is_watching()
        {
            let inotify = Inotify::new(watches, Purpose::Exits, &self.telemetry);
            let started = inotify.map(|it| Workloads::watch(&self.workloads, it).map_err(report));
            if started != Some(Ok(())) {
                watches.set_short(Purpose::Exits, true);
            }
        }
    }

    /// Reads everything now. Buffers are reused if the last snapshot has been dropped.
    pub fn collect(&mut self) -> Result<Arc<Snapshot>, ScrapeError> {
        let (started, cpu_before) = (Instant::now(), thread_cpu_time());
        let mut out = match Arc::get_mut(&mut self.last) {
            Some(last) => std::mem::replace(last, Snapshot::new(self.contents)),
            None => self.last.sized_alike(),
        };
        self.resources.start_collection(&mut self.tree);
        self.start_threads();
        self.health.prepare(self.is_serving);
        let lacks_stopped = loop {
            let most_stopped = self.resources.most_stopped(&self.lives);
            match self.fill(&mut out) {
                // Something else took descriptors that the budget had counted on.
                Err(Failure::Exhausted(_)) if self.resources.ran_out(&mut self.tree) => continue,
                result => result?,
            }
            let is_late = self.is_serving && started.elapsed() > TIME_TO_GROW;
            let lacks_stopped = lock(&self.workloads).resolver.lacks_room_for_stopped();
            let may_grow = self.resources.measure(&self.tree, &out, is_late)
                || lacks_stopped && self.resources.most_stopped(&self.lives) / 9 > most_stopped / 8;
            if !may_grow || is_late {
                break lacks_stopped;
            }
        };
        self.dates.finish_collection();
        out.summary.room_for_readers = self.resources.report(&self.tree, lacks_stopped);

        self.survey.update(&out, &self.telemetry.missing);
        self.system.report_descriptors();
        self.check_inclusion(&out.summary);
        if let Some(sampler) = self.resources.sampler.as_ref().filter(|_| self.is_serving) {
            sampler.report();
        }

        out.summary.missing = self.telemetry.missing.list();
        out.summary.lacks_cgroups = self.tree.lacks_room();
        self.rises.note(&mut out, started);

        let summary = &mut out.summary;
        summary.mode = match self.mode {
            Mode::V1 => "v1",
            Mode::V2 => "v2",
            _ => "hybrid",
        };
        summary.peaks_are_late = self.telemetry.degraded.is(Degradation::Peaks);
        summary.kills_are_local = self.kills_are_local;
        summary.duration = started.elapsed();
        summary.cpu_time = thread_cpu_time().saturating_sub(cpu_before);
        self.telemetry.degraded.end(Degradation::Collection);
        self.telemetry.cgroups.set(summary.cgroups as i64);
        self.telemetry
            .scrape_duration
            .observe(summary.duration.as_secs_f64());
        self.telemetry
            .write(&mut out.own_metrics)
            .map_err(|error| ScrapeError(error.to_string()))?;
        self.last = Arc::new(out);
        Ok(self.last.clone())
    }

    /// A misspelt name is no error, since its container may come later.
    fn check_inclusion(&mut self, summary: &Summary) {
        let (kept, left_out) = (summary.containers, summary.left_out);
        if kept + left_out > 0 && std::mem::take(&mut self.doubts_inclusion) && kept == 0 {
            log::warn!(
                "no running container is selected so far, of {left_out}; check --containers.include and --containers.include-label"
            );
        }
    }

    fn fill(&mut self, out: &mut Snapshot) -> Result<(), Failure> {
        out.clear();
        out.taken_at = wall_time();
        self.dates.start_scrape(self.tree.lacks_room());
        let host_memory = self.system.collect_machine(out);
        if self.missing_files_retried.elapsed() >= MISSING_FILE_RETRY {
            self.missing_files_retried = Instant::now();
            self.tree.retry_missing_files();
        }

        let workloads = &mut *lock(&self.workloads);
        let (began, dates) = (Instant::now(), &self.dates);
        let (most, intake) = self.resources.room();
        let mut tracker = Tracker {
            workloads,
            dates,
            intake,
            is_between_scrapes: false,
        };
        tracker.sync(&mut self.tree, most)?;
        let intake = tracker.intake;
        let states = self.tree.states().rev();
        dates.backdate_parents(states.map(|(depth, state)| (depth, &mut state.birth)));
        self.resources.divide(&mut self.tree, intake, |tree| {
            let is_head = |state: &State| workloads.resolver.get(state.handle).0.is_head;
            tree.states().filter(|(_, state)| is_head(state)).count()
        });
        let most = self.resources.most_stopped(&self.lives);
        workloads.resolver.limit_stopped(most);
        workloads.resolver.refresh();
        let (buffers, system) = (&mut self.buffers, &mut self.system);
        let needs = out.contents().needs();
        let mut walk = Walk::start(out, buffers, system, workloads, dates, host_memory, began);
        let first_read = Instant::now();
        self.tree.walk(needs, |visit| walk.visit(visit))?;
        let read_at = first_read + first_read.elapsed() / 2;
        walk.finish();
        // Sooner than this, the walk has repeated the pressure that it had read before.
        (self.pressure_read_at).take_if(|last| read_at - *last >= read::PRESSURE_INTERVAL);
        out.summary.pressure_read_at = Some(*self.pressure_read_at.get_or_insert(read_at));
        out.summary.read_at = Some(read_at);
        self.lives.collect(&workloads.resolver, out);
        self.health.collect(&self.lives.exported, out);
        // A single scrape would be over before any size is known.
        if let Some(sizes) = self.sizes.as_mut().filter(|_| self.is_serving) {
            let resolver = &workloads.resolver;
            sizes.follow_upheavals(resolver.upheavals(), resolver.origins());
            sizes.collect(&self.lives.exported, resolver.origins(), out);
        }
        out.summary.has_only_workloads = workloads.filter.workloads_only;
        out.summary.has_only_some_containers = !workloads.resolver.containers().is_empty();
        out.summary.runtimes = workloads.resolver.runtimes();
        Ok(())
    }
}

/// The hierarchy in which a workload is likeliest to have a cgroup that lists its processes.
fn tree_of_processes(hierarchy: &Hierarchy, host: &Host) -> PathBuf {
    let mount = [Controller::Pids, Controller::Memory, Controller::Cpu]
        .into_iter()
        .find_map(|controller| hierarchy.mount(controller))
        .or(hierarchy.unified());
    mount.map_or_else(|| host.path("/sys/fs/cgroup"), |mount| mount.path().into())
}

/// Only v2 keeps a count.
fn count_cgroups(hierarchy: &Hierarchy) -> Option<usize> {
    let root = Dir::open(hierarchy.unified()?.path()).ok()?;
    let count = root.read(v2::CGROUP_STAT).ok()?.nr_descendants()?;
    count.try_into().ok()
}

fn find_cgroups(bare_tree: Option<&Path>, host: &Host) -> Result<Hierarchy, ScrapeError> {
    if let Some(path) = bare_tree {
        return Hierarchy::open(path)
            .map_err(|error| no_cgroups(format_args!("at {}: {error}", path.display())));
    }
    let find = |root: &Path| match root == Path::new("/") {
        true => Hierarchy::discover(),
        false => Hierarchy::under(root),
    };
    let mut failures = Vec::new();
    for root in host.roots() {
        match find(root) {
            Ok(hierarchy) => return Ok(hierarchy),
            Err(error) => failures.push(format!("below {}: {error}", root.display())),
        }
    }
    Err(no_cgroups(failures.join("; ")))
}

fn no_cgroups(cause: impl fmt::Display) -> ScrapeError {
    ScrapeError(format!(
        "no cgroups found ({cause}); mount the host's /sys/fs/cgroup, or point --path.rootfs or --path.cgroupfs at it"
    ))
}
