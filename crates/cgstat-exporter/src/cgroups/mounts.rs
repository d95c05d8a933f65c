//! The hierarchies that have to be read.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use cgstat::{Controller, Dir, Hierarchy, Version, v2};
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::{Mode, fstat, fstatat};
use nix::sys::statfs::{self, FsType, fstatfs};

use crate::model::{Need, Needs};

/// Ordinary filesystems on which no change escapes inotify.
const LOCAL_FILESYSTEMS: [FsType; 5] = [
    statfs::TMPFS_MAGIC,
    statfs::EXT4_SUPER_MAGIC,
    statfs::BTRFS_SUPER_MAGIC,
    statfs::OVERLAYFS_SUPER_MAGIC,
    FsType(0x5846_5342), // XFS, which nix names on some targets only
];

/// Why the tree as a whole cannot be trusted for this scrape.
#[derive(Debug)]
pub enum Failure {
    /// Out of descriptors or memory, which says nothing about any one cgroup.
    Exhausted(cgstat::Error),
    Root(String),
}

/// A set of files that is always in one hierarchy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subsystem {
    Memory,
    Cpu,
    Cpuacct,
    Io,
    Pids,
    Hugetlb,
    Cpuset,
    /// The v2 files that need no controller, such as pressure.
    Unified,
}

impl Subsystem {
    const ALL: [Self; 8] = [
        Self::Memory,
        Self::Cpu,
        Self::Cpuacct,
        Self::Io,
        Self::Pids,
        Self::Hugetlb,
        Self::Cpuset,
        Self::Unified,
    ];

    fn controller(self) -> Option<Controller> {
        match self {
            Self::Memory => Some(Controller::Memory),
            Self::Cpu => Some(Controller::Cpu),
            Self::Cpuacct => Some(Controller::Cpuacct),
            Self::Io => Some(Controller::Io),
            Self::Pids => Some(Controller::Pids),
            Self::Hugetlb => Some(Controller::Hugetlb),
            Self::Cpuset => Some(Controller::Cpuset),
            Self::Unified => None,
        }
    }

    fn is_needed(self, needs: Needs) -> bool {
        use Need::*;
        needs.has_any(match self {
            Self::Memory => &[MemoryStat, MemoryLimit, Numa, OomKills],
            Self::Cpu => &[CpuQuota, Processes],
            Self::Cpuacct => &[CpuTime],
            Self::Io => Need::IO,
            Self::Pids => &[Threads, RefusedForks],
            Self::Hugetlb => Need::HUGETLB,
            Self::Cpuset => &[Cpuset],
            Self::Unified => &[CpuPressure, MemoryPressure, IoPressure, CpuTime],
        })
    }
}

#[derive(Clone, Debug)]
pub struct Mounts {
    mounts: Vec<Mount>,
    /// By subsystem, an index into `mounts`.
    places: [Option<u8>; Subsystem::ALL.len()],
}

#[derive(Clone, Debug)]
struct Mount {
    path: PathBuf,
    version: Version,
    filesystem: Option<FsType>,
}

impl Mounts {
    /// The hierarchies that are listed on each scrape. That of cpusets is not among them: only a
    /// few cgroups are read in it, and on v1 it would take a further watch for every cgroup.
    pub fn to_list(hierarchy: &Hierarchy, needs: Needs) -> Self {
        let is_listed = |subsystem| subsystem != Subsystem::Cpuset;
        let needed = Self::select(hierarchy, |it| is_listed(it) && it.is_needed(needs));
        // Network and identity need no controller, but they do need cgroups.
        if needed.mounts.is_empty() {
            Self::select(hierarchy, is_listed)
        } else {
            needed
        }
    }

    pub(super) fn all(hierarchy: &Hierarchy) -> Self {
        Self::select(hierarchy, |_| true)
    }

    fn select(hierarchy: &Hierarchy, is_needed: impl Fn(Subsystem) -> bool) -> Self {
        let mut mounts: Vec<Mount> = Vec::new();
        let places = Subsystem::ALL.map(|subsystem| {
            let mount = match subsystem.controller() {
                _ if !is_needed(subsystem) => None,
                // A v2 mount that lists no such controller still has core files, and may gain it.
                Some(controller) if hierarchy.mode() == cgstat::Mode::V2 => {
                    hierarchy.mount(controller).or(hierarchy.unified())
                }
                Some(controller) => hierarchy.mount(controller),
                None => hierarchy.unified(),
            }?;
            let place = mounts
                .iter()
                .position(|known| known.path == mount.path())
                .unwrap_or_else(|| {
                    let filesystem = statfs::statfs(mount.path())
                        .ok()
                        .map(|info| info.filesystem_type());
                    mounts.push(Mount {
                        path: mount.path().into(),
                        version: mount.version(),
                        filesystem,
                    });
                    mounts.len() - 1
                });
            Some(place as u8)
        });
        Self { mounts, places }
    }

    pub fn is_empty(&self) -> bool {
        self.mounts.is_empty()
    }

    /// Whether the mounts show only a subtree, as they do inside a cgroup namespace.
    pub fn is_below_root(&self) -> bool {
        self.mounts
            .first()
            .is_some_and(|mount| match mount.version {
                // Copies of a tree often lack this file, which holds no statistic.
                Version::V1 => {
                    is_cgroupfs(mount.filesystem) && !mount.path.join("release_agent").exists()
                }
                _ => mount.path.join(v2::CGROUP_TYPE.name()).exists(),
            })
    }

