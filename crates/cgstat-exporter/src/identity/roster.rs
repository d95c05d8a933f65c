//! A few bytes for each container in the stores that list stopped ones, and whose turn it is to be
//! checked.

use super::stores::Stores;
use crate::host::{Fault, Fingerprint};
use crate::model::ContainerId;
use crate::runtimes::Store;

/// They take 16 MiB.
pub const MAX_ENTRIES: usize = 1 << 18;
/// How many of those that are not exported are checked on one scrape.
const TURNS: usize = 500;
/// A runtime records an end some time after the cgroup has gone, so one check is not enough.
const CHECKS_AFTER_A_CHANGE: u8 = 4;

/// Orders stopped containers by the Unix time at which they ended.
pub type Rank = (u64, ContainerId);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It has no usable record, or runs in a cgroup that is left out.
    Waiting,
    /// Its cgroup is followed.
    Running,
    /// Its record says that it runs or restarts, but it has no cgroup.
    Unconfined,
    /// Its cgroup would not be exported.
    Filtered,
    /// Its name or its labels leave it out. Unlike its cgroup, its name can change.
    Unselected,
    /// It does not run, and has not since that Unix time.
    Ended(u64),
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub id: ContainerId,
    /// An index into `Stores::known`.
    pub store: u16,
    pub phase: Phase,
    pub fingerprint: Fingerprint,
    /// On how many scrapes it is still to be checked.
    checks: u8,
    /// Set only while the stores are being listed.
    is_listed: bool,
}

impl Entry {
    pub fn rank(&self) -> Option<Rank> {
        match self.phase {
            Phase::Ended(time) => Some((time, self.id)),
            _ => None,
        }
    }

    pub fn is_due(&self) -> bool {
        self.checks > 0
    }

    pub fn count_check(&mut self) {
        self.checks = match self.phase {
            Phase::Waiting => self.checks.saturating_sub(1),
            Phase::Unconfined => 1,
            _ => 0,
        };
    }

    /// Has the record parsed at the next check, even if it has not changed.
    pub fn read_again(&mut self) {
        (self.fingerprint, self.checks) = (Fingerprint::default(), self.checks.max(1));
    }

    pub fn set_running(&mut self) {
        (self.phase, self.fingerprint, self.checks) = (Phase::Running, Fingerprint::default(), 0);
    }
}

#[derive(Default)]
pub struct Roster {
    /// In the order of their IDs, so a directory that is mounted twice counts once.
    pub entries: Vec<Entry>,
    listings: Vec<Listing>,
    /// The position of the next entry to have a turn.
    turn: usize,
    /// As of the last listing.
    upheavals: u64,
}

/// The latest listing of one store.
#[derive(Clone, Copy, Default)]
struct Listing {
    state: Fingerprint,
    /// The containers for which the roster had no room.
    surplus: usize,
    /// Whether it is whole and was made for this scrape, so that what it lacks has gone.
    is_fresh: bool,
}

impl Roster {
    pub fn surplus(&self) -> usize {
        self.listings.iter().map(|listing| listing.surplus).sum()
    }

    pub fn get(&self, id: &ContainerId) -> Option<&Entry> {
        let position = self.entries.binary_search_by_key(id, |entry| entry.id);
        Some(&self.entries[position.ok()?])
    }

    pub fn expect_change(&mut self, id: &ContainerId) {
        if let Ok(position) = self.entries.binary_search_by_key(id, |entry| entry.id) {
            self.entries[position].checks = CHECKS_AFTER_A_CHANGE;
        }
    }

    /// Makes those from `oldest_exported` on due, and the next few of the others.
    pub fn take_turns(&mut self, oldest_exported: Option<Rank>) {
        let count = self.entries.len();
        let mut turns = TURNS;
        for position in (self.turn..count).chain(0..self.turn.min(count)) {
            let entry = &mut self.entries[position];
            let is_exported = oldest_exported.is_some() && entry.rank() >= oldest_exported;
            let may_change = matches!(
                entry.phase,
                Phase::Waiting | Phase::Unselected | Phase::Ended(_)
            );
            let has_turn = !is_exported && may_change && turns > 0;
            if has_turn {
                (turns, self.turn) = (turns - 1, position + 1);
            }
            entry.checks = entry.checks.max((is_exported || has_turn).into());
        }
    }

