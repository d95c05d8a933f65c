//! Spares the reads whose answer an ancestor's file has already given.
//!
//! Some files count the whole subtree and never fall. If a parent's is the same as it was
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

use cgstat::Version;
use nix::sys::utsname::uname;

use super::mounts::Subsystem;
use crate::host::{Host, LocalEvents, Procfs, local_events};
use crate::model::{Field, IoCounter};

type Stamp = NonZeroU64;
/// Major and minor.
type Release = (u32, u32);

/// A file that can be vouched for, and where its value is kept.
pub(super) struct Vouchable<V> {
    pub subsystem: Subsystem,
    /// `None` for both.
    pub version: Option<Version>,
    /// Otherwise it is the cgroup's own, and says nothing of the cgroups below.
    counts_subtree: bool,
    index: usize,
    entry: fn(&mut Memo) -> &mut Entry<V>,
}

/// Declares a `Vouchable` and its entry for each `NAME entry: Value = Subsystem, version, subtree;`.
macro_rules! vouchables {
    ($($(#[$doc:meta])* $name:ident $entry:ident: $value:ty = $subsystem:ident, $version:expr, $subtree:literal;)*) => {
        #[expect(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Index { $($name,)* }

        const FILES: usize = [$(Index::$name,)*].len();

        $($(#[$doc])* pub(super) const $name: Vouchable<$value> = Vouchable {
            subsystem: Subsystem::$subsystem,
            version: $version,
            counts_subtree: $subtree,
            index: Index::$name as usize,
            entry: |memo| &mut memo.$entry,
        };)*

        /// What one cgroup remembers of those files.
        #[derive(Default)]
        pub(super) struct Memo { $($entry: Entry<$value>,)* }

        impl Memo {
            /// Makes every file be read again. Switching a controller off and on resets its
            /// counters, as does a write to some, and nothing above the cgroup shows that.
            pub fn distrust(&mut self) {
                $(self.$entry.stamp_above = None;)*
            }
        }
    };
}

vouchables! {
    /// `high`, `max` and `oom_kill`.
    MEMORY_EVENTS memory_events: [Field<u64>; 3] = Memory, Some(Version::V2), true;
    IO io: Vec<IoCounter> = Io, Some(Version::V2), true;
    REFUSED_FORKS refused_forks: Field<u64> = Pids, Some(Version::V2), true;
    /// These two can fall, so only a 0 may be relied on.
    SWAP swap: Field<u64> = Memory, Some(Version::V2), true;
    THREADS threads: Field<u64> = Pids, None, true;
    /// The host's count of OOM kills vouches for it.
    V1_KILLS v1_kills: Field<u64> = Memory, Some(Version::V1), false;
    /// Only for a cgroup without a memory limit of its own, in which it cannot rise.
    V1_LIMIT_HITS v1_limit_hits: Field<u64> = Memory, Some(Version::V1), false;
}

/// Which of the files behave as they are declared. `None` for a fact that could not be found out.
fn trusted_files(kernel: Option<Release>, local: Option<LocalEvents>) -> [bool; FILES] {
    let is_at_least = |release| kernel.is_some_and(|it| it >= release);
    let mut trusted = [true; FILES];
    trusted[MEMORY_EVENTS.index] = is_at_least((5, 2)) && local.is_some_and(|it| !it.memory);
    // From 6.2 to 6.9, I/O could reach the parent and not the grandparent. Distributions have
    // taken that code into older kernels too.
    trusted[IO.index] = is_at_least((6, 10));
    trusted[REFUSED_FORKS.index] = is_at_least((6, 11)) && local.is_some_and(|it| !it.pids);
    trusted
}

#[derive(Default)]
struct Entry<V> {
    value: V,
    /// New whenever the value is. `None` without a value that can be relied on.
    stamp: Option<Stamp>,
    /// The nearest ancestor's, when the file was last read.
    stamp_above: Option<Stamp>,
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
    /// The host's OOM kills at the last two walks, the older first, and their stamp.
    host_kills: ([Option<u64>; 2], Option<Stamp>),
    stamps_given: u64,
    /// This many were given before `trusted` last changed, and are not passed on again.
    void_stamps: u64,
}

impl Vouchers {
    /// Finds out which files may be vouched for. A remount can change that.
    pub fn review(&mut self) {
        let kernel = uname().ok().and_then(|it| release(it.release().to_str()?));
        // All mounts of v2 share their options, so our own table will do.
        let local = local_events(&own_root()).ok().flatten();
        self.trust(trusted_files(kernel, local));
    }

    fn trust(&mut self, trusted: [bool; FILES]) {
        // While a file did not count its subtree, a child's could rise without its parent's.
        if std::mem::replace(&mut self.trusted, trusted) != trusted {
            self.void_stamps = self.stamps_given;
        }
    }

    /// Takes the host's count of OOM kills, which is needed on v1 alone.
    pub fn start_walk(&mut self, kills: Option<u64>) {
        // The kernel counts a kill for the host a moment before it does so for the cgroup. So the
        // cgroups are read once more in the walk after the one that has seen a rise.
        let ([older, newer], stamp) = self.host_kills;
        let stamp = match kills.is_some() && [older, newer] == [kills; 2] {
            true => stamp,
            false => kills.and_then(|_| self.new_stamp()),
        };
        self.host_kills = ([newer, kills], stamp);
        self.current = Testimony::default();
        self.current.stamps[V1_KILLS.index] = stamp;
        self.current.stamps[V1_LIMIT_HITS.index] = Some(Stamp::MAX);
        self.ancestors.clear();
    }

    fn new_stamp(&mut self) -> Option<Stamp> {
        self.stamps_given += 1;
        Stamp::new(self.stamps_given)
    }

    /// Moves on to the next cgroup of a walk. Until it is read, it passes on what was said above it.
    pub fn enter(&mut self, depth: usize) {
        self.ancestors.push(self.current);
        // The first stands for what is above the root.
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
            // The host has few kills, and each makes every cgroup be read.
            entry if entry.stamp_above != *above && file.index == V1_KILLS.index => {
                Advice::ReadOnce
            }
            entry if entry.stamp_above != *above => Advice::Read,
            entry => {
                value.clone_from(&entry.value);
                if file.counts_subtree {
                    *above = entry.stamp;
                }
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
        let is_void = entry.stamp.is_none_or(|it| it.get() <= self.void_stamps);
        if is_void || entry.value != *value {
            entry.value.clone_from(value);
            entry.stamp = self.new_stamp();
        }
        entry.stamp_above = self.current.stamps[file.index];
        if file.counts_subtree {
            self.current.stamps[file.index] = entry.stamp;
        }
    }

    /// On v1, a cgroup gets a device's rows only together with all its ancestors. So a policy that
    /// lists no device in one cgroup lists none below it.
    pub fn idle_policies(&mut self) -> &mut u8 {
        &mut self.current.idle_policies
    }
}

/// The kernel's own `/proc` shows the same count in every namespace.
pub(super) fn host_kills() -> Option<u64> {
    Procfs::of_host(&own_root()).oom_kills()
}

fn own_root() -> Host {
    Host::new(Some("/".as_ref()))
}

/// Takes `6.12.57+deb12-amd64`.
fn release(text: &str) -> Option<Release> {
    let mut numbers = text.split(|it: char| !it.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

#[cfg(test)]
mod tests;
