//! An inotify instance that counts its watches against a budget.

use std::fmt::{Display, Write};
use std::mem::MaybeUninit;
use std::num::NonZeroI32;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cgstat::Dir;
// nix allocates for each event, and its buffer cannot hold one for a name of 4,095 bytes.
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::telemetry::{ErrorKind, Telemetry};

const BUFFER_BYTES: usize = 16 * 1024;
/// The kernel's default before 5.11.
const ASSUMED_USER_LIMIT: usize = 8192;

/// The watches that all instances may have between them.
pub struct WatchBudget {
    used: AtomicUsize,
    limit: AtomicUsize,
}

impl WatchBudget {
    /// The default is half of what the user may have, since systemd and container runtimes draw on
    /// root's allowance too.
    pub fn new(limit: Option<usize>) -> Self {
        let limit = limit.unwrap_or_else(|| {
            let text = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches");
            text.unwrap_or_default()
                .trim()
                .parse()
                .unwrap_or(ASSUMED_USER_LIMIT)
                / 2
        });
        Self {
            used: 0.into(),
            limit: limit.into(),
        }
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Watch(NonZeroI32);

pub struct Event<'a> {
    /// `None` means that events were lost.
    pub watch: Option<Watch>,
    pub mask: ReadFlags,
    pub name: &'a [u8],
}

pub struct Inotify {
    instance: OwnedFd,
    budget: Arc<WatchBudget>,
    watches: usize,
    path: String,
    telemetry: Arc<Telemetry>,
}

impl Inotify {
    pub fn new(budget: &Arc<WatchBudget>, telemetry: &Arc<Telemetry>) -> Option<Self> {
        if budget.limit.load(Relaxed) == 0 {
            return None;
        }
        let instance = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)
            .inspect_err(|errno| report(telemetry, "inotify is not available", errno))
            .ok()?;
        Some(Self {
            instance,
            budget: budget.clone(),
            watches: 0,
            path: String::new(),
            telemetry: telemetry.clone(),
        })
    }

    pub fn is_full(&self) -> bool {
        self.budget.used() >= self.budget.limit.load(Relaxed)
    }

    /// Watches the file `name` in `dir`, or `dir` itself if `name` is empty.
    pub fn add(&mut self, dir: &Dir, name: &str, mask: WatchFlags) -> Option<Watch> {
        if self.is_full() {
            return None;
        }
        // Going through the descriptor works at any depth, and cannot reach a successor.
        self.path.clear();
        let _ = write!(
            self.path,
            "/proc/self/fd/{}/{name}",
            dir.as_fd().as_raw_fd()
        );
        match inotify::add_watch(&self.instance, self.path.as_str(), mask) {
            Ok(descriptor) => {
                self.watches += 1;
                self.budget.used.fetch_add(1, Relaxed);
                NonZeroI32::new(descriptor).map(Watch)
            }
            Err(Errno::NOENT) => None,
            Err(Errno::NOSPC) => {
                // Gives up on further watches until some of ours are removed.
                self.budget.limit.store(self.budget.used(), Relaxed);
                report(
                    &self.telemetry,
                    "no inotify watch is left",
                    "raise fs.inotify.max_user_watches and restart the exporter",
                );
                None
            }
            Err(errno) => {
                report(&self.telemetry, "cannot watch a cgroup", errno);
                None
            }
        }
    }

    /// The kernel keeps the watch of a removed cgroup until it is told otherwise.
    pub fn remove(&mut self, watch: Watch) {
        // Fails only if the watch is gone already.
        let _ = inotify::remove_watch(&self.instance, watch.0.get());
        self.watches -= 1;
        self.budget.used.fetch_sub(1, Relaxed);
    }

    /// Passes one buffer of queued events to `handle`. False if there were none.
    pub fn read(&self, mut handle: impl FnMut(Event<'_>)) -> bool {
        let mut buffer = [MaybeUninit::uninit(); BUFFER_BYTES];
        let mut reader = inotify::Reader::new(&self.instance, &mut buffer);
        loop {
            match reader.next() {
                Ok(event) => {
                    let watch = NonZeroI32::new(event.wd().max(0)).map(Watch);
                    if watch.is_none() {
                        report(&self.telemetry, "inotify lost events", "its queue was full");
                    }
                    let name = event.file_name().unwrap_or_default().to_bytes();
                    handle(Event {
                        watch,
                        mask: event.events(),
                        name,
                    });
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
}

impl Drop for Inotify {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.watches, Relaxed);
    }
}

impl AsFd for Inotify {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.instance.as_fd()
    }
}

fn report(telemetry: &Telemetry, what: &str, why: impl Display) {
    let message =
        format_args!("{what}: {why}; scrapes stay right but cost more, and exits may be missed");
    telemetry.errors.report(ErrorKind::Watch, message);
}
