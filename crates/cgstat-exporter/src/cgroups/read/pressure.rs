//! Time stalled on CPU, memory and I/O. A hybrid host has it in its v2 mount.
//!
//! The kernel weights the stalls since the last read, by anyone, by the whole timer ticks in which
//! the cgroup was not idle. Frequent reads round that to nothing, and so erase stalls for every
//! reader. That is why these files are read at most once a second, however fast scrapes come.

use std::time::{Duration, Instant};

use cgstat::v2::Stall;

use super::events::key;
use crate::cgroups::mounts::Subsystem;
use crate::cgroups::node::LastPressure;
use crate::cgroups::reader::Reader;
use crate::cgroups::sources::{CPU_PRESSURE, IO_PRESSURE, MEMORY_PRESSURE};
use crate::model::{Field, Need, Needs, Stalls};

pub const MIN_INTERVAL: Duration = Duration::from_secs(1);

pub fn read(files: &mut Reader<'_>, needs: Needs) -> [Stalls; 3] {
    match files.last_pressure() {
        Some(last) if last.read_at.elapsed() < MIN_INTERVAL => return last.stalls,
        _ => {}
    }
    if files.version(Subsystem::Unified).is_none() {
        return Default::default();
    }
    let total = |line: Stall| Duration::from_micros(line.total());
    let sources = [CPU_PRESSURE, MEMORY_PRESSURE, IO_PRESSURE];
    let stalls: [Stalls; 3] = std::array::from_fn(|index| {
        let pressure = match needs.has(Need::PRESSURE[index]) {
            true => files.read(sources[index]),
            false => Field::Absent,
        };
        Stalls {
            some: key(&pressure, |it| it.some()).map(total),
            full: key(&pressure, |it| it.full()).map(total),
        }
    });
    if stalls.iter().any(|it| it.some.value().is_some()) {
        let read_at = Instant::now();
        files.keep_pressure(LastPressure { stalls, read_at });
    }
    stalls
}
