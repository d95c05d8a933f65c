//! A fake host's cgroups, and the files that are kept in step with them.
//!
//! Paths here have no leading slash, so the root's is empty.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::figures::{Figures, Usage};
use super::render::{self, Group};
use super::{disk, invalid};
use crate::Dir;

const MOUNT: &str = "sys/fs/cgroup";
const CPUS: &str = "sys/devices/system/cpu";
const PROC: &str = "proc";
/// A cgroup is filled with files here and then moved into place, so that it appears whole. It
/// leaves the same way.
const STAGING: &str = "tmp";

pub(super) struct Tree {
    rootfs: PathBuf,
    memory: u64,
    cpus: u32,
    /// Paths sort by their names, so each cgroup's descendants follow it.
    cgroups: BTreeMap<PathBuf, Node>,
    /// How many names in [`STAGING`] have been used.
    staged: u64,
    /// Of every directory that was ever made there.
    ids: HashSet<u64>,
}

struct Node {
    id: u64,
    figures: Figures,
}

/// The cgroups that a change reaches, besides the one that it is made to.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    Alone,
    Ancestors,
    Descendants,
}

impl Tree {
    pub fn create(rootfs: &Path, memory: u64, cpus: u32) -> io::Result<Self> {
        for directory in ["sys/fs", CPUS, PROC, STAGING] {
            fs::create_dir_all(rootfs.join(directory))?;
        }
        let online = render::cpu_list(cpus) + "\n";
        disk::write(&rootfs.join(CPUS).join("online"), online.as_bytes())?;
        let mut tree = Self {
            rootfs: rootfs.into(),
            memory,
            cpus,
            cgroups: BTreeMap::new(),
            staged: 0,
            ids: HashSet::new(),
        };
        tree.make(Path::new(""))?;
        tree.write_meminfo(&Usage::default())?;
        Ok(tree)
    }

    pub fn cpus(&self) -> u32 {
        self.cpus
    }

    pub fn directory(&self, path: &Path) -> PathBuf {
        let mut directory = self.rootfs.join(MOUNT);
        directory.extend(path);
        directory
    }

    /// Whether the cgroup at `path` is still the one that [`Self::make`] gave `id` for.
    pub fn has(&self, path: &Path, id: u64) -> bool {
        self.cgroups.get(path).is_some_and(|node| node.id == id)
    }

    /// Makes whichever of a cgroup and its ancestors are missing, and returns its ID.
    pub fn make(&mut self, path: &Path) -> io::Result<u64> {
        let is_missing = |path: &&Path| !self.cgroups.contains_key(*path);
        let missing: Vec<_> = path.ancestors().take_while(is_missing).collect();
        for path in missing.into_iter().rev() {
            let directory = self.directory(path);
            if directory.try_exists()? {
                let cause = "the name is taken by a file, or by a cgroup in another case";
                return Err(io::Error::new(io::ErrorKind::AlreadyExists, cause));
            }
            let (staged, id) = self.stage()?;
            let (figures, cpus) = (Figures::default(), self.effective_cpus(path));
            for file in Group::all().flat_map(|group| group.render(&figures, cpus)) {
                if file.is_in_root || path.parent().is_some() {
                    fs::write(staged.join(file.name), file.contents)?;
                }
            }
            fs::rename(staged, directory)?;
            self.cgroups.insert(path.into(), Node { id, figures });
        }
        Ok(self.cgroups[path].id)
    }

    /// An empty directory with an ID that no cgroup has had.
    ///
    /// Readers tell a new cgroup from a removed one by its ID, which a filesystem may use again.
    /// A directory that got a used one is left where it is, which keeps that ID out of the way.
    fn stage(&mut self) -> io::Result<(PathBuf, u64)> {
        for _ in 0..=self.ids.len() {
            let staged = self.unused_path();
            fs::create_dir(&staged)?;
            let id = Dir::open(&staged)?.id()?;
            if self.ids.insert(id) {
                return Ok((staged, id));
            }
        }
        Err(io::Error::other(
            "the temporary directory's filesystem gives directories no IDs of their own",
        ))
    }

