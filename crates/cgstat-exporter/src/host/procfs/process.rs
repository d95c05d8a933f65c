//! Single processes: where they are, whose they are, and what they have open.

use std::num::NonZeroU32;
use std::os::fd::AsFd;

use memchr::memmem;
use nix::sys::stat::stat;

use super::Procfs;
use crate::host::dir::HostDir;
use crate::host::fault::{Fault, optional};
use crate::host::files::{open_file, word_after};
use crate::host::mountinfo::{for_each_row, unescape};
use crate::model::{ContainerId, Field, Pid, number};

const SOCKET: [u8; 7] = *b"socket:";

/// The inode number of `/proc/PID` when that process was found in its cgroup. A later process with
/// the same PID gets another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProcessProof(Option<NonZeroU32>);

#[derive(Clone, Copy, Debug)]
pub struct Descriptors {
    pub all: u64,
    /// Faulty if a link was closed to us, and absent if the links were not read.
    pub sockets: Field<u64>,
}

impl Procfs {
    /// Whether the first process of this procfs is a container's, while the cgroups are the host's.
    /// `None` if its files cannot be read.
    pub(in crate::host) fn belongs_to_a_container(&mut self) -> Option<bool> {
        let cgroups = self.files.read(format_args!("1/cgroup")).ok()?;
        let is_outside = is_outside_our_namespace(cgroups);
        let has_container_id = cgroups
            .split(|byte| !byte.is_ascii_hexdigit())
            .any(|digits| digits.len() == ContainerId::DIGITS);
        let table = open_file(self.files.path(format_args!("self/mountinfo"))).ok()?;
        let mut is_containers = false;
        let read = for_each_row(table, |mount| {
            is_containers |= mount.kind.starts_with("cgroup")
                && match mount.root {
                    b"/" => has_container_id,
                    root => root.starts_with(b"/..") && !is_outside,
                };
        });
        read.ok().map(|()| is_containers)
    }

    /// Whether `pid` is alive, and in a cgroup whose path holds `name`. Costs one `stat` if `proof`
    /// is from an earlier call for the same process.
    pub fn is_in(&mut self, pid: Pid, name: &[u8], proof: &mut ProcessProof) -> bool {
        let Ok(dir) = stat(self.files.path(format_args!("{pid}"))) else {
            return false;
        };
        let current = ProcessProof(NonZeroU32::new(dir.st_ino as u32));
        if current == *proof && current.0.is_some() {
            return true;
        }
        let is_in = match self.files.read(format_args!("{pid}/cgroup")) {
            Ok(cgroups) if memmem::find(cgroups, name).is_some() => true,
            // The path of our own container is cut off by its cgroup namespace.
            Ok(cgroups) => {
                !is_outside_our_namespace(cgroups)
                    && (self.files.read(format_args!("1/cgroup")))
                        .is_ok_and(is_outside_our_namespace)
            }
            // A copy of procfs may lack the file. If the process has gone, so have its other files.
            Err(fault) => return fault == Fault::Missing,
        };
        if is_in {
            *proof = current;
        }
        is_in
    }

    /// Where the changes to its root filesystem go, if that is an overlay.
    pub fn upper_dir(&mut self, pid: Pid) -> Option<Vec<u8>> {
        let table = open_file(self.files.path(format_args!("{pid}/mountinfo"))).ok()?;
        let mut of_root = None;
        let read = for_each_row(table, |mount| {
            // A later row is something that the process has mounted on top.
            if mount.point == b"/" && of_root.is_none() {
                of_root = Some(mount.upper_dir().map(unescape));
            }
        });
        read.ok().and(of_root?)
    }

    /// A line for each hierarchy, which ends in the process's cgroup as our namespace shows it.
    pub fn cgroups(&mut self, pid: Pid) -> Result<&[u8], Fault> {
        self.files.read(format_args!("{pid}/cgroup"))
    }

    /// The real user.
    pub fn uid(&mut self, pid: Pid) -> Option<u32> {
        parse_uid(self.files.read(format_args!("{pid}/status")).ok()?)
    }

    /// The first argument, which a daemon may have overwritten to describe itself.
    pub fn title(&mut self, pid: Pid) -> Option<&[u8]> {
        let arguments = self.files.read(format_args!("{pid}/cmdline")).ok()?;
        arguments.split(|&byte| byte == 0).next()
    }

    /// The soft limit on open files, or -1 if there is none.
    pub fn open_files_limit(&mut self, pid: Pid) -> Result<i64, Fault> {
        parse_open_files_limit(self.files.read(format_args!("{pid}/limits"))?)
    }

    pub fn descriptors(&mut self, pid: Pid, with_sockets: bool) -> Result<Descriptors, Fault> {
        let dir = HostDir::open(self.files.path(format_args!("{pid}/fd")))?;
        let (mut all, mut sockets) = (0, Field::from(with_sockets.then_some(0)));
        dir.for_each_name(|name| {
            all += 1;
            sockets = sockets.and_then(|sockets| match optional(is_socket(&dir, name)) {
                Ok(is_socket) => Field::Present(sockets + u64::from(is_socket == Some(true))),
                Err(_) => Field::Faulty,
            });
        })?;
        Ok(Descriptors { all, sockets })
    }
}

pub fn parse_uid(status: &[u8]) -> Option<u32> {
    number(word_after(status, "Uid:")?)
}

pub fn parse_open_files_limit(limits: &[u8]) -> Result<i64, Fault> {
    match word_after(limits, "Max open files") {
        // The file of a process that is exiting is empty.
        None => Err(Fault::Missing),
        Some(b"unlimited") => Ok(-1),
        Some(digits) => number(digits).ok_or(Fault::Malformed),
    }
}

/// Takes the contents of `/proc/PID/cgroup`.
fn is_outside_our_namespace(cgroups: &[u8]) -> bool {
    memmem::find(cgroups, b":/..").is_some()
}

/// A `stat` would tell too, but would hang on a file of a dead network mount.
fn is_socket(dir: impl AsFd, name: &[u8]) -> Result<bool, Fault> {
    let mut start = [0; SOCKET.len()];
    // Unlike nix's, this `readlinkat` does not allocate.
    rustix::fs::readlinkat_raw(dir, name, &mut start).map_err(std::io::Error::from)?;
    Ok(start == SOCKET)
}
