//! The host's files other than cgroups: the kernel's, the administrator's and the runtimes'.

mod devices;
mod dir;
mod fault;
pub mod files;
mod filesystems;
mod inotify;
mod machine;
mod mountinfo;
mod passwd;
mod procfs;
mod root;
pub mod sqlite;

pub use devices::DeviceNames;
pub use dir::{Fingerprint, HostDir};
pub use fault::{Fault, FaultLog, is_exhaustion, optional};
pub use filesystems::{filesystem_space, space_of};
pub use inotify::{Event, Inotify, Watch, WatchBudget};
pub use machine::{Topology, read_machine};
pub use mountinfo::MountTable;
pub use passwd::Users;
pub use procfs::{Descriptors, ProcessProof, Procfs};
pub use root::Host;
