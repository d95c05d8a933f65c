//! Says when the exporter runs with less than it needs, and when that is over.

use std::fmt;
use std::sync::Mutex;

use prometheus::{IntGauge, IntGaugeVec};

use crate::lock::lock;
use crate::logging::Throttle;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Degradation {
    /// The tree cannot be read at all.
    Collection,
    /// Fewer files are held, because descriptors ran out.
    Descriptors,
    /// Files, watches or cgroups are given up to stay within the memory limit.
    Memory,
    /// Samples for peaks are further apart than they should be.
    Peaks,
    /// Some cgroups have no inotify watch.
    Watches,
    /// The web configuration has changed and cannot be used, so the last good one is in force.
    WebConfig,
}

/// In the order of [`Degradation`].
const REASON_NAMES: [&str; 6] = [
    "collection",
    "descriptors",
    "memory",
    "peaks",
    "watches",
    "web_config",
];

pub struct Degraded([Reason; REASON_NAMES.len()]);

struct Reason {
    gauge: IntGauge,
    /// The log has the start of the present episode, so it is owed the end.
    is_logged: Mutex<bool>,
    warnings: Throttle,
}

impl Degraded {
    pub(super) fn new(gauges: &IntGaugeVec) -> Self {
        Self(REASON_NAMES.map(|name| Reason {
            gauge: gauges.with_label_values(&[name]),
            is_logged: Mutex::default(),
            warnings: Throttle::default(),
        }))
    }

    /// Call it whenever the fault is seen. An episode gets one line, which should name the cause
    /// and the cure; a fault that comes and goes gets one a minute.
    pub fn begin(&self, degradation: Degradation, message: fmt::Arguments<'_>) {
        let reason = &self.0[degradation as usize];
        let mut is_logged = lock(&reason.is_logged);
        reason.gauge.set(1);
        if !*is_logged && reason.warnings.admits() {
            *is_logged = true;
            log::warn!(
                "degraded ({}): {message}",
                REASON_NAMES[degradation as usize]
            );
        }
    }

    pub fn is(&self, degradation: Degradation) -> bool {
        self.0[degradation as usize].gauge.get() != 0
    }

    /// Call it whenever the fault is seen to be absent.
    pub fn end(&self, degradation: Degradation) {
        let reason = &self.0[degradation as usize];
        let mut is_logged = lock(&reason.is_logged);
        reason.gauge.set(0);
        if std::mem::take(&mut *is_logged) {
            log::info!("recovered ({})", REASON_NAMES[degradation as usize]);
        }
    }
}
