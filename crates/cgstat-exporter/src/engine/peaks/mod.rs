//! Samples workloads between scrapes, and keeps the highest values of a sliding window.
//!
//! The ledger owns a [`Track`] for each workload. The sampler's thread holds it weakly, and writes
//! the peaks to it as atomic numbers. A scrape therefore reads no file for them, waits for no
//! sample, and resets nothing.

mod meter;
mod pace;
mod rounds;
mod sampler;
#[cfg(test)]
mod tests;
mod track;
mod window;

pub use pace::Pace;
pub use sampler::Sampler;
pub use track::Track;
