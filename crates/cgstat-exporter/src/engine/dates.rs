//! When each cgroup was made and each container started, whatever has happened to the clock.
//!
//! The kernel does not record when a cgroup was made. A directory's modification time is that of
//! its first lookup since the kernel last dropped it from its cache, which is usually the same.

use std::num::NonZeroU32;

use crate::clock::{self, Step};
use crate::model::{Identity, Times};

/// File times come from a coarse clock, and are cut to whole seconds.
const SLACK_SECONDS: u64 = 1;

/// A first process is often forked just before its cgroup is made. Taking its start would then move
/// the cgroup's at each restart of the exporter, which dashboards count as the workload's restart.
const FORK_SECONDS: u64 = 2;

pub struct Dates {
    /// The tree is this kernel's, and no copy, so its times come from our own clock.
    is_live: bool,
    /// Steady Unix seconds, like all times that are kept.
    boot: Option<u64>,
    scrape: Moment,
    previous_scrape: Option<Moment>,
    has_collected: bool,
    /// The last scrape left cgroups out, so one that is found now may be old.
    is_behind: bool,
}

#[derive(Clone, Copy)]
struct Moment {
    steady: u64,
    step: Step,
}

impl Moment {
    fn now() -> Self {
        let step = Step::now();
        let steady = step.to_steady(clock::wall_time().as_secs());
        Self { steady, step }
    }
}

/// What is kept of one cgroup. It is read once, because the kernel may reset it.
#[derive(Clone, Copy, Default)]
pub struct Birth {
    /// This lasts until 2106, and keeps each cgroup small.
    created: Option<NonZeroU32>,
    /// How the clock was set when the cgroup was made, and so when its runtime noted the start.
    step: Step,
}

impl Birth {
    fn created(self) -> Option<u64> {
        self.created.map(|created| created.get().into())
    }

    pub fn is_known(self) -> bool {
        self.created.is_some()
    }
}

impl Dates {
    /// `boot` is in Unix seconds.
    pub fn new(is_live: bool, boot: Option<u64>) -> Self {
        let scrape = Moment::now();
        Self {
            is_live,
            boot: boot.map(|boot| scrape.step.to_steady(boot)),
            scrape,
            previous_scrape: None,
            has_collected: false,
            is_behind: false,
        }
    }

    pub fn start_scrape(&mut self, is_behind: bool) {
        self.is_behind = is_behind;
        self.previous_scrape = Some(std::mem::replace(&mut self.scrape, Moment::now()));
    }

    pub fn finish_collection(&mut self) {
        self.has_collected = true;
    }

    pub fn step(&self) -> Step {
        self.scrape.step
    }

    /// `modified` is the cgroup's modification time. `processes` lists some that are in it.
    pub fn birth(&self, modified: u64, processes: impl FnOnce() -> Vec<u32>) -> Birth {
        let now = Moment::now();
        // A cgroup is newer than the last scrape, which shows on which side of a step it was made.
        let earlier = self.previous_scrape.filter(|earlier| {
            let since = earlier.steady.saturating_sub(SLACK_SECONDS)..=now.steady + SLACK_SECONDS;
            let fits = |step: Step| since.contains(&step.to_steady(modified));
            fits(earlier.step) && !fits(now.step)
        });
        let step = earlier.unwrap_or(now).step;
        let mut created = step.to_steady(modified);
        if self.is_live {
            created = created.min(match self.has_collected {
                true => now.steady,
                false => clock::exporter_start(),
            });
        }
        if self.finds_old_cgroups() {
            // Its time may be only that of a later lookup, such as ours.
            let starts = processes().into_iter().filter_map(clock::process_start);
            let before_it = |start: &u64| start + FORK_SECONDS < step.to_steady(modified);
            created = starts.filter(before_it).fold(created, u64::min);
        }
        // The root is made before the clock is set.
        let created = created.max(self.boot.unwrap_or(0));
        let created = NonZeroU32::new(created.try_into().unwrap_or(u32::MAX));
        Birth { created, step }
    }

