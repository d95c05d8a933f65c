//! Keeps the tree within the memory, descriptors and watches that there are, and says when that
//! costs something.

use std::sync::Arc;
use std::time::Instant;

use cgstat::Limit;

use super::held_files::HeldFiles;
use super::lives::Lives;
use super::memory::{Intake, KernelShare, Memory, Use};
use super::peaks::Sampler;
use super::state::State;
use crate::cgroups::Tree;
use crate::host::{MemoryLimit, WatchBudget, anonymous_bytes, release_free_memory};
use crate::metrics::Snapshot;
use crate::telemetry::{Degradation, ErrorKind, Telemetry};

/// Freed memory is handed back to the kernel once there is this much of it.
const MIN_RELEASED_BYTES: usize = 1 << 20;

pub struct Resources {
    pub watches: Arc<WatchBudget>,
    /// Its files come out of the same budget as the tree's.
    pub sampler: Option<Arc<Sampler>>,
    watch_limit: usize,
    held_files: HeldFiles,
    /// Descriptors have run out in this collection, so it holds no file.
    has_run_out: bool,
    memory: Memory,
    /// Memory allowed the last walk fewer files than descriptors did.
    limits_files: bool,
    has_reported: bool,
    own_limit: MemoryLimit,
    /// The last that could be read.
    limit: Limit,
    /// The most that a collection has taken since memory was last handed back.
    peak_bytes: usize,
    telemetry: Arc<Telemetry>,
}

impl Resources {
    pub fn new(
        watches: Arc<WatchBudget>,
        held_files: HeldFiles,
        telemetry: Arc<Telemetry>,
    ) -> Self {
        Self {
            watches,
            sampler: None,
            held_files,
            watch_limit: 0,
            has_run_out: false,
            memory: Memory::default(),
            limits_files: false,
            has_reported: false,
            own_limit: MemoryLimit::default(),
            limit: Limit::Max,
            peak_bytes: 0,
            telemetry,
        }
    }

    /// Before the tree has been listed. Watches get a part only, since it may prove large, and less
    /// if the kernel's count of `cgroups` shows that they would soon have to be given back.
    pub fn start(&mut self, cgroups: usize) {
        self.read_memory_limit();
        let beside = |cgroups| self.kernel_share(cgroups, 0).watches;
        self.watch_limit = (beside(0) / 4).min(beside(cgroups.saturating_mul(2)));
        self.watches.limit_for_memory(self.watch_limit);
    }

    /// Rereads the limits, which may have been changed.
    pub fn start_collection(&mut self, tree: &mut Tree<State>) {
        self.has_run_out = false;
        if self.held_files.has_limit_fallen() {
            self.release_files(tree);
        }
        self.read_memory_limit();
    }

    /// The most cgroups that the next walk may have, and the room for the new ones.
    pub fn room(&self) -> (usize, Option<Intake>) {
        (self.memory.cgroups(), self.memory.intake())
    }

    /// `last` are those of the last walk.
    pub fn most_stopped(&self, last: &Lives) -> usize {
        let is_limited = self.memory.is_limited();
        (self.memory).stopped_containers(is_limited.then(|| last.average_text()).flatten())
    }

    /// Divides what the cgroups leave, now that they have been listed. `count_heads` is called only
    /// if workloads are sampled.
    pub fn divide(
        &mut self,
        tree: &mut Tree<State>,
        intake: Option<Intake>,
        count_heads: impl FnOnce(&mut Tree<State>) -> usize,
    ) {
        let allowed = self.allowed_files();
        let share = self.kernel_share(tree.len(), intake.map_or(0, |it| it.expected));
        self.limits_files = share.held_files < allowed;
        let files = (self.sampler.as_ref()).map_or(share.held_files, |sampler| {
            sampler.claim_files(count_heads(tree), share.held_files)
        });
        tree.limit_held_files(files);
        // What looks spare is meant for the cgroups that are still waiting.
        self.watch_limit = match tree.lacks_memory() {
            true => self.watch_limit.min(share.watches),
            false => share.watches,
        };
        self.watches.limit_for_memory(self.watch_limit);
        tree.review_watches();
    }

