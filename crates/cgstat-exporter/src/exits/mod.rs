//! The last counters of cgroups that have ended, which may be gone before any scrape sees them.

mod counters;
mod table;
mod watcher;

pub use counters::{Counters, container_counts_kills_of};
pub use table::{Exit, Table};
pub use watcher::Watcher;
