//! Carries lines to the log on a thread of its own, so that a stalled reader holds up nothing else.
//!
//! Standard error cannot be made non-blocking instead: that setting is shared with every process
//! that has the same pipe or terminal.

use std::mem;
use std::os::fd::BorrowedFd;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use prometheus::IntCounter;

use crate::lock::lock;

/// Once this much text waits, further lines are dropped. The writer may hold as much again.
const MAX_BYTES: usize = 256 << 10;
/// A writer that has been at the same lines for this long is not waited for.
const STALL_TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: String,
    /// Lines that came after `waiting` and found no room.
    overflow: u64,
    writing_since: Option<Instant>,
    is_held: bool,
    dropped: u64,
    counter: Option<IntCounter>,
}

impl State {
    fn has_work(&self) -> bool {
        !self.waiting.is_empty() && !self.is_held
    }

    fn count_drop(&mut self) {
        self.dropped += 1;
        if let Some(counter) = &self.counter {
            counter.inc();
        }
    }
}

impl Queue {
    pub fn push(&self, line: &str) {
        let mut state = lock(&self.state);
        if state.waiting.len() < MAX_BYTES {
            state.waiting.push_str(line);
            self.changed.notify_all();
        } else {
            state.overflow += 1;
            state.count_drop();
        }
    }

    pub fn count_drops_in(&self, counter: &IntCounter) {
        let mut state = lock(&self.state);
        counter.inc_by(state.dropped);
        state.counter = Some(counter.clone());
    }

    /// While it is held, lines wait.
    pub fn hold(&self, is_held: bool) {
        lock(&self.state).is_held = is_held;
        self.changed.notify_all();
    }

    /// Waits until every line has been written, or the log has stalled.
    pub fn flush(&self) {
        let state = lock(&self.state);
        let spent = state.writing_since.map(|since| since.elapsed());
        let patience = STALL_TIME.saturating_sub(spent.unwrap_or_default());
        drop(self.changed.wait_timeout_while(state, patience, |state| {
            state.writing_since.is_some() || state.has_work()
        }));
    }

    /// The writer's thread. `notice` makes the line that stands where some are missing.
    pub fn write_to(&self, log: BorrowedFd<'_>, notice: impl Fn(u64) -> String) -> ! {
        let mut lost = 0;
        let own_up = |lost: &mut u64| {
            if *lost > 0 && write(log, &notice(*lost)).is_ok() {
                *lost = 0;
            }
        };
        loop {
            let (lines, overflow) = self.take();
            // One write for each line, so that a pipe does not mix it with other programs' lines.
            for line in lines.split_inclusive('\n') {
                own_up(&mut lost);
                if write(log, line).is_err() {
                    lost += 1;
                    lock(&self.state).count_drop();
                }
            }
            lost += overflow;
            own_up(&mut lost);
        }
    }

    fn take(&self) -> (String, u64) {
        let mut state = lock(&self.state);
        state.writing_since = None;
        self.changed.notify_all();
        let mut state = (self.changed)
            .wait_while(state, |state| !state.has_work())
            .unwrap_or_else(PoisonError::into_inner);
        state.writing_since = Some(Instant::now());
        (
            mem::take(&mut state.waiting),
            mem::take(&mut state.overflow),
        )
    }
}

pub fn write(log: BorrowedFd<'_>, line: &str) -> nix::Result<()> {
    let mut rest = line.as_bytes();
    while !rest.is_empty() {
        match nix::unistd::write(log, rest) {
            Ok(0) => return Err(Errno::EIO),
            Ok(written) => rest = &rest[written..],
            Err(Errno::EINTR) => {}
            // Another process has made the descriptor non-blocking.
            Err(Errno::EAGAIN) => {
                let mut writable = [PollFd::new(log, PollFlags::POLLOUT)];
                match poll(&mut writable, PollTimeout::NONE) {
                    Ok(_) | Err(Errno::EINTR) => {}
                    Err(error) => return Err(error),
                }
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
