//! Throttling by any quota that applies to a cgroup. The kernel counts it where the quota is set.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::cpu::share;
use super::stamp::Stamp;
use super::{Cgroup, Files, Reader, Slots, Tree};
use crate::{Bound, Controller, ErrorKind, Result, Setting, Version, v1, v2};

/// How many levels with a quota a sample has room for.
const MOST_QUOTAS: usize = 16;

impl Cgroup {
    /// Reads throttling as the cgroup's processes feel it: by its own quota, or an ancestor's.
    ///
    /// ```no_run
    /// let me = cgstat::Cgroup::current()?;
    /// let before = me.throttling()?;
    /// std::thread::sleep(std::time::Duration::from_secs(1));
    /// let rate = me.throttling()?.since(&before);
    /// if let (Some(share), Some(quota)) = (rate.share(), rate.bound()) {
    ///     println!("throttled in {:.0}% of periods by {quota}", share * 100.0);
    /// }
    /// # Ok::<(), cgstat::Error>(())
    /// ```
    ///
    /// A level that cannot be read is an error, because it may be the one that throttles. So are
    /// quotas at more than 16 levels. If the cpu controller's tree [lacks](crate::Unseen::Cgroups) the
    /// cgroup, the error is [`NotFound`](ErrorKind::NotFound).
    pub fn throttling(&self) -> Result<Throttling> {
        Throttling::read(&mut self.reader())
    }
}

/// A sample of the throttling counters of a cgroup and its ancestors, from [`Cgroup::throttling`].
#[derive(Clone, PartialEq)]
pub struct Throttling {
    levels: [ThrottledLevel; MOST_QUOTAS],
    len: usize,
    /// From the nearest `cpu.stat.local`, and how many levels up that is.
    local: Option<(Duration, usize)>,
    usage: Option<Duration>,
    has_hidden_ancestors: bool,
    /// Whether a level has no `cpu.stat`, as in a sandbox that imitates only the limits.
    lacks_counters: bool,
    path: Arc<Path>,
    version: Version,
    stamp: Stamp,
}

/// The counters of one cgroup that has run under a quota, from its `cpu.stat`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ThrottledLevel {
    levels_up: usize,
    periods: u64,
    throttled_periods: u64,
    throttled: Option<Duration>,
}

impl ThrottledLevel {
    /// Where it is: 0 is the cgroup itself, and 1 its parent.
    pub fn levels_up(&self) -> usize {
        self.levels_up
    }

    /// The number of quota periods in which it was runnable.
    pub fn periods(&self) -> u64 {
        self.periods
    }

    /// The number of those in which it ran out of quota.
    pub fn throttled_periods(&self) -> u64 {
        self.throttled_periods
    }

    /// Time throttled, summed over CPUs, if the kernel reports it.
    pub fn throttled(&self) -> Option<Duration> {
        self.throttled
    }
}

