//! A workload that starts while the exit watcher is looking at it.

use std::fs;

use nix::sys::ptrace;
use nix::sys::wait::{WaitPidFlag, waitpid};

use super::*;
use crate::support::eventually;

#[test]
fn a_first_process_that_comes_between_two_reads_is_no_exit() {
    let mut host = Host::new(Kernel::V2);
    let (starting, later) = ("/system.slice/slow.service", host.docker(1, "web"));
    host.create(starting);
    let exporter = host.files.start(&["--max-held-files=0"]);
    exporter.scrape();
    let entries = |folder| {
        let entries = fs::read_dir(format!("/proc/{}/{folder}", exporter.pid())).unwrap();
        entries.filter_map(|entry| Some(entry.ok()?.path()))
    };
    let watcher = exporter.stop_thread("exits").unwrap();
    let wait = || waitpid(watcher, Some(WaitPidFlag::__WALL)).unwrap();

    // The watcher goes one system call at a time, until it has read that the cgroup is empty.
    let events = host
        .files
        .path(&format!("/sys/fs/cgroup{starting}/cgroup.events"));
    fs::write(&events, fs::read(&events).unwrap()).unwrap();
    for is_open in [true, false] {
        while entries("fd").any(|link| link.read_link().is_ok_and(|it| it == events)) != is_open {
            ptrace::syscall(watcher, None).unwrap();
            wait();
        }
    }
    host.run(starting);
    ptrace::detach(watcher, None).unwrap();

    // Notifications are handled in order, so this exit shows that the other has been looked at.
    host.end(&later);
    eventually("the later exit", || {
        ids(&exporter.scrape(), EXITED).contains(&&*later)
    });
    assert_eq!(ids(&exporter.scrape(), EXITED), [&later]);
}
