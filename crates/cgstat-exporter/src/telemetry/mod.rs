//! The exporter's metrics about itself.

mod degraded;
mod errors;
mod missing;
mod process;

use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    TextEncoder,
};

pub use degraded::{Degradation, Degraded};
pub use errors::{ErrorKind, Errors};
pub use missing::{Missing, Topic};
use process::ProcessMetrics;

const DURATION_BUCKETS: [f64; 7] = [0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0];

/// Shared by all threads, behind an `Arc`.
pub struct Telemetry {
    pub errors: Errors,
    pub degraded: Degraded,
    pub missing: Missing,
    pub scrape_duration: Histogram,
    pub cgroups: IntGauge,
    pub cgroups_omitted: IntGaugeVec,
    pub held_files: IntGauge,
    pub watches: IntGauge,
    pub unnamed_containers: IntGauge,
    pub metadata_parses: IntCounter,
    pub labels_dropped: IntCounter,
    pub exits_dropped: IntCounter,
    pub stopped_omitted: IntGauge,
    pub log_lines_dropped: IntCounter,
    pub requests_refused: IntCounterVec,
    registry: Registry,
}

impl Telemetry {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        let opts = |name: &str, help: &str| Opts::new(name, help).namespace("cgstat_exporter");
        let gauge = |name, help| register(&registry, IntGauge::with_opts(opts(name, help)));
        let counter = |name, help| register(&registry, IntCounter::with_opts(opts(name, help)));
        let counters =
            |name, label, help| register(&registry, IntCounterVec::new(opts(name, help), &[label]));

        let build = opts("build_info", "Always 1. Names the exporter's version.")
            .const_label("version", env!("CARGO_PKG_VERSION"));
        register(&registry, IntGauge::with_opts(build))?.set(1);
        register(&registry, ProcessMetrics::new())?;
        let duration = opts(
            "scrape_duration_seconds",
            "Time that collections took. Concurrent scrapes share one.",
        );
        let duration = HistogramOpts::from(duration).buckets(DURATION_BUCKETS.into());
        let omitted = opts(
            "cgroups_omitted",
            "Cgroups left out because a limit was exceeded. Their descendants are left out too, but not counted.",
        );
        let degraded = opts(
            "degraded",
            "1 while the exporter works around a shortage or a fault, which its log names.",
        );
        let missing = opts(
            "missing",
            "1 while metrics are missing for lack of a mount, a permission or a setting. The log and the status page give the fix.",
        );

        Ok(Self {
            missing: Missing::new(&register(&registry, IntGaugeVec::new(missing, &["what"]))?),
            degraded: Degraded::new(&register(
                &registry,
                IntGaugeVec::new(degraded, &["reason"]),
            )?),
            errors: Errors::new(&counters(
                "errors_total",
                "kind",
                "Errors in reading, parsing or watching files. The scrape goes on without the affected values.",
            )?),
            scrape_duration: register(&registry, Histogram::with_opts(duration))?,
            cgroups: gauge("cgroups", "Cgroups in this scrape.")?,
            cgroups_omitted: register(&registry, IntGaugeVec::new(omitted, &["reason"]))?,
            held_files: gauge("held_files", "Cgroup files kept open between scrapes.")?,
            watches: gauge("watches", "inotify watches in use.")?,
            unnamed_containers: gauge(
                "unnamed_containers",
                "Container cgroups whose runtime metadata could not be read.",
            )?,
            metadata_parses: counter(
                "metadata_parses_total",
                "Runtime files parsed because they were new or changed.",
            )?,
            labels_dropped: counter(
                "container_labels_dropped_total",
                "Container labels left out because they exceeded the size limit.",
            )?,
            exits_dropped: counter(
                "exits_dropped_total",
                "Exited cgroups dropped before their five minutes were up, because too many had exited.",
            )?,
            stopped_omitted: gauge(
                "stopped_containers_omitted",
                "Stopped containers left out because newer ones fill the limit.",
            )?,
            log_lines_dropped: counter(
                "log_lines_dropped_total",
                "Log lines lost because standard error was not being read.",
            )?,
            requests_refused: counters(
                "requests_refused_total",
                "reason",
                "Requests and connections that were turned away.",
            )?,
            registry,
        })
    }

    pub fn gather(&self) -> Vec<MetricFamily> {
        self.registry.gather()
    }

    /// Appends the metrics to `text`.
    pub fn write(&self, text: &mut String) -> prometheus::Result<()> {
        TextEncoder.encode_utf8(&self.gather(), text)
    }
}

fn register<C: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<C>,
) -> prometheus::Result<C> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}
