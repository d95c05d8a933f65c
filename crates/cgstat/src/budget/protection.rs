//! Page cache that `memory.min` keeps from reclaim.
//!
//! When a cgroup reaches its limit, the kernel kills rather than shrink a cgroup below it to less than
//! that one's `memory.min`. Kubernetes sets it with its MemoryQoS feature, and systemd for `MemoryMin=`.

use super::memory::Charge;
use crate::cgroup::{Reader, Tree};
use crate::{Limit, Result, v2};

/// How far a level's memory must grow before a held budget reads its children again.
const RESURVEY_GROWTH: u64 = 4 << 20;

/// What a held budget remembers of a level's children, since reading them means opening each.
#[derive(Debug)]
pub(crate) struct Survey {
    min: u64,
    /// The level's least cache, and its least other memory, since then.
    lows: [u64; 2],
}

/// The part of the clean cache in `charge` that reclaim may take when that level reaches `limit`.
pub(super) fn unprotected<'a>(
    reader: &mut Reader<'a>,
    tree: Tree<'a>,
    up: usize,
    limit: u64,
    charge: Charge,
) -> Result<u64> {
    let their_min = min_beside(reader, tree, up, charge)?;
    let Some(below) = up.checked_sub(1) else {
        return Ok(charge.clean.saturating_sub(their_min));
    };
    // "Ours" is the branch that leads to the cgroup, and "theirs" the level's other children.
    let mut files = reader.level(tree, below);
    let our_min = files.read(v2::MEMORY_MIN)?.unwrap_or(Limit::Value(0));
    if their_min == 0 && our_min == Limit::Value(0) {
        return Ok(charge.clean);
    }
    let usage = files.read(v2::MEMORY_CURRENT)?.unwrap_or(0);
    let ours = Charge::read_v2(&mut files, usage)?;
    let our_cache = ours.clean.min(charge.clean);
    // A protection may be filled by other memory than cache, so this errs on the safe side.
    let theirs = (charge.clean - our_cache).saturating_sub(their_min);

    // Our branch gives up its cache only if it would outgrow its own protection.
    let room = Charge {
        clean: our_cache + theirs,
        ..charge
    }
    .room(limit);
    if Limit::Value(ours.unreclaimable().saturating_add(room)) <= our_min {
        return Ok(theirs);
    }
    // Cgroups further down are protected only as far as the branch is.
    let mut inner_min = 0_u64;
    if our_min > Limit::Value(0) {
        for level in 0..up {
            inner_min = inner_min.saturating_add(min_beside(reader, tree, level, charge)?);
        }
    }
    Ok(theirs + our_cache.saturating_sub(inner_min.min(our_min.unwrap_or(u64::MAX))))
}

/// The sum of `memory.min` over a level's children, but for the one that leads to the cgroup.
///
/// A sibling that starts later can protect only cache that it has read since, and the protection
/// matters only as other memory grows. So a held budget asks again when either has grown.
fn min_beside<'a>(
    reader: &mut Reader<'a>,
    tree: Tree<'a>,
    up: usize,
    charge: Charge,
) -> Result<u64> {
    let now = [charge.clean, charge.unreclaimable()];
    if let Some(Some(survey)) = reader.survey(tree, up) {
        survey.lows = [0, 1].map(|i| survey.lows[i].min(now[i]));
        if up == 0 || (0..2).all(|i| now[i] - survey.lows[i] < RESURVEY_GROWTH) {
            return Ok(survey.min);
        }
    }
    let min = tree.sum_beside(up, v2::MEMORY_MIN)?;
    if let Some(survey) = reader.survey(tree, up) {
        *survey = Some(Survey { min, lows: now });
    }
    Ok(min)
}
