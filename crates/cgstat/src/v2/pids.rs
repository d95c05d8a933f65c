use crate::Limit;
use crate::file::files;
use crate::parse::keyed::flat_keyed;

files! {
    /// the number of tasks here and below. Each thread is one.
    PIDS_CURRENT: u64 = "pids.current";
    /// the most tasks there have ever been.
    PIDS_PEAK: u64 = "pids.peak";
    /// the limit on the number of tasks.
    PIDS_MAX: Limit = "pids.max";
    /// the count of forks refused.
    PIDS_EVENTS: PidsEvents = "pids.events";
    /// the same count without descendants.
    PIDS_EVENTS_LOCAL: PidsEvents = "pids.events.local";
}

flat_keyed! {
    /// The contents of `pids.events` or `pids.events.local`.
    PidsEvents {
        /// the number of forks that failed at a limit.
        max: u64,
    }
}
