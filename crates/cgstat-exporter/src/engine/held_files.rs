//! How many files may be held open, given the descriptors that there are now.

use std::time::{Duration, Instant};

use crate::host::descriptor_limit;
use crate::page::page_bytes;

/// What held files may pin by default. None of it shows in the exporter's resident memory.
const DEFAULT_KERNEL_BYTES: usize = 20 << 20;
/// A held file pins one page, and about this much beside it, apart from its cached inode.
const OVERHEAD_BYTES: usize = 512;
/// After a shortage that the limit on open files does not explain, fewer are held for the first of
/// these times. Each one that follows soon after doubles that, up to the second.
const BACKOFF: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(60)];

pub struct HeldFiles {
    /// By the flag or the default.
    wanted: usize,
    /// The descriptors that were spare at the start, and the limit on open files then.
    spare: usize,
    first_limit: usize,
    last_limit: usize,
    shortage: Option<Shortage>,
}

struct Shortage {
    files: usize,
    since: Instant,
    lasts: Duration,
}

impl HeldFiles {
    pub fn new(chosen: Option<usize>, spare: usize) -> Self {
        let limit = descriptor_limit();
        Self {
            wanted: chosen.unwrap_or(DEFAULT_KERNEL_BYTES / (page_bytes() + OVERHEAD_BYTES)),
            spare,
            first_limit: limit,
            last_limit: limit,
            shortage: None,
        }
    }

    /// With nothing in short supply.
    pub fn usual(&self) -> usize {
        self.wanted.min(self.spare)
    }

    /// Rereads the limit on open files. True if it has fallen. That limit is on the descriptors'
    /// numbers, so closing some of them may then free none that can be used.
    pub fn has_limit_fallen(&mut self) -> bool {
        let limit = descriptor_limit();
        limit < std::mem::replace(&mut self.last_limit, limit)
    }

    pub fn allowed(&self, now: Instant) -> usize {
        let lost = self.first_limit.saturating_sub(self.last_limit);
        let shortage = (self.shortage.as_ref()).filter(|it| now < it.since + it.lasts);
        let by_shortage = shortage.map_or(usize::MAX, |shortage| shortage.files);
        (self.wanted.min(by_shortage)).min(self.spare.saturating_sub(lost))
    }

    /// An open has failed for lack of descriptors or memory, while `held` files were held.
    pub fn ran_out(&mut self, held: usize, now: Instant) {
        if self.has_limit_fallen() {
            return;
        }
        let recent = (self.shortage.take()).filter(|it| now < it.since + BACKOFF[1] * 2);
        self.shortage = Some(Shortage {
            files: held / 2,
            since: now,
            lasts: recent.map_or(BACKOFF[0], |it| BACKOFF[1].min(it.lasts * 2)),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortage_halves_the_files_for_longer_each_time_it_recurs() {
        let (mut files, start) = (HeldFiles::new(Some(300), 1000), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        files.ran_out(300, at(0));
        assert_eq!([0, 1].map(|it| files.allowed(at(it))), [150, 300]);
        (1..20).for_each(|second| files.ran_out(300, at(second)));
        assert_eq!([78, 79].map(|it| files.allowed(at(it))), [150, 300]);
        files.ran_out(300, at(1000));
        assert_eq!(files.allowed(at(1001)), 300);
    }
}
