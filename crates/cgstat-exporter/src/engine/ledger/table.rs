//! The histories, by path, within fixed bounds.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cgstat::Mode;
use prometheus::IntCounter;

use super::history::{History, SeenBy, Sighting};
use crate::clock::Step;
use crate::engine::peaks::Sampler;
use crate::metrics::{Snapshot, Subject, formulas};
use crate::model::{Counts, Exit, Need, Needs, Peaks};
use crate::runtimes::ContainerFilter;

/// For the paths at which the last scrape found no cgroup.
pub const MAX_ABSENT: usize = 4096;
const MAX_ABSENT_BYTES: usize = 8 << 20;

pub struct Ledger {
    entries: BTreeMap<Box<[u8]>, Entry>,
    /// The numbers of the latest scrape to start, and of the latest to finish.
    scrape: u64,
    finished: u64,
    /// At least as many as there are absent entries, and as their subjects take bytes.
    absent: (usize, usize),
    keeps_exits: bool,
    /// Whether kills stay after their cgroup has gone, as they do with exits.
    keeps_kills: bool,
    /// v1 can rename a cgroup, which must not pass for an exit.
    has_renames: bool,
    containers: ContainerFilter,
    dropped: IntCounter,
    sampler: Option<Arc<Sampler>>,
}

struct Entry {
    history: History,
    /// The latest scrape to start before the entry was made, and the latest to find its cgroup.
    made_after: u64,
    found_by: Option<u64>,
}

impl Ledger {
    pub fn new(needs: Needs, mode: Mode, dropped: IntCounter) -> Self {
        Self {
            entries: BTreeMap::new(),
            scrape: 0,
            finished: 0,
            absent: (0, 0),
            keeps_exits: needs.has(Need::Exits),
            keeps_kills: needs.has(Need::LastCounts),
            has_renames: mode != Mode::V2,
            containers: ContainerFilter::default(),
            dropped,
            sampler: None,
        }
    }

    pub fn only_for(mut self, containers: ContainerFilter) -> Self {
        self.containers = containers;
        self
    }

    /// Has each workload sampled from the next time that it is seen.
    pub fn sample_with(&mut self, sampler: Arc<Sampler>) {
        self.sampler = Some(sampler);
    }

    /// Those of a workload that runs, and in which a scrape has just read so much `unreclaimable`.
    pub fn peaks(&self, path: &[u8], unreclaimable: Option<u64>) -> Peaks {
        let is_sampled = self.sampler.as_ref().is_some_and(|it| !it.is_stalled());
        let track = is_sampled.then(|| self.entries.get(path)?.history.track());
        track.flatten().map_or_else(Peaks::default, |track| {
            unreclaimable.inspect(|&bytes| track.offer(bytes));
            track.peaks()
        })
    }

    pub fn subject(&self, path: &[u8]) -> Option<&Subject> {
        Some(&self.entries.get(path)?.history.subject)
    }

    pub fn holds_workloads(&self, path: &[u8]) -> bool {
        (self.entries.get(path)).is_some_and(|entry| entry.history.holds_workloads)
    }

    /// Whether `path` is known to be no head, although it looks like one. This outlasts the cgroup,
    /// of which the watcher may report the end after a scrape has found it gone.
    pub fn rules_out_head(&self, path: &[u8]) -> bool {
        match self.entries.get(path) {
            Some(entry) => entry.history.rules_out_head(),
            // The inner cgroups of a head have no entries.
            None => self.below(path).next().is_some(),
        }
    }

    fn below(&self, path: &[u8]) -> impl Iterator<Item = &History> {
        // `0` is the byte after `/`.
        let [first, end] = [b"/", b"0"].map(|byte| [path, byte].concat().into_boxed_slice());
        (self.entries.range(first..end)).map(|(_, entry)| &entry.history)
    }

    /// Notes that a workload is below `path`.
    pub fn mark_holder(&mut self, path: &[u8], now: Instant) {
        let subject = Subject::of_cgroup(path, &Arc::default());
        self.edit(&subject, now, |history| history.mark_holder(now));
    }

