//! Memory events on v1: eventfds, registered through `cgroup.event_control`.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use nix::errno::Errno;
use nix::sys::epoll::EpollFlags;
use nix::sys::eventfd::{EfdFlags, EventFd};

use super::files;
use super::memory::MemoryEvent;
use super::waiter::EventSource;
use crate::error::optional;
use crate::v1::{self, OomControl};
use crate::{Cgroup, Controller, Dir, Error, ErrorKind, File, Held, Result, Version};

const CONTROL: &str = "cgroup.event_control";
const NO_EVENTS: &str = "this kernel has no memory events on cgroup v1: poll instead";
const PRESSURE_LEVEL: File<()> = File::new("memory.pressure_level");
/// Only the host's root has this file.
const RELEASE_AGENT: File<()> = File::new("release_agent");

#[derive(Debug)]
pub(super) struct EventFds {
    /// The kernel signals an OOM to every cgroup below the limit, so ancestors need none.
    oom: EventFd,
    /// Reclaim is signalled only where the limit is and above: one for each level, nearest first.
    reclaim: Vec<EventFd>,
    /// Removal signals each eventfd as an event does. This file tells them apart.
    own_file: Held<OomControl>,
}

impl EventFds {
    pub fn open(cgroup: &Cgroup, dir: &Dir) -> Result<Self> {
        files::require_cgroupfs(dir, CONTROL)?;
        let oom = register(dir, v1::MEMORY_OOM_CONTROL, "")?;
        let mut reclaim = vec![register(dir, PRESSURE_LEVEL, "low,hierarchy")?];
        for ancestor in cgroup.ancestors() {
            let ancestor = ancestor?;
            let Some((dir, Version::V1)) = ancestor.dir(Controller::Memory) else {
                let cause = "an ancestor's memory cgroup could not be opened";
                return Err(files::no_dir(&ancestor, CONTROL, cause));
            };
            // The root has no limit: its reclaim is the whole host's.
            if optional(dir.hold(RELEASE_AGENT))?.is_none() {
                reclaim.push(register(dir, PRESSURE_LEVEL, "low,local")?);
            }
        }
        Ok(Self {
            oom,
            reclaim,
            own_file: dir.hold(v1::MEMORY_OOM_CONTROL)?,
        })
    }
}

/// The registration lasts until the eventfd is closed.
fn register<T>(dir: &Dir, subject: File<T>, arguments: &str) -> Result<EventFd> {
    let control = files::open_to_write(dir, CONTROL, NO_EVENTS)?;
    let subject = dir.hold(subject)?;
    let eventfd = EventFd::from_flags(EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_CLOEXEC)
        .map_err(|errno| Error::os(errno, b"eventfd"))?;
    let numbers = (eventfd.as_raw_fd(), subject.as_fd().as_raw_fd());
    let request = format!("{} {} {arguments}", numbers.0, numbers.1);
    match nix::unistd::write(control, request.as_bytes()) {
        Ok(_) => Ok(eventfd),
        Err(errno) => {
            let error = Error::os(errno, CONTROL.as_bytes());
            Err(match errno {
                Errno::EOPNOTSUPP => error.explained(ErrorKind::Unsupported, NO_EVENTS),
                _ => error,
            })
        }
    }
}

fn take_count(eventfd: &EventFd) -> Result<u64> {
    match eventfd.read() {
        Err(Errno::EAGAIN) => Ok(0),
        count => count.map_err(|errno| Error::os(errno, b"eventfd")),
    }
}

impl EventSource for EventFds {
    type Event = MemoryEvent;

    fn descriptors(&self) -> impl Iterator<Item = (BorrowedFd<'_>, EpollFlags)> {
        let all = self.reclaim.iter().chain([&self.oom]);
        all.map(|eventfd| (eventfd.as_fd(), EpollFlags::EPOLLIN))
    }

    fn take(&mut self) -> Result<Option<MemoryEvent>> {
        let mut event = MemoryEvent::NONE;
        event.oom = Some(take_count(&self.oom)?);
        for (levels_up, eventfd) in self.reclaim.iter().enumerate() {
            let count = take_count(eventfd)?;
            event.reclaims = Some(event.reclaims.unwrap_or(0).saturating_add(count));
            if count > 0 {
                event.levels_up.get_or_insert(levels_up);
            }
        }
        // The files go before removal is signalled. So if this one is still here, the counts are real.
        self.own_file.read()?;
        Ok(event.if_any())
    }
}
