//! Block I/O per device.

use std::collections::{HashMap, HashSet};

use cgstat::v1::BlkioStat;
use cgstat::v1::Operation::{self, Read, Total, Write};
use cgstat::{Device, Version};

use crate::cgroups::mounts::Subsystem;
use crate::cgroups::reader::{Reader, Source};
use crate::cgroups::sources::*;
use crate::cgroups::vouch;
use crate::model::{Field, IoCounter, IoFigure, Need, Needs};

/// Each figure's file under v1's policies: BFQ, CFQ, and the throttler with and without descendants.
const V1_FILES: [(IoFigure, Need, &[Source<BlkioStat>]); 5] = [
    (
        IoFigure::Requests,
        Need::IoRequests,
        &[
            BFQ_REQUESTS,
            CFQ_REQUESTS,
            THROTTLE_REQUESTS,
            THROTTLE_LOCAL_REQUESTS,
        ],
    ),
    (
        IoFigure::Bytes,
        Need::IoBytes,
        &[BFQ_BYTES, CFQ_BYTES, THROTTLE_BYTES, THROTTLE_LOCAL_BYTES],
    ),
    (IoFigure::Merged, Need::IoMerged, &[BFQ_MERGED, CFQ_MERGED]),
    (IoFigure::ServiceTime, Need::IoTime, &[BFQ_TIME, CFQ_TIME]),
    (IoFigure::Queued, Need::IoQueue, &[BFQ_QUEUED, CFQ_QUEUED]),
];
const THROTTLER: usize = 2;
/// Those of eight devices. A cgroup with more is read on every scrape, to keep its memo small.
const KEPT_COUNTERS: usize = 32;
/// Room that [`SeenRows`] keeps in any case.
const KEPT_ROWS: usize = 2048;

/// The rows met so far for one figure. It is reused, so that a scrape does not allocate.
#[derive(Default)]
pub struct SeenRows {
    /// A repeated row would repeat its series.
    rows: HashSet<(Device, Operation)>,
    /// The policy that each device was first found under.
    policies: HashMap<Device, usize>,
}

impl SeenRows {
    /// Clearing a set costs as much as it has room for, so the root's many devices must not leave
    /// that room to every other cgroup.
    fn clear(&mut self) {
        let room = KEPT_ROWS.max(self.rows.len());
        self.rows.clear();
        self.rows.shrink_to(room);
        self.policies.clear();
        self.policies.shrink_to(room);
    }
}

pub fn read(
    files: &mut Reader<'_>,
    needs: Needs,
    counters: &mut Vec<IoCounter>,
    seen: &mut SeenRows,
) {
    match files.version(Subsystem::Io) {
        Some(Version::V1) => read_v1(files, needs, counters, seen),
        _ => files.unless_vouched_for(vouch::IO, counters, |files, counters| {
            let outcome = read_v2(files, counters, seen);
            // The cost model's figures move without any I/O, and some only in the cgroup itself.
            let is_sum = |it: &IoCounter| matches!(it.figure, IoFigure::Bytes | IoFigure::Requests);
            outcome == Field::Present(())
                && counters.len() <= KEPT_COUNTERS
                && counters.iter().all(is_sum)
        }),
    }
}

fn read_v2(
    files: &mut Reader<'_>,
    counters: &mut Vec<IoCounter>,
    seen: &mut SeenRows,
) -> Field<()> {
    seen.clear();
    files.rows(IO_STAT, |row| {
        let device = row.device();
        if !seen.rows.insert((device, Total)) {
            return;
        }
        for (figure, operation, value) in [
            (IoFigure::Bytes, Read, row.rbytes()),
            (IoFigure::Bytes, Write, row.wbytes()),
            (IoFigure::Requests, Read, row.rios()),
            (IoFigure::Requests, Write, row.wios()),
            (IoFigure::CostUsage, Total, row.cost_usage()),
            (IoFigure::CostWait, Total, row.cost_wait()),
            (IoFigure::CostIndebt, Total, row.cost_indebt()),
            (IoFigure::CostIndelay, Total, row.cost_indelay()),
        ] {
            counters.extend(value.map(|value| IoCounter {
                device,
                figure,
                operation,
                value,
            }));
        }
    })
}

/// Every policy that is active on a device counts the same I/O, and each device has a scheduler of
/// its own. So each figure of each device comes from the first policy that has it.
fn read_v1(
    files: &mut Reader<'_>,
    needs: Needs,
    counters: &mut Vec<IoCounter>,
    seen: &mut SeenRows,
) {
    // A policy that lists no device in one file lists none in the others, which are then not read.
    let mut idle = files.idle_policies().map_or(0, |idle| *idle);
    for (figure, need, sources) in V1_FILES {
        if !needs.has(need) {
            continue;
        }
        seen.clear();
        for (policy, &source) in sources.iter().enumerate() {
            let mut outcome = Field::Present(());
            if idle & 1 << policy == 0 {
                let mut has_rows = false;
                outcome = files.rows(source, |row| {
                    let (device, value) = (row.device(), row.value());
                    has_rows = true;
                    if let Some(operation) = row.operation()
                        && *seen.policies.entry(device).or_insert(policy) == policy
                        && seen.rows.insert((device, operation))
                    {
                        counters.push(IoCounter {
                            device,
                            figure,
                            operation,
                            value,
                        });
                    }
                });
                let is_idle =
                    figure == IoFigure::Requests && outcome == Field::Present(()) && !has_rows;
                idle |= u8::from(is_idle) << policy;
            }
            // Nothing stands in for a faulty file, and the throttler's first file has every device
            // that its second does.
            if outcome == Field::Faulty || policy == THROTTLER && outcome != Field::Absent {
                break;
            }
        }
    }
    if let Some(for_descendants) = files.idle_policies() {
        *for_descendants = idle;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_room_for_one_cgroups_many_devices_is_given_back() {
        let mut seen = SeenRows::default();
        for count in [20_000, 1] {
            let rows = (0..count).map(|minor| (Device::new(8, minor), Total));
            seen.rows.extend(rows);
            seen.clear();
        }
        assert!(seen.rows.capacity() < 2 * KEPT_ROWS);
    }
}
