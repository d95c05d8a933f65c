//! Cgroups to wait on, and processes to put in them.

use std::fmt::Debug;
use std::fs;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use cgstat::{Cgroup, Controller, ErrorKind, Hierarchy, Mode, Version};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);
/// Longer than the tick of a waiter that has no inotify instance.
pub const QUIET: Duration = Duration::from_millis(1200);
pub const MIB: usize = 1 << 20;
const BUSYBOX: &str = "/boot/busybox";
const CASE: &str = "CGSTAT_TEST_CASE";

pub static GUEST: LazyLock<Hierarchy> = LazyLock::new(|| {
    let hierarchy = Hierarchy::discover().unwrap();
    let scenario = hierarchy.cgroup("/demo/oom");
    scenario.expect("this is not a test guest");
    hierarchy
});

/// `None` on a hybrid host whose kernel is built without v1 memory.
pub fn memory_version() -> Option<Version> {
    let version = GUEST.mount(Controller::Memory)?.version();
    (version == Version::V1 || GUEST.mode() == Mode::V2).then_some(version)
}

/// A cgroup in the memory, cpu and v2 trees. It is removed when dropped.
pub struct Group(String);

impl Group {
    pub fn new(path: &str) -> Self {
        let group = Self(path.to_owned());
        for dir in group.dirs() {
            fs::create_dir(dir).unwrap();
        }
        group
    }

    pub fn child(&self, name: &str) -> Self {
        if GUEST.mode() == Mode::V2 {
            self.set("cgroup.subtree_control", "+memory +cpu");
        }
        self.bare_child(name)
    }

    /// On v2, it has no controllers.
    pub fn bare_child(&self, name: &str) -> Self {
        Self::new(&format!("{}/{name}", self.0))
    }

    pub fn open(&self) -> Cgroup {
        GUEST.cgroup(&self.0).unwrap()
    }

    pub fn dirs(&self) -> Vec<PathBuf> {
        let mounts = [Controller::Memory, Controller::Cpu].map(|it| GUEST.mount(it));
        let mounts = mounts.into_iter().chain([GUEST.unified()]).flatten();
        let mut dirs: Vec<_> = mounts.map(|mount| mount.path().join(&self.0)).collect();
        dirs.sort();
        dirs.dedup();
        dirs
    }

    /// Writes to `file` in whichever tree has it.
    pub fn set(&self, file: &str, value: impl ToString) {
        let mut paths = self.dirs().into_iter().map(|dir| dir.join(file));
        let path = paths.find(|path| path.exists()).expect(file);
        fs::write(path, value.to_string()).unwrap();
    }

    pub fn limit_memory(&self, bytes: usize) {
        match memory_version() {
            Some(Version::V1) => self.set("memory.limit_in_bytes", bytes),
            _ => self.set("memory.max", bytes),
        }
    }

    /// Shell commands that move the shell here.
    pub fn joining(&self) -> String {
        let join = |dir: PathBuf| format!("echo $$ >{}/cgroup.procs;", dir.display());
        self.dirs().into_iter().map(join).collect()
    }

    /// Runs a script, which is in the cgroup by the time that this returns.
    pub fn start(&self, script: &str) -> Process {
        let mut shell = Command::new(BUSYBOX);
        shell.args(["sh", "-c", &format!("read -r _; {script}")]);
        let mut child = shell.stdin(Stdio::piped()).spawn().unwrap();
        for dir in self.dirs() {
            fs::write(dir.join("cgroup.procs"), child.id().to_string()).unwrap();
        }
        drop(child.stdin.take());
        Process(child)
    }

    pub fn sleeper(&self) -> Process {
        self.start(&format!("exec {BUSYBOX} sleep 600"))
    }

    /// Spins under a quota, and so waits for a CPU nearly all the time.
    pub fn staller(&self) -> Process {
        match GUEST.mode() {
            Mode::V2 => self.set("cpu.max", "2000 100000"),
            _ => self.set("cpu.cfs_quota_us", 2000),
        }
        self.start("while :; do :; done")
    }

    /// Allocates 16 MiB.
    pub fn hog(&self) -> Process {
        self.start(&format!(
            "exec {BUSYBOX} dd if=/dev/zero of=/dev/null bs=16M count=1 status=none"
        ))
    }

    pub fn run_out_of_memory(&self) {
        assert_eq!(self.hog().0.wait().unwrap().signal(), Some(9));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        for dir in self.dirs() {
            let removed = fs::remove_dir(dir);
            assert!(removed.is_ok() || std::thread::panicking(), "{removed:?}");
        }
    }
}

/// It is killed when dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

pub fn is_readable(fd: impl AsFd, within: Duration) -> bool {
    let mut fds = [PollFd::new(fd.as_fd(), PollFlags::POLLIN)];
    poll(&mut fds, PollTimeout::try_from(within).unwrap()).unwrap() == 1
}

pub fn inotify_instances() -> usize {
    let open = fs::read_dir("/proc/self/fd").unwrap();
    let targets = open.filter_map(|fd| fs::read_link(fd.unwrap().path()).ok());
    let instances = targets.filter(|target| target.as_os_str() == "anon_inode:inotify");
    instances.count()
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: cgstat::Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
    assert!(error.cgroup().is_some(), "{error}");
}

/// What [`run_again`] gave this process to do.
pub fn case() -> Option<String> {
    std::env::var(CASE).ok()
}

/// Runs the calling test in a new process, through a script that ends by executing `"$@"`.
pub fn run_again(case: &str, script: &str) -> Output {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script, "sh"]).env(CASE, case);
    shell.arg(std::env::current_exe().unwrap());
    shell.args([
        "--ignored",
        "--exact",
        std::thread::current().name().unwrap(),
    ]);
    shell.output().unwrap()
}

#[track_caller]
pub fn pass_again(case: &str, script: &str) {
    let output = run_again(case, script);
    let passed = String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed");
    assert!(passed, "{output:?}");
}

/// A script for [`run_again`] that makes the trees read-only, as in a container.
pub fn read_only() -> String {
    let mounts = [GUEST.mount(Controller::Memory), GUEST.unified()];
    let remount = |it: &cgstat::Mount| format!("mount -o remount,bind,ro {};", it.path().display());
    let remounts: String = mounts.into_iter().flatten().map(remount).collect();
    format!(r#"exec unshare --mount sh -ec '{remounts} exec "$@"' sh "$@""#)
}
