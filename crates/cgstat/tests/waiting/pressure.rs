use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use cgstat::wait::{Resource, Trigger};
use cgstat::{ErrorKind, Mode};

use super::group::{
    GUEST, Group, MIB, PATIENCE, assert_fails, case, inotify_instances, is_readable, pass_again,
    read_only,
};
use super::reactors::check_all;

const THRESHOLD: Duration = Duration::from_millis(20);

fn cpu(window_ms: u64) -> Trigger {
    Trigger::some(Resource::Cpu, THRESHOLD, Duration::from_millis(window_ms))
}

/// Checks the error where there is no v2 tree.
fn is_supported() -> bool {
    if GUEST.mode() == Mode::V1 {
        let waiter = GUEST.root().unwrap().pressure_waiter(cpu(2000));
        assert_fails(waiter, ErrorKind::Unsupported, "in no v2 tree");
    }
    GUEST.mode() != Mode::V1
}

#[test]
#[ignore = "needs a test guest"]
fn it_wakes_every_reactor() {
    if is_supported() {
        let open = |_: &Group, leaf: &Group| (leaf.open().pressure_waiter(cpu(500)).unwrap(), ());
        check_all("pressure", open, Group::staller);
    }
}

#[test]
#[ignore = "needs a test guest"]
fn only_the_trigger_that_was_passed_fires() {
    if !is_supported() {
        return;
    }
    let group = Group::new("cgstat-which");
    let (short, long) = (Duration::from_millis(500), Duration::from_secs(10));
    let full = Trigger::full(Resource::Cpu, THRESHOLD, short);
    let [mut passed, mut too_high, mut io, mut memory] = [
        full,
        Trigger::some(Resource::Cpu, long, long),
        Trigger::some(Resource::Io, THRESHOLD, short),
        Trigger::some(Resource::Memory, THRESHOLD, short),
    ]
    .map(|trigger| group.open().pressure_waiter(trigger).unwrap());
    let staller = group.staller();
    assert_eq!(passed.wait(PATIENCE), Ok(Some(full)));
    for waiter in [&mut too_high, &mut io, &mut memory] {
        assert_eq!(waiter.try_wait(), Ok(None));
    }
    drop(staller);
    if GUEST.mode() == Mode::V2 {
        group.set("cpu.max", "max");
        group.set("memory.high", 4 * MIB);
        let _hog = group.hog();
        let fired = memory.wait(PATIENCE).unwrap().unwrap();
        assert_eq!(fired.resource(), Resource::Memory);
    }
}

#[test]
#[ignore = "needs a test guest"]
fn waiters_past_the_share_of_inotify_instances_still_wake() {
    if !is_supported() {
        return;
    }
    let group = Group::new("cgstat-many");
    let cgroup = group.open();
    let others: Vec<_> = (0..40).map(|_| cgroup.empty_waiter().unwrap()).collect();
    assert_eq!(inotify_instances(), 32);

    let mut stalls = cgroup.pressure_waiter(cpu(500)).unwrap();
    let staller = group.staller();
    assert_eq!(stalls.wait(PATIENCE), Ok(Some(cpu(500))));
    drop((staller, group));
    assert!(is_readable(&stalls, PATIENCE));
    assert_fails(stalls.try_wait(), ErrorKind::Removed, "was removed");
    drop(others);
}

#[test]
#[ignore = "needs a test guest"]
fn turning_pressure_off_ends_the_wait_and_is_named() {
    if !is_supported() {
        return;
    }
    let group = Group::new("cgstat-off");
    let mut waiter = group.open().pressure_waiter(cpu(2000)).unwrap();
    group.set("cgroup.pressure", 0);
    assert!(is_readable(&waiter, PATIENCE));
    assert_fails(waiter.try_wait(), ErrorKind::Removed, "cgroup.pressure");
    let again = group.open().pressure_waiter(cpu(2000));
    assert_fails(again, ErrorKind::Unsupported, "pressure is not tracked");
}

#[test]
#[ignore = "needs a test guest"]
fn each_refusal_names_its_cause() {
    use ErrorKind::{InvalidInput, PermissionDenied};

    if !is_supported() {
        return;
    }
    let set = |trigger| GUEST.cgroup("/cgstat-refused")?.pressure_waiter(trigger);
    match case().as_deref() {
        Some("read-only") => {
            assert_fails(set(cpu(2000)), PermissionDenied, "mount is read-only");
            let cgroup = GUEST.cgroup("/cgstat-refused").unwrap();
            assert_eq!(cgroup.empty_waiter().unwrap().try_wait(), Ok(None));
        }
        Some(_) => {
            let io = Trigger::some(Resource::Io, THRESHOLD, Duration::from_secs(2));
            assert_fails(set(io), PermissionDenied, "this user may not");
            assert_fails(set(cpu(1000)), PermissionDenied, "multiple of 2 s");
            assert_fails(set(cpu(100)), InvalidInput, "below 500 ms");
            assert_eq!(set(cpu(2000)).unwrap().wait(PATIENCE), Ok(Some(cpu(2000))));
        }
        None => {
            let group = Group::new("cgstat-refused");
            let _staller = group.staller();
            pass_again("read-only", &read_only());
            let top = GUEST.unified().unwrap().path();
            let everyone = fs::Permissions::from_mode(0o666);
            fs::set_permissions(top.join("cgstat-refused/cpu.pressure"), everyone).unwrap();
            pass_again("nobody", r#"exec setpriv --reuid 65534 "$@""#);
        }
    }
}

/// Both guests' kernels announce triggers, so `setarch` makes them claim to be older.
#[test]
#[ignore = "needs a test guest"]
fn a_kernel_that_may_not_announce_triggers_is_asked_again_and_again() {
    if !is_supported() {
        return;
    }
    if case().is_none() {
        return pass_again("old", r#"exec setarch --uname-2.6 "$@""#);
    }
    let group = Group::new("cgstat-old");
    let mut waiter = group.open().pressure_waiter(cpu(2000)).unwrap();
    assert_eq!(inotify_instances(), 1, "for a kernel with the backport");
    for _ in 0..3 {
        assert!(is_readable(&waiter, PATIENCE));
        assert_eq!(waiter.try_wait(), Ok(None));
    }
    let quiet =
        (0..3).any(|_| waiter.try_wait() == Ok(None) && !is_readable(&waiter, Duration::ZERO));
    assert!(quiet, "a tick stays readable");
    let _staller = group.staller();
    assert_eq!(waiter.wait(PATIENCE), Ok(Some(cpu(2000))));
}
