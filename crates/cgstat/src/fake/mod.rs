//! A fake host with cgroups and a clock, for tests that run on any machine. It needs the `fake`
//! feature, which belongs in `[dev-dependencies]`.
//!
//! ```
//! use cgstat::fake::FakeHost;
//!
//! let host = FakeHost::new(16 << 30, 8)?; // 16 GiB and 8 CPUs
//! host.cgroup("/pod")?.set_memory_max(512 << 20)?;
//! host.cgroup("/pod/sidecar")?.set_anon(100 << 20)?;
//!
//! let budget = host.cgroup("/pod/app")?.open()?.budget()?;
//! assert_eq!(budget.memory_available(), 412 << 20);
//! assert_eq!(budget.cpus(), 8.0);
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! The host is a temporary directory, laid out as a cgroup v2 host with every controller on, and
//! the same code reads it as reads a real one. No figure comes from the real machine. The
//! [guide](crate::guide::testing) has a longer example, and says what is not imitated.

mod cgroup;
pub(crate) mod disk;
mod figures;
mod render;
mod tree;

use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, io};

pub use cgroup::FakeCgroup;
use tempfile::TempDir;
use tree::Tree;

use crate::Hierarchy;

/// The most that Linux can be built for.
const MOST_CPUS: u32 = 8192;

/// A fake machine. Clones are the same machine, and any thread may change it while others read.
///
/// Its directory is deleted once it, its [`FakeCgroup`]s, and every [`Hierarchy`] and
/// [`Cgroup`](crate::Cgroup) that came from them are dropped.
#[derive(Clone)]
pub struct FakeHost {
    shared: Arc<Shared>,
}

struct Shared {
    tree: Mutex<Tree>,
    now: Mutex<Instant>,
    /// Without the clock, which refers to this struct and so cannot be kept in it.
    mounts: Hierarchy,
    directory: TempDir,
}

impl FakeHost {
    /// Makes an idle host with `memory` bytes and from 1 to 8,192 `cpus`.
    ///
    /// The host's own memory figures read back in whole KiB, as `/proc/meminfo` has them.
    pub fn new(memory: u64, cpus: u32) -> io::Result<Self> {
        if memory < 1024 {
            return Err(invalid(format!(
                "a fake host needs at least 1024 bytes of memory, not {memory}"
            )));
        }
        if !(1..=MOST_CPUS).contains(&cpus) {
            return Err(invalid(format!(
                "a fake host has from 1 to {MOST_CPUS} CPUs, not {cpus}"
            )));
        }
        let directory = TempDir::with_prefix("cgstat-fake-")?;
        let shared = Shared {
            tree: Mutex::new(Tree::create(directory.path(), memory, cpus)?),
            now: Mutex::new(Instant::now()),
            mounts: Hierarchy::under(directory.path())?,
            directory,
        };
        Ok(Self {
            shared: Arc::new(shared),
        })
    }

    /// The cgroup at `path`, such as `/pod/app`. It and its ancestors are made if they are not
    /// there, with no limits and no use.
    ///
    /// `/` is the root. It takes no limits, and its use stands for the rest of the host. Each name
    /// must be one that this machine allows for a directory: Windows refuses `:`, for example.
    pub fn cgroup(&self, path: impl AsRef<Path>) -> io::Result<FakeCgroup> {
        let path = path.as_ref();
        let made = normalize(path).and_then(|path| {
            let id = self.tree().make(&path)?;
            Ok(FakeCgroup::new(self.clone(), path, id))
        });
        made.map_err(|error| about(path, &error))
    }

    /// The host's cgroups, for code that would otherwise call [`Hierarchy::discover`].
    ///
    /// Its [`current`](Hierarchy::current) cgroup is the root. [`FakeCgroup::hierarchy`] chooses
    /// another.
    pub fn hierarchy(&self) -> Hierarchy {
        let host = self.clone();
        let mounts = self.shared.mounts.clone();
        mounts.with_clock(move || host.now()).with_current("/")
    }

    /// The time on the host's clock, which stands still between calls of [`advance`](Self::advance).
    pub fn now(&self) -> Instant {
        *lock(&self.shared.now)
    }

    /// Moves the clock on. Rates such as [`Cpu::since`](crate::Cpu::since) divide by this time.
    pub fn advance(&self, time: Duration) -> io::Result<()> {
        let mut now = lock(&self.shared.now);
        *now = now
            .checked_add(time)
            .ok_or_else(|| invalid(format!("a fake clock cannot advance by {time:?}")))?;
        Ok(())
    }

    /// The directory that stands for the host's `/`, for code that takes such a path.
    ///
    /// [`Hierarchy::under`] reads it, but with the real clock.
    pub fn path(&self) -> &Path {
        self.shared.directory.path()
    }

    fn tree(&self) -> MutexGuard<'_, Tree> {
        lock(&self.shared.tree)
    }
}

impl fmt::Debug for FakeHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FakeHost").field(&self.path()).finish()
    }
}

/// No caller's code runs under these locks, so a panic elsewhere leaves their contents sound.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The names in `path`, with no leading slash. The root's is the empty path.
fn normalize(path: &Path) -> io::Result<PathBuf> {
    let names = path.components().filter_map(|component| match component {
        Component::RootDir | Component::CurDir => None,
        Component::Normal(name) => Some(Ok(name)),
        Component::ParentDir | Component::Prefix(_) => {
            Some(Err(invalid("a cgroup's path may not hold `..` or a drive")))
        }
    });
    names.collect()
}

fn invalid(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, cause.into())
}

fn about(cgroup: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("fake cgroup {cgroup:?}: {error}"))
}
