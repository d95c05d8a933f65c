//! Whether a container runs, and how its last run ended.

use std::time::Duration;

/// A shell reports death by a signal as 128 and the signal's number, and so do the runtimes.
const SIGNAL_CODES: std::ops::RangeInclusive<i64> = 129..=192;
const SIGKILL_CODE: i64 = 137;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RunState {
    Created,
    Running,
    Paused,
    Restarting,
    Exited,
    Dead,
}

impl RunState {
    pub fn has_process(self) -> bool {
        matches!(self, Self::Running | Self::Paused)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ExitReason {
    OomKill,
    Signal,
    Error,
    Completed,
}

impl ExitReason {
    /// The runtimes note an OOM kill of any process of the container, however long ago. So that
    /// is the reason only for a death by `SIGKILL` that no user asked for.
    pub fn new(code: i64, had_oom_kill: bool, was_stopped: bool) -> Self {
        match code {
            0 => Self::Completed,
            SIGKILL_CODE if had_oom_kill && !was_stopped => Self::OomKill,
            _ if SIGNAL_CODES.contains(&code) => Self::Signal,
            _ => Self::Error,
        }
    }
}

/// Each part is there only if it is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LastExit {
    /// Since the Unix epoch. Its fraction tells apart the exits of one second.
    pub time: Option<Duration>,
    pub code: Option<i64>,
    pub reason: Option<ExitReason>,
    /// When the run that it ended had begun.
    pub started: Option<Duration>,
}

impl LastExit {
    /// `self` is what a record says now. A runtime forgets the code when it starts the container
    /// again, so that comes from those that were `seen` before.
    pub fn or_seen(self, seen: &[Self]) -> Self {
        let seen = seen.iter().filter(|it| it.reason.is_some());
        // One that is newer than the record was caught after the record had been read.
        let is_current = |it: &&Self| self.time.is_some() && it.time >= self.time;
        let nearest = || seen.clone().filter(is_current).min_by_key(|it| it.time);
        let exit = match self.reason {
            Some(_) => self,
            None => *nearest().unwrap_or(&self),
        };
        let is_same = |it: &&Self| {
            let is_same_run = exit.started.is_some() && it.started == exit.started;
            it.code == exit.code && (is_same_run || exit.time.is_some() && it.time == exit.time)
        };
        let mut same = seen.filter(is_same).chain([&exit]);
        // An OOM kill may be noted after the exit. A record of the next run no longer says whether
        // a user had asked for the exit, and so is no proof.
        let is_oom = |it: &&Self| it.reason == Some(ExitReason::OomKill) && it.started.is_some();
        // Otherwise the first reason is the better one.
        let reason = (same.clone().find(is_oom).or(same.next())).and_then(|it| it.reason);
        Self { reason, ..exit }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Life {
    pub state: RunState,
    pub last_exit: LastExit,
}

impl Life {
    /// For a container whose process has gone without its runtime taking note.
    pub fn unrecorded_exit() -> Self {
        Self {
            state: RunState::Exited,
            last_exit: LastExit::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exit(millis: u64, code: Option<i64>) -> LastExit {
        LastExit {
            time: Some(Duration::from_millis(millis)),
            code,
            reason: code.map(|code| ExitReason::new(code, false, false)),
            started: None,
        }
    }

    #[test]
    fn a_code_is_never_taken_from_an_earlier_exit() {
        let seen = [exit(100, Some(1)), exit(300, Some(3))];
        let codes = [100, 200, 300, 301].map(|time| exit(time, None).or_seen(&seen).code);
        assert_eq!(codes, [Some(1), Some(3), Some(3), None]);
        assert_eq!(exit(50, Some(5)).or_seen(&seen), exit(50, Some(5)));
        assert_eq!(LastExit::default().or_seen(&seen), LastExit::default());
    }
}
