//! What needs attention, each with its evidence. docs/top.md has the rules in a table.

mod deaths;
mod space;
mod strain;
#[cfg(test)]
mod tests;
mod unchecked;

use super::disk::Disk;
use super::row::{Place, Row};
use crate::metrics::Snapshot;
pub use strain::NEAR_LIMIT;
use unchecked::unchecked;

pub const MAX_FINDINGS: usize = 100;

/// The worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Something has died or fails.
    Alarm,
    /// Something is slowed, or close to failing.
    Warning,
    /// It may be old, or intended.
    Notice,
}

/// In the order in which those of one severity are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    OomKill,
    CrashLoop,
    Unhealthy,
    FailedStart,
    Failed,
    DiskFull,
    NearLimit,
    MemoryStalled,
    ForksRefused,
    Starved,
    Throttled,
    Restarted,
    Killed,
    FillsDisk,
    Paused,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::OomKill => "OOM kill",
            Self::CrashLoop => "crash loop",
            Self::Unhealthy => "unhealthy",
            Self::FailedStart => "failed start",
            Self::Failed => "failed",
            Self::DiskFull => "disk full",
            Self::NearLimit => "near limit",
            Self::MemoryStalled => "memory stall",
            Self::ForksRefused => "fork refused",
            Self::Starved => "starved",
            Self::Throttled => "throttled",
            Self::Restarted => "restarted",
            Self::Killed => "killed",
            Self::FillsDisk => "fills disk",
            Self::Paused => "paused",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub severity: Severity,
    pub cause: Cause,
    /// Of the workload, the cgroup or the device.
    pub name: String,
    pub evidence: String,
}

/// A finding that has no name yet.
type Verdict = (Severity, Cause, String);

#[derive(Default)]
pub struct Findings {
    /// The worst first.
    pub list: Vec<Finding>,
    /// Those that the list has no room for.
    pub omitted: usize,
    unchecked: Vec<&'static str>,
    /// There were no rows to judge, so an empty list is no good news.
    pub is_blind: bool,
}

impl Findings {
    /// Gives each row the severity of its worst finding.
    pub(super) fn new(snapshot: &Snapshot, rows: &mut [Row], disk: &Disk) -> Self {
        let mut findings = Self {
            unchecked: unchecked(snapshot, rows),
            ..Self::default()
        };
        let mut cpu = strain::Cpu::new(snapshot, rows);
        for row in rows.iter_mut().filter(|row| row.place != Place::Inner) {
            let verdicts = [
                strain::near_limit(row),
                deaths::exit(row, snapshot),
                deaths::oom_kill(row),
                deaths::unattributed_kills(row),
                deaths::state(row),
                deaths::refused_forks(row),
                strain::memory_stalled(row),
                cpu.judge(row),
                space::filler(row),
            ];
            row.severity = verdicts.iter().flatten().map(|it| it.0).min();
            for verdict in verdicts.into_iter().flatten() {
                findings.add(row.name(), verdict);
            }
        }
        for filesystem in &disk.filesystems {
            if let Some(verdict) = space::full(filesystem, disk) {
                findings.add(filesystem.device.clone(), verdict);
            }
        }
        findings
    }

    fn add(&mut self, name: String, (severity, cause, evidence): Verdict) {
        let is_before =
            |it: &Finding| (it.severity, it.cause, &it.name) <= (severity, cause, &name);
        let at = self.list.partition_point(is_before);
        let finding = Finding {
            severity,
            cause,
            name,
            evidence,
        };
        self.list.insert(at, finding);
        self.omitted += self.list.drain(MAX_FINDINGS.min(self.list.len())..).count();
    }

    /// The answer to "is my host well?".
    pub fn headline(&self) -> String {
        match self.list.len() + self.omitted {
            0 if self.is_blind => "No workload was checked".into(),
            0 => "Nothing needs attention".into(),
            1 => "1 thing needs attention".into(),
            count => format!("{count} things need attention"),
        }
    }

    /// `None` if all is well.
    pub fn worst(&self) -> Option<Severity> {
        let listed = self.list.first().map(|it| it.severity);
        listed.or(self.is_blind.then_some(Severity::Warning))
    }

    /// What the list does not say.
    pub fn caveats(&self) -> impl Iterator<Item = String> {
        let omitted = (self.omitted > 0).then(|| format!("Not listed: {} more.", self.omitted));
        let unchecked = Some(self.unchecked.join(", ")).filter(|it| !it.is_empty());
        let unchecked = unchecked.map(|it| format!("Not checked: {it}."));
        omitted.into_iter().chain(unchecked)
    }
}
