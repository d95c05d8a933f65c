//! Exports cgroups through the `prometheus` crate, version 0.14. Needs the `prometheus` feature.
//!
//! ```
//! let registry = prometheus::Registry::new();
//! # if cgstat::Cgroup::current().is_err() { return Ok(()); }
//! registry.register(Box::new(cgstat::prometheus::Collector::current()?))?;
//!
//! print!("{}", prometheus::TextEncoder::new().encode_to_string(&registry.gather())?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`samples::families`] lists the metrics, and [the guide](crate::guide::exporting) says which to
//! alert on.

use std::collections::HashMap;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use ::prometheus::core::{Collector as Collect, Desc, Describer};
use ::prometheus::proto::MetricFamily;
use ::prometheus::{CounterVec, GaugeVec, Opts};

use crate::samples::{self, Family, Kind, Sample};
use crate::{Cgroup, Result};

/// Exports what [`samples::read`] gives, each time that its registry is gathered.
///
/// A figure that the kernel does not report has no series, and nor has a limit that is not set.
/// Gathering allocates. To register several collectors, use [`builder`](Self::builder).
#[derive(Debug)]
pub struct Collector {
    cgroup: Cgroup,
    /// One of each for every family, in the same order.
    options: Vec<Opts>,
    descs: Vec<Desc>,
}

impl Collector {
    /// Exports the cgroup of this process.
    pub fn current() -> Result<Self> {
        Cgroup::current().map(Self::new)
    }

    /// Exports `cgroup`.
    pub fn new(cgroup: Cgroup) -> Self {
        Self::with_valid_names(cgroup, "", &HashMap::new())
    }

    /// Exports `cgroup` with a prefix or constant labels.
    ///
    /// Collectors can share a registry if their prefixes differ, or if they have the same label
    /// names and differ in a value.
    ///
    /// ```
    /// # let tree = tempfile::tempdir()?;
    /// # for name in ["web", "db"] { std::fs::create_dir(tree.path().join(name))?; }
    /// # std::fs::write(tree.path().join("cgroup.controllers"), "")?;
    /// # let hierarchy = cgstat::Hierarchy::open(tree.path())?;
    /// let registry = prometheus::Registry::new();
    /// for name in ["web", "db"] {
    ///     let collector = cgstat::prometheus::Collector::builder(hierarchy.cgroup(name)?)
    ///         .prefix("shop")
    ///         .label("service", name)
    ///         .build()?;
    ///     registry.register(Box::new(collector))?;
    /// }
    /// let text = prometheus::TextEncoder::new().encode_to_string(&registry.gather())?;
    /// assert!(text.contains(r#"shop_cgroup_read_error{service="db"} 0"#));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn builder(cgroup: Cgroup) -> Builder {
        Builder {
            cgroup,
            prefix: String::new(),
            labels: Vec::new(),
        }
    }

    fn with_valid_names(cgroup: Cgroup, prefix: &str, labels: &HashMap<String, String>) -> Self {
        let options = |family: &Family| {
            Opts::new(family.name(), family.help())
                .namespace(prefix)
                .const_labels(labels.clone())
                .variable_labels(family.labels().map(String::from).collect())
        };
        let options: Vec<_> = samples::families().map(options).collect();
        let describe = |options: &Opts| options.describe().expect(VALID);
        let mut descs: Vec<_> = options.iter().map(describe).collect();
        // A registry tells collectors apart by the sum of their descriptors' IDs. Those are FNV
        // hashes, whose sums collide for labels as alike as two job numbers, and the second collector
        // is then refused as a duplicate. One well-mixed ID keeps the sums apart.
        if let Some(desc) = descs.last_mut() {
            desc.id = BuildHasherDefault::<DefaultHasher>::default().hash_one(desc.id);
        }
        Self {
            cgroup,
            options,
            descs,
        }
    }
}

const VALID: &str = "every name is a valid constant, or was checked by the builder";

