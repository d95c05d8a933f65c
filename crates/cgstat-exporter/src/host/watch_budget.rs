//! Decides how many inotify watches the exporter may have, and what for.
//!
//! All programs of a user draw on one allowance, and the kernel does not tell how much of it is
//! left. The only way to find out is to add watches, and to remove them at once.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::lock::lock;
use crate::telemetry::{Degradation, Telemetry};

/// The kernel's default before 5.11.
const ASSUMED_USER_LIMIT: usize = 8192;
/// Left free for other programs. An exporter that has fewer leaves as many as it has.
const RESERVE: usize = 1024;
/// The reserve is checked again once the exporter has taken this many more.
const CHECKED_GROWTH: usize = 256;
/// After a shortage, the most that are taken back at a time, and the wait before that is tried.
const STRIDE: usize = 4096;
const RETRY_DELAY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// These come first, since without them kills are lost.
    Exits,
    /// These only save CPU time.
    Changes,
    /// On containers' records, which lose an exit code when the container starts again.
    Records,
}

const PURPOSES: usize = 3;
/// Records may take one part in this many.
const RECORDS_SHARE: usize = 4;

pub struct WatchBudget {
    shares: Mutex<Shares>,
    /// For each purpose, wakes its thread when there are watches to give back or to take.
    bells: [EventFd; PURPOSES],
    telemetry: Arc<Telemetry>,
}

struct Shares {
    is_chosen: bool,
    ceiling: usize,
    for_memory: usize,
    /// What the user's other programs leave us, and when that was last seen to be too little.
    shortage: Option<(usize, Instant)>,
    /// How many we had when the reserve was last found free.
    checked: Option<usize>,
    is_counting: bool,
    /// By purpose.
    used: [usize; PURPOSES],
    is_short: [bool; PURPOSES],
    /// The exit watcher may not watch some cgroup.
    is_refused: bool,
}

impl WatchBudget {
    pub fn new(chosen: Option<usize>, telemetry: Arc<Telemetry>) -> io::Result<Self> {
        let bell = || EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        Ok(Self {
            shares: Mutex::new(Shares {
                is_chosen: chosen.is_some(),
                ceiling: (chosen.or_else(default_ceiling)).unwrap_or(ASSUMED_USER_LIMIT / 2),
                for_memory: usize::MAX,
                shortage: None,
                checked: None,
                is_counting: false,
                used: [0; PURPOSES],
                is_short: [false; PURPOSES],
                is_refused: false,
            }),
            bells: [bell()?, bell()?, bell()?],
            telemetry,
        })
    }

    pub fn is_off(&self) -> bool {
        self.lock().ceiling == 0
    }

    pub fn used(&self) -> usize {
        self.lock().total()
    }

    /// The most that would be used if memory were no concern.
    pub fn demand(&self) -> usize {
        let shares = self.lock();
        match shares.is_limiting() {
            true => shares.limit_of_host(),
            false => shares.total(),
        }
    }

    pub fn limit_for_memory(&self, watches: usize) {
        self.change(|shares| shares.for_memory = watches);
    }

    pub fn is_short_of_memory(&self) -> bool {
        let shares = self.lock();
        shares.is_limiting() && shares.for_memory < shares.limit_of_host()
    }

    /// How many more may be added.
    pub fn room(&self, purpose: Purpose) -> usize {
        self.lock().room(purpose)
    }

    /// How many have to be removed.
    pub fn excess(&self, purpose: Purpose) -> usize {
        self.lock().excess(purpose)
    }

    /// Whether some cgroup lacks a watch.
    pub fn is_short(&self, purpose: Purpose) -> bool {
        self.lock().is_short[purpose as usize]
    }

    /// Says whether some cgroup lacks a watch.
    pub fn set_short(&self, purpose: Purpose, is_short: bool) {
        if self.lock().is_short[purpose as usize] != is_short {
            self.change(|shares| shares.is_short[purpose as usize] = is_short);
        }
    }

    pub fn set_refused(&self, is_refused: bool) {
        self.lock().is_refused = is_refused;
    }

    /// Gives watches back if other programs have too few, and takes more once they have enough.
    ///
    /// `count_free` tries to add as many watches as it is told. It gives the number that it got if
    /// the kernel refused one.
    pub fn review(&self, count_free: impl FnOnce(usize) -> Option<usize>) {
        let mut shares = self.lock();
        if shares.is_any_short() && !shares.is_chosen {
            shares.ceiling = default_ceiling().unwrap_or(shares.ceiling);
        }
        let wanted = shares.to_count(Instant::now());
        shares.is_counting = true;
        drop(shares);
        let free = (wanted > 0).then(|| count_free(wanted)).flatten();
        self.change(|shares| {
            shares.is_counting = false;
            shares.counted(wanted, free, Instant::now());
        });
    }

