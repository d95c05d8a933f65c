//! Waiting for stalls, through the kernel's pressure (PSI) triggers.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::PollFlags;
use nix::sys::epoll::EpollFlags;

use super::alarm::Alarm;
use super::waiter::{EventSource, Waiter, poll, waiter};
use super::{files, kernel};
use crate::{Cgroup, Dir, Error, ErrorKind, Result, v2};

const PSI_IS_OFF: &str = "pressure is not tracked: boot with psi=1 on a kernel that has CONFIG_PSI, \
                          and leave the cgroup's cgroup.pressure at 1";

/// What tasks stall for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Resource {
    /// A CPU, whether it is busy or a quota is spent: `cpu.pressure`.
    Cpu,
    /// Memory, in reclaim, in refaults or throttled by `memory.high`: `memory.pressure`.
    Memory,
    /// Block I/O: `io.pressure`.
    Io,
}

impl Resource {
    fn file(self) -> &'static str {
        match self {
            Self::Cpu => v2::CPU_PRESSURE.name(),
            Self::Memory => v2::MEMORY_PRESSURE.name(),
            Self::Io => v2::IO_PRESSURE.name(),
        }
    }
}

/// How much stalling wakes a [`PressureWaiter`]: `threshold` in all, within any `window`.
///
/// The window is at most 10 s, and the threshold is from 1 µs up to the window. **A window of 2, 4,
/// 6, 8 or 10 s works for everyone.** Since Linux 6.4, and in later releases of 6.1, any other needs
/// `CAP_SYS_RESOURCE`. Older kernels take none below 500 ms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Trigger {
    resource: Resource,
    is_full: bool,
    threshold: Duration,
    window: Duration,
}

impl Trigger {
    /// Counts the time in which at least one task is stalled.
    pub const fn some(resource: Resource, threshold: Duration, window: Duration) -> Self {
        Self {
            resource,
            is_full: false,
            threshold,
            window,
        }
    }

    /// Counts the time in which every task that is not idle is stalled.
    pub const fn full(resource: Resource, threshold: Duration, window: Duration) -> Self {
        Self {
            is_full: true,
            ..Self::some(resource, threshold, window)
        }
    }

    /// What the tasks stall for.
    pub const fn resource(&self) -> Resource {
        self.resource
    }

    /// Whether this is a [`full`](Self::full) trigger, and not a [`some`](Self::some) one.
    pub const fn is_full(&self) -> bool {
        self.is_full
    }

    /// The stalled time that fires the trigger.
    pub const fn threshold(&self) -> Duration {
        self.threshold
    }

    /// The span within which stalls add up, and the least time between two events.
    pub const fn window(&self) -> Duration {
        self.window
    }

    /// The line that asks the kernel for this trigger. The kernel overwrites its last byte.
    fn request(&self) -> Result<String> {
        let (threshold, window) = (self.threshold.as_micros(), self.window.as_micros());
        let cause = if !(1..=10_000_000).contains(&window) {
            "a trigger's window must be above zero and at most 10 s"
        } else if !(1..=window).contains(&threshold) {
            "a trigger's threshold must be at least a microsecond and at most its window"
        } else {
            let kind = if self.is_full { "full" } else { "some" };
            return Ok(format!("{kind} {threshold} {window}\n"));
        };
        let file = self.resource.file().as_bytes();
        Err(Error::new(ErrorKind::InvalidInput, file, cause))
    }

    /// The trigger lasts until the descriptor is closed.
    fn set(&self, dir: &Dir, request: &str) -> Result<OwnedFd> {
        let fd = files::open_to_write(dir, self.resource.file(), PSI_IS_OFF)?;
        nix::unistd::write(&fd, request.as_bytes()).map_err(|errno| self.refusal(errno))?;
        Ok(fd)
    }

    /// The kernel says `EINVAL` whichever of its rules is broken.
    fn refusal(&self, errno: Errno) -> Error {
        let error = Error::os(errno, self.resource.file().as_bytes());
        match errno {
            Errno::EINVAL if self.window < Duration::from_millis(500) => error.explained(
                ErrorKind::InvalidInput,
                "a window below 500 ms needs a newer kernel, and CAP_SYS_RESOURCE: use one of 2 s",
            ),
            Errno::EINVAL if self.window.as_micros() % 2_000_000 != 0 => error.explained(
                ErrorKind::PermissionDenied,
                "without CAP_SYS_RESOURCE, a trigger's window must be a multiple of 2 s",
            ),
            Errno::EOPNOTSUPP => error.explained(ErrorKind::Unsupported, PSI_IS_OFF),
            _ => error,
        }
    }
}

