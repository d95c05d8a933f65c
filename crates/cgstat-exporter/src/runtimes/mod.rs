//! Container runtimes: which cgroups are theirs, where their files are, and what those say.
//!
//! Each is one file that implements [`Runtime`], and one line of [`ALL`].

mod api;
mod bundles;
mod containerd;
mod containerd_database;
mod context;
mod crio;
pub mod disk;
mod docker;
mod docker_state;
mod dockerd;
mod filter;
mod json;
mod libpod;
mod lists;
mod locate;
mod oci;
mod placement;
mod podman;
mod record;
mod runtime;
mod storage;
mod whereabouts;

pub use api::{Daemon, Endpoint};
pub use context::{Context, DEFAULT_MAX_STOPPED, Options};
pub use filter::{ContainerFilter, LabelPattern, Patterns};
pub use libpod::CURE_FOR_NOT_BUILT;
pub use locate::{Root, daemons};
pub use placement::Placement;
pub use record::{ExitRecord, Gap, Network, Record};
pub use runtime::{Cache, Candidate, Runtime, Seen, Store};
pub use whereabouts::{Whereabouts, is_usual_parent, without_vm_prefix};

use crate::model::Origin;

/// Whether the store has a record of its containers when they do not run.
pub fn lists_stopped(origin: &Origin) -> bool {
    (ALL.iter()).any(|runtime| runtime.lists_stopped() && runtime.name() == origin.runtime)
}

/// The file to watch, if the store's runtime forgets exit codes.
pub fn exit_record(origin: &Origin) -> Option<&'static ExitRecord> {
    Some(&docker_state::EXIT_RECORD).filter(|record| record.runtime == origin.runtime)
}

/// Stores are searched, and problems are listed, in this order.
pub const ALL: &[&dyn Runtime] = &[
    &docker::Docker,
    &containerd::Containerd,
    &crio::Crio,
    &podman::Podman,
];
