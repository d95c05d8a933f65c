//! Recognising cgroup trees without a mount table, from the names of their files.

use std::path::{Path, PathBuf};

use super::{Mount, Version};
use crate::{Controller, Controllers, Dir, Error, Result, sys};

/// How far below a directory to look, if its own files do not tell. A hand-made tree may have none
/// at its root, and nor has a real v1 `pids` or `freezer` tree.
const SEARCH_LEVELS: usize = 2;
const SEARCH_WIDTH: usize = 32;

/// The trees at `dir`. `live` are this process's mounts, which know better where they apply.
pub(super) fn recognise(dir: &Path, live: &[Mount]) -> Result<Vec<Mount>> {
    let entries = match dir.read_dir() {
        Ok(entries) => entries,
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        Err(error) => return Err(Error::io(&error, dir)),
    };
    let mut trees = Vec::<Mount>::new();
    if Clues::gather(dir, 0).version.is_none() {
        let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        // `cpu,cpuacct` is a better name for that tree than the link `cpu`.
        paths.sort_by_cached_key(|path| (path.is_symlink(), path.clone()));
        let roots = paths.iter().filter(|path| is_tree_root(path, live));
        for tree in roots.filter_map(|path| identify(path, live)) {
            let place = tree.path.canonicalize().ok();
            let is_known = trees.iter().any(|known| known.is_same_tree(&tree));
            match trees
                .iter_mut()
                .find(|known| known.path.canonicalize().ok() == place)
            {
                Some(known) => known.controllers = known.controllers.union(tree.controllers),
                None if is_known => {}
                None => trees.push(tree),
            }
        }
    }
    if trees.is_empty() {
        trees.extend(identify(dir, live));
    }
    Ok(trees)
}

/// Whether `path` is a tree of its own, as opposed to a cgroup of the directory that holds it.
fn is_tree_root(path: &Path, live: &[Mount]) -> bool {
    let is_named_v1 =
        !named_controllers(path).is_empty() && Clues::gather(path, 0).version != Some(Version::V2);
    path.is_dir()
        && (is_named_v1
            || path.ends_with("unified")
            || path.is_symlink()
            || path.join("release_agent").is_file()
            || path
                .canonicalize()
                .is_ok_and(|real| live.iter().any(|mount| mount.path == real)))
}

fn named_controllers(path: &Path) -> Controllers {
    // v1 has no tree called `io`.
    let name = path.file_name().filter(|&name| name != "io");
    Controllers::from_list(sys::bytes(name.unwrap_or_default()))
}

fn identify(path: &Path, live: &[Mount]) -> Option<Mount> {
    let real = path.canonicalize().ok()?;
    let containing = live
        .iter()
        .filter_map(|mount| Some((mount, real.strip_prefix(&mount.path).ok()?)));
    if let Some((mount, below)) = containing.min_by_key(|(_, below)| below.as_os_str().len()) {
        let root = mount.root.components().chain(below.components()).collect();
        return Some(Mount {
            path: path.into(),
            root,
            ..*mount
        });
    }
    let clues = Clues::gather(path, SEARCH_LEVELS);
    let named = named_controllers(path).union(named_controllers(&real));
    let version = match clues.version {
        Some(version) => version,
        None if !clues.has_shared_files => return None,
        None if named.is_empty() => Version::V2,
        None => Version::V1,
    };
    let controllers = match version {
        Version::V1 => Some(named.union(clues.controllers)).filter(|set| !set.is_empty())?,
        Version::V2 => Controllers::default(),
    };
    Some(Mount {
        path: path.into(),
        root: PathBuf::from("/"),
        version,
        controllers,
    })
}

#[derive(Default)]
struct Clues {
    version: Option<Version>,
    controllers: Controllers,
    /// Whether there are files that both versions have.
    has_shared_files: bool,
}

impl Clues {
    fn gather(path: &Path, levels: usize) -> Self {
        let mut clues = Self::default();
        if let Ok(dir) = Dir::open(path) {
            clues.search(&dir, levels);
        }
        clues
    }

    fn search(&mut self, dir: &Dir, levels: usize) {
        let mut children = Vec::new();
        let mut version = None;
        // What cannot be listed gives no clues.
        let _ = dir.for_each_entry(|entry| {
            if !entry.is_dir {
                let hint = self.note(std::str::from_utf8(entry.name).unwrap_or_default());
                if version != Some(Version::V2) {
                    version = hint.or(version);
                }
            } else if levels > 0 && children.len() < SEARCH_WIDTH {
                children.extend(dir.child(sys::path(entry.name)));
            }
        });
        self.version = self.version.or(version);
        for child in children {
            if self.version != Some(Version::V2) {
                self.search(&child, levels - 1);
            }
        }
    }

    /// Notes the controller of a file, and returns the version if only one has such a file.
    fn note(&mut self, file: &str) -> Option<Version> {
        let (prefix, rest) = file.split_once('.').unwrap_or((file, ""));
        let is_controller = Controller::from_name(prefix.as_bytes()).is_some();
        let version = match (prefix, rest) {
            ("tasks", "") | ("cgroup", "clone_children" | "sane_behavior") => {
                return Some(Version::V1);
            }
            ("cgroup", "controllers" | "subtree_control" | "events" | "threads" | "type")
            | ("cpu", "max" | "weight")
            | ("memory", "current" | "max" | "high" | "events")
            | ("io", "stat" | "max") => Some(Version::V2),
            ("cpu", "shares" | "cfs_quota_us" | "cfs_period_us")
            | ("cpuacct", "usage" | "stat" | "usage_percpu")
            | ("freezer", "state") => Some(Version::V1),
            ("blkio", _) if rest.contains("io_service") => Some(Version::V1),
            _ if is_controller && rest.ends_with("_in_bytes") => Some(Version::V1),
            ("cpu" | "memory" | "io", "pressure") | ("cgroup", "procs") => {
                self.has_shared_files = true;
                return None;
            }
            ("cpu" | "memory", "stat")
            | ("pids", "current" | "max")
            | ("cpuset", "cpus")
            | ("rdma" | "misc", "current")
            | ("devices", "list")
            | ("net_cls", "classid")
            | ("net_prio", "prioidx") => None,
            _ => return None,
        };
        self.has_shared_files |= version.is_none();
        self.controllers.insert_named(prefix.as_bytes());
        version
    }
}
