//! Finds the writable snapshot that containerd keeps for a container, Docker's or any other.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::folder::Folder;
use super::lack::Lack;
use crate::host::{Fault, HostDir, ProcessProof, Procfs, bolt, optional, owner_of};
use crate::model::{Pid, number};
use crate::runtimes::containerd_database::{FILE, FOLDER};
use crate::runtimes::context::Context;
use crate::runtimes::locate::containerd::data_roots;

const SNAPSHOTTER: &str = "io.containerd.snapshotter.v1.";
/// Each snapshotter whose database is read, and the name of the tree in a snapshot's folder.
const SNAPSHOTTERS: [(&str, &str); 4] = [
    ("overlayfs", "fs"),
    ("fuse-overlayfs", "fs"),
    ("erofs", "fs"),
    ("native", "."),
];
/// The search for roots may read every process's arguments, so its result is kept.
const MAX_ROOTS_AGE: Duration = Duration::from_secs(5 * 60);
const MAX_REVEALED_ROOTS: usize = 8;

pub struct Wanted<'a> {
    pub key: &'a str,
    /// `None` if the key is unique in all of them.
    pub namespace: Option<&'a [u8]>,
    /// Given if the snapshot has the container's key. Otherwise the container's record names both.
    pub snapshotter: Option<&'a [u8]>,
    /// What the runtime recorded, which may be another process by now.
    pub pid: Option<Pid>,
    /// The owner of a rootless runtime.
    pub user: Option<u32>,
    /// Tried before the roots that are known anyway.
    pub likely_root: Option<PathBuf>,
}

#[derive(Default)]
pub struct Snapshots {
    usual_roots: Option<(Vec<PathBuf>, Instant)>,
    /// Those that running containers' mounts were in, which stopped ones are likely to be in too.
    revealed_roots: Vec<PathBuf>,
}

impl Snapshots {
    pub fn find(&mut self, wanted: &Wanted<'_>, context: &Context) -> Result<Folder, Lack> {
        if let Some(user) = wanted.user {
            return find_rootless(wanted, user, context);
        }
        let mounted = match mounted_snapshot(wanted, context) {
            Some(folder) => match self.confirm(folder) {
                Ok(folder) => return Ok(folder),
                Err(lack) => Some(lack),
            },
            None => None,
        };
        // The root may be in sight under another path than the one that the mount names.
        let roots = self.roots(context);
        // containerd's own bundle names its root, while for Docker's it is a guess.
        let named = (wanted.likely_root.as_ref()).filter(|_| wanted.snapshotter.is_none());
        let (mut lack, mut not_found, mut unseen) = (None, None, None);
        for root in wanted.likely_root.iter().chain(&roots) {
            match look_up(root, wanted) {
                Ok(Some(folder)) => return Ok(folder),
                Ok(None) => not_found = not_found.or(Some(Lack::NotFound(root.clone()))),
                Err(Lack::Gone) => return Err(Lack::Gone),
                Err(other) => match &other {
                    Lack::NotMounted { mount: it, .. } | Lack::NoDatabase(it) if it == root => {
                        if named.or(roots.first()) == Some(root) {
                            unseen = Some(other);
                        }
                    }
                    _ => lack = lack.or(Some(other)),
                },
            }
        }
        let absence = match named {
            Some(_) => unseen.or(not_found),
            None => not_found.or(unseen),
        };
        Err(mounted.or(lack).or(absence).unwrap_or(Lack::Gone))
    }

    fn confirm(&mut self, folder: Folder) -> Result<Folder, Lack> {
        let root = folder.root.parent().unwrap_or(&folder.root).to_owned();
        let snapshots = HostDir::open(&folder.root).and_then(|it| it.child("snapshots"));
        snapshots.map_err(|fault| Lack::of_shared(&folder.root.join("snapshots"), &root, fault))?;
        if !self.revealed_roots.contains(&root) {
            self.revealed_roots.insert(0, root);
            self.revealed_roots.truncate(MAX_REVEALED_ROOTS);
        }
        Ok(folder)
    }

    fn roots(&mut self, context: &Context) -> Vec<PathBuf> {
        (self.usual_roots).take_if(|(_, since)| since.elapsed() > MAX_ROOTS_AGE);
        let (usual, _) = self.usual_roots.get_or_insert_with(|| {
            let roots = data_roots(context).into_iter();
            let roots = roots.map(|root| context.host.path(root));
            (roots.collect(), Instant::now())
        });
        let revealed = self.revealed_roots.iter().filter(|it| !usual.contains(it));
        usual.iter().chain(revealed).cloned().collect()
    }
}

