//! Findings about workloads that are short of memory or CPU.

use super::{Cause, Severity, Verdict};
use crate::metrics::{Family, Snapshot, Subject};
use crate::overview::gather::is_below;
use crate::overview::groups::{self, is_on};
use crate::overview::row::{Place, Row};
use crate::overview::words::{self, cores, percent, size};

/// These four are as in the shipped alerts.
pub const NEAR_LIMIT: f64 = 0.9;
const MEMORY_STALLED: f64 = 0.1;
const THROTTLED: f64 = 0.25;
const STARVED: f64 = 0.5;
/// A peak is a sample, and the true one may have been higher.
const NEAR_LIMIT_PEAK: f64 = 0.8;
/// Over a few seconds, one short burst can be most of the periods in which a workload ran at all.
const MIN_THROTTLED_TIME: f64 = 0.1;

/// Page cache never counts, so neither does the kernel's own peak. The peak that led to a kill is
/// no further news.
pub fn near_limit(row: &Row) -> Option<Verdict> {
    let memory = &row.memory;
    let now = memory.share(memory.unreclaimable)?;
    let (limit, present) = (size(memory.limit?), percent(now));
    let was_killed = (row.recent_kills()).is_some_and(|it| it.count > 0 && it.is_certain);
    let evidence = if now > NEAR_LIMIT {
        format!("uses {present} of its {limit}, not counting page cache")
    } else {
        let peak = memory.share(memory.peak);
        let peak = percent(peak.filter(|&it| it > NEAR_LIMIT_PEAK && !was_killed)?);
        format!("peaked at {peak} of its {limit}; {present} now")
    };
    Some((Severity::Warning, Cause::NearLimit, evidence))
}

pub fn memory_stalled(row: &Row) -> Option<Verdict> {
    let [_, stalled, _] = row.rates.stalled;
    let stalled = stalled.filter(|&it| it > MEMORY_STALLED && row.place == Place::Listed)?;
    let evidence = format!("waits for memory {} of the time", percent(stalled));
    Some((Severity::Warning, Cause::MemoryStalled, evidence))
}

/// Tells waiting for a quota from waiting for a processor. The kernel counts both as pressure.
pub struct Cpu {
    /// The workload that uses most, with its name and its cores.
    busiest: Option<(Subject, String, f64)>,
    /// The ancestors of the current row that have a quota, with their shares of throttled periods.
    throttled: Vec<(Subject, f64)>,
    /// Whether a row without a quota or without throttling really has none.
    knows_quotas: bool,
}

impl Cpu {
    pub fn new(snapshot: &Snapshot, rows: &[Row]) -> Self {
        let listed = rows
            .iter()
            .filter(|it| it.place == Place::Listed && it.state.can_run());
        let rates = listed.filter_map(|row| Some((row, row.rates.cpu?)));
        let busiest = rates.max_by(|a, b| a.1.total_cmp(&b.1));
        Self {
            busiest: busiest.map(|(row, cores)| (row.subject.clone(), row.name(), cores)),
            throttled: Vec::new(),
            knows_quotas: is_on(snapshot, groups::THROTTLING)
                && is_on(snapshot, &[Family::CpuEffectiveQuota]),
        }
    }

    /// Takes every row, parents first.
    pub fn judge(&mut self, row: &Row) -> Option<Verdict> {
        let (cgroup, rates) = (row.cgroup.as_ref()?, &row.rates);
        self.throttled.retain(|(above, _)| is_below(cgroup, above));
        let own = rates.throttled.unwrap_or(0.0);
        if row.place != Place::Listed {
            (self.throttled).extend(rates.throttled.map(|own| (cgroup.clone(), own)));
            return None;
        }
        let used = rates.cpu.filter(|_| row.state.can_run())?;
        let [stalled, ..] = rates.stalled;
        if own > THROTTLED
            && rates
                .throttled_time
                .is_none_or(|it| it > MIN_THROTTLED_TIME)
        {
            let quota = row.quota.map(|it| format!(" of {} cores", cores(it)));
            let (quota, share) = (quota.unwrap_or_default(), percent(own));
            let evidence = format!("its quota{quota} ran out in {share} of its periods");
            return Some((Severity::Warning, Cause::Throttled, evidence));
        }

        let above = self.throttled.iter().max_by(|a, b| a.1.total_cmp(&b.1));
        // An idle workload loses nothing to a quota that it shares.
        let is_held_up = |above: &Subject| match stalled {
            Some(stalled) => stalled > MIN_THROTTLED_TIME,
            None => above.path().ends_with(b".service"),
        };
        if let Some((above, share)) = above.filter(|it| it.1 > THROTTLED && is_held_up(&it.0)) {
            let (above, share) = (words::name(above.path()), percent(*share));
            let evidence = format!("the quota of {above} ran out in {share} of its periods");
            return Some((Severity::Warning, Cause::Throttled, evidence));
        }

        let throttled = above.map_or(own, |(_, share)| own.max(*share));
        let stalled = percent(stalled.filter(|stalled| stalled - throttled > STARVED)?);
        // Filters can leave out the cgroup that has the quota, and with it the count of throttling.
        let quota = match (row.quota, rates.throttled, above) {
            _ if !self.knows_quotas => "or for a quota",
            (Some(_), None, None) => "or for a quota above it",
            _ => "and not for a quota",
        };
        let mut evidence = format!("waits for a CPU {stalled} of the time, {quota}");
        if let Some((busiest, name, most)) = &self.busiest
            && busiest.path() != row.subject.path()
            && *most > used
        {
            evidence += &format!("; {name} uses most, {} cores", cores(*most));
        }
        Some((Severity::Warning, Cause::Starved, evidence))
    }
}
