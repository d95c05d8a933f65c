//! What every runtime has to say about itself.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::context::Context;
use super::locate::{Locator, Root};
use super::placement::Placement;
use super::record::Record;
use super::whereabouts::Whereabouts;
use crate::host::{Fault, Fingerprint, HostDir};
use crate::model::{Component, ContainerId, Origin, Pid, number};
use crate::telemetry::Topic;

/// The methods with a body suit a runtime that keeps a directory for each container.
pub trait Runtime: Sync {
    fn name(&self) -> &'static str;

    /// Whether a cgroup whose name ends in an ID may be one of this runtime's containers.
    fn claim(&self, cgroup: &Candidate<'_>) -> Option<Claim>;

    /// Whether a cgroup is part of the runtime's own machinery, however much it looks like a workload.
    fn is_helper(&self, _cgroup: Component<'_>) -> bool {
        false
    }

    /// The ID of the runtime's own kind of pod, if the container's parent cgroup is one.
    fn pod_of(&self, _container: Component<'_>) -> Option<ContainerId> {
        None
    }

    fn locator(&self) -> &'static dyn Locator;

    /// The directories below a root that may hold the containers' files, likeliest first.
    fn store_dirs(&self) -> &'static [&'static str];

    /// Starts a round of `holds` and `load`. While the result stays the same, and is not the
    /// default, no container has been added.
    fn begin(&self, _: &mut Store, dir: &HostDir) -> Result<Fingerprint, Fault> {
        Ok(dir.own_stamp()?.proof())
    }

    /// Lets go of whatever the round needed.
    fn end(&self, _: &mut Store) {}

    /// [`Fault::Missing`] if the container is not in this store.
    fn holds(&self, _: &mut Store, dir: &HostDir, id: &ContainerId) -> Result<(), Fault> {
        dir.stamp(format_args!("{id}")).map(drop)
    }

    /// Whether its files say which cgroups are its containers, so that those may have any name.
    fn names_cgroups(&self) -> bool {
        false
    }

    /// For such a runtime: where each container's cgroup may be, as of the last `begin`.
    fn for_each_cgroup(&self, _: &Store, _visit: &mut dyn FnMut(ContainerId, &Whereabouts)) {}

    /// For such a runtime: what its containers lack, why, and what would cure it.
    fn complaint(&self, _: &Store) -> Option<Arc<str>> {
        None
    }

    /// The container's directory below the store's, if it is not just its ID.
    fn folder<'a>(&self, _: &'a Store, _: &ContainerId) -> Option<&'a str> {
        None
    }

    /// Reads a container's record, or gives `None` if it is still as it was `seen`.
    fn load(
        &self,
        store: &mut Store,
        dir: &HostDir,
        id: &ContainerId,
        seen: &mut Seen,
        context: &mut Context,
    ) -> Result<Option<Record>, Fault>;

    /// Where to look when a container's record cannot be read.
    fn record_path(&self, store: &Store, id: &ContainerId) -> PathBuf {
        store.path().join(id.to_string())
    }

    /// The file in a container's run directory that holds its PID, if the record does not.
    fn pid_file(&self) -> Option<&'static str> {
        None
    }

    /// Whether the time of the PID file is the container's start time.
    fn starts_at_pid_file(&self) -> bool {
        false
    }

    /// Whether the store's directory lists stopped containers, with their exit codes.
    fn lists_stopped(&self) -> bool {
        false
    }

    /// For a runtime that lists stopped containers: what its settings and the tree at `cgroupfs`
    /// say of where it puts cgroups.
    fn placement(&self, _cgroupfs: &Path, _: &Context) -> Result<Placement, Fault> {
        Ok(Placement::default())
    }

    /// For such a runtime: what has kept its containers from having a state, or health, since it
    /// was last asked, and what would cure that.
    fn take_lack(&self, _: &mut Store, _: Topic, _: &Context) -> Option<String> {
        None
    }

    /// For such a runtime: the path of the cgroup that a container would have if it ran.
    /// [`Fault::Missing`] if it would have none.
    fn cgroup(
        &self,
        _: &mut Store,
        _: &HostDir,
        _: &ContainerId,
        _: &Placement,
        _: &mut Context,
    ) -> Result<Vec<u8>, Fault> {
        Err(Fault::Missing)
    }
}

/// A cgroup that is named `PREFIX` + ID, perhaps followed by `.scope`.
pub struct Candidate<'a> {
    pub prefix: &'a [u8],
    /// The name of the cgroup above it.
    pub parent: &'a [u8],
    pub is_scope: bool,
    pub is_in_pod: bool,
}

