//! Searches the host's processes for the daemons and containers among them.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use super::arguments::Arguments;
use super::dir::HostDir;
use super::fault::Fault;
use super::files::{lines, open_file, word_after, words};
use super::procfs::process::parse_uid;
use crate::model::{ContainerId, Pid, number};

/// The oldest are looked at, as a rule, and daemons are among those.
const MAX_PROCESSES: usize = 65_536;
/// For each user, so that none can crowd out the daemons of others.
const MAX_DAEMONS: usize = 8;
const MAX_ALL_DAEMONS: usize = 4096;
const MAX_FILE_BYTES: u64 = 16 << 10;
const MAX_ANCESTORS: usize = 32;
const PATIENCE: Duration = Duration::from_secs(1);
const MAX_STUCK_READERS: usize = 2;

#[derive(Clone, Debug, Default)]
pub struct Process {
    /// The real user, which a set-user-ID program does not change.
    pub uid: Option<u32>,
    pub parent: Option<Pid>,
    /// How many PID namespaces lie between it and the host's.
    pub depth: usize,
}

#[derive(Clone, Debug)]
pub struct Daemon {
    pub pid: Pid,
    pub uid: u32,
    pub arguments: Arguments,
}

/// Reads a procfs, a few files at a time. A process that cannot be read is passed over.
pub struct Census {
    proc: PathBuf,
    /// Set when a file could not be opened for want of descriptors or memory.
    pub shortage: Option<Fault>,
}

impl Census {
    pub fn of(proc: PathBuf) -> Self {
        let shortage = None;
        Self { proc, shortage }
    }

    fn note<T>(&mut self, result: Result<T, Fault>) -> Option<T> {
        let shortage = result.as_ref().err().filter(|fault| fault.is_shortage());
        self.shortage = self.shortage.or(shortage.copied());
        result.ok()
    }

    /// The start of a file, or nothing.
    fn read(&mut self, pid: Pid, name: &str) -> Vec<u8> {
        self.note(read_start(&self.file(pid, name)))
            .unwrap_or_default()
    }

    pub fn file(&self, pid: Pid, name: &str) -> PathBuf {
        self.proc.join(format!("{pid}/{name}"))
    }

    fn pids(&mut self) -> Vec<Pid> {
        let mut pids = Vec::new();
        let collect = |name: &[u8]| {
            pids.extend(number::<Pid>(name).filter(|_| pids.len() < MAX_PROCESSES));
        };
        self.note(HostDir::open(&self.proc).and_then(|dir| dir.for_each_name(collect)));
        pids.sort_unstable();
        pids
    }

    pub fn process(&mut self, pid: Pid) -> Process {
        let status = self.read(pid, "status");
        let namespaces = lines(&status).find_map(|line| line.strip_prefix(b"NSpid:"));
        Process {
            uid: parse_uid(&status),
            parent: word_after(&status, "PPid:").and_then(number),
            depth: namespaces.map_or(0, |pids| words(pids).skip(1).count()),
        }
    }

    /// They are in the process's own memory, so a user can make the reading of them wait for ever.
    pub fn arguments(&mut self, pid: Pid, uid: Option<u32>) -> Arguments {
        static READERS: AtomicUsize = AtomicUsize::new(0);
        let path = self.file(pid, "cmdline");
        let read = match uid {
            Some(0) => read_start(&path),
            _ => in_time(move || read_start(&path), PATIENCE, &READERS).unwrap_or(Err(Fault::Busy)),
        };
        Arguments(self.note(read).unwrap_or_default())
    }

    /// The IDs in the paths of a process's cgroups.
    fn containers_of(&mut self, pid: Pid) -> Vec<ContainerId> {
        let cgroups = self.read(pid, "cgroup");
        // A monitor's cgroup is named after its container, but is none.
        let names = cgroups.split(|byte| b"/\n".contains(byte));
        (names.filter(|name| memchr::memmem::find(name, b"conmon").is_none()))
            .flat_map(|name| name.split(|byte| !byte.is_ascii_hexdigit()))
            .filter_map(ContainerId::parse)
            .collect()
    }

    pub fn is_in(&mut self, pid: Pid, id: &ContainerId) -> bool {
        self.containers_of(pid).contains(id)
    }

