//! Limits that take ancestors into account.

use super::{Cgroup, Files};
use crate::budget::{nearest_cpuset, tightest_quota};
use crate::{Controller, Limit, Result, Version, v1, v2};

impl Cgroup {
    /// The bytes of memory that the cgroup may use: the tightest `memory.max` or
    /// `memory.limit_in_bytes` here or above. [`Limit::Max`] means that none is visible.
    ///
    /// Do not hold the cgroup's own use against it: an ancestor's limit is shared with its other
    /// descendants. [`budget`](Self::budget) tells how much room is left, and takes `memory.high` and
    /// the host's memory into account.
    ///
    /// On v2, ancestors above the mount
    /// (outside a container's cgroup namespace) cannot be seen; v1 reports those too, but only if
    /// its memory tree is mounted and has this cgroup. For the limit on a process, start from
    /// [`Hierarchy::of_pid`](crate::Hierarchy::of_pid), which finds it in each tree.
    ///
    /// A limit that cannot be read is an error, because leaving it out could overstate the answer.
    pub fn effective_memory_limit(&self) -> Result<Limit> {
        let Some(tree) = self.tree(Controller::Memory) else {
            return Ok(Limit::Max);
        };
        let mut reader = self.reader();
        let file = tree.choose(v1::MEMORY_LIMIT_IN_BYTES, v2::MEMORY_MAX);
        // The kernel's own answer also knows where old kernels have `memory.use_hierarchy` off.
        if tree.member.version() == Version::V1 {
            let own = &mut reader.level(tree, 0);
            if let Some(inherited) = inherited_v1_limit(own)? {
                return Ok(inherited.min(own.read(file)?.unwrap_or(Limit::Max)));
            }
        }
        let mut tightest = Limit::Max;
        for up in tree.levels() {
            tightest = tightest.min(reader.level(tree, up).read(file)?.unwrap_or(Limit::Max));
        }
        reader.confirm(tree)?;
        Ok(tightest)
    }

    /// The number of CPUs that the cgroup may keep busy, such as 1.5: the tightest quota (`cpu.max`
    /// or `cpu.cfs_quota_us`) here or above, or the size of its effective cpuset if that is less.
    ///
    /// [`Limit::Max`] means that it has neither. A cpuset of all the host's CPUs counts as a limit;
    /// a thread's own affinity does not, as it does for [`budget`](Self::budget). Ancestors above the
    /// mount cannot be seen, and nor can the limits in a v1 tree that lacks this cgroup.
    pub fn effective_cpu_limit(&self) -> Result<Limit<f64>> {
        let mut reader = self.reader();
        let (mut quota, mut cpuset) = (None, None);
        if let Some(tree) = self.tree(Controller::Cpu) {
            quota = tightest_quota(&mut reader, tree, tree.levels())?;
        }
        if let Some(tree) = self.tree(Controller::Cpuset) {
            cpuset = nearest_cpuset(&mut reader, tree)?;
        }
        let limits = quota.into_iter().chain(cpuset).map(|(cpus, _)| cpus);
        Ok(limits.reduce(f64::min).map_or(Limit::Max, Limit::Value))
    }
}

fn inherited_v1_limit(files: &mut Files<'_>) -> Result<Option<Limit>> {
    let Some(stat) = files.read(v1::MEMORY_STAT)? else {
        return Ok(None);
    };
    match (stat.hierarchical_memory_limit(), stat.first_error()) {
        // The bad line may be the limit's.
        (None, Some(error)) => Err(files.name(error.clone())),
        (limit, _) => Ok(limit),
    }
}
