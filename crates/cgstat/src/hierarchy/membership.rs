//! From `/proc/PID/cgroup` to directories.

use std::path::{Component, Path, PathBuf};

use super::process::{cgroup_file, entries};
use super::{Hierarchy, Mode, Mount, Process, Version};
use crate::cgroup::{BUDGETED, Member};
use crate::{Cgroup, Controller, Controllers, Dir, Error, ErrorKind, Result, sys, v1, v2};

/// The kernel cuts a path in `/proc/PID/cgroup` to this many bytes, and does not say so.
const LONGEST_PATH: usize = 4095;

impl Hierarchy {
    /// The topmost cgroup that is visible.
    pub fn root(&self) -> Result<Cgroup> {
        self.cgroup("/")
    }

    /// The cgroup at `path` below the mount points, such as `/system.slice/cron.service`.
    ///
    /// On v1 it need exist in only one tree; the other controllers' figures are then absent,
    /// and a budget [says](crate::Unseen::Cgroups) that it leaves out their limits.
    pub fn cgroup(&self, path: impl AsRef<Path>) -> Result<Cgroup> {
        let path = path.as_ref();
        let found = self.trees().map(|mount| Member::open(mount, path));
        Cgroup::from_found(&self.machine, found, path)
    }

    /// The cgroup of process `pid`, from `/proc/PID/cgroup`.
    ///
    /// On v1 its path may differ by tree, and each figure is that of the cgroup in its own tree: a
    /// process at the root of the cpuacct tree gets the CPU time of the whole host.
    ///
    /// A cgroup that no visible mount shows, as when it is outside this process's cgroup
    /// namespace, is an [`InvalidPath`](ErrorKind::InvalidPath) error.
    ///
    /// A process that has exited and is not reaped yet still has its cgroup on v2. v1 forgets it, so
    /// on v1 and hybrid hosts that is a [`NotFound`](ErrorKind::NotFound) error.
    pub fn of_pid(&self, pid: u32) -> Result<Cgroup> {
        self.of_process(&pid.to_string(), pid, |tree| self.holds_limits(tree))
    }

    /// The cgroup of this process, from `/proc/self/cgroup`. It does not follow a later move.
    ///
    /// In a test, [`with_current`](Self::with_current) chooses it without `/proc`.
    pub fn current(&self) -> Result<Cgroup> {
        match &self.current {
            Some(path) => self.cgroup(path),
            None => self.of_process("self", std::process::id(), |tree| self.holds_limits(tree)),
        }
    }

    /// The same in whichever trees show it, for a budget, which tells of the others.
    pub(crate) fn current_in_sight(&self) -> Result<Cgroup> {
        self.of_process("self", std::process::id(), |_| false)
    }

    /// Leaves out a tree that does not show the cgroup, unless it `is_needed`.
    fn of_process(
        &self,
        process: &str,
        pid: u32,
        is_needed: impl Fn(&Mount) -> bool,
    ) -> Result<Cgroup> {
        let dir = self.machine.proc.join(process);
        if self.machine.is_own() {
            sys::require_linux(sys::bytes(&dir))?;
        }
        let contents = cgroup_file(&dir)?;
        let found = self.trees().filter_map(|tree| {
            let member = self.member(tree, path_in(&contents, tree)?, pid);
            // A passing failure, such as a lack of descriptors, must not become absence for good.
            let is_out_of_reach = member
                .as_ref()
                .is_err_and(|error| error.kind() != ErrorKind::Io);
            (!is_out_of_reach || is_needed(tree)).then_some(member)
        });
        let found = found.collect::<Result<Vec<_>>>()?.into_iter().map(Ok);
        let mut cgroup = Cgroup::from_found(&self.machine, found, &dir.join("cgroup"))?;
        let is_caller = process == "self" && self.machine.is_own();
        cgroup.process = Some(Process {
            dir: (!is_caller).then(|| dir.into()),
        });
        let unmounted = BUDGETED.into_iter();
        let unmounted = unmounted.filter(|&it| is_unmounted(&cgroup, it, &contents));
        cgroup.unseen = cgroup.unseen.union(unmounted.collect());
        // A program may well enter a sandbox later, where its cgroup has no path.
        if is_caller {
            cgroup.keep_dirs()?;
        }
        Ok(cgroup)
    }

