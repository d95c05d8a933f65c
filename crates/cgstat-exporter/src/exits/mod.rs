//! The last counters of cgroups that have ended, which may be gone before any scrape sees them.

mod counters;
mod table;
mod watcher;

pub use counters::Counters;
pub use table::{Exit, Table};
pub use watcher::Watcher;
