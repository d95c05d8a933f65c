//! Where the host's files are, seen from this process.

use std::path::{Component, Path, PathBuf};

use super::dir::{HostDir, Stamp};
use super::fault::Fault;
use super::files::read_file;

/// Deployments made for cAdvisor mount the host here.
const CONVENTIONAL_ROOTFS: &str = "/rootfs";
/// As many as Linux follows in one path.
const MAX_SYMLINKS: usize = 40;
/// Stands for a path whose symlinks loop. Opening it, or anything below it, fails with an error.
const DEAD_END: &str = "/dev/null/symlink-loop";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Debug)]
pub struct Host {
    preferred: PathBuf,
    /// Tried second, so that single directories mounted at their own paths are found too.
    fallback: Option<PathBuf>,
}

impl Host {
    pub fn new(rootfs: Option<&Path>) -> Self {
        let mounted = Path::new(CONVENTIONAL_ROOTFS);
        let (preferred, fallback) = match rootfs {
            Some(rootfs) => (rootfs, None),
            None if mounted.join("proc/1").exists() => (mounted, Some("/".into())),
            None => (Path::new("/"), None),
        };
        Self {
            preferred: preferred.into(),
            fallback,
        }
    }

    /// The directories that stand for the host's `/`, best first.
    pub fn roots(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(self.preferred.as_path()).chain(self.fallback.as_deref())
    }

    /// Where a path of the host would be below each of the roots.
    pub fn candidates(&self, on_host: &Path) -> impl Iterator<Item = PathBuf> {
        self.roots().map(|root| resolve(root, on_host))
    }

    /// Translates a path of the host, whether or not it exists.
    pub fn path(&self, on_host: impl AsRef<Path>) -> PathBuf {
        let mut candidates = self.candidates(on_host.as_ref());
        let preferred = candidates.next().unwrap_or_default();
        match candidates.next() {
            Some(fallback) if !preferred.exists() && fallback.exists() => fallback,
            _ => preferred,
        }
    }

    /// For a file that is read seldom, and that a person may have edited.
    pub fn read(&self, on_host: &str) -> Result<Vec<u8>, Fault> {
        let text = read_file(&self.path(on_host))?;
        Ok(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text).into())
    }

    /// The state of the file that [`Self::read`] would read.
    pub fn stamp(&self, on_host: &str) -> Option<Stamp> {
        let mut path = self.path(on_host);
        // Below our own root, symlinks have been left to the kernel.
        if path.is_symlink() {
            path = path.canonicalize().ok()?;
        }
        let (dir, name) = (
            HostDir::open(path.parent()?).ok()?,
            path.file_name()?.to_str()?,
        );
        dir.stamp(format_args!("{name}")).ok()
    }
}

/// Follows symlinks as the host would: an absolute one starts again at `root`, and none leaves it.
fn resolve(root: &Path, on_host: &Path) -> PathBuf {
    fn walk(root: &Path, reached: &mut PathBuf, path: &Path, symlinks: &mut usize) -> Option<()> {
        for component in path.components() {
            match component {
                Component::RootDir => *reached = root.into(),
                Component::ParentDir if reached != root => drop(reached.pop()),
                Component::Normal(name) => match reached.join(name).read_link() {
                    Ok(target) => {
                        *symlinks = symlinks.checked_sub(1)?;
                        walk(root, reached, &target, symlinks)?;
                    }
                    Err(_) => reached.push(name),
                },
                _ => {}
            }
        }
        Some(())
    }
    // The kernel does the same for our own root, without a system call for each name.
    if root == Path::new("/") {
        return root.join(on_host);
    }
    let (mut reached, mut symlinks) = (root.into(), MAX_SYMLINKS);
    walk(root, &mut reached, on_host, &mut symlinks).map_or(DEAD_END.into(), |()| reached)
}
