//! The host's `/proc`.

mod network;
mod process;

pub use process::{Descriptors, ProcessProof};

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::fault::Fault;
use super::files::{KernelFiles, word_after};
use super::root::Host;
use crate::model::{HostMemory, number};

pub struct Procfs {
    files: KernelFiles,
    /// The hashes of the interface names in the table that is being read.
    interfaces: HashSet<u64>,
}

impl Procfs {
    pub fn of_host(host: &Host) -> Self {
        Self::at(host.path("/proc"))
    }

    /// The procfs whose PIDs are those that `cgroup.procs` shows us.
    pub fn of_own_namespace(host: &Host) -> Self {
        let hosts = host.path("/proc");
        match hosts.join("self").read_link() {
            Ok(pid) if pid != Path::new(&std::process::id().to_string()) => {
                Self::at("/proc".into())
            }
            _ => Self::at(hosts),
        }
    }

    fn at(path: PathBuf) -> Self {
        Self {
            files: KernelFiles::new(path),
            interfaces: HashSet::new(),
        }
    }

    /// Unix seconds.
    pub fn boot_time(&mut self) -> Option<u64> {
        number(word_after(
            self.files.read(format_args!("stat")).ok()?,
            "btime ",
        )?)
    }

    pub fn memory(&mut self) -> Result<HostMemory, Fault> {
        let meminfo = self.files.read(format_args!("meminfo"))?;
        let bytes = |key| number::<u64>(word_after(meminfo, key)?)?.checked_mul(1024);
        Ok(HostMemory {
            total: Some(bytes("MemTotal:").ok_or(Fault::Malformed)?),
            swap_total: bytes("SwapTotal:"),
            swap_free: bytes("SwapFree:"),
        })
    }

    pub fn cpuinfo(&mut self) -> Result<&[u8], Fault> {
        self.files.read(format_args!("cpuinfo"))
    }
}
