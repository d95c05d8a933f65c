//! The records, by path, within fixed bounds.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use prometheus::IntCounter;

use super::record::{Record, Sighting, Source};
use crate::metrics::{Snapshot, Subject, formulas};
use crate::model::Counts;

/// For the records whose cgroup the last scrape did not find.
pub const MAX_ABSENT: usize = 4096;
const MAX_ABSENT_BYTES: usize = 8 << 20;

/// Each record, with the number of the last scrape that found its cgroup, or else of the scrape
/// during or after which it was made.
type Records = BTreeMap<Box<[u8]>, (Record, u64)>;

pub struct Ledger {
    /// Those whose cgroup the last scrape found.
    present: Records,
    /// Those whose cgroup has gone, or that only the watcher has seen so far.
    absent: Records,
    absent_bytes: usize,
    scrape: u64,
    keeps_exits: bool,
    /// v1 can rename a cgroup, which must not pass for an exit.
    has_renames: bool,
    dropped: IntCounter,
}

impl Ledger {
    pub fn new(keeps_exits: bool, has_renames: bool, dropped: IntCounter) -> Self {
        Self {
            present: Records::new(),
            absent: Records::new(),
            absent_bytes: 0,
            scrape: 0,
            keeps_exits,
            has_renames,
            dropped,
        }
    }

    pub fn subject(&self, path: &[u8]) -> Option<&Subject> {
        self.get(path).map(|record| &record.subject)
    }

    pub fn holds_workloads(&self, path: &[u8]) -> bool {
        self.get(path).is_some_and(|record| record.holds_workloads)
    }

    fn get(&self, path: &[u8]) -> Option<&Record> {
        let (record, _) = self.present.get(path).or_else(|| self.absent.get(path))?;
        Some(record)
    }

    /// Notes that a workload is below `path`. Whatever was counted there as a head's is dropped.
    pub fn mark_holder(&mut self, path: &[u8], now: Instant) {
        let subject = || Subject::of_cgroup(path, &Arc::default());
        self.edit(path, subject, now, |record| {
            if !record.holds_workloads {
                *record = Record::new(record.subject.clone(), now);
            }
            (record.holds_workloads, record.touched) = (true, now);
        });
    }

    /// Takes what the watcher saw.
    pub fn notify(&mut self, sighting: &Sighting<'_>, source: Source, now: Instant) {
        let subject = sighting.subject;
        self.edit(
            subject.path(),
            || subject.clone(),
            now,
            |record| {
                record.observe(sighting, source, now);
            },
        );
    }

    /// Takes an identity that was looked up again.
    pub fn learn(&mut self, subject: &Subject, now: Instant) {
        self.edit(
            subject.path(),
            || subject.clone(),
            now,
            |it| it.learn(subject),
        );
    }

    fn edit(
        &mut self,
        path: &[u8],
        subject: impl FnOnce() -> Subject,
        now: Instant,
        edit: impl FnOnce(&mut Record),
    ) {
        if let Some((record, _)) = self.present.get_mut(path) {
            return edit(record);
        }
        let known = self.take_absent(path, now);
        let mut entry = known.unwrap_or_else(|| (Record::new(subject(), now), self.scrape));
        edit(&mut entry.0);
        self.absent_bytes += entry.0.subject.bytes();
        self.absent.insert(path.into(), entry);
        self.evict(now);
    }

    fn take_absent(&mut self, path: &[u8], now: Instant) -> Option<(Record, u64)> {
        let entry = self.absent.remove(path)?;
        self.absent_bytes -= entry.0.subject.bytes();
        entry.0.is_worth_keeping(now).then_some(entry)
    }

    fn evict(&mut self, now: Instant) {
        while self.absent.len() > MAX_ABSENT || self.absent_bytes > MAX_ABSENT_BYTES {
            // A flood of clean exits must not push a kill out.
            let worth = |it: &Record| (it.is_worth_keeping(now), it.kills() > 0, it.touched);
            let least = self
                .absent
                .iter()
                .min_by_key(|(_, (record, _))| worth(record));
            let Some(path) = least.map(|(path, _)| path.clone()) else {
                break;
            };
            if (self.take_absent(&path, now)).is_some_and(|(record, _)| record.has_series(now)) {
                self.dropped.inc();
            }
        }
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
        let (path, scrape) = (sighting.subject.path(), self.scrape);
        let observe = |(record, found_by): &mut (Record, u64)| {
            *found_by = scrape;
            let run = record.observe(sighting, Source::Scrape, now);
            (
                record.counts_of_head(run, sighting.members),
                record.subject.clone(),
            )
        };
        if let Some(entry) = self.present.get_mut(path) {
            return observe(entry);
        }
        let known = self.take_absent(path, now);
        let entry = known.unwrap_or_else(|| (Record::new(sighting.subject.clone(), now), scrape));
        observe(self.present.entry(path.into()).or_insert(entry))
    }

    /// For a cgroup that a head answers for. A record of it would repeat its kills and its series.
    pub fn forget(&mut self, path: &[u8], now: Instant) {
        self.present.remove(path);
        self.take_absent(path, now);
    }

    /// Records the end of what the scrape that began at `began` did not find, and adds the samples
    /// of everything that has ended.
    pub fn finish_scrape(&mut self, began: Instant, out: &mut Snapshot, now: Instant) {
        let scrape = self.scrape;
        let is_gone = |_: &_, (_, found_by): &mut (Record, u64)| *found_by != scrape;
        self.absent.extend(self.present.extract_if(.., is_gone));
        if !self.keeps_exits {
            self.absent.retain(|_, (record, _)| record.holds_workloads);
        }
        let mut renamed = HashSet::new();
        if self.has_renames
            && self
                .absent
                .values()
                .any(|(it, _)| it.has_missing_run(began))
        {
            renamed.extend(
                self.present
                    .values()
                    .flat_map(|(it, _)| it.found_inodes(began)),
            );
        }
        for (record, _) in self.present.values_mut() {
            record.sweep(began, &HashSet::new(), now);
            if let Some(exit) = record.exit(now).filter(|_| self.keeps_exits) {
                out.begin(&record.subject);
                formulas::put_exit(out, &exit);
            }
        }
        self.absent.retain(|_, (record, _)| {
            record.sweep(began, &renamed, now);
            record.is_worth_keeping(now)
        });
        self.absent_bytes = self.absent.values().map(|(it, _)| it.subject.bytes()).sum();
        self.evict(now);

        // A record that was made during the walk waits for the next scrape, because this one may
        // have the same series from its live cgroup.
        let settled = self
            .absent
            .values()
            .filter(|&&(_, made_in)| made_in != scrape);
        for (record, _) in settled.filter(|(it, _)| self.keeps_exits && it.has_series(now)) {
            out.begin(&record.subject);
            formulas::put_last_kills(out, record.kills());
            if record.workload().is_some() {
                formulas::put_workload(out, &record.subject);
            }
            if let Some(exit) = record.exit(now) {
                formulas::put_exit(out, &exit);
            }
        }
    }
}
