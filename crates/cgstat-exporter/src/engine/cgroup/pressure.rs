//! Time stalled on CPU, memory and I/O. A hybrid host has it in its v2 mount.

use std::time::Duration;

use cgstat::v2::Stall;

use super::{Cgroup, sources};
use crate::metrics::Family;

pub fn collect(Cgroup { files, out, .. }: &mut Cgroup<'_, '_>) {
    let total = |line: Option<Stall>| line.map(|line| Duration::from_micros(line.total()));
    for (source, some, full) in [
        (
            sources::CPU_PRESSURE,
            Family::PressureCpuSome,
            Family::PressureCpuFull,
        ),
        (
            sources::MEMORY_PRESSURE,
            Family::PressureMemorySome,
            Family::PressureMemoryFull,
        ),
        (
            sources::IO_PRESSURE,
            Family::PressureIoSome,
            Family::PressureIoFull,
        ),
    ] {
        if let Some(pressure) = files.read(source) {
            out.put_time(some, total(pressure.some()));
            out.put_time(full, total(pressure.full()));
        }
    }
}
