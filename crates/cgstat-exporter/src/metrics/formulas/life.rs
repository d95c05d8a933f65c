//! The families that say whether a container runs, and how its last run ended.

use crate::metrics::families::Family;
use crate::metrics::snapshot::{Detail, Snapshot};
use crate::model::{ExitReason, Identity, LastExit, RunState};

/// The labels that containers share, for one snapshot.
#[derive(Default)]
pub struct LifeLabels {
    states: [Option<Detail>; 6],
    reasons: [Option<Detail>; 4],
}

/// `exit` stands in for the identity's own, which may have lost its code.
pub fn put_life(out: &mut Snapshot, labels: &mut LifeLabels, identity: &Identity, exit: LastExit) {
    let Some((metadata, life)) = identity.metadata().and_then(|it| Some((it, it.life?))) else {
        return;
    };
    let state = ("state", state_name(life.state).as_bytes());
    let detail = match &identity.owner {
        None => *labels.states[life.state as usize].get_or_insert_with(|| out.detail(&[state])),
        Some(user) => {
            let mut digits = itoa::Buffer::new();
            let uid = digits.format(user.uid).as_bytes();
            out.detail(&[state, ("uid", uid), ("user", &user.name)])
        }
    };
    out.put_with(Family::ContainerState, detail, 1);
    out.put(Family::AutoRestarts, metadata.restarts);
    out.put(Family::LastExitCode, exit.code.map(i64::cast_unsigned));
    out.put(Family::LastExitTime, exit.time.map(|time| time.as_secs()));
    if let Some(reason) = exit.reason {
        let make = || out.detail(&[("reason", reason_name(reason).as_bytes())]);
        let detail = *labels.reasons[reason as usize].get_or_insert_with(make);
        out.put_with(Family::LastExitReason, detail, 1);
    }
}

/// For a container that has ended and has no cgroup.
pub fn put_stopped(out: &mut Snapshot, identity: &Identity, exit_code: i64) {
    out.put(Family::ContainerExitCode, exit_code.cast_unsigned());
    let restarts = identity.metadata().and_then(|it| it.restarts);
    out.put(Family::ContainerRestarts, restarts);
}

fn state_name(state: RunState) -> &'static str {
    match state {
        RunState::Created => "created",
        RunState::Running => "running",
        RunState::Paused => "paused",
        RunState::Restarting => "restarting",
        RunState::Exited => "exited",
        RunState::Dead => "dead",
    }
}

/// The reason that a value of the label `reason` stands for.
pub fn reason_named(name: &[u8]) -> Option<ExitReason> {
    use ExitReason::{Completed, Error, OomKill, Signal};
    let mut all = [OomKill, Signal, Error, Completed].into_iter();
    all.find(|&it| reason_name(it).as_bytes() == name)
}

fn reason_name(reason: ExitReason) -> &'static str {
    match reason {
        ExitReason::OomKill => "oom_kill",
        ExitReason::Signal => "signal",
        ExitReason::Error => "error",
        ExitReason::Completed => "completed",
    }
}
