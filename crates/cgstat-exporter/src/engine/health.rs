//! Collects the results of containers' health checks.

use std::sync::Arc;

use super::exported::Exported;
use crate::metrics::{Family, Snapshot};
use crate::model::{Health, HealthRecord, Need, Needs};
use crate::runtimes::{Daemon, Options};
use crate::telemetry::Telemetry;

/// `None` if the collector is off.
pub struct HealthChecks(Option<Daemon>);

impl HealthChecks {
    pub fn new(options: &Options, needs: Needs, telemetry: &Arc<Telemetry>) -> Self {
        let daemon = || Daemon::new(options.daemon.as_ref(), telemetry.clone());
        Self(needs.has(Need::Health).then(daemon))
    }

    /// Comes before each collection. Only a process that does not serve waits for the daemon.
    pub fn prepare(&mut self, is_serving: bool) {
        match &mut self.0 {
            Some(daemon) if is_serving => daemon.follow(),
            Some(daemon) => daemon.ask_once(),
            None => {}
        }
    }

    pub fn collect(&mut self, containers: &[Exported], out: &mut Snapshot) {
        let Some(daemon) = &mut self.0 else { return };
        let running = containers.iter().filter(|it| it.runs());
        let running = running.filter_map(|it| Some((it.cgroup.unwrap_or(it.own), it.parts()?)));
        daemon.look_up(|lookup| {
            for (subject, (id, metadata, _)) in running {
                let health = match metadata.health {
                    HealthRecord::Unknown => None,
                    HealthRecord::Known(health) => Some(health),
                    HealthRecord::InDaemon { has_check } => lookup.health(id, has_check),
                };
                if health == Some(Health::Starting) {
                    out.summary.starting.push(subject);
                }
                out.resume(subject);
                out.put(
                    Family::HealthState,
                    health.map(value).map(i64::cast_unsigned),
                );
            }
        });
    }
}

/// cAdvisor's numbers.
fn value(health: Health) -> i64 {
    match health {
        Health::Healthy => 1,
        Health::Starting | Health::Unhealthy => 0,
        Health::NoCheck => -1,
    }
}
