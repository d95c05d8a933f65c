//! Block I/O per device.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use cgstat::v1::{BlkioStat, Operation};
use cgstat::{Device, Version};

use super::{Cgroup, sources};
use crate::cgroups::{Source, Subsystem};
use crate::engine::system::System;
use crate::metrics::{Detail, Snapshot};
use crate::metrics::{Family, Scale, pack_time};

use Operation::{Read, Total, Write};

const OPERATIONS: [Operation; 6] = [
    Read,
    Write,
    Operation::Sync,
    Operation::Async,
    Operation::Discard,
    Total,
];

/// The labels of each device met in this scrape.
#[derive(Default)]
pub struct Devices {
    labels: HashMap<Device, DeviceLabels>,
    /// The rows met in the current file. A repeated one would repeat its series.
    rows: HashSet<(Device, Operation)>,
}

#[derive(Clone, Copy)]
struct DeviceLabels {
    name: Detail,
    by_operation: [Detail; OPERATIONS.len()],
}

impl Devices {
    pub fn clear(&mut self) {
        self.labels.clear();
    }

    fn labels(&mut self, device: Device, system: &mut System, out: &mut Snapshot) -> DeviceLabels {
        *self.labels.entry(device).or_insert_with(|| {
            let name = system.device_name(device);
            let name = ("device", name.as_bytes());
            let (mut major, mut minor) = (itoa::Buffer::new(), itoa::Buffer::new());
            let major = ("major", major.format(device.major()).as_bytes());
            let minor = ("minor", minor.format(device.minor()).as_bytes());
            DeviceLabels {
                name: out.detail(&[name]),
                by_operation: OPERATIONS.map(|operation| {
                    out.detail(&[
                        name,
                        major,
                        minor,
                        ("operation", operation.name().as_bytes()),
                    ])
                }),
            }
        })
    }
}

impl DeviceLabels {
    fn put_bytes(&self, out: &mut Snapshot, operation: Operation, bytes: Option<u64>) {
        if let Some(index) = OPERATIONS.iter().position(|&known| known == operation) {
            out.put_with(Family::BlkioUsage, self.by_operation[index], bytes);
        }
        match operation {
            Read => out.put_with(Family::FsReadBytes, self.name, bytes),
            Write => out.put_with(Family::FsWriteBytes, self.name, bytes),
            _ => {}
        }
    }
}

pub fn collect(cgroup: &mut Cgroup<'_, '_>) {
    match cgroup.files.version(Subsystem::Io) {
        Some(Version::V1) => collect_v1(cgroup),
        _ => collect_v2(cgroup),
    }
}

fn collect_v2(
    Cgroup {
        files,
        out,
        system,
        shared,
        ..
    }: &mut Cgroup<'_, '_>,
) {
    let time = |microseconds: Option<u64>| microseconds.map(Duration::from_micros).map(pack_time);
    shared.devices.rows.clear();
    files.rows(sources::IO_STAT, |row| {
        if !shared.devices.rows.insert((row.device(), Total)) {
            return;
        }
        let labels = shared.devices.labels(row.device(), system, out);
        labels.put_bytes(out, Read, row.rbytes());
        labels.put_bytes(out, Write, row.wbytes());
        for (family, value) in [
            (Family::FsReads, row.rios()),
            (Family::FsWrites, row.wios()),
            (Family::FsCostUsage, time(row.cost_usage())),
            (Family::FsCostWait, time(row.cost_wait())),
            (Family::FsCostIndebt, time(row.cost_indebt())),
            (Family::FsCostIndelay, time(row.cost_indelay())),
        ] {
            out.put_with(family, labels.name, value);
        }
    });
}

/// The files of one v1 policy. Each policy counts the same I/O, so only one is ever used.
struct Policy {
    requests: Source<BlkioStat>,
    bytes: Source<BlkioStat>,
    /// Merged requests, service time and queue length.
    scheduler: Option<[Source<BlkioStat>; 3]>,
}

const BFQ: Policy = Policy {
    requests: sources::BFQ_REQUESTS,
    bytes: sources::BFQ_BYTES,
    scheduler: Some([sources::BFQ_MERGED, sources::BFQ_TIME, sources::BFQ_QUEUED]),
};
const CFQ: Policy = Policy {
    requests: sources::CFQ_REQUESTS,
    bytes: sources::CFQ_BYTES,
    scheduler: Some([sources::CFQ_MERGED, sources::CFQ_TIME, sources::CFQ_QUEUED]),
};
const THROTTLE: Policy = Policy {
    requests: sources::THROTTLE_REQUESTS,
    bytes: sources::THROTTLE_BYTES,
    scheduler: None,
};
const THROTTLE_LOCAL: Policy = Policy {
    requests: sources::THROTTLE_LOCAL_REQUESTS,
    bytes: sources::THROTTLE_LOCAL_BYTES,
    scheduler: None,
};

fn collect_v1(cgroup: &mut Cgroup<'_, '_>) {
    for policy in [&BFQ, &CFQ] {
        if collect_policy(cgroup, policy).is_some_and(|rows| rows > 0) {
            return;
        }
    }
    // The recursive file lists every device that the local one does.
    if collect_policy(cgroup, &THROTTLE).is_none() {
        collect_policy(cgroup, &THROTTLE_LOCAL);
    }
}

/// Returns how many rows of requests there were, or `None` if the kernel lacks the policy.
fn collect_policy(cgroup: &mut Cgroup<'_, '_>, policy: &Policy) -> Option<usize> {
    let rows = put_rows(
        cgroup,
        policy.requests,
        &[(Read, Family::FsReads), (Write, Family::FsWrites)],
    )?;
    if rows == 0 {
        return Some(0);
    }
    for_each_row(cgroup, policy.bytes, |out, labels, operation, bytes| {
        labels.put_bytes(out, operation, Some(bytes))
    });
    if let Some([merged, time, queued]) = policy.scheduler {
        put_rows(
            cgroup,
            merged,
            &[
                (Read, Family::FsReadsMerged),
                (Write, Family::FsWritesMerged),
            ],
        );
        put_rows(
            cgroup,
            time,
            &[
                (Read, Family::FsReadTime),
                (Write, Family::FsWriteTime),
                (Total, Family::FsIoTime),
            ],
        );
        put_rows(cgroup, queued, &[(Total, Family::FsIoCurrent)]);
    }
    Some(rows)
}

fn put_rows(
    cgroup: &mut Cgroup<'_, '_>,
    source: Source<BlkioStat>,
    families: &[(Operation, Family)],
) -> Option<usize> {
    for_each_row(cgroup, source, |out, labels, operation, value| {
        for &(_, family) in families.iter().filter(|&&(wanted, _)| wanted == operation) {
            let is_time = family.definition().scale == Scale::Seconds;
            out.put_with(
                family,
                labels.name,
                if is_time {
                    pack_time(Duration::from_nanos(value))
                } else {
                    value
                },
            );
        }
    })
}

fn for_each_row(
    Cgroup {
        files,
        out,
        system,
        shared,
        ..
    }: &mut Cgroup<'_, '_>,
    source: Source<BlkioStat>,
    mut each: impl FnMut(&mut Snapshot, DeviceLabels, Operation, u64),
) -> Option<usize> {
    shared.devices.rows.clear();
    let exists = files.rows(source, |row| {
        if let Some(operation) = row.operation()
            && shared.devices.rows.insert((row.device(), operation))
        {
            let labels = shared.devices.labels(row.device(), system, out);
            each(out, labels, operation, row.value());
        }
    });
    let rows = shared.devices.rows.len();
    (exists || rows > 0).then_some(rows)
}
