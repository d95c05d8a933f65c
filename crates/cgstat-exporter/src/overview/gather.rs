//! Turns a snapshot's columns into rows.
//!
//! A container can have three subjects: its cgroup, that cgroup's last exit, and its runtime's
//! record. They all go into one row.

use std::collections::HashMap;
use std::time::Duration;

use super::Depth;
use super::groups::{self, Group, is_on};
use super::row::{Counter, Place, Row, State};
use crate::metrics::formulas::reason_named;
use crate::metrics::{Family, Snapshot, Standing, Subject};
use crate::model::{ContainerId, Role};

#[rustfmt::skip]
const COUNTERS: [(Family, Counter, Group); 12] = [
    (Family::CpuUsage, Counter::Cpu, groups::CPU),
    (Family::CpuPeriods, Counter::Periods, groups::THROTTLING),
    (Family::CpuThrottledPeriods, Counter::ThrottledPeriods, groups::THROTTLING),
    (Family::CpuThrottled, Counter::Throttled, groups::THROTTLING),
    (Family::PressureCpuSome, Counter::CpuWaiting, groups::STALLS),
    (Family::PressureCpuFull, Counter::CpuStalled, groups::STALLS),
    (Family::PressureMemoryFull, Counter::MemoryStalled, groups::STALLS),
    (Family::PressureIoFull, Counter::IoStalled, groups::STALLS),
    (Family::FsReadBytes, Counter::Read, groups::IO),
    (Family::FsWriteBytes, Counter::Written, groups::IO),
    (Family::NetworkReceiveBytes, Counter::Received, groups::TRAFFIC),
    (Family::NetworkTransmitBytes, Counter::Sent, groups::TRAFFIC),
];

const TRIFLING_BYTES: f64 = (16 << 20) as f64;

pub struct Table {
    pub rows: Vec<Row>,
    /// For each subject of the snapshot.
    row_of: Vec<Option<u32>>,
    /// The machine's.
    pub cores: Option<f64>,
    pub memory: Option<f64>,
}

#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Container(ContainerId),
    Path(&'a [u8]),
}

/// The most that a subject costs: its row, its entry while rows are gathered, and three baselines.
pub const BYTES_A_SUBJECT: usize = 1280;

/// Under a memory limit, rows may take half of what is set aside for those who read scrapes.
pub fn has_room(snapshot: &Snapshot) -> bool {
    let bytes = snapshot.subjects().len() * BYTES_A_SUBJECT;
    (snapshot.summary.room_for_readers).is_none_or(|room| bytes <= room / 2)
}

pub fn rows(snapshot: &Snapshot, depth: Depth) -> Table {
    let first = |family| snapshot.values(family).next().map(|(_, value)| value);
    let mut table = Table {
        rows: Vec::new(),
        row_of: Vec::new(),
        cores: first(Family::MachineCpuCores),
        memory: first(Family::MachineMemory),
    };
    if has_room(snapshot) {
        table.add_subjects(snapshot, depth);
        table.add_use(snapshot);
        table.unlist_empty(snapshot);
        table.add_states(snapshot);
        if is_on(snapshot, groups::EXITS) {
            table.add_exits(snapshot);
        }
        table.add_past(snapshot);
    }
    table
}

impl Table {
    pub fn row(&self, subject: usize) -> Option<&Row> {
        self.rows.get((*self.row_of.get(subject)?)? as usize)
    }

    fn row_mut(&mut self, subject: usize) -> Option<&mut Row> {
        self.rows.get_mut((*self.row_of.get(subject)?)? as usize)
    }

    fn each(&mut self, snapshot: &Snapshot, family: Family, mut take: impl FnMut(&mut Row, f64)) {
        for (subject, value) in snapshot.values(family) {
            if let Some(row) = self.row_mut(subject) {
                take(row, value);
            }
        }
    }

