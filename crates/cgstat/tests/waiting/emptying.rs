use std::fs;
use std::process::Command;
use std::time::Duration;

use cgstat::wait::Emptied;
use cgstat::{ErrorKind, Hierarchy, Mode};

use super::group::{GUEST, Group, PATIENCE, assert_fails, inotify_instances, is_readable};
use super::reactors::{check_all, settle};

/// Checks the error where there is no v2 tree.
fn is_supported() -> bool {
    let words = match GUEST.mode() {
        Mode::V1 => "in no v2 tree",
        _ => "the root cgroup never empties",
    };
    let root = GUEST.root().unwrap();
    assert_fails(root.empty_waiter(), ErrorKind::Unsupported, words);
    GUEST.mode() != Mode::V1
}

#[test]
#[ignore = "needs a test guest"]
fn it_wakes_every_reactor() {
    if !is_supported() {
        return;
    }
    let open = |_: &Group, leaf: &Group| {
        let job = leaf.sleeper();
        // The kernel may announce the job's start up to 10 ms late.
        let mut waiter = leaf.open().empty_waiter().unwrap();
        assert_eq!(waiter.wait(Duration::from_millis(300)), Ok(None));
        (waiter, job)
    };
    check_all("empty", open, |leaf| drop(leaf.sleeper()));
}

#[test]
#[ignore = "needs a test guest"]
fn an_empty_cgroup_is_ready_at_once_and_descendants_count() {
    if !is_supported() {
        return;
    }
    let group = Group::new("cgstat-ready");
    let cgroup = group.open();
    let mut waiter = cgroup.empty_waiter().unwrap();
    assert!(is_readable(&waiter, Duration::ZERO));
    assert_eq!(waiter.try_wait(), Ok(Some(Emptied::Empty)));
    assert!(!is_readable(&waiter, Duration::ZERO));
    assert_eq!(waiter.try_wait(), Ok(None));

    let child = group.child("step");
    let job = child.sleeper();
    assert_eq!(waiter.wait(Duration::from_millis(100)), Ok(None));
    drop(job);
    assert_eq!(waiter.wait(PATIENCE), Ok(Some(Emptied::Empty)));

    drop((child, group));
    assert_eq!(waiter.try_wait(), Ok(Some(Emptied::Removed)));
    assert_fails(waiter.try_wait(), ErrorKind::Removed, "/cgstat-ready/");
    assert_fails(cgroup.empty_waiter(), ErrorKind::Removed, "was removed");
}

#[test]
#[ignore = "needs a test guest"]
fn removal_is_seen_at_the_top_of_a_mount() {
    if !is_supported() {
        return;
    }
    let group = Group::new("cgstat-bound");
    let source = GUEST.unified().unwrap().path().join("cgstat-bound");
    let target = tempfile::tempdir().unwrap();
    let mut mount = Command::new("mount");
    mount.arg("--bind").arg(source).arg(target.path());
    assert!(mount.status().unwrap().success());
    let top = Hierarchy::open(target.path()).unwrap().root().unwrap();
    let mut waiter = top.empty_waiter().unwrap();
    assert_eq!(waiter.try_wait(), Ok(Some(Emptied::Empty)));
    drop(group);
    assert!(is_readable(&waiter, PATIENCE));
    assert_eq!(waiter.try_wait(), Ok(Some(Emptied::Removed)));
    drop((top, waiter));
    let unmounted = Command::new("umount").arg(target.path()).status();
    assert!(unmounted.unwrap().success());
}

/// The kernel puts off a notification that follows another within 10 ms, and `rmdir` cancels it.
#[test]
#[ignore = "needs a test guest"]
fn a_job_that_ends_and_is_removed_at_once_still_wakes() {
    if !is_supported() {
        return;
    }
    let home = Group::new("cgstat-brief");
    let job = home.sleeper();
    let top = GUEST.unified().unwrap().path();
    let (home_dir, dir) = (top.join("cgstat-brief"), top.join("cgstat-brief/job"));
    let pid = job.0.id().to_string();
    for _ in 0..10 {
        fs::create_dir(&dir).unwrap();
        let cgroup = GUEST.cgroup("/cgstat-brief/job").unwrap();
        let mut waiter = cgroup.empty_waiter().unwrap();
        fs::write(dir.join("cgroup.procs"), &pid).unwrap();
        assert_eq!(waiter.try_wait(), Ok(None));
        // Only a poll takes the file off epoll's ready list, where removal would be found unannounced.
        while is_readable(&waiter, Duration::ZERO) {
            assert_eq!(waiter.try_wait(), Ok(None));
        }
        fs::write(home_dir.join("cgroup.procs"), &pid).unwrap();
        fs::remove_dir(&dir).unwrap();
        assert!(is_readable(&waiter, PATIENCE));
        assert_eq!(waiter.try_wait(), Ok(Some(Emptied::Removed)));
    }
}

/// Closing an inotify instance blocks, which `try_wait` must not.
#[test]
#[ignore = "needs a test guest"]
fn only_dropping_a_waiter_closes_its_inotify_instance() {
    if !is_supported() {
        return;
    }
    let group = Group::new("cgstat-kept");
    let mut waiter = group.open().empty_waiter().unwrap();
    drop(group);
    assert_eq!(waiter.try_wait(), Ok(Some(Emptied::Removed)));
    assert_eq!(inotify_instances(), 1);
    drop(waiter);
    assert_eq!(inotify_instances(), 0);
}

/// The two look the same from outside, so the second is the price of the first.
#[test]
#[ignore = "needs a test guest"]
fn a_job_between_two_calls_is_reported_and_so_is_a_freeze() {
    if !is_supported() {
        return;
    }
    let group = Group::new("cgstat-again");
    let mut waiter = group.open().empty_waiter().unwrap();
    assert_eq!(waiter.try_wait(), Ok(Some(Emptied::Empty)));
    drop(group.sleeper());
    assert_eq!(waiter.wait(PATIENCE), Ok(Some(Emptied::Empty)));
    settle(&mut waiter);
    group.set("cgroup.freeze", 1);
    assert_eq!(waiter.wait(PATIENCE), Ok(Some(Emptied::Empty)));
}
