//! Sets up collection, and runs one after another.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use cgstat::{Controller, Hierarchy, Mode};
use nix::time::{ClockId, clock_gettime};

use super::config::Config;
use super::ledger::Ledger;
use super::state::{State, Tracker};
use super::stopped::StoppedSubjects;
use super::system::System;
use super::walk::{Buffers, Walk};
use super::workloads::Workloads;
use crate::cgroups::{Failure, Filter, Limits, Mounts, Probe, Tree};
use crate::host::{FaultLog, Host, Inotify, WatchBudget};
use crate::identity::{Resolver, is_inner};
use crate::lock::lock;
use crate::metrics::{Collectors, Snapshot};
use crate::model::Need;
use crate::page::page_bytes;
use crate::runtimes::Context;
use crate::telemetry::Telemetry;

/// What held files may pin by default. None of it shows in the exporter's resident memory.
const HELD_KERNEL_BYTES: usize = 20 << 20;
/// A held file pins one page, and about this much beside it.
const HELD_FILE_OVERHEAD_BYTES: usize = 512;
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
    collectors: Collectors,
    mode: Mode,
    is_namespaced: bool,
    watches: Arc<WatchBudget>,
    tree: Tree<State>,
    workloads: Arc<Mutex<Workloads>>,
    system: System,
    stopped: StoppedSubjects,
    buffers: Buffers,
    missing_files_retried: Instant,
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
        let (host, needs) = (
            Host::new(config.rootfs.as_deref()),
            config.collectors.needs(),
        );
        let hierarchy = find_cgroups(config.cgroupfs.as_deref(), &host)?;
        let mounts = Mounts::to_list(&hierarchy, needs);
        if mounts.is_empty() {
            return Err(no_cgroups("none of the mounted controllers has statistics"));
        }
        let filter = Arc::new(Filter::new(&config.selection, is_inner));
        let held_files = config.max_held_files.unwrap_or_else(default_held_files);
        let limits = Limits {
            cgroups: config.selection.max_cgroups,
            held_files: held_files.min(spare_descriptors),
            watches: Arc::new(WatchBudget::new(config.max_watches)),
        };
        let context = Context::new(&host, &config.runtimes, needs, telemetry.clone());
        let (mode, dropped) = (hierarchy.mode(), telemetry.exits_dropped.clone());
        let workloads = Workloads::new(
            Resolver::new(context, tree_of_processes(&hierarchy, &host)),
            Ledger::new(needs, mode, dropped),
            Probe::new(&hierarchy, telemetry.clone()),
            filter.clone(),
        );
        Ok(Self {
            collectors: config.collectors,
            mode,
            is_namespaced: config.cgroupfs.is_none() && mounts.is_below_root(),
            tree: Tree::new(mounts, filter, &limits, telemetry.clone()),
            watches: limits.watches,
            workloads: Arc::new(Mutex::new(workloads)),
            system: System::new(&host, needs, FaultLog(telemetry.clone())),
            stopped: StoppedSubjects::default(),
            buffers: Buffers::default(),
            missing_files_retried: Instant::now(),
            last: Arc::new(Snapshot::new(config.collectors)),
            telemetry,
        })
    }

    /// Starts catching exits between scrapes.
    pub fn watch_exits(&mut self) {
        if self.collectors.needs().has(Need::Exits)
            && self.mode != Mode::V1
            && let Some(inotify) = Inotify::new(&self.watches, &self.telemetry)
            && let Err(error) = Workloads::watch(&self.workloads, inotify)
        {
            log::error!("cannot watch for exits: {error}");
        }
    }

    /// Reads everything now. Buffers are reused if the last snapshot has been dropped.
    pub fn collect(&mut self) -> Result<Arc<Snapshot>, ScrapeError> {
        let (started, cpu_before) = (Instant::now(), thread_cpu_time());
        let mut out = match Arc::get_mut(&mut self.last) {
            Some(last) => std::mem::replace(last, Snapshot::new(self.collectors)),
            None => self.last.sized_alike(),
        };
        match self.fill(&mut out) {
            // Something else took descriptors that the budget had counted on.
            Err(Failure::Exhausted(error)) if self.tree.shed_held_files() => {
                log::warn!("{error}; holding fewer files open from now on");
                self.fill(&mut out)?;
            }
            result => result?,
        }

        let summary = &mut out.summary;
        summary.mode = match self.mode {
            Mode::V1 => "v1",
            Mode::V2 => "v2",
            _ => "hybrid",
        };
        summary.is_namespaced = self.is_namespaced;
        summary.duration = started.elapsed();
        summary.cpu_time = thread_cpu_time().saturating_sub(cpu_before);
        self.telemetry.watches.set(self.watches.used() as i64);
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

    fn fill(&mut self, out: &mut Snapshot) -> Result<(), Failure> {
        out.clear();
        out.taken_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let host_memory = self.system.collect_machine(out);
        if self.missing_files_retried.elapsed() >= MISSING_FILE_RETRY {
            self.missing_files_retried = Instant::now();
            self.tree.retry_missing_files();
        }

        let workloads = &mut *lock(&self.workloads);
        let (began, boot_time) = (Instant::now(), self.system.boot_time);
        self.tree.sync(&mut Tracker {
            workloads,
            boot_time,
        })?;
        workloads.resolver.refresh();
        let (buffers, system) = (&mut self.buffers, &mut self.system);
        let mut walk = Walk::start(out, buffers, system, workloads, host_memory, began);
        self.tree.walk(|visit| walk.visit(visit))?;
        walk.finish();
        self.stopped.collect(workloads.resolver.stopped(), out);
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

fn default_held_files() -> usize {
    HELD_KERNEL_BYTES / (page_bytes() + HELD_FILE_OVERHEAD_BYTES)
}

fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID)
        .map(Duration::from)
        .unwrap_or_default()
}
