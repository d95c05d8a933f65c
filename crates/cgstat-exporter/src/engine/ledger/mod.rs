//! Remembers what the kernel forgets: the counts of a workload's removed cgroups, and the last
//! counters of workloads that have ended.
//!
//! There is a history for the head of every workload, and for any other cgroup that had an OOM kill.
//! Scrapes and the exit watcher both report to it, and it gives the same answers for both.
//!
//! A *holder* is a unit that has a workload below it, as a Quadlet's service has. It is no head.

mod history;
mod table;
mod tally;
#[cfg(test)]
mod tests;

pub use history::{SeenBy, Sighting};
pub use table::Ledger;
pub use tally::Member;