    /// Whether every mount is known to start at the kernel's own root.
    pub(super) fn shows_the_whole_host(&self) -> bool {
        self.is_live()
            && self.mounts.iter().all(|mount| {
                let has = |file| mount.path.join(file).try_exists().ok();
                match mount.version {
                    Version::V1 => has("release_agent") == Some(true),
                    _ => has(v2::CGROUP_TYPE.name()) == Some(false),
                }
            })
    }

    /// Whether they are the kernel's own, and no copy in ordinary files.
    pub fn is_live(&self) -> bool {
        self.mounts
            .iter()
            .all(|mount| is_cgroupfs(mount.filesystem))
    }

    pub(super) fn is_cgroupfs(&self, mount: usize) -> bool {
        is_cgroupfs(self.mounts[mount].filesystem)
    }

    pub fn first_path(&self) -> PathBuf {
        (self.mounts.first()).map_or_else(PathBuf::new, |mount| mount.path.clone())
    }

    pub(super) fn is_mounted(&self, mount: usize) -> bool {
        let Mount {
            path, filesystem, ..
        } = &self.mounts[mount];
        statfs::statfs(path).is_ok_and(|info| Some(info.filesystem_type()) == *filesystem)
    }

    pub fn version(&self, subsystem: Subsystem) -> Option<Version> {
        self.place(subsystem)
            .map(|place| self.mounts[place].version)
    }

    pub(super) fn count(&self) -> usize {
        self.mounts.len()
    }

    /// Opens a cgroup's directory by its path alone, and gives its inode. `None` if it is gone.
    pub(super) fn open(&self, mount: usize, path: &[u8]) -> cgstat::Result<Option<(Dir, u64)>> {
        match Dir::open(&self.mounts[mount].path).and_then(|root| descend(&root, path)) {
            Ok(dir) => dir.id().map(|inode| Some((dir, inode))),
            Err(error) if error.is_absent() => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) fn place(&self, subsystem: Subsystem) -> Option<usize> {
        self.places[subsystem as usize].map(usize::from)
    }

    pub(super) fn open_roots(&self, roots: &mut Vec<Root>) -> Result<(), Failure> {
        roots.clear();
        for mount in &self.mounts {
            let path = mount.path.display();
            let dir = Dir::open(&mount.path).map_err(|error| match is_exhaustion(&error) {
                true => Failure::Exhausted(error),
                false => Failure::Root(format!("cannot open the cgroups at {path}: {error}")),
            })?;
            // Opening needed no permission on the directory itself, which every cgroup is behind.
            let listing = openat(&dir, ".", OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty());
            if listing.is_err_and(|errno| errno == Errno::EACCES) {
                return Err(Failure::Root(format!(
                    "cannot list the cgroups at {path}: permission denied"
                )));
            }
            let filesystem = fstatfs(&dir).ok().map(|info| info.filesystem_type());
            if filesystem != mount.filesystem {
                return Err(Failure::Root(format!(
                    "{path} is no longer mounted; mount it again or restart the exporter"
                )));
            }
            let is_cgroupfs = is_cgroupfs(filesystem);
            let is_watchable =
                is_cgroupfs || filesystem.is_some_and(|kind| LOCAL_FILESYSTEMS.contains(&kind));
            roots.push(Root {
                dir,
                is_cgroupfs,
                is_watchable,
            });
        }
        Ok(())
    }
}

pub(super) struct Root {
    pub dir: Dir,
    /// Inodes are never reused, link counts are exact, and a removed file cannot be read.
    pub is_cgroupfs: bool,
    pub is_watchable: bool,
}

impl Root {
    /// Opens the directory at `path`, or gives `None` if it is gone or is no longer `inode`.
    pub fn open(&self, path: &[u8], inode: u64) -> cgstat::Result<Option<Dir>> {
        match descend(&self.dir, path) {
            Ok(dir) if self.is_cgroupfs && dir.id()? != inode => Ok(None),
            Ok(dir) => Ok(Some(dir)),
            Err(error) if error.is_absent() => Ok(None),
            Err(error) => Err(error),
        }
    }
}

fn is_cgroupfs(filesystem: Option<FsType>) -> bool {
    matches!(
        filesystem,
        Some(statfs::CGROUP_SUPER_MAGIC | statfs::CGROUP2_SUPER_MAGIC)
    )
}

fn descend(root: &Dir, path: &[u8]) -> cgstat::Result<Dir> {
    root.child(OsStr::from_bytes(path))
}

/// Whether an error is about this process's resources rather than about a file.
pub(super) fn is_exhaustion(error: &cgstat::Error) -> bool {
    error.raw_os_error().is_some_and(crate::host::is_exhaustion)
}

/// A directory's time moves when it is looked up afresh or gains a child; a file's may be older.
pub(super) fn modification_time(dir: &Dir, with_files: bool) -> Option<u64> {
    let files = [v2::CGROUP_EVENTS.name(), "cgroup.clone_children"];
    let file = files
        .into_iter()
        .filter(|_| with_files)
        .find_map(|name| fstatat(dir, name, AtFlags::AT_SYMLINK_NOFOLLOW).ok());
    fstat(dir)
        .into_iter()
        .chain(file)
        .filter_map(|stat| stat.st_mtime.try_into().ok())
        .min()
}
