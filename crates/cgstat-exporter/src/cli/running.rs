//! Learns the flags of an exporter that is already running.
//!
//! An image's health check is fixed when it is built, but its address is chosen when it is run.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Action, parse};
use crate::serve::Listen;

/// Where a process with this program's name listens. One in our own cgroup comes first, because a
/// container that shares the host's PID namespace also sees other containers' exporters.
pub fn running_exporter() -> Option<Listen> {
    let program = std::env::args_os().next()?;
    let name = Path::new(&program).file_name()?;
    let own_cgroup = fs::read("/proc/self/cgroup").ok();
    fs::read_dir("/proc")
        .ok()?
        .filter_map(|entry| {
            let process = entry.ok()?.path();
            let listen = listens_at(&fs::read(process.join("cmdline")).ok()?, name)?;
            Some((fs::read(process.join("cgroup")).ok() != own_cgroup, listen))
        })
        .min_by_key(|(is_elsewhere, _)| *is_elsewhere)
        .map(|(_, listen)| listen)
}

fn listens_at(command_line: &[u8], name: &OsStr) -> Option<Listen> {
    let words = command_line.strip_suffix(b"\0")?.split(|&byte| byte == 0);
    let mut words = words.map(OsStr::from_bytes);
    if Path::new(words.next()?).file_name()? != name {
        return None;
    }
    match parse(words.map(OsStr::to_owned)).ok()?.action {
        Action::Serve(_, options) => Some(options.listen),
        _ => None,
    }
}
