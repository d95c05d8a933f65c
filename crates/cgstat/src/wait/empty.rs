//! Waiting for the last process to leave a cgroup.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::poll::PollFlags;
use nix::sys::epoll::EpollFlags;

use super::alarm::Alarm;
use super::files;
use super::waiter::{EventSource, Waiter, poll, waiter};
use crate::v2::{CGROUP_EVENTS, CgroupEvents};
use crate::{Cgroup, Error, ErrorKind, Held, Result};

const FILE: &str = CGROUP_EVENTS.name();

/// How an [`EmptyWaiter`] found its cgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Emptied {
    /// No live process is in it or below it. Its final figures can still be read.
    Empty,
    /// It was removed, as only an empty cgroup can be. Later calls fail with
    /// [`ErrorKind::Removed`].
    Removed,
}

waiter! {
    /// Waits until a cgroup and its descendants have no live process, from [`Cgroup::empty_waiter`].
    ///
    /// It is ready at once if the cgroup is empty already, so make it after the job has started. It
    /// reports again each time that the cgroup empties anew, unless it has refilled by the time of
    /// the call.
    ///
    /// **[`Empty`](Emptied::Empty) may repeat**, so do not count jobs by it. The kernel's notice does
    /// not say what changed: one that comes late, or for freezing or thawing an empty cgroup, looks
    /// just like a job that came and went between two calls.
    EmptyWaiter(Emptying) -> Emptied
}

impl Cgroup {
    /// Starts to wait for the cgroup to empty, through `cgroup.events`. This only reads.
    ///
    /// That file is in the v2 tree, so on a hybrid host it is the processes there that count. On a
    /// v1 host, and for the host's root, the error is [`Unsupported`](ErrorKind::Unsupported).
    pub fn empty_waiter(&self) -> Result<EmptyWaiter> {
        Waiter::new(self, Emptying::open(self)).map(EmptyWaiter)
    }
}

#[derive(Debug)]
struct Emptying {
    events: Held<CgroupEvents>,
    removal: Alarm,
    /// Whether the last thing that the caller was told is that the cgroup is empty.
    reported: bool,
}

impl Emptying {
    fn open(cgroup: &Cgroup) -> Result<Self> {
        let dir = files::unified(cgroup, FILE)?;
        let hold = || {
            dir.hold(CGROUP_EVENTS).map_err(|error| match error.kind() {
                ErrorKind::NotFound => files::missing(dir, FILE, "the root cgroup never empties"),
                _ => error,
            })
        };
        let removal = Alarm::on_removal(dir)?;
        let mut events = hold()?;
        if is_empty(&mut events)? {
            // A file that has never been read signals at once.
            events = hold()?;
        }
        Ok(Self {
            events,
            removal,
            reported: false,
        })
    }
}

fn is_empty(events: &mut Held<CgroupEvents>) -> Result<bool> {
    let cause = "expected a line for `populated`";
    let populated = events.read()?.populated();
    Ok(!populated.ok_or_else(|| Error::new(ErrorKind::Malformed, FILE.as_bytes(), cause))?)
}

impl EventSource for Emptying {
    type Event = Emptied;

    const REMOVAL: Option<Emptied> = Some(Emptied::Removed);

    fn descriptors(&self) -> impl Iterator<Item = (BorrowedFd<'_>, EpollFlags)> {
        [
            (self.events.as_fd(), EpollFlags::EPOLLPRI),
            (self.removal.as_fd(), EpollFlags::EPOLLIN),
        ]
        .into_iter()
    }

    fn take(&mut self) -> Result<Option<Emptied>> {
        self.removal.clear()?;
        // The contents cannot tell a cgroup that stayed empty from one that filled and emptied.
        if self.reported
            && poll(self.events.as_fd(), PollFlags::POLLPRI, Duration::ZERO)?.is_empty()
        {
            return Ok(None);
        }
        self.reported = is_empty(&mut self.events)?;
        Ok(self.reported.then_some(Emptied::Empty))
    }
}
