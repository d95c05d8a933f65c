//! Memory use and OOM kills.

use cgstat::{Version, v1, v2};

use super::events::{key, own_share};
use super::unreclaimable;
use crate::cgroups::mounts::Subsystem;
use crate::cgroups::reader::{Reader, Source};
use crate::cgroups::{sources, vouch};
use crate::model::{Count, Field, MemoryStat, Need, Needs, NumaPages, Reading};
use crate::page::page_bytes;

const NUMA_KINDS: [&str; 3] = ["file", "anon", "unevictable"];

/// `is_unlimited` says that the cgroup is known to have no memory limit of its own.
pub fn read(files: &mut Reader<'_>, needs: Needs, is_unlimited: bool, reading: &mut Reading) {
    let Some(version) = files.version(Subsystem::Memory) else {
        return;
    };
    let read_files = |files: &mut Reader<'_>, reading: &mut Reading| match version {
        Version::V1 => read_v1(files, needs, is_unlimited, reading),
        _ => read_v2(files, needs, reading),
    };
    if needs.has(Need::Unreclaimable) {
        files.rereading(unreclaimable::usage_source(version), |files| {
            let before = unreclaimable::usage(files);
            read_files(files, reading);
            let memory = &mut reading.memory;
            memory.unreclaimable = before.and_then(|before| {
                let attempt = unreclaimable::Attempt {
                    before,
                    reclaimable: memory.stat.as_ref().value()?.reclaimable()?,
                    after: memory.usage.value()?,
                };
                Some(attempt.settle(files))
            });
        });
    } else {
        read_files(files, reading);
    }
    if needs.has(Need::Numa) {
        read_numa(files, version, &mut reading.lists.numa);
    }
}

fn read_v2(files: &mut Reader<'_>, needs: Needs, reading: &mut Reading) {
    let memory = &mut reading.memory;
    if needs.has_any(&[Need::MemoryEvents, Need::OomKills]) {
        let (mut counts, mut is_absent) = (Default::default(), false);
        files.unless_vouched_for(vouch::MEMORY_EVENTS, &mut counts, |files, counts| {
            let events = files.read(sources::MEMORY_EVENTS);
            is_absent = matches!(events, Field::Absent);
            *counts = [
                key(&events, |it| it.high()),
                key(&events, |it| it.max()),
                key(&events, |it| it.oom_kill()),
            ];
            counts.iter().all(|count| count.value().is_some())
        });
        let [high, max, kills] = counts;
        (memory.high_events, memory.max_events, memory.limit_hits) = (high, max, max);
        reading.counts[Count::SubtreeOomKills] = kills;
        reading.counts[Count::OomKills] = match kills {
            _ if !needs.has(Need::OomKills) => Field::Absent,
            // The host's root has no such file. Its 0 keeps sums of kills from being empty.
            _ if is_absent && files.is_root() => Field::Present(0),
            _ => {
                let pair = [sources::MEMORY_EVENTS, sources::MEMORY_EVENTS_LOCAL];
                own_share(files, kills, pair, |it| it.oom_kill())
            }
        };
    }
    if needs.has(Need::MemoryPeak) {
        reading.usage.memory_peak = files.read(sources::MEMORY_PEAK);
    }
    // The host's root has no file for its usage or its swap. That shows in the lack of
    // `memory.current`, and the usage is then taken from `memory.stat`.
    let may_be_host = needs.has_any(&[Need::MemoryUsage, Need::Swap]) && files.is_root();
    if needs.has_any(&[Need::MemoryStat, Need::KernelMemory]) || may_be_host {
        memory.stat = files.read(sources::MEMORY_STAT).map(MemoryStat::V2);
    }
    if needs.has(Need::MemoryUsage) || may_be_host {
        memory.usage = files.read(sources::MEMORY_CURRENT);
    }
    if needs.has(Need::Swap) {
        files.unless_vouched_for(vouch::SWAP, &mut memory.swap, |files, swap| {
            *swap = files.read(sources::MEMORY_SWAP_CURRENT);
            *swap == Field::Present(0)
        });
    }
}

fn read_v1(files: &mut Reader<'_>, needs: Needs, is_unlimited: bool, reading: &mut Reading) {
    let memory = &mut reading.memory;
    if needs.has(Need::OomKills) {
        let kills = &mut reading.counts[Count::OomKills];
        files.unless_vouched_for(vouch::V1_KILLS, kills, |files, kills| {
            *kills = key(&files.read(sources::V1_OOM_CONTROL), |it| it.oom_kill());
            kills.value().is_some()
        });
    }
    if needs.has(Need::MemoryPeak) {
        reading.usage.memory_peak = files.read(sources::V1_MEMORY_PEAK);
    }
    let mut has_swap = false;
    if needs.has_any(&[Need::MemoryStat, Need::Swap]) {
        let stat = files.read(sources::V1_MEMORY_STAT);
        has_swap = key(&stat, |it| it.total_swap().or(it.swap()))
            .value()
            .is_some();
        memory.stat = stat.map(MemoryStat::V1);
    }
    // Where `memory.stat` lacks the swap, that is the difference of two usages.
    let lacks_swap = needs.has(Need::Swap) && !has_swap;
    if needs.has(Need::MemoryUsage) || lacks_swap {
        memory.usage = files.read(sources::V1_MEMORY_USAGE);
    }
    if needs.has(Need::KernelMemory) {
        memory.kernel = files.read(sources::V1_MEMORY_KMEM_USAGE);
    }
    if lacks_swap {
        memory.usage_with_swap = files.read(sources::V1_MEMORY_MEMSW_USAGE);
    }
    if needs.has(Need::MemoryEvents) && is_unlimited {
        files.unless_vouched_for(
            vouch::V1_LIMIT_HITS,
            &mut memory.limit_hits,
            |files, hits| {
                *hits = files.read(sources::V1_MEMORY_FAILCNT);
                hits.value().is_some()
            },
        );
    } else if needs.has(Need::MemoryEvents) {
        memory.limit_hits = files.read(sources::V1_MEMORY_FAILCNT);
    }
}

fn read_numa(files: &mut Reader<'_>, version: Version, rows: &mut Vec<NumaPages>) {
    // v2 counts bytes, and always the whole subtree.
    let (file, per_page) = match version {
        Version::V1 => (v1::MEMORY_NUMA_STAT, 1),
        _ => (v2::MEMORY_NUMA_STAT, page_bytes() as u64),
    };
    files.rows(Source::transient(Subsystem::Memory, file), |row| {
        let of_subtree = row.key().strip_prefix("hierarchical_");
        let kind = of_subtree.unwrap_or(row.key());
        if let Some(node) = row.node()
            && let Some(kind) = NUMA_KINDS.into_iter().find(|&known| known == kind)
        {
            rows.push(NumaPages {
                node,
                kind,
                includes_descendants: of_subtree.is_some() || version != Version::V1,
                pages: row.value() / per_page,
            });
        }
    });
}
