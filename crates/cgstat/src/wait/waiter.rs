//! What all waiters share: one readable descriptor in front of the kernel's several.

use std::fmt::Debug;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

use crate::{Cgroup, Error, ErrorKind, Result};

/// The kernel's descriptors behind one kind of waiter.
pub(super) trait EventSource: Debug {
    type Event;

    /// The event that stands for the cgroup's removal, where that is not a failure.
    const REMOVAL: Option<Self::Event> = None;

    /// Each descriptor, with the readiness by which it signals. Polling must not clear that.
    fn descriptors(&self) -> impl Iterator<Item = (BorrowedFd<'_>, EpollFlags)>;

    /// Clears the readiness of every descriptor, and says what had happened.
    fn take(&mut self) -> Result<Option<Self::Event>>;
}

/// A cgroup's files are always readable, and signal with `POLLPRI`, which many reactors cannot wait
/// for. An epoll descriptor that holds them is readable just when one of them signals.
#[derive(Debug)]
pub(super) struct Waiter<S> {
    epoll: Epoll,
    /// Kept after an error too, because closing an inotify instance blocks for milliseconds.
    source: S,
    error: Option<Error>,
    cgroup: PathBuf,
}

impl<S: EventSource> Waiter<S> {
    pub fn new(cgroup: &Cgroup, source: Result<S>) -> Result<Self> {
        let named = |error: Error| error.in_cgroup(cgroup.path());
        let os = |errno| named(Error::os(errno, b"epoll"));
        let source = source.map_err(named)?;
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).map_err(os)?;
        for (fd, flags) in source.descriptors() {
            epoll.add(fd, EpollEvent::new(flags, 0)).map_err(os)?;
        }
        Ok(Self {
            epoll,
            source,
            error: None,
            cgroup: cgroup.path().to_owned(),
        })
    }

    pub fn try_wait(&mut self) -> Result<Option<S::Event>> {
        if let Some(error) = &self.error {
            return Err(error.clone());
        }
        let error = match self.source.take() {
            Ok(event) => return Ok(event),
            Err(error) if error.raw_os_error() == Some(Errno::ENODEV as i32) => error.explained(
                ErrorKind::Removed,
                "the cgroup was removed, or this file's controller was turned off",
            ),
            Err(error) => error,
        };
        let error = error.in_cgroup(&self.cgroup);
        // A removed cgroup's files signal for ever.
        for (fd, _) in self.source.descriptors() {
            let _ = self.epoll.delete(fd);
        }
        self.error = Some(error.clone());
        match S::REMOVAL {
            Some(event) if error.kind() == ErrorKind::Removed => Ok(Some(event)),
            _ => Err(error),
        }
    }

    pub fn wait(&mut self, timeout: Duration) -> Result<Option<S::Event>> {
        let start = Instant::now();
        loop {
            let event = self.try_wait()?;
            let left = timeout.saturating_sub(start.elapsed());
            if event.is_some() || left.is_zero() {
                return Ok(event);
            }
            poll(self.as_fd(), PollFlags::POLLIN, left)
                .map_err(|error| error.in_cgroup(&self.cgroup))?;
        }
    }
}

impl<S> AsFd for Waiter<S> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.0.as_fd()
    }
}

/// What `fd` is ready for. That is nothing after the timeout, or after a signal.
pub(super) fn poll(fd: BorrowedFd<'_>, flags: PollFlags, timeout: Duration) -> Result<PollFlags> {
    // Rounding down would spin through the last millisecond.
    let millis = timeout.as_nanos().div_ceil(1_000_000);
    let timeout = PollTimeout::try_from(millis).unwrap_or(PollTimeout::MAX);
    let mut fds = [PollFd::new(fd, flags)];
    match nix::poll::poll(&mut fds, timeout) {
        Ok(_) | Err(Errno::EINTR) => Ok(fds[0].revents().unwrap_or(PollFlags::empty())),
        Err(errno) => Err(Error::os(errno, b"poll")),
    }
}

/// Declares a public waiter around an [`EventSource`].
macro_rules! waiter {
    ($(#[$doc:meta])+ $type:ident($source:ty) -> $event:ty) => {
        $(#[$doc])+
        ///
        /// The [module's page](crate::wait) says how to poll it, and what happens after an error.
        #[derive(Debug)]
        pub struct $type($crate::wait::waiter::Waiter<$source>);

        impl $type {
            /// Takes what has happened since the last call, if anything, and re-arms the descriptor.
            /// It does not block.
            pub fn try_wait(&mut self) -> $crate::Result<Option<$event>> {
                self.0.try_wait()
            }

            /// Blocks until [`try_wait`](Self::try_wait) has something, or gives `None` after
            /// `timeout`. With `Duration::MAX` it waits for ever. A signal does not end the wait.
            pub fn wait(&mut self, timeout: std::time::Duration) -> $crate::Result<Option<$event>> {
                self.0.wait(timeout)
            }
        }

        /// The descriptor is readable when it is time to call `try_wait`. It stays open and the same
        /// until the waiter is dropped, even after an error.
        impl std::os::fd::AsFd for $type {
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                self.0.as_fd()
            }
        }

        impl std::os::fd::AsRawFd for $type {
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                std::os::fd::AsFd::as_fd(self).as_raw_fd()
            }
        }
    };
}
pub(super) use waiter;
