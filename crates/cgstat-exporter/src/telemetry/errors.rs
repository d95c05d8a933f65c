//! Counts every fault, and logs few enough that a lasting one cannot flood the log.

use std::fmt;

use prometheus::{IntCounter, IntCounterVec};

use crate::logging::Throttle;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A line or a file does not have the expected form.
    Parse,
    Permission,
    /// Any other failure to open, list or read.
    Read,
    /// A runtime's files are unusable.
    Metadata,
    /// inotify refused a watch or lost events.
    Watch,
}

/// In the order of [`ErrorKind`].
const KIND_NAMES: [&str; 5] = ["parse", "permission", "read", "metadata", "watch"];

impl From<&cgstat::Error> for ErrorKind {
    fn from(error: &cgstat::Error) -> Self {
        match (error.kind(), error.raw_os_error()) {
            (cgstat::ErrorKind::PermissionDenied, _) => Self::Permission,
            (_, Some(_)) => Self::Read,
            (_, None) => Self::Parse,
        }
    }
}

pub struct Errors([Tally; KIND_NAMES.len()]);

struct Tally {
    count: IntCounter,
    warnings: Throttle,
}

impl Errors {
    pub(super) fn new(counters: &IntCounterVec) -> Self {
        Self(KIND_NAMES.map(|kind| Tally {
            count: counters.with_label_values(&[kind]),
            warnings: Throttle::default(),
        }))
    }

    /// Counts a fault that the caller logs itself, or not at all.
    pub fn count(&self, kind: ErrorKind) {
        self.0[kind as usize].count.inc();
    }

    /// Counts a fault, and logs it unless one of its kind was logged within the last minute.
    pub fn report(&self, kind: ErrorKind, message: fmt::Arguments<'_>) {
        self.count(kind);
        let tally = &self.0[kind as usize];
        if tally.warnings.admits() {
            log::warn!(
                "{message} ({} errors so far: {})",
                KIND_NAMES[kind as usize],
                tally.count.get()
            );
        }
    }
}