impl Collect for Collector {
    fn desc(&self) -> Vec<&Desc> {
        self.descs.iter().collect()
    }

    /// Each call builds its own metrics, so concurrent calls cannot mix their samples.
    fn collect(&self) -> Vec<MetricFamily> {
        let all = samples::read(&self.cgroup);
        let families = samples::families().zip(&self.options);
        let gathered = families.flat_map(|(family, options)| {
            let own = all.iter().filter(|sample| sample.name() == family.name());
            gather(family, options.clone(), own)
        });
        gathered
            .filter(|family| !family.get_metric().is_empty())
            .collect()
    }
}

fn gather<'a>(
    family: &Family,
    options: Opts,
    samples: impl Iterator<Item = &'a Sample>,
) -> Vec<MetricFamily> {
    let names: Vec<_> = family.labels().collect();
    let values = |sample: &'a Sample| Vec::from_iter(sample.labels().map(|(_, value)| value));
    match family.kind() {
        Kind::Counter => {
            let counters = CounterVec::new(options, &names).expect(VALID);
            for sample in samples {
                counters
                    .with_label_values(&values(sample))
                    .inc_by(sample.value());
            }
            counters.collect()
        }
        Kind::Gauge => {
            let gauges = GaugeVec::new(options, &names).expect(VALID);
            for sample in samples {
                gauges
                    .with_label_values(&values(sample))
                    .set(sample.value());
            }
            gauges.collect()
        }
    }
}

/// The prefix and labels of a [`Collector`], from [`Collector::builder`].
#[derive(Debug)]
#[must_use = "a builder does nothing until it is built"]
pub struct Builder {
    cgroup: Cgroup,
    prefix: String,
    labels: Vec<(String, String)>,
}

impl Builder {
    /// Puts `prefix` before every name: with `shop` or `shop_`, `cgroup_pids` becomes
    /// `shop_cgroup_pids`. An empty prefix is none.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// Adds a label to every series. Its value may be any text.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.push((name.into(), value.into()));
        self
    }

    /// Makes the collector.
    ///
    /// # Errors
    ///
    /// The prefix and the names of labels must be ASCII letters, digits and underscores, and start
    /// with neither a digit nor `__`. A label may not be given twice, or be one of a
    /// [family's own](Family::labels): `what` and `levels_up`. Later releases will use no other, but
    /// for names that start with `cgstat_`.
    pub fn build(self) -> Result<Collector, BuildError> {
        let refuse = |what, name, cause| Err(BuildError { what, name, cause });
        if let Some(cause) = fault(&self.prefix) {
            return refuse("prefix", self.prefix, cause);
        }
        let mut labels = HashMap::new();
        for (name, value) in self.labels {
            let cause = if name.is_empty() {
                Some("it is empty")
            } else if labels.contains_key(&name) {
                Some("it is given twice")
            } else if samples::families()
                .flat_map(Family::labels)
                .any(|own| own == name)
            {
                Some("some of the collector's metrics have it already")
            } else {
                fault(&name)
            };
            if let Some(cause) = cause {
                return refuse("label name", name, cause);
            }
            labels.insert(name, value);
        }
        let prefix = self.prefix.strip_suffix('_').unwrap_or(&self.prefix);
        Ok(Collector::with_valid_names(self.cgroup, prefix, &labels))
    }
}

fn fault(name: &str) -> Option<&'static str> {
    if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        Some("it may have only ASCII letters, digits and underscores")
    } else if name.starts_with(|c: char| c.is_ascii_digit()) {
        Some("it starts with a digit")
    } else if name.starts_with("__") {
        Some("Prometheus reserves names that start with two underscores")
    } else {
        None
    }
}

/// The name that [`Builder::build`] refused, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildError {
    what: &'static str,
    name: String,
    cause: &'static str,
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "invalid {} {:?}: {}", self.what, self.name, self.cause)
    }
}

impl std::error::Error for BuildError {}
