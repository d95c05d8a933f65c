//! Every waiter under every way of polling: no wake is lost, and none repeats.

use std::os::fd::{AsFd, AsRawFd};
use std::thread;
use std::time::Duration;

use cgstat::wait::{Emptied, EmptyWaiter, MemoryWaiter, PressureWaiter};
use cgstat::{Error, ErrorKind};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use tokio::io::{Interest, unix::AsyncFd};

use super::group::{Group, PATIENCE, QUIET, is_readable};

#[derive(Debug, PartialEq)]
pub enum Taken {
    Nothing,
    Event,
    Removed,
}

pub trait AnyWaiter: AsFd + AsRawFd {
    fn take(&mut self, timeout: Duration) -> Taken;
}

fn taken<T>(result: Result<Option<T>, Error>) -> Taken {
    match result {
        Ok(None) => Taken::Nothing,
        Ok(Some(_)) => Taken::Event,
        Err(error) if error.kind() == ErrorKind::Removed => Taken::Removed,
        Err(error) => panic!("{error}"),
    }
}

impl AnyWaiter for EmptyWaiter {
    fn take(&mut self, timeout: Duration) -> Taken {
        match self.wait(timeout) {
            Ok(Some(Emptied::Removed)) => Taken::Removed,
            other => taken(other),
        }
    }
}

impl AnyWaiter for MemoryWaiter {
    fn take(&mut self, timeout: Duration) -> Taken {
        taken(self.wait(timeout))
    }
}

impl AnyWaiter for PressureWaiter {
    fn take(&mut self, timeout: Duration) -> Taken {
        taken(self.wait(timeout))
    }
}

/// Blocks until the waiter's descriptor wakes it.
type Sleep = Box<dyn FnMut()>;

const REACTORS: [&str; 7] = [
    "wait", "poll", "level", "edge", "oneshot", "nested", "tokio",
];

fn register(reactor: &str, waiter: &impl AnyWaiter) -> Option<Sleep> {
    let fd = waiter.as_fd().try_clone_to_owned().unwrap();
    let flags = match reactor {
        "wait" => return None,
        "poll" => return Some(Box::new(move || assert!(is_readable(&fd, PATIENCE)))),
        "tokio" => {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let runtime = builder.enable_all().build().unwrap();
            let _context = runtime.enter();
            #[expect(unsafe_code, reason = "tokio has no safe way to register a descriptor")]
            // SAFETY: an `OwnedFd` stays open and the same until it is dropped.
            let fd = unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) }.unwrap();
            return Some(Box::new(move || {
                let ready = async { tokio::time::timeout(PATIENCE, fd.readable()).await };
                runtime.block_on(ready).unwrap().unwrap().clear_ready();
            }));
        }
        "edge" | "nested" => EpollFlags::EPOLLET,
        "oneshot" => EpollFlags::EPOLLONESHOT,
        _ => EpollFlags::empty(),
    };
    let mut interest = EpollEvent::new(EpollFlags::EPOLLIN | flags, 0);
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).unwrap();
    epoll.add(&fd, interest).unwrap();
    let is_nested = reactor == "nested";
    Some(Box::new(move || {
        // The closure keeps the descriptor open, and so registered.
        let fd = fd.as_fd();
        if flags == EpollFlags::EPOLLONESHOT {
            epoll.modify(fd, &mut interest).unwrap();
        }
        assert!(!is_nested || is_readable(&epoll.0, PATIENCE));
        let timeout = EpollTimeout::try_from(PATIENCE).unwrap();
        assert_eq!(epoll.wait(&mut [EpollEvent::empty()], timeout), Ok(1));
    }))
}

fn next(sleep: &mut Option<Sleep>, waiter: &mut impl AnyWaiter) -> Taken {
    let Some(sleep) = sleep else {
        return waiter.take(PATIENCE);
    };
    for _ in 0..4 {
        sleep();
        let mut taken = Taken::Nothing;
        let allocations = allocation_counter::measure(|| taken = waiter.take(Duration::ZERO));
        assert_eq!(allocations.count_total, 0);
        if taken != Taken::Nothing {
            return taken;
        }
    }
    panic!("it keeps waking with nothing to take");
}

/// Takes the stragglers of an event that is over, until the descriptor stays quiet.
pub fn settle(waiter: &mut impl AnyWaiter) {
    let quiet = (0..8).any(|_| {
        assert_ne!(waiter.take(Duration::ZERO), Taken::Removed);
        !is_readable(&*waiter, QUIET)
    });
    assert!(quiet, "it never goes quiet");
}

/// Leaves the caller time to fall asleep first.
fn soon<T>(action: impl FnOnce() -> T) -> T {
    thread::sleep(Duration::from_millis(200));
    action()
}

/// `open` makes a waiter for a leaf, given it and its parent, and something to drop just before the
/// first event. `cause` brings an event about, for as long as its result is kept.
pub fn check_all<W: AnyWaiter, Before, During: Send>(
    name: &str,
    open: impl Fn(&Group, &Group) -> (W, Before) + Sync,
    cause: impl Fn(&Group) -> During + Sync,
) {
    let check = |reactor: &str| {
        let parent = Group::new(&format!("cgstat-{name}-{reactor}"));
        let leaf = parent.child("leaf");
        let (mut waiter, before) = open(&parent, &leaf);
        assert!(!is_readable(&waiter, QUIET), "readable before any event");

        // An event from before the reactor knows the descriptor, which others have polled since.
        drop(before);
        let during = cause(&leaf);
        assert!(is_readable(&waiter, PATIENCE));
        drop(during);
        assert!(is_readable(&waiter, Duration::ZERO));
        let mut sleep = register(reactor, &waiter);
        assert_eq!(next(&mut sleep, &mut waiter), Taken::Event);
        settle(&mut waiter);

        thread::scope(|scope| {
            let during = scope.spawn(|| soon(|| cause(&leaf)));
            assert_eq!(next(&mut sleep, &mut waiter), Taken::Event);
            drop(during.join().unwrap());
        });
        settle(&mut waiter);

        thread::scope(|scope| {
            scope.spawn(|| soon(|| drop(leaf)));
            // On a busy host, a trigger's last firing can come very late.
            let mut taken = std::iter::repeat_with(|| next(&mut sleep, &mut waiter)).take(2);
            assert!(taken.any(|taken| taken == Taken::Removed));
        });
        assert!(!is_readable(&waiter, QUIET), "readable after removal");
        assert_eq!(waiter.take(Duration::MAX), Taken::Removed);
    };
    thread::scope(|scope| {
        for reactor in REACTORS {
            let thread = thread::Builder::new().name(reactor.to_owned());
            thread.spawn_scoped(scope, || check(reactor)).unwrap();
        }
    });
}
