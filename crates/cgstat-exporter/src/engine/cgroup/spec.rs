//! Limits and weights, as families.

use cgstat::Version;

use super::Cgroup;
use crate::cgroups::Subsystem;
use crate::metrics::Family;

pub fn collect(cgroup: &mut Cgroup<'_, '_>) {
    cpu(cgroup);
    memory(cgroup);
}

fn cpu(
    Cgroup {
        files,
        out,
        settings,
        inherited,
        ..
    }: &mut Cgroup<'_, '_>,
) {
    out.put(Family::SpecCpuPeriod, settings.cpu_period.value());
    out.put(Family::SpecCpuQuota, settings.cpu_quota.value());
    out.put(Family::CpuEffectiveQuota, inherited.microcores.value());
    let weight = settings.cpu_weight.value();
    if files.version(Subsystem::Cpu) == Some(Version::V1) {
        out.put(Family::SpecCpuShares, weight);
    } else {
        out.put(Family::SpecCpuShares, weight.and_then(shares_of_weight));
        out.put(Family::CpuWeight, weight);
    }
}

fn memory(
    Cgroup {
        files,
        out,
        settings,
        inherited,
        shared,
        is_root,
        ..
    }: &mut Cgroup<'_, '_>,
) {
    let host = shared.host_memory;
    let (limit, swap_limit) = (settings.memory_limit, settings.swap_limit);
    let spec_limit = match limit.value() {
        // In this family 0 is taken, so cAdvisor reports the machine's memory in its place.
        Some(0) => host.total,
        None if *is_root => host.total,
        _ => limit.zero_if_unlimited(),
    };
    let spec_swap_limit = if *is_root {
        swap_limit.value().or(host.swap_total)
    } else {
        swap_limit.zero_if_unlimited()
    };
    out.put(Family::SpecMemoryLimit, spec_limit);
    out.put(Family::SpecMemorySwapLimit, spec_swap_limit);
    out.put(
        Family::SpecMemoryReservation,
        settings.memory_reservation.zero_if_unlimited(),
    );

    out.put(Family::MemoryEffectiveLimit, inherited.memory.value());
    out.put(Family::MemoryHigh, settings.memory_high.value());
    out.put(Family::MemoryLow, settings.memory_low.value());
    let swap_alone = match files.version(Subsystem::Memory) {
        Some(Version::V1) => swap_limit
            .value()
            .zip(limit.value())
            .map(|(both, memory)| both.saturating_sub(memory)),
        _ => swap_limit.value(),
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