impl Throttling {
    /// The visible cgroups that have run under a quota, nearest first.
    pub fn levels(&self) -> impl Iterator<Item = ThrottledLevel> + Clone + '_ {
        self.levels[..self.len].iter().copied()
    }

    /// The time that the cgroup was held back by any quota, summed over CPUs. It includes ancestors
    /// that a cgroup namespace hides.
    ///
    /// It comes from `cpu.stat.local`, so it is `None` before Linux 6.6. Where the cgroup has no cpu
    /// controller, it is that of the nearest ancestor that has.
    pub fn throttled(&self) -> Option<Duration> {
        self.local.map(|(time, _)| time)
    }

    /// What happened between an `earlier` sample of the same cgroup and this one.
    ///
    /// The figures are `None` in the cases of [`Cpu::since`](super::Cpu::since).
    pub fn since(&self, earlier: &Self) -> ThrottlingRate {
        let (elapsed, is_comparable) = self.stamp.since(&earlier.stamp);
        let mut rate = ThrottlingRate {
            elapsed,
            share: None,
            throttled: None,
            bound: None,
        };
        if is_comparable {
            rate.throttled = self.local.zip(earlier.local).and_then(|(now, before)| {
                now.0.checked_sub(before.0).filter(|_| now.1 == before.1)
            });
            if let Some((share, bound)) = self.worst_since(earlier, rate.throttled, elapsed) {
                (rate.share, rate.bound) = (Some(share), bound);
            }
        }
        rate
    }

    fn worst_since(
        &self,
        earlier: &Self,
        held_back: Option<Duration>,
        elapsed: Duration,
    ) -> Option<(f64, Option<Bound>)> {
        // A sibling can use up an ancestor's quota while this cgroup has nothing to run.
        let was_idle = self.usage.is_some() && self.usage == earlier.usage;
        let own_wait = held_back.filter(|_| matches!(self.local, Some((_, 0))));
        let was_spared = held_back == Some(Duration::ZERO) || (was_idle && own_wait.is_none());
        let bound = |up| Bound::new(Setting::CpuQuota, self.version, &self.path, up);
        let (mut worst, mut unexplained) = ((0.0, None), held_back);
        for now in self.levels() {
            // A level that was not listed before had counted no period yet.
            let before = earlier.levels().find(|it| it.levels_up == now.levels_up);
            let before = before.unwrap_or_default();
            let mut share = share(
                now.throttled_periods
                    .checked_sub(before.throttled_periods)?,
                now.periods.checked_sub(before.periods)?,
            );
            let [time, time_before] = [now, before].map(|it| it.throttled.unwrap_or_default());
            let time = time.saturating_sub(time_before);
            unexplained = unexplained.map(|rest| rest.saturating_sub(time));
            match own_wait {
                _ if now.levels_up == 0 => {}
                _ if was_spared => continue,
                // The ancestor's time is summed over CPUs, of which the cgroup may want only one.
                Some(wait) if wait < time.min(elapsed) => {
                    share *= wait.div_duration_f64(time.min(elapsed))
                }
                _ => {}
            }
            if share > worst.0 {
                worst = (share, Some(bound(Some(now.levels_up))));
            }
        }
        if self.has_hidden_ancestors && !was_spared {
            match unexplained.map(|time| time.div_duration_f64(elapsed).min(1.0)) {
                Some(share) if share > worst.0 => worst = (share, Some(bound(None))),
                // No counter that could have told of throttling is in sight.
                None if self.len == 0 => return None,
                _ => {}
            }
        }
        let may_have_missed_it = self.lacks_counters && !was_spared && worst.1.is_none();
        (!may_have_missed_it).then_some(worst)
    }

    pub(super) fn hold(cgroup: &Cgroup, slots: &mut Slots) -> Result<()> {
        let (v1, v2) = (
            [v1::CPU_STAT.name, v1::CPU_STAT_LOCAL.name],
            [v2::CPU_STAT.name, v2::CPU_STAT_LOCAL.name],
        );
        slots.hold_levels(cgroup.tree(Controller::Cpu), &v1, &v2)?;
        slots.hold_own(
            cgroup.tree(Controller::Cpuacct),
            &[v1::CPUACCT_USAGE.name],
            &[],
        )
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let is_in_sight = !reader.cgroup.unseen.contains(Controller::Cpu);
        let Some(tree) = reader.tree(Controller::Cpu).filter(|_| is_in_sight) else {
            let cause = "no tree with the cpu controller shows the cgroup";
            return Err(reader.cgroup.primary().error(ErrorKind::NotFound, cause));
        };
        let mut sample = Self {
            levels: Default::default(),
            len: 0,
            local: None,
            usage: None,
            has_hidden_ancestors: !reader.shows_root(tree)?,
            lacks_counters: false,
            path: tree.member.path.clone(),
            version: tree.member.version(),
            stamp: reader.stamp([Some(tree.member.id), None]),
        };
        for up in tree.limiting_levels(!sample.has_hidden_ancestors) {
            sample.read_level(&mut reader.level(tree, up), tree, up)?;
        }
        let account = reader.tree(Controller::Cpuacct);
        if let Some(account) = account.filter(|it| it.member.version() == Version::V1) {
            let usage = reader.level(account, 0).read(v1::CPUACCT_USAGE)?;
            sample.usage = usage.map(Duration::from_nanos);
        }
        reader.confirm(tree)?;
        Ok(sample)
    }

    fn read_level(&mut self, files: &mut Files<'_>, tree: Tree<'_>, up: usize) -> Result<()> {
        let counters = match self.version {
            Version::V1 => files.read(v1::CPU_STAT)?.map(|stat| {
                let time = stat.throttled_time().map(Duration::from_nanos);
                (
                    stat.nr_periods().zip(stat.nr_throttled()),
                    time,
                    stat.first_error().cloned(),
                )
            }),
            Version::V2 => files.read(v2::CPU_STAT)?.map(|stat| {
                if up == 0 {
                    self.usage = stat.usage_usec().map(Duration::from_micros);
                }
                let time = stat.throttled_usec().map(Duration::from_micros);
                (
                    stat.nr_periods().zip(stat.nr_throttled()),
                    time,
                    stat.first_error().cloned(),
                )
            }),
        };
        match counters {
            // The bad line may be a counter's.
            Some((None, _, Some(error))) => return Err(files.name(error)),
            Some((Some((periods @ 1.., throttled_periods)), throttled, _)) => {
                let cause = "more than 16 levels have a CPU quota";
                let level = self.levels.get_mut(self.len);
                *level.ok_or_else(|| tree.member.error(ErrorKind::Overflow, cause))? =
                    ThrottledLevel {
                        levels_up: up,
                        periods,
                        throttled_periods,
                        throttled,
                    };
                self.len += 1;
            }
            Some(_) => {}
            None => self.lacks_counters = true,
        }
        if self.local.is_none() {
            let time = match self.version {
                Version::V1 => (files.read(v1::CPU_STAT_LOCAL)?)
                    .and_then(|stat| stat.throttled_time().map(Duration::from_nanos)),
                Version::V2 => (files.read(v2::CPU_STAT_LOCAL)?)
                    .and_then(|stat| stat.throttled_usec().map(Duration::from_micros)),
            };
            self.local = time.map(|time| (time, up));
        }
        Ok(())
    }
}

