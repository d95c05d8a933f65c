//! Notes between which collections the counts of kills, refused forks and restarts rose.
//!
//! Nothing else knows when those happened. Nearly all such counts are 0, and cost a comparison.

mod steps;
mod unattributed;

use std::collections::HashMap;
use std::time::Instant;

use crate::metrics::{Family, RECENT, Snapshot};
use steps::Steps;
use unattributed::{Added, Unattributed};

const FAMILIES: [Family; 4] = [
    Family::OomEvents,
    Family::OomSubtree,
    Family::ForksRefused,
    Family::AutoRestarts,
];
/// For each family. Further counts are of unknown age.
const MAX_COUNTS: usize = 4096;
/// A count that could not be read is not new when it comes back within so many collections.
const MAX_ABSENCES: u64 = 3;

#[derive(Default)]
pub struct Rises {
    /// By the path of their subjects.
    counts: [HashMap<Box<[u8]>, Count>; FAMILIES.len()],
    unattributed: Unattributed,
    round: u64,
    last: Option<Instant>,
    /// The last collection may have lacked counts that were above 0, of cgroups and of containers.
    lacked_cgroups: bool,
    lacked_containers: bool,
    was_full: [bool; FAMILIES.len()],
}

#[derive(Default)]
struct Count {
    value: u64,
    seen_in: u64,
    steps: Steps,
}

impl Rises {
    /// Call it once the rest of the summary is there.
    pub fn note(&mut self, out: &mut Snapshot, now: Instant) {
        self.round += 1;
        let last = (self.last.replace(now)).filter(|&last| now - last <= RECENT);
        let mut rises = std::mem::take(&mut out.summary.rises);
        rises.clear();
        let mut kills = Vec::new();
        for (index, family) in FAMILIES.into_iter().enumerate() {
            let counts = &mut self.counts[index];
            let may_be_old = std::mem::take(&mut self.was_full[index])
                || self.lacked_cgroups
                || self.lacked_containers && family == Family::AutoRestarts;
            for sample in out.column(family).iter().filter(|it| it.value > 0) {
                let path = out.subjects()[sample.subject as usize].path();
                let (is_new, mut untracked) = (!counts.contains_key(path), Count::default());
                if is_new && counts.len() < MAX_COUNTS {
                    counts.insert(path.into(), Count::default());
                } else if is_new {
                    self.was_full[index] = true;
                }
                let count = counts.get_mut(path).unwrap_or(&mut untracked);
                count.seen_in = self.round;
                // One that fell has started again from 0.
                let by = (sample.value.checked_sub(count.value)).unwrap_or(sample.value);
                count.value = sample.value;
                let (subject, after) = (sample.subject, last.filter(|_| !(is_new && may_be_old)));
                if by > 0 && matches!(family, Family::OomEvents | Family::OomSubtree) {
                    kills.push(Added {
                        family,
                        subject,
                        by,
                        is_dated: after.is_some(),
                    });
                }
                // Of a subtree's kills, only those that no cgroup in it has are news.
                if family != Family::OomSubtree {
                    count.steps.add(by, after, now);
                    rises.extend(count.steps.recent(family, subject, now));
                }
            }
            counts.retain(|_, count| self.round - count.seen_in < MAX_ABSENCES);
            counts.shrink_to(counts.len() * 4);
        }
        self.unattributed.note(out, &kills, last, now);
        rises.extend(self.unattributed.recent(out, now));
        out.summary.rises = rises;
        let mut topics = out.summary.missing.iter().map(|&(topic, _)| topic);
        self.lacked_containers = topics.any(|topic| matches!(topic, "names" | "state"));
        self.lacked_cgroups = out.summary.lacks_cgroups;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::metrics::{Collectors, Rise, Subject};

    /// Takes the second of each collection and the count of one cgroup. Gives what each said.
    fn story(collections: &[(u64, Option<u64>)], lacks_cgroups: bool) -> Vec<String> {
        let (mut rises, start) = (Rises::default(), Instant::now());
        let collect = |&(second, kills): &(u64, Option<u64>)| {
            let mut out = Snapshot::new(Collectors::default());
            out.begin(&Subject::of_cgroup(b"/a", &Default::default()));
            out.put(Family::OomEvents, kills);
            out.summary.lacks_cgroups = lacks_cgroups;
            rises.note(&mut out, start + Duration::from_secs(second));
            let say =
                |it: &Rise| format!("{} in {:?}, {} undated", it.dated, it.within, it.undated);
            out.summary.rises.iter().map(say).collect()
        };
        collections.iter().map(collect).collect()
    }

    #[test]
    fn a_first_total_has_no_date_and_a_rise_has_one_until_it_is_old() {
        let kills = [(0, 5), (15, 5), (30, 7), (800, 7), (910, 7), (940, 7)];
        assert_eq!(
            story(&kills.map(|(second, kills)| (second, Some(kills))), false),
            [
                "0 in 0ns, 5 undated",
                "0 in 0ns, 5 undated",
                "2 in 15s, 5 undated",
                "2 in 785s, 5 undated",
                "2 in 895s, 0 undated",
                ""
            ]
        );
    }

    #[test]
    fn a_rise_has_no_date_if_nobody_looked_or_the_cgroup_may_have_been_left_out() {
        let undated = ["", "0 in 0ns, 1 undated"];
        assert_eq!(story(&[(0, Some(0)), (5000, Some(1))], false), undated);
        assert_eq!(story(&[(0, None), (15, Some(1))], true), undated);
        assert_eq!(
            story(&[(0, None), (15, Some(1))], false)[1],
            "1 in 15s, 0 undated"
        );
    }

    #[test]
    fn a_gap_is_no_rise_but_a_fall_is() {
        let counts = [(0, Some(3)), (1000, None), (1015, Some(3)), (1030, Some(1))];
        assert_eq!(story(&counts, false)[1..], ["", "", "1 in 15s, 0 undated"]);
    }

    #[test]
    fn a_count_that_stands_still_costs_no_allocation() {
        let (mut rises, start) = (Rises::default(), Instant::now());
        let mut out = Snapshot::new(Collectors::default());
        let subject = Subject::of_cgroup(b"/a", &Default::default());
        let mut collect = || {
            out.clear();
            out.begin(&subject);
            out.put(Family::OomEvents, 1);
            allocation_counter::measure(|| rises.note(&mut out, start)).count_total
        };
        assert!(collect() > 0);
        collect();
        assert_eq!(collect(), 0);
    }

    #[test]
    fn what_is_kept_is_bounded() {
        let (mut rises, start) = (Rises::default(), Instant::now());
        let mut out = Snapshot::new(Collectors::default());
        for index in 0..MAX_COUNTS + 10 {
            let path = format!("/{index}");
            out.begin(&Subject::of_cgroup(path.as_bytes(), &Default::default()));
            out.put(Family::OomEvents, 1);
        }
        (0..2).for_each(|_| rises.note(&mut out, start));
        assert_eq!(rises.counts[0].len(), MAX_COUNTS);
        assert!(out.summary.rises.iter().all(|it| it.undated == 1));
    }
}
