//! Finds the OOM kills that the kernel counted below a cgroup, and that no series below it has.
//!
//! A cgroup can be removed before the watcher reads it, but on v2 its kills stay in its parents'
//! totals. Rises are compared, not totals, since the series of what has ended are soon dropped.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use super::MAX_COUNTS;
use super::steps::Steps;
use crate::metrics::{Family, Rise, Snapshot, Standing};
use crate::model::paths_down_to;

/// A parent and its child are read at different moments, so one kill can reach them in different
/// collections. A difference can be made up until a collection that is this much later has ended.
const SETTLING_TIME: Duration = Duration::from_secs(5);

/// What one collection added to a cgroup's own kills, or to those of its subtree.
pub struct Added {
    pub family: Family,
    pub subject: u32,
    pub by: u64,
    pub is_dated: bool,
}

#[derive(Default)]
pub struct Unattributed {
    parents: HashMap<Box<[u8]>, Parent>,
}

struct Parent {
    kills: Steps,
    /// By how much its total has run ahead of the series below it, or behind them, and since when.
    lead: i128,
    since: Instant,
}

impl Unattributed {
    /// `last` is the collection before this one, if that was recent.
    pub fn note(&mut self, out: &Snapshot, added: &[Added], last: Option<Instant>, now: Instant) {
        if let Some(last) = last.filter(|_| !added.is_empty()) {
            for (path, lead) in leads(out, added) {
                if self.parents.len() < MAX_COUNTS || self.parents.contains_key(path) {
                    let parent = self.parents.entry(path.into());
                    (parent.or_insert_with(|| Parent::new(now))).add(lead, last, now);
                }
            }
        }
        self.pass_on(out, now);
        self.parents.retain(|_, parent| {
            if now - parent.since >= SETTLING_TIME {
                parent.lead = 0;
            }
            parent.kills.forget_old(now);
            parent.lead != 0 || !parent.kills.is_empty()
        });
    }

    /// Hands the kills of each parent that has gone to the nearest one above it.
    fn pass_on(&mut self, out: &Snapshot, now: Instant) {
        let with_kills = self.parents.values().filter(|it| !it.kills.is_empty());
        if with_kills.count() == self.recent(out, now).count() {
            return;
        }
        let there: HashSet<_> = with_total(out).map(|(_, path)| path).collect();
        let gone: Vec<_> = (self.parents)
            .extract_if(|path, it| !it.kills.is_empty() && !there.contains(&**path))
            .collect();
        for (path, parent) in gone {
            if let Some(heir) = paths_down_to(&path).filter(|it| there.contains(it)).last() {
                let heir = self.parents.entry(heir.into());
                (heir.or_insert_with(|| Parent::new(now)).kills).merge(parent.kills);
            }
        }
    }

    pub fn recent(&self, out: &Snapshot, now: Instant) -> impl Iterator<Item = Rise> {
        // Nearly always there are no parents, and then a scrape does not go through the totals.
        let totals = (!self.parents.is_empty()).then(|| with_total(out));
        (totals.into_iter().flatten()).filter_map(move |(subject, path)| {
            (self.parents.get(path)?.kills).recent(Family::OomSubtree, subject, now)
        })
    }
}

impl Parent {
    fn new(now: Instant) -> Self {
        Self {
            kills: Steps::default(),
            lead: 0,
            since: now,
        }
    }

    fn add(&mut self, lead: i128, last: Instant, now: Instant) {
        let change = (self.lead + lead).max(0) - self.lead.max(0);
        let kills = u64::try_from(change.unsigned_abs()).unwrap_or(u64::MAX);
        match change > 0 {
            true => self.kills.add(kills, Some(last), now),
            false => self.kills.retract(kills),
        }
        (self.lead, self.since) = (self.lead + lead, now);
    }
}

/// The subject, path and total of each cgroup outside workloads. A workload's own total is of no
/// use here: it starts again at a restart, and its kills do not.
fn totals(out: &Snapshot) -> impl Iterator<Item = (u32, &[u8], u64)> {
    let samples = out.column(Family::OomSubtree).iter();
    (samples.filter(|it| out.standings()[it.subject as usize] == Standing::Outside)).map(|it| {
        (
            it.subject,
            out.subjects()[it.subject as usize].path(),
            it.value,
        )
    })
}

/// The subject and path of those whose total is above 0.
fn with_total(out: &Snapshot) -> impl Iterator<Item = (u32, &[u8])> {
    totals(out).filter_map(|(subject, path, total)| (total > 0).then_some((subject, path)))
}

/// How much a parent's total rose in one collection, and how much what is next below it did.
#[derive(Default)]
struct Balance {
    total: i128,
    is_dated: bool,
    below: i128,
}

/// By how much each parent's total rose more than what is next below it, where they differ.
fn leads<'a>(out: &'a Snapshot, added: &[Added]) -> Vec<(&'a [u8], i128)> {
    let mut balances: BTreeMap<_, _> = (totals(out).map(|it| (it.1, Balance::default()))).collect();
    let charge = |balances: &mut BTreeMap<&'a [u8], Balance>, path: &'a [u8], by| {
        let parents = paths_down_to(path).filter(|it| balances.contains_key(it));
        if let Some(nearest) = parents.last() {
            balances.entry(nearest).or_default().below += by;
        }
    };
    for it in added {
        let (path, by) = (out.subjects()[it.subject as usize].path(), it.by.into());
        if it.family == Family::OomEvents {
            charge(&mut balances, path, by);
        } else if let Some(balance) = balances.get_mut(path) {
            (balance.total, balance.is_dated) = (by, it.is_dated);
        }
    }
    let mut leads = Vec::new();
    // Children sort after their parents, so they are settled first.
    while let Some((path, it)) = balances.pop_last() {
        // A parent that was made anew, as a service is at a restart, has lost kills from its total.
        charge(&mut balances, path, it.total.max(it.below));
        let lead = if it.is_dated { it.total } else { 0 } - it.below;
        leads.extend((lead != 0).then_some((path, lead)));
    }
    leads
}

