//! The runtimes' files: where they are, and a parser for each.

mod containerd;
mod crio;
mod docker;
pub mod metadata;
mod oci;
mod podman;
mod roots;

use std::path::PathBuf;

use crate::host::files::number;
use crate::host::{Fault, Fingerprint, HostDir};
use crate::identity::path::{ContainerId, Place};
use crate::identity::processes::Pid;
use metadata::{Metadata, Reader};
pub use roots::Stores;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Runtime {
    Docker,
    Containerd,
    Crio,
    Podman,
}

impl Runtime {
    pub const ALL: [Self; 4] = [Self::Docker, Self::Containerd, Self::Crio, Self::Podman];

    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Containerd => "containerd",
            Self::Crio => "cri-o",
            Self::Podman => "podman",
        }
    }
}

/// One folder in which a runtime keeps a folder for each container.
pub struct Store {
    pub runtime: Runtime,
    /// The owner of a rootless runtime.
    user: Option<u32>,
    pub root: PathBuf,
    /// Below `root`.
    folder: &'static str,
    /// Where PID files are: `root`, or a folder that is laid out like it.
    run_root: PathBuf,
    /// The folder's state when containers were last looked for in it.
    pub searched: Fingerprint,
    podman: podman::Index,
}

impl Store {
    pub fn may_hold(&self, place: &Place) -> bool {
        place.may_be(self.runtime) && self.user.is_none_or(|user| place.user == Some(user))
    }

    pub fn path(&self) -> PathBuf {
        self.root.join(self.folder)
    }

    pub fn open(&self) -> Result<HostDir, Fault> {
        HostDir::open(&self.root)?.child(self.folder)
    }

    /// Starts a round of `holds` and `load`. Returns whether a container may have appeared since
    /// the last one.
    pub fn begin(&mut self, folder: &HostDir, reader: &mut Reader) -> Result<bool, Fault> {
        if self.runtime == Runtime::Podman {
            let run_folder = self.open_run_folder();
            self.podman.refresh(folder, run_folder, reader);
            return Ok(true);
        }
        let stamp = folder.own_stamp()?;
        Ok(std::mem::replace(&mut self.searched, stamp.proof()) != stamp.state)
    }

    /// Ends the round, and returns a fault that cost labels but no name.
    pub fn end(&mut self) -> Option<Fault> {
        self.podman.close_database()
    }

    /// [`Fault::Missing`] if the container is not in this store.
    pub fn holds(&self, folder: &HostDir, id: &ContainerId) -> Result<(), Fault> {
        match self.runtime {
            Runtime::Podman => self.podman.holds(id),
            _ => folder.stamp(format_args!("{id}")).map(drop),
        }
    }

    /// Reads a container's metadata, unless it is as `seen` describes it.
    pub fn load(
        &mut self,
        folder: &HostDir,
        id: &ContainerId,
        seen: &mut Fingerprint,
        reader: &mut Reader,
    ) -> Result<Option<Metadata>, Fault> {
        let root = &self.root;
        let loaded = match self.runtime {
            Runtime::Docker => docker::load(root, folder, id, seen, reader),
            Runtime::Containerd => containerd::load(folder, id, seen, reader),
            Runtime::Crio => crio::load(root, folder, id, seen, reader),
            Runtime::Podman => self.podman.load(root, folder, id, seen, reader),
        };
        // Only a file that was read and found wanting need not be read again.
        if loaded
            .as_ref()
            .is_err_and(|&fault| fault != Fault::Malformed)
        {
            *seen = Fingerprint::default();
        }
        loaded
    }

    /// The PID that the runtime keeps in a file of its own, and when it wrote that file.
    pub fn pid_file(&self, id: &ContainerId, reader: &mut Reader) -> Option<(Pid, Option<u64>)> {
        let name = match self.runtime {
            Runtime::Docker => return None,
            Runtime::Containerd => "init.pid",
            Runtime::Crio | Runtime::Podman => "userdata/pidfile",
        };
        let (pid, written) = reader
            .word(&self.open_run_folder().ok()?, format_args!("{id}/{name}"))
            .ok()?;
        Some((number(pid)?, written))
    }

    fn open_run_folder(&self) -> Result<HostDir, Fault> {
        HostDir::open(&self.run_root)?.child(self.folder)
    }
}
