//! Finds processes in the host's procfs, and proves that they are the ones meant.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::num::NonZeroU32;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use memchr::memmem;
use nix::sys::stat::stat;

use super::path::ContainerId;
use crate::host::Fault;
use crate::host::files::{KernelFiles, lines, number, open_file, word_after};

pub type Pid = NonZeroU32;

/// The inode number of `/proc/PID`. A later process with the same PID gets another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Incarnation(Option<NonZeroU32>);

pub struct Processes {
    procfs: KernelFiles,
    /// The mount point of a cgroup hierarchy, then the path last asked for.
    cgroup: Vec<u8>,
    mount_length: usize,
}

impl Processes {
    pub fn new(procfs: PathBuf, cgroupfs: PathBuf) -> Self {
        let cgroup = cgroupfs.into_os_string().into_vec();
        Self {
            procfs: KernelFiles::new(procfs),
            mount_length: cgroup.len(),
            cgroup,
        }
    }

    /// Whether `pid` is alive and in the container. Costs one `stat` if it is `proven` already.
    pub fn is_in(&mut self, pid: Pid, id: &ContainerId, proven: &mut Incarnation) -> bool {
        let Ok(folder) = stat(self.procfs.path(format_args!("{pid}"))) else {
            return false;
        };
        let incarnation = Incarnation(NonZeroU32::new(folder.st_ino as u32));
        if incarnation == *proven && incarnation.0.is_some() {
            return true;
        }
        let is_in = match self.procfs.read(format_args!("{pid}/cgroup")) {
            Ok(cgroups) if memmem::find(cgroups, &id.hex()).is_some() => true,
            // The path of our own container is cut off by its cgroup namespace.
            Ok(cgroups) => {
                !is_outside_our_namespace(cgroups)
                    && self
                        .procfs
                        .read(format_args!("1/cgroup"))
                        .is_ok_and(is_outside_our_namespace)
            }
            // A copy of procfs may lack the file. If the process has gone, so have its other files.
            Err(fault) => return fault == Fault::Missing,
        };
        if is_in {
            *proven = incarnation;
        }
        is_in
    }

    /// Where the cgroup is whose path is the concatenation of `pieces`.
    pub fn cgroup_folder(&mut self, pieces: &[&[u8]]) -> &Path {
        self.cgroup.truncate(self.mount_length);
        pieces
            .iter()
            .for_each(|piece| self.cgroup.extend_from_slice(piece));
        Path::new(OsStr::from_bytes(&self.cgroup))
    }

    /// A process of the cgroup, or of the child in which crun or systemd puts the first one.
    pub fn member(&mut self, [stem, id, suffix]: [&[u8]; 3]) -> Option<Pid> {
        ["", "/container", "/init.scope"]
            .into_iter()
            .find_map(|child| {
                let procs =
                    self.cgroup_folder(&[stem, id, suffix, child.as_bytes(), b"/cgroup.procs"]);
                first_pid(&open_file(procs).ok()?)
            })
    }

    /// The real user of the first process in an open `cgroup.procs`.
    pub fn first_user(&mut self, procs: &File) -> Option<u32> {
        let pid = first_pid(procs)?;
        number(word_after(
            self.procfs.read(format_args!("{pid}/status")).ok()?,
            "Uid:",
        )?)
    }
}

/// Takes the contents of `/proc/PID/cgroup`.
pub fn is_outside_our_namespace(cgroups: &[u8]) -> bool {
    memmem::find(cgroups, b":/..").is_some()
}

/// Processes outside our PID namespace are listed as 0.
fn first_pid(mut procs: &File) -> Option<Pid> {
    let mut start = [0; 64];
    let length = procs.read(&mut start).ok()?;
    let whole_lines = memchr::memrchr(b'\n', &start[..length])?;
    lines(&start[..whole_lines]).find_map(number)
}
