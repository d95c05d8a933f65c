//! Limits that take ancestors into account.

use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;

use super::{Cgroup, Member, names};
use crate::error::optional;
use crate::{Controller, Dir, Error, ErrorKind, File, Limit, Result, Version, v1, v2};

impl Cgroup {
    /// The bytes of memory that the cgroup may use: the tightest `memory.max` or
    /// `memory.limit_in_bytes` here or above. [`Limit::Max`] means that none is visible.
    ///
    /// An ancestor's limit is shared with its other descendants. On v2, ancestors above the mount
    /// (outside a container's cgroup namespace) cannot be seen; v1 reports those too, but only if
    /// its memory tree is mounted and has this cgroup. For the limit on a process, start from
    /// [`Hierarchy::of_pid`](crate::Hierarchy::of_pid), which finds it in each tree.
    ///
    /// A limit that cannot be read is an error, because leaving it out could overstate the answer.
    pub fn effective_memory_limit(&self) -> Result<Limit> {
        let Some(member) = self.member(Controller::Memory) else {
            return Ok(Limit::Max);
        };
        let file = match member.version() {
            Version::V1 => v1::MEMORY_LIMIT_IN_BYTES,
            Version::V2 => v2::MEMORY_MAX,
        };
        // The kernel's own answer also knows where old kernels have `memory.use_hierarchy` off.
        if member.version() == Version::V1
            && let Some(inherited) = inherited_v1_limit(&member.dir)?
        {
            return Ok(inherited.min(member.dir.read_opt(file)?.unwrap_or(Limit::Max)));
        }
        let mut tightest = Limit::Max;
        member.descend(|dir| {
            tightest = tightest.min(dir.read_opt(file)?.unwrap_or(Limit::Max));
            Ok(())
        })?;
        Ok(tightest)
    }

    /// The number of CPUs that the cgroup may keep busy, such as 1.5: the tightest quota (`cpu.max`
    /// or `cpu.cfs_quota_us`) here or above, or the size of its effective cpuset if that is less.
    ///
    /// [`Limit::Max`] means that it has neither. A cpuset of all the host's CPUs counts as a limit;
    /// a thread's own affinity does not. Ancestors above the mount cannot be seen.
    pub fn effective_cpu_limit(&self) -> Result<Limit<f64>> {
        let (mut quota, mut cpuset) = (Limit::Max, Limit::Max);
        if let Some(member) = self.member(Controller::Cpu) {
            member.descend(|dir| {
                quota = tighter(quota, quota_in_cpus(dir, member.version())?);
                Ok(())
            })?;
        }
        if let Some(member) = self.member(Controller::Cpuset) {
            // The nearest set decides, not the least: a partition's CPUs leave its parent's set.
            member.descend(|dir| {
                if let Some(size) = cpuset_size(dir, member.version())? {
                    cpuset = Limit::Value(size as f64);
                }
                Ok(())
            })?;
        }
        Ok(tighter(quota, cpuset))
    }
}

impl Member {
    /// Visits the directories from the mount point down to this one.
    fn descend(&self, mut visit: impl FnMut(&Dir) -> Result<()>) -> Result<()> {
        let mut dir = Dir::open(self.mount.path())?;
        visit(&dir)?;
        for name in names(&self.path) {
            dir = dir.child(name)?;
            visit(&dir)?;
        }
        if dir.id()? != self.id {
            let path = self.path.as_os_str().as_bytes();
            return Err(Error::new(
                ErrorKind::Removed,
                path,
                "the cgroup was replaced",
            ));
        }
        Ok(())
    }
}

fn inherited_v1_limit(dir: &Dir) -> Result<Option<Limit>> {
    let Some(stat) = dir.read_opt(v1::MEMORY_STAT)? else {
        return Ok(None);
    };
    match (stat.hierarchical_memory_limit(), stat.first_error()) {
        // The bad line may be the limit's.
        (None, Some(error)) => Err(error.clone()),
        (limit, _) => Ok(limit),
    }
}

fn tighter(first: Limit<f64>, second: Limit<f64>) -> Limit<f64> {
    if second < first { second } else { first }
}

fn quota_in_cpus(dir: &Dir, version: Version) -> Result<Limit<f64>> {
    let (quota, period, source) = match version {
        Version::V1 => match dir.read_opt(v1::CPU_CFS_QUOTA_US)? {
            Some(quota @ Limit::Value(_)) => (
                quota,
                dir.read(v1::CPU_CFS_PERIOD_US)?,
                v1::CPU_CFS_PERIOD_US.name,
            ),
            _ => return Ok(Limit::Max),
        },
        Version::V2 => match dir.read_opt(v2::CPU_MAX)? {
            Some(max) => (max.quota(), max.period(), v2::CPU_MAX.name),
            None => return Ok(Limit::Max),
        },
    };
    if period == 0 {
        return Err(Error::new(
            ErrorKind::Malformed,
            source.as_bytes(),
            "the period is zero",
        ));
    }
    Ok(quota.map(|quota| quota as f64 / period as f64))
}

fn cpuset_size(dir: &Dir, version: Version) -> Result<Option<u64>> {
    let effective = match version {
        Version::V1 => v1::CPUSET_EFFECTIVE_CPUS,
        Version::V2 => v2::CPUSET_CPUS_EFFECTIVE,
    };
    match count(dir, effective)? {
        None => count(dir, v2::CPUSET_CPUS),
        size => Ok(size),
    }
}

/// `None` if the list is absent or empty.
fn count(dir: &Dir, file: File<RangeInclusive<u32>>) -> Result<Option<u64>> {
    let mut count = 0;
    for range in optional(dir.rows(file))?.into_iter().flatten() {
        let (first, last) = range?.into_inner();
        count += u64::from(last - first) + 1;
    }
    Ok((count > 0).then_some(count))
}
