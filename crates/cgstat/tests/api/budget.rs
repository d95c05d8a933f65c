//! The budget's arithmetic. tests/guest/library proves it against real kernels.

use std::fs;
use std::path::Path;

use cgstat::{Budget, Cgroup, ErrorKind, Hierarchy, Part, Setting, Unseen};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::{HYBRID, Tree, V2, captured};

const MIB: u64 = 1 << 20;

/// A host of 4,096 MiB, of which 3,000 are available, and 8 CPUs.
struct Host(Tree);

impl Host {
    fn with(files: &[(&str, &str)]) -> Self {
        let meminfo = "MemTotal: 4194304 kB\nMemFree: 1024 kB\nMemAvailable: 3072000 kB\n";
        let host = Self(Tree::new(&[
            ("proc/meminfo", meminfo),
            ("sys/devices/system/cpu/online", "0-7\n"),
        ]));
        for (path, contents) in files {
            host.set(path, contents);
        }
        host
    }

    fn v2(files: &[(&str, &str)]) -> Self {
        let base = [
            ("cgroup.controllers", "cpu memory"),
            ("pod/app/cgroup.events", "populated 1"),
        ];
        Self::with(&[&base, files].concat())
    }

    fn v1(files: &[(&str, &str)]) -> Self {
        let base = [
            ("memory/cgroup.sane_behavior", "0"),
            ("memory/pod/app/tasks", ""),
            ("cpu/cgroup.sane_behavior", "0"),
            ("cpu/pod/app/tasks", ""),
        ];
        Self::with(&[&base, files].concat())
    }

    /// A word such as `64M` is written in bytes.
    fn set(&self, path: &str, contents: &str) {
        let word = |word: &str| match word.strip_suffix('M').map(str::parse::<u64>) {
            Some(Ok(mib)) => (mib * MIB).to_string(),
            _ => word.to_owned(),
        };
        let line = |line: &str| line.split(' ').map(word).collect::<Vec<_>>().join(" ") + "\n";
        let contents: String = contents.split(", ").map(line).collect();
        self.0.write(format!("sys/fs/cgroup/{path}"), contents);
    }

    fn hierarchy(&self) -> Hierarchy {
        Hierarchy::under(self.0.at("")).unwrap()
    }

    fn app(&self) -> Cgroup {
        self.hierarchy().cgroup("/pod/app").unwrap()
    }

    fn budget(&self) -> Budget {
        both_ways(&self.app()).unwrap()
    }

    /// The limit and what is available in MiB, and what sets the latter.
    fn memory(&self) -> (u64, u64, String) {
        let budget = self.budget();
        let bound = budget.memory_available_bound().to_string();
        (
            budget.memory_limit() / MIB,
            budget.memory_available() / MIB,
            bound,
        )
    }

    fn cpus(&self) -> (f64, usize, String) {
        let budget = self.budget();
        (
            budget.cpus(),
            budget.threads(),
            budget.cpus_bound().to_string(),
        )
    }
}

fn both_ways(cgroup: &Cgroup) -> cgstat::Result<Budget> {
    let budget = cgroup.budget();
    let held = cgroup
        .hold_only(&[Part::Budget])
        .and_then(|mut held| held.budget());
    assert_eq!(held, budget);
    budget
}

#[test]
fn with_no_limit_or_no_controller_it_is_the_hosts() {
    let unlimited = [
        ("pod/app/memory.max", "max"),
        ("pod/app/cpu.max", "max 100000"),
    ];
    for host in [Host::v2(&[]), Host::v2(&unlimited), Host::v1(&[])] {
        assert_eq!(host.memory(), (4096, 3000, "the host".into()));
        assert_eq!(host.cpus(), (8.0, 8, "the host".into()));
        assert_eq!(host.budget().unseen().count(), 0);
        assert_eq!(
            both_ways(&host.hierarchy().root().unwrap()),
            Ok(host.budget())
        );
    }
}

#[test]
fn a_limit_above_the_hosts_memory_does_not_count() {
    let host = Host::v2(&[
        ("pod/app/memory.max", "1048576M"),
        ("pod/app/memory.current", "10M"),
    ]);
    assert_eq!(host.memory(), (4096, 3000, "the host".into()));
    host.set("pod/app/memory.max", "4000M");
    assert_eq!(host.memory(), (4000, 3000, "the host".into()));
}

