//! Says what a scrape lacks, why, and what would cure it.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::sync::{Arc, Mutex};

use prometheus::{IntGauge, IntGaugeVec};

use crate::lock::lock;

/// A cause whose wording keeps changing stops being logged after so many lines.
const MAX_LINES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// The host's cgroups are out of sight.
    Cgroups,
    /// The kernel has a controller off.
    Controllers,
    /// Names, images or labels.
    Names,
    Traffic,
    /// Containers' states and last exits.
    State,
    Health,
    Sizes,
    /// Counts of descriptors and sockets.
    Descriptors,
}

/// In the order of [`Topic`].
const TOPIC_NAMES: [&str; 8] = [
    "cgroups",
    "controllers",
    "names",
    "traffic",
    "state",
    "health",
    "sizes",
    "descriptors",
];

pub struct Missing {
    gauges: [IntGauge; TOPIC_NAMES.len()],
    causes: Mutex<Causes>,
}

#[derive(Default)]
struct Causes {
    all: BTreeMap<(Topic, &'static str), Cause>,
    /// Reused, so that a cause which lasts costs no allocation.
    text: String,
}

#[derive(Default)]
struct Cause {
    present: Option<Arc<str>>,
    logged: Vec<Arc<str>>,
}

impl Missing {
    pub(super) fn new(gauges: &IntGaugeVec) -> Self {
        Self {
            gauges: TOPIC_NAMES.map(|name| gauges.with_label_values(&[name])),
            causes: Mutex::default(),
        }
    }

    /// Call it whenever the lack is seen. `source` keeps apart the causes of one topic. The message
    /// names the cause and its cure, and is logged the first time that it is given.
    pub fn report(&self, topic: Topic, source: &'static str, message: fmt::Arguments<'_>) {
        let Causes { all, text } = &mut *lock(&self.causes);
        text.clear();
        // Writing to a String cannot fail.
        let _ = text.write_fmt(message);
        let cause = all.entry((topic, source)).or_default();
        if cause.present.as_deref() == Some(text) {
            return;
        }
        let text = cause.present.insert(text.as_str().into());
        self.gauges[topic as usize].set(1);
        if cause.logged.len() < MAX_LINES && !cause.logged.contains(text) {
            cause.logged.push(text.clone());
            log::warn!("{text}");
        }
    }

    /// Call it whenever the lack is seen to be over.
    pub fn clear(&self, topic: Topic, source: &'static str) {
        let all = &mut lock(&self.causes).all;
        if (all.get_mut(&(topic, source))).is_some_and(|cause| cause.present.take().is_some()) {
            let remains = (all.iter()).any(|(key, it)| key.0 == topic && it.present.is_some());
            self.gauges[topic as usize].set(remains.into());
        }
    }

    /// The topic and the message of each lack that lasts.
    pub fn list(&self) -> Vec<(&'static str, Arc<str>)> {
        let all = &lock(&self.causes).all;
        let row = |(key, cause): (&(Topic, _), &Cause)| {
            Some((TOPIC_NAMES[key.0 as usize], cause.present.clone()?))
        };
        all.iter().filter_map(row).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telemetry::Telemetry;

    #[test]
    fn a_topic_is_missing_until_its_last_cause_is_over() {
        let missing = Telemetry::new().unwrap().missing;
        let state = || (missing.gauges[Topic::Sizes as usize].get(), missing.list());
        missing.report(Topic::Sizes, "layers", format_args!("no layers"));
        missing.report(Topic::Sizes, "volumes", format_args!("no volumes"));
        missing.clear(Topic::Sizes, "layers");
        assert_eq!(state(), (1, vec![("sizes", "no volumes".into())]));
        missing.clear(Topic::Sizes, "volumes");
        assert_eq!(state(), (0, vec![]));
    }

    #[test]
    fn a_message_is_logged_once_and_a_changing_one_only_so_often() {
        let missing = Telemetry::new().unwrap().missing;
        let lines = || lock(&missing.causes).all[&(Topic::Names, "")].logged.len();
        for _ in 0..3 {
            missing.report(Topic::Names, "", format_args!("the same"));
            missing.clear(Topic::Names, "");
        }
        assert_eq!(lines(), 1);
        (0..100).for_each(|it| missing.report(Topic::Names, "", format_args!("{it}")));
        assert_eq!(lines(), MAX_LINES);
    }
}
