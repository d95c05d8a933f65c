//! Findings about what was killed, has ended or fails.
//!
//! The kernel and the runtimes keep totals without times. A total is called recent only if it was
//! seen to rise, or if the workload itself is that young.

use std::time::Duration;

use super::{Cause, Severity, Verdict};
use crate::metrics::{RECENT, Rise, Snapshot};
use crate::model::ExitReason;
use crate::overview::gather::ago;
use crate::overview::row::{Past, Row, State};
use crate::overview::words::{count, size, time};

/// As in the alert ContainerRestarting.
const LOOP_RESTARTS: u64 = 3;
/// A run that is shorter has hardly begun.
const SHORT_RUN: Duration = Duration::from_secs(60);
/// A shell's code for death by a signal is this and the signal's number.
const SIGNAL_BASE: i64 = 128;
/// The code of a program that was asked to end with SIGTERM, and did.
const STOPPED: i64 = SIGNAL_BASE + 15;

#[derive(Clone, Copy)]
pub struct RecentKills {
    pub count: u64,
    /// If not, they were there when we first looked, and may be as old as the workload.
    pub is_certain: bool,
}

impl Row {
    pub fn recent_kills(&self) -> Option<RecentKills> {
        let (mut count, mut is_certain) = (0, true);
        if let Some(past) = &self.past {
            let seen = past.kills.and_then(|rise| dated(self, rise));
            let seen = seen.map_or(0, |(count, _)| count);
            count = (seen.max(past.ended_kills)).max(past.oom_exit().is_some().into());
            if let Some(rise) = past.kills.filter(|_| count == 0) {
                (count, is_certain) = (rise.undated, false);
            }
        }
        (count > 0 || self.counts_kills).then_some(RecentKills { count, is_certain })
    }
}

impl Past {
    fn recent_exit(&self) -> Option<Duration> {
        self.exited.filter(|&ago| ago <= RECENT)
    }

    /// How long ago the OOM killer ended the container, if its runtime says so.
    fn oom_exit(&self) -> Option<Duration> {
        (self.recent_exit()).filter(|_| self.exit_reason == Some(ExitReason::OomKill))
    }
}

/// How much of a rise is surely recent, and within which time.
fn dated(row: &Row, rise: Rise) -> Option<(u64, Duration)> {
    match row.age.filter(|&age| age <= RECENT && rise.undated > 0) {
        Some(age) => Some((
            rise.dated.saturating_add(rise.undated),
            age.max(rise.within),
        )),
        None => (rise.dated > 0).then_some((rise.dated, rise.within)),
    }
}

fn undated(row: &Row) -> String {
    match row.age {
        Some(age) => format!("at an unknown time; it started {} ago", time(age)),
        None => "at an unknown time".into(),
    }
}

pub fn oom_kill(row: &Row) -> Option<Verdict> {
    let past = row.past.as_deref()?;
    let kills = row.recent_kills().filter(|kills| kills.count > 0)?;
    let killed = format!("{} killed", count(kills.count, "process"));
    let fate = match row.state {
        State::Restarting => "is restarting",
        state if state.has_processes() => "was restarted",
        _ => "is down",
    };
    let seen = past.kills.and_then(|rise| dated(row, rise));
    let ended = past.ended.filter(|_| past.ended_kills > 0);
    // The kills of a run that has ended need not have ended it, so only its runtime is believed.
    let mut evidence = match (past.oom_exit(), ended, seen) {
        (Some(ago), ..) if kills.count == 1 => format!("killed {} ago, and {fate}", time(ago)),
        (Some(ago), ..) => format!("{killed}; it died {} ago, and {fate}", time(ago)),
        (None, Some(ago), _) => format!("{killed}; it ended {} ago, and {fate}", time(ago)),
        (None, None, Some((_, within))) if row.state.has_processes() => {
            format!("{killed} in the last {}; it lives on", time(within))
        }
        (None, None, Some((_, within))) => format!("{killed} in the last {}", time(within)),
        (None, None, None) => format!("{killed} {}", undated(row)),
    };
    if let Some(limit) = row.memory.limit {
        evidence += &format!("; limit {}", size(limit));
    }
    let severity = match kills.is_certain {
        true => Severity::Alarm,
        false => Severity::Notice,
    };
    Some((severity, Cause::OomKill, evidence))
}

