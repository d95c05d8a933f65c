//! Files, directories and errors.

use cgstat::{Dir, ErrorKind, Limit, v2};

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
        Dir::open("a\0b").unwrap_err(),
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

#[cfg(target_os = "linux")]
#[test]
fn a_fifo_does_not_block_and_an_endless_file_ends() {
    let tree = Tree::new(&[]);
    nix::unistd::mkfifo(&tree.at("memory.max"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert_eq!(
        tree.dir().read(v2::MEMORY_MAX).unwrap_err().kind(),
        ErrorKind::Io
    );

    std::fs::File::create(tree.at("cgroup.procs"))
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

#[cfg(target_os = "linux")]
#[test]
fn children_are_directories_of_any_name() {
    use std::collections::BTreeMap;
    use std::ffi::OsStr;
    use std::fs;
    use std::os::unix::{ffi::OsStrExt, fs::symlink};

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
