//! What the tree remembers of one cgroup.

use std::os::fd::OwnedFd;
use std::time::Instant;

use super::filter::Verdict;
use super::vouch::Memo;
use crate::host::Watch;
use crate::model::Stalls;

pub(super) struct Node<State> {
    pub name: Box<[u8]>,
    pub depth: u16,
    pub verdict: Verdict,
    pub is_stale: bool,
    pub files: Files,
    pub state: State,
}

pub(super) struct Files {
    /// One for each mount. On v1 a cgroup is the union of the directories at its path.
    pub dirs: Box<[Directory]>,
    pub held: Vec<HeldFile>,
    /// A bit for each source's slot.
    pub missing: u64,
    /// Allocated with the first value that is kept.
    pub last: Option<Box<LastValues>>,
}

impl Files {
    pub fn new(dirs: Box<[Directory]>) -> Self {
        Self {
            dirs,
            held: Vec::new(),
            missing: 0,
            last: None,
        }
    }
}

/// What may spare a later read.
#[derive(Default)]
pub(super) struct LastValues {
    pub pressure: Option<LastPressure>,
    pub memo: Memo,
}

#[derive(Clone, Copy)]
pub(super) struct LastPressure {
    pub stalls: [Stalls; 3],
    pub read_at: Instant,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Directory {
    /// 0 where the cgroup has no directory.
    pub inode: u64,
    pub watch: Option<Watch>,
    /// The tree has all the children that the directory had when it was last listed.
    pub is_listed: bool,
}

impl Directory {
    pub fn exists(&self) -> bool {
        self.inode != 0
    }
}

pub(super) struct HeldFile {
    pub slot: u8,
    pub mount: u8,
    pub fd: OwnedFd,
}
