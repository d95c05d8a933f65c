//! What Docker's record says of a container's life.

use serde::Deserialize;

use super::json::{Text, since_epoch};
use super::record::ExitRecord;
use crate::host::{Fault, HostDir};
use crate::model::{ContainerId, ExitReason, LastExit, Life, RunState};

pub const RECORD: &str = "config.v2.json";
pub const EXIT_RECORD: ExitRecord = ExitRecord {
    runtime: "docker",
    file: RECORD,
    read: last_exit,
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct State {
    running: bool,
    paused: bool,
    restarting: bool,
    dead: bool,
    #[serde(rename = "OOMKilled")]
    oom_killed: bool,
    pub pid: u32,
    exit_code: Option<i64>,
    error: Text,
    pub started_at: Text,
    pub finished_at: Text,
}

impl State {
    /// `None` while it runs. One that was only created has the code 0 in its record, and one that
    /// failed to start has another.
    pub fn exit_code(&self) -> Option<i64> {
        let ran = since_epoch(&self.started_at).or(since_epoch(&self.finished_at));
        let has_ended = !self.running || self.restarting;
        (self.exit_code).filter(|&code| has_ended && (ran.is_some() || code != 0))
    }

    /// `was_stopped` is whether a user has stopped or killed it.
    pub fn life(&self, was_stopped: bool) -> Life {
        let (started, code) = (since_epoch(&self.started_at), self.exit_code());
        let state = match self.running {
            true if self.paused => RunState::Paused,
            true if self.restarting => RunState::Restarting,
            true => RunState::Running,
            false if self.dead => RunState::Dead,
            false if started.is_none() && (code.is_none() || !self.error.is_empty()) => {
                RunState::Created
            }
            false => RunState::Exited,
        };
        // Docker sets that for any signal, even one that the container outlives. It does not
        // restart one that a user has really ended.
        let was_stopped = was_stopped && !self.restarting;
        let last_exit = LastExit {
            time: since_epoch(&self.finished_at),
            code,
            reason: code.map(|code| ExitReason::new(code, self.oom_killed, was_stopped)),
            started: code.and(started),
        };
        Life { state, last_exit }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Container {
    state: State,
    has_been_manually_stopped: bool,
}

fn last_exit(store: &HostDir, id: &ContainerId) -> Result<LastExit, Fault> {
    let mut text = Vec::new();
    store.read(format_args!("{id}/{RECORD}"), &mut text)?;
    let container: Container = serde_json::from_slice(&text)?;
    let life = container.state.life(container.has_been_manually_stopped);
    Ok(life.last_exit)
}
