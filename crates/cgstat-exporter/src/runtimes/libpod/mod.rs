//! Podman's own records, which it keeps beside the storage library's.

mod config;
mod database;
mod health;
mod lacks;
mod places;
mod rows;
mod state;

pub use config::cgroup;
pub use database::Database;
pub use health::HealthLog;
pub use lacks::Lacks;
pub use rows::{Marks, Rows};
