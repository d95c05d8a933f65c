//! Times that stay true when the wall clock is set.
//!
//! What is remembered is kept in *steady* time: the wall clock as it was set when the exporter
//! started. It is turned back into wall time as it is exported, so that ages stay right.

use std::sync::LazyLock;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use nix::unistd::{SysconfVar, sysconf};

/// Two clocks that were read further apart than this are read again.
const MAX_SKEW: Duration = Duration::from_millis(10);
/// Where a process's start is in its `stat`, counted from the field after its name.
const START_FIELD: usize = 19;

/// The wall time and the time of boot, as the exporter started.
static START: LazyLock<(Duration, f64)> = LazyLock::new(|| (wall_time(), boot_time()));

/// The whole seconds by which the wall clock has been set forward since the exporter started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Step(i32);

impl Step {
    pub fn now() -> Self {
        let (_, first) = *START;
        Self((boot_time() - first).round() as i32)
    }

    /// The step that turns `steady` into `wall`.
    pub fn between(steady: u64, wall: u64) -> Self {
        let seconds = wall.wrapping_sub(steady).cast_signed();
        Self(seconds.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
    }

    /// Both take and give Unix seconds.
    pub fn to_steady(self, wall: u64) -> u64 {
        wall.saturating_add_signed(-i64::from(self.0))
    }

    pub fn to_wall(self, steady: u64) -> u64 {
        steady.saturating_add_signed(self.0.into())
    }
}

/// In steady Unix seconds.
pub fn exporter_start() -> u64 {
    START.0.as_secs()
}

/// Since the Unix epoch.
pub fn wall_time() -> Duration {
    read(ClockId::CLOCK_REALTIME)
}

pub fn thread_cpu_time() -> Duration {
    read(ClockId::CLOCK_THREAD_CPUTIME_ID)
}

/// When a process of our own PID namespace started, in steady Unix seconds.
pub fn process_start(pid: u32) -> Option<u64> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name before them may hold any byte.
    let fields = stat.rsplit(|&byte| byte == b')').next()?.trim_ascii();
    let ticks = fields.split(|&byte| byte == b' ').nth(START_FIELD)?;
    let ticks: u64 = str::from_utf8(ticks).ok()?.parse().ok()?;
    let ticks_per_second = sysconf(SysconfVar::CLK_TCK).ok()??;
    Some((START.1 + ticks as f64 / ticks_per_second as f64) as u64)
}

/// By the wall clock as it is set now. Slewing moves both clocks alike, so only a step changes it.
fn boot_time() -> f64 {
    loop {
        let before = read(ClockId::CLOCK_BOOTTIME);
        let wall = wall_time();
        if read(ClockId::CLOCK_BOOTTIME).saturating_sub(before) <= MAX_SKEW {
            return wall.as_secs_f64() - before.as_secs_f64();
        }
    }
}

fn read(clock: ClockId) -> Duration {
    clock_gettime(clock).map(Duration::from).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_starts_when_it_is_spawned() {
        let before = wall_time().as_secs();
        let mut child = std::process::Command::new("true").spawn().unwrap();
        let start = process_start(child.id()).unwrap();
        child.wait().unwrap();
        assert!((before - 1..=wall_time().as_secs()).contains(&start));
    }
}
