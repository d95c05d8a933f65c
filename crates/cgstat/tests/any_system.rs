//! What a caller can rely on whatever the operating system.
//!
//! CI also compiles this file for macOS and Windows. It must hold no `#[cfg]`, because it stands
//! for a caller that has none.

use std::fs;
use std::path::Path;

use cgstat::{Budget, Cgroup, Dir, ErrorKind, Hierarchy, Limit, v1, v2};
use tempfile::TempDir;

const HAS_CGROUPS: bool = cfg!(all(target_os = "linux", not(cgstat_portable)));

fn tree(files: &[(&str, &str)]) -> TempDir {
    let tree = tempfile::tempdir().unwrap();
    for (path, contents) in files {
        write(&tree, path, contents);
    }
    tree
}

fn write(tree: &TempDir, path: &str, contents: &str) {
    let path = tree.path().join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

/// As text, because `Path` takes `a\b` and `a/b` for equal on Windows.
fn path_of(cgroup: &Cgroup) -> String {
    cgroup.path().to_str().unwrap().to_owned()
}

#[test]
fn the_entry_points_are_unsupported_without_linux_and_only_then() {
    let tree = tree(&[("number", "7\n")]);
    let number = tree.path().join("number");
    let results = [
        ("Budget::current", Budget::current().map(drop)),
        ("Budget::hold", Budget::hold().map(drop)),
        ("Cgroup::current", Cgroup::current().map(drop)),
        ("Hierarchy::discover", Hierarchy::discover().map(drop)),
        ("read_uint", cgstat::read_uint(&number).map(drop)),
        ("read_limit", cgstat::read_limit(&number).map(drop)),
    ];
    for (name, result) in results {
        let unsupported = result.err().filter(|e| e.kind() == ErrorKind::Unsupported);
        assert_eq!(unsupported.is_none(), HAS_CGROUPS, "{name}");
        if let Some(error) = unsupported {
            assert!(error.to_string().ends_with("only Linux has cgroups"));
            let converted = std::io::Error::from(error);
            assert_eq!(converted.kind(), std::io::ErrorKind::Unsupported);
        }
    }
}

#[test]
fn a_copy_of_a_host_gives_a_budget() {
    let tree = tree(&[
        ("proc/1/mountinfo", "30 1 0:9 / /cg rw - cgroup2 none rw\n"),
        ("proc/self/cgroup", "0::/pod/app\n"),
        ("proc/meminfo", "MemTotal: 8000 kB\nMemAvailable: 6000 kB\n"),
        ("sys/devices/system/cpu/online", "0-7\n"),
        ("cg/cgroup.controllers", "cpu memory\n"),
        ("cg/pod/cpu.max", "150000 100000\n"),
        ("cg/pod/memory.max", "409600\n"),
        ("cg/pod/memory.current", "4096\n"),
        ("cg/pod/memory.stat", "active_file 0\ninactive_file 0\n"),
        ("cg/pod/app/cgroup.procs", ""),
    ]);
    let app = Hierarchy::under(tree.path()).unwrap().current().unwrap();
    assert_eq!(path_of(&app), "/pod/app");
    assert_eq!(path_of(&app.parent().unwrap().unwrap()), "/pod");
    for budget in [app.budget(), app.hold().unwrap().budget()] {
        let budget = budget.unwrap();
        assert_eq!(
            (
                budget.memory_limit(),
                budget.memory_available(),
                budget.cpus()
            ),
            (409_600, 405_504, 1.5)
        );
        let bound = budget.memory_limit_bound();
        assert_eq!(bound.to_string(), "memory.max of /pod");
    }
}

#[test]
fn cgroup_paths_are_written_with_slashes() {
    let tree = tree(&[("cgroup.controllers", ""), ("a/b/c/memory.current", "x")]);
    let hierarchy = Hierarchy::open(tree.path()).unwrap();
    let root = hierarchy.root().unwrap();
    assert_eq!(path_of(&root), "/");
    let walked = root.descendants().map(|cgroup| path_of(&cgroup.unwrap()));
    assert_eq!(walked.collect::<Vec<_>>(), ["/a", "/a/b", "/a/b/c"]);

    let joined = Path::new("b").join("c");
    for below in [Path::new("b/c"), Path::new("/b//./c/"), &joined] {
        let leaf = hierarchy.cgroup("a").unwrap().child(below).unwrap();
        assert_eq!(path_of(&leaf), "/a/b/c");
        let message = leaf.memory().unwrap_err().to_string();
        assert!(message.starts_with("/a/b/c/memory.current:1"), "{message}");
    }
}

#[test]
fn no_path_leads_out_of_a_directory() {
    let tree = tree(&[("top/a/cgroup.controllers", ""), ("outside/pids.max", "1")]);
    let top = tree.path().join("top");
    let (dir, root) = (
        Dir::open(&top).unwrap(),
        Hierarchy::open(&top).unwrap().root().unwrap(),
    );
    let refusal = |path: &str| {
        let kind = dir.child(path).unwrap_err().kind();
        assert_eq!(root.child(path).unwrap_err().kind(), kind, "{path}");
        kind
    };
    for path in ["..", "../outside", "a/../../outside", "a\0"] {
        assert_eq!(refusal(path), ErrorKind::InvalidPath, "{path}");
    }
    // On Unix each of these is an ordinary name, which no cgroup here has.
    let expected = match cfg!(windows) {
        true => ErrorKind::InvalidPath,
        false => ErrorKind::NotFound,
    };
    let outside = tree.path().join("outside");
    for path in [
        r"..\outside",
        r"a\..\..",
        "C:",
        r"C:\",
        r"\\?\C:\",
        "a/C:x",
        outside.to_str().unwrap(),
    ] {
        assert_eq!(refusal(path), expected, "{path}");
    }
}

#[test]
fn a_held_file_sees_each_rewrite() {
    let tree = tree(&[("memory.max", "123456\n"), ("tasks", "1\n")]);
    let dir = Dir::open(tree.path()).unwrap();
    let (mut max, mut tasks) = (
        dir.hold(v2::MEMORY_MAX).unwrap(),
        dir.hold(v1::TASKS).unwrap(),
    );
    assert_eq!(max.read(), Ok(Limit::Value(123_456)));
    assert!(tasks.rows().unwrap().eq([Ok(1)]));
    write(&tree, "memory.max", "max\n");
    write(&tree, "tasks", "2\n3\n");
    assert_eq!(max.read(), Ok(Limit::Max));
    assert!(tasks.rows().unwrap().eq([Ok(2), Ok(3)]));
}

#[test]
fn a_directory_that_is_made_again_is_another() {
    let tree = tree(&[("a/pids.current", "1\n")]);
    let top = Dir::open(tree.path()).unwrap();
    let old = top.child("a").unwrap().try_clone().unwrap();
    let id = old.id().unwrap();
    write(&tree, "a/pids.max", "2\n");
    assert_eq!(top.child("a").unwrap().id(), Ok(id));
    assert_eq!(old.read_opt(v2::PIDS_CURRENT), Ok(Some(1)));

    fs::remove_dir_all(tree.path().join("a")).unwrap();
    assert_eq!(old.read_opt(v2::PIDS_CURRENT), Ok(None));
    write(&tree, "a/pids.current", "3\n");
    let new = top.child("a").unwrap();
    assert_ne!(new.id(), Ok(id));
    assert_eq!(old.id(), Ok(id));
    assert_eq!(old.read_opt(v2::PIDS_CURRENT), Ok(None));
    assert_eq!(new.read_opt(v2::PIDS_CURRENT), Ok(Some(3)));

    let mut listed = Vec::new();
    top.for_each_child(|_, id| listed.push(id)).unwrap();
    assert_eq!(listed, [new.id().unwrap()]);
}