    fn finds_old_cgroups(&self) -> bool {
        self.is_live && (self.is_behind || !self.has_collected)
    }

    /// Makes each cgroup that may be old at least as old as those below it, which may have
    /// kept their times or have processes. Takes their depths, with children before parents.
    pub fn backdate_parents<'a>(&self, births: impl Iterator<Item = (usize, &'a mut Birth)>) {
        // For each depth, the oldest among the siblings so far.
        let mut oldest: Vec<Option<NonZeroU32>> = Vec::new();
        let older = |a: Option<NonZeroU32>, b: Option<NonZeroU32>| a.into_iter().chain(b).min();
        for (depth, birth) in births.take_while(|_| self.finds_old_cgroups()) {
            oldest.resize(depth + 2, None);
            let below = oldest.pop().flatten();
            birth.created = birth.created.and(older(birth.created, below));
            oldest[depth] = older(oldest[depth], birth.created);
        }
    }

    /// By the wall clock as it is set now. The cgroup's stand in for those that no runtime recorded.
    pub fn times(&self, birth: &mut Birth, identity: &Identity) -> Times {
        let step = self.step();
        let of_cgroup = birth.created().map(|created| step.to_wall(created));
        let metadata = identity.metadata();
        let Some(recorded) = metadata.and_then(|it| it.started.or(it.created)) else {
            let (created, started) = (of_cgroup, of_cgroup);
            return Times { created, started };
        };
        let steady = birth.step.to_steady(recorded);
        let is_after = |moment: Moment| steady > moment.steady + SLACK_SECONDS;
        if self.is_live && is_after(self.scrape) && is_after(Moment::now()) {
            // The clock was set back before we started, by about this much.
            let created = birth.created().unwrap_or(self.scrape.steady);
            birth.step = Step::between(created, recorded);
        }
        let started = step.to_wall(birth.step.to_steady(recorded));
        let created = metadata.and_then(|it| it.created);
        let created = created.map(|it| {
            if started < recorded {
                it.min(started)
            } else {
                it
            }
        });
        Times {
            created: created.or(of_cgroup),
            started: Some(started),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn born(created: u32) -> Birth {
        let (created, step) = (NonZeroU32::new(created), Step::default());
        Birth { created, step }
    }

    #[test]
    fn a_step_of_the_clock_keeps_ages() {
        let mut dates = Dates::new(true, None);
        dates.scrape.step = Step::between(10_000, 2_800);
        let times = dates.times(&mut born(9_000), &Identity::default());
        assert_eq!((times.created, times.started), (Some(1_800), Some(1_800)));
    }

    #[test]
    fn a_cgroup_made_just_before_a_step_is_as_young_as_it_was() {
        for seconds in [-7_200, 7_200] {
            let mut dates = Dates::new(true, None);
            dates.finish_collection();
            let now = dates.scrape.steady;
            let modified = now.strict_add_signed(seconds);
            dates.scrape.step = Step::between(now, modified);
            dates.start_scrape(false);
            let birth = dates.birth(modified, Vec::new);
            assert_eq!(birth.created(), Some(now), "{seconds}");
        }
    }

    #[test]
    fn our_own_lookup_is_not_taken_for_a_cgroups_start() {
        let dates = Dates::new(true, None);
        let looked_up = clock::exporter_start() + 5;
        let created = |pids: &[u32]| dates.birth(looked_up, || pids.into()).created();
        assert_eq!(created(&[]), Some(clock::exporter_start()));
        assert_eq!(created(&[0, 1]), clock::process_start(1));
    }

    #[test]
    fn no_parent_is_younger_than_its_children() {
        let mut tree =
            [(0, 9), (1, 9), (2, 5), (2, 7), (1, 8), (1, 3)].map(|(d, at)| (d, born(at)));
        let births = tree.iter_mut().rev().map(|(depth, birth)| (*depth, birth));
        Dates::new(true, None).backdate_parents(births);
        let created = tree.map(|(_, birth)| birth.created.unwrap().get());
        assert_eq!(created, [3, 5, 5, 7, 8, 3]);
    }
}
