//! The size of a page of memory.

use nix::unistd::{SysconfVar, sysconf};

pub fn page_bytes() -> usize {
    let bytes = sysconf(SysconfVar::PAGE_SIZE).ok().flatten();
    bytes.map_or(4096, |bytes| bytes as usize)
}
