//! Opening the cgroups of processes that are ending, and many cgroups at once. These tests create
//! cgroups, so they insist on a test guest in which `populate scenario` has run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use cgstat::{ErrorKind, Hierarchy, Mode};

/// A cgroup below `/demo` in every tree, which is removed when this is dropped.
struct Scratch {
    path: PathBuf,
    dirs: Vec<PathBuf>,
}

impl Scratch {
    fn create(name: &str) -> Self {
        let top = Path::new("/sys/fs/cgroup");
        let entries = fs::read_dir(top)
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let dirs: Vec<_> = entries
            .chain([top.to_owned()])
            .filter(|mount| !mount.is_symlink() && mount.join("demo/oom").is_dir())
            .map(|mount| mount.join("demo").join(name))
            .collect();
        assert!(!dirs.is_empty(), "this is not a test guest");
        dirs.iter().for_each(|dir| fs::create_dir(dir).unwrap());
        let path = Path::new("/demo").join(name);
        Self { path, dirs }
    }

    /// Runs a command here, and returns once its main thread has exited, without reaping it.
    fn run_until_zombie(&self, command: &[&str]) -> Child {
        let mut child = Command::new("sh")
            .args(["-c", r#"read -r _; exec "$@""#, "sh"])
            .args(command)
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        // A new v1 cpuset has no CPUs, and so takes no process.
        for dir in self.dirs.iter() {
            if !dir.starts_with("/sys/fs/cgroup/cpuset") {
                fs::write(dir.join("cgroup.procs"), child.id().to_string()).unwrap();
            }
        }
        drop(child.stdin.take());

        let status = format!("/proc/{}/status", child.id());
        let deadline = Instant::now() + Duration::from_secs(180);
        while !fs::read_to_string(&status).unwrap().contains("(zombie)") {
            assert!(Instant::now() < deadline, "{command:?} did not exit");
            std::thread::sleep(Duration::from_millis(20));
        }
        child
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        for dir in &self.dirs {
            // This fails only if a test has, and a second panic would hide the first.
            let _ = fs::remove_dir(dir);
        }
    }
}

fn path_of(child: &Child) -> Result<PathBuf, ErrorKind> {
    let found = Hierarchy::discover().unwrap().of_pid(child.id());
    found
        .map(|cgroup| cgroup.path().to_owned())
        .map_err(|error| error.kind())
}

/// v1 lists a zombie in the root cgroup, whose figures are the whole host's.
#[test]
#[ignore = "needs a test guest"]
fn a_zombie_is_never_in_the_root() {
    let scratch = Scratch::create("zombie");
    let mut child = scratch.run_until_zombie(&["true"]);
    let expected = match Hierarchy::discover().unwrap().mode() {
        Mode::V2 => Ok(scratch.path.clone()),
        _ => Err(ErrorKind::NotFound),
    };
    assert_eq!(path_of(&child), expected);

    drop(scratch);
    assert!(matches!(
        path_of(&child),
        Err(ErrorKind::NotFound | ErrorKind::Removed)
    ));
    child.wait().unwrap();
    assert_eq!(path_of(&child), Err(ErrorKind::NotFound));
}

#[test]
#[ignore = "needs a test guest"]
fn a_process_that_outlives_its_main_thread_is_in_its_cgroup() {
    const SCRIPT: &str = "import _thread, ctypes, time
_thread.start_new_thread(time.sleep, (600,))
ctypes.CDLL(None).pthread_exit(None)";
    let scratch = Scratch::create("threads");
    let mut child = scratch.run_until_zombie(&["python3", "-Sc", SCRIPT]);
    let found = path_of(&child);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(found, Ok(scratch.path.clone()));
}

/// A hybrid host has six trees or more, so a descriptor for each would pass the usual limit.
#[test]
#[ignore = "needs a test guest"]
fn three_hundred_cgroups_are_kept_within_1024_descriptors() {
    let limited = Command::new("prlimit")
        .args(["--nofile=1024:", "--pid", &std::process::id().to_string()])
        .status();
    assert!(limited.unwrap().success());
    let hierarchy = Hierarchy::discover().unwrap();
    let made: Vec<_> = (0..300)
        .map(|index| Scratch::create(&format!("many-{index}")))
        .collect();
    let kept: Vec<_> = made
        .iter()
        .map(|scratch| hierarchy.cgroup(&scratch.path).unwrap())
        .collect();

    for (index, cgroup) in kept.iter().enumerate() {
        let limit = made[index].dirs.iter().map(|dir| dir.join("pids.max"));
        for file in limit.filter(|file| file.exists()) {
            fs::write(file, index.to_string()).unwrap();
        }
        let (pids, cpu) = (cgroup.pids().unwrap(), cgroup.cpu().unwrap());
        assert_eq!(pids.limit(), Some(cgstat::Limit::Value(index as u64)));
        assert_eq!(cpu.usage(), Some(Duration::ZERO));
        assert_eq!(pids.first_error().or(cpu.first_error()), None);
    }
    // The program can still open files of its own.
    let files: Result<Vec<_>, _> = (0..400).map(|_| fs::File::open("/dev/null")).collect();
    assert_eq!(files.unwrap().len(), 400);
}
