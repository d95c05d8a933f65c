//! The host's files other than cgroups: the kernel's, the administrator's and the runtimes'.

pub mod bolt;
mod boundary;
mod devices;
mod dir;
mod fault;
pub mod files;
mod filesystems;
mod inotify;
#[cfg(any(test, fuzzing))]
pub mod invariants;
mod machine;
mod mountinfo;
mod own;
mod passwd;
mod procfs;
mod reachable;
mod root;
pub mod sqlite;
mod watch_budget;

pub use boundary::{Boundary, FileFacts, mount_kind, open_place};
pub use devices::DeviceNames;
pub use dir::{Fingerprint, HostDir};
pub use fault::{Fault, FaultLog, is_exhaustion, optional};
pub use filesystems::{filesystem_space, space_of};
pub use inotify::{Event, Inotify, Unwatched, Waiter, Watch};
pub use machine::{Topology, read_machine};
pub use mountinfo::MountTable;
pub use own::{MemoryLimit, anonymous_bytes, descriptor_limit, release_free_memory};
pub use passwd::Users;
pub use procfs::{Descriptors, ProcessProof, Procfs};
pub use reachable::Kind as MountKind;
pub use root::Host;
pub use watch_budget::{Purpose, WatchBudget};