    /// Updates the metrics, and logs the start or end of a shortage.
    pub fn report(&self) {
        let (shares, degraded) = (self.lock(), &self.telemetry.degraded);
        self.telemetry.watches.set(shares.total() as i64);
        if shares.is_refused && !shares.is_any_short() {
            let message = format_args!(
                "some cgroups cannot be watched, so their exits and OOM kills between scrapes may be missed; if this lasts, let the exporter read them, and mount /proc"
            );
            return degraded.begin(Degradation::Watches, message);
        } else if !shares.is_any_short() || shares.ceiling == 0 {
            return degraded.end(Degradation::Watches);
        }
        let (limit, used) = (shares.limit(), shares.total());
        let cure = if !shares.is_limiting() {
            "if this lasts, raise fs.inotify.max_user_instances"
        } else if limit == shares.for_memory {
            "raise the exporter's memory limit"
        } else if limit < shares.ceiling {
            "other programs need the rest, so raise fs.inotify.max_user_watches"
        } else if shares.is_chosen {
            "raise --max-watches"
        } else {
            "raise fs.inotify.max_user_watches, of which the exporter takes half"
        };
        let effect = match shares.is_short[Purpose::Exits as usize] {
            true => "scrapes cost more, and exits and OOM kills between scrapes may be missed",
            false => "scrapes cost more",
        };
        degraded.begin(
            Degradation::Watches,
            format_args!("{used} inotify watches do not cover every cgroup: {effect}; {cure}"),
        );
    }

    pub fn ring(&self, purpose: Purpose) {
        // Fails only if it has been rung 2^64 times.
        let _ = self.bells[purpose as usize].write(1);
    }

