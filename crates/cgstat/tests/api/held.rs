//! The views through held files.

use cgstat::{Cgroup, Device, HeldCgroup, Limit, Part};

use crate::support::{HYBRID, Tree, V2, captured};

/// Every view, in a form that can be compared.
macro_rules! views {
    ($cgroup:expr) => {
        (
            (
                $cgroup.memory(),
                $cgroup.cpu(),
                $cgroup.pids(),
                $cgroup.pressure(),
            ),
            ($cgroup.io(), $cgroup.io_on(Device::new(254, 0))),
            ($cgroup.budget(), $cgroup.throttling()),
        )
    };
}

fn every_cgroup(capture: &str) -> Vec<Cgroup> {
    let root = captured(capture, "/");
    let below = root.descendants().map(Result::unwrap);
    below.chain([root.clone()]).collect()
}

#[test]
fn held_views_equal_unheld_ones_whichever_parts_are_held() {
    for cgroup in [V2, HYBRID].into_iter().flat_map(every_cgroup) {
        let expected = views!(cgroup);
        for held in [
            cgroup.hold(),
            cgroup.hold_only(&[Part::Cpu]),
            cgroup.hold_only(&[]),
        ] {
            let mut held: HeldCgroup = held.unwrap();
            assert_eq!(views!(held), expected, "{:?}", cgroup.path());
            assert_eq!(held.cgroup().id(), cgroup.id());
        }
    }
}

/// Once the tree has moved, any attempt to open a file fails.
#[cfg(unix)]
#[test]
fn a_held_part_opens_nothing() {
    use cgstat::Hierarchy;

    for capture in [V2, HYBRID] {
        let tree = Tree::new(&[]);
        std::os::unix::fs::symlink(crate::support::fixture(capture), tree.at("link")).unwrap();
        let root = Hierarchy::under(tree.at("link")).unwrap().root().unwrap();
        let mut all = Vec::new();
        for path in ["/", "demo/oom", "demo/throttled", "demo/io"] {
            let cgroup = root.child(path).unwrap();
            macro_rules! hold {
                ($($part:ident $view:ident),+) => {$(
                    let (mut held, expected) = (cgroup.hold_only(&[Part::$part]).unwrap(), cgroup.$view());
                    all.push(Box::new(move || assert_eq!(held.$view(), expected)) as Box<dyn FnMut()>);
                )+};
            }
            hold!(Memory memory, Cpu cpu, Io io, Pids pids, Pressure pressure, Budget budget, Throttling throttling);
        }
        std::fs::remove_file(tree.at("link")).unwrap();
        assert!(root.hold().is_err());
        all.iter_mut().for_each(|check| check());
    }
}

#[test]
fn a_controller_that_is_turned_on_later_is_seen() {
    let tree = Tree::new(&[
        ("cgroup.controllers", "cpu pids\n"),
        ("a/cgroup.controllers", "\n"),
        ("a/cgroup.pressure", "0\n"),
        ("a/cpu.stat", "usage_usec 1\n"),
    ]);
    let mut held = tree
        .cgroup("a")
        .hold_only(&[Part::Cpu, Part::Pids, Part::Pressure])
        .unwrap();
    assert!(held.pids().unwrap_err().is_absent() && held.pressure().unwrap_err().is_absent());

    // The kernel lists the controller before it makes the files.
    tree.write("a/cgroup.controllers", "cpu pids\n");
    assert_eq!(held.cpu().unwrap().quota(), None);
    tree.write("a/cpu.max", "max 100000\n");
    tree.write("a/pids.current", "3\n");
    tree.write("a/cgroup.pressure", "1\n");
    tree.write("a/io.pressure", "some total=5\n");
    assert_eq!(held.cpu().unwrap().quota(), Some(Limit::Max));
    assert_eq!(held.pids().unwrap().current(), Some(3));
    assert!(held.pressure().unwrap().io().is_some());
}

#[test]
fn ancestors_too_far_up_to_hold_still_count() {
    let tree = Tree::new(&[
        ("sys/fs/cgroup/cgroup.controllers", "cpu\n"),
        ("sys/fs/cgroup/a/cpu.max", "50000 100000\n"),
        ("sys/devices/system/cpu/online", "0\n"),
        ("proc/meminfo", "MemTotal: 8 kB\nMemAvailable: 4 kB\n"),
    ]);
    let path = "a/".repeat(40);
    tree.write(format!("sys/fs/cgroup/{path}cpu.max"), "max 100000\n");
    let cgroup = cgstat::Hierarchy::under(tree.at(""))
        .unwrap()
        .cgroup(path)
        .unwrap();
    let budget = cgroup.hold().unwrap().budget().unwrap();
    assert_eq!(
        (budget.cpus(), budget.cpus_bound().levels_up()),
        (0.5, Some(39))
    );
}