    fn add_subjects(&mut self, snapshot: &Snapshot, depth: Depth) {
        let (subjects, standings) = (snapshot.subjects(), snapshot.standings());
        let is_skipped = |it: Standing| it == Standing::Inner && depth == Depth::Workloads;
        let wanted = standings.iter().filter(|&&it| !is_skipped(it));
        self.rows.reserve_exact(wanted.count());
        self.row_of.reserve_exact(subjects.len());
        let mut known = HashMap::new();
        for (index, (subject, &standing)) in subjects.iter().zip(standings).enumerate() {
            if subject.path().is_empty() || is_skipped(standing) {
                self.row_of.push(None);
                continue;
            }
            let next = self.rows.len() as u32;
            let key = match &subject.identity().role {
                Role::Container(it) if subject.identity().is_head || it.metadata.is_some() => {
                    Key::Container(it.id)
                }
                _ => Key::Path(subject.path()),
            };
            let is_container = matches!(key, Key::Container(_));
            let first = *known.entry(key).or_insert(next);
            let cgroup = subject.path().starts_with(b"/").then(|| subject.clone());
            if standing == Standing::Other && first != next {
                self.row_of.push(Some(first));
                // The runtime's record has the newest name.
                if cgroup.is_none() {
                    self.rows[first as usize].subject = subject.clone();
                }
                continue;
            }
            // Cgroups are in depth-first order, so if one has children the first of them is next.
            let has_children = || {
                let next = subjects.get(index + 1).zip(standings.get(index + 1));
                next.is_some_and(|it| *it.1 != Standing::Other && is_below(it.0, subject))
            };
            let (place, state) = match standing {
                Standing::Head => (Place::Listed, State::Running),
                Standing::Inner => (Place::Inner, State::Running),
                Standing::Outside if has_children() => (Place::Unlisted, State::Running),
                Standing::Outside => (Place::Listed, State::Running),
                Standing::Other if is_container => (Place::Listed, State::Exited),
                Standing::Other => (Place::Unlisted, State::Exited),
            };
            self.row_of.push(Some(next));
            self.rows.push(Row {
                subject: subject.clone(),
                cgroup,
                place,
                state,
                ..Row::default()
            });
        }
    }

    /// Such as the cgroups of systemd's mounts and sockets. One that holds much memory stays.
    fn unlist_empty(&mut self, snapshot: &Snapshot) {
        for (subject, threads) in snapshot.values(Family::Threads) {
            if threads == 0.0
                && snapshot.standings()[subject] == Standing::Outside
                && let Some(row) = self.row_mut(subject).filter(|it| it.kind() != "container")
                && row.memory.used().is_none_or(|bytes| bytes < TRIFLING_BYTES)
            {
                row.place = Place::Unlisted;
            }
        }
    }

    fn add_use(&mut self, snapshot: &Snapshot) {
        let mut each = |family, take: &dyn Fn(&mut Row, f64)| self.each(snapshot, family, take);
        for (family, counter, _) in COUNTERS.into_iter().filter(|it| is_on(snapshot, it.2)) {
            each(family, &|row, value| row.counters.add(counter, value));
        }
        // A cgroup that has never run has no sample of its usage, but has one of this.
        if is_on(snapshot, groups::CPU) {
            each(Family::CpuUser, &|row, _| {
                row.counters.add(Counter::Cpu, 0.0);
            });
        }
        each(Family::StartTime, &|row, time| {
            (row.started, row.age) = (Some(time as u64), Some(ago(snapshot, time)));
        });
        each(Family::CpuEffectiveQuota, &|row, it| row.quota = Some(it));
        each(Family::CpuPeak, &|row, it| raise(&mut row.cpu_peak, it));
        each(Family::MemoryUnreclaimable, &|row, bytes| {
            row.memory.unreclaimable = Some(bytes);
        });
        each(Family::MemoryUnreclaimablePeak, &|row, bytes| {
            raise(&mut row.memory.peak, bytes);
        });
        each(Family::MemoryWorkingSet, &|row, bytes| {
            row.memory.working_set = Some(bytes);
        });
        each(Family::MemoryEffectiveLimit, &|row, bytes| {
            row.memory.limit = Some(bytes);
        });
        each(Family::ExitedMemoryLimit, &|row, bytes| {
            if row.state == State::Exited {
                row.memory.limit = Some(bytes);
            }
        });
        if !is_on(snapshot, groups::LAYERS) {
            return;
        }
        each(Family::LogBytes, &|row, bytes| row.logs = Some(bytes));
        each(Family::FsLimit, &|row, it| row.filesystem_size = Some(it));
        each(Family::FsUsage, &|row, bytes| {
            // The root has the host's filesystems.
            row.disk = Some(bytes).filter(|_| row.path() != b"/");
        });
    }

