//! Container runtimes: which cgroups are theirs, where their files are, and what those say.
//!
//! Each is one file that implements [`Runtime`], and one line of [`ALL`].

mod api;
mod containerd;
mod context;
mod crio;
mod docker;
mod dockerd;
mod json;
mod lists;
mod locate;
mod oci;
mod placement;
mod podman;
mod record;
mod runtime;
mod storage;

pub use api::{Daemon, Endpoint};
pub use context::{Context, DEFAULT_MAX_STOPPED, Options};
pub use locate::Root;
pub use placement::Placement;
pub use record::{Gap, Network, Record};
pub use runtime::{Candidate, Runtime, Seen, Store};

/// Stores are searched, and problems are listed, in this order.
pub const ALL: &[&dyn Runtime] = &[
    &docker::Docker,
    &containerd::Containerd,
    &crio::Crio,
    &podman::Podman,
];
