//! The families that say what a cgroup is, and since when.

use crate::metrics::families::Family;
use crate::metrics::snapshot::Snapshot;
use crate::metrics::subject::Subject;
use crate::model::Times;

pub fn put_identity(out: &mut Snapshot, subject: &Subject, times: Times) {
    let metadata = subject.identity().metadata();
    out.put(Family::CreationTime, times.created);
    out.put(Family::StartTime, times.started);
    out.put(Family::LastSeen, out.taken_at.as_secs());
    out.put(
        Family::ContainerRestarts,
        metadata.and_then(|it| it.restarts),
    );
    put_info(out, Family::CgroupInfo, subject.description());
}

/// Marks the current subject as the head that `head` describes.
pub fn put_workload(out: &mut Snapshot, head: &Subject) {
    put_info(out, Family::WorkloadInfo, head.workload());
}

fn put_info(out: &mut Snapshot, family: Family, labels: &[u8]) {
    if !labels.is_empty() {
        let detail = out.escaped_detail(labels);
        out.put_with(family, detail, 1);
    }
}
