//! Threads and time: runs collections, shares them, and remembers what has ended.

mod config;
mod dates;
mod disk;
mod exported;
pub mod flight;
mod health;
mod held_files;
mod ledger;
mod lives;
mod memory;
mod missing;
mod peaks;
mod processes;
mod record_watcher;
mod resources;
mod rises;
mod rows;
mod scraper;
mod source;
mod state;
mod system;
#[cfg(test)]
mod tests;
mod walk;
mod workloads;

pub use config::Config;
pub use disk::CpuPercent;
pub use peaks::Pace;
#[cfg(test)]
pub use scraper::ScrapeError;
pub use scraper::Scraper;
pub use source::Cgroups;
