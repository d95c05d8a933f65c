//! Threads and time: runs collections, shares them, and remembers what has ended.

mod cgroup;
mod config;
pub mod flight;
mod layers;
mod lifecycle;
mod scraper;
mod source;
pub mod system;
#[cfg(test)]
mod tests;
mod walk;

pub use config::{Config, DEFAULT_MAX_CGROUPS, DEFAULT_MAX_DEPTH, Selection};
pub use scraper::{ScrapeError, Scraper};
pub use source::Cgroups;
#[cfg(test)]
pub use system::System;
