//! Fills a snapshot: a file for each source of numbers.

mod cgroup;
mod lifecycle;
mod scraper;
mod system;
#[cfg(test)]
mod tests;
mod walk;

pub use scraper::{ScrapeError, Scraper};
#[cfg(test)]
pub use system::System;
