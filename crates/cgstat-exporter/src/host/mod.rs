//! The host's files other than cgroups: the kernel's, the administrator's and the runtimes'.

mod account;
mod arguments;
mod binds;
pub mod bolt;
mod boundary;
mod census;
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
mod privilege;
mod procfs;
mod reachable;
mod root;
mod settings;
#[cfg(feature = "podman-labels")]
pub mod sqlite;
mod traces;
mod watch_budget;

pub use account::{Account, Hazards, MAX_USERS, owner_of};
pub use arguments::Arguments;
pub use boundary::{Boundary, FileFacts, mount_kind, open_place};
pub use census::{Census, Daemon};
pub use devices::DeviceNames;
pub use dir::{Fingerprint, HostDir};
pub use fault::{Fault, FaultLog, is_exhaustion, optional};
pub use filesystems::{filesystem_space, space_of};
pub use inotify::{Event, Inotify, Unwatched, Waiter, Watch};
pub use machine::{Topology, read_machine};
pub use mountinfo::{LocalEvents, MountTable, has_local_memory_events, local_events};
pub use own::{MemoryLimit, anonymous_bytes, descriptor_limit, release_free_memory};
pub use passwd::Users;
pub use privilege::cure_for_denial;
pub use procfs::{Descriptors, ProcessProof, Procfs};
pub use reachable::Kind as MountKind;
pub use root::{Daemons, Host};
pub use settings::read_settings;
pub use traces::{MountViews, Traces};
pub use watch_budget::{Purpose, WatchBudget};
