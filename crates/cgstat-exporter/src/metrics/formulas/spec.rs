//! Limits and weights, as families.

use crate::metrics::families::Family;
use crate::metrics::snapshot::Snapshot;
use crate::model::{HostMemory, Inherited, Settings};

pub fn put(
    out: &mut Snapshot,
    settings: &Settings,
    in_force: Inherited,
    host: HostMemory,
    is_root: bool,
) {
    out.put(Family::SpecCpuPeriod, settings.cpu_period.value());
    out.put(Family::SpecCpuQuota, settings.cpu_quota.value());
    out.put(Family::CpuEffectiveQuota, in_force.microcores.value());
    let weight = settings.cpu_weight.value();
    if settings.is_cpu_v1 {
        out.put(Family::SpecCpuShares, weight);
    } else {
        out.put(Family::SpecCpuShares, weight.and_then(shares_of_weight));
        out.put(Family::CpuWeight, weight);
    }
    out.put(Family::ThreadsMax, settings.pids_limit.zero_if_unlimited());

    let (limit, swap_limit) = (settings.memory_limit, settings.swap_limit);
    let spec_limit = match limit.value() {
        // In this family 0 means no limit, so cAdvisor shows a limit of 0 as the machine's memory.
        Some(0) => host.total,
        None if is_root && !limit.is_faulty() => host.total,
        _ => limit.zero_if_unlimited(),
    };
    let spec_swap_limit = match swap_limit.value() {
        None if is_root && !swap_limit.is_faulty() => host.swap_total,
        _ => swap_limit.zero_if_unlimited(),
    };
    out.put(Family::SpecMemoryLimit, spec_limit);
    out.put(Family::SpecMemorySwapLimit, spec_swap_limit);
    out.put(
        Family::SpecMemoryReservation,
        settings.memory_reservation.zero_if_unlimited(),
    );

    out.put(Family::MemoryEffectiveLimit, in_force.memory.value());
    out.put(Family::MemoryHigh, settings.memory_high.value());
    out.put(Family::MemoryLow, settings.memory_low.value());
    let swap_alone = match settings.is_memory_v1 {
        true => (swap_limit.value().zip(limit.value()))
            .map(|(both, memory)| both.saturating_sub(memory)),
        false => swap_limit.value(),
    };
    out.put(Family::MemorySwapLimit, swap_alone);
}

/// Maps v2's range of 1 to 10,000 onto v1's of 2 to 262,144. An idle cgroup's weight is 0.
fn shares_of_weight(weight: u64) -> Option<u64> {
    (1..=10_000)
        .contains(&weight)
        .then(|| 2 + (weight - 1) * 262_142 / 9_999)
}

#[cfg(test)]
mod tests {
    #[test]
    fn weights_map_to_cadvisors_shares() {
        let shares = [0, 1, 39, 100, 10_000, 10_001].map(super::shares_of_weight);
        assert_eq!(
            shares,
            [None, Some(2), Some(998), Some(2597), Some(262_144), None]
        );
    }
}