    /// An open has failed for lack of descriptors or memory. False if we have none to give up.
    pub fn ran_out(&mut self, tree: &mut Tree<State>) -> bool {
        // The sampler may not have closed its files when it was last told to, and is told only once.
        let held = tree.held_files()
            + if self.has_run_out {
                0
            } else {
                self.sampler_files()
            };
        self.release_files(tree);
        if held > 0 {
            self.has_run_out = true;
            self.held_files.ran_out(held, Instant::now());
        }
        held > 0
    }

    /// Takes what a walk of the tree has filled. True if another would take in many more cgroups.
    pub fn measure(&mut self, tree: &Tree<State>, snapshot: &Snapshot, is_slow: bool) -> bool {
        self.memory.is_slow = is_slow;
        let used = Use::of(snapshot, tree.len());
        let before = self.memory.record(used).cgroups;
        self.peak_bytes = self.peak_bytes.max(used.bytes);
        if self.peak_bytes - used.bytes > MIN_RELEASED_BYTES.max(used.bytes / 4) {
            release_free_memory();
            // The snapshot's buffers shrink a scrape later, so this is done more than once.
            self.peak_bytes -= (self.peak_bytes - used.bytes) / 2;
        }
        let is_many_more = |more: usize, than: usize| more > than + than / 32;
        tree.lacks_memory()
            && is_many_more(used.cgroups, before)
            && is_many_more(self.memory.cgroups(), used.cgroups)
    }

    /// Tells of what is being given up. Returns what clients may pin.
    pub fn report(&mut self, tree: &Tree<State>, lacks_stopped: bool) -> Option<usize> {
        let (held, degraded) = (
            tree.held_files() + self.sampler_files(),
            &self.telemetry.degraded,
        );
        self.telemetry.held_files.set(held as i64);
        let allowed = self.allowed_files();
        if allowed < self.held_files.usual() && tree.wants_held_files() {
            let cure = "raise the limit on open files (ulimit -n) or fs.file-max";
            let message = format_args!(
                "descriptors ran short, so only {held} files are held open and scrapes cost more; if this lasts, {cure}"
            );
            degraded.begin(Degradation::Descriptors, message);
        } else {
            degraded.end(Degradation::Descriptors);
        }

        // The first collection may hold few only because it could not know what cgroups take.
        let lacks_files = std::mem::replace(&mut self.has_reported, true)
            && self.limits_files
            && tree.wants_held_files();
        let given_up = if tree.lacks_memory() {
            Some("some cgroups are left out")
        } else if lacks_stopped {
            Some("some stopped containers are left out")
        } else if self.watches.is_short_of_memory() {
            Some("some cgroups are not watched")
        } else if lacks_files {
            Some("fewer files are held open and scrapes cost more")
        } else {
            None
        };
        match (given_up, self.limit) {
            (Some(given_up), Limit::Value(limit)) => {
                let (mib, cgroups) = (limit >> 20, tree.len());
                let message = format_args!(
                    "the exporter's memory limit of {mib} MiB is tight for {cgroups} cgroups, so {given_up}; raise it, or select fewer with --cgroup.exclude"
                );
                degraded.begin(Degradation::Memory, message);
            }
            _ => degraded.end(Degradation::Memory),
        }
        self.watches.report();
        self.memory.room_for_readers(KernelShare {
            watches: self.watches.used(),
            held_files: held,
        })
    }

    fn sampler_files(&self) -> usize {
        self.sampler.as_ref().map_or(0, |it| it.held_files())
    }

    fn release_files(&self, tree: &mut Tree<State>) {
        tree.limit_held_files(0);
        self.sampler.as_ref().inspect(|it| it.release_files());
    }

    fn allowed_files(&self) -> usize {
        match self.has_run_out {
            true => 0,
            false => self.held_files.allowed(Instant::now()),
        }
    }

    fn kernel_share(&self, cgroups: usize, new_bytes: usize) -> KernelShare {
        let wanted = KernelShare {
            watches: self.watches.demand(),
            held_files: self.allowed_files(),
        };
        let resident = self.memory.is_limited().then(anonymous_bytes).flatten();
        (self.memory).kernel_share((cgroups, new_bytes), resident.unwrap_or(0), wanted)
    }

    fn read_memory_limit(&mut self) {
        match self.own_limit.read() {
            Ok(limit) => self.limit = limit,
            Err(error) => self.telemetry.errors.report(
                ErrorKind::Read,
                format_args!("cannot read the exporter's own memory limit: {error}"),
            ),
        }
        self.memory.set_limit(self.limit.value());
    }
}
