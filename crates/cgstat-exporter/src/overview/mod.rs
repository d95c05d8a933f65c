//! What a person wants to know of a snapshot. The status page and `--top` both show this.

mod columns;
mod disk;
mod findings;
mod gather;
mod groups;
mod rates;
mod row;
#[cfg(test)]
pub mod scene;
#[cfg(test)]
mod tests;
pub mod words;

use std::time::Duration;

use crate::metrics::Snapshot;
pub use columns::{Column, Order};
pub use disk::Disk;
pub use findings::{Finding, Findings, NEAR_LIMIT, Severity};
pub use rates::{Baseline, MIN_SPAN};
pub use row::{Place, Row};

/// Whether to make rows for the cgroups inside workloads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Workloads,
    InnerCgroups,
}

pub struct Overview {
    /// Cgroups, parents first, and then what has no cgroup.
    pub rows: Vec<Row>,
    pub findings: Findings,
    pub disk: Disk,
    /// The topic of each thing that the snapshot lacks, and the cause with its cure, printable.
    pub missing: Vec<(&'static str, String)>,
    /// Since the Unix epoch.
    pub taken_at: Duration,
    /// What rates are measured over. `None` if there was no earlier reading.
    pub span: Option<Duration>,
    cores: Option<f64>,
    memory: Option<f64>,
}

impl Overview {
    /// Also returns what a later overview needs of this one.
    pub fn new(snapshot: &Snapshot, earlier: Option<&Baseline>, depth: Depth) -> (Self, Baseline) {
        let mut table = gather::rows(snapshot, depth);
        let baseline = Baseline::new(snapshot, &table.rows);
        let span = earlier.and_then(|earlier| earlier.fill_rates(snapshot, &mut table.rows));
        let disk = Disk::new(snapshot, &table);
        let mut overview = Self {
            findings: Findings::new(snapshot, &mut table.rows, &disk),
            rows: table.rows,
            disk,
            missing: (snapshot.summary.missing.iter())
                .map(|(topic, why)| (*topic, words::printable(why.as_bytes())))
                .collect(),
            taken_at: snapshot.taken_at,
            span,
            cores: table.cores,
            memory: table.memory,
        };
        if !gather::has_room(snapshot) {
            let why = "our own memory limit leaves no room to list this many; raise it";
            overview.missing.push(("workloads", why.into()));
            overview.findings.is_blind = true;
        }
        (overview, baseline)
    }

    /// The rows of the table, in which nothing is counted twice.
    pub fn listed(&self, order: Order) -> Vec<&Row> {
        order.sorted(self.rows.iter().filter(|row| row.place == Place::Listed))
    }

    /// The cgroup at `path`, and then all below it.
    pub fn cgroups_of(&self, path: &[u8], order: Order) -> Vec<&Row> {
        let mut rows = self.rows.iter().skip_while(|row| row.path() != path);
        let head = rows.next();
        let inner = order.sorted(rows.take_while(|row| row.place == Place::Inner));
        head.into_iter().chain(inner).collect()
    }

    /// Such as `names, sizes`.
    pub fn missing_topics(&self) -> Option<String> {
        let mut topics: Vec<_> = self.missing.iter().map(|it| it.0).collect();
        topics.dedup();
        (!topics.is_empty()).then(|| topics.join(", "))
    }

    /// The host in one line.
    pub fn headline(&self) -> String {
        if self.findings.is_blind {
            return "Too many cgroups to list".into();
        }
        let listed = self.rows.iter().filter(|row| row.place == Place::Listed);
        let (live, down): (Vec<_>, Vec<_>) = listed.partition(|row| row.state.has_processes());
        let mut parts = vec![words::count(live.len() as u64, "workload")];
        if !down.is_empty() {
            parts.push(format!("{} stopped", down.len()));
        }
        let root = self.rows.first().filter(|row| row.path() == b"/");
        if let Some((used, all)) = root.and_then(|it| it.rates.cpu).zip(self.cores) {
            // The root is read before the middle of a walk, so a slow one can overstate its rate.
            let (used, all) = (used.min(all), words::count(all as u64, "core"));
            parts.push(format!("CPU {} of {all}", words::cores(used)));
        }
        if let Some((used, all)) = root.and_then(|it| it.memory.working_set).zip(self.memory) {
            let (used, all) = (words::size(used), words::size(all));
            parts.push(format!("memory {used} of {all}"));
        }
        parts.join(", ")
    }
}
