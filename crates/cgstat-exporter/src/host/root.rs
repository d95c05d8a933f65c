//! Where the host's files are, seen from this process.

use std::path::{Path, PathBuf};

use nix::unistd::{SysconfVar, sysconf};

/// Deployments made for cAdvisor mount the host here.
const CONVENTIONAL_ROOTFS: &str = "/rootfs";

#[derive(Clone, Debug)]
pub struct Host {
    preferred: PathBuf,
    /// Tried second, so that single folders mounted at their own paths are found too.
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

    /// The folders that stand for the host's `/`, best first.
    pub fn roots(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(self.preferred.as_path()).chain(self.fallback.as_deref())
    }

    /// Translates a path of the host, whether or not it exists.
    pub fn path(&self, on_host: impl AsRef<Path>) -> PathBuf {
        let on_host = on_host.as_ref();
        let relative = on_host.strip_prefix("/").unwrap_or(on_host);
        self.roots()
            .map(|root| root.join(relative))
            .find(|path| path.exists())
            .unwrap_or_else(|| self.preferred.join(relative))
    }
}

pub fn page_bytes() -> usize {
    let bytes = sysconf(SysconfVar::PAGE_SIZE).ok().flatten();
    bytes.map_or(4096, |bytes| bytes as usize)
}
