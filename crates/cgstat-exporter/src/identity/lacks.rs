//! Tells of the states and the health that a runtime's files have not given.

use super::sources::Sources;
use crate::telemetry::Topic;

const SOURCE: &str = "records";

/// Of several stores with a lack, the first speaks for all.
pub fn report(sources: &mut Sources) {
    let context = &sources.context;
    for topic in [Topic::State, Topic::Health] {
        let mut first = None;
        for store in &mut sources.stores.known {
            first = first.or(store.runtime.take_lack(store, topic, context));
        }
        let missing = &context.telemetry.missing;
        match first {
            Some(lack) => missing.report(topic, SOURCE, format_args!("{lack}")),
            None => missing.clear(topic, SOURCE),
        }
    }
}
