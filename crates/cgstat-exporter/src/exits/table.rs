//! Recent exits, by path, within fixed bounds.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

use prometheus::IntCounter;

use super::Counters;
use crate::cgroups::Incarnation;
use crate::lock::lock;
use crate::metrics::Snapshot;
use crate::metrics::{Family, Subject};
use crate::model::Identity;
use std::sync::Arc;

const RETENTION: Duration = Duration::from_secs(5 * 60);
const MAX_PATHS: usize = 4096;
const MAX_TEXT_BYTES: usize = 8 << 20;
/// Beyond this many killed predecessors of one path, the oldest two are added together.
const MAX_PREDECESSORS: usize = 64;

pub struct Exit<'a> {
    pub path: &'a [u8],
    pub incarnation: Incarnation,
    pub identity: &'a Arc<Identity>,
    pub counters: Counters,
    /// Read after the last process ended, as opposed to at some earlier scrape.
    pub is_final: bool,
}

/// Shared by the watcher and the collector. No file is read under its lock.
pub struct Table {
    records: Mutex<Records>,
    dropped: IntCounter,
}

#[derive(Default)]
struct Records {
    by_path: BTreeMap<Box<[u8]>, Record>,
    text_bytes: usize,
}

struct Record {
    labels: Subject,
    incarnation: Incarnation,
    counters: Counters,
    ended: Instant,
    ended_unix: Duration,
    /// Kills in earlier cgroups of this path, which a clean restart must not hide.
    predecessors: Vec<(Instant, u64)>,
}

impl Record {
    fn oom_kills(&self) -> Option<u64> {
        let earlier = self.predecessors.iter().map(|&(_, kills)| kills);
        earlier
            .chain(self.counters.oom_kills)
            .reduce(u64::saturating_add)
    }

    fn update(&mut self, exit: &Exit<'_>, now: Instant) {
        let unknown = Incarnation::default();
        let is_same = exit.incarnation == self.incarnation
            || exit.incarnation == unknown
            || self.incarnation == unknown;
        let counters = match (is_same, exit.is_final) {
            (true, true) => exit.counters.or(self.counters),
            (true, false) => self.counters.or(exit.counters),
            // Inodes only grow: the collector has noticed the removal of a cgroup that the watcher
            // has already seen replaced.
            (false, false) if exit.incarnation.0 < self.incarnation.0 => return,
            (false, _) => {
                self.predecessors.extend(
                    self.counters
                        .oom_kills
                        .filter(|&kills| kills > 0)
                        .map(|kills| (self.ended, kills)),
                );
                if self.predecessors.len() > MAX_PREDECESSORS {
                    let (_, kills) = self.predecessors.remove(0);
                    self.predecessors[0].1 = self.predecessors[0].1.saturating_add(kills);
                }
                exit.counters
            }
        };
        if !is_same || (exit.is_final && counters != self.counters) {
            (self.ended, self.ended_unix) = (now, unix_time());
        }
        self.counters = counters;
        if exit.incarnation != unknown {
            self.incarnation = exit.incarnation;
        }
        if exit.identity.unknowns() <= self.labels.identity().unknowns() {
            self.labels = Subject::of_cgroup(exit.path, exit.identity);
        }
    }
}

impl Table {
    pub fn new(dropped: IntCounter) -> Self {
        Self {
            records: Mutex::default(),
            dropped,
        }
    }

    pub fn record(&self, exit: &Exit<'_>) {
        self.record_at(exit, Instant::now());
    }

    pub fn collect(&self, out: &mut Snapshot) {
        self.collect_at(out, Instant::now());
    }

    fn record_at(&self, exit: &Exit<'_>, now: Instant) {
        let mut records = self.lock();
        let record = match records
            .remove(exit.path)
            .filter(|record| is_recent(record.ended, now))
        {
            Some(mut record) => {
                record.update(exit, now);
                record
            }
            None => Record {
                labels: Subject::of_cgroup(exit.path, exit.identity),
                incarnation: exit.incarnation,
                counters: exit.counters,
                ended: now,
                ended_unix: unix_time(),
                predecessors: Vec::new(),
            },
        };
        records.text_bytes += text_bytes(exit.path, &record);
        records.by_path.insert(exit.path.into(), record);

        while records.by_path.len() > MAX_PATHS || records.text_bytes > MAX_TEXT_BYTES {
            // A flood of clean exits must not push a kill out.
            let worth = |record: &Record| {
                (
                    is_recent(record.ended, now),
                    record.oom_kills() > Some(0),
                    record.ended,
                )
            };
            let least = records
                .by_path
                .iter()
                .min_by_key(|(_, record)| worth(record))
                .map(|(path, _)| path.clone());
            match least.and_then(|path| records.remove(&path)) {
                Some(record) if is_recent(record.ended, now) => self.dropped.inc(),
                Some(_) => {}
                None => break,
            }
        }
    }

    fn collect_at(&self, out: &mut Snapshot, now: Instant) {
        let Records {
            by_path,
            text_bytes: total,
        } = &mut *self.lock();
        by_path.retain(|path, record| {
            if !is_recent(record.ended, now) {
                *total -= text_bytes(path, record);
                return false;
            }
            record
                .predecessors
                .retain(|&(ended, _)| is_recent(ended, now));
            out.begin(&record.labels);
            out.put(Family::ExitedOomKills, record.oom_kills());
            out.put_time(Family::ExitedCpu, record.counters.cpu);
            out.put(Family::ExitedMemoryPeak, record.counters.memory_peak);
            out.put_time(Family::ExitedTime, Some(record.ended_unix));
            true
        });
    }

