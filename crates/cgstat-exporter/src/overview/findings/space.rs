//! Findings about disk space.

use super::{Cause, Severity, Verdict};
use crate::overview::disk::{Disk, Filesystem};
use crate::overview::row::Row;
use crate::overview::words::{percent, size};

const FULL: f64 = 0.9;
/// Of a filesystem. Volumes are meant to be large, but layers and logs seldom are.
const FILLER: f64 = 0.1;

pub fn filler(row: &Row) -> Option<Verdict> {
    let (used, all) = (row.disk?, row.filesystem_size.filter(|&it| it > 0.0)?);
    let share = percent(Some(used / all).filter(|&it| it > FILLER)?);
    let (part, bytes) = match row.logs.unwrap_or(0.0) {
        logs if logs > used / 2.0 => ("log", logs),
        logs => ("writable layer", used - logs),
    };
    let (all, bytes) = (size(all), size(bytes));
    let evidence = format!("takes {share} of a disk of {all}; its {part} has {bytes}");
    Some((Severity::Notice, Cause::FillsDisk, evidence))
}

pub fn full(filesystem: &Filesystem, disk: &Disk) -> Option<Verdict> {
    let share = percent(Some(filesystem.used / filesystem.size).filter(|&it| it > FULL)?);
    let mut evidence = format!("{share} of {} is used", size(filesystem.size));
    if let Some(most) = disk.users.first().filter(|_| filesystem.has_containers) {
        let (who, what, bytes) = (&most.who, &most.what, size(most.bytes));
        evidence += &format!("; of containers, {who} takes most: {what}, {bytes}");
    }
    Some((Severity::Warning, Cause::DiskFull, evidence))
}
