//! What Podman's database says of a container's life.

use std::time::Duration;

use serde::Deserialize;

use crate::host::Fault;
use crate::model::{ExitReason, LastExit, Life, Pid, RunState, number};
use crate::runtimes::json::{Text, since_epoch, unix_time};

/// Podman's numbers for its states.
const CONFIGURED: u64 = 1;
const INITIALIZED: u64 = 2;
const RUNNING: u64 = 3;
const STOPPED: u64 = 4;
const PAUSED: u64 = 5;
const EXITED: u64 = 6;
const STOPPING: u64 = 8;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Row {
    state: u64,
    started_time: Text,
    finished_time: Text,
    exit_code: i64,
    exited: bool,
    error: Text,
    oom_killed: bool,
    stopped_by_user: bool,
    restart_policy_match: bool,
    restart_count: u64,
    pid: u32,
}

#[derive(Clone, Copy, Hash)]
pub struct State {
    life: Life,
    /// It has ended of its own accord and has a restart policy, which has yet to act.
    awaits_policy: bool,
    pub restarts: u64,
    pub started: Option<Duration>,
    pub pid: Option<Pid>,
}

impl State {
    /// `noted_exit` gives the code that Podman keeps apart, and the time at which it was noted.
    pub fn parse(
        json: &[u8],
        noted_exit: impl FnOnce() -> Result<[Vec<u8>; 2], Fault>,
    ) -> Result<Self, Fault> {
        let row: Row = serde_json::from_slice(json)?;
        let (started, time) = (
            since_epoch(&row.started_time),
            since_epoch(&row.finished_time),
        );
        let state = match row.state {
            INITIALIZED if row.restart_count > 0 => RunState::Restarting,
            CONFIGURED | INITIALIZED => RunState::Created,
            RUNNING | STOPPING => RunState::Running,
            PAUSED => RunState::Paused,
            STOPPED | EXITED => RunState::Exited,
            // It is being removed, or Podman has lost track of it.
            _ => RunState::Dead,
        };
        let has_ended = matches!(state, RunState::Exited | RunState::Dead);
        let of_code = |code: Option<i64>, was_stopped| LastExit {
            time,
            code,
            reason: code.map(|code| ExitReason::new(code, row.oom_killed, was_stopped)),
            started: started.filter(|_| has_ended),
        };
        let mut last_exit = match time {
            _ if has_ended && (row.exited || row.exit_code != 0) => {
                of_code(Some(row.exit_code), row.stopped_by_user)
            }
            // After a reboot Podman calls it exited, and knows no more than that.
            _ if has_ended => LastExit::default(),
            Some(time) => of_code(code_at(time, noted_exit())?, false),
            None => LastExit::default(),
        };
        // Podman gives a start that failed no code.
        if state == RunState::Created && !row.error.is_empty() && time.is_none() {
            last_exit.reason = Some(ExitReason::Error);
        }
        Ok(Self {
            life: Life { state, last_exit },
            awaits_policy: row.state == STOPPED && row.restart_policy_match && !row.stopped_by_user,
            restarts: row.restart_count,
            started,
            pid: Pid::new(row.pid),
        })
    }

    pub fn life(&self, restarts_after_success: bool) -> Life {
        let has_failed = self.life.last_exit.code != Some(0);
        match self.awaits_policy && (has_failed || restarts_after_success) {
            true => Life {
                state: RunState::Restarting,
                ..self.life
            },
            false => self.life,
        }
    }
}

/// The noted code, unless it is that of an exit before `time`. Podman before 4.2 notes none.
fn code_at(time: Duration, noted: Result<[Vec<u8>; 2], Fault>) -> Result<Option<i64>, Fault> {
    match noted {
        Ok([code, noted]) => {
            // SQLite has Unix seconds, and BoltDB has a date.
            let noted = number(&noted).or_else(|| unix_time(&noted));
            let code = serde_json::from_slice(&code).ok();
            Ok(code.filter(|_| noted >= Some(time.as_secs())))
        }
        Err(fault) if fault.is_transient() => Err(fault),
        Err(_) => Ok(None),
    }
}
