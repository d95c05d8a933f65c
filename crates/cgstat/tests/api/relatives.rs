//! A cgroup's identity and ancestors, and what becomes of one that is gone.

use std::fs;
use std::path::Path;

use cgstat::{Controller, ErrorKind, Hierarchy};

use crate::support::{HYBRID, Tree, V2, captured};

#[test]
fn ancestors_lead_to_the_root() {
    for capture in [V2, HYBRID] {
        let cgroup = captured(capture, "/demo/oom");
        let ancestors: Vec<_> = cgroup.ancestors().map(Result::unwrap).collect();
        let paths: Vec<_> = ancestors.iter().map(|it| it.path()).collect();
        assert_eq!(paths, ["/demo", "/"].map(Path::new));
        let demo = captured(capture, "/demo");
        assert_eq!(
            (ancestors[0].id(), ancestors[0].cpu()),
            (demo.id(), demo.cpu())
        );
        assert_ne!(cgroup.id(), demo.id());
        assert_eq!(cgroup.try_clone().unwrap().id(), cgroup.id());
        assert!(ancestors[1].parent().unwrap().is_none());
    }
}

#[test]
fn a_parent_is_only_in_the_trees_where_there_is_one() {
    let tree = Tree::new(&[
        ("proc/7/cgroup", "2:memory:/a/b\n1:cpuacct:/\n"),
        ("sys/fs/cgroup/memory/a/b/memory.usage_in_bytes", "1\n"),
        ("sys/fs/cgroup/cpuacct/cpuacct.usage", "1\n"),
    ]);
    let cgroup = Hierarchy::under(tree.at("")).unwrap().of_pid(7).unwrap();
    let parent = cgroup.parent().unwrap().unwrap();
    assert_eq!(parent.path(), Path::new("/a"));
    assert!(cgroup.dir(Controller::Cpuacct).is_some() && parent.dir(Controller::Cpuacct).is_none());
}

#[test]
fn errors_name_the_cgroup_and_tell_a_removal_from_a_missing_controller() {
    let tree = Tree::new(&[
        ("cgroup.controllers", ""),
        ("pod/app/pids.current", "x\n"),
        ("pod/app/cpu.stat", "usage_usec x\n"),
        ("pod/app/io.stat", "8:0 rios=x\n"),
    ]);
    let app = tree.cgroup("/pod/app");
    for (error, start) in [
        (app.pids().unwrap_err(), "/pod/app/pids.current:1: "),
        (
            app.cpu().unwrap().first_error().unwrap().clone(),
            "/pod/app/cpu.stat:1: ",
        ),
        (
            app.io().unwrap().first_error().unwrap().clone(),
            "/pod/app/io.stat:1: ",
        ),
        (
            app.memory().unwrap_err(),
            "/pod/app: the cgroup has no memory statistics",
        ),
        (app.child("x").unwrap_err(), "/pod/app/x: no such cgroup"),
    ] {
        assert!(error.to_string().starts_with(start), "{error}");
    }
    assert_eq!(
        (app.exists(), app.memory().unwrap_err().kind()),
        (Ok(true), ErrorKind::NotFound)
    );

    fs::remove_dir_all(tree.at("pod/app")).unwrap();
    assert_eq!(app.exists(), Ok(false));
    for error in [
        app.memory().err(),
        app.cpu().err(),
        app.throttling().err(),
        app.effective_cpu_limit().err(),
    ] {
        assert_eq!(
            error.unwrap().to_string(),
            "/pod/app: the cgroup was removed"
        );
    }
}

#[test]
fn v1_forgets_the_cgroup_of_a_thread_that_exits() {
    let (exiting, alive) = (
        "7 (a) 1 b) Z 1 7 7 0 -1 4227084 0\n",
        "8 (a) S 1 7 7 0 -1 4194368 0\n",
    );
    let tree = Tree::new(&[
        ("proc/7/cgroup", "1:memory:/\n"),
        ("proc/7/stat", alive),
        ("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "1\n"),
    ]);
    let hierarchy = Hierarchy::under(tree.at("")).unwrap();
    let path = || hierarchy.of_pid(7).map(|cgroup| cgroup.path().to_owned());
    assert_eq!(path(), Ok("/".into()));

    for dir in ["proc/7", "proc/7/task/7"] {
        tree.write(format!("{dir}/cgroup"), "1:memory:/\n");
        tree.write(format!("{dir}/stat"), exiting);
    }
    assert_eq!(path().unwrap_err().kind(), ErrorKind::NotFound);

    tree.write("proc/7/task/8/cgroup", "1:memory:/job\n");
    assert_eq!(path(), Ok("/job".into()));
}
