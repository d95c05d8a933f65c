//! What only Linux has: descriptors, reads by path, and counts of system calls.

use std::fs;
use std::os::fd::{AsFd, AsRawFd, IntoRawFd, OwnedFd};

use cgstat::{Dir, ErrorKind, File, Held, Limit, read_limit, read_uint, v1, v2};

use crate::support::Tree;

#[test]
fn every_conversion_gives_the_same_descriptor() {
    let tree = Tree::new(&[("memory.current", "7\n")]);
    let dir = tree.dir();
    let held = dir.hold(v2::MEMORY_CURRENT).unwrap();
    let numbers = [dir.as_raw_fd(), held.as_raw_fd()];
    assert_eq!(
        [dir.as_fd(), held.as_fd()].map(|fd| fd.as_raw_fd()),
        numbers
    );

    let dir = Dir::from(OwnedFd::from(dir));
    let mut held = Held::from_fd(held.into(), v2::MEMORY_CURRENT);
    assert_eq!((dir.read(v2::MEMORY_CURRENT), held.read()), (Ok(7), Ok(7)));

    assert_eq!([dir.into_raw_fd(), held.into_raw_fd()], numbers);
    for number in numbers {
        let target = fs::read_link(format!("/proc/self/fd/{number}")).unwrap();
        assert!(target.starts_with(tree.at("").canonicalize().unwrap()));
        nix::unistd::close(number).unwrap();
    }
}

#[test]
fn a_dir_is_made_from_any_descriptor_of_a_directory() {
    let tree = Tree::new(&[("memory.current", "7\n")]);
    let read = |path| {
        let fd = OwnedFd::from(fs::File::open(tree.at(path)).unwrap());
        let current = Dir::from(fd).read(v2::MEMORY_CURRENT);
        current.map_err(|error| error.kind())
    };
    assert_eq!(read(""), Ok(7));
    assert_eq!(read("memory.current"), Err(ErrorKind::NotFound));
}

#[test]
fn an_error_keeps_the_end_of_a_long_path() {
    let path = format!("{}/memory.max", "d".repeat(200));
    let tree = Tree::new(&[(&path, "x")]);
    for error in [
        read_limit(tree.at(&path)).unwrap_err(),
        read_limit(&path).unwrap_err(),
    ] {
        assert!(error.file().ends_with("memory.max"));
        assert!(error.to_string().starts_with("...ddd"), "{error}");
    }
}

#[test]
fn read_uint_is_strict() {
    let tree = Tree::new(&[("max", "max\n"), ("negative", "-1\n")]);
    for name in ["max", "negative"] {
        assert_eq!(
            read_uint(tree.at(name)).unwrap_err().kind(),
            ErrorKind::Malformed
        );
        assert_eq!(read_limit(tree.at(name)), Ok(Limit::Max));
    }
}

/// How many read calls this thread makes in `work`, if the kernel counts them.
fn read_calls(work: impl FnOnce()) -> Option<u64> {
    let count = || {
        let io = File::<cgstat::Entry>::named("io").unwrap();
        let mut entries = Dir::open("/proc/thread-self")
            .ok()?
            .rows(io)
            .ok()?
            .flatten();
        entries
            .find(|entry| entry.key() == "syscr:")?
            .value()
            .parse::<u64>()
            .ok()
    };
    let (first, second) = (count()?, count()?);
    work();
    Some(count()? - second - (second - first))
}

#[test]
fn a_held_read_is_one_system_call_unless_the_kernel_pages_the_file() {
    if read_calls(|| ()).is_none() {
        return eprintln!("skipped: this kernel does not count read calls");
    }
    let tree = Tree::new(&[
        ("memory.max", "max\n"),
        ("memory.stat", "anon 1\n"),
        ("io.stat", "8:0 rios=1\n"),
        ("cgroup.procs", "1\n"),
    ]);
    let dir = tree.dir();
    assert_eq!(
        read_calls(|| _ = dir.hold(v2::MEMORY_MAX).unwrap().read().unwrap()),
        Some(1)
    );
    assert_eq!(
        read_calls(|| _ = dir.hold(v2::MEMORY_STAT).unwrap().read().unwrap()),
        Some(1)
    );
    assert_eq!(
        read_calls(|| _ = dir.hold(v2::IO_STAT).unwrap().rows().unwrap().count()),
        Some(1)
    );
    assert_eq!(
        read_calls(|| _ = dir.hold(v2::CGROUP_PROCS).unwrap().rows().unwrap().count()),
        Some(2)
    );
}

#[test]
fn a_held_v1_task_list_is_reopened_for_each_read() {
    let tree = Tree::new(&[("tasks", "1\n"), ("next", "0\n0\n")]);
    let mut held = Held::from_fd(
        OwnedFd::from(tree.dir().hold(v1::TASKS).unwrap()),
        v1::TASKS,
    );
    let mut bare = Held::from_fd(fs::File::open(tree.at("tasks")).unwrap().into(), v1::TASKS);
    assert!(held.rows().unwrap().eq([Ok(1)]));
    fs::rename(tree.at("next"), tree.at("tasks")).unwrap();
    assert!(held.rows().unwrap().eq([Ok(0), Ok(0)]));
    assert!(bare.rows().unwrap().eq([Ok(1)]));
}
