//! Where a container's record was found.

use std::path::PathBuf;

/// One store of a runtime, for threads that look for more of a container's files on their own.
/// Its paths are those that this process can open.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub runtime: &'static str,
    pub root: PathBuf,
    /// A directory that is laid out like `root`, for the files that do not outlive a boot.
    pub run: Option<PathBuf>,
    /// Holds a folder for each container. It is below the root.
    pub dir: PathBuf,
    /// The owner of a rootless runtime.
    pub user: Option<u32>,
}