impl fmt::Debug for Throttling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Throttling")
            .field("levels", &&self.levels[..self.len])
            .field("throttled", &self.throttled())
            .finish_non_exhaustive()
    }
}

/// Throttling between two samples, from [`Throttling::since`].
#[derive(Clone, Debug, PartialEq)]
pub struct ThrottlingRate {
    elapsed: Duration,
    share: Option<f64>,
    throttled: Option<Duration>,
    bound: Option<Bound>,
}

impl ThrottlingRate {
    /// The time between the samples, by the monotonic clock.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The share of periods in which the cgroup was held back, from 0 to 1, at the worst level.
    ///
    /// An ancestor's share does not count if the cgroup had nothing to run. From Linux 6.6 it is also
    /// scaled down if the cgroup waited for only a part of the time that the ancestor did.
    ///
    /// The periods of an ancestor that a cgroup namespace hides are unknown. Its share is estimated as
    /// the [`throttled`](Self::throttled) time that no visible quota explains, over the time elapsed,
    /// so it rises with the number of busy threads. Before Linux 6.6 such throttling cannot be seen at
    /// all, and the share is `None` unless some quota is visible. It is also `None`, and not 0, if a
    /// level has no `cpu.stat`.
    pub fn share(&self) -> Option<f64> {
        self.share
    }

    /// The growth of [`Throttling::throttled`].
    pub fn throttled(&self) -> Option<Duration> {
        self.throttled
    }

    /// The quota that [`share`](Self::share) is about, or `None` if none throttled.
    pub fn bound(&self) -> Option<&Bound> {
        self.bound.as_ref()
    }
}
