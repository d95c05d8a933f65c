//! The files to measure on.

use std::path::{Path, PathBuf};

use cgstat::{Cgroup, Controller, Dir, Hierarchy, Mount, Version};

/// What a group asks of a peer.
#[derive(Clone, Copy)]
pub enum Work {
    Integer,
    Pids,
    MemoryStat,
    IoStat,
    WholeCgroup,
    CoreFiles,
}

/// A live cgroup, which is only read.
pub struct Subject {
    pub cgroup: &'static Cgroup,
    pub version: Version,
    pub cpu: PathBuf,
    pub memory: PathBuf,
    pub pids: PathBuf,
    pub unified: Option<PathBuf>,
}

impl Subject {
    /// The cgroup in `CGSTAT_BENCH_CGROUP`, or else the first that has the controllers.
    pub fn find() -> Option<Self> {
        let hierarchy = Hierarchy::discover().ok()?;
        match std::env::var_os("CGSTAT_BENCH_CGROUP") {
            Some(path) => Self::of(
                &hierarchy,
                &hierarchy.cgroup(path).expect("CGSTAT_BENCH_CGROUP"),
            ),
            None => {
                let root = hierarchy.root().ok()?;
                Self::of(&hierarchy, &root).or_else(|| {
                    root.descendants()
                        .flatten()
                        .find_map(|cgroup| Self::of(&hierarchy, &cgroup))
                })
            }
        }
    }

    fn of(hierarchy: &Hierarchy, cgroup: &Cgroup) -> Option<Self> {
        cgroup.cpu().ok()?.quota()?;
        cgroup.memory().ok()?.usage()?;
        cgroup.pids().ok()?.current()?;
        let below = |mount: &Mount| mount.path().join(cgroup.path().strip_prefix("/").unwrap());
        Some(Self {
            cgroup: crate::forever(hierarchy.cgroup(cgroup.path()).ok()?),
            version: hierarchy.mount(Controller::Memory)?.version(),
            cpu: below(hierarchy.mount(Controller::Cpu)?),
            memory: below(hierarchy.mount(Controller::Memory)?),
            pids: below(hierarchy.mount(Controller::Pids)?),
            unified: cgroup.unified().and(hierarchy.unified()).map(below),
        })
    }

    /// The live cgroup if it has `io.stat`, or else the captured one.
    pub fn with_io_stat(&self) -> PathBuf {
        let live = self
            .unified
            .clone()
            .filter(|dir| dir.join("io.stat").exists());
        live.unwrap_or_else(captured_v2)
    }
}

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("tests/fixtures")
}

pub fn captured_v2() -> PathBuf {
    fixtures().join("v2-linux-6.12/root/sys/fs/cgroup/demo")
}

pub fn open(path: &Path) -> &'static Dir {
    crate::forever(Dir::open(path).unwrap())
}