#[test]
fn a_siblings_use_is_not_room() {
    let host = Host::v2(&[
        ("pod/memory.max", "160M"),
        ("pod/memory.current", "110M"),
        ("pod/app/memory.max", "128M"),
        ("pod/app/memory.current", "10M"),
    ]);
    assert_eq!(host.memory(), (128, 50, "memory.max of /pod".into()));
    let budget = host.budget();
    let (limit, available) = (budget.memory_limit_bound(), budget.memory_available_bound());
    assert_eq!(
        (limit.levels_up(), limit.cgroup()),
        (Some(0), Some(Path::new("/pod/app")))
    );
    assert_eq!(
        (available.levels_up(), available.setting()),
        (Some(1), Setting::MemoryMax)
    );
    assert_eq!(
        budget.to_string(),
        "50 MiB available (memory.max of /pod) of 128 MiB (memory.max of /pod/app); 8 CPUs (the host)"
    );

    let host = Host::v1(&[
        ("memory/pod/memory.limit_in_bytes", "160M"),
        ("memory/pod/memory.usage_in_bytes", "110M"),
        (
            "memory/pod/app/memory.limit_in_bytes",
            "9223372036854771712",
        ),
    ]);
    assert_eq!(
        host.memory(),
        (160, 50, "memory.limit_in_bytes of /pod".into())
    );
    host.set("memory/pod/memory.use_hierarchy", "0");
    assert_eq!(host.memory(), (4096, 3000, "the host".into()));
}

#[test]
fn only_clean_page_cache_is_room() {
    let stat = "file 80M, shmem 20M, unevictable 5M, slab_reclaimable 4M, \
        active_file 40M, inactive_file 15M, file_dirty 7M, file_writeback 3M";
    let v2 = Host::v2(&[
        ("pod/app/memory.max", "100M"),
        ("pod/app/memory.current", "95M"),
        ("pod/app/memory.stat", stat),
    ]);
    let stat = "active_file 1M, total_cache 80M, total_shmem 20M, \
        total_active_file 40M, total_inactive_file 15M, total_dirty 7M, total_writeback 3M";
    let v1 = Host::v1(&[
        ("memory/pod/app/memory.limit_in_bytes", "100M"),
        ("memory/pod/app/memory.usage_in_bytes", "95M"),
        ("memory/pod/app/memory.stat", stat),
    ]);
    assert_eq!([v2.memory().1, v1.memory().1], [50, 50]);
}

#[test]
fn memory_high_is_a_limit_and_usage_may_stand_above_it() {
    let host = Host::v2(&[
        ("pod/app/memory.max", "max"),
        ("pod/app/memory.high", "48M"),
        ("pod/app/memory.current", "8M"),
    ]);
    assert_eq!(host.memory(), (48, 40, "memory.high of /pod/app".into()));
    assert_eq!(
        host.app().memory().unwrap().high().unwrap().value(),
        Some(48 * MIB)
    );
    host.set("pod/app/memory.current", "60M");
    assert_eq!(host.memory().1, 0);
    host.set("pod/app/memory.stat", "inactive_file 20M");
    assert_eq!(host.memory().1, 8);
}

#[test]
fn cache_that_memory_min_protects_is_not_room() {
    let host = Host::v2(&[
        ("pod/memory.max", "160M"),
        ("pod/memory.current", "150M"),
        ("pod/memory.stat", "active_file 140M"),
        ("pod/app/memory.current", "50M"),
        ("pod/app/memory.stat", "active_file 40M"),
        ("pod/side/memory.min", "0"),
    ]);
    assert_eq!(host.memory().1, 150);
    host.set("pod/side/memory.min", "70M");
    assert_eq!(host.memory().1, 80);
    host.set("pod/side/memory.min", "max");
    assert_eq!(host.memory().1, 50);
    // We can grow to 60 MiB, so only a protection of that much keeps our own cache in place.
    host.set("pod/app/memory.min", "59M");
    assert_eq!(host.memory().1, 50);
    host.set("pod/app/memory.min", "60M");
    assert_eq!(host.memory().1, 10);
}

#[test]
fn protection_inside_our_own_branch_counts_too() {
    let host = Host::v2(&[
        ("pod/memory.max", "200M"),
        ("pod/memory.current", "110M"),
        ("pod/memory.stat", "active_file 100M"),
        ("pod/app/memory.min", "110M"),
        ("pod/app/memory.current", "110M"),
        ("pod/app/memory.stat", "active_file 100M"),
        ("pod/app/db/memory.min", "100M"),
        ("pod/app/me/memory.current", "10M"),
    ]);
    let me = host.app().child("me").unwrap();
    assert_eq!(both_ways(&me).unwrap().memory_available(), 90 * MIB);
    // A child is protected only as far as its parent is.
    host.set("pod/app/memory.min", "30M");
    assert_eq!(both_ways(&me).unwrap().memory_available(), 160 * MIB);
}

