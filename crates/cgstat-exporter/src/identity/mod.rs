//! Says which container, pod, unit, job or guest a cgroup is, and which workload it belongs to.
//!
//! A path gives the shape ([`path`]), and a runtime's files give the names ([`containers`]). Each
//! scrape checks those files for changes and parses only what has changed.

mod accounts;
mod causes;
mod claims;
mod container;
mod containers;
mod described;
mod discovery;
mod finder;
mod guests;
mod inquiry;
#[cfg(any(test, fuzzing))]
pub mod invariants;
mod lacks;
mod liveness;
mod path;
mod pods;
mod processes;
mod quest;
mod resolver;
mod roster;
mod slurm;
mod sources;
mod standing;
mod status;
mod stopped;
mod stores;
mod succession;
#[cfg(test)]
mod tests;
mod units;

pub use finder::Processes;
pub use path::{is_container_or_pod, is_inner};
pub use resolver::{Handle, Resolver};
pub use stopped::CgroupFilter;
