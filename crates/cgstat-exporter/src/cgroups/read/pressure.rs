//! Time stalled on CPU, memory and I/O. A hybrid host has it in its v2 mount.

use std::time::Duration;

use cgstat::v2::Stall;

use super::events::key;
use crate::cgroups::reader::Reader;
use crate::cgroups::sources::{CPU_PRESSURE, IO_PRESSURE, MEMORY_PRESSURE};
use crate::model::Stalls;

pub fn read(files: &mut Reader<'_>) -> [Stalls; 3] {
    let total = |line: Stall| Duration::from_micros(line.total());
    [CPU_PRESSURE, MEMORY_PRESSURE, IO_PRESSURE].map(|source| {
        let pressure = files.read(source);
        Stalls {
            some: key(&pressure, |it| it.some()).map(total),
            full: key(&pressure, |it| it.full()).map(total),
        }
    })
}
