//! Collects the containers that have no cgroup because they are not running.

use std::collections::HashMap;

use super::exported::Exported;
use crate::cgroups::{Filter, Selection};
use crate::identity::{CgroupFilter, Stopped, is_container_or_pod, is_inner};
use crate::metrics::{Snapshot, Standing, Subject, formulas};
use crate::model::ContainerId;

/// Judges the path of a cgroup that is not there. `None` if every container passes, as it does
/// under cAdvisor's flags alone.
pub fn cgroup_filter(selection: &Selection) -> Option<CgroupFilter> {
    let has_patterns = !(selection.include.is_empty() && selection.exclude.is_empty());
    if !has_patterns && selection.max_depth.is_none() {
        return None;
    }
    let filter = Filter::new(selection, is_inner);
    Some(Box::new(move |path| {
        filter.includes(path) && filter.exports(path, is_container_or_pod(path))
    }))
}

/// Keeps their subjects, so that an unchanged container costs no allocation.
#[derive(Default)]
pub struct StoppedSubjects {
    last: HashMap<ContainerId, Subject>,
    next: HashMap<ContainerId, Subject>,
    /// Those that have a cgroup, and then the others.
    pub exported: Vec<Exported>,
}

impl StoppedSubjects {
    /// The bytes of labels that one of the last collection had on average.
    pub fn average_text(&self) -> Option<usize> {
        let text: usize = self.last.values().map(Subject::bytes).sum();
        text.checked_div(self.last.len())
    }

    pub fn collect<'a>(&mut self, all: impl Iterator<Item = &'a Stopped>, out: &mut Snapshot) {
        self.exported.clear();
        for (own, subject, standing) in out.subjects_with_ids() {
            if standing != Standing::Other && subject.identity().metadata().is_some() {
                let (subject, cgroup) = (subject.clone(), Some(own));
                self.exported.push(Exported {
                    subject,
                    cgroup,
                    own,
                });
            }
        }
        for stopped in all {
            let known = self.last.remove(&stopped.id);
            let subject = (known.filter(|subject| subject.is_of(&stopped.identity)))
                // Without a leading slash, the ID is the path of no cgroup.
                .unwrap_or_else(|| Subject::of_cgroup(&stopped.id.hex(), &stopped.identity));
            let own = out.begin(&subject);
            formulas::put_stopped(out, &subject, stopped.exit_code);
            self.exported.push(Exported {
                subject: subject.clone(),
                cgroup: None,
                own,
            });
            self.next.insert(stopped.id, subject);
        }
        self.last.clear();
        self.last.shrink_to(self.next.len() * 2);
        std::mem::swap(&mut self.last, &mut self.next);
    }
}
