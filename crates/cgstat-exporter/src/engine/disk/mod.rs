//! Measures containers' layers, logs and volumes in the background. A scrape takes the last results.

mod budget;
mod links;
mod queue;
mod results;
mod sizes;
mod tasks;
#[cfg(test)]
mod tests;
mod tools;
mod walk;
mod workers;

pub use budget::CpuPercent;
pub use sizes::Sizes;
