//! What only a real kernel does. These tests create cgroups, so they insist on a test guest in
//! which `populate scenario` has run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use cgstat::{Cgroup, Controller, Dir, ErrorKind, Hierarchy, Limit, Mode, Version, v1, v2};
use nix::sys::stat::mkdirat;

fn guest() -> Hierarchy {
    let hierarchy = Hierarchy::discover().unwrap();
    hierarchy
        .cgroup("/demo/oom")
        .expect("this is not a test guest");
    hierarchy
}

fn create(controller: Controller, name: &str) -> (PathBuf, Version) {
    let mount = guest().mount(controller).unwrap().clone();
    let path = mount.path().join(name);
    fs::create_dir_all(&path).unwrap();
    (path, mount.version())
}

struct Sleeper(Child);

impl Sleeper {
    fn start_in(cgroup: &Path) -> Self {
        let sleeper = Self(Command::new("sleep").arg("600").spawn().unwrap());
        fs::write(cgroup.join("cgroup.procs"), sleeper.0.id().to_string()).unwrap();
        sleeper
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
#[ignore = "needs a test guest"]
fn the_view_shows_the_scenario() {
    let demo = guest().cgroup("/demo").unwrap();
    let throttled = demo.child("throttled").unwrap();
    assert!(throttled.cpu().unwrap().throttled_periods() > Some(0));
    assert!(throttled.effective_cpu_limit().unwrap() < Limit::Value(1.0));
    // Linux 6.12 is built without v1 memory, and its v2 tree then has it turned off.
    match demo.child("oom").unwrap().memory() {
        Ok(memory) => assert_eq!(memory.oom_kills(), Some(2)),
        Err(error) => assert!(error.is_absent() && guest().mode() == Mode::Hybrid),
    }
    assert_eq!(demo.pressure().is_ok(), guest().mode() != Mode::V1);
}

#[test]
#[ignore = "needs a test guest"]
fn a_held_file_is_fresh_until_its_cgroup_is_removed() {
    let (path, _) = create(Controller::Pids, "cgstat-held");
    let dir = Dir::open(&path).unwrap();
    let mut max = dir.hold(v2::PIDS_MAX).unwrap();
    assert_eq!(max.read(), Ok(Limit::Max));
    fs::write(path.join("pids.max"), "7").unwrap();
    assert_eq!(max.read(), Ok(Limit::Value(7)));

    fs::remove_dir(&path).unwrap();
    fs::create_dir(&path).unwrap();
    assert_eq!(max.read().unwrap_err().kind(), ErrorKind::Removed);
    assert_eq!(dir.read_opt(v2::PIDS_MAX), Ok(None));
    assert_ne!(dir.id(), Dir::open(&path).unwrap().id());
    fs::remove_dir(&path).unwrap();
}

#[test]
#[ignore = "needs a test guest"]
fn a_held_process_list_does_not_go_stale() {
    let (path, version) = create(Controller::Pids, "cgstat-procs");
    let file = if version == Version::V1 {
        v1::CGROUP_PROCS
    } else {
        v2::CGROUP_PROCS
    };
    let mut held = Dir::open(&path).unwrap().hold(file).unwrap();
    let mut sleepers = Vec::new();
    for count in 1..=3 {
        sleepers.push(Sleeper::start_in(&path));
        assert_eq!(held.rows().unwrap().flatten().count(), count);
    }
    let cgroup = guest().of_pid(sleepers[0].0.id()).unwrap();
    assert_eq!(cgroup.pids().unwrap().current(), Some(3));
    drop(sleepers);
    fs::remove_dir(&path).unwrap();
}

#[test]
#[ignore = "needs a test guest"]
fn names_of_4095_bytes_are_listed_and_opened() {
    let (path, _) = create(Controller::Pids, "cgstat-long");
    let name = "n".repeat(4095);
    let top = Dir::open(&path).unwrap();
    let make = |dir: &Dir| {
        mkdirat(dir, &*name, nix::sys::stat::Mode::S_IRWXU).unwrap();
        dir.child(&name).unwrap()
    };
    let first = make(&top);
    let second = make(&first);
    assert_eq!(
        top.child(format!("{name}/{name}")).unwrap().id(),
        second.id()
    );

    let cgroup = guest().cgroup("/cgstat-long").unwrap();
    let lengths: Vec<_> = cgroup
        .descendants()
        .map(|found| found.unwrap().path().as_os_str().len())
        .collect();
    assert_eq!(lengths, [12 + 4096, 12 + 2 * 4096]);
    for dir in [first, top] {
        nix::unistd::unlinkat(dir, &*name, nix::unistd::UnlinkatFlags::RemoveDir).unwrap();
    }
    fs::remove_dir(&path).unwrap();
}

#[test]
#[ignore = "needs a test guest"]
fn a_threaded_cgroup_has_no_process_list() {
    let Some(mount) = guest().unified().cloned() else {
        return println!("skipped: there is no v2 tree");
    };
    let path = mount.path().join("cgstat-threads/worker");
    fs::create_dir_all(&path).unwrap();
    fs::write(path.join("cgroup.type"), "threaded").unwrap();
    let dir = Dir::open(&path).unwrap();
    assert_eq!(dir.read(v2::CGROUP_TYPE), Ok(v2::CgroupType::Threaded));
    assert_eq!(
        dir.rows(v2::CGROUP_PROCS).unwrap_err().kind(),
        ErrorKind::Unsupported
    );
    assert_eq!(dir.read(v2::CPU_STAT).unwrap().usage_usec(), Some(0));
    path.ancestors()
        .take(2)
        .for_each(|path| fs::remove_dir(path).unwrap());
}

/// As in `docker run -v /sys:/sys:ro`: the host's tree, seen from a cgroup namespace two levels down.
#[test]
#[ignore = "needs a test guest"]
fn an_ancestors_quota_is_found_from_a_cgroup_namespace() {
    const INSIDE: &str = "CGSTAT_TEST_INSIDE_NAMESPACE";
    if std::env::var_os(INSIDE).is_some() {
        assert_eq!(
            guest().mount(Controller::Cpu).unwrap().root(),
            Path::new("/../..")
        );
        return assert_eq!(
            Cgroup::current().unwrap().effective_cpu_limit(),
            Ok(Limit::Value(0.75))
        );
    }
    let (inner, version) = create(Controller::Cpu, "cgstat-ns/inner");
    let quota = if version == Version::V1 {
        "../cpu.cfs_quota_us"
    } else {
        "../cpu.max"
    };
    fs::write(inner.join(quota), "75000").unwrap();
    let output = Command::new("sh")
        .args(["-c", r#"echo $$ >"$0/cgroup.procs" && exec unshare --cgroup "$1" --ignored from_a_cgroup_namespace"#])
        .args([inner.clone(), std::env::current_exe().unwrap()])
        .env(INSIDE, "1")
        .output()
        .unwrap();
    inner
        .ancestors()
        .take(2)
        .for_each(|path| fs::remove_dir(path).unwrap());
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"),
        "{output:?}"
    );
}