    /// Takes what the watcher saw.
    pub fn notify(&mut self, sighting: &Sighting<'_>, seen_by: SeenBy, now: Instant) {
        let sampler = self.sampler.clone();
        self.edit(sighting.subject, now, |history| {
            history.observe(sighting, seen_by, now);
            if seen_by == SeenBy::Start {
                history.sample_with(sampler.as_deref());
            }
        });
    }

    /// Takes a workload that was found between scrapes, only so that it is sampled.
    pub fn discovered(&mut self, subject: &Subject, now: Instant) {
        let sampler = self.sampler.clone();
        self.edit(subject, now, |history| {
            history.learn(subject);
            history.touched = now;
            history.sample_with(sampler.as_deref());
        });
    }

    /// Takes an identity that was looked up again.
    pub fn learn(&mut self, subject: &Subject, now: Instant) {
        self.edit(subject, now, |history| history.learn(subject));
    }

    fn edit(&mut self, subject: &Subject, now: Instant, edit: impl FnOnce(&mut History)) {
        self.with_entry(subject, now, |entry| edit(&mut entry.history));
        if let Some(Entry { history, .. }) = self.entries.get_mut(subject.path())
            && self.containers.rules_out(history.subject.identity())
        {
            history.leave_out(now);
        }
        self.absent = (self.absent.0 + 1, self.absent.1 + subject.bytes());
        if self.absent.0 > MAX_ABSENT || self.absent.1 > MAX_ABSENT_BYTES {
            self.evict(now);
        }
    }

    fn with_entry<T>(
        &mut self,
        subject: &Subject,
        now: Instant,
        act: impl FnOnce(&mut Entry) -> T,
    ) -> T {
        let (made_after, finished) = (self.scrape, self.finished);
        match self.entries.get_mut(subject.path()) {
            // Until a scrape has lacked a count of kills, it must go on rising to be noticed.
            Some(entry)
                if entry.found_by >= Some(finished)
                    || entry.history.is_worth_keeping(now)
                    || entry.history.kills() > 0 =>
            {
                act(entry)
            }
            _ => {
                let history = History::new(subject.clone(), now);
                let mut entry = Entry {
                    history,
                    made_after,
                    found_by: None,
                };
                let result = act(&mut entry);
                self.entries.insert(subject.path().into(), entry);
                result
            }
        }
    }

    /// Makes an eighth of the room free, so that the sorting is seldom needed.
    fn evict(&mut self, now: Instant) {
        let absent = self
            .entries
            .values()
            .filter(|it| it.found_by < Some(self.finished));
        let mut absent: Vec<_> = absent.map(|entry| &entry.history).collect();
        // A flood of clean exits must not push a kill out, nor one of mere peaks an exit.
        absent.sort_by_cached_key(|it| {
            let worth = (
                it.is_worth_keeping(now),
                it.kills() > 0,
                it.has_exit_series(now),
            );
            (worth, it.touched)
        });
        let mut left = (
            absent.len(),
            absent.iter().map(|it| it.subject.bytes()).sum::<usize>(),
        );
        let mut evicted = Vec::new();
        for history in absent {
            if left.0 <= MAX_ABSENT / 8 * 7 && left.1 <= MAX_ABSENT_BYTES / 8 * 7 {
                break;
            }
            left = (left.0 - 1, left.1 - history.subject.bytes());
            let has_series =
                history.kills() > 0 || self.keeps_exits && history.has_exit_series(now);
            self.dropped.inc_by(has_series.into());
            evicted.push(history.subject.clone());
        }
        for subject in evicted {
            self.entries.remove(subject.path());
        }
        self.absent = left;
    }
}

/// A scrape calls these, in this order.
impl Ledger {
    pub fn start_scrape(&mut self) {
        self.scrape += 1;
    }

    /// Takes a cgroup that the scrape found. Returns what it shows if it is a head, and its most
    /// complete identity.
    pub fn scraped(&mut self, sighting: &Sighting<'_>, now: Instant) -> (Counts, Subject) {
        let (scrape, sampler) = (self.scrape, self.sampler.clone());
        self.with_entry(
            sighting.subject,
            now,
            |Entry {
                 history, found_by, ..
             }| {
                *found_by = Some(scrape);
                let run = history.observe(sighting, SeenBy::Scrape, now);
                history.sample_with(sampler.as_deref());
                (
                    history.counts_of_head(run, sighting.members),
                    history.subject.clone(),
                )
            },
        )
    }

