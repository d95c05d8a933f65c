//! The vocabulary of a scrape: collectors, families and labels.

mod collector;
mod families;
mod family;
mod labels;
#[cfg(test)]
mod reference;
mod snapshot;

pub use collector::{Collector, Collectors};
pub use families::Family;
pub use family::{Definition, Kind, Scale, pack_time, unpack_time};
pub use labels::{Labels, push_label};
pub use snapshot::{Detail, Sample, Snapshot, Summary};
