//! The workloads of which nothing is read when they end.
//!
//! The exit watcher knows no names and has no time to ask for one, so it is told beforehand.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use crate::lock::lock;
use crate::model::paths_down_to;

/// Only scrapes take paths out. Beyond this many, a workload's end is read and then dropped.
const MAX_HEADS: usize = 16_384;

/// The paths of their heads. Clones share them.
#[derive(Clone, Default)]
pub struct Unwanted(Arc<Mutex<HashSet<Box<[u8]>>>>);

impl Unwanted {
    pub fn set(&self, head: &[u8], is_unwanted: bool) {
        let heads = &mut *lock(&self.0);
        if !is_unwanted {
            heads.remove(head);
        } else if heads.len() < MAX_HEADS && !heads.contains(head) {
            heads.insert(head.into());
        }
    }

    pub fn retain(&self, mut is_unwanted: impl FnMut(&[u8]) -> bool) {
        let heads = &mut *lock(&self.0);
        heads.retain(|head| is_unwanted(head));
        heads.shrink_to(heads.len() * 2);
    }

    /// Whether the cgroup is in one of them.
    pub(super) fn covers(&self, path: &[u8]) -> bool {
        let heads = lock(&self.0);
        !heads.is_empty() && paths_down_to(path).any(|it| heads.contains(it))
    }
}
