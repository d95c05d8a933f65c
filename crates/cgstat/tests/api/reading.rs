//! Files, directories and errors.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use cgstat::{Dir, ErrorKind, File, Held, Limit, read_limit, read_uint, v1, v2};

use crate::support::Tree;

#[test]
fn errors_name_the_file_and_the_cause() {
    let tree = Tree::new(&[
        ("memory.current", "12x\n"),
        ("memory.max", ""),
        ("pids.max", "99999999999999999999999999999"),
    ]);
    tree.write("cpu.weight", b"\xff\x1b");
    let dir = tree.dir();
    let errors = [
        dir.read(v2::MEMORY_CURRENT).unwrap_err(),
        dir.read(v2::MEMORY_MAX).unwrap_err(),
        dir.read(v2::PIDS_MAX).unwrap_err(),
        dir.read(v2::CPU_WEIGHT).unwrap_err(),
        dir.read(v2::MEMORY_PEAK).unwrap_err(),
        read_uint("a\0b").unwrap_err(),
    ];
    assert_eq!(
        errors.each_ref().map(ToString::to_string),
        [
            r#"memory.current:1: expected an integer, found "12x""#,
            "memory.max: the file is empty",
            r#"pids.max:1: expected a smaller number, found "999999999999999999999999...""#,
            r#"cpu.weight:1: expected an integer, found "\xff\u{1b}""#,
            "memory.peak: No such file or directory",
            r"a\0b: the path holds a NUL byte",
        ]
    );
    assert_eq!(
        errors.each_ref().map(|error| error.is_absent()),
        [false, false, false, false, true, false]
    );
    assert_eq!(
        std::io::Error::from(errors[4].clone()).kind(),
        std::io::ErrorKind::NotFound
    );
    assert!(dir.read_opt(v2::MEMORY_CURRENT).is_err());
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

#[test]
fn no_number_is_cut_at_the_edge_of_a_buffer() {
    let tree = Tree::new(&[]);
    let dir = tree.dir();
    for padding in (20..40).chain(4070..4110).chain(8170..8200) {
        for end in ["", "\n"] {
            tree.write(
                "memory.stat",
                format!("{} 1\nfile 1234{end}", "x".repeat(padding)),
            );
            tree.write(
                "memory.current",
                format!("{}1234{end}", " ".repeat(padding)),
            );
            assert_eq!(dir.read(v2::MEMORY_STAT).unwrap().file(), Some(1234));
            assert_eq!(dir.read(v2::MEMORY_CURRENT), Ok(1234));
        }
    }
}

#[test]
fn a_shorter_second_read_keeps_nothing_of_the_first() {
    let tree = Tree::new(&[
        ("memory.stat", "anon 123456\nfile 8\n"),
        ("memory.current", "123456\n"),
    ]);
    let mut stat = tree.dir().hold(v2::MEMORY_STAT).unwrap();
    let mut current = tree.dir().hold(v2::MEMORY_CURRENT).unwrap();
    assert_eq!(
        (stat.read().unwrap().file(), current.read()),
        (Some(8), Ok(123_456))
    );
    tree.write("memory.stat", "anon 7");
    tree.write("memory.current", "7");
    let stat = stat.read().unwrap();
    assert_eq!(
        (stat.anon(), stat.file(), current.read()),
        (Some(7), None, Ok(7))
    );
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

#[test]
fn raw_bytes_fit_or_overflow() {
    let tree = Tree::new(&[("memory.max", "1234\n")]);
    let mut held = tree.dir().hold(v2::MEMORY_MAX).unwrap();
    assert_eq!(held.read_bytes(&mut [0; 5]), Ok(&b"1234\n"[..]));
    assert_eq!(
        held.read_bytes(&mut [0; 4]).unwrap_err().kind(),
        ErrorKind::Overflow
    );
    assert_eq!(
        held.read_bytes(&mut []).unwrap_err().kind(),
        ErrorKind::Overflow
    );
}

#[test]
fn a_child_named_like_a_file_is_absent_as_a_file() {
    let tree = Tree::new(&[
        ("memory.stat/cgroup.procs", ""),
        ("io.stat/cgroup.procs", ""),
    ]);
    assert_eq!(tree.dir().read_opt(v2::MEMORY_STAT), Ok(None));
    assert!(tree.dir().rows(v2::IO_STAT).unwrap_err().is_absent());
}

#[test]
fn a_file_that_was_missing_is_found_later() {
    let tree = Tree::new(&[]);
    let dir = tree.dir();
    assert_eq!(dir.read_opt(v2::MEMORY_PEAK), Ok(None));
    tree.write("memory.peak", "1\n");
    assert_eq!(dir.read_opt(v2::MEMORY_PEAK), Ok(Some(1)));
}

#[test]
fn a_fifo_does_not_block_and_an_endless_file_ends() {
    let tree = Tree::new(&[]);
    nix::unistd::mkfifo(&tree.at("memory.max"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert_eq!(
        tree.dir().read(v2::MEMORY_MAX).unwrap_err().kind(),
        ErrorKind::Io
    );

    fs::File::create(tree.at("cgroup.procs"))
        .unwrap()
        .set_len(1 << 30)
        .unwrap();
    let kinds: Vec<_> = tree
        .dir()
        .rows(v2::CGROUP_PROCS)
        .unwrap()
        .map(|row| row.unwrap_err().kind())
        .collect();
    assert_eq!(kinds, [ErrorKind::Overflow]);
}

#[test]
fn children_are_directories_of_any_name() {
    let tree = Tree::new(&[("file", "")]);
    let names = [&b"a\xff"[..], b"a b\t\"", b"memory.stat", b"..."].map(OsStr::from_bytes);
    names
        .iter()
        .for_each(|name| fs::create_dir(tree.at(name)).unwrap());
    symlink("...", tree.at("link")).unwrap();
    let dir = tree.dir();
    let mut listed = BTreeMap::new();
    dir.for_each_child(|name, id| _ = listed.insert(name.to_owned(), id))
        .unwrap();
    let opened = names.map(|name| (name.to_owned(), dir.child(name).unwrap().id().unwrap()));
    assert_eq!(listed, BTreeMap::from(opened));
}

#[test]
fn a_child_is_never_above_its_parent() {
    let tree = Tree::new(&[("a/b/pids.max", "1")]);
    let dir = tree.dir();
    for path in ["..", "a/..", "/../a", "a/b/../b"] {
        assert_eq!(dir.child(path).unwrap_err().kind(), ErrorKind::InvalidPath);
    }
    for path in ["", "/", "//", "."] {
        assert_eq!(dir.child(path).unwrap().id(), dir.id());
    }
    let slashes = format!("a{}b", "/".repeat(9000));
    for path in ["a/b", "/a/b/", &slashes] {
        assert_eq!(
            dir.child(path).unwrap().read(v2::PIDS_MAX),
            Ok(Limit::Value(1))
        );
    }
    assert!(dir.child("n".repeat(5000)).is_err());
}

#[test]
fn page_sizes_come_from_file_names() {
    let names = [
        "1GB.current",
        "64KB.current",
        "2MB.rsvd.current",
        "2MB.max",
        "3MB.max",
        "4MB.child/x",
        "99999999999999999GB.max",
    ];
    let tree = Tree::new(&[]);
    names
        .iter()
        .for_each(|name| tree.write(format!("hugetlb.{name}"), "0\n"));
    let sizes: Vec<_> = tree
        .dir()
        .page_sizes()
        .unwrap()
        .map(|size| size.to_string())
        .collect();
    assert_eq!(sizes, ["64KB", "2MB", "1GB"]);
}