pub fn unattributed_kills(row: &Row) -> Option<Verdict> {
    let rise = row.past.as_ref()?.unattributed_kills?;
    let (kills, within) = (count(rise.dated, "process"), time(rise.within));
    let evidence = format!(
        "{kills} killed in the last {within}, in cgroups below it that have gone or are left out"
    );
    Some((Severity::Alarm, Cause::OomKill, evidence))
}

/// A crash loop, or else the last exit if that is worth knowing of.
pub fn exit(row: &Row, snapshot: &Snapshot) -> Option<Verdict> {
    let past = row.past.as_deref()?;
    let created = row.subject.identity().metadata()?.created;
    let created = created.map(|it| ago(snapshot, it as f64));
    let created = created.filter(|&ago| ago <= RECENT);
    if row.state == State::Created {
        let (code, ago) = (past.exit_code?, time(created?));
        let evidence = format!("it was made {ago} ago, and its start failed with code {code}");
        return Some((Severity::Alarm, Cause::FailedStart, evidence));
    }
    // A busy runtime takes a while to record an exit, and a loop has not ended meanwhile.
    if row.state == State::Exited && past.exited.is_none() {
        let evidence = crash_loop(row, past, created)? + "; it has ended again";
        return Some((Severity::Alarm, Cause::CrashLoop, evidence));
    }
    let ago = time(past.recent_exit()?);
    let exit = match (past.exit_code, past.exit_reason) {
        (_, Some(ExitReason::OomKill)) => format!("OOM-killed {ago} ago"),
        (Some(code), Some(ExitReason::Signal)) => {
            let signal = code.saturating_sub(SIGNAL_BASE);
            format!("exit code {code} (signal {signal}), {ago} ago")
        }
        (Some(code), _) => format!("exit code {code}, {ago} ago"),
        (None, _) => format!("exited {ago} ago, with a code that was not seen"),
    };
    let is_up = row.state.has_processes() || row.state == State::Restarting;
    if let Some(restarts) = crash_loop(row, past, created).filter(|_| is_up) {
        return Some((Severity::Alarm, Cause::CrashLoop, restarts + "; " + &exit));
    }
    let (severity, cause) = match past.exit_reason {
        // That has a finding of its own.
        Some(ExitReason::OomKill) => return None,
        _ if is_up && (past.all_restarts > 0 || row.state == State::Restarting) => {
            let restarts = count(past.all_restarts, "restart");
            let evidence = format!("{exit}; {restarts} in all");
            return Some((Severity::Warning, Cause::Restarted, evidence));
        }
        _ if is_up || past.exit_code == Some(STOPPED) => return None,
        Some(ExitReason::Error) => (Severity::Alarm, Cause::Failed),
        Some(ExitReason::Signal) => (Severity::Warning, Cause::Killed),
        Some(ExitReason::Completed) | None => return None,
    };
    Some((severity, cause, format!("{exit}, and is down")))
}

/// `created` is how long ago the container was made, if that was recently.
fn crash_loop(row: &Row, past: &Past, created: Option<Duration>) -> Option<String> {
    let within = |count, within| format!("{count} restarts in the last {}", time(within));
    let all = Some(past.all_restarts).filter(|&all| all >= LOOP_RESTARTS)?;
    if let Some(created) = created {
        return Some(within(all, created));
    }
    if let Some(rise) = past.restarts.filter(|rise| rise.dated >= LOOP_RESTARTS) {
        return Some(within(rise.dated, rise.within));
    }
    // Without a history, only a container that is caught between two runs shows a loop.
    let exit = row.subject.identity().metadata()?.life?.last_exit;
    let run = exit.time?.checked_sub(exit.started?)?;
    (row.state == State::Restarting && run < SHORT_RUN)
        .then(|| format!("{all} restarts in all, and its last run took {}", time(run)))
}

pub fn state(row: &Row) -> Option<Verdict> {
    let (severity, cause, evidence) = match row.state {
        State::Unhealthy => (
            Severity::Alarm,
            Cause::Unhealthy,
            "it runs, but fails its health check",
        ),
        State::Paused => (Severity::Notice, Cause::Paused, "its processes are frozen"),
        _ => return None,
    };
    Some((severity, cause, evidence.into()))
}

pub fn refused_forks(row: &Row) -> Option<Verdict> {
    let (forks, within) = dated(row, row.past.as_ref()?.refused_forks?)?;
    let (forks, within) = (count(forks, "fork"), time(within));
    let evidence = format!("a limit on processes refused {forks} in the last {within}");
    Some((Severity::Warning, Cause::ForksRefused, evidence))
}
