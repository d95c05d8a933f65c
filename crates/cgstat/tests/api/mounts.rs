//! Finding trees, and the cgroups of processes in them.

#[cfg(unix)]
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use cgstat::Controller::{Cpu, Cpuacct, Cpuset, Devices, Io, Memory, Pids};
use cgstat::{Controller, ErrorKind, Hierarchy, Mode, Version};

use crate::support::{HYBRID, Tree, V2, fixture, repeat};

/// A host with this mount table, and a cgroup in each of `dirs`.
fn host(table: impl AsRef<[u8]>, dirs: &[&str]) -> (Tree, Hierarchy) {
    let tree = Tree::new(&[]);
    tree.write("proc/1/mountinfo", table);
    dirs.iter()
        .for_each(|dir| tree.write(format!("{dir}/cgroup.procs"), ""));
    let hierarchy = Hierarchy::under(tree.at("")).unwrap();
    (tree, hierarchy)
}

fn path(hierarchy: &Hierarchy, controller: Controller) -> Option<PathBuf> {
    hierarchy
        .mount(controller)
        .map(|mount| mount.path().to_owned())
}

fn cgroup_of(host: &(Tree, Hierarchy), contents: &str) -> Result<PathBuf, ErrorKind> {
    host.0.write("proc/7/cgroup", contents);
    let cgroup = host.1.of_pid(7).map_err(|error| error.kind())?;
    Ok(cgroup.path().to_owned())
}

#[test]
fn captures_with_and_without_a_mount_table() {
    for (name, mode) in [
        (V2, Mode::V2),
        (HYBRID, Mode::Hybrid),
        ("docker-v2", Mode::V2),
    ] {
        let top = fixture(name).join("sys/fs/cgroup");
        for hierarchy in [
            Hierarchy::under(fixture(name)).unwrap(),
            Hierarchy::open(&top).unwrap(),
        ] {
            assert_eq!(hierarchy.mode(), mode);
            let expected = if mode == Mode::V2 {
                ["", "", ""]
            } else {
                ["cpu,cpuacct", "blkio", "unified"]
            };
            let found = [
                hierarchy.mount(Cpuacct),
                hierarchy.mount(Io),
                hierarchy.unified(),
            ];
            assert_eq!(
                found.map(|mount| mount.unwrap().path()),
                expected.map(|name| top.join(name))
            );
            assert_eq!(hierarchy.mount(Cpu), hierarchy.mount(Cpuacct));
            assert_eq!(hierarchy.mount(Devices).is_some(), mode == Mode::Hybrid);
        }
    }
    assert_eq!(
        Hierarchy::under(fixture(HYBRID))
            .unwrap()
            .current()
            .unwrap()
            .path(),
        Path::new("/")
    );
}

#[test]
fn type_and_options_decide_and_names_do_not() {
    let table = "30 1 0:9 / /cg/x rw - cgroup none rw,cpuacct,cpu\n31 1 0:8 / /cg/memory rw - cgroup memory rw,name=memory\n32 1 0:7 / /cg/pids rw - tmpfs cgroup rw,pids\n";
    let (tree, found) = host(table, &["cg/x", "cg/memory", "cg/pids"]);
    assert_eq!(
        [Cpu, Cpuacct, Memory, Pids].map(|c| path(&found, c)),
        [Some(tree.at("cg/x")), Some(tree.at("cg/x")), None, None]
    );
    assert_eq!(found.mode(), Mode::V1);

    let (_, found) = host(
        "30 1 0:9 / /cg rw - cgroup none rw,cpuset,name=cpu",
        &["cg"],
    );
    assert!(found.mount(Cpuset).is_some() && found.mount(Cpu).is_none());
}

