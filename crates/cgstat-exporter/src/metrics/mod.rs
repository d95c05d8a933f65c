//! The vocabulary of a scrape: collectors, families and labels, and the formulas that fill them.

mod collector;
mod contents;
mod escape;
mod families;
mod family;
pub mod formulas;
pub mod lean;
#[cfg(test)]
mod reference;
mod rise;
mod snapshot;
mod subject;

pub use collector::{Collector, Collectors};
pub use contents::{Contents, Families};
pub use families::Family;
#[cfg(test)]
pub use family::pack_time;
pub use family::{Definition, Kind, Scale, unpack_time};
pub use rise::{RECENT, Rise};
pub use snapshot::{Detail, Sample, Snapshot, Standing, SubjectId, Summary};
pub use subject::Subject;
