//! Memory events on v2: the counts in `memory.events`, at each level.

use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::epoll::EpollFlags;

use super::alarm::{Alarm, is_top_of_mount};
use super::files;
use super::memory::{MemoryEvent, NO_CONTROLLER};
use super::waiter::EventSource;
use crate::error::optional;
use crate::v2::{self, MemoryEvents};
use crate::{Cgroup, Controllers, Dir, File, Held, Hierarchy, Result};

pub(super) const FILE: &str = v2::MEMORY_EVENTS.name();

#[derive(Debug)]
pub(super) struct EventFiles {
    /// Nearest first. The first is the cgroup that our memory is charged to.
    levels: Vec<Level>,
    /// Shows the removal of a cgroup that has no `memory.events` of its own.
    own_file: Option<Held<Controllers>>,
    removal: Option<Alarm>,
}

#[derive(Debug)]
struct Level {
    levels_up: usize,
    file: Held<MemoryEvents>,
    last: MemoryEvents,
}

impl EventFiles {
    pub fn open(cgroup: &Cgroup, dir: &Dir) -> Result<Self> {
        files::require_cgroupfs(dir, FILE)?;
        let removal = (!holds_this_process(dir)).then(|| Alarm::on_removal(dir));
        let mut events = Self {
            levels: Vec::new(),
            own_file: None,
            removal: removal.transpose()?,
        };
        events.add(0, dir)?;
        if events.levels.is_empty() {
            events.own_file = optional(dir.hold(v2::CGROUP_CONTROLLERS))?;
            if events.own_file.is_none() {
                return Err(files::missing(dir, FILE, NO_CONTROLLER));
            }
        }
        for (levels_up, ancestor) in (1..).zip(cgroup.ancestors()) {
            events.add(levels_up, files::unified(&ancestor?, FILE)?)?;
        }
        if events.levels.is_empty() {
            return Err(files::missing(dir, FILE, NO_CONTROLLER));
        }
        Ok(events)
    }

    fn add(&mut self, levels_up: usize, dir: &Dir) -> Result<()> {
        let open = |file| optional(Level::open(levels_up, dir, file));
        if !self.levels.is_empty() {
            // An ancestor's `memory.events` also counts siblings at limits of their own. Before
            // Linux 5.2 it did not, and there was no local file.
            match open(v2::MEMORY_EVENTS_LOCAL)? {
                Some(level) => self.levels.push(level),
                None => self.levels.extend(open(v2::MEMORY_EVENTS)?),
            }
        } else if let Some(level) = open(v2::MEMORY_EVENTS)? {
            self.levels.push(level);
            // Turning the controller off removes the file as silently as `rmdir` does.
            if let Some(alarm) = &self.removal {
                alarm.also_on_change(dir, "../cgroup.subtree_control");
            }
        }
        Ok(())
    }
}

/// Whether `dir` is a container's own cgroup, seen from inside. Its parent cannot be watched, but it
/// cannot be removed either, so it needs no timer.
fn holds_this_process(dir: &Dir) -> bool {
    let top_above_us = || {
        let hierarchy = Hierarchy::discover().ok()?;
        hierarchy.current().ok()?.unified()?;
        hierarchy.root().ok()?.unified()?.id().ok()
    };
    is_top_of_mount(dir) && top_above_us().is_some_and(|id| dir.id() == Ok(id))
}

impl Level {
    fn open(levels_up: usize, dir: &Dir, file: File<MemoryEvents>) -> Result<Self> {
        let mut file = dir.hold(file)?;
        Ok(Self {
            levels_up,
            last: file.read()?,
            file,
        })
    }

    /// Adds what grew here to `event`. Kills above the first level are of other cgroups' processes.
    fn add_growth(&mut self, now: MemoryEvents, is_first: bool, event: &mut MemoryEvent) {
        let add = |sum: &mut Option<u64>, count: fn(&MemoryEvents) -> Option<u64>| {
            let Some((now, last)) = count(&now).zip(count(&self.last)) else {
                return false;
            };
            *sum = Some(sum.unwrap_or(0).saturating_add(now.saturating_sub(last)));
            now > last
        };
        if is_first {
            add(&mut event.oom_kills, MemoryEvents::oom_kill);
        }
        add(&mut event.low, MemoryEvents::low);
        let met_limit = add(&mut event.high, MemoryEvents::high)
            | add(&mut event.max, MemoryEvents::max)
            | add(&mut event.oom, MemoryEvents::oom);
        if met_limit {
            event.levels_up.get_or_insert(self.levels_up);
        }
        self.last = now;
    }
}

impl EventSource for EventFiles {
    type Event = MemoryEvent;

    fn descriptors(&self) -> impl Iterator<Item = (BorrowedFd<'_>, EpollFlags)> {
        let files = self.levels.iter().map(|level| level.file.as_fd());
        let removal = self.removal.iter().map(AsFd::as_fd);
        files
            .map(|fd| (fd, EpollFlags::EPOLLPRI))
            .chain(removal.map(|fd| (fd, EpollFlags::EPOLLIN)))
    }

    fn take(&mut self) -> Result<Option<MemoryEvent>> {
        if let Some(alarm) = &self.removal {
            alarm.clear()?;
        }
        if let Some(file) = &mut self.own_file {
            file.read()?;
        }
        let mut event = MemoryEvent::NONE;
        for (index, level) in self.levels.iter_mut().enumerate() {
            let now = level.file.read()?;
            level.add_growth(now, index == 0, &mut event);
        }
        Ok(event.if_any())
    }
}
