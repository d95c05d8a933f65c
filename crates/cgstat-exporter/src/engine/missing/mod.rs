//! Finds what the kernel or the exporter's own confinement keeps from a scrape, and says so.

mod boot;
mod controllers;
mod sight;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use cgstat::Hierarchy;

use crate::cgroups::Mounts;
use crate::host::Host;
use crate::metrics::{Collector, Snapshot};
use crate::telemetry::Missing;

/// These things seldom change, so an ordinary scrape does not look at them.
const INTERVAL: Duration = Duration::from_secs(60);

pub struct Survey {
    host: Host,
    hierarchy: Hierarchy,
    /// The top of a tree that is only part of the kernel's, unless the user has asked for that part.
    subtree: Option<PathBuf>,
    /// Whether the cgroups are the kernel's. A copy of them need not come with a copy of procfs.
    is_live: bool,
    /// When it was last made, and how many containers there were.
    last: Option<(Instant, usize)>,
}

impl Survey {
    pub fn new(host: &Host, hierarchy: &Hierarchy, mounts: &Mounts, is_bare_tree: bool) -> Self {
        Self {
            host: host.clone(),
            hierarchy: hierarchy.clone(),
            subtree: (!is_bare_tree && mounts.is_below_root()).then(|| mounts.first_path()),
            is_live: mounts.is_live(),
            last: None,
        }
    }

    pub fn update(&mut self, scrape: &Snapshot, missing: &Missing) {
        let containers = scrape.summary.containers;
        match self.last {
            Some((made, known)) if known == containers && made.elapsed() < INTERVAL => return,
            None if scrape.collectors().has(Collector::Pressure) => {
                boot::check_pressure(&self.host, &self.hierarchy, missing);
            }
            _ => {}
        }
        self.last = Some((Instant::now(), containers));
        controllers::check(&self.host, &self.hierarchy, scrape, missing);
        sight::check_cgroups(&self.host, self.subtree.as_deref(), missing);
        sight::check_processes(&self.host, self.is_live, scrape, missing);
    }
}