#[test]
fn a_held_budget_sees_a_protected_sibling_that_starts_later() {
    let host = Host::v2(&[
        ("pod/memory.max", "200M"),
        ("pod/memory.current", "10M"),
        ("pod/memory.stat", "active_file 1M"),
    ]);
    let mut held = host.app().hold_budget().unwrap();
    assert_eq!(held.read().unwrap().memory_available(), 191 * MIB);
    host.set("pod/side/memory.min", "100M");
    host.set("pod/memory.current", "110M");
    host.set("pod/memory.stat", "active_file 101M");
    assert_eq!(held.read().unwrap().memory_available(), 91 * MIB);
}

/// A pod of 160 MiB that holds 100 MiB of clean cache.
fn pod_with_cache(files: &[(&str, &str)]) -> Host {
    let pod = [
        ("pod/memory.max", "160M"),
        ("pod/memory.current", "100M"),
        ("pod/memory.stat", "active_file 100M"),
        ("pod/app/memory.min", "0"),
    ];
    Host::v2(&[&pod, files].concat())
}

#[test]
fn a_held_budget_sees_each_change_of_protection_at_once() {
    for path in ["/pod", "/pod/app"] {
        let host = pod_with_cache(&[]);
        let cgroup = host.hierarchy().cgroup(path).unwrap();
        let mut held = cgroup.hold_budget().unwrap();
        let mut room_after = |files: &[(&str, &str)]| {
            for (path, contents) in files {
                host.set(path, contents);
            }
            let budget = held.read();
            assert_eq!(budget, cgroup.budget());
            budget.unwrap().memory_available() / MIB
        };
        assert_eq!(room_after(&[("pod/db/memory.min", "30M")]), 130);
        assert_eq!(room_after(&[("pod/db/memory.min", "70M")]), 90);
        assert_eq!(room_after(&[("pod/late/cgroup.controllers", "cpu")]), 90);
        let turned_on = [
            ("pod/late/cgroup.controllers", "cpu memory"),
            ("pod/late/memory.min", "10M"),
        ];
        assert_eq!(room_after(&turned_on), 80);
        fs::remove_dir_all(host.0.at("sys/fs/cgroup/pod/db")).unwrap();
        assert_eq!(room_after(&[]), 150);

        // These are more than it keeps open.
        for n in 0..40 {
            let file = format!("pod/{n}/memory.min");
            assert_eq!(room_after(&[(&file, "1M")]), 149 - n);
        }
        assert_eq!(room_after(&[("pod/39/memory.min", "11M")]), 100);
    }
}

/// A chroot does that to a program.
#[cfg(all(target_os = "linux", not(cgstat_portable)))]
#[test]
fn a_held_budget_finds_new_siblings_once_its_path_leads_nowhere() {
    let host = pod_with_cache(&[]);
    let mut held = host.app().hold_budget().unwrap();
    host.set("pod/db/memory.min", "100M");
    host.set("pod/memory.current", "110M");
    fs::rename(host.0.at("sys"), host.0.at("elsewhere")).unwrap();
    assert_eq!(held.read().unwrap().memory_available(), 50 * MIB);
}

#[test]
fn a_bad_protection_names_the_sibling_in_full() {
    let host = pod_with_cache(&[("pod/db/memory.min", "0")]);
    let mut held = host.app().hold_budget().unwrap();
    host.set("pod/db/memory.min", "lots");
    let error = both_ways(&host.app()).unwrap_err();
    assert_eq!(error.cgroup(), Some(Path::new("/pod/db")));
    assert_eq!(held.read(), Err(error));
}

#[test]
fn swap_in_use_counts_against_the_v1_limit_on_both() {
    let host = Host::v1(&[
        ("memory/pod/app/memory.limit_in_bytes", "100M"),
        ("memory/pod/app/memory.usage_in_bytes", "20M"),
        ("memory/pod/app/memory.memsw.limit_in_bytes", "120M"),
        ("memory/pod/app/memory.memsw.usage_in_bytes", "90M"),
    ]);
    assert_eq!(
        host.memory(),
        (100, 30, "memory.memsw.limit_in_bytes of /pod/app".into())
    );
}