    /// Whether leaving `tree` out would make a limited process look unlimited.
    fn holds_limits(&self, tree: &Mount) -> bool {
        use Controller::{Cpu, Cpuset, Memory, Pids};

        let controllers = match tree.version {
            Version::V1 => tree.controllers,
            Version::V2 if self.mode() == Mode::V2 => return true,
            Version::V2 => Dir::open(tree.path())
                .and_then(|top| top.read(v2::CGROUP_CONTROLLERS))
                .unwrap_or_default(),
        };
        let mut limiting = [Cpu, Cpuset, Memory, Pids].into_iter();
        limiting.any(|controller| controllers.contains(controller))
    }

    fn member(&self, tree: &Mount, path: &Path, pid: u32) -> Result<Member> {
        let bytes = sys::bytes(path);
        if bytes.len() >= LONGEST_PATH {
            let cause = "the kernel cut this path short";
            return Err(Error::new(ErrorKind::Overflow, bytes, cause));
        }
        let cause = "the cgroup is outside every visible mount";
        let mut member = Err(Error::new(ErrorKind::InvalidPath, bytes, cause));
        for mount in self.mounts.iter().filter(|mount| mount.is_same_tree(tree)) {
            let below = match locate(mount.root(), path) {
                Some((0, below)) => Some(below.to_owned()),
                Some((levels, below)) => search(mount, levels, below, pid),
                None => None,
            };
            if let Some(below) = below {
                member = member.or_else(|_| Member::open(mount, &below));
            }
        }
        member
    }
}

/// Whether a `/proc/PID/cgroup` puts `controller` in a tree that `cgroup` lacks.
fn is_unmounted(cgroup: &Cgroup, controller: Controller, contents: &[u8]) -> bool {
    let found = cgroup.tree(controller).map(|tree| tree.member.version());
    let mut lines = entries(contents);
    match lines.any(|it| Controllers::from_list(it.controllers).contains(controller)) {
        true => found != Some(Version::V1),
        false => found.is_none() && entries(contents).any(|it| it.is_v2 && it.path != b"/"),
    }
}

/// The path that a `/proc/PID/cgroup` gives for `tree`.
pub(crate) fn path_in<'a>(contents: &'a [u8], tree: &Mount) -> Option<&'a Path> {
    let entry = entries(contents).find(|entry| match tree.version {
        Version::V1 => Controllers::from_list(entry.controllers).overlaps(tree.controllers),
        Version::V2 => entry.is_v2,
    });
    entry.map(|entry| sys::path(entry.path))
}

/// Where `path` lies in a mount of `root`: some levels of unknown name, then a relative path.
///
/// Both are relative to the cgroup namespace. If the mount starts above the namespace, the kernel
/// does not name the levels between the two.
pub(crate) fn locate<'a>(root: &Path, path: &'a Path) -> Option<(usize, &'a Path)> {
    let (mut root, mut path) = (root.components(), path.components());
    while root
        .clone()
        .next()
        .is_some_and(|next| path.clone().next() == Some(next))
    {
        root.next();
        path.next();
    }
    let is_up = |component| component == Component::ParentDir;
    let is_inside = root.clone().all(is_up) && !path.clone().any(is_up);
    is_inside.then(|| (root.count(), path.as_path()))
}

/// Finds the names of `levels` levels by looking for the cgroup that lists `pid`.
fn search(mount: &Mount, levels: usize, below: &Path, pid: u32) -> Option<PathBuf> {
    let top = Dir::open(mount.path()).ok()?;
    let mut candidates = vec![PathBuf::new()];
    for _ in 0..levels {
        for parent in std::mem::take(&mut candidates) {
            // A cgroup that is gone or closed to us is not the one that we want.
            let _ = top
                .child(&parent)
                .and_then(|dir| dir.for_each_child(|name, _| candidates.push(parent.join(name))));
        }
    }
    let (threads, processes) = match mount.version {
        Version::V1 => (v1::TASKS, v1::CGROUP_PROCS),
        Version::V2 => (v2::CGROUP_THREADS, v2::CGROUP_PROCS),
    };
    let lists_pid = |path: &PathBuf| {
        let ids = top
            .child(path)
            .and_then(|dir| dir.rows(threads).or_else(|_| dir.rows(processes)));
        ids.is_ok_and(|ids| ids.flatten().any(|id| id == pid))
    };
    candidates
        .iter()
        .map(|above| above.join(below))
        .find(lists_pid)
}
