//! The families that say what a cgroup is, and since when.

use crate::metrics::families::Family;
use crate::metrics::snapshot::Snapshot;
use crate::metrics::subject::Subject;
use crate::model::Identity;

/// `cgroup_created` stands in for the times that no runtime recorded.
pub fn put_identity(out: &mut Snapshot, subject: &Subject, cgroup_created: Option<u64>) {
    let metadata = subject.identity().metadata();
    out.put(
        Family::CreationTime,
        metadata.and_then(|it| it.created).or(cgroup_created),
    );
    out.put(
        Family::StartTime,
        start_time(subject.identity(), cgroup_created),
    );
    out.put(Family::LastSeen, out.taken_at.as_secs());
    out.put(
        Family::ContainerRestarts,
        metadata.and_then(|it| it.restarts),
    );
    put_info(out, Family::CgroupInfo, subject.description());
}

pub fn start_time(identity: &Identity, cgroup_created: Option<u64>) -> Option<u64> {
    let recorded = identity.metadata().and_then(|it| it.started.or(it.created));
    recorded.or(cgroup_created)
}

/// Marks the current subject as the head that `head` describes.
pub fn put_workload(out: &mut Snapshot, head: &Subject) {
    put_info(out, Family::WorkloadInfo, head.workload());
}

pub fn put_stopped(out: &mut Snapshot, container: &Subject, exit_code: i64) {
    out.begin(container);
    out.put(Family::ContainerExitCode, exit_code.cast_unsigned());
    let restarts = container.identity().metadata().and_then(|it| it.restarts);
    out.put(Family::ContainerRestarts, restarts);
}

fn put_info(out: &mut Snapshot, family: Family, labels: &[u8]) {
    if !labels.is_empty() {
        let detail = out.escaped_detail(labels);
        out.put_with(family, detail, 1);
    }
}
