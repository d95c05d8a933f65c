//! The host's files other than cgroups.

pub mod devices;
mod dir;
mod fault;
pub mod files;
pub mod filesystems;
pub mod inotify;
pub mod machine;
pub mod mountinfo;
pub mod network;
pub mod process;
mod root;
pub mod sqlite;

pub use crate::engine::system::{Device, Faults, HostMemory};
pub use dir::{Fingerprint, HostDir, Stamp};
pub use fault::{Fault, optional};
pub use root::{Host, page_bytes};
