//! The named containers of one scrape, for the collectors that add to them after the walk.

use std::sync::Arc;

use crate::metrics::{Subject, SubjectId};
use crate::model::{ContainerId, Metadata, Origin, Role};

pub struct Exported {
    pub subject: Subject,
    /// The subject of its cgroup, if it has one.
    pub cgroup: Option<SubjectId>,
    /// The subject whose labels are the same whether or not it runs. That is its cgroup's, if its
    /// runtime keeps no record of stopped containers.
    pub own: SubjectId,
}

impl Exported {
    /// A cgroup can outlast its container, and a container can run without one.
    pub fn runs(&self) -> bool {
        let life = self.subject.identity().metadata().and_then(|it| it.life);
        life.map_or(self.cgroup.is_some(), |life| life.state.has_process())
    }

    pub fn parts(&self) -> Option<(&ContainerId, &Metadata, &Arc<Origin>)> {
        let Role::Container(container) = &self.subject.identity().role else {
            return None;
        };
        let metadata = container.metadata.as_deref()?;
        Some((&container.id, metadata, metadata.origin.as_ref()?))
    }
}