/// In the daemon's mount namespace, the user's root may be where the host has the system's. So only
/// a folder of the user's own is believed.
fn find_rootless(wanted: &Wanted<'_>, user: u32, context: &Context) -> Result<Folder, Lack> {
    let is_own = |folder: &Folder| owner_of(&folder.root) == Some(user);
    if let Some(folder) = mounted_snapshot(wanted, context).filter(is_own) {
        return Ok(folder);
    }
    let root = wanted.likely_root.as_ref().ok_or(Lack::Gone)?;
    (look_up(root, wanted)?.filter(is_own)).ok_or_else(|| Lack::NotFound(root.clone()))
}

/// The upper directory of a running container's root. A container can mount an overlay of its own
/// there and call its parts what it likes, so only a path that ends as a snapshot's is believed.
fn mounted_snapshot(wanted: &Wanted<'_>, context: &Context) -> Option<Folder> {
    let (mut procfs, key) = (Procfs::of_host(&context.host), wanted.key.as_bytes());
    let pid = (wanted.pid).filter(|&pid| procfs.is_in(pid, key, &mut ProcessProof::default()))?;
    let folder = Folder::on_host(&procfs.upper_dir(pid)?, 3, &context.host)?;
    let id = folder.path.strip_prefix(b"snapshots/")?;
    number::<u64>(id.strip_suffix(b"/fs")?)?;
    Some(folder)
}

/// `None` if the containerd of that root has no such snapshot.
fn look_up(root: &Path, wanted: &Wanted<'_>) -> Result<Option<Folder>, Lack> {
    let open = |dir: &str, file| bolt::Database::open(&HostDir::open(root)?.child(dir)?, file);
    let metadata = open(FOLDER, FILE).map_err(|fault| match fault {
        Fault::Missing if root.is_dir() => Lack::NoDatabase(root.into()),
        fault => Lack::of_shared(root, root, fault),
    })?;
    let unreadable = |fault| Lack::within(root, fault);
    let found = metadata.read(|top| name_of_snapshot(&top.bucket(b"v1")?, wanted));
    let Some(found) = optional(found).map_err(unreadable)? else {
        return Ok(None);
    };
    let (snapshotter, name) = found.ok_or(Lack::Gone)?;
    let known = (SNAPSHOTTERS.iter()).find(|it| it.0.as_bytes() == snapshotter);
    let (snapshotter, tree) = known.ok_or(Lack::Driver(snapshotter))?;
    let dir = format!("{SNAPSHOTTER}{snapshotter}");
    let (database, dir) = (open(&dir, "metadata.db"), root.join(dir));
    let database = database.map_err(|fault| Lack::of_shared(&dir, &dir, fault))?;
    let id = database.read(|top| {
        let snapshot = top.bucket(b"v1")?.bucket(b"snapshots")?.bucket(&name)?;
        varint(&snapshot.get(b"id")?).ok_or(Fault::Malformed)
    });
    let id = optional(id).map_err(unreadable)?.map(|id| id.to_string());
    Ok(id.map(|id| Folder::tree(dir, &["snapshots", &id, tree].map(str::as_bytes))))
}

/// The snapshotter, and its own name for the snapshot.
type SnapshotName = (Vec<u8>, Vec<u8>);

/// `None` for a container that has no snapshot, as with `ctr run --rootfs`.
fn name_of_snapshot(
    v1: &bolt::Bucket<'_>,
    wanted: &Wanted<'_>,
) -> Result<Option<SnapshotName>, Fault> {
    let in_namespace = |namespace: &[u8]| {
        let (namespace, key) = (v1.bucket(namespace)?, wanted.key.as_bytes());
        let (snapshotter, key) = match wanted.snapshotter {
            Some(snapshotter) => (snapshotter.to_vec(), key.to_vec()),
            None => {
                let container = namespace.bucket(b"containers")?.bucket(key)?;
                match optional(container.get(b"snapshotKey"))? {
                    Some(key) if !key.is_empty() => (container.get(b"snapshotter")?, key),
                    _ => return Ok(None),
                }
            }
        };
        let snapshots = namespace.bucket(b"snapshots")?.bucket(&snapshotter)?;
        Ok(Some((snapshotter, snapshots.bucket(&key)?.get(b"name")?)))
    };
    if let Some(namespace) = wanted.namespace {
        return in_namespace(namespace);
    }
    let mut found = Err(Fault::Missing);
    v1.for_each(|namespace, _| {
        if found == Err(Fault::Missing) {
            found = in_namespace(namespace);
        }
    })?;
    found
}

/// Go's: seven bits in each byte, the lowest first.
fn varint(bytes: &[u8]) -> Option<u64> {
    let digits = &bytes[..=bytes.iter().position(|&byte| byte < 0x80)?];
    let append = |high: u64, byte: &u8| Some(high.checked_mul(128)? | u64::from(byte & 0x7f));
    digits.iter().rev().try_fold(0, append)
}
