//! Descriptors that wake a program on memory events, an emptied cgroup or pressure. Linux only.
//!
//! | Waiter | Made by | Wakes when | Needs |
//! |---|---|---|---|
//! | [`MemoryWaiter`] | [`Cgroup::memory_waiter`] | the cgroup or an ancestor meets a memory limit | v2; or v1, mounted writable |
//! | [`EmptyWaiter`] | [`Cgroup::empty_waiter`] | its last process has left | v2 or hybrid |
//! | [`PressureWaiter`] | [`Cgroup::pressure_waiter`] | its tasks stall for longer than a [`Trigger`] allows | v2 or hybrid, and a writable file |
//!
//! ```no_run
//! use std::time::Duration;
//!
//! let job = cgstat::Hierarchy::discover()?.cgroup("/jobs/42")?;
//! match job.empty_waiter()?.wait(Duration::from_secs(60))? {
//!     Some(how) => println!("the job is over: {how:?}"),
//!     None => println!("it is still running"),
//! }
//! # Ok::<(), cgstat::Error>(())
//! ```
//!
//! # With a reactor
//!
//! Register a waiter for **plain readability** (`POLLIN`), level- or edge-triggered, with `poll`,
//! `epoll`, tokio, mio or any other reactor. When it is readable, call its `try_wait`, which takes
//! all that has happened and re-arms it. Never read the descriptor itself. An event is kept from
//! the moment that the waiter is made until it is taken, however often the descriptor is polled.
//!
//! As with a socket, `try_wait` may find nothing after a wake. That happens when a sibling cgroup is
//! removed, when another trigger on the same file is set or fires, and when the kernel announces
//! late what was already taken. An [`EmptyWaiter`] may then repeat itself instead.
//!
//! # Removal and errors
//!
//! Removing the cgroup wakes its waiters, and they report [`Removed`](crate::ErrorKind::Removed).
//! The kernel's counts go with the cgroup, so events that were not yet taken are lost. After any
//! error a waiter is never readable again, and each call returns that error at once.
//!
//! # Costs
//!
//! A waiter starts no thread, and allocates only while it is made. An [`EmptyWaiter`] holds three
//! descriptors and the others up to four. A [`MemoryWaiter`] holds one more for each ancestor. They
//! stay open until the waiter is dropped, even after an error.
//!
//! One of them is an inotify instance. **Dropping a waiter blocks** while the kernel closes that,
//! typically for 6 to 8 ms. Where a reactor cannot spare the time, drop it on another thread.
//!
//! A user has only 128 instances by default, so a process's waiters use at most 32. A waiter that
//! gets none wakes once a second instead, and so learns of removal or of a trigger up to a second
//! late. So does one that cannot use inotify: without `/proc`, or on the top cgroup of a mount that
//! the process is outside of.
//!
//! Linux announces triggers to inotify since 6.4.7, and in the 6.1 series since 6.1.42. On older
//! versions a [`PressureWaiter`] wakes once a second as well, so it is up to a second late unless
//! the distribution has backported that.

mod alarm;
mod empty;
mod files;
mod kernel;
mod memory;
mod memory_v1;
mod memory_v2;
mod pressure;
mod waiter;

pub use empty::{Emptied, EmptyWaiter};
pub use memory::{MemoryEvent, MemoryWaiter};
pub use pressure::{PressureWaiter, Resource, Trigger};

#[cfg(doc)]
use crate::Cgroup;
