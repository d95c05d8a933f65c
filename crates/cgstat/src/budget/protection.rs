//! Page cache that `memory.min` keeps from reclaim.
//!
//! When a cgroup reaches its limit, the kernel kills rather than shrink a cgroup below it to less than
//! that one's `memory.min`. Kubernetes sets it with its MemoryQoS feature, and systemd for `MemoryMin=`.

use super::children;
use super::memory::Charge;
use crate::cgroup::{Reader, Tree};
use crate::{Limit, Result, v2};

/// The part of the clean cache in `charge` that reclaim may take when that level reaches `limit`.
pub(super) fn unprotected<'a>(
    reader: &mut Reader<'a>,
    tree: Tree<'a>,
    up: usize,
    limit: u64,
    charge: Charge,
) -> Result<u64> {
    let their_min = min_beside(reader, tree, up)?;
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
            inner_min = inner_min.saturating_add(min_beside(reader, tree, level)?);
        }
    }
    Ok(theirs + our_cache.saturating_sub(inner_min.min(our_min.unwrap_or(u64::MAX))))
}

pub(super) fn min_beside(reader: &mut Reader<'_>, tree: Tree<'_>, up: usize) -> Result<u64> {
    match reader.children(tree, up) {
        Some(Some(held)) => held.min_beside(tree, up),
        _ => children::min_beside(tree, up),
    }
}