    fn unused_path(&mut self) -> PathBuf {
        self.staged += 1;
        self.rootfs.join(STAGING).join(self.staged.to_string())
    }

    /// Changes the figures of a cgroup and of those in `reach`, and rewrites their `files`.
    ///
    /// `change` is told whether it has the cgroup itself. If it fails for any, none is changed.
    pub fn update(
        &mut self,
        path: &Path,
        reach: Reach,
        files: impl Fn(bool) -> Vec<Group>,
        change: impl Fn(&mut Figures, bool) -> Option<()>,
    ) -> io::Result<()> {
        let reached = match reach {
            Reach::Alone => vec![path.into()],
            Reach::Ancestors => path.ancestors().map(PathBuf::from).collect(),
            Reach::Descendants => self.subtree(path),
        };
        let mut changed = Vec::new();
        for other in &reached {
            let node = &self.cgroups[other];
            let mut figures = node.figures.clone();
            change(&mut figures, other == path)
                .ok_or_else(|| invalid("a figure would not fit in 64 bits"))?;
            changed.push((other.clone(), Node { figures, ..*node }));
        }
        self.cgroups.extend(changed);
        for other in &reached {
            for group in files(other == path) {
                self.rewrite(other, group)?;
            }
        }
        Ok(())
    }

    /// Changes a cgroup's own use, and charges the difference to its ancestors.
    pub fn set_usage(
        &mut self,
        path: &Path,
        files: Group,
        change: impl FnOnce(&mut Usage),
    ) -> io::Result<()> {
        let old = self.cgroups[path].figures.own;
        let mut new = old;
        change(&mut new);
        let charge = |figures: &mut Figures, is_itself| {
            if is_itself {
                figures.own = new;
            }
            figures.charge(old, new)
        };
        self.update(path, Reach::Ancestors, |_| vec![files], charge)
    }

    /// Removes a cgroup and its descendants. What outlives their tasks passes to `parent`.
    pub fn remove(&mut self, path: &Path, parent: &Path) -> io::Result<()> {
        let old = self.cgroups[path].figures.total;
        for gone in self.subtree(path).iter().rev() {
            let aside = self.unused_path();
            disk::remove_directory(&self.directory(gone), &aside)?;
            self.cgroups.remove(gone);
        }
        let left = Usage {
            anon: 0,
            tasks: 0,
            ..old
        };
        let release = |figures: &mut Figures, is_parent| {
            if is_parent {
                figures.own.shared += left.shared;
                figures.own.page_cache += left.page_cache;
            }
            figures.charge(old, left)
        };
        let files = |_| vec![Group::Memory, Group::Tasks];
        self.update(parent, Reach::Ancestors, files, release)
    }

    /// `path` and its descendants, parents first.
    fn subtree(&self, path: &Path) -> Vec<PathBuf> {
        let from_here = self.cgroups.range(path.to_owned()..).map(|(path, _)| path);
        let below = from_here.take_while(|other| other.starts_with(path));
        below.cloned().collect()
    }

    fn effective_cpus(&self, path: &Path) -> u32 {
        let cpusets = path
            .ancestors()
            .filter_map(|path| self.cgroups.get(path)?.figures.cpuset);
        cpusets.fold(self.cpus, u32::min)
    }

    fn rewrite(&self, path: &Path, group: Group) -> io::Result<()> {
        let (figures, directory) = (&self.cgroups[path].figures, self.directory(path));
        for file in group.render(figures, self.effective_cpus(path)) {
            if file.is_in_root || path.parent().is_some() {
                disk::rewrite(&directory.join(file.name), file.contents.as_bytes())?;
            }
        }
        if group == Group::Memory && path.parent().is_none() {
            self.write_meminfo(&figures.total)?;
        }
        Ok(())
    }

    fn write_meminfo(&self, usage: &Usage) -> io::Result<()> {
        let contents = render::meminfo(self.memory, usage);
        disk::write(&self.rootfs.join(PROC).join("meminfo"), contents.as_bytes())
    }
}