    /// The processes that run one of `programs`, but not inside a container or a guest. Those of
    /// `expected` come first. `None` if the procfs shows no process at all.
    pub fn daemons(&mut self, programs: &[&str], expected: &[Pid]) -> Option<Vec<Daemon>> {
        let is_wanted = |name: &[u8]| programs.iter().any(|it| it.as_bytes() == name);
        let pids = self.pids();
        let (mut daemons, mut counts) = (Vec::new(), HashMap::new());
        let others = pids.iter().filter(|pid| !expected.contains(pid));
        for &pid in expected.iter().chain(others) {
            // Reading the arguments waits for a process that is stuck, and reading its name does not.
            let name = self.read(pid, "comm");
            if !(is_wanted(name.trim_ascii()) || name.is_empty() && expected.contains(&pid)) {
                continue;
            }
            let process = self.process(pid);
            // Only root can have written the file that names an expected one.
            let Some(uid) = process.uid.or(expected.contains(&pid).then_some(0)) else {
                continue;
            };
            let count: &mut usize = counts.entry(uid).or_default();
            let has_room = *count < MAX_DAEMONS && (uid == 0 || daemons.len() < MAX_ALL_DAEMONS);
            if has_room && process.depth == 0 && self.containers_of(pid).is_empty() {
                let arguments = self.arguments(pid, Some(uid));
                if is_wanted(arguments.program()) {
                    *count += 1;
                    daemons.push(Daemon {
                        pid,
                        uid,
                        arguments,
                    });
                }
            }
        }
        (!pids.is_empty()).then_some(daemons)
    }

    /// Fills in a process for each container that has none yet.
    pub fn find_members(&mut self, members: &mut HashMap<ContainerId, Option<Pid>>) {
        let mut lacking = members.values().filter(|pid| pid.is_none()).count();
        let mut pids = if lacking > 0 { self.pids() } else { Vec::new() }.into_iter();
        while lacking > 0
            && let Some(pid) = pids.next()
        {
            for id in self.containers_of(pid) {
                if let Some(member @ None) = members.get_mut(&id) {
                    (*member, lacking) = (Some(pid), lacking - 1);
                }
            }
        }
    }

    /// The oldest ancestor of `member` that is in the container too, which may be itself.
    pub fn first_of(&mut self, mut member: Pid, id: &ContainerId) -> (Pid, Process) {
        let mut process = self.process(member);
        for _ in 0..MAX_ANCESTORS {
            match process.parent.filter(|&parent| self.is_in(parent, id)) {
                Some(parent) => (member, process) = (parent, self.process(parent)),
                None => break,
            }
        }
        (member, process)
    }
}

fn read_start(path: &Path) -> Result<Vec<u8>, Fault> {
    // Without room to begin with, a file of procfs is read in many small pieces.
    let mut contents = Vec::with_capacity(2048);
    (open_file(path)?.take(MAX_FILE_BYTES)).read_to_end(&mut contents)?;
    Ok(contents)
}

/// Does `work` on a thread that is left behind if it takes too long. `busy` counts such threads.
fn in_time<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
    patience: Duration,
    busy: &'static AtomicUsize,
) -> Option<T> {
    if busy.load(Ordering::SeqCst) >= MAX_STUCK_READERS {
        return None;
    }
    let (sender, receiver) = mpsc::channel();
    let run = move || {
        busy.fetch_add(1, Ordering::SeqCst);
        let result = work();
        busy.fetch_sub(1, Ordering::SeqCst);
        // No one waits for a late result.
        let _ = sender.send(result);
    };
    std::thread::Builder::new()
        .name("arguments".into())
        .spawn(run)
        .ok()?;
    receiver.recv_timeout(patience).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stuck_readers_are_left_behind_and_limited() {
        static BUSY: AtomicUsize = AtomicUsize::new(0);
        let wait_for = |count| {
            while BUSY.load(Ordering::SeqCst) != count {
                std::thread::yield_now();
            }
        };
        let quick = || in_time(|| 7, Duration::from_secs(60), &BUSY);
        let releases = [(); MAX_STUCK_READERS].map(|()| {
            let (release, stuck) = mpsc::channel::<()>();
            assert_eq!(in_time(move || stuck.recv(), Duration::ZERO, &BUSY), None);
            release
        });
        wait_for(MAX_STUCK_READERS);
        assert_eq!(quick(), None);
        drop(releases);
        wait_for(0);
        assert_eq!(quick(), Some(7));
    }
}
