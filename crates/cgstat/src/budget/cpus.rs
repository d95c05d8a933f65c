//! The CPUs that quotas, cpusets and affinity leave to a cgroup.

use std::ops::Range;

use super::host::{self, Affinity, count_cpus};
use super::{Bound, Setting, Tightest};
use crate::cgroup::{Files, Reader, Slots, Tree};
use crate::{Cgroup, Controller, Error, ErrorKind, Limit, Result, Version, sys, v1, v2};

pub(super) fn hold(cgroup: &Cgroup, slots: &mut Slots) -> Result<()> {
    slots.hold_levels(
        cgroup.tree(Controller::Cpu),
        &[v1::CPU_CFS_QUOTA_US.name, v1::CPU_CFS_PERIOD_US.name],
        &[v2::CPU_MAX.name],
    )?;
    slots.hold_levels(
        cgroup.tree(Controller::Cpuset),
        &[v1::CPUSET_EFFECTIVE_CPUS.name, v1::CPUSET_CPUS.name],
        &[v2::CPUSET_CPUS_EFFECTIVE.name, v2::CPUSET_CPUS.name],
    )
}

/// The least of `quota` and the CPUs that may be run on.
pub(super) fn read(reader: &mut Reader<'_>, quota: Option<(f64, Bound)>) -> Result<Tightest<f64>> {
    let affinity = host::affinity(reader)?;
    let mut cpus = match (&quota, affinity) {
        // The other sets all hold the affinity, so they need no reading.
        (Some((quota, _)), Affinity::Own(count)) if *quota < count as f64 => {
            Tightest::host(count as f64)
        }
        _ => runnable(reader, affinity)?,
    };
    if let Some((quota, bound)) = quota {
        cpus.lower(quota, || bound);
    }
    Ok(cpus)
}

/// The narrowest of three nested sets: the online CPUs, the cpuset and the affinity.
fn runnable(reader: &mut Reader<'_>, affinity: Affinity) -> Result<Tightest<f64>> {
    let online = host::online_cpus(reader)?;
    let mut cpus = Tightest::host(online.map_or(f64::INFINITY, |count| count as f64));
    if matches!(affinity, Affinity::Own(count) if online.is_some_and(|online| online <= count)) {
        return Ok(cpus);
    }
    let tree = reader.tree(Controller::Cpuset);
    if let Some(tree) = tree {
        if let Some((size, up)) = nearest_cpuset(reader, tree)?.filter(|it| it.0 < cpus.value) {
            let up = origin_of_cpuset(reader, tree, size, up)?;
            cpus.lower(size, || Bound::at(Setting::Cpuset, tree, Some(up)));
        }
    }
    if cpus.value.is_infinite() {
        cpus.value = sys::online_cpus()?.into();
    }
    if let Affinity::Own(count) | Affinity::Listed(count) = affinity {
        cpus.lower(count as f64, || Bound::AFFINITY);
    }
    Ok(cpus)
}

/// The least quota at `levels` in CPUs, and how many levels up it is set.
pub(crate) fn tightest_quota<'a>(
    reader: &mut Reader<'a>,
    tree: Tree<'a>,
    levels: Range<usize>,
) -> Result<Option<(f64, usize)>> {
    let mut tightest = None;
    for up in levels {
        if let Some(cpus) = quota(&mut reader.level(tree, up), tree.member.version())? {
            if tightest.is_none_or(|(least, _)| cpus < least) {
                tightest = Some((cpus, up));
            }
        }
    }
    reader.confirm(tree)?;
    Ok(tightest)
}

fn quota(files: &mut Files<'_>, version: Version) -> Result<Option<f64>> {
    let (quota, period, source) = match version {
        Version::V1 => match files.read(v1::CPU_CFS_QUOTA_US)? {
            Some(quota @ Limit::Value(_)) => {
                let source = v1::CPU_CFS_PERIOD_US;
                (quota, files.require(source)?, source.name)
            }
            _ => return Ok(None),
        },
        Version::V2 => match files.read(v2::CPU_MAX)? {
            Some(max) => (max.quota(), max.period(), v2::CPU_MAX.name),
            None => return Ok(None),
        },
    };
    if period == 0 {
        let error = Error::new(
            ErrorKind::Malformed,
            source.as_bytes(),
            "the period is zero",
        );
        return Err(files.name(error));
    }
    Ok(quota.value().map(|quota| quota as f64 / period as f64))
}

/// The size of the cpuset that applies, and how many levels up it was found.
///
/// The nearest set decides, not the least: a partition's CPUs leave its parent's set.
pub(crate) fn nearest_cpuset<'a>(
    reader: &mut Reader<'a>,
    tree: Tree<'a>,
) -> Result<Option<(f64, usize)>> {
    let mut sizes = tree
        .levels()
        .map(|up| Ok(cpuset_size(reader, tree, up)?.map(|size| (size, up))));
    let nearest = sizes.find_map(Result::transpose).transpose()?;
    reader.confirm(tree)?;
    Ok(nearest)
}

/// A cgroup inherits its parent's set, so the limit belongs to the highest level with that size.
fn origin_of_cpuset<'a>(
    reader: &mut Reader<'a>,
    tree: Tree<'a>,
    size: f64,
    mut origin: usize,
) -> Result<usize> {
    while origin < tree.member.depth && cpuset_size(reader, tree, origin + 1)? == Some(size) {
        origin += 1;
    }
    Ok(origin)
}

fn cpuset_size<'a>(reader: &mut Reader<'a>, tree: Tree<'a>, up: usize) -> Result<Option<f64>> {
    let files = &mut reader.level(tree, up);
    let size = match count_cpus(
        files,
        tree.choose(v1::CPUSET_EFFECTIVE_CPUS, v2::CPUSET_CPUS_EFFECTIVE),
    )? {
        None => count_cpus(files, v2::CPUSET_CPUS)?,
        size => size,
    };
    Ok(size.map(|size| size as f64))
}
