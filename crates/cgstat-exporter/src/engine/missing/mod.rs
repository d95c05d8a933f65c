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
    made: Option<Instant>,
    /// How many the last scrape had. A new one may be the first of its user.
    containers: usize,
}

impl Survey {
    pub fn new(host: &Host, hierarchy: &Hierarchy, mounts: &Mounts, is_bare_tree: bool) -> Self {
        Self {
            host: host.clone(),
            hierarchy: hierarchy.clone(),
            subtree: (!is_bare_tree && mounts.is_below_root()).then(|| mounts.first_path()),
            is_live: mounts.is_live(),
            made: None,
            containers: 0,
        }
    }

    pub fn update(&mut self, scrape: &Snapshot, missing: &Missing) {
        let (host, hierarchy) = (&self.host, &self.hierarchy);
        if self.made.is_none() && scrape.collectors().has(Collector::Pressure) {
            boot::check_pressure(host, hierarchy, missing);
        }
        let is_due = self.made.is_none_or(|made| made.elapsed() >= INTERVAL);
        if is_due {
            self.made = Some(Instant::now());
            sight::check_cgroups(host, self.subtree.as_deref(), missing);
            sight::check_processes(host, self.is_live, scrape, missing);
        }
        if is_due || self.containers != scrape.summary.containers {
            self.containers = scrape.summary.containers;
            controllers::check(host, hierarchy, scrape, missing);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::metrics::Collectors;
    use crate::telemetry::Telemetry;

    #[test]
    fn a_cure_is_noticed_after_the_interval_and_nothing_is_read_before() {
        let root = tempfile::tempdir().unwrap();
        let write = |file, text| fs::write(root.path().join(file), text).unwrap();
        write("cgroup.controllers", "cpu io pids\n");
        write("cgroup.type", "domain\n");
        let (host, hierarchy) = (
            Host::new(Some(root.path())),
            Hierarchy::open(root.path()).unwrap(),
        );
        let scrape = Snapshot::new(Collectors::default());
        let mounts = Mounts::to_list(&hierarchy, scrape.collectors().needs());
        let mut survey = Survey::new(&host, &hierarchy, &mounts, false);
        let missing = Telemetry::new().unwrap().missing;
        let topics = |survey: &mut Survey| {
            survey.update(&scrape, &missing);
            Vec::from_iter(missing.list().into_iter().map(|(topic, _)| topic))
        };
        assert_eq!(topics(&mut survey), ["cgroups", "controllers"]);

        write("cgroup.controllers", "cpu io memory pids\n");
        fs::create_dir(root.path().join("init.scope")).unwrap();
        assert_eq!(topics(&mut survey).len(), 2);
        survey.made = survey.made.map(|made| made - INTERVAL);
        assert_eq!(topics(&mut survey), [""; 0]);
    }
}
