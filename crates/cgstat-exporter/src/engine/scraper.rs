//! Sets up collection, and runs one after another.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use cgstat::{Controller, Hierarchy, Mode};
use nix::time::{ClockId, clock_gettime};

use super::lifecycle::{Lifecycle, State};
use super::stopped::StoppedSubjects;
use super::system::System;
use super::walk::{Buffers, Walk};
use crate::cgroups::{self, Failure, Filter, Mounts, Tree};
use crate::engine::Config;
use crate::exits;
use crate::host::{FaultLog, Host, Inotify, WatchBudget};
use crate::identity::Resolver;
use crate::metrics::{Collector, Collectors, Snapshot};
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
    config: Config,
    host: Host,
    hierarchy: Hierarchy,
    filter: Arc<Filter>,
    watches: Arc<WatchBudget>,
    tree: Tree<State>,
    resolver: Resolver,
    system: System,
    exits: Arc<exits::Table>,
    buffers: Buffers,
    is_namespaced: bool,
    stopped: StoppedSubjects,
    missing_files_retried: Instant,
    last: Arc<Snapshot>,
    telemetry: Arc<Telemetry>,
}

impl Scraper {
    /// Finds the cgroups. At most `spare_descriptors` are spent on held files.
    pub fn new(
        mut config: Config,
        spare_descriptors: usize,
        telemetry: Arc<Telemetry>,
    ) -> Result<Self, ScrapeError> {
        let host = Host::new(config.rootfs.as_deref());
        let hierarchy = find_cgroups(config.cgroupfs.as_deref(), &host)?;
        let mounts = Mounts::new(&hierarchy, config.collectors);
        if mounts.is_empty() {
            return Err(no_cgroups("none of the mounted controllers has statistics"));
        }
        let filter = Arc::new(Filter::new(&config.selection));
        // The filter has its own copy.
        config.selection.include = Vec::new();
        let limits = cgroups::Limits {
            cgroups: config.selection.max_cgroups,
            held_files: config
                .max_held_files
                .unwrap_or_else(default_held_files)
                .min(spare_descriptors),
            watches: Arc::new(WatchBudget::new(config.max_watches)),
        };
        Ok(Self {
            is_namespaced: config.cgroupfs.is_none() && mounts.is_below_root(),
            tree: Tree::new(mounts, filter.clone(), &limits, telemetry.clone()),
            resolver: resolver(&config, &host, &hierarchy, &telemetry),
            system: System::new(
                &host,
                config.collectors.needs(),
                FaultLog(telemetry.clone()),
            ),
            exits: Arc::new(exits::Table::new(telemetry.exits_dropped.clone())),
            buffers: Buffers::default(),
            stopped: StoppedSubjects::default(),
            missing_files_retried: Instant::now(),
            last: Arc::new(Snapshot::new(config.collectors)),
            watches: limits.watches,
            config,
            host,
            hierarchy,
            filter,
            telemetry,
        })
    }

    /// Starts catching exits between scrapes, on a thread of its own.
    pub fn watch_exits(&mut self) {
        if !self.config.collectors.has(Collector::Exits) || self.hierarchy.unified().is_none() {
            return;
        }
        let Some(inotify) = Inotify::new(&self.watches, &self.telemetry) else {
            return;
        };
        let mounts = Mounts::new(&self.hierarchy, Collectors::default());
        let resolver = resolver(&self.config, &self.host, &self.hierarchy, &self.telemetry);
        let watcher = exits::Watcher::new(
            inotify,
            mounts,
            self.filter.clone(),
            resolver,
            self.exits.clone(),
        );
        if let Err(error) = std::thread::Builder::new()
            .name("exits".into())
            .spawn(|| watcher.run())
        {
            log::error!("cannot watch for exits: {error}");
        }
    }

    /// Reads everything now. Buffers are reused if the last snapshot has been dropped.
    pub fn collect(&mut self) -> Result<Arc<Snapshot>, ScrapeError> {
        let (started, cpu_before) = (Instant::now(), thread_cpu_time());
        let mut out = match Arc::get_mut(&mut self.last) {
            Some(last) => std::mem::replace(last, Snapshot::new(self.config.collectors)),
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
        summary.mode = match self.hierarchy.mode() {
            Mode::V1 => "v1",
            Mode::V2 => "v2",
            _ => "hybrid",
        };
        summary.is_namespaced = self.is_namespaced;
        summary.runtimes = self.resolver.runtimes();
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

        self.update_tree()?;
        self.resolver.refresh();
        let mut walk = Walk::start(
            out,
            &mut self.buffers,
            &mut self.system,
            &self.resolver,
            &self.filter,
            host_memory,
        );
        self.tree.walk(|visit| walk.visit(visit))?;

        self.stopped.collect(self.resolver.stopped(), out);
        self.exits.collect(out);
        Ok(())
    }

    fn update_tree(&mut self) -> Result<(), Failure> {
        if self.missing_files_retried.elapsed() >= MISSING_FILE_RETRY {
            self.missing_files_retried = Instant::now();
            self.tree.retry_missing_files();
        }
        let has_renames = self.hierarchy.mode() != Mode::V2;
        let mut lifecycle = Lifecycle::new(&mut self.resolver, self.system.boot_time, has_renames);
        let result = self.tree.sync(&mut lifecycle);
        lifecycle.record_exits(&self.exits);
        result
    }
}

fn resolver(
    config: &Config,
    host: &Host,
    hierarchy: &Hierarchy,
    telemetry: &Arc<Telemetry>,
) -> Resolver {
    let mount = [Controller::Pids, Controller::Memory, Controller::Cpu]
        .into_iter()
        .find_map(|controller| hierarchy.mount(controller))
        .or(hierarchy.unified());
    let cgroupfs = mount.map_or_else(|| host.path("/sys/fs/cgroup"), |mount| mount.path().into());
    let needs = config.collectors.needs();
    Resolver::new(
        Context::new(host, &config.runtimes, needs, telemetry.clone()),
        cgroupfs,
    )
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
