use super::figures::{Reading, figures};
use super::{Cgroup, Reader, Slots};
use crate::text::Text;
use crate::{Controller, Error, Limit, Result, v2};

figures! {
    /// A cgroup's tasks, descendants included, from [`Cgroup::pids`]. Each thread is one task.
    #[derive(Eq, Hash)]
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
        Pids::read(&mut self.reader()).map_err(Error::removed_as_not_found)
    }
}

const FILES: &[Text] = &[v2::PIDS_CURRENT.name, v2::PIDS_PEAK.name, v2::PIDS_MAX.name];

impl Pids {
    pub(super) fn hold(cgroup: &Cgroup, slots: &mut Slots) -> Result<()> {
        slots.hold_own(cgroup.tree(Controller::Pids), FILES, FILES)
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let mut pids = Self::absent();
        let mut reading = Reading::default();
        let tree = reader.tree(Controller::Pids);
        if let Some(tree) = tree {
            let files = &mut reader.level(tree, 0);
            pids.current = reading.read(files, v2::PIDS_CURRENT);
            pids.peak = reading.read(files, v2::PIDS_PEAK);
            pids.limit = reading.read(files, v2::PIDS_MAX);
        }
        pids.first_error = reading.finish(reader, tree, "the cgroup has no pids statistics")?;
        Ok(pids)
    }
}