waiter! {
    /// Waits for a [`Trigger`] to fire, from [`Cgroup::pressure_waiter`], and gives it back.
    ///
    /// A trigger fires at most once in each window, and firings that were not taken count as one. It
    /// sees stalls whichever cgroup's limit causes them, even one that a namespace hides.
    ///
    /// Without `CAP_SYS_RESOURCE` the first firings may come below the threshold: Linux 6.12 counts
    /// stalls from before the trigger was set.
    PressureWaiter(Stalls) -> Trigger
}

impl Cgroup {
    /// Sets a pressure trigger, which lasts until the waiter is dropped.
    ///
    /// **This writes to `cpu.pressure`, `memory.pressure` or `io.pressure`, but changes no
    /// setting**: the trigger belongs to the waiter's descriptor. The file must be writable, which in
    /// most containers it is not.
    ///
    /// | Error | Cause |
    /// |---|---|
    /// | [`PermissionDenied`](ErrorKind::PermissionDenied) | A read-only mount, a file that this user may not write, or a window that needs `CAP_SYS_RESOURCE` |
    /// | [`Unsupported`](ErrorKind::Unsupported) | A v1 host, or pressure is not tracked |
    /// | [`InvalidInput`](ErrorKind::InvalidInput) | A window or a threshold out of range |
    ///
    /// ```no_run
    /// use std::time::Duration;
    /// use cgstat::wait::{Resource, Trigger};
    ///
    /// let trigger = Trigger::some(Resource::Io, Duration::from_millis(200), Duration::from_secs(2));
    /// let mut stalls = cgstat::Cgroup::current()?.pressure_waiter(trigger)?;
    /// while stalls.wait(Duration::MAX)?.is_some() {
    ///     println!("stalled on I/O for a tenth of the time");
    /// }
    /// # Ok::<(), cgstat::Error>(())
    /// ```
    pub fn pressure_waiter(&self, trigger: Trigger) -> Result<PressureWaiter> {
        Waiter::new(self, Stalls::open(self, trigger)).map(PressureWaiter)
    }
}

/// Any poll of a trigger's descriptor consumes its event, even the one that `epoll_ctl` makes to
/// register it. So no reactor ever sees that descriptor: the alarm wakes, and only `take` polls.
#[derive(Debug)]
struct Stalls {
    trigger: Trigger,
    fd: OwnedFd,
    alarm: Alarm,
    /// Beside inotify, on a kernel that may never ring it.
    timer: Option<Alarm>,
}

impl Stalls {
    fn open(cgroup: &Cgroup, trigger: Trigger) -> Result<Self> {
        let request = trigger.request()?;
        let dir = files::unified(cgroup, trigger.resource.file())?;
        let alarm = Alarm::on_change(dir, trigger.resource.file())?;
        let may_not_ring = matches!(alarm, Alarm::Watch(_)) && !kernel::announces_triggers();
        let timer = may_not_ring.then(Alarm::timer).transpose()?;
        let fd = trigger.set(dir, &request)?;
        let mut stalls = Self {
            trigger,
            fd,
            alarm,
            timer,
        };
        // Our own write has rung the alarm.
        stalls.take()?;
        Ok(stalls)
    }

    fn alarms(&self) -> impl Iterator<Item = &Alarm> {
        std::iter::once(&self.alarm).chain(&self.timer)
    }
}

impl EventSource for Stalls {
    type Event = Trigger;

    fn descriptors(&self) -> impl Iterator<Item = (BorrowedFd<'_>, EpollFlags)> {
        self.alarms()
            .map(|alarm| (alarm.as_fd(), EpollFlags::EPOLLIN))
    }

    fn take(&mut self) -> Result<Option<Trigger>> {
        self.alarms().try_for_each(Alarm::clear)?;
        let ready = poll(self.fd.as_fd(), PollFlags::POLLPRI, Duration::ZERO)?;
        if ready.contains(PollFlags::POLLERR) {
            let file = self.trigger.resource.file().as_bytes();
            let cause = "the cgroup was removed, or its cgroup.pressure was set to 0";
            return Err(Error::new(ErrorKind::Removed, file, cause));
        }
        Ok(ready.contains(PollFlags::POLLPRI).then_some(self.trigger))
    }
}
