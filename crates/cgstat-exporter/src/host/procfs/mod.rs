//! The host's `/proc`.

pub(super) mod network;
pub(super) mod process;

pub use process::{Descriptors, ProcessProof};

use std::path::{Path, PathBuf};

use super::fault::Fault;
use super::files::{KernelFiles, word_after};
use super::root::Host;
use crate::model::{HostMemory, number};

pub struct Procfs {
    files: KernelFiles,
    networks: network::Networks,
}

impl Procfs {
    pub fn of_host(host: &Host) -> Self {
        Self::at(host.path("/proc"))
    }

    /// The procfs whose PIDs are those that `cgroup.procs` shows us.
    pub fn of_own_namespace(host: &Host) -> Self {
        match Self::has_other_pids(host) {
            true => Self::at("/proc".into()),
            false => Self::of_host(host),
        }
    }

    /// Whether the host's procfs is of another PID namespace than this process.
    pub fn has_other_pids(host: &Host) -> bool {
        let own = host.path("/proc").join("self").read_link();
        own.is_ok_and(|pid| pid != Path::new(&std::process::id().to_string()))
    }

    fn at(path: PathBuf) -> Self {
        Self {
            files: KernelFiles::new(path),
            networks: network::Networks::default(),
        }
    }

    /// Unix seconds.
    pub fn boot_time(&mut self) -> Option<u64> {
        parse_boot_time(self.files.read(format_args!("stat")).ok()?)
    }

    pub fn memory(&mut self) -> Result<HostMemory, Fault> {
        parse_meminfo(self.files.read(format_args!("meminfo"))?)
    }

    /// Since the host started, and in any cgroup.
    pub fn oom_kills(&mut self) -> Option<u64> {
        number(word_after(
            self.files.read(format_args!("vmstat")).ok()?,
            "oom_kill ",
        )?)
    }

    pub fn cpuinfo(&mut self) -> Result<&[u8], Fault> {
        self.files.read(format_args!("cpuinfo"))
    }
}

pub(super) fn parse_boot_time(stat: &[u8]) -> Option<u64> {
    number(word_after(stat, "btime ")?)
}

pub(super) fn parse_meminfo(meminfo: &[u8]) -> Result<HostMemory, Fault> {
    let bytes = |key| number::<u64>(word_after(meminfo, key)?)?.checked_mul(1024);
    Ok(HostMemory {
        total: Some(bytes("MemTotal:").ok_or(Fault::Malformed)?),
        swap_total: bytes("SwapTotal:"),
        swap_free: bytes("SwapFree:"),
    })
}
