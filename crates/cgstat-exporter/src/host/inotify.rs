//! An inotify instance that counts its watches against a budget.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::fs;
use std::mem::MaybeUninit;
use std::num::NonZeroI32;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
// nix allocates for each event, and its buffer cannot hold one for a name of 4,095 bytes.
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::watch_budget::{Purpose, WatchBudget, setting};
use crate::telemetry::{ErrorKind, Telemetry};

const BUFFER_BYTES: usize = 16 * 1024;
/// The kernel's default.
const ASSUMED_QUEUE_LENGTH: usize = 16_384;
/// The wait after `poll` has failed, which it does for lack of memory or descriptors.
const POLL_RETRY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Watch(NonZeroI32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unwatched {
    /// The file is not there.
    Absent,
    /// The kernel refused it, for lack of permission as a rule. For a cgroup, that has been reported.
    Refused,
    /// The budget or the kernel has no room for it now.
    NoRoom,
}

pub struct Event<'a> {
    /// `None` means that events were lost.
    pub watch: Option<Watch>,
    pub mask: ReadFlags,
    pub name: &'a [u8],
}

pub struct Inotify {
    instance: Arc<OwnedFd>,
    budget: Arc<WatchBudget>,
    purpose: Purpose,
    /// How often each was added: a renamed directory gets the watch that its old name still has.
    watches: BTreeMap<Watch, u32>,
    queue_length: usize,
    /// Since the queue was last read. Each removal queues an event.
    removals: usize,
    path: String,
    telemetry: Arc<Telemetry>,
}