    fn lock(&self) -> MutexGuard<'_, Records> {
        lock(&self.records)
    }
}

impl Records {
    fn remove(&mut self, path: &[u8]) -> Option<Record> {
        let record = self.by_path.remove(path)?;
        self.text_bytes -= text_bytes(path, &record);
        Some(record)
    }
}

fn text_bytes(path: &[u8], record: &Record) -> usize {
    path.len() + record.labels.bytes()
}

fn is_recent(ended: Instant, now: Instant) -> bool {
    now.duration_since(ended) <= RETENTION
}

fn unix_time() -> Duration {
    Duration::from_millis(
        SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_millis() as u64,
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::Collectors;

    fn table() -> Table {
        Table::new(IntCounter::new("dropped", "-").unwrap())
    }

    fn exit(path: &[u8], inode: u64, kills: u64) -> Exit<'_> {
        let counters = Counters {
            oom_kills: Some(kills),
            cpu: Some(Duration::from_secs(inode)),
            memory_peak: None,
        };
        Exit {
            path,
            incarnation: Incarnation(inode),
            identity: Box::leak(Box::default()),
            counters,
            is_final: true,
        }
    }

    fn values(table: &Table, family: Family, now: Instant) -> Vec<(String, f64)> {
        let mut out = Snapshot::new(Collectors::default());
        table.collect_at(&mut out, now);
        out.values(family)
            .map(|(labels, value)| {
                (
                    out.subjects()[labels]
                        .labels()
                        .escape_ascii()
                        .to_string()
                        .replace("\\", ""),
                    value,
                )
            })
            .collect()
    }

    #[test]
    fn a_clean_restart_does_not_hide_a_kill_until_it_expires() {
        let (table, start) = (table(), Instant::now());
        table.record_at(&exit(b"/a", 1, 2), start);
        table.record_at(&exit(b"/a", 2, 0), start + RETENTION / 2);
        let series = |value| vec![("id=\"/a\"".to_owned(), value)];
        assert_eq!(
            values(&table, Family::ExitedOomKills, start + RETENTION),
            series(2.0)
        );
        assert_eq!(
            values(&table, Family::ExitedCpu, start + RETENTION),
            series(2.0)
        );
        assert_eq!(
            values(&table, Family::ExitedOomKills, start + RETENTION * 5 / 4),
            series(0.0)
        );
        assert_eq!(
            values(&table, Family::ExitedOomKills, start + RETENTION * 2),
            []
        );
        assert_eq!(table.lock().text_bytes, 0);
    }

    #[test]
    fn one_cgroup_reported_twice_counts_once_and_gains_its_name() {
        let (table, now) = (table(), Instant::now());
        table.record_at(&exit(b"/a", 1, 1), now);
        table.record_at(&exit(b"/a", 1, 2), now);
        table.record_at(
            &Exit {
                is_final: false,
                identity: &Arc::new(Identity {
                    role: crate::model::Role::Pod(crate::model::PodName {
                        namespace: Default::default(),
                        name: b"web"[..].into(),
                    }),
                    ..Identity::default()
                }),
                ..exit(b"/a", 1, 1)
            },
            now,
        );
        assert_eq!(
            values(&table, Family::ExitedOomKills, now),
            [("id=\"/a\",pod=\"web\"".to_owned(), 2.0)]
        );
    }

    #[test]
    fn a_late_report_of_a_predecessor_is_not_counted_again() {
        let (table, now) = (table(), Instant::now());
        table.record_at(&exit(b"/a", 1, 1), now);
        table.record_at(&exit(b"/a", 2, 1), now);
        table.record_at(
            &Exit {
                is_final: false,
                ..exit(b"/a", 1, 1)
            },
            now,
        );
        assert_eq!(values(&table, Family::ExitedOomKills, now)[0].1, 2.0);
    }

    #[test]
    fn a_crash_loop_keeps_every_kill_in_bounded_room() {
        let (table, now) = (table(), Instant::now());
        (1..=200).for_each(|inode| table.record_at(&exit(b"/a", inode, 1), now));
        assert_eq!(values(&table, Family::ExitedOomKills, now)[0].1, 200.0);
        assert_eq!(
            table.lock().by_path[&b"/a"[..]].predecessors.len(),
            MAX_PREDECESSORS
        );
    }

    #[test]
    fn a_full_table_drops_clean_exits_first_and_counts_them() {
        let (table, start) = (table(), Instant::now());
        table.record_at(&exit(b"/killed", 1, 1), start);
        let later = start + Duration::from_secs(1);
        for index in 0..MAX_PATHS + 9 {
            table.record_at(&exit(format!("/{index}").as_bytes(), 2, 0), later);
        }
        let kept = values(&table, Family::ExitedOomKills, later);
        assert_eq!((kept.len(), table.dropped.get()), (MAX_PATHS, 10));
        assert!(kept.contains(&("id=\"/killed\"".to_owned(), 1.0)));
    }
}