#[test]
fn a_namespace_says_what_it_hides() {
    let host = Host::v2(&[
        ("cgroup.events", "populated 1"),
        ("memory.max", "64M"),
        ("memory.current", "4M"),
    ]);
    assert_eq!(host.memory(), (64, 60, "memory.max of /".into()));
    assert_eq!(Vec::from_iter(host.budget().unseen()), [Unseen::Ancestors]);
    assert!(
        host.budget()
            .to_string()
            .ends_with("are hidden, and may leave less room")
    );

    let host = Host::with(&[
        ("memory/memory.limit_in_bytes", "500M"),
        ("memory/memory.usage_in_bytes", "30M"),
        (
            "memory/pod/app/memory.stat",
            "hierarchical_memory_limit 160M",
        ),
    ]);
    assert_eq!(
        host.memory(),
        (
            160,
            130,
            "memory.limit_in_bytes of a hidden ancestor".into()
        )
    );
    assert_eq!(host.budget().memory_limit_bound().cgroup(), None);
    assert_eq!(Vec::from_iter(host.budget().unseen()), [Unseen::Ancestors]);
}

#[test]
fn a_tree_that_is_not_mounted_is_told() {
    let host = Host::with(&[("cpu/cgroup.sane_behavior", "0"), ("cpu/tasks", "")]);
    let unseen = |lines| {
        host.0.write("proc/self/cgroup", lines);
        Vec::from_iter(
            both_ways(&host.hierarchy().current().unwrap())
                .unwrap()
                .unseen(),
        )
    };
    assert_eq!(unseen("2:cpu:/\n"), []);
    assert_eq!(unseen("3:memory:/docker/a\n2:cpu:/\n"), [Unseen::Cgroups]);
}

/// systemd leaves a unit out of the v1 trees that it does not ask for, and its slice's limits apply.
#[test]
fn a_cgroup_that_a_v1_tree_lacks_is_told() {
    let hybrid = [
        ("unified/cgroup.controllers", ""),
        ("unified/pod/unit/cpu.stat", "usage_usec 1"),
    ];
    for unified in [&hybrid[..], &[]] {
        for (present, has_cpu) in [("memory", false), ("cpu", true)] {
            let host = Host::v1(unified);
            host.set(&format!("{present}/pod/unit/tasks"), "");
            let pod = host.hierarchy().cgroup("/pod").unwrap();
            assert_eq!(both_ways(&pod).unwrap().unseen().count(), 0);
            let unit = pod.child("unit").unwrap();
            let unseen = both_ways(&unit).unwrap().unseen();
            assert_eq!(Vec::from_iter(unseen), [Unseen::Cgroups]);
            assert_eq!(
                unit.throttling().err().map(|error| error.kind()),
                (!has_cpu).then_some(ErrorKind::NotFound)
            );
        }
    }
}

#[test]
fn a_cpu_tree_that_is_not_mounted_gives_no_throttling() {
    let host = Host::v2(&[("pod/app/cpu.stat", "usage_usec 1")]);
    host.0
        .write("proc/self/cgroup", "2:cpu:/pod\n0::/pod/app\n");
    let error = host
        .hierarchy()
        .current()
        .unwrap()
        .throttling()
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
}

#[test]
fn without_memavailable_only_free_memory_is_room() {
    let host = Host::v2(&[]);
    host.0.write(
        "proc/meminfo",
        "\u{feff}MemTotal: 8192 kB\r\n\r\nMemFree: 2048 kB\r\n",
    );
    assert_eq!(host.memory(), (8, 2, "the host".into()));
    assert_eq!(Vec::from_iter(host.budget().unseen()), [Unseen::HostCache]);
    host.0.write("proc/meminfo", "MemFree: 2048 kB\n");
    assert_eq!(
        both_ways(&host.app()).unwrap_err().kind(),
        ErrorKind::Malformed
    );
}

#[test]
fn cpus_are_the_least_of_quotas_cpuset_and_affinity() {
    let host = Host::v2(&[
        ("pod/cpuset.cpus.effective", "0-3,6"),
        ("pod/app/cpuset.cpus.effective", "0-3,6"),
    ]);
    assert_eq!(host.cpus(), (5.0, 5, "cpuset.cpus of /pod".into()));
    host.set("pod/app/cpu.max", "290000 100000");
    assert_eq!(host.cpus(), (2.9, 2, "cpu.max of /pod/app".into()));

    host.0.write("proc/self/cgroup", "0::/pod/app\n");
    host.0.write(
        "proc/self/status",
        "Name:\ta b\nCpus_allowed:\t41\nCpus_allowed_list:\t0,6\nMems_allowed_list:\t0\n",
    );
    let own = both_ways(&host.hierarchy().current().unwrap()).unwrap();
    assert_eq!(
        (own.cpus(), own.cpus_bound().setting()),
        (2.0, Setting::Affinity)
    );
    let chosen = host.hierarchy().with_current("/pod/app").current().unwrap();
    assert_eq!(chosen.budget().unwrap().cpus(), 2.9);

    host.set("pod/cpu.max", "10000 50000");
    assert_eq!(host.cpus(), (0.2, 1, "cpu.max of /pod".into()));

    let host = Host::v1(&[
        ("cpu/pod/cpu.cfs_quota_us", "150000"),
        ("cpu/pod/cpu.cfs_period_us", "100000"),
        ("cpu/pod/app/cpu.cfs_quota_us", "-1"),
    ]);
    assert_eq!(host.cpus(), (1.5, 1, "cpu.cfs_quota_us of /pod".into()));
    host.set("cpu/pod/cpu.cfs_quota_us", "6400000");
    assert_eq!(host.cpus(), (8.0, 8, "the host".into()));
}

