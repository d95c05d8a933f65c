//! Block I/O per device.

use std::collections::HashMap;
use std::time::Duration;

use cgstat::Device;
use cgstat::v1::Operation::{self, Async, Discard, Read, Total, Write};

use crate::metrics::families::Family;
use crate::metrics::family::pack_time;
use crate::metrics::snapshot::{Detail, Snapshot};
use crate::model::{IoCounter, IoFigure};

const OPERATIONS: [Operation; 6] = [Read, Write, Operation::Sync, Async, Discard, Total];

/// For each device met in this scrape, its name alone and with each operation.
pub type DeviceLabels = HashMap<Device, (Detail, [Detail; OPERATIONS.len()])>;

pub fn put(
    out: &mut Snapshot,
    counters: &[IoCounter],
    labels: &mut DeviceLabels,
    mut device_name: impl FnMut(Device) -> String,
) {
    for of_device in counters.chunk_by(|a, b| a.device == b.device) {
        let device = of_device[0].device;
        let (name, by_operation) =
            *(labels.entry(device)).or_insert_with(|| details(out, device, &device_name(device)));
        for counter in of_device {
            if let Some((family, value)) = sample(counter) {
                out.put_with(family, name, value);
            }
            if counter.figure == IoFigure::Bytes
                && let Some(index) = OPERATIONS.iter().position(|&it| it == counter.operation)
            {
                out.put_with(Family::BlkioUsage, by_operation[index], counter.value);
            }
        }
    }
}

fn sample(counter: &IoCounter) -> Option<(Family, u64)> {
    let count = counter.value;
    let nanoseconds = || pack_time(Duration::from_nanos(count));
    let microseconds = || pack_time(Duration::from_micros(count));
    Some(match (counter.figure, counter.operation) {
        (IoFigure::Bytes, Read) => (Family::FsReadBytes, count),
        (IoFigure::Bytes, Write) => (Family::FsWriteBytes, count),
        (IoFigure::Requests, Read) => (Family::FsReads, count),
        (IoFigure::Requests, Write) => (Family::FsWrites, count),
        (IoFigure::Merged, Read) => (Family::FsReadsMerged, count),
        (IoFigure::Merged, Write) => (Family::FsWritesMerged, count),
        (IoFigure::ServiceTime, Read) => (Family::FsReadTime, nanoseconds()),
        (IoFigure::ServiceTime, Write) => (Family::FsWriteTime, nanoseconds()),
        (IoFigure::ServiceTime, Total) => (Family::FsIoTime, nanoseconds()),
        (IoFigure::Queued, Total) => (Family::FsIoCurrent, count),
        (IoFigure::CostUsage, _) => (Family::FsCostUsage, microseconds()),
        (IoFigure::CostWait, _) => (Family::FsCostWait, microseconds()),
        (IoFigure::CostIndebt, _) => (Family::FsCostIndebt, microseconds()),
        (IoFigure::CostIndelay, _) => (Family::FsCostIndelay, microseconds()),
        _ => return None,
    })
}

fn details(out: &mut Snapshot, device: Device, name: &str) -> (Detail, [Detail; OPERATIONS.len()]) {
    let (mut major, mut minor) = (itoa::Buffer::new(), itoa::Buffer::new());
    let name = ("device", name.as_bytes());
    let major = ("major", major.format(device.major()).as_bytes());
    let minor = ("minor", minor.format(device.minor()).as_bytes());
    let with = |operation: Operation| {
        out.detail(&[
            name,
            major,
            minor,
            ("operation", operation.name().as_bytes()),
        ])
    };
    let by_operation = OPERATIONS.map(with);
    (out.detail(&[name]), by_operation)
}
