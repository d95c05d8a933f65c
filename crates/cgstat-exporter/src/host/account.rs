//! Reaches the files of an unprivileged user, who chooses what their paths lead to.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::dir::HostDir;
use super::root::{Host, resolve_with};
use crate::lock::lock;
use crate::model::number;

/// Where the homes are of accounts that only a directory service knows.
const HOMES: &str = "/home";
const RUN_DIRS: &str = "/run/user";
/// From any one list.
pub const MAX_USERS: usize = 4096;
const MAX_PATH_BYTES: usize = 1024;

/// The mount points that a user's path may not lead through, as this process names them.
#[derive(Debug, Default)]
pub struct Hazards(HashSet<PathBuf>);

impl Hazards {
    /// Automounters, network filesystems, FUSE and the kernel's own.
    /// `None` during a shortage.
    pub fn read(host: &Host) -> Option<Arc<Self>> {
        let hazards = match host.own_mounts() {
            Ok(mounts) => Self(mounts.hazards().map(Path::to_owned).collect()),
            Err(fault) if fault.is_shortage() => return None,
            Err(_) => Self::default(),
        };
        Some(lock(&host.hazards).insert(Arc::new(hazards)).clone())
    }

    /// Where the path is below each of the host's roots, with no symlink left in it.
    pub fn reach(&self, host: &Host, on_host: &Path) -> impl Iterator<Item = PathBuf> {
        let is_sound = on_host.is_absolute() && on_host.as_os_str().len() <= MAX_PATH_BYTES;
        let places = host.places(on_host).filter(move |_| is_sound);
        places.filter_map(|(root, path)| resolve_with(root, &path, &|it| !self.0.contains(it)))
    }

    /// The folders in `/home` that can be reached safely, by their owners.
    pub fn homes(&self, host: &Host) -> BTreeMap<u32, PathBuf> {
        let mut names = self.list(host, HOMES);
        names.sort_unstable_by(|first, second| second.cmp(first));
        let with_owner = |home: PathBuf| {
            let owner = self.reach(host, &home).find_map(|path| owner_of(&path))?;
            Some((owner, home))
        };
        names.into_iter().filter_map(with_owner).collect()
    }

    /// The users who are logged in, or whose services run without that.
    pub fn active_users(&self, host: &Host) -> impl Iterator<Item = u32> {
        let dirs = self.list(host, RUN_DIRS).into_iter();
        dirs.filter_map(|dir| number(dir.file_name()?.as_bytes()))
    }

    fn list(&self, host: &Host, on_host: &str) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for dir in self.reach(host, Path::new(on_host)) {
            let collect = |name: &[u8]| {
                let path = Path::new(on_host).join(OsStr::from_bytes(name));
                paths.extend(Some(path).filter(|_| paths.len() < MAX_USERS));
            };
            // A user who is missed here is reported if a container of theirs runs.
            let _ = HostDir::open(&dir).and_then(|dir| dir.for_each_name(collect));
        }
        paths
    }
}

impl Host {
    /// Like [`Self::path`], for a path that `user` may have chosen. `None` if it is not safe to
    /// reach, by the mounts as they were last read.
    pub fn path_for(&self, user: Option<u32>, on_host: &Path) -> Option<PathBuf> {
        if user.is_none() {
            return Some(self.path(on_host));
        }
        let last = lock(&self.hazards).clone();
        let hazards = last.or_else(|| Hazards::read(self))?;
        let paths: Vec<_> = hazards.reach(self, on_host).collect();
        (paths.iter().find(|it| it.exists()).or(paths.first())).cloned()
    }
}

/// A user who may run containers of their own.
pub struct Account<'a> {
    pub uid: u32,
    pub name: Option<String>,
    pub home: Option<PathBuf>,
    pub hazards: &'a Hazards,
}

impl Account<'_> {
    pub fn in_home(&self, path: &str) -> Option<PathBuf> {
        Some(self.home.as_ref()?.join(path))
    }

    pub fn run_dir(&self) -> PathBuf {
        Path::new(RUN_DIRS).join(self.uid.to_string())
    }

    /// Whether any program keeps data or settings in the home, and that is safe to reach.
    pub fn has_files(&self, host: &Host) -> bool {
        let dirs = [".local/share", ".config"]
            .into_iter()
            .filter_map(|it| self.in_home(it));
        dirs.into_iter().any(|dir| {
            self.hazards
                .reach(host, &dir)
                .any(|it| owner_of(&it).is_some())
        })
    }

    /// Whether `reached`, to which `on_host` has led, is the user's and not another's: they own it,
    /// or it is in their home or run directory and no symlink of theirs is on the way.
    pub fn has(&self, host: &Host, on_host: &Path, reached: &Path) -> bool {
        let is_below = |base: &PathBuf| {
            on_host.strip_prefix(base).is_ok_and(|rest| {
                (self.hazards.reach(host, base)).any(|base| base.join(rest) == reached)
            })
        };
        // Accounts of services often have `/` for a home, or another directory of the system's.
        let is_usual = |home: &&PathBuf| on_host.starts_with(home.join(".local/share"));
        let home = self.home.as_ref().filter(is_usual);
        owner_of(reached) == Some(self.uid)
            || home.into_iter().chain([&self.run_dir()]).any(is_below)
    }
}

pub fn owner_of(path: &Path) -> Option<u32> {
    Some(path.symlink_metadata().ok()?.uid())
}
