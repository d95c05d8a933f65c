//! SIGHUP, which asks for the web configuration to be read again.

use std::io;

use nix::sys::signal::{SigSet, Signal};
use tokio::signal::unix::{self, SignalKind};

/// Keeps SIGHUP, which would end the process, pending until it is dropped.
pub struct HeldHangup(());

impl HeldHangup {
    /// Call it before any thread is started: each inherits the hold.
    pub fn hold() -> Self {
        // This fails only on arguments that are invalid.
        let _ = SigSet::from(Signal::SIGHUP).thread_block();
        Self(())
    }

    /// The signals, from the first that was held on.
    pub(super) fn listen(self) -> io::Result<unix::Signal> {
        unix::signal(SignalKind::hangup())
    }
}

impl Drop for HeldHangup {
    fn drop(&mut self) {
        let _ = SigSet::from(Signal::SIGHUP).thread_unblock();
    }
}
