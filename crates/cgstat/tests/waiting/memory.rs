use std::time::Duration;

use cgstat::wait::MemoryEvent;
use cgstat::{Cgroup, ErrorKind, Version};

use super::group::{
    GUEST, Group, MIB, PATIENCE, QUIET, assert_fails, case, is_readable, memory_version,
    pass_again, read_only,
};
use super::reactors::check_all;

/// Checks the error where there is no memory controller.
fn version() -> Option<Version> {
    let (path, version) = match memory_version() {
        Some(Version::V1) => return Some(Version::V1),
        Some(version) => ("/", Some(version)),
        None => ("/demo/oom", None),
    };
    let waiter = GUEST.cgroup(path).unwrap().memory_waiter();
    assert_fails(waiter, ErrorKind::Unsupported, "memory controller is off");
    version
}

/// What a waiter on `watched` has to take after `action`.
fn event_after(watched: &Group, action: impl FnOnce()) -> Option<MemoryEvent> {
    let mut waiter = watched.open().memory_waiter().unwrap();
    action();
    waiter.try_wait().unwrap()
}

#[test]
#[ignore = "needs a test guest"]
fn a_parents_limit_wakes_every_reactor() {
    if version().is_some() {
        let open = |parent: &Group, leaf: &Group| {
            parent.limit_memory(2 * MIB);
            (leaf.open().memory_waiter().unwrap(), ())
        };
        check_all("memory", open, Group::run_out_of_memory);
    }
}

#[test]
#[ignore = "needs a test guest"]
fn each_event_is_counted_once_at_the_level_that_has_the_limit() {
    let Some(version) = version() else { return };
    let on_v2 = |count| (version == Version::V2).then_some(count);
    let pod = Group::new("cgstat-levels");
    let (app, sibling) = (pod.child("app"), pod.child("sibling"));
    let worker = app.child("worker");

    sibling.limit_memory(4 * MIB);
    assert_eq!(event_after(&worker, || sibling.run_out_of_memory()), None);

    sibling.limit_memory(64 * MIB);
    pod.limit_memory(4 * MIB);
    let event = event_after(&worker, || worker.run_out_of_memory()).unwrap();
    assert!(event.oom() >= Some(1), "{event:?}");
    assert_eq!((event.oom_kills(), event.high()), (on_v2(1), on_v2(0)));
    assert!(version == Version::V1 || event.levels_up() == Some(2));

    // The limit is shared, so this concerns us, though the kill is not ours.
    let event = event_after(&worker, || sibling.run_out_of_memory()).unwrap();
    assert!(event.oom() >= Some(1), "{event:?}");
    assert_eq!(event.oom_kills(), on_v2(0));

    let fill_cache = || {
        let script = "exec dd if=/dev/vda of=/dev/null bs=64k count=256 status=none";
        assert!(worker.start(script).0.wait().unwrap().success());
    };
    let check_reclaim = |watched: &Group, levels_up| {
        let mut waiter = watched.open().memory_waiter().unwrap();
        fill_cache();
        let event = waiter.wait(PATIENCE).unwrap().unwrap();
        assert!(event.max().xor(event.reclaims()) > Some(0), "{event:?}");
        assert_eq!((event.levels_up(), event.oom()), (Some(levels_up), Some(0)));
    };
    pod.limit_memory(8 * MIB);
    check_reclaim(&worker, 2);
    pod.limit_memory(64 * MIB);
    worker.limit_memory(8 * MIB);
    check_reclaim(&app, 0);
}

#[test]
#[ignore = "needs a test guest"]
fn a_leaf_without_the_controller_gets_its_parents_events() {
    if version() != Some(Version::V2) {
        return;
    }
    let parent = Group::new("cgstat-bare");
    let leaf = parent.bare_child("leaf");
    parent.set("memory.high", 4 * MIB);
    let cgroup = leaf.open();
    let mut waiter = cgroup.memory_waiter().unwrap();
    let hog = leaf.hog();
    let event = waiter.wait(PATIENCE).unwrap().unwrap();
    assert!(event.high() > Some(0), "{event:?}");
    assert_eq!((event.levels_up(), event.max()), (Some(1), Some(0)));
    drop(hog);
    super::reactors::settle(&mut waiter);

    drop(leaf);
    assert!(is_readable(&waiter, PATIENCE));
    assert_fails(waiter.try_wait(), ErrorKind::Removed, "/cgstat-bare/leaf/");
    assert_fails(cgroup.memory_waiter(), ErrorKind::Removed, "was removed");

    let leaf = parent.child("leaf");
    let mut waiter = leaf.open().memory_waiter().unwrap();
    parent.set("cgroup.subtree_control", "-memory");
    assert!(is_readable(&waiter, Duration::ZERO));
    assert_fails(waiter.try_wait(), ErrorKind::Removed, "was turned off");
}

#[test]
#[ignore = "needs a test guest"]
fn in_a_container_v2_is_quiet_and_v1_names_the_read_only_mount() {
    match case().as_deref() {
        Some("v2") => {
            let me = Cgroup::current().unwrap();
            assert_eq!(me.path().as_os_str(), "/");
            return assert!(!is_readable(me.memory_waiter().unwrap(), QUIET));
        }
        Some(_) => {
            let waiter = Cgroup::current().unwrap().memory_waiter();
            return assert_fails(waiter, ErrorKind::PermissionDenied, "mount is read-only");
        }
        None => {}
    }
    let container = Group::new("cgstat-container");
    let join = container.joining();
    let mount = "umount /sys/fs/cgroup; mount -t cgroup2 -o ro none /sys/fs/cgroup";
    let enter = format!(r#"{join} exec unshare -Cm sh -ec '{mount}; exec "$@"' sh "$@""#);
    match version() {
        Some(Version::V2) => pass_again("v2", &enter),
        Some(Version::V1) => pass_again("v1", &(join + &read_only())),
        None => {}
    }
}
