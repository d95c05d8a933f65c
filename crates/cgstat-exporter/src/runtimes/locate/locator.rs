//! What a search for one runtime's files has to offer.

use std::path::{Path, PathBuf};

use crate::runtimes::context::Context;

pub trait Locator: Sync {
    /// Where the system's instance may keep its files, likeliest first. There is at least one.
    fn roots(&self, context: &Context) -> Vec<Root>;

    fn rootless_root(&self, _uid: u32, _home: &Path) -> Option<Root> {
        None
    }

    /// Further roots inside one that was found.
    fn inner_roots(&self, _root: &Path, _: &Context) -> Vec<PathBuf> {
        Vec::new()
    }
}

/// A runtime's top directory.
#[derive(Clone)]
pub struct Root {
    pub path: PathBuf,
    /// A directory that is laid out like `path`, if the PID files are kept apart.
    pub run: Option<PathBuf>,
}

impl Root {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            run: None,
        }
    }
}
