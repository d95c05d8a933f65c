//! The memory that reclaim cannot free, short of swapping it out.
//!
//! It is the difference of two files, which cannot be read at one moment. Page cache that comes or
//! goes in between would pass for a spike, so the usage is read on both sides of `memory.stat`.

use cgstat::Version;

use crate::cgroups::mounts::Subsystem;
use crate::cgroups::reader::{Reader, Source};
use crate::cgroups::sources;
use crate::model::MemoryStat;

/// If the usage moves by more than this during a read, the reader was probably kept waiting.
const STEADY_BYTES: u64 = 1 << 20;
const MAX_REREADS: usize = 2;

/// One read of `memory.stat`, and the usage just before and after it.
#[derive(Clone, Copy)]
pub struct Attempt {
    pub before: u64,
    pub reclaimable: u64,
    pub after: u64,
}

impl Attempt {
    fn read(files: &mut Reader<'_>, before: u64) -> Option<Self> {
        let stat = match files.version(Subsystem::Memory)? {
            Version::V1 => files.read(sources::V1_MEMORY_STAT).map(MemoryStat::V1),
            _ => files.read(sources::MEMORY_STAT).map(MemoryStat::V2),
        };
        Some(Self {
            before,
            reclaimable: stat.as_ref().value()?.reclaimable()?,
            after: usage(files)?,
        })
    }

    /// The unreclaimable bytes, by this attempt or a steadier one.
    pub fn settle(self, files: &mut Reader<'_>) -> u64 {
        self.settle_with(|| usage(files).and_then(|before| Self::read(files, before)))
    }

    fn settle_with(mut self, reread: impl FnMut() -> Option<Self>) -> u64 {
        let movement = |it: Self| it.before.abs_diff(it.after);
        let mut others = std::iter::from_fn(reread).take(MAX_REREADS);
        while movement(self) > STEADY_BYTES
            && let Some(other) = others.next()
        {
            self = std::cmp::min_by_key(self, other, |&it| movement(it));
        }
        // The kernel updates `memory.stat` lazily, so the part can exceed the whole.
        self.before.min(self.after).saturating_sub(self.reclaimable)
    }
}

pub fn usage(files: &mut Reader<'_>) -> Option<u64> {
    let source = usage_source(files.version(Subsystem::Memory)?);
    files.read(source).value()
}

pub fn usage_source(version: Version) -> Source<u64> {
    match version {
        Version::V1 => sources::V1_MEMORY_USAGE,
        _ => sources::MEMORY_CURRENT,
    }
}

/// For a cgroup whose `usage` has just been read.
pub fn read(files: &mut Reader<'_>, usage: u64) -> Option<u64> {
    Some(Attempt::read(files, usage)?.settle(files))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes attempts in MiB. Gives the result in MiB, and how many attempts it took.
    fn settle(attempts: &[[u64; 3]]) -> (u64, usize) {
        let mut left = attempts.iter().map(|it| Attempt {
            before: it[0] << 20,
            reclaimable: it[1] << 20,
            after: it[2] << 20,
        });
        let bytes = left.next().unwrap().settle_with(|| left.next());
        (bytes >> 20, attempts.len() - left.len())
    }

    #[test]
    fn page_cache_that_moves_during_a_read_is_not_taken_for_heap() {
        let steady = [55, 50, 55];
        assert_eq!(settle(&[steady, steady]), (5, 1));
        // The cache was dropped before `memory.stat` was read, and grew again afterwards.
        let dip = [300, 0, 40];
        assert_eq!(settle(&[dip, steady, steady]), (5, 2));
        assert_eq!(settle(&[dip, [55, 50, 58], dip, steady]), (5, 3));
        // It only grew, or only shrank, and the cgroup is gone by the next read.
        assert_eq!(settle(&[[55, 50, 90]]), (5, 1));
        assert_eq!(settle(&[[90, 50, 55]]), (5, 1));
        assert_eq!(settle(&[[55, 80, 90]]), (0, 1));
    }
}