    fn add_states(&mut self, snapshot: &Snapshot) {
        for row in &mut self.rows {
            let life = row.subject.identity().metadata().and_then(|it| it.life);
            // Of a container that was removed, only what its cgroup knew while it ran is left.
            let is_removed = row.state == State::Exited && row.subject.path().starts_with(b"/");
            if let Some(life) = life.filter(|_| !is_removed) {
                row.state = life.state.into();
            }
        }
        // A paused container fails its checks too, which is no news.
        self.each(snapshot, Family::HealthState, |row, health| {
            if health == 0.0 && row.state == State::Running {
                row.state = State::Unhealthy;
            }
        });
        for subject in &snapshot.summary.starting {
            let row = self.row_mut(subject.index());
            if let Some(row) = row.filter(|row| row.state == State::Unhealthy) {
                row.state = State::Starting;
            }
        }
    }

    /// What the runtimes have recorded.
    fn add_exits(&mut self, snapshot: &Snapshot) {
        let mut each = |family, take: &dyn Fn(&mut Row, f64)| self.each(snapshot, family, take);
        each(Family::AutoRestarts, &|row, count| {
            if count > 0.0 {
                row.past_mut().all_restarts = count as u64;
            }
        });
        each(Family::LastExitTime, &|row, time| {
            row.past_mut().exited = Some(ago(snapshot, time));
        });
        each(Family::LastExitCode, &|row, code| {
            row.past_mut().exit_code = Some(code as i64);
        });
        for sample in snapshot.column(Family::LastExitReason) {
            let reason = reason_named(snapshot.label(sample.detail, "reason"));
            if let Some(row) = self.row_mut(sample.subject as usize) {
                row.past_mut().exit_reason = reason;
            }
        }
    }

    fn add_past(&mut self, snapshot: &Snapshot) {
        let mut each = |family, take: &dyn Fn(&mut Row, f64)| self.each(snapshot, family, take);
        each(Family::OomEvents, &|row, _| row.counts_kills = true);
        each(Family::ExitedTime, &|row, time| {
            row.past_mut().ended = Some(ago(snapshot, time));
        });
        each(Family::ExitedOomKills, &|row, kills| {
            row.past_mut().ended_kills = kills as u64;
            // Of a cgroup that runs again, these are not all the kills.
            row.counts_kills |= snapshot.contents().has(Family::OomEvents);
        });
        for &rise in &snapshot.summary.rises {
            let Some(row) = self.row_mut(rise.subject as usize) else {
                continue;
            };
            // A job or a service that was killed stays in the table for as long as that is known.
            if rise.family == Family::OomEvents && row.state == State::Exited {
                row.place = Place::Listed;
            }
            *match rise.family {
                Family::OomEvents => &mut row.past_mut().kills,
                Family::OomSubtree => &mut row.past_mut().unattributed_kills,
                Family::ForksRefused => &mut row.past_mut().refused_forks,
                _ => &mut row.past_mut().restarts,
            } = Some(rise);
        }
    }
}

pub fn is_below(cgroup: &Subject, ancestor: &Subject) -> bool {
    let below = cgroup.path().strip_prefix(ancestor.path());
    below.is_some_and(|it| it.starts_with(b"/") || ancestor.path() == b"/" && !it.is_empty())
}

/// Takes Unix seconds.
pub fn ago(snapshot: &Snapshot, time: f64) -> Duration {
    Duration::try_from_secs_f64(snapshot.taken_at.as_secs_f64() - time).unwrap_or_default()
}

fn raise(peak: &mut Option<f64>, value: f64) {
    *peak = Some(peak.map_or(value, |peak| peak.max(value)));
}
