//! What a cgroup's views need beside its own files: the host's figures, and a clock.

use std::fmt;
use std::panic::RefUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use crate::Controllers;

const OWN_PROC: &str = "/proc";

#[derive(Clone)]
pub(crate) struct Machine {
    pub(super) proc: PathBuf,
    pub(crate) meminfo_dir: PathBuf,
    pub(crate) cpu_dir: PathBuf,
    /// Those that have a v1 tree among the mounts.
    pub(crate) v1_controllers: Controllers,
    pub(super) clock: Arc<dyn Fn() -> Instant + Send + Sync + RefUnwindSafe>,
}

impl Machine {
    pub(crate) fn under(rootfs: &Path, v1_controllers: Controllers) -> Self {
        let proc = rootfs.join("proc");
        // A container is often given the host's `/sys` alone. Its own `/proc` has the same figures.
        let has_meminfo = rootfs == Path::new("/") || proc.join("meminfo").exists();
        Self {
            meminfo_dir: if has_meminfo {
                proc.clone()
            } else {
                OWN_PROC.into()
            },
            proc,
            cpu_dir: rootfs.join("sys/devices/system/cpu"),
            v1_controllers,
            clock: Arc::new(Instant::now),
        }
    }

    /// Whether `proc` is this process's own, so that `self` in it is the caller.
    pub(super) fn is_own(&self) -> bool {
        self.proc == Path::new(OWN_PROC)
    }

    pub(crate) fn now(&self) -> Instant {
        (self.clock)()
    }
}

impl fmt::Debug for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut machine = f.debug_struct("Machine");
        machine.field("proc", &self.proc).finish_non_exhaustive()
    }
}

/// The process that a cgroup was found through.
#[derive(Clone, Debug)]
pub(crate) struct Process {
    /// Its directory in procfs, or `None` for this process.
    pub(crate) dir: Option<Arc<Path>>,
}
