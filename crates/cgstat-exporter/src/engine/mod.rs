//! Threads and time: runs collections, shares them, and remembers what has ended.

mod cgroup;
mod config;
pub mod flight;
mod layers;
mod lifecycle;
mod scraper;
mod source;
mod stopped;
mod system;
#[cfg(test)]
mod tests;
mod walk;

pub use config::Config;
pub use scraper::{ScrapeError, Scraper};
pub use source::Cgroups;
