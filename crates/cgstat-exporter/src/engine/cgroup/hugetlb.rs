//! Huge pages, at each size that the cgroup has files for.

use cgstat::{File, PageSize, Version, v1, v2};

use super::Cgroup;
use crate::cgroups::{Reader, Source, Subsystem};
use crate::metrics::Family;

type FileOfSize = fn(PageSize) -> File<u64>;

pub fn collect(Cgroup { files, out, .. }: &mut Cgroup<'_, '_>) {
    let sizes = files.with_dir(Subsystem::Hugetlb, |dir| dir.page_sizes());
    for size in sizes.into_iter().flatten() {
        let detail = out.formatted_detail("pagesize", format_args!("{size}"));
        let (usage, peak, failures) = if files.version(Subsystem::Hugetlb) == Some(Version::V1) {
            (
                read(
                    files,
                    size,
                    [v1::hugetlb_rsvd_usage_in_bytes, v1::hugetlb_usage_in_bytes],
                ),
                read(
                    files,
                    size,
                    [
                        v1::hugetlb_rsvd_max_usage_in_bytes,
                        v1::hugetlb_max_usage_in_bytes,
                    ],
                ),
                read(files, size, [v1::hugetlb_rsvd_failcnt, v1::hugetlb_failcnt]),
            )
        } else {
            let events = files.read(Source::transient(
                Subsystem::Hugetlb,
                v2::hugetlb_events(size),
            ));
            (
                read(files, size, [v2::hugetlb_rsvd_current, v2::hugetlb_current]),
                None,
                events.and_then(|events| events.max()),
            )
        };
        out.put_with(Family::HugetlbUsage, detail, usage);
        out.put_with(Family::HugetlbPeak, detail, peak);
        out.put_with(Family::HugetlbFailcnt, detail, failures);
    }
}

/// As in cAdvisor, reservations are preferred where the kernel tracks them.
fn read(
    files: &mut Reader<'_>,
    size: PageSize,
    reserved_then_used: [FileOfSize; 2],
) -> Option<u64> {
    let [reserved, used] =
        reserved_then_used.map(|file| Source::transient(Subsystem::Hugetlb, file(size)));
    files.read_or(reserved, |files| files.read(used))
}
