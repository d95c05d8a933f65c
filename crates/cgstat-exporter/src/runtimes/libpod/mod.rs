//! Podman's own records, which it keeps beside the storage library's.

mod column;
mod config;
mod database;
#[cfg_attr(not(feature = "podman-labels"), path = "without_file.rs")]
mod file;
mod health;
mod lacks;
mod places;
mod rows;
mod state;

pub use config::cgroup;
pub use database::Database;
pub use health::HealthLog;
pub use lacks::{CURE_FOR_NOT_BUILT, Lacks};
pub use rows::{Marks, Rows};
