//! Which folders belong to a container or a store. Everything here may wait for a disk, so only
//! the thread that measures sizes calls it.

mod containerd;
mod crio;
mod docker;
mod finder;
mod folder;
mod lack;
mod layout;
mod podman;
mod snapshots;
mod volume;

pub use finder::{Finder, has_volumes};
pub use folder::Folder;
pub use lack::{Lack, Part};
pub use layout::Container;
pub use volume::Volume;
