//! Huge pages, at each size that the cgroup has files for.

use cgstat::{File, Version, v1, v2};

use super::events::key;
use crate::cgroups::mounts::Subsystem;
use crate::cgroups::reader::{Reader, Source};
use crate::model::{Field, HugePages, Need, Needs};

pub fn read(files: &mut Reader<'_>, needs: Needs, sizes: &mut Vec<HugePages>) {
    let found = files.with_dir(Subsystem::Hugetlb, |dir| dir.page_sizes());
    for size in found.value().into_iter().flatten() {
        let [mut usage, mut peak, mut failures] = [Field::Absent; 3];
        if files.version(Subsystem::Hugetlb) == Some(Version::V1) {
            if needs.has(Need::HugetlbUsage) {
                let reserved = v1::hugetlb_rsvd_usage_in_bytes(size);
                usage = either(files, reserved, v1::hugetlb_usage_in_bytes(size));
            }
            if needs.has(Need::HugetlbPeak) {
                let reserved = v1::hugetlb_rsvd_max_usage_in_bytes(size);
                peak = either(files, reserved, v1::hugetlb_max_usage_in_bytes(size));
            }
            if needs.has(Need::HugetlbFailures) {
                let reserved = v1::hugetlb_rsvd_failcnt(size);
                failures = either(files, reserved, v1::hugetlb_failcnt(size));
            }
        } else {
            if needs.has(Need::HugetlbFailures) {
                let events = Source::transient(Subsystem::Hugetlb, v2::hugetlb_events(size));
                failures = key(&files.read(events), |it| it.max());
            }
            if needs.has(Need::HugetlbUsage) {
                let reserved = v2::hugetlb_rsvd_current(size);
                usage = either(files, reserved, v2::hugetlb_current(size));
            }
        }
        sizes.push(HugePages {
            size,
            usage,
            peak,
            failures,
        });
    }
}

/// As in cAdvisor, reservations are preferred where the kernel tracks them.
fn either(files: &mut Reader<'_>, reserved: File<u64>, used: File<u64>) -> Field<u64> {
    let mut read = |file| files.read(Source::transient(Subsystem::Hugetlb, file));
    read(reserved).or_if_absent(|| read(used))
}
