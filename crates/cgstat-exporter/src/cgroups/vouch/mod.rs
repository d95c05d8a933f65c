//! Spares the reads whose answer an ancestor's file has already given.
//!
//! Some files of v2 count the whole subtree and never fall. If a parent's is the same as it was
//! before its children were last read, then theirs are the same too. Parents are read first, so each
//! value gets a stamp, and a child notes the stamp that stood above it when it was read:
//!
//! | Scrape | The parent's kills | Its stamp | The child |
//! |---|---|---|---|
//! | 1 | 0 | 7 | is read, and notes 7 |
//! | 2 | 0 | 7 | keeps its value |
//! | 3 | 1 | 9 | is read, and notes 9 |
//!
//! This holds for few files. Unchanged CPU time or memory use says nothing of a cgroup's other
//! figures, and a parent's pressure is no sum of its children's.

use std::num::NonZeroU64;

use nix::sys::utsname::uname;

use super::mounts::Subsystem;
use crate::host::{Host, LocalEvents, local_events};
use crate::model::{Field, IoCounter};

type Stamp = NonZeroU64;
/// Major and minor.
type Release = (u32, u32);

/// A file that an ancestor can vouch for, and where its value is kept.
pub(super) struct Vouchable<V> {
    pub subsystem: Subsystem,
    index: usize,
    entry: fn(&mut Memo) -> &mut Entry<V>,
}

const FILES: usize = 4;

/// `high`, `max` and `oom_kill`.
pub(super) const MEMORY_EVENTS: Vouchable<[Field<u64>; 3]> = Vouchable {
    subsystem: Subsystem::Memory,
    index: 0,
    entry: |memo| &mut memo.memory_events,
};
/// This one can fall, so only a 0 may be relied on.
pub(super) const SWAP: Vouchable<Field<u64>> = Vouchable {
    subsystem: Subsystem::Memory,
    index: 1,
    entry: |memo| &mut memo.swap,
};
pub(super) const IO: Vouchable<Vec<IoCounter>> = Vouchable {
    subsystem: Subsystem::Io,
    index: 2,
    entry: |memo| &mut memo.io,
};
pub(super) const REFUSED_FORKS: Vouchable<Field<u64>> = Vouchable {
    subsystem: Subsystem::Pids,
    index: 3,
    entry: |memo| &mut memo.refused_forks,
};

/// Which of the files count the whole subtree. `None` for a fact that could not be found out.
fn files_that_count_subtrees(kernel: Option<Release>, local: Option<LocalEvents>) -> [bool; FILES] {
    let is_at_least = |release| kernel.is_some_and(|it| it >= release);
    let mut trusted = [false; FILES];
    trusted[MEMORY_EVENTS.index] = is_at_least((5, 2)) && local.is_some_and(|it| !it.memory);
    trusted[SWAP.index] = true;
    // From 6.2 to 6.9, I/O could reach the parent and not the grandparent. Distributions have
    // taken that code into older kernels too.
    trusted[IO.index] = is_at_least((6, 10));
    trusted[REFUSED_FORKS.index] = is_at_least((6, 11)) && local.is_some_and(|it| !it.pids);
    trusted
}

/// What one cgroup remembers of those files.
#[derive(Default)]
pub(super) struct Memo {
    memory_events: Entry<[Field<u64>; 3]>,
    swap: Entry<Field<u64>>,
    io: Entry<Vec<IoCounter>>,
    refused_forks: Entry<Field<u64>>,
}

#[derive(Default)]
struct Entry<V> {
    value: V,
    /// New whenever the value is. `None` without a value that can be relied on.
    stamp: Option<Stamp>,
    /// The nearest ancestor's, when the file was last read.
    stamp_above: Option<Stamp>,
}

impl Memo {
    /// Makes every file be read again. Switching a controller off and on resets its counters, and
    /// the parent's do not show that.
    pub fn distrust(&mut self) {
        self.memory_events.stamp_above = None;
        self.swap.stamp_above = None;
        self.io.stamp_above = None;
        self.refused_forks.stamp_above = None;
    }
}

/// What a cgroup and its ancestors have said in this walk.
#[derive(Clone, Copy, Default)]
struct Testimony {
    stamps: [Option<Stamp>; FILES],
    /// A bit for each of v1's I/O policies that lists no device.
    idle_policies: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Advice {
    /// The value has been filled in, and the file need not be read.
    Known,
    /// The file will probably be vouched for from now on, and so is not worth holding open.
    ReadOnce,
    Read,
}

#[derive(Default)]
pub(super) struct Vouchers {
    trusted: [bool; FILES],
    ancestors: Vec<Testimony>,
    current: Testimony,
    stamps_given: u64,
}

impl Vouchers {
    /// Finds out which files may be vouched for. A remount can change that.
    pub fn review(&mut self) {
        let kernel = uname().ok().and_then(|it| release(it.release().to_str()?));
        // All mounts of v2 share their options, so our own table will do.
        let local = local_events(&Host::new(Some("/".as_ref()))).ok();
        self.trusted = files_that_count_subtrees(kernel, local);
    }

    /// Moves on to the next cgroup of a walk. Until it is read, it passes on what was said above it.
    pub fn enter(&mut self, depth: usize) {
        self.ancestors.push(self.current);
        // The first is left over from the last walk, and stands for what is above the root.
        self.ancestors[0] = Testimony::default();
        self.ancestors.truncate(depth + 1);
        self.current = self.ancestors.last().copied().unwrap_or_default();
    }

    pub fn trusts<V>(&self, file: &Vouchable<V>) -> bool {
        self.trusted[file.index]
    }

    #[inline]
    pub fn advise<V: Clone>(
        &mut self,
        file: &Vouchable<V>,
        memo: &mut Memo,
        value: &mut V,
    ) -> Advice {
        let above = &mut self.current.stamps[file.index];
        match (file.entry)(memo) {
            _ if above.is_none() => Advice::Read,
            entry if entry.stamp.is_none() => Advice::ReadOnce,
            entry if entry.stamp_above != *above => Advice::Read,
            entry => {
                value.clone_from(&entry.value);
                *above = entry.stamp;
                Advice::Known
            }
        }
    }

    /// Takes what a read has given, or `None` if that cannot be relied on.
    pub fn note<V: Clone + PartialEq>(
        &mut self,
        file: &Vouchable<V>,
        memo: &mut Memo,
        value: Option<&V>,
    ) {
        let entry = (file.entry)(memo);
        let Some(value) = value else {
            entry.stamp = None;
            return;
        };
        if entry.stamp.is_none() || entry.value != *value {
            self.stamps_given += 1;
            entry.value.clone_from(value);
            entry.stamp = Stamp::new(self.stamps_given);
        }
        entry.stamp_above = std::mem::replace(&mut self.current.stamps[file.index], entry.stamp);
    }

    /// On v1, a cgroup gets a device's rows only together with all its ancestors. So a policy that
    /// lists no device in one cgroup lists none below it.
    pub fn idle_policies(&mut self) -> &mut u8 {
        &mut self.current.idle_policies
    }
}

/// Takes `6.12.57+deb12-amd64`.
fn release(text: &str) -> Option<Release> {
    let mut numbers = text.split(|it: char| !it.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

#[cfg(test)]
mod tests;
