//! What is kept of a cgroup between scrapes, from its discovery to its removal.

use std::collections::HashSet;

use super::cgroup::Settings;
use crate::cgroups::{Incarnation, Observer};
use crate::exits::{Counters, Exit, Table};
use crate::identity::{Handle, Resolver};
use crate::metrics::Subject;
use crate::model::Identity;
use std::sync::Arc;

pub struct State {
    pub handle: Option<Handle>,
    subject: Option<Subject>,
    /// Unix seconds. Read once, because the kernel resets the time when it drops a cached inode.
    pub created: Option<std::num::NonZeroU64>,
    pub settings: Settings,
    /// As of the last scrape, if the cgroup's exit will be worth recording.
    last_counters: Option<Box<Counters>>,
}

impl State {
    pub fn subject(&mut self, path: &[u8], identity: &Arc<Identity>) -> Subject {
        self.subject.take_if(|subject| !subject.is_of(identity));
        self.subject
            .get_or_insert_with(|| Subject::of_cgroup(path, identity))
            .clone()
    }

    pub fn remember(&mut self, counters: Counters) {
        **self.last_counters.get_or_insert_default() = counters;
    }
}

/// Follows the tree through one update.
pub struct Lifecycle<'a> {
    resolver: &'a mut Resolver,
    boot_time: Option<u64>,
    ended: Vec<Ended>,
    /// `None` where cgroups cannot be renamed.
    arrivals: Option<HashSet<Incarnation>>,
}

struct Ended {
    path: Box<[u8]>,
    incarnation: Incarnation,
    identity: Arc<Identity>,
    counters: Counters,
}

impl<'a> Lifecycle<'a> {
    pub fn new(resolver: &'a mut Resolver, boot_time: Option<u64>, has_renames: bool) -> Self {
        Self {
            resolver,
            boot_time,
            ended: Vec::new(),
            arrivals: has_renames.then(HashSet::new),
        }
    }

    /// Records the cgroups that vanished, for the case that the watcher did not see them end.
    pub fn record_exits(self, table: &Table) {
        let is_renamed = |ended: &Ended| {
            self.arrivals
                .as_ref()
                .is_some_and(|arrivals| arrivals.contains(&ended.incarnation))
        };
        for Ended {
            path,
            incarnation,
            identity,
            counters,
        } in self.ended.iter().filter(|ended| !is_renamed(ended))
        {
            table.record(&Exit {
                path,
                incarnation: *incarnation,
                identity,
                counters: *counters,
                is_final: false,
            });
        }
    }
}

impl Observer for Lifecycle<'_> {
    type State = State;

    fn added(&mut self, path: &[u8], incarnation: Incarnation, modified: Option<u64>) -> State {
        if let Some(arrivals) = self
            .arrivals
            .as_mut()
            .filter(|_| incarnation != Incarnation::default())
        {
            arrivals.insert(incarnation);
        }
        State {
            handle: self.resolver.track(path),
            subject: None,
            // The root is made before the clock is set.
            created: modified
                .map(|modified| modified.max(self.boot_time.unwrap_or(0)))
                .and_then(std::num::NonZeroU64::new),
            settings: Settings::default(),
            last_counters: None,
        }
    }

    fn removed(&mut self, path: &[u8], incarnation: Incarnation, state: State) {
        if let Some(counters) = state.last_counters {
            let identity = self.resolver.get(state.handle).0.clone();
            self.ended.push(Ended {
                path: path.into(),
                incarnation,
                identity,
                counters: *counters,
            });
        }
        if let Some(handle) = state.handle {
            self.resolver.forget(handle);
        }
    }
}