#[cfg(test)]
mod tests {
    use super::super::Rises;
    use super::*;
    use crate::metrics::{Collectors, Subject};
    use Standing::{Head, Other, Outside};

    /// A path, its own kills, and those of its subtree, which one that has ended lacks.
    type Cgroup = (&'static str, Standing, u64, u64);

    /// Takes the second of each collection, and its cgroups. Gives the unattributed kills of each.
    fn story(collections: &[(u64, &[Cgroup])]) -> Vec<String> {
        let (mut rises, start) = (Rises::default(), Instant::now());
        let collect = |&(second, cgroups): &(u64, &[Cgroup])| {
            let mut out = Snapshot::new(Collectors::default());
            for &(path, standing, own, total) in cgroups {
                let subject = Subject::of_cgroup(path.as_bytes(), &Default::default());
                out.begin_as(&subject, standing);
                out.put(Family::OomEvents, own);
                out.put(Family::OomSubtree, (standing != Other).then_some(total));
            }
            rises.note(&mut out, start + Duration::from_secs(second));
            let rises = out.summary.rises.iter();
            (rises.filter(|it| it.family == Family::OomSubtree))
                .map(|it| format!("{} in {}", it.dated, cgroups[it.subject as usize].0))
                .collect()
        };
        collections.iter().map(collect).collect()
    }

    #[test]
    fn a_kill_goes_to_the_nearest_parent_until_it_is_old() {
        let before = &[("/a", Outside, 0, 7), ("/a/b", Outside, 0, 4)];
        let after = &[("/a", Outside, 0, 9), ("/a/b", Outside, 0, 6)];
        assert_eq!(
            story(&[(0, before), (15, after), (915, after), (930, after)]),
            ["", "2 in /a/b", "2 in /a/b", ""]
        );
    }

    #[test]
    fn a_total_of_unknown_age_is_not_reported() {
        let (before, after) = (&[("/a", Outside, 0, 1)], &[("/a", Outside, 0, 2)]);
        assert_eq!(story(&[(0, before), (5000, after)]), ["", ""]);
    }

    #[test]
    fn a_kill_that_has_a_series_is_not_reported_even_once_that_has_gone() {
        let killed = &[
            ("/a", Outside, 1, 5),
            ("/a/lives", Head, 1, 1),
            ("/a/plain", Outside, 1, 1),
            ("/a/restarted", Head, 1, 0),
            ("/a/gone/too", Other, 1, 0),
        ];
        let (before, later) = (&[("/a", Outside, 0, 0)], &[("/a", Outside, 1, 5)]);
        assert_eq!(story(&[(0, before), (15, killed), (400, later)]), [""; 3]);
    }

    #[test]
    fn a_kill_may_reach_the_parent_and_the_child_in_either_order() {
        let kills = |parent, child| [("/a", Outside, 0, parent), ("/a/b", Other, child, 0)];
        let [none, child, parent, both] =
            [(0, 0), (0, 1), (1, 0), (1, 1)].map(|it| kills(it.0, it.1));
        assert_eq!(story(&[(0, &none), (60, &child), (120, &both)]), [""; 3]);
        assert_eq!(
            story(&[(0, &none), (1, &parent), (2, &parent), (3, &both)]),
            ["", "1 in /a", "1 in /a", ""]
        );
    }

    #[test]
    fn a_kill_is_not_counted_again_above_a_parent_that_was_made_anew() {
        let cgroups = |kills| {
            [
                ("/a", Outside, 0, kills),
                ("/a/service", Outside, 0, 0),
                ("/a/service/container", Other, kills, 0),
            ]
        };
        assert_eq!(story(&[(0, &cgroups(0)), (15, &cgroups(1))]), [""; 2]);
    }

    #[test]
    fn the_kills_of_a_parent_that_goes_pass_to_the_next() {
        let before = &[("/a", Outside, 0, 0), ("/a/pod", Outside, 0, 0)];
        let killed = &[("/a", Outside, 0, 2), ("/a/pod", Outside, 0, 2)];
        let gone = &[("/a", Outside, 0, 3)];
        assert_eq!(
            story(&[(0, before), (15, killed), (300, gone), (930, gone)]),
            ["", "2 in /a/pod", "3 in /a", "1 in /a"]
        );
    }

    #[test]
    fn an_old_difference_hides_no_later_kill() {
        let kills = |parent| [("/a", Outside, 0, parent), ("/a/b", Head, 1, 1)];
        let none = &[("/a", Outside, 0, 0)];
        assert_eq!(
            story(&[(0, none), (15, &kills(0)), (30, &kills(0)), (45, &kills(1))]),
            ["", "", "", "1 in /a"]
        );
    }

    #[test]
    fn a_cgroup_that_ceases_to_be_a_head_has_no_new_kills() {
        let cgroups = |standing| [("/a", Outside, 0, 3), ("/a/b", standing, 0, 3)];
        assert_eq!(
            story(&[(0, &cgroups(Head)), (15, &cgroups(Outside))]),
            [""; 2]
        );
    }
}
