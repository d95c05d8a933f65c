//! Tells of the states and the health that a runtime's files have not given.

use super::sources::Sources;
use crate::telemetry::Topic;

const SOURCE: &str = "records";

/// Of several stores with a lack, the first speaks for all.
pub fn report(sources: &mut Sources) {
    let context = &sources.context;
    for topic in [Topic::State, Topic::Health] {
        let mut first = None;
        let stores = &mut sources.stores;
        for (store, standing) in stores.known.iter_mut().zip(&stores.standings) {
            let lack = store.runtime.take_lack(store, topic, context);
            first = first.or(lack.filter(|_| standing.is_active()));
        }
        let missing = &context.telemetry.missing;
        match first {
            Some(lack) => missing.report(topic, SOURCE, format_args!("{lack}")),
            None => missing.clear(topic, SOURCE),
        }
    }
}
