//! Finds a process of a cgroup.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::host::HostDir;
use crate::host::files::{lines, open_file};
use crate::model::{Pid, number};

/// Where below a workload's head its first process may be. crun makes `container`, Proxmox `ns`
/// and systemd-nspawn `payload`, and a systemd inside any of them moves itself to `init.scope`.
const FIRST_PROCESS_CGROUPS: [&str; 4] = ["", "/container", "/ns", "/payload"];

/// The live processes through which a cgroup is read in this scrape.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Processes {
    /// A container's first process.
    pub first: Option<Pid>,
    /// The process whose interfaces this cgroup reports, if it reports any.
    pub network: Option<Pid>,
}

pub struct ProcessFinder {
    /// The mount point of a cgroup hierarchy, then the path last asked for.
    path: Vec<u8>,
    mount_length: usize,
    /// Set when a file could not be opened for want of descriptors or memory.
    pub met_shortage: bool,
}

impl ProcessFinder {
    pub fn new(cgroupfs: PathBuf) -> Self {
        let path = cgroupfs.into_os_string().into_vec();
        Self {
            mount_length: path.len(),
            met_shortage: false,
            path,
        }
    }

    /// Where the cgroup is whose path is the concatenation of `pieces`.
    pub fn dir_of(&mut self, pieces: &[&[u8]]) -> &Path {
        self.path.truncate(self.mount_length);
        self.path.extend(pieces.iter().copied().flatten());
        Path::new(OsStr::from_bytes(&self.path))
    }

    /// A process that `is_wanted`, of the workload whose path is the concatenation of the pieces.
    pub fn find(
        &mut self,
        [start, middle, end]: [&[u8]; 3],
        mut is_wanted: impl FnMut(&Pid) -> bool,
    ) -> Option<Pid> {
        let files = ["/cgroup.procs", "/init.scope/cgroup.procs"];
        FIRST_PROCESS_CGROUPS.into_iter().find_map(|child| {
            files.into_iter().find_map(|file| {
                let path = self.dir_of(&[start, middle, end, child.as_bytes(), file.as_bytes()]);
                let procs = open_file(path).inspect_err(|it| self.met_shortage |= it.is_shortage());
                first_listed(&procs.ok()?, &mut is_wanted)
            })
        })
    }
}

pub fn first_pid(cgroup: &HostDir) -> Option<Pid> {
    first_listed(&cgroup.file(format_args!("cgroup.procs")).ok()?.0, |_| true)
}

/// Processes outside our PID namespace are listed as 0, and are passed over.
fn first_listed(mut procs: &File, is_wanted: impl FnMut(&Pid) -> bool) -> Option<Pid> {
    let mut start = [0; 64];
    let length = procs.read(&mut start).ok()?;
    let whole_lines = memchr::memrchr(b'\n', &start[..length])?;
    lines(&start[..whole_lines])
        .filter_map(number)
        .find(is_wanted)
}
