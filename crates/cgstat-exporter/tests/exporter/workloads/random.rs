//! What must hold for any tree, however its names are nested.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::kernel::lineage;
use super::*;

/// Each means something to some runtime. There are few IDs, so that containers recur.
pub fn names() -> Vec<String> {
    let fixed = [
        "plain",
        "a.slice",
        "a.service",
        "b.scope",
        "user-1000.slice/user@1000.service",
        "slurmstepd.scope/job_1",
        "slurmstepd.scope/sEKNKTV3WPV500",
        "slurm/uid_1000/job_2",
        "step_0",
        "lxc.payload.box",
        "lxc",
        "qemu.slice/100.scope",
        "machine-box.scope",
        "systemd-nspawn@box.service",
        "payload",
        "container",
        "kubepods/pod11111111-2222-3333-4444-555555555555",
    ];
    let containers = [
        id(1),
        id(2),
        format!("docker-{}.scope", id(1)),
        format!("libpod-{}", id(3)),
        format!("libpod-{}.scope", id(4)),
        format!("libpod-conmon-{}.scope", id(4)),
        format!("libpod-payload-{}", id(5)),
        format!("crio-{}.scope", id(6)),
    ];
    fixed
        .map(String::from)
        .into_iter()
        .chain(containers)
        .collect()
}

/// Paths of which each continues from some part of an earlier one.
fn tree() -> impl Strategy<Value = Vec<String>> {
    vec((any::<Index>(), select(names())), 1..14).prop_map(|branches| {
        let mut paths = vec![String::new()];
        for (parent, name) in branches {
            paths.push(format!("{}/{name}", parent.get(&paths)));
        }
        let mut paths: Vec<_> = paths
            .iter()
            .flat_map(|it| lineage(it))
            .map(String::from)
            .collect();
        paths.sort();
        paths.dedup();
        paths.split_off(1)
    })
}

/// A tree, the cgroups that have kills, and those that are then removed.
fn story() -> impl Strategy<Value = (Vec<String>, Vec<String>, Vec<String>)> {
    let picks = |count| vec(any::<Index>(), count);
    (tree(), picks(1..8), picks(0..4)).prop_map(|(paths, victims, removals)| {
        let [victims, removals] = [victims, removals]
            .map(|picks| picks.iter().map(|it| it.get(&paths).clone()).collect());
        (paths, victims, removals)
    })
}

proptest! {
    #![proptest_config(Config {
        cases: 96,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    })]

    #[test]
    fn no_two_heads_nest_and_each_kill_is_counted_once(
        kernel in select(&KERNELS[..]),
        (paths, victims, removals) in story(),
    ) {
        let mut host = Host::new(kernel);
        for path in &paths {
            host.run(path);
        }
        // Each victim has a power of two, so that no two mistakes can cancel out.
        let kills: Vec<_> = (0..).zip(&victims).map(|(bit, it)| (&**it, 1 << bit)).collect();
        for &(path, count) in &kills {
            host.kill(path, count);
        }
        let exporter = host.files.start(&[]);
        let scrape = exporter.scrape();
        prop_assert_eq!(nested_heads(&scrape), None);
        let heads = ids(&scrape, WORKLOAD);
        let mut expected = BTreeMap::new();
        for &(path, count) in &kills {
            let head = lineage(path).find(|it| heads.contains(it));
            *expected.entry(head.unwrap_or(path)).or_default() += count as f64;
        }
        prop_assert_eq!(counted(&scrape, KILLS), Vec::from_iter(expected));

        let total: u64 = kills.iter().map(|(_, count)| count).sum();
        for path in &removals {
            if host.exists(path) {
                host.remove(path);
            }
            let scrape = exporter.scrape();
            prop_assert_eq!(nested_heads(&scrape), None, "without {}", path);
            let found = counted(&scrape, KILLS);
            let sum: f64 = found.iter().map(|(_, count)| count).sum();
            prop_assert_eq!(sum, total as f64, "without {}: {:?} of {:?}", path, found, kills);
        }
    }
}
