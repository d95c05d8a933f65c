//! Adds up what the cgroups of one workload count, so that nothing is lost when one is removed.
//!
//! The tally remembers each cgroup's last counters, and adds only what they have risen by. So it
//! does no harm that both a scrape and the exit watcher report a cgroup, in either order.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, Instant};

use crate::model::{Count, Counts, Field, Inode};

const COUNTERS: usize = Count::ALL.len();
/// The watcher may report a cgroup after it has gone, but not this much later.
pub const MAX_DELAY: Duration = Duration::from_secs(60);
/// The counters that the head's own file may cover the whole subtree for.
const WITH_SUBTREE: [(Count, Count); 2] = [
    (Count::OomKills, Count::SubtreeOomKills),
    (Count::RefusedForks, Count::SubtreeRefusedForks),
];
const THROTTLING: [Count; 3] = [
    Count::Periods,
    Count::ThrottledPeriods,
    Count::ThrottledNanoseconds,
];

/// One reading of one cgroup of a workload.
#[derive(Clone, Copy)]
pub struct Member {
    /// Tells inner cgroups apart, and from their successors. `None` for the head.
    key: Option<u64>,
    pub counts: Counts,
}

impl Member {
    pub fn head(counts: Counts) -> Self {
        Self { key: None, counts }
    }

    pub fn inner(path: &[u8], inode: Inode, mut counts: Counts) -> Self {
        for (_, subtree) in WITH_SUBTREE {
            counts[subtree] = Field::Absent;
        }
        let of_path = || BuildHasherDefault::<DefaultHasher>::default().hash_one(path);
        let key = Some(if inode.is_known() { inode.0 } else { of_path() });
        Self { key, counts }
    }

    pub fn is_head(&self) -> bool {
        self.key.is_none()
    }
}

#[derive(Default)]
pub struct Tally {
    totals: [u64; COUNTERS],
    /// Whether any cgroup has ever given each counter.
    is_known: [bool; COUNTERS],
    /// The head then keeps its throttling, even when no cgroup with a quota is left.
    had_inner_quota: bool,
    head: Last,
    /// Only those that have counted anything.
    inner: HashMap<u64, Last>,
}

#[derive(Default)]
struct Last {
    values: [u64; COUNTERS],
    added_at: Option<Instant>,
    scrapes_since: u8,
}

impl Tally {
    /// Takes cgroups that were read together, at `read_at` or later.
    pub fn add(&mut self, members: &[Member], read_at: Instant, now: Instant) {
        let mut rises = [0_u64; COUNTERS];
        for Member { key, counts } in members {
            let has_counted = || Count::ALL.into_iter().any(|it| counts.has_any(it));
            let mut unkept = Last::default();
            let last = match *key {
                None => &mut self.head,
                Some(key) if has_counted() => self.inner.entry(key).or_default(),
                Some(key) => self.inner.get_mut(&key).unwrap_or(&mut unkept),
            };
            last.scrapes_since = 0;
            self.had_inner_quota |=
                key.is_some() && THROTTLING.into_iter().any(|it| counts.has_any(it));
            // A lower value is a counter that was reset, unless the reading is merely an older one.
            let is_newer = last.added_at.replace(now) < Some(read_at);
            for (index, count) in Count::ALL.into_iter().enumerate() {
                let Field::Present(value) = counts[count] else {
                    continue;
                };
                self.is_known[index] = true;
                let Some(rise) = value
                    .checked_sub(last.values[index])
                    .or(is_newer.then_some(value))
                else {
                    continue;
                };
                last.values[index] = value;
                rises[index] = match count {
                    // crun sets one quota on two cgroups, and both count the same periods.
                    Count::Periods | Count::ThrottledPeriods => rises[index].max(rise),
                    _ => rises[index].saturating_add(rise),
                };
            }
        }
        for (total, rise) in self.totals.iter_mut().zip(rises) {
            *total = total.saturating_add(rise);
        }
    }

    /// Forgets the inner cgroups that can no longer be reported. Their counts stay in the totals.
    /// One scrape can miss a cgroup that lives on, if one of its v1 directories is removed just then.
    pub fn start_scrape(&mut self, now: Instant) {
        self.inner.retain(|_, last| {
            last.scrapes_since = last.scrapes_since.saturating_add(1);
            last.scrapes_since <= 2 || last.added_at.is_some_and(|at| at + MAX_DELAY > now)
        });
        self.inner.shrink_to(self.inner.len() * 2);
    }

    pub fn inner_count(&self) -> usize {
        self.inner.len()
    }

    /// What was added up. A head also answers for whatever its own file has of its subtree: on v2
    /// that covers inner cgroups that nobody saw, but on v1, before Linux 5.2 and under
    /// `memory_localevents` it covers nothing. The larger number is right in each case.
    pub fn total(&self, count: Count, with_subtree: bool) -> Option<u64> {
        let get = |count| self.is_known[count as usize].then(|| self.totals[count as usize]);
        let of_subtree = subtree_count(count).filter(|_| with_subtree).and_then(get);
        get(count).max(of_subtree)
    }

    /// What the head shows, given all its cgroups as a scrape has just added them, the head first.
    /// A count is absent if none of them has it, and faulty if that of any of them is.
    pub fn counts_of_head(&self, members: &[Member], with_subtree: bool) -> Counts {
        let mut shown = Counts::default();
        for count in Count::ALL {
            let fields = || members.iter().map(|member| member.counts[count]);
            let is_present = |field: Field<u64>| field.value().is_some();
            let of_subtree = subtree_count(count)
                .zip(members.first())
                .filter(|_| with_subtree);
            let is_covered = of_subtree.is_some_and(|(it, head)| is_present(head.counts[it]));
            let stays = self.had_inner_quota && THROTTLING.contains(&count);
            if !is_covered && fields().any(|field| field == Field::Faulty) {
                shown[count] = Field::Faulty;
            } else if is_covered || stays || fields().any(is_present) {
                shown[count] = self.total(count, with_subtree).into();
            }
        }
        shown
    }
}

fn subtree_count(count: Count) -> Option<Count> {
    WITH_SUBTREE
        .into_iter()
        .find(|&(own, _)| own == count)
        .map(|(_, subtree)| subtree)
}
