//! A cgroup's figures as metrics, for any metrics library. This needs no feature.
//!
//! ```
//! # if cgstat::Cgroup::current().is_err() { return Ok(()); }
//! for sample in cgstat::samples::read(&cgstat::Cgroup::current()?) {
//!     let labels: Vec<_> = sample.labels().collect();
//!     println!("{} {labels:?} {}", sample.name(), sample.value());
//! }
//! # Ok::<(), cgstat::Error>(())
//! ```
//!
//! [`families`] lists the metrics. [The guide](crate::guide::exporting) says which to alert on, and
//! shows them with the crates `prometheus`, `prometheus-client` and `metrics`.

mod families;
mod snapshot;

use std::fmt;

pub use families::families;
use snapshot::Snapshot;

use crate::Cgroup;
use crate::names::names;

/// Reads `cgroup` once. The samples are in the order of [`families`], so a family's are adjacent.
///
/// A figure that the kernel does not report has no sample, and nor has a limit that is not set.
/// A failure costs only its own samples, and sets `cgroup_read_error`, which is always there.
/// Unlike the views that it is made from, this allocates.
pub fn read(cgroup: &Cgroup) -> Vec<Sample> {
    let snapshot = Snapshot::read(cgroup);
    let mut samples = Vec::new();
    for family in families() {
        let sample = |(label_value, value)| Sample {
            family,
            label_value,
            value,
        };
        match family.source {
            Source::Single(read) => {
                samples.extend(read(&snapshot).map(|value| sample((String::new(), value))));
            }
            Source::Labelled(_, read) => samples.extend(read(&snapshot).into_iter().map(sample)),
        }
    }
    samples
}

/// How a metric's value behaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// It only rises, until the kernel resets it. Its name ends in `_total`.
    Counter,
    /// It rises and falls.
    Gauge,
}

names! {
    /// `counter` or `gauge`.
    Kind {
        Counter = "counter",
        Gauge = "gauge",
    }
}

/// A metric, whether or not a cgroup has samples of it.
pub struct Family {
    name: &'static str,
    help: &'static str,
    kind: Kind,
    source: Source,
}

enum Source {
    Single(fn(&Snapshot) -> Option<f64>),
    /// The label's name, and the way to a figure for each of its values.
    Labelled(&'static str, fn(&Snapshot) -> Vec<(String, f64)>),
}

impl Family {
    /// The name, such as `cgroup_memory_usage_bytes`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What it measures, in one line.
    pub fn help(&self) -> &'static str {
        self.help
    }

    /// Whether it is a counter or a gauge.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The names of the labels that tell its samples apart. Most families have none.
    pub fn labels(&self) -> impl Iterator<Item = &'static str> + use<> {
        match self.source {
            Source::Single(_) => None,
            Source::Labelled(name, _) => Some(name),
        }
        .into_iter()
    }
}

impl PartialEq for Family {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Family {}

impl fmt::Debug for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Family").field(&self.name).finish()
    }
}

/// One value of a metric, from [`read`].
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    family: &'static Family,
    /// Empty if the family has no label.
    label_value: String,
    value: f64,
}

impl Sample {
    /// The metric's name, such as `cgroup_memory_usage_bytes`.
    pub fn name(&self) -> &'static str {
        self.family.name
    }

    /// What the metric measures, in one line.
    pub fn help(&self) -> &'static str {
        self.family.help
    }

    /// Whether the metric is a counter or a gauge.
    pub fn kind(&self) -> Kind {
        self.family.kind
    }

    /// The name and value of each label, such as `("levels_up", "1")`. Most samples have none.
    pub fn labels(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.family.labels().map(|name| (name, &*self.label_value))
    }

    /// The value, in the unit that the name gives: bytes, seconds, CPUs or a count.
    pub fn value(&self) -> f64 {
        self.value
    }
}