    /// Lists the stores that have changed, and shows `on_removal` each entry that goes.
    pub fn list(&mut self, stores: &Stores, mut on_removal: impl FnMut(&Entry)) {
        let mut has_listed = self.upheavals != stores.upheavals;
        if has_listed {
            self.upheavals = stores.upheavals;
            self.listings.clear();
            self.entries.iter_mut().for_each(Entry::read_again);
        }
        self.listings.resize(stores.known.len(), Listing::default());
        let known = self.entries.len();
        for (store, index) in stores.known.iter().zip(0..=u16::MAX) {
            if !stores.standings[usize::from(index)].is_active() {
                self.listings[usize::from(index)] = Listing::fresh(Fingerprint::default(), 0);
            } else if store.runtime.lists_stopped() {
                let last = self.listings[usize::from(index)];
                let listing = self.list_if_changed(store, index, known, last.state);
                has_listed |= listing != Ok(None);
                // What it had may be in a store that is the same directory, mounted elsewhere.
                if listing == Err(Fault::Missing) && last.state != Fingerprint::default() {
                    self.listings
                        .iter_mut()
                        .for_each(|it| it.state = Fingerprint::default());
                }
                self.listings[usize::from(index)] = match listing {
                    Ok(Some((state, surplus))) => Listing::fresh(state, surplus),
                    Err(Fault::Missing) => Listing::fresh(Fingerprint::default(), 0),
                    Ok(None) | Err(_) => Listing {
                        is_fresh: false,
                        ..last
                    },
                };
            }
        }
        if !has_listed {
            return;
        }
        if self.entries.len() > known {
            self.entries.sort_by_key(|entry| entry.id);
            self.entries.dedup_by_key(|entry| entry.id);
        }
        self.entries.retain_mut(|entry| {
            let is_listed = std::mem::take(&mut entry.is_listed);
            let stays = is_listed || !self.listings[usize::from(entry.store)].is_fresh;
            if !stays {
                on_removal(entry);
            }
            stays
        });
        self.entries.shrink_to(self.entries.len() * 2);
    }

    /// Appends what is not among the first `known` entries. Gives the state and the surplus.
    fn list_if_changed(
        &mut self,
        store: &Store,
        index: u16,
        known: usize,
        last: Fingerprint,
    ) -> Result<Option<(Fingerprint, usize)>, Fault> {
        let dir = store.open()?;
        let stamp = dir.own_stamp()?;
        if stamp.state == last {
            return Ok(None);
        }
        let (entries, mut surplus) = (&mut self.entries, 0);
        dir.for_each_name(|name| {
            let Some(id) = ContainerId::parse(name) else {
                return;
            };
            match entries[..known].binary_search_by_key(&id, |entry| entry.id) {
                // Of two stores that have it, the one that is listed first keeps it.
                Ok(position) if entries[position].is_listed => {}
                Ok(position) => {
                    (entries[position].is_listed, entries[position].store) = (true, index)
                }
                Err(_) if entries.len() >= MAX_ENTRIES => surplus += 1,
                Err(_) => entries.push(Entry {
                    id,
                    store: index,
                    phase: Phase::Waiting,
                    fingerprint: Fingerprint::default(),
                    checks: CHECKS_AFTER_A_CHANGE,
                    is_listed: true,
                }),
            }
        })?;
        Ok(Some((stamp.proof(), surplus)))
    }
}

impl Listing {
    fn fresh(state: Fingerprint, surplus: usize) -> Self {
        Self {
            state,
            surplus,
            is_fresh: true,
        }
    }
}
