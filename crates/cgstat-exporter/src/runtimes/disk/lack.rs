//! Why something has no size, and what would cure that.

use std::path::{Path, PathBuf};

use crate::host::{Fault, Host, cure_for_denial};
use crate::runtimes::containerd_database::{FILE, FOLDER};
use crate::runtimes::libpod::CURE_FOR_NOT_BUILT;

/// For each store.
pub const MAX_VOLUMES: usize = 10_000;
const MAX_DRIVER_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Layers,
    Logs,
    Volumes,
}

impl Part {
    pub const ALL: [Self; 3] = [Self::Layers, Self::Logs, Self::Volumes];

    pub fn name(self) -> &'static str {
        match self {
            Self::Layers => "writable layers",
            Self::Logs => "logs",
            Self::Volumes => "volumes",
        }
    }
}

/// Its paths are those that this process would open. None is that of a single container, so all
/// containers with the same trouble share one message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lack {
    /// There is nothing to measure, or no record that says where. That is nobody's fault.
    Gone,
    /// It is not in this folder, as happens for a moment when it is made and when it is removed.
    NotFound(PathBuf),
    /// This root of containerd's is in sight, but has no database.
    NoDatabase(PathBuf),
    NotMounted {
        needed: PathBuf,
        mount: PathBuf,
    },
    Unreadable(PathBuf, Fault),
    Driver(Vec<u8>),
    TooManyVolumes(PathBuf),
    /// This build cannot read Podman's database.
    NotBuilt,
}

impl Lack {
    /// For a fault with one container's or volume's files in `folder`.
    pub fn within(folder: &Path, fault: Fault) -> Self {
        match fault {
            Fault::Missing => Self::NotFound(folder.into()),
            fault => Self::Unreadable(folder.into(), fault),
        }
    }

    /// For a fault with something that all containers need, and that is in the folder `mount`.
    pub fn of_shared(needed: &Path, mount: &Path, fault: Fault) -> Self {
        match fault {
            Fault::Missing => Self::NotMounted {
                needed: needed.into(),
                mount: mount.into(),
            },
            fault => Self::Unreadable(mount.into(), fault),
        }
    }

    pub fn will_pass(&self) -> bool {
        matches!(self, Self::Unreadable(_, fault) if *fault == Fault::Busy || fault.is_shortage())
    }

    pub fn message(&self, part: Part, host: &Host) -> Option<String> {
        let cause_and_cure = match self {
            Self::Gone => return None,
            Self::NotBuilt => {
                return Some(format!(
                    "podman's volumes and logs are measured only in their usual places, and no volume is tied to its containers, because this exporter was built without the reader of podman's database: {CURE_FOR_NOT_BUILT}, or pass --no-collector.disk"
                ));
            }
            Self::NotFound(folder) => format!(
                "those of running containers are not in {}: if the runtime keeps them there, mount it with -v {}:{0}:ro,rslave, and otherwise mount the folder that it uses; or",
                folder.display(),
                host.name_of(folder).display()
            ),
            Self::NoDatabase(root) => format!(
                "{} has no {FOLDER}/{FILE}: mount containerd's real root, the `root` of `containerd config dump`, with -v ROOT:{0}:ro,rslave, or",
                root.display()
            ),
            Self::NotMounted { needed, mount } => format!(
                "{} is not there: mount it with {}, or",
                needed.display(),
                host.root_mount_option(host.name_of(mount))
            ),
            Self::Unreadable(folder, Fault::Denied) => format!(
                "permission is denied in {}: {}; or",
                folder.display(),
                cure_for_denial(false)
            ),
            Self::Unreadable(folder, Fault::TooLarge) => format!(
                "a tree in {} is too deep, or a record too large: remove it, or",
                folder.display()
            ),
            Self::Unreadable(folder, fault) => format!(
                "a file in {} cannot be read ({fault}): repair it, or",
                folder.display()
            ),
            Self::Driver(name) => format!(
                "the storage driver {} is not measured: to do without sizes,",
                name[..name.len().min(MAX_DRIVER_BYTES)].escape_ascii()
            ),
            Self::TooManyVolumes(root) => format!(
                "{} has more than {MAX_VOLUMES} named ones: remove some, or",
                root.display()
            ),
        };
        let part = part.name();
        Some(format!(
            "some {part} have no size, because {cause_and_cure} pass --no-collector.disk"
        ))
    }
}