#[test]
fn a_figure_that_cannot_be_read_is_an_error_that_names_its_cgroup() {
    let good = [("pod/memory.max", "64M"), ("pod/memory.current", "60M")];
    for (file, contents) in [
        ("memory.max", "lots"),
        ("memory.high", ""),
        ("memory.current", "-"),
        ("memory.stat", "active_file 50M, file_dirty x"),
        ("cpu.max", "100000 0"),
    ] {
        let host = Host::v2(&good);
        host.set(&format!("pod/{file}"), contents);
        let error = both_ways(&host.app()).unwrap_err().to_string();
        assert!(error.starts_with(&format!("/pod/{file}:")), "{error}");
    }
    let error = both_ways(&Host::v2(&good[..1]).app()).unwrap_err();
    assert_eq!(error.file(), Path::new("memory.current"));

    let host = Host::v2(&good);
    host.set(
        "pod/memory.stat",
        "pgfault x, active_file 50M, inactive_file 0, file_dirty 0, file_writeback 0",
    );
    assert_eq!(host.memory().1, 54);
}

#[test]
fn a_removed_cgroup_does_not_get_the_hosts_figures() {
    let host = Host::v2(&[
        ("pod/app/memory.max", "64M"),
        ("pod/app/memory.current", "0"),
    ]);
    let app = host.app();
    fs::remove_dir_all(host.0.at("sys/fs/cgroup/pod/app")).unwrap();
    assert_eq!(both_ways(&app).unwrap_err().kind(), ErrorKind::Removed);
}

#[test]
fn the_captures_agree_with_the_effective_limits() {
    for name in [V2, HYBRID] {
        let mut limited = 0;
        for cgroup in captured(name, "/demo").descendants().map(Result::unwrap) {
            let budget = both_ways(&cgroup).unwrap();
            assert_eq!(budget.unseen().count(), 0);
            assert_eq!(
                budget.cpus(),
                cgroup.effective_cpu_limit().unwrap().unwrap_or(1.0)
            );
            if budget.memory_limit_bound().setting() == Setting::MemoryMax {
                assert_eq!(
                    cgroup.effective_memory_limit().unwrap().value(),
                    Some(budget.memory_limit())
                );
                limited += 1;
            }
        }
        assert!(limited > 0);
    }
}

#[cfg(all(target_os = "linux", not(cgstat_portable)))]
#[test]
fn this_process_has_a_budget() {
    for budget in [
        Budget::current().unwrap(),
        Budget::hold().unwrap().read().unwrap(),
    ] {
        assert!(
            (1..=budget.memory_limit()).contains(&budget.memory_available()),
            "{budget}"
        );
        assert!(
            budget.threads() <= std::thread::available_parallelism().unwrap().get(),
            "{budget}"
        );
    }
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_numbers_give_room_within_every_limit(
        numbers in proptest::collection::vec(prop_oneof![0..4_u64, 0..1_u64 << 32, u64::MAX - 1..], 17),
    ) {
        let host = Host::v2(&[("pod/side/memory.min", &numbers[16].to_string())]);
        let mut tightest = 4096 * MIB;
        for (cgroup, n) in ["pod", "pod/app"].into_iter().zip(numbers.chunks(8)) {
            for (file, number) in ["max", "high", "current", "min"].into_iter().zip(n) {
                host.set(&format!("{cgroup}/memory.{file}"), &number.to_string());
            }
            let stat = format!("active_file {}, inactive_file {}, file_dirty {}, file_writeback {}", n[4], n[5], n[6], n[7]);
            host.set(&format!("{cgroup}/memory.stat"), &stat);
            tightest = tightest.min(n[0]).min(n[1]);
        }
        let budget = host.budget();
        prop_assert_eq!(budget.memory_limit(), tightest);
        prop_assert!(budget.memory_available() <= tightest);
    }
}
