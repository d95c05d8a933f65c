//! Which cgroups exist, and what their files say.

mod changes;
mod filter;
mod gauges;
mod mounts;
mod node;
mod probe;
pub mod read;
mod reader;
mod sources;
mod sync;
mod tree;
mod unwanted;
mod vouch;
mod watcher;

pub use filter::{DEFAULT_MAX_CGROUPS, Filter, Selection};
pub use gauges::{FILES_A_WORKLOAD, GaugeFiles, GaugeReader, Gauges, Presence};
pub use mounts::{Failure, Mounts};
pub use probe::Probe;
pub use reader::Outcome;
pub use tree::{Observer, Tree, Visit};
pub use watcher::{Notice, Watcher};
