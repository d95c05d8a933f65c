use super::{Cgroup, Reading, figures};
use crate::{Controller, Limit, Result, v2};

figures! {
    /// A cgroup's tasks, descendants included, from [`Cgroup::pids`]. Each thread is one task.
    Pids {
        /// The number of tasks, from `pids.current`.
        current: u64,
        /// The most tasks there have ever been, from `pids.peak`.
        peak: u64,
        /// Its own limit on the number of tasks, from `pids.max`.
        limit: Limit,
    }
}

impl Cgroup {
    /// Reads the number of tasks and its limit.
    pub fn pids(&self) -> Result<Pids> {
        let mut pids = Pids::absent();
        let mut reading = Reading::default();
        if let Some((dir, _)) = self.dir(Controller::Pids) {
            pids.current = reading.read(dir, v2::PIDS_CURRENT);
            pids.peak = reading.read(dir, v2::PIDS_PEAK);
            pids.limit = reading.read(dir, v2::PIDS_MAX);
        }
        pids.first_error = reading.finish(self, "the cgroup has no pids statistics")?;
        Ok(pids)
    }
}
