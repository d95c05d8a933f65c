//! One workload or cgroup, in typed values. `None` is what is not known, and never stands for 0.

use std::time::Duration;

use super::findings::Severity;
use super::words;
use crate::metrics::{Rise, Subject};
use crate::model::{ExitReason, Role, RunState, WorkloadKind};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Place {
    /// A workload, or a cgroup outside workloads that has processes and no children.
    #[default]
    Listed,
    /// A cgroup below a workload's head.
    Inner,
    /// Any other cgroup, such as a slice. It can still have a finding.
    Unlisted,
}

/// In the order in which rows that are otherwise equal are listed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Unhealthy,
    Starting,
    #[default]
    Running,
    Paused,
    Restarting,
    Dead,
    Exited,
    Created,
}

impl State {
    pub fn can_run(self) -> bool {
        self < Self::Paused
    }

    pub fn has_processes(self) -> bool {
        self <= Self::Paused
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Unhealthy => "unhealthy",
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Restarting => "restarting",
            Self::Dead => "dead",
            Self::Exited => "exited",
            Self::Created => "created",
        }
    }
}

impl From<RunState> for State {
    fn from(state: RunState) -> Self {
        match state {
            RunState::Created => Self::Created,
            RunState::Running => Self::Running,
            RunState::Paused => Self::Paused,
            RunState::Restarting => Self::Restarting,
            RunState::Exited => Self::Exited,
            RunState::Dead => Self::Dead,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Row {
    /// What names it.
    pub subject: Subject,
    /// Its cgroup, or the one that it last had.
    pub cgroup: Option<Subject>,
    pub place: Place,
    pub state: State,
    /// When it started, in Unix seconds, and the time since.
    pub started: Option<u64>,
    pub age: Option<Duration>,
    /// In cores.
    pub quota: Option<f64>,
    pub cpu_peak: Option<f64>,
    pub memory: Memory,
    pub counters: Counters,
    pub rates: Rates,
    /// The bytes of a container's writable layer and logs, and of its logs alone.
    pub disk: Option<f64>,
    pub logs: Option<f64>,
    /// Of the filesystem that has the layer.
    pub filesystem_size: Option<f64>,
    /// Whether OOM kills are counted for it.
    pub counts_kills: bool,
    /// That of its worst finding.
    pub severity: Option<Severity>,
    /// Most rows have none.
    pub past: Option<Box<Past>>,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Memory {
    /// Only a workload's head has this, and its recent peak.
    pub unreclaimable: Option<f64>,
    pub peak: Option<f64>,
    pub working_set: Option<f64>,
    /// `None` also if there is no limit.
    pub limit: Option<f64>,
}

impl Memory {
    pub fn used(&self) -> Option<f64> {
        self.unreclaimable.or(self.working_set)
    }

    pub fn share(&self, bytes: Option<f64>) -> Option<f64> {
        Some(bytes? / self.limit.filter(|&limit| limit > 0.0)?)
    }
}

/// The totals from which rates come. Times are seconds.
#[derive(Clone, Copy)]
pub enum Counter {
    Cpu,
    Periods,
    ThrottledPeriods,
    Throttled,
    CpuWaiting,
    CpuStalled,
    MemoryStalled,
    IoStalled,
    Read,
    Written,
    Received,
    Sent,
}

/// Those that are absent are NaN, which halves what is kept between two readings.
#[derive(Clone, Copy, Debug)]
pub struct Counters([f64; Counter::Sent as usize + 1]);

impl Default for Counters {
    fn default() -> Self {
        Self([f64::NAN; _])
    }
}

impl Counters {
    pub fn get(&self, counter: Counter) -> Option<f64> {
        Some(self.0[counter as usize]).filter(|value| !value.is_nan())
    }

    pub fn add(&mut self, counter: Counter, value: f64) {
        self.0[counter as usize] = self.get(counter).unwrap_or(0.0) + value;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Rates {
    /// In cores.
    pub cpu: Option<f64>,
    /// The share of periods in which the quota ran out, and of the time that was lost to that.
    pub throttled: Option<f64>,
    pub throttled_time: Option<f64>,
    /// The share of the time in which none of its tasks got on, for want of CPU, memory and I/O.
    pub stalled: [Option<f64>; 3],
    /// Bytes a second: read and written, and received and sent.
    pub io: [Option<f64>; 2],
    pub network: [Option<f64>; 2],
}

/// What has happened to a row. Times are how long ago.
#[derive(Clone, Debug, Default)]
pub struct Past {
    pub kills: Option<Rise>,
    /// Those below it whose own cgroups were not read.
    pub unattributed_kills: Option<Rise>,
    pub refused_forks: Option<Rise>,
    pub restarts: Option<Rise>,
    /// By its runtime's restart policy.
    pub all_restarts: u64,
    /// The last exit that its runtime recorded.
    pub exited: Option<Duration>,
    pub exit_code: Option<i64>,
    pub exit_reason: Option<ExitReason>,
    /// The last end of its cgroup, and the kills of those that ended of late.
    pub ended: Option<Duration>,
    pub ended_kills: u64,
}

impl Row {
    /// Empty for a container that has had no cgroup of late.
    pub fn path(&self) -> &[u8] {
        self.cgroup.as_ref().map_or(b"", Subject::path)
    }

    /// What a person would call it. Different users' workloads can have the same name.
    pub fn name(&self) -> String {
        let identity = self.subject.identity();
        let mut title = identity.title();
        if title.is_empty() || self.place == Place::Inner {
            return words::name(self.subject.path());
        }
        if matches!(identity.role, Role::Job(_)) {
            title.splice(..0, *b"job ");
        }
        if let Some(user) = &identity.owner {
            let uid = user.uid.to_string();
            let user = Some(&*user.name).filter(|name| !name.is_empty());
            title.extend([b" (", user.unwrap_or(uid.as_bytes()), b")"].concat());
        }
        words::name(&title)
    }

    pub fn kind(&self) -> &'static str {
        let identity = self.subject.identity();
        match identity.workload() {
            _ if self.place == Place::Inner => "cgroup",
            _ if matches!(identity.role, Role::Container(_)) => "container",
            Some(WorkloadKind::SlurmJob) => "job",
            Some(WorkloadKind::Service) => "service",
            Some(WorkloadKind::Scope) => "scope",
            Some(_) => "guest",
            None => "cgroup",
        }
    }

    pub fn past_mut(&mut self) -> &mut Past {
        self.past.get_or_insert_default()
    }

    /// The resource for which it stalled longest, and for which share of the time.
    pub fn worst_stall(&self) -> Option<(&'static str, f64)> {
        let stalls = ["cpu", "mem", "io"].into_iter().zip(self.rates.stalled);
        let known = stalls.filter_map(|(resource, share)| Some((resource, share?)));
        known.max_by(|a, b| a.1.total_cmp(&b.1))
    }
}