impl Candidate<'_> {
    /// The name is nothing but an ID, which several runtimes use.
    pub fn is_bare(&self) -> bool {
        self.prefix.is_empty() && !self.is_scope
    }
}

/// Every runtime with a claim is asked about the container. If none knows it, the one with the
/// stronger claim is named in the warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Possible,
    Likely,
    Certain,
}

/// One directory in which a runtime keeps its containers' files.
pub struct Store {
    pub runtime: &'static dyn Runtime,
    /// The owner of a rootless runtime.
    pub user: Option<u32>,
    /// With paths that this process can open.
    pub root: Root,
    /// Below the root.
    pub dir: &'static str,
    pub cache: Cache,
    pub origin: Arc<Origin>,
    path: PathBuf,
}

/// What a runtime last read of one container. It goes when the container is no longer followed.
#[derive(Default)]
pub struct Seen {
    pub fingerprint: Fingerprint,
    pub cache: Cache,
    /// It was found in the store, and not through a cgroup. Only the fingerprint may then be kept.
    pub lacks_cgroup: bool,
    /// It lacks a cgroup, and the last check found it running or restarting all the same.
    pub is_unconfined: bool,
}

/// Whatever a runtime remembers of one store or container between rounds.
#[derive(Default)]
pub struct Cache(Option<Box<dyn Any + Send>>);

impl Cache {
    /// Each belongs to one runtime, which always asks for the same type.
    pub fn get<T: Any + Send + Default>(&mut self) -> Result<&mut T, Fault> {
        let cache = self.0.get_or_insert_with(|| Box::<T>::default());
        cache.downcast_mut().ok_or(Fault::Missing)
    }

    pub fn peek<T: Any>(&self) -> Option<&T> {
        self.0.as_ref()?.downcast_ref()
    }
}

impl Store {
    pub fn new(
        runtime: &'static dyn Runtime,
        user: Option<u32>,
        root: &Root,
        dir: &'static str,
    ) -> Self {
        let origin = Origin {
            runtime: runtime.name(),
            root: root.path.clone(),
            run: root.run.clone(),
            dir: dir.into(),
            user,
        };
        Self {
            runtime,
            user,
            root: root.clone(),
            dir,
            cache: Cache::default(),
            origin: Arc::new(origin),
            path: root.path.join(dir),
        }
    }

    pub fn path(&self) -> PathBuf {
        self.path.clone()
    }

    pub fn open(&self) -> Result<HostDir, Fault> {
        match self.root.owner {
            Some(_) => self.open_below(&self.root.path),
            None => HostDir::open_real(&self.path),
        }
    }

    pub fn open_run_dir(&self) -> Result<HostDir, Fault> {
        self.open_below(self.root.run.as_ref().unwrap_or(&self.root.path))
    }

    /// A user can make the path lead elsewhere at any time, such as to another's store.
    fn open_below(&self, root: &Path) -> Result<HostDir, Fault> {
        let root = HostDir::open(root)?;
        if self.root.owner.is_some() {
            let owner = Some(rustix::fs::fstat(&root)?.st_uid);
            if owner != self.root.owner && owner != self.user {
                return Err(Fault::Irregular);
            }
        }
        root.child(self.dir)
    }

    /// Calls [`Runtime::load`], and sees to it that a failed read is repeated.
    pub fn load(
        &mut self,
        dir: &HostDir,
        id: &ContainerId,
        seen: &mut Seen,
        context: &mut Context,
    ) -> Result<Option<Record>, Fault> {
        let mut loaded = self.runtime.load(self, dir, id, seen, context);
        if let Ok(Some(record)) = &mut loaded {
            (record.metadata.origin).get_or_insert_with(|| self.origin.clone());
        }
        // A malformed file stays so until it changes, but any other fault may pass.
        if matches!(loaded, Err(fault) if fault != Fault::Malformed) {
            seen.fingerprint = Fingerprint::default();
        }
        loaded
    }

    /// The PID that the runtime keeps in a file of its own, and when it wrote that file.
    pub fn read_pid_file(
        &self,
        id: &ContainerId,
        context: &mut Context,
    ) -> Option<(Pid, Option<u64>)> {
        let (name, dir) = (self.runtime.pid_file()?, self.open_run_dir().ok()?);
        let word = match self.runtime.folder(self, id) {
            Some(folder) => context.word(&dir, format_args!("{folder}/{name}")),
            None => context.word(&dir, format_args!("{id}/{name}")),
        };
        let (pid, written) = word.ok()?;
        Some((number(pid)?, written))
    }
}
