//! What waiters do without a kernel's cgroups. tests/live_waiting.rs has the rest.

use std::fmt::Debug;
use std::fs;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use cgstat::wait::{EmptyWaiter, MemoryWaiter, PressureWaiter, Resource, Trigger};
use cgstat::{Cgroup, ErrorKind, Hierarchy};
use tempfile::TempDir;

const PRESSURE: &str = "some avg10=0.00 avg60=0.00 avg300=0.00 total=0\n";
const SECOND: Duration = Duration::from_secs(1);

fn copy_of_a_cgroup() -> (TempDir, Cgroup) {
    let tree = tempfile::tempdir().unwrap();
    fs::create_dir(tree.path().join("app")).unwrap();
    for (name, text) in [
        ("cgroup.controllers", "io memory\n"),
        ("app/cgroup.events", "populated 1\n"),
        ("app/memory.events", "high 0\n"),
        ("app/io.pressure", PRESSURE),
    ] {
        fs::write(tree.path().join(name), text).unwrap();
    }
    let cgroup = Hierarchy::open(tree.path()).unwrap().cgroup("/app");
    (tree, cgroup.unwrap())
}

#[test]
fn ordinary_files_are_refused_and_never_written() {
    let (tree, cgroup) = copy_of_a_cgroup();
    let trigger = Trigger::some(Resource::Io, SECOND, 2 * SECOND);
    for (error, file) in [
        (cgroup.empty_waiter().unwrap_err(), "cgroup.events"),
        (cgroup.memory_waiter().unwrap_err(), "memory.events"),
        (cgroup.pressure_waiter(trigger).unwrap_err(), "io.pressure"),
    ] {
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        let cause = "only the kernel's cgroups can be waited on, not a fake or a copy";
        assert_eq!(error.to_string(), format!("/app/{file}: {cause}"));
    }
    let after = fs::read_to_string(tree.path().join("app/io.pressure"));
    assert_eq!(after.unwrap(), PRESSURE);
}

#[test]
fn a_trigger_out_of_range_says_which_part_is() {
    let (_tree, cgroup) = copy_of_a_cgroup();
    let micro = Duration::from_micros(1);
    let error = |threshold, window| {
        let trigger = Trigger::full(Resource::Io, threshold, window);
        cgroup.pressure_waiter(trigger).unwrap_err()
    };
    for (threshold, window, part) in [
        (SECOND, Duration::ZERO, "window"),
        (SECOND, 10 * SECOND + micro, "window"),
        (Duration::MAX, Duration::MAX, "window"),
        (Duration::ZERO, SECOND, "threshold"),
        (micro / 2, SECOND, "threshold"),
        (SECOND + micro, SECOND, "threshold"),
    ] {
        let error = error(threshold, window);
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        let start = format!("/app/io.pressure: a trigger's {part} must");
        assert!(error.to_string().starts_with(&start), "{error}");
    }
    // The edges of the range get as far as the files.
    for threshold in [micro, 10 * SECOND] {
        assert_eq!(error(threshold, 10 * SECOND).kind(), ErrorKind::Unsupported);
    }
}

const _: () = {
    const fn fits_any_reactor<T: AsFd + AsRawFd + Debug + Send + Sync + Unpin + 'static>() {}
    fits_any_reactor::<EmptyWaiter>();
    fits_any_reactor::<MemoryWaiter>();
    fits_any_reactor::<PressureWaiter>();
};

#[test]
fn a_trigger_says_whether_it_is_full() {
    assert!(Trigger::full(Resource::Io, SECOND, SECOND).is_full());
    assert!(!Trigger::some(Resource::Io, SECOND, SECOND).is_full());
}

#[cfg(feature = "serde")]
#[test]
fn how_a_cgroup_emptied_is_serialized_as_a_word() {
    use cgstat::wait::Emptied;

    let json = serde_json::to_string(&[Emptied::Empty, Emptied::Removed]);
    assert_eq!(json.unwrap(), r#"["empty","removed"]"#);
}
