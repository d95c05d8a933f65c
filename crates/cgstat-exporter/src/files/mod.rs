//! Reads the host's files other than cgroups: the kernel's, and those of container runtimes.

mod fault;
mod folder;
pub mod kernel;

pub use fault::{Fault, optional};
pub use folder::{Folder, Seen, Stamp};
