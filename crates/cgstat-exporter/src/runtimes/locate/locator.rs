//! What a search for one runtime's files has to offer.

use std::path::{Path, PathBuf};

use crate::host::{Account, Traces};
use crate::model::{ContainerId, Pid};
use crate::runtimes::context::{Context, Options};

pub trait Locator: Sync {
    /// The flag that names the system's root, and its value if it was given.
    fn flag<'a>(&self, options: &'a Options) -> (&'static str, Option<&'a Path>);

    /// The program of the runtime's daemon, if it has one.
    fn daemon(&self) -> Option<&'static str>;

    /// The root of the system's instance, unless its settings give another.
    fn usual_root(&self) -> &'static Path;

    /// Where the system's instance may keep its files, likeliest first. There is at least one.
    fn roots(&self, context: &Context) -> Vec<Root>;

    /// The same for a user's instance. There may be none.
    fn rootless_roots(&self, _: &Account<'_>, _: &Context) -> Vec<Root> {
        Vec::new()
    }

    /// The roots that a running container leads to.
    fn traced_roots(&self, id: &ContainerId, traces: &Traces) -> Vec<Root>;

    /// A root from which containers are seen to run, without knowing their cgroups.
    fn root_in_use(&self, _: &Context) -> Option<PathBuf> {
        None
    }

    /// Further roots inside one that was found.
    fn inner_roots(&self, _root: &Path, _: &Context) -> Vec<PathBuf> {
        Vec::new()
    }

    /// What of a root has to be mounted.
    fn part_to_mount(&self, root: &Path) -> PathBuf {
        root.into()
    }
}

/// A runtime's top directory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Root {
    pub path: PathBuf,
    /// A directory that is laid out like `path`, if the PID files are kept apart.
    pub run: Option<PathBuf>,
    /// Nothing says that the runtime uses it now, so it may have been abandoned.
    pub is_guess: bool,
    /// The process in whose mount namespace alone `path` is the root.
    pub seen_by: Option<Pid>,
    /// Who owned a user's store when it was found. Its path may be made to lead to another's.
    pub owner: Option<u32>,
}

impl Root {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            ..Self::default()
        }
    }

    pub fn guess(path: impl Into<PathBuf>) -> Self {
        Self {
            is_guess: true,
            ..Self::at(path)
        }
    }
}

/// The part of `path` that comes before the last run of names that fit `pattern`, in which `ID`
/// stands for the container's ID and a leading `*` for anything.
pub fn above<'a>(path: &'a Path, pattern: &str, id: &ContainerId) -> Option<&'a Path> {
    path.ancestors().find_map(|end| {
        pattern.rsplit('/').try_fold(end, |path, wanted| {
            let name = path.file_name()?.as_encoded_bytes();
            let fits = match wanted.strip_prefix('*') {
                Some(suffix) => name.ends_with(suffix.as_bytes()),
                None if wanted == "ID" => name == id.hex(),
                None => name == wanted.as_bytes(),
            };
            path.parent().filter(|_| fits)
        })
    })
}
