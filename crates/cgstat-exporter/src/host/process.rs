//! Descriptors and limits of processes.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use super::Faults;
use super::mountinfo::Row;
use crate::host::Host;
use crate::host::files::{KernelFiles, lines, number, word_after};
use crate::host::{Fault, HostDir, optional};
use crate::identity::{Pid, is_outside_our_namespace};
use crate::metrics::Family;
use crate::metrics::Snapshot;

const SOCKET: [u8; 7] = *b"socket:";

/// Whether the first process of this procfs is a container's, while the cgroups are the host's.
pub fn is_a_containers(procfs: &mut KernelFiles) -> bool {
    let Ok(cgroups) = procfs.read(format_args!("1/cgroup")) else {
        return false;
    };
    let is_outside = is_outside_our_namespace(cgroups);
    let has_container_id = cgroups
        .split(|byte| !byte.is_ascii_hexdigit())
        .any(|digits| digits.len() == 64);
    let mounts = lines(
        procfs
            .read(format_args!("self/mountinfo"))
            .unwrap_or_default(),
    )
    .filter_map(Row::parse);
    mounts
        .filter(|mount| mount.kind.starts_with("cgroup"))
        .any(|mount| match mount.root {
            b"/" => has_container_id,
            root => root.starts_with(b"/..") && !is_outside,
        })
}

pub fn collect_ulimit(
    procfs: &mut KernelFiles,
    pid: Pid,
    snapshot: &mut Snapshot,
) -> Result<(), Fault> {
    let soft = match word_after(procfs.read(format_args!("{pid}/limits"))?, "Max open files") {
        // The file of a process that is exiting is empty.
        None => return Ok(()),
        Some(b"unlimited") => -1,
        Some(digits) => number::<i64>(digits).ok_or(Fault::Malformed)?,
    };
    let detail = snapshot.detail(&[("ulimit", b"max_open_files")]);
    snapshot.put_with(Family::UlimitsSoft, detail, soft.cast_unsigned());
    Ok(())
}

pub struct Descriptors {
    /// The procfs whose PIDs are those that `cgroup.procs` shows us.
    procfs: KernelFiles,
    has_warned: bool,
}

struct Counts {
    descriptors: u64,
    /// `None` if a link was closed to us.
    sockets: Option<u64>,
}

impl Descriptors {
    pub fn new(host: &Host) -> Self {
        let hosts = host.path("/proc");
        let is_other_namespace = hosts
            .join("self")
            .read_link()
            .is_ok_and(|pid| pid != Path::new(&std::process::id().to_string()));
        Self {
            procfs: KernelFiles::new(if is_other_namespace {
                PathBuf::from("/proc")
            } else {
                hosts
            }),
            has_warned: false,
        }
    }

    /// A count that would miss a process is left out.
    pub fn collect(&mut self, pids: &[u32], faults: &Faults, snapshot: &mut Snapshot) {
        let mut counts = Counts {
            descriptors: 0,
            sockets: Some(0),
        };
        let mut has_any = pids.is_empty();
        for &pid in pids {
            let counted = if pid == 0 {
                Err(Fault::Denied)
            } else {
                self.count(pid, &mut counts)
            };
            if counted == Err(Fault::Denied) {
                return self.warn();
            }
            let Ok(counted) = faults.check(counted, format_args!("/proc/{pid}/fd")) else {
                return;
            };
            has_any |= counted.is_some();
        }
        if counts.sockets.is_none() {
            self.warn();
        }
        if has_any {
            snapshot.put(Family::FileDescriptors, counts.descriptors);
            snapshot.put(Family::Sockets, counts.sockets);
        }
    }

    fn warn(&mut self) {
        if !std::mem::replace(&mut self.has_warned, true) {
            log::warn!(
                "some descriptor and socket counts are left out: they need the host's PID namespace, CAP_DAC_READ_SEARCH and, for sockets, CAP_SYS_PTRACE"
            );
        }
    }

    fn count(&mut self, pid: u32, counts: &mut Counts) -> Result<(), Fault> {
        let folder = HostDir::open(self.procfs.path(format_args!("{pid}/fd")))?;
        folder.for_each_name(|name| {
            counts.descriptors += 1;
            counts.sockets = counts.sockets.and_then(|sockets| {
                let is_socket = optional(is_socket(&folder, name)).ok()?;
                Some(sockets + u64::from(is_socket == Some(true)))
            });
        })
    }
}

/// A `stat` would tell too, but would hang on a file of a dead network mount.
fn is_socket(folder: impl AsFd, name: &[u8]) -> Result<bool, Fault> {
    let mut start = [0; SOCKET.len()];
    // Unlike nix's, this `readlinkat` does not allocate.
    rustix::fs::readlinkat_raw(folder, name, &mut start).map_err(std::io::Error::from)?;
    Ok(start == SOCKET)
}