impl Inotify {
    pub fn new(
        budget: &Arc<WatchBudget>,
        purpose: Purpose,
        telemetry: &Arc<Telemetry>,
    ) -> Option<Self> {
        if budget.is_off() {
            return None;
        }
        let instance = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)
            .inspect_err(|errno| report(telemetry, "inotify is not available", errno))
            .ok()?;
        Some(Self {
            instance: Arc::new(instance),
            budget: budget.clone(),
            purpose,
            watches: BTreeMap::new(),
            queue_length: setting("max_queued_events").unwrap_or(ASSUMED_QUEUE_LENGTH),
            removals: 0,
            path: String::new(),
            telemetry: telemetry.clone(),
        })
    }

    pub fn budget(&self) -> &WatchBudget {
        &self.budget
    }

    /// How many events the kernel queues before it loses some.
    pub fn queue_length(&self) -> usize {
        self.queue_length
    }

    /// Watches the file `name` in `dir`, or `dir` itself if `name` is empty.
    ///
    /// The new watch replaces `old`, and is the same one if that still holds. Unlike removing and
    /// adding, that queues no event, so recovering from an overflow cannot cause the next.
    pub fn add(
        &mut self,
        (dir, name): (&impl AsFd, &str),
        mask: WatchFlags,
        old: Option<Watch>,
    ) -> Result<Watch, Unwatched> {
        let old = old.filter(|old| self.watches.contains_key(old));
        if old.is_none() && !self.budget.take(self.purpose) {
            return Err(Unwatched::NoRoom);
        }
        // Going through the descriptor works at any depth, and cannot reach a successor.
        self.path.clear();
        let _ = write!(
            self.path,
            "/proc/self/fd/{}/{name}",
            dir.as_fd().as_raw_fd()
        );
        let added = self.add_watch(self.path.as_str(), mask);
        let paid_for = self.watches.len() + usize::from(old.is_none());
        if let Ok(watch) = added {
            *self.watches.entry(watch).or_default() += 1;
        }
        if let Some(old) = old {
            self.drop_one(old);
        }
        self.settle(paid_for);
        added.map_err(|errno| match errno {
            Errno::NOENT if !name.is_empty() => Unwatched::Absent,
            Errno::NOSPC | Errno::NOMEM => {
                self.budget.ran_out();
                Unwatched::NoRoom
            }
            errno => {
                if self.purpose != Purpose::Records {
                    report(&self.telemetry, "cannot watch a cgroup", errno);
                }
                Unwatched::Refused
            }
        })
    }

    /// The kernel keeps the watch of a removed cgroup until it is told otherwise.
    pub fn remove(&mut self, watch: Watch) {
        let paid_for = self.watches.len();
        self.drop_one(watch);
        self.settle(paid_for);
    }

    /// Removes the newest watch, and says which it was.
    pub fn remove_newest(&mut self) -> Option<Watch> {
        let (watch, _) = self.watches.pop_last()?;
        self.remove_watch(watch);
        self.budget.release(self.purpose, 1);
        Some(watch)
    }

    /// Whether removals will overflow the queue unless it is read soon.
    pub fn needs_reading(&self) -> bool {
        // One buffer takes this many events without a name, twice over.
        self.removals >= (self.queue_length / 4).min(BUFFER_BYTES / 32)
    }

    /// Adds up to `wanted` watches and removes them again. Gives their number if the kernel refused
    /// one. Each needs a file of its own that this instance does not watch; they are below `tree`.
    pub fn count_free(
        &mut self,
        tree: &Path,
        wanted: usize,
        mut handle: impl FnMut(Event<'_>),
    ) -> Option<usize> {
        let mut added = Vec::new();
        let mut is_refused = false;
        let files = [Path::new("/proc").into()].into_iter();
        for file in files.chain(files_below(tree, wanted)).take(wanted) {
            match self.add_watch(file, WatchFlags::DELETE_SELF | WatchFlags::DONT_FOLLOW) {
                Ok(watch) if !self.watches.contains_key(&watch) => added.push(watch),
                Err(Errno::NOSPC) => {
                    is_refused = true;
                    break;
                }
                _ => {}
            }
        }
        for &watch in &added {
            self.remove_watch(watch);
            if self.needs_reading() {
                self.read(&mut handle);
            }
        }
        self.read(&mut handle);
        is_refused.then_some(added.len())
    }

    /// Passes one buffer of queued events to `handle`. False if there were none.
    pub fn read(&mut self, mut handle: impl FnMut(Event<'_>)) -> bool {
        let mut buffer = [MaybeUninit::uninit(); BUFFER_BYTES];
        let mut reader = inotify::Reader::new(&*self.instance, &mut buffer);
        self.removals = 0;
        loop {
            match reader.next() {
                Ok(event) => {
                    let (watch, mask) = (NonZeroI32::new(event.wd().max(0)), event.events());
                    let name = event.file_name().unwrap_or_default().to_bytes();
                    match watch.map(Watch) {
                        None => {
                            report(&self.telemetry, "inotify lost events", "its queue was full")
                        }
                        // Nobody waits for the events of a watch that has been removed.
                        Some(watch) if !self.watches.contains_key(&watch) => {
                            if reader.is_buffer_empty() {
                                return true;
                            }
                            continue;
                        }
                        Some(watch) if mask.contains(ReadFlags::IGNORED) => {
                            self.watches.remove(&watch);
                            self.budget.release(self.purpose, 1);
                        }
                        Some(_) => {}
                    }
                    let watch = watch.map(Watch);
                    handle(Event { watch, mask, name });
                }
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => return false,
                Err(errno) => {
                    report(&self.telemetry, "cannot read inotify events", errno);
                    handle(Event {
                        watch: None,
                        mask: ReadFlags::QUEUE_OVERFLOW,
                        name: b"",
                    });
                    return false;
                }
            }
            if reader.is_buffer_empty() {
                return true;
            }
        }
    }

    /// For waiting without keeping others from this instance.
    pub fn waiter(&self) -> Waiter {
        Waiter {
            instance: Some(self.instance.clone()),
            ..Waiter::for_bell(&self.budget, self.purpose)
        }
    }

    fn add_watch(&self, path: impl rustix::path::Arg, mask: WatchFlags) -> Result<Watch, Errno> {
        let descriptor = inotify::add_watch(&*self.instance, path, mask)?;
        NonZeroI32::new(descriptor).map(Watch).ok_or(Errno::INVAL)
    }

    fn drop_one(&mut self, watch: Watch) {
        if let Some(count) = self.watches.get_mut(&watch) {
            *count -= 1;
            if *count == 0 {
                self.watches.remove(&watch);
                self.remove_watch(watch);
            }
        }
    }

    fn remove_watch(&mut self, watch: Watch) {
        // Fails only if the watch is gone already.
        let _ = inotify::remove_watch(&*self.instance, watch.0.get());
        self.removals += 1;
    }

    /// Returns to the budget what was taken from it and is not in use.
    fn settle(&self, paid_for: usize) {
        (self.budget).release(self.purpose, paid_for.saturating_sub(self.watches.len()));
    }
}

impl Drop for Inotify {
    fn drop(&mut self) {
        self.budget.release(self.purpose, self.watches.len());
    }
}

pub struct Waiter {
    instance: Option<Arc<OwnedFd>>,
    budget: Arc<WatchBudget>,
    purpose: Purpose,
}

impl Waiter {
    /// One that events do not wake.
    pub fn for_bell(budget: &Arc<WatchBudget>, purpose: Purpose) -> Self {
        Self {
            instance: None,
            budget: budget.clone(),
            purpose,
        }
    }

    /// Returns on an event, on the budget's bell, or after `timeout`. True if it was the bell.
    pub fn wait(&self, timeout: Option<Duration>) -> bool {
        let bell = self.budget.bell(self.purpose);
        let instance = self.instance.as_ref().map_or(bell, |it| it.as_fd());
        let mut waiting = [bell, instance].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let timeout = timeout.map_or(PollTimeout::NONE, |time| {
            // Rounded up, so that the caller finds its time has come.
            PollTimeout::try_from(time.as_micros().div_ceil(1000)).unwrap_or(PollTimeout::MAX)
        });
        if poll(&mut waiting, timeout).is_err_and(|errno| errno != nix::errno::Errno::EINTR) {
            std::thread::sleep(POLL_RETRY);
        }
        let is_rung = waiting[0].any() == Some(true);
        if is_rung {
            self.budget.silence(self.purpose);
        }
        is_rung
    }
}

/// The files in the first `most` directories of `tree`. Nothing is listed before one is asked for.
fn files_below(tree: &Path, most: usize) -> impl Iterator<Item = std::path::PathBuf> {
    let (mut directories, mut listed) = (vec![tree.to_owned()], 0);
    let listings = std::iter::from_fn(move || {
        let entries = fs::read_dir(directories.get(listed)?).into_iter().flatten();
        listed += 1;
        let mut files = Vec::new();
        for entry in entries.flatten().take(most) {
            match entry.file_type() {
                Ok(kind) if kind.is_file() => files.push(entry.path()),
                Ok(kind) if kind.is_dir() && directories.len() < most => {
                    directories.push(entry.path());
                }
                _ => {}
            }
        }
        Some(files)
    });
    listings.flatten()
}

fn report(telemetry: &Telemetry, what: &str, why: impl Display) {
    let message =
        format_args!("{what}: {why}; scrapes stay right but cost more, and exits may be missed");
    telemetry.errors.report(ErrorKind::Watch, message);
}
