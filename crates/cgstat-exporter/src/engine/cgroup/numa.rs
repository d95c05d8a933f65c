//! Memory per NUMA node.

use cgstat::{Version, v1, v2};

use super::Cgroup;
use crate::cgroups::{Source, Subsystem};
use crate::metrics::Family;
use crate::page::page_bytes;

const KINDS: [&str; 3] = ["file", "anon", "unevictable"];

pub fn collect(
    Cgroup {
        files, out, shared, ..
    }: &mut Cgroup<'_, '_>,
) {
    // v2 counts bytes, and always the whole subtree.
    let (file, plain_scope, per_page) = match files.version(Subsystem::Memory) {
        Some(Version::V1) => (v1::MEMORY_NUMA_STAT, "container", 1),
        _ => (v2::MEMORY_NUMA_STAT, "hierarchy", page_bytes()),
    };
    // A repeated row would repeat its series.
    let seen = &mut shared.numa_rows;
    seen.clear();
    files.rows(Source::transient(Subsystem::Memory, file), |row| {
        let (kind, scope) = row
            .key()
            .strip_prefix("hierarchical_")
            .map_or((row.key(), plain_scope), |kind| (kind, "hierarchy"));
        if let Some(node) = row.node()
            && let Some(kind) = KINDS.into_iter().find(|&known| known == kind)
            && seen.insert((node, scope, kind))
        {
            let mut digits = itoa::Buffer::new();
            let detail = out.detail(&[
                ("node", digits.format(node).as_bytes()),
                ("scope", scope.as_bytes()),
                ("type", kind.as_bytes()),
            ]);
            out.put_with(
                Family::MemoryNumaPages,
                detail,
                row.value() / per_page as u64,
            );
        }
    });
}
