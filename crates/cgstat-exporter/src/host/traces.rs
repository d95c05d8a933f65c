//! What a container's processes and mounts reveal of where its runtime keeps its files.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::arguments::Arguments;
use super::binds::Binds;
use super::census::Census;
use super::root::Host;
use crate::model::{ContainerId, Pid};

/// The files that runtimes make for a container. Its other mounts are chosen by whoever starts it.
const RUNTIMES_FILES: [&str; 4] = [
    "/etc/hostname",
    "/etc/hosts",
    "/etc/resolv.conf",
    "/run/.containerenv",
];
const MAX_PATHS: usize = 32;

#[derive(Default)]
pub struct Traces {
    /// The arguments of the process that started the container and waits for it.
    pub monitor: Arguments,
    pub monitors_uid: Option<u32>,
    /// The host's paths that have the container's ID in them, and are mounted or mounted on.
    pub paths: Vec<PathBuf>,
    /// The container's writable layer.
    pub upper: Option<PathBuf>,
    /// Some paths are those within a filesystem, since the host's mounts are out of sight.
    pub is_unsure: bool,
    /// Its runtime is itself inside a container.
    pub is_nested: bool,
}

impl Traces {
    /// Whether they can speak for the runtime of `user`, or of the system if there is none.
    pub fn are_of(&self, user: Option<u32>) -> bool {
        self.monitors_uid.is_none_or(|uid| uid == user.unwrap_or(0))
    }
}

/// The host's mounts and our own, for the length of one search.
pub struct MountViews {
    hosts: Binds,
    own: Binds,
}

impl MountViews {
    pub fn read(host: &Host) -> Self {
        Self {
            hosts: Binds::read(&host.path("/proc").join("1/mountinfo")).unwrap_or_default(),
            own: host.own_mounts().unwrap_or_default(),
        }
    }

    /// The names under which a directory of the host's is mounted for us, below the host's roots.
    pub fn names_of(&self, on_host: &Path, host: &Host) -> Vec<PathBuf> {
        let name = |path: PathBuf| {
            let below = host.roots().find_map(|root| path.strip_prefix(root).ok())?;
            Some(Path::new("/").join(below))
        };
        let paths = self.hosts.translate(on_host, &self.own);
        paths.into_iter().filter_map(name).collect()
    }

    pub fn hosts_points(&self) -> impl Iterator<Item = &PathBuf> {
        self.hosts.0.iter().map(|bind| &bind.point)
    }

    /// Whether what we see at `seen` may be the host's `root`, mounted there whole or by its folder
    /// `part`. If the tables do not say what a mount is, it may.
    pub fn may_show(&self, seen: &Path, part: &str, root: &Path, host: &Host) -> bool {
        let (name, seen_part) = (host.name_of(seen), seen.join(part));
        let is_seen = |on_host: &Path| {
            (self.hosts.translate(&on_host.join(part), &self.own)).contains(&seen_part)
        };
        let is_mount = (self.own.0.iter()).any(|it| it.point == seen || it.point == seen_part);
        self.own.0.is_empty() || is_seen(root) || is_mount && !is_seen(&name)
    }

    /// `members` has the containers, and a process that may be in each.
    pub fn trace(
        &self,
        mut members: HashMap<ContainerId, Option<Pid>>,
        census: &mut Census,
    ) -> HashMap<ContainerId, Traces> {
        // A PID from `cgroup.procs` is of our namespace, which need not be that of the procfs.
        for (id, member) in &mut members {
            *member = member.filter(|&pid| census.is_in(pid, id));
        }
        census.find_members(&mut members);
        let trace = |(id, member)| (id, self.trace_one(&id, member, census));
        members.into_iter().map(trace).collect()
    }

    fn trace_one(&self, id: &ContainerId, member: Option<Pid>, census: &mut Census) -> Traces {
        let mut traces = Traces::default();
        let mut its_mounts = None;
        if let Some(member) = member {
            let (first, process) = census.first_of(member, id);
            its_mounts = Binds::read(&census.file(first, "mountinfo")).ok();
            if let Some(pid) = process.parent {
                let monitor = census.process(pid);
                (traces.monitors_uid, traces.is_nested) = (monitor.uid, monitor.depth > 0);
                traces.monitor = census.arguments(pid, monitor.uid);
            }
            let mut binds = its_mounts.iter().flat_map(|mounts| &mounts.0);
            traces.upper = binds.find_map(|bind| bind.upper.clone());
        }

        let hex = id.hex();
        let is_its = |path: &Path| memmem::find(path.as_os_str().as_bytes(), &hex).is_some();
        // A container whose processes are out of sight may be the one that we run in.
        for file in RUNTIMES_FILES.map(Path::new) {
            let mut binds = its_mounts.as_ref().unwrap_or(&self.own).0.iter();
            if let Some(bind) = binds.find(|it| it.point == file && is_its(&it.source)) {
                let paths = self.hosts.paths_of(bind.device, &bind.source);
                let known = traces.paths.len();
                traces.paths.extend(paths.filter(|path| is_its(path)));
                if traces.paths.len() == known {
                    traces.paths.push(bind.source.clone());
                    traces.is_unsure = true;
                }
            }
        }
        let points = self
            .hosts_points()
            .filter(|point| is_its(point))
            .take(MAX_PATHS);
        traces.paths.extend(points.cloned());
        traces
    }
}