#[test]
fn odd_lines_escapes_and_long_tables() {
    let mut table = repeat(300, |n| {
        format!("{} 1 0:1 / /other/{n} rw - tmpfs none rw\n", n + 100)
    })
    .into_bytes();
    table.extend(b"9 1 0:1 / /a b \xff rw - 9p x y\n\n- cgroup2\n");
    table.extend(br#"30 1 0:9 / /c\040g\134040"x rw shared:1 master:2 - cgroup2  rw"#);
    let (tree, found) = host(table, &[r#"c g\040"x"#]);
    assert_eq!(found.unified().unwrap().path(), tree.at(r#"c g\040"x"#));
}

#[test]
fn each_controller_has_its_own_source() {
    let (_, found) = host(
        "30 1 0:9 / /a rw - cgroup none rw,cpu\n31 1 0:8 / /b rw - cgroup2 none rw",
        &["a", "b"],
    );
    assert_eq!(found.mode(), Mode::Hybrid);
    assert_eq!(
        [Cpu, Memory].map(|c| found.mount(c).unwrap().version()),
        [Version::V1, Version::V2]
    );

    let (_, found) = host(
        "30 1 0:9 / /a rw - cgroup none rw,name=systemd\n31 1 0:8 / /b rw - cgroup2 none rw",
        &["a", "b"],
    );
    assert_eq!(found.mode(), Mode::V2);
}

#[test]
fn the_wider_of_two_mounts_is_used_once() {
    let table = "30 1 0:9 /a /narrow rw - cgroup2 none rw\n31 1 0:9 / /wide rw - cgroup2 none rw";
    let (tree, found) = host(table, &["narrow/b", "wide/a/b"]);
    assert_eq!(path(&found, Memory), Some(tree.at("wide")));
    let walked: Vec<_> = found
        .root()
        .unwrap()
        .descendants()
        .map(|cgroup| cgroup.unwrap().path().to_owned())
        .collect();
    assert_eq!(walked, ["/a", "/a/b"].map(Path::new));
}

#[test]
fn a_hidden_mount_is_not_used() {
    let root = |table| {
        host(table, &["sys/cg"])
            .1
            .unified()
            .unwrap()
            .root()
            .to_owned()
    };
    let covered =
        "30 1 0:9 / /sys/cg rw - cgroup2 none rw\n31 30 0:9 /a /sys/cg rw - cgroup2 none rw";
    let covered_above = "30 1 0:9 / /sys/cg rw - cgroup2 none rw\n31 1 0:2 / /sys rw - sysfs none rw\n32 31 0:9 /a /sys/cg rw - cgroup2 none rw";
    let before_its_parents = "30 20 0:9 /a /sys/cg rw - cgroup2 none rw\n20 2 0:2 / /sys rw - sysfs none rw\n2 1 8:1 / / rw - ext4 sda rw";
    assert_eq!(
        [covered, covered_above, before_its_parents].map(root),
        ["/a"; 3].map(PathBuf::from)
    );
}

#[test]
fn a_table_that_names_nothing_real_gives_way_to_the_layout() {
    let tree = Tree::new(&[
        ("proc/1/mountinfo", "30 1 0:9 / /empty rw - cgroup2 none rw"),
        (
            "proc/self/mountinfo",
            "30 1 0:9 / /rootfs/sys/fs/cgroup rw - cgroup2 none rw",
        ),
    ]);
    std::fs::create_dir(tree.at("empty")).unwrap();
    let error = Hierarchy::under(tree.at("")).unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with("sys/fs/cgroup: no cgroups found"),
        "{error}"
    );
    tree.write("sys/fs/cgroup/cgroup.controllers", "");
    assert_eq!(
        path(&Hierarchy::under(tree.at("")).unwrap(), Cpu),
        Some(tree.at("sys/fs/cgroup"))
    );
}

#[test]
fn a_process_below_a_bind_mount() {
    let host = host(
        "30 1 0:9 /a /cg rw - cgroup2 none rw\n31 1 0:9 /c /other rw - cgroup2 none rw",
        &["cg/b", "other/d"],
    );
    assert_eq!(cgroup_of(&host, "0::/a/b\n"), Ok("/b".into()));
    assert_eq!(cgroup_of(&host, "0::/a\n"), Ok("/".into()));
    assert_eq!(cgroup_of(&host, "0::/c/d\n"), Ok("/d".into()));
    assert_eq!(cgroup_of(&host, "0::/ab\n"), Err(ErrorKind::InvalidPath));
    assert_eq!(cgroup_of(&host, "0::/a/gone\n"), Err(ErrorKind::NotFound));
    assert_eq!(cgroup_of(&host, ""), Err(ErrorKind::NotFound));
    assert!(host.1.of_pid(8).unwrap_err().is_absent());
}

#[test]
fn a_process_outside_the_namespace_or_with_a_cut_path() {
    let host = host("30 1 0:9 / /cg rw - cgroup2 none rw", &["cg", "other"]);
    assert_eq!(
        cgroup_of(&host, "0::/../other\n"),
        Err(ErrorKind::InvalidPath)
    );
    assert_eq!(
        cgroup_of(&host, &format!("0::{}\n", "/".repeat(4095))),
        Err(ErrorKind::Overflow)
    );
}

#[test]
fn the_hosts_tree_seen_from_a_namespace() {
    let host = host(
        "30 1 0:9 /../.. /cg rw - cgroup2 none rw",
        &["cg/a/other", "cg/b/own/sub", "cg/b/peer"],
    );
    host.0.write("cg/b/own/sub/cgroup.procs", "1\n7\n");
    assert_eq!(
        cgroup_of(&host, "0::/../../a/other\n"),
        Ok("/a/other".into())
    );
    assert_eq!(cgroup_of(&host, "0::/sub\n"), Ok("/b/own/sub".into()));
    assert_eq!(
        cgroup_of(&host, "0::/../peer\n"),
        Err(ErrorKind::InvalidPath)
    );
    host.0.write("cg/b/peer/cgroup.procs", "7\n");
    assert_eq!(cgroup_of(&host, "0::/../peer\n"), Ok("/b/peer".into()));
}

#[test]
fn a_process_has_a_path_in_each_tree() {
    let host = host(
        "30 1 0:9 / /m rw - cgroup none rw,memory\n31 1 0:8 / /u rw - cgroup2 none rw",
        &["m/x:y", "u/z"],
    );
    host.0.write("u/z/cpu.pressure", "some total=9\n");
    assert_eq!(
        cgroup_of(&host, "4:memory:/x:y\n0::/z\n"),
        Ok("/x:y".into())
    );
    assert!(
        host.1
            .of_pid(7)
            .unwrap()
            .pressure()
            .unwrap()
            .cpu()
            .is_some()
    );
    assert_eq!(
        cgroup_of(&host, "4:memory:/x:y\n0::/../z\n"),
        Ok("/x:y".into())
    );
    assert_eq!(
        cgroup_of(&host, "4:memory:/../x\n0::/z\n"),
        Err(ErrorKind::InvalidPath)
    );
}

#[test]
fn a_hybrid_hosts_v2_tree_is_not_left_out_if_it_holds_limits() {
    let host = host(
        "30 1 0:9 / /n rw - cgroup none rw,net_cls\n31 1 0:8 / /u rw - cgroup2 none rw",
        &["n", "u"],
    );
    let outside = "4:net_cls:/\n0::/../z\n";
    host.0.write("u/cgroup.controllers", "hugetlb\n");
    assert_eq!(cgroup_of(&host, outside), Ok("/".into()));
    host.0.write("u/cgroup.controllers", "hugetlb memory\n");
    assert_eq!(cgroup_of(&host, outside), Err(ErrorKind::InvalidPath));
}

#[cfg(unix)]
#[test]
fn a_tree_that_fails_to_open_is_an_error_and_not_absent() {
    let host = host(
        "30 1 0:9 / /m rw - cgroup none rw,memory\n31 1 0:8 / /c rw - cgroup none rw,cpuacct",
        &["m/a", "c"],
    );
    let contents = "4:memory:/a\n2:cpuacct:/a\n";
    assert_eq!(cgroup_of(&host, contents), Ok("/a".into()));
    // A loop of links stands in for a lack of descriptors.
    symlink("a", host.0.at("c/a")).unwrap();
    assert_eq!(cgroup_of(&host, contents), Err(ErrorKind::Io));
}

#[test]
fn bare_trees_are_recognised() {
    let v1 = fixture(HYBRID).join("sys/fs/cgroup");
    for (dir, mode, controller) in [
        (fixture(V2).join("sys/fs/cgroup/demo"), Mode::V2, Memory),
        (v1.join("memory"), Mode::V1, Memory),
        (v1.join("pids"), Mode::V1, Pids),
        (v1.join("cpu/demo"), Mode::V1, Cpuacct),
        (v1.join("unified"), Mode::V2, Cpu),
    ] {
        let found = Hierarchy::open(&dir).unwrap();
        assert_eq!((found.mode(), path(&found, controller)), (mode, Some(dir)));
    }
    for (file, mode, dir) in [
        ("a/b/memory.current", Mode::V2, ""),
        ("memory/memory.current", Mode::V2, ""),
        ("a/cpu.stat", Mode::V2, ""),
        ("a/memory.usage_in_bytes", Mode::V1, ""),
        ("memory/a/memory.stat", Mode::V1, "memory"),
    ] {
        let tree = Tree::new(&[(file, "")]);
        let found = Hierarchy::open(tree.at("")).unwrap();
        assert_eq!(
            (found.mode(), path(&found, Memory)),
            (mode, Some(tree.at(dir))),
            "{file}"
        );
    }
}

#[cfg(unix)]
#[test]
fn a_directory_of_links_to_trees() {
    let tree = Tree::new(&[]);
    for (link, target) in [
        ("first", "cpu/demo"),
        ("cpuacct", "cpuacct/demo"),
        ("pids", "pids/demo"),
        ("last", "unified/demo"),
        ("memory", "gone"),
    ] {
        symlink(
            fixture(HYBRID).join("sys/fs/cgroup").join(target),
            tree.at(link),
        )
        .unwrap();
    }
    let found = Hierarchy::open(tree.at("")).unwrap();
    assert_eq!(found.mode(), Mode::Hybrid);
    assert_eq!(
        [Cpu, Cpuacct, Pids, Memory].map(|c| path(&found, c).unwrap()),
        ["cpuacct", "cpuacct", "pids", "last"].map(|name| tree.at(name))
    );
}

#[test]
fn what_is_not_a_tree_is_refused() {
    let tree = Tree::new(&[("notes.txt", ""), ("src/memory.rs", ""), ("cpu/readme", "")]);
    for dir in ["", "src", "missing", "notes.txt"] {
        assert_eq!(
            Hierarchy::open(tree.at(dir)).unwrap_err().kind(),
            ErrorKind::NotFound,
            "{dir}"
        );
    }
}
