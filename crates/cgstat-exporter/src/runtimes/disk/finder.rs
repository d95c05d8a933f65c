//! Puts each question to the runtime that it is about.

use std::sync::Arc;

use super::folder::Folder;
use super::lack::Lack;
use super::layout::{Attachments, Clues, Container, Layout};
use super::volume::Volumes;
use super::{containerd, crio, docker, podman};
use crate::model::Origin;
use crate::runtimes::context::Context;

const LAYOUTS: [&dyn Layout; 4] = [
    &docker::Docker,
    &containerd::Containerd,
    &crio::Crio,
    &podman::Podman,
];

fn layout(runtime: &str) -> Result<&'static dyn Layout, Lack> {
    (LAYOUTS.into_iter().find(|it| it.runtime() == runtime)).ok_or(Lack::Gone)
}

/// Reads no file.
pub fn has_volumes(origin: &Origin) -> bool {
    layout(origin.runtime).is_ok_and(Layout::has_volumes)
}

pub struct Finder {
    pub context: Context,
    clues: Clues,
}

impl Finder {
    pub fn new(context: Context) -> Self {
        let clues = Clues::default();
        Self { context, clues }
    }

    /// The writable layer, and then whatever else counts with it. Empty without a layer.
    pub fn usage(&mut self, container: &Container) -> Result<Vec<Folder>, Lack> {
        layout(container.origin.runtime)?.usage(container, &mut self.clues, &self.context)
    }

    pub fn attachments(&self, container: &Container) -> Result<Attachments, Lack> {
        let mut found = layout(container.origin.runtime)?.attachments(container, &self.context)?;
        found.volumes.sort_unstable();
        found.volumes.dedup();
        Ok(found)
    }

    pub fn volumes(&self, origin: &Arc<Origin>) -> Volumes {
        let layout = layout(origin.runtime);
        layout.map_or_else(
            |_| Volumes::default(),
            |it| it.volumes(origin, &self.context),
        )
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_runtime_has_a_layout() {
        for runtime in crate::runtimes::ALL {
            assert!(super::layout(runtime.name()).is_ok(), "{}", runtime.name());
        }
    }
}
