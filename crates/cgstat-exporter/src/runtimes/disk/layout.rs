//! What every runtime has to say about its containers' files.

use std::sync::Arc;

use super::folder::Folder;
use super::lack::Lack;
use super::snapshots::Snapshots;
use super::volume::Volumes;
use crate::model::{ContainerId, Metadata, Origin};
use crate::runtimes::context::Context;
use crate::runtimes::lists::Lists;

pub trait Layout: Sync {
    /// As in an [`Origin`].
    fn runtime(&self) -> &'static str;

    /// The writable layer, and then whatever else cAdvisor counts with it. Empty without a layer.
    fn usage(
        &self,
        container: &Container,
        clues: &mut Clues,
        context: &Context,
    ) -> Result<Vec<Folder>, Lack>;

    fn attachments(&self, container: &Container, context: &Context) -> Result<Attachments, Lack>;

    fn has_volumes(&self) -> bool {
        false
    }

    fn volumes(&self, _: &Arc<Origin>, _: &Context) -> Volumes {
        Volumes::default()
    }
}

/// What the search for one container's layer leaves for the next.
#[derive(Default)]
pub struct Clues {
    pub snapshots: Snapshots,
    /// Those of the last store that had any, which remember where their entries are.
    pub lists: Lists,
}

pub struct Container {
    pub origin: Arc<Origin>,
    pub id: ContainerId,
    /// The ID that its runtime knows it by.
    pub key: Box<str>,
}

impl Container {
    pub fn new(origin: &Arc<Origin>, id: &ContainerId, metadata: &Metadata) -> Self {
        Self {
            origin: origin.clone(),
            id: *id,
            key: (metadata.folder.clone()).unwrap_or_else(|| id.to_string().into()),
        }
    }

    pub(super) fn folder(&self) -> Folder {
        Folder::of_container(&self.origin, &self.key)
    }
}

/// What a container has beside its layer.
pub struct Attachments {
    pub logs: Result<Vec<Folder>, Lack>,
    /// The named volumes that it mounts.
    pub volumes: Vec<Box<str>>,
    /// Why the store's list of volumes cannot have those.
    pub volumes_lack: Option<Lack>,
}

impl Attachments {
    pub(super) fn only_logs(logs: Result<Vec<Folder>, Lack>) -> Self {
        Self {
            logs,
            volumes: Vec::new(),
            volumes_lack: None,
        }
    }
}
