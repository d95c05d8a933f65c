//! Decides when to search for further stores, and for whose.

use std::collections::HashSet;

use super::container::Container;
use super::sources::Sources;

/// Looks for stores that could hold the containers that no known store does.
pub fn discover<'a>(unnamed: impl Iterator<Item = &'a Container>, sources: &mut Sources) {
    let (stores, context) = (&mut sources.stores, &sources.context);
    let mut tried = HashSet::new();
    for container in unnamed {
        for runtime in container.place.runtimes() {
            for user in [None, container.place.user] {
                if !tried.insert((runtime.name(), user)) {
                    continue;
                }
                match user {
                    None => stores.discover(runtime, context),
                    Some(uid) => {
                        stores.discover_rootless(runtime, uid, &mut sources.users, context)
                    }
                }
            }
        }
    }
}

/// Looks for the stores that no running container leads to, since they may hold stopped ones.
pub fn discover_idle(sources: &mut Sources) {
    for &runtime in crate::runtimes::ALL {
        if runtime.lists_stopped() && !sources.stores.is_complete(runtime) {
            sources.stores.discover(runtime, &sources.context);
        }
    }
}
