//! Collects the series that a container has whether or not it runs.

use std::collections::HashMap;
use std::sync::Arc;

use super::exported::Exported;
use super::record_watcher::RecordWatcher;
use crate::cgroups::{Filter, Selection};
use crate::identity::{CgroupFilter, Resolver, is_container_or_pod, is_inner};
use crate::metrics::formulas::{self, LifeLabels};
use crate::metrics::{Snapshot, Standing, Subject, SubjectId};
use crate::model::{ContainerId, Identity, LastExit, Need};
use crate::runtimes;

/// For so many scrapes a container that has just got its cgroup keeps its last state, if its
/// record cannot be read.
const MAX_STALE_SCRAPES: u8 = 2;

/// Judges the path of a cgroup that is not there. `None` if every container passes, as it does
/// under cAdvisor's flags alone.
pub fn cgroup_filter(selection: &Selection) -> Option<CgroupFilter> {
    let has_patterns = !(selection.include.is_empty() && selection.exclude.is_empty());
    if !has_patterns && selection.max_depth.is_none() {
        return None;
    }
    let filter = Filter::new(selection, is_inner);
    Some(Box::new(move |path| {
        filter.includes(path) && filter.exports(path, is_container_or_pod(path), true)
    }))
}

/// What is kept of a container for as long as it is exported.
struct Own {
    /// Its `id` is the container's ID. Without a leading slash, that is the path of no cgroup.
    subject: Subject,
    /// The latest that had a reason.
    exit: LastExit,
    has_cgroup: bool,
    stale_scrapes: u8,
}

/// Keeps their subjects, so that an unchanged container costs no allocation.
#[derive(Default)]
pub struct Lives {
    last: HashMap<ContainerId, Own>,
    next: HashMap<ContainerId, Own>,
    labels: LifeLabels,
    pub watcher: RecordWatcher,
    /// Those that have a cgroup, and then the others.
    pub exported: Vec<Exported>,
}

impl Lives {
    /// The bytes of labels that those of the last collection without a cgroup had on average.
    pub fn average_text(&self) -> Option<usize> {
        let stopped = || self.last.values().filter(|own| !own.has_cgroup);
        let text: usize = stopped().map(|own| own.subject.bytes()).sum();
        text.checked_div(stopped().count())
    }

    pub fn collect(&mut self, resolver: &Resolver, out: &mut Snapshot) {
        let mut exported = std::mem::take(&mut self.exported);
        exported.shrink_to(exported.len() * 2);
        exported.clear();
        for (own, subject, standing) in out.subjects_with_ids() {
            if standing != Standing::Other && subject.identity().metadata().is_some() {
                let (subject, cgroup) = (subject.clone(), Some(own));
                exported.push(Exported {
                    subject,
                    cgroup,
                    own,
                });
            }
        }
        if out.contents().needs().has(Need::StoppedContainers) {
            self.labels = LifeLabels::default();
            self.watcher.start_scrape(resolver.origins());
            self.add_running(&mut exported, out);
            self.add_others(resolver, &mut exported, out);
            self.watcher.finish_scrape();
        }
        self.exported = exported;
        self.last.clear();
        self.last.shrink_to(self.next.len() * 2);
        std::mem::swap(&mut self.last, &mut self.next);
    }

    fn add_running(&mut self, exported: &mut [Exported], out: &mut Snapshot) {
        for container in exported {
            let Some((&id, metadata, origin)) = container.parts() else {
                continue;
            };
            if !runtimes::lists_stopped(origin) {
                continue;
            }
            let is_new = |own: &&Own| !own.has_cgroup && own.stale_scrapes < MAX_STALE_SCRAPES;
            let stale = metadata
                .life
                .is_none()
                .then(|| self.last.get(&id).filter(is_new));
            let stale = stale
                .flatten()
                .map(|it| (it.subject.clone(), it.stale_scrapes + 1));
            let (subject, stale_scrapes) = stale.unwrap_or((container.subject.clone(), 0));
            let (own, kept) = self.add(id, subject.shared_identity(), out);
            (kept.has_cgroup, kept.stale_scrapes) = (stale_scrapes == 0, stale_scrapes);
            container.own = own;
        }
    }

    fn add_others(
        &mut self,
        resolver: &Resolver,
        exported: &mut Vec<Exported>,
        out: &mut Snapshot,
    ) {
        let mut add = |this: &mut Self, id, identity: &Arc<Identity>, exit_code: Option<i64>| {
            let (own, kept) = this.add(id, identity, out);
            if let Some(code) = exit_code {
                formulas::put_stopped(out, identity, code);
            }
            exported.push(Exported {
                subject: kept.subject.clone(),
                cgroup: None,
                own,
            });
        };
        for stopped in resolver.stopped() {
            if !self.next.contains_key(&stopped.id) {
                add(self, stopped.id, &stopped.identity, stopped.exit_code);
            }
        }
        // A cgroup may go between the listing and the walk, and a database may be busy just then.
        let between = self.last.iter().filter_map(|(&id, own)| {
            let last = own.subject.shared_identity();
            Some((id, resolver.while_stopping(&id, last)?.clone()))
        });
        for (id, identity) in between.collect::<Vec<_>>() {
            add(self, id, &identity, None);
        }
    }

    fn add(
        &mut self,
        id: ContainerId,
        identity: &Arc<Identity>,
        out: &mut Snapshot,
    ) -> (SubjectId, &mut Own) {
        let known = self.last.remove(&id);
        let seen = known.as_ref().map(|own| own.exit).unwrap_or_default();
        let subject = (known.map(|own| own.subject))
            .filter(|subject| subject.is_of(identity))
            .unwrap_or_else(|| Subject::of_cgroup(&id.hex(), identity));
        let caught = identity
            .metadata()
            .and_then(|it| self.watcher.follow(id, it));
        let life = identity.metadata().and_then(|it| it.life);
        let recorded = life.map(|life| life.last_exit).unwrap_or_default();
        let exit = recorded.or_seen(&[seen, caught.unwrap_or_default()]);
        let subject_id = out.begin(&subject);
        formulas::put_life(out, &mut self.labels, identity, exit);
        let own = Own {
            subject,
            exit: if exit.reason.is_some() { exit } else { seen },
            has_cgroup: false,
            stale_scrapes: 0,
        };
        (subject_id, self.next.entry(id).insert_entry(own).into_mut())
    }
}
