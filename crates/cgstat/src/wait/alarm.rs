//! Wakes a waiter for what polling its files cannot show.
//!
//! Removing a cgroup wakes nobody who polls its files, and cancels a notification that the kernel
//! had put off. And polling a trigger consumes its event. inotify sees both, and where it cannot be
//! had, a timer makes the waiter look.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::AtFlags;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::stat::{fstat, fstatat};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use crate::{Dir, Error, Result};

/// A quarter of the default `fs.inotify.max_user_instances`, which all of a user's programs share.
const MAX_INSTANCES: usize = 32;
const TICK: Duration = Duration::from_secs(1);

static INSTANCES: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug)]
pub(super) enum Alarm {
    Watch(Instance),
    Timer(TimerFd),
}

impl Alarm {
    /// Rings when the cgroup at `dir` is removed. Only its parent is told of that.
    pub fn on_removal(dir: &Dir) -> Result<Self> {
        if is_top_of_mount(dir) {
            return Self::timer();
        }
        Self::on(dir, "..", AddWatchFlags::IN_DELETE)
    }

    /// Rings when the file at `path` below `dir` is written to, or the kernel announces it.
    pub fn on_change(dir: &Dir, path: &str) -> Result<Self> {
        Self::on(dir, path, AddWatchFlags::IN_MODIFY)
    }

    /// Adds what [`on_change`](Self::on_change) watches, if that file can be watched.
    pub fn also_on_change(&self, dir: &Dir, path: &str) {
        if let Self::Watch(instance) = self {
            instance.watch(dir, path, AddWatchFlags::IN_MODIFY);
        }
    }

    fn on(dir: &Dir, path: &str, events: AddWatchFlags) -> Result<Self> {
        match Instance::new() {
            Some(instance) if instance.watch(dir, path, events) => Ok(Self::Watch(instance)),
            _ => Self::timer(),
        }
    }

    pub fn timer() -> Result<Self> {
        let os = |errno| Error::os(errno, b"timerfd");
        let flags = TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC;
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, flags).map_err(os)?;
        let ticks = Expiration::Interval(TICK.into());
        timer.set(ticks, TimerSetTimeFlags::empty()).map_err(os)?;
        Ok(Self::Timer(timer))
    }

    /// Call this before looking at the cgroup, so that what happens during the look rings again.
    pub fn clear(&self) -> Result<()> {
        // An inotify event must fit whole, and a sibling's name may have 4,095 bytes.
        let mut buffer = [0; 8192];
        loop {
            match nix::unistd::read(self, &mut buffer) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(Errno::EAGAIN) => return Ok(()),
                Err(errno) => return Err(Error::os(errno, b"inotify or timerfd")),
            }
        }
    }
}

impl AsFd for Alarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Watch(instance) => instance.0.as_fd(),
            Self::Timer(timer) => timer.as_fd(),
        }
    }
}

/// Whether `..` leads out of the cgroup file system.
pub(super) fn is_top_of_mount(dir: &Dir) -> bool {
    match (fstat(dir), fstatat(dir, c"..", AtFlags::empty())) {
        (Ok(own), Ok(parent)) => own.st_dev != parent.st_dev || own.st_ino == parent.st_ino,
        _ => true,
    }
}

/// An inotify instance that counts towards [`MAX_INSTANCES`].
#[derive(Debug)]
pub(super) struct Instance(Inotify);

impl Instance {
    fn new() -> Option<Self> {
        if INSTANCES.fetch_add(1, Ordering::Relaxed) < MAX_INSTANCES {
            if let Ok(inotify) = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC) {
                return Some(Self(inotify));
            }
        }
        INSTANCES.fetch_sub(1, Ordering::Relaxed);
        None
    }

    fn watch(&self, dir: &Dir, path: &str, events: AddWatchFlags) -> bool {
        // inotify takes only paths, and the cgroup's own may be too long, or another's by now.
        let path = format!("/proc/thread-self/fd/{}/{path}", dir.as_fd().as_raw_fd());
        self.0.add_watch(path.as_str(), events).is_ok()
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        INSTANCES.fetch_sub(1, Ordering::Relaxed);
    }
}