    pub(super) fn bell(&self, purpose: Purpose) -> BorrowedFd<'_> {
        self.bells[purpose as usize].as_fd()
    }

    pub(super) fn silence(&self, purpose: Purpose) {
        // Fails only if it has not been rung.
        let _ = self.bells[purpose as usize].read();
    }

    pub(super) fn take(&self, purpose: Purpose) -> bool {
        let mut shares = self.lock();
        let has_room = shares.room(purpose) > 0;
        shares.used[purpose as usize] += usize::from(has_room);
        has_room
    }

    pub(super) fn release(&self, purpose: Purpose, watches: usize) {
        self.lock().used[purpose as usize] -= watches;
    }

    /// The kernel has refused a watch, so nobody else can have one either.
    pub(super) fn ran_out(&self) {
        self.change(|shares| {
            if !shares.is_counting {
                shares.counted(1, Some(0), Instant::now());
            }
        });
    }

    /// Wakes the threads that have to act on the change.
    fn change(&self, change: impl FnOnce(&mut Shares)) {
        let mut shares = self.lock();
        change(&mut shares);
        let may_grow = shares.is_short[Purpose::Exits as usize] && shares.room(Purpose::Exits) > 1;
        if may_grow || shares.excess(Purpose::Exits) > 0 {
            self.ring(Purpose::Exits);
        }
        for purpose in [Purpose::Changes, Purpose::Records] {
            if shares.excess(purpose) > 0 {
                self.ring(purpose);
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Shares> {
        lock(&self.shares)
    }
}

impl Shares {
    fn total(&self) -> usize {
        self.used.iter().sum()
    }

    /// Whether some cgroup lacks a watch.
    fn is_any_short(&self) -> bool {
        self.is_short[..Purpose::Records as usize].contains(&true)
    }

    /// Watches are lacking because of the limit, and not for want of an inotify instance.
    fn is_limiting(&self) -> bool {
        self.is_any_short() && self.total() + 2 >= self.limit() / 8 * 7
    }

    fn limit_of_host(&self) -> usize {
        (self.shortage).map_or(self.ceiling, |(limit, _)| limit.min(self.ceiling))
    }

    fn limit(&self) -> usize {
        self.limit_of_host().min(self.for_memory)
    }

    fn share(&self, purpose: Purpose) -> usize {
        let (limit, exits) = (self.limit(), Purpose::Exits as usize);
        let (most_records, records) = (limit / RECORDS_SHARE, Purpose::Records as usize);
        let for_records = match self.is_short[records] {
            true => most_records,
            false => self.used[records],
        };
        match purpose {
            Purpose::Exits => limit,
            _ if self.is_short[exits] => 0,
            Purpose::Records => most_records.min(limit.saturating_sub(self.used[exits])),
            Purpose::Changes if self.used[exits] == 0 => limit.saturating_sub(for_records),
            // A new cgroup may end at any moment, so its watches cannot wait for ours to go.
            Purpose::Changes => (limit - limit / 8).saturating_sub(self.used[exits] + for_records),
        }
    }

    fn room(&self, purpose: Purpose) -> usize {
        let of_share = (self.share(purpose)).saturating_sub(self.used[purpose as usize]);
        of_share.min(self.limit().saturating_sub(self.total()))
    }

    fn excess(&self, purpose: Purpose) -> usize {
        self.used[purpose as usize].saturating_sub(self.share(purpose))
    }

    /// How many free watches to look for. Usually one is enough, to see that any is left.
    fn to_count(&self, now: Instant) -> usize {
        let total = self.total();
        let has_grown = (self.checked).is_none_or(|checked| total >= checked + CHECKED_GROWTH);
        match self.shortage {
            Some((limit, _)) if total > limit => 0,
            Some((_, since)) if now < since + RETRY_DELAY => total.min(1),
            Some(_) if self.is_any_short() => RESERVE + STRIDE,
            // Nothing is lacking, so the shortage is over once the reserve is free.
            Some(_) => total.clamp(2, RESERVE),
            None if has_grown => total.min(RESERVE),
            _ => total.min(1),
        }
    }

    fn counted(&mut self, wanted: usize, free: Option<usize>, now: Instant) {
        let total = self.total();
        match (free, self.shortage) {
            // The last shortage has not been made good yet.
            (_, Some((limit, _))) if total > limit => {}
            (Some(0), _) => self.shortage = Some((total / 2, now)),
            (Some(free), _) => {
                let ours_or_free = total + free;
                let limit = ours_or_free - RESERVE.min(ours_or_free.div_ceil(2));
                self.shortage = Some((limit, now));
            }
            (None, Some((_, since))) if wanted > 1 => {
                let limit = total + STRIDE;
                let is_needed = self.is_any_short() && limit < self.ceiling.min(self.for_memory);
                self.shortage = is_needed.then_some((limit, since));
                self.checked = Some(total);
            }
            (None, _) if wanted > 1 => self.checked = Some(total),
            (None, _) => self.checked = self.checked.map(|checked| checked.min(total)),
        }
    }
}

/// Half of what the user may have, since systemd and container runtimes draw on root's too.
fn default_ceiling() -> Option<usize> {
    Some(setting("max_user_watches")? / 2)
}

pub(super) fn setting(name: &str) -> Option<usize> {
    let value = cgstat::read_uint(format!("/proc/sys/fs/inotify/{name}")).ok()?;
    value.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A user who may have 8,192 watches, and an exporter that wants `wanted` of them.
    struct User {
        shares: Shares,
        wanted: usize,
        others: usize,
        now: Instant,
    }

    impl User {
        fn new(wanted: usize, others: usize) -> Self {
            let budget = WatchBudget::new(Some(4096), Arc::new(Telemetry::new().unwrap()));
            Self {
                shares: budget.unwrap().shares.into_inner().unwrap(),
                wanted,
                others,
                now: Instant::now(),
            }
        }

        fn free(&self) -> usize {
            8192 - self.others - self.shares.total()
        }

        /// Returns our watches and the free ones, after a scrape.
        fn scrape(&mut self) -> (usize, usize) {
            self.now += Duration::from_secs(15);
            let taken = (self.shares.room(Purpose::Exits)).min(self.wanted - self.shares.total());
            let free = self.free();
            self.shares.used[0] += taken.min(free);
            if taken > free {
                self.shares.counted(1, Some(0), self.now);
            }
            self.shares.is_short[0] = self.shares.total() < self.wanted;
            let wanted = self.shares.to_count(self.now);
            let free = Some(self.free()).filter(|&free| free < wanted);
            self.shares.counted(wanted, free, self.now);
            self.shares.used[0] -= self.shares.excess(Purpose::Exits);
            (self.shares.total(), self.free())
        }
    }

    #[test]
    fn others_are_left_a_reserve_however_many_they_hold() {
        for (wanted, others) in [(300, 7800), (2400, 6000), (2190, 6000), (4000, 8190)] {
            let mut user = User::new(wanted, others);
            for _ in 0..5 {
                let (ours, free) = user.scrape();
                assert!(free >= ours.min(RESERVE), "{ours} ours, {free} free");
            }
            user.others = 0;
            assert!((0..3).any(|_| user.scrape().0 == wanted));
            user.scrape();
            assert_eq!(user.shares.shortage, None);
        }
    }

    #[test]
    fn counting_stops_when_a_shortage_has_passed() {
        let mut user = User::new(600, 8000);
        user.scrape();
        user.others = 3000;
        (0..4).for_each(|_| _ = user.scrape());
        assert_eq!(
            (user.shares.total(), user.shares.to_count(user.now)),
            (600, 1)
        );
        assert_eq!(user.shares.shortage, None);
    }

    #[test]
    fn half_are_given_back_when_others_take_the_last() {
        let mut user = User::new(3000, 0);
        assert_eq!(user.scrape(), (3000, 5192));
        user.others = 5192;
        assert_eq!(user.scrape(), (1500, 1500));
    }

    #[test]
    fn exits_come_before_changes() {
        let mut shares = User::new(0, 0).shares;
        shares.used = [3000, 584, 0];
        let rooms = [Purpose::Exits, Purpose::Changes].map(|purpose| shares.room(purpose));
        assert_eq!(rooms, [512, 0]);
        shares.is_short = [true, false, false];
        assert_eq!(shares.excess(Purpose::Changes), 584);
    }
}
