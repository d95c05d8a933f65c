//! Collects the containers that have no cgroup because they are not running.

use std::collections::HashMap;

use crate::identity::Stopped;
use crate::metrics::{Snapshot, Subject, formulas};
use crate::model::ContainerId;

/// Keeps their subjects, so that an unchanged container costs no allocation.
#[derive(Default)]
pub struct StoppedSubjects {
    last: HashMap<ContainerId, Subject>,
    next: HashMap<ContainerId, Subject>,
}

impl StoppedSubjects {
    pub fn collect<'a>(&mut self, all: impl Iterator<Item = &'a Stopped>, out: &mut Snapshot) {
        for stopped in all {
            let known = self.last.remove(&stopped.id);
            let subject = (known.filter(|subject| subject.is_of(&stopped.identity)))
                // Without a leading slash, the ID is the path of no cgroup.
                .unwrap_or_else(|| Subject::of_cgroup(&stopped.id.hex(), &stopped.identity));
            formulas::put_stopped(out, &subject, stopped.exit_code);
            self.next.insert(stopped.id, subject);
        }
        self.last.clear();
        self.last.shrink_to(self.next.len() * 2);
        std::mem::swap(&mut self.last, &mut self.next);
    }
}