    /// Takes the head of a container that the scrape found and leaves out. It is not forgotten,
    /// or a service that holds it would pass for a workload.
    pub fn left_out(&mut self, subject: &Subject, now: Instant) {
        let scrape = self.scrape;
        self.with_entry(subject, now, |entry| {
            entry.found_by = Some(scrape);
            entry.history.learn(subject);
            entry.history.leave_out(now);
        });
    }

    /// For a cgroup that a head answers for. Its own history would repeat its kills and its series.
    pub fn forget(&mut self, path: &[u8]) {
        self.entries.remove(path);
    }

    /// Records the end of what the scrape that began at `began` did not find, and adds the samples
    /// of everything that has ended.
    pub fn finish_scrape(&mut self, began: Instant, out: &mut Snapshot, now: Instant) {
        self.finished = self.scrape;
        self.sweep(began, now);
        self.release_holders();
        if self.absent.0 > MAX_ABSENT || self.absent.1 > MAX_ABSENT_BYTES {
            self.evict(now);
        }
        let step = Step::now();
        for entry in self.entries.values() {
            let history = &entry.history;
            // One that never got a name has been followed in case that it would.
            if !self.containers.keeps(history.subject.identity()) {
                continue;
            }
            let exit = history.exit(now).filter(|_| self.keeps_exits);
            let is_present = entry.found_by == Some(self.scrape);
            // An entry that was made during the walk waits for the next scrape, because this one
            // may have the same series from its live cgroup.
            let has_series = || match self.keeps_exits {
                true => history.has_series(now),
                false => history.has_last_peaks() || self.keeps_kills && history.kills() > 0,
            };
            if !is_present && entry.made_after != self.scrape && has_series() {
                out.begin(&history.subject);
                if self.keeps_kills {
                    formulas::put_last_kills(out, history.kills());
                }
                formulas::put_peaks(out, history.peaks(), None);
                if history.workload().is_some() {
                    formulas::put_workload(out, &history.subject);
                }
            } else if is_present && exit.is_some() {
                out.begin(&history.subject);
            } else {
                continue;
            }
            exit.inspect(|exit| formulas::put_exit(out, &in_wall_time(exit, step)));
        }
    }

    fn sweep(&mut self, began: Instant, now: Instant) {
        let histories = || self.entries.values().map(|entry| &entry.history);
        let mut found = HashSet::new();
        if self.has_renames && histories().any(|it| it.has_missing_run(began)) {
            found.extend(histories().flat_map(|it| it.found_inodes(began)));
        }
        self.absent = (0, 0);
        self.entries.retain(
            |_,
             Entry {
                 history, found_by, ..
             }| {
                history.sweep(began, &found, now);
                if *found_by == Some(self.scrape) {
                    return true;
                }
                let keeps_ended = self.keeps_exits
                    || self.sampler.is_some()
                    || self.keeps_kills && (history.kills() > 0 || history.is_left_out);
                let is_kept =
                    history.is_worth_keeping(now) && (keeps_ended || history.holds_workloads);
                if is_kept {
                    self.absent = (self.absent.0 + 1, self.absent.1 + history.subject.bytes());
                }
                is_kept
            },
        );
    }

    /// A unit is a head again once the last workload below it has been forgotten.
    fn release_holders(&mut self) {
        let is_empty = |path: &[u8]| self.below(path).all(|it| it.workload().is_none());
        let holders = self
            .entries
            .iter()
            .filter(|(_, entry)| entry.history.holds_workloads);
        let released: Vec<_> = holders
            .map(|(path, _)| path)
            .filter(|path| is_empty(path))
            .cloned()
            .collect();
        for path in released {
            self.entries
                .entry(path)
                .and_modify(|entry| entry.history.holds_workloads = false);
        }
    }
}

fn in_wall_time(exit: &Exit, step: Step) -> Exit {
    Exit {
        ended: Duration::new(
            step.to_wall(exit.ended.as_secs()),
            exit.ended.subsec_nanos(),
        ),
        started: exit.started.map(|started| step.to_wall(started)),
        ..*exit
    }
}
