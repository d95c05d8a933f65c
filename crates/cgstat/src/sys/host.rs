//! What Linux says about the machine and this process, without reading a file.

use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::libc;
use nix::sys::resource::{Resource, getrlimit};
use nix::unistd::{SysconfVar, sysconf};

use crate::{Dir, Error, Result};

/// Fails as unsupported on any other system.
#[inline(always)]
pub(crate) fn require_linux(_what: &[u8]) -> Result<()> {
    Ok(())
}

/// Whether half of the descriptors that the process may have were in use when `dir` was opened.
///
/// The kernel hands out the lowest free number, so every number below this one was taken.
pub(crate) fn is_scarce(dir: &Dir) -> bool {
    const ALWAYS_PLENTY: libc::rlim_t = 64;
    let number = dir.as_raw_fd() as libc::rlim_t;
    number >= ALWAYS_PLENTY
        && getrlimit(Resource::RLIMIT_NOFILE).is_ok_and(|(soft, _)| number >= soft / 2)
}

/// The unit of `cpuacct.stat`.
pub(crate) fn ticks_per_second() -> Option<u32> {
    sysconf(SysconfVar::CLK_TCK).ok()??.try_into().ok()
}

/// How many CPUs thread `pid` may run on. Zero is the calling thread.
#[expect(unsafe_code, reason = "the mask of nix ends at 1,024 CPUs")]
pub(crate) fn affinity(pid: u32) -> Result<u32> {
    const MOST_CPUS: usize = 8192;
    let failed = |errno| Error::os(errno, b"sched_getaffinity");
    let pid = libc::pid_t::try_from(pid).map_err(|_| failed(Errno::ESRCH))?;
    let mut mask = [0_u64; MOST_CPUS / 64];
    let (size, start) = (size_of_val(&mask), mask.as_mut_ptr());
    // SAFETY: the kernel writes at most `size` bytes from `start`, and any bits are a valid mask.
    let status = unsafe { libc::syscall(libc::SYS_sched_getaffinity, pid, size, start) };
    Errno::result(status).map_err(failed)?;
    Ok(mask.iter().map(|word| word.count_ones()).sum())
}

/// The host's bytes of memory: all of them, and those that are free or hold buffers.
#[expect(unsafe_code, reason = "nix does not give the size of the buffers")]
pub(crate) fn memory() -> Result<(u64, u64)> {
    // SAFETY: the structure holds only integers, for which zero is valid.
    let mut info: libc::sysinfo = unsafe { std::mem::zeroed() };
    // SAFETY: the pointer is to a whole structure, borrowed mutably for the length of the call.
    let status = unsafe { libc::sysinfo(&mut info) };
    Errno::result(status).map_err(|errno| Error::os(errno, b"sysinfo"))?;
    #[allow(clippy::useless_conversion, reason = "32 bits on some targets")]
    let [total, free, buffers] = [info.totalram, info.freeram, info.bufferram]
        .map(|units| u64::from(units).saturating_mul(info.mem_unit.into()));
    Ok((total, free.saturating_add(buffers)))
}

pub(crate) fn online_cpus() -> Result<u32> {
    let count = sysconf(SysconfVar::_NPROCESSORS_ONLN).and_then(|count| {
        let count = count.and_then(|count| u32::try_from(count).ok());
        count.ok_or(Errno::EOPNOTSUPP)
    });
    count.map_err(|errno| Error::os(errno, b"sysconf"))
}

/// A 32-bit program may run on a 64-bit kernel, so its own width does not settle this.
pub(crate) fn kernel_is_32_bit() -> bool {
    cfg!(target_pointer_width = "32")
        && nix::sys::utsname::uname().is_ok_and(|name| {
            let machine = name.machine().to_str().unwrap_or_default();
            !machine.contains("64") && !matches!(machine, "s390x" | "armv8l")
        })
}
