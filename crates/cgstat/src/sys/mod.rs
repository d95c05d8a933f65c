//! What differs between operating systems, behind one set of names.
//!
//! `linux` makes system calls on descriptors. `portable` reads ordinary files through std, so that
//! captures and fakes work on any machine; `--cfg cgstat_portable` selects it on Linux too.

#[cfg(all(target_os = "linux", not(cgstat_portable)))]
mod descriptors;
#[cfg(all(target_os = "linux", not(cgstat_portable)))]
mod host;
#[cfg(all(target_os = "linux", not(cgstat_portable)))]
mod linux;
mod paths;
#[cfg(not(all(target_os = "linux", not(cgstat_portable))))]
mod portable;

pub(crate) use paths::{bytes, join, names, path, relative};
#[cfg(not(all(target_os = "linux", not(cgstat_portable))))]
pub(crate) use portable::*;
#[cfg(all(target_os = "linux", not(cgstat_portable)))]
pub(crate) use {host::*, linux::*};

pub(crate) struct DirEntry<'a> {
    pub name: &'a [u8],
    /// Means nothing unless this is a directory.
    pub inode: u64,
    pub is_dir: bool,
}
