//! Starts the exporter, talks HTTP to it and reads its scrapes.

pub mod bolt;
pub mod capture;
mod client;
mod opens;
mod process;
mod rootfs;
mod scrape;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use client::{Client, Response};
pub use opens::Opens;
pub use process::{BINARY, Exporter, OBEY_PERMISSIONS, command, failure, once};
pub use rootfs::Rootfs;
pub use scrape::{Sample, Scrape};
use tempfile::TempDir;

/// For things that happen at once on a quiet machine. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub const REFUSED: &str = "cgstat_exporter_requests_refused_total";

/// A path below the repository's `tests/fixtures`.
pub fn fixture(path: &str) -> String {
    format!("{}/../../tests/fixtures/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub fn eventually(what: &str, mut is_true: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_true() {
        assert!(
            started.elapsed() < PATIENCE,
            "timed out waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A cgroup v2 tree of ordinary files, removed when dropped.
pub struct Tree(TempDir);

impl Tree {
    /// Has the root and `/app`, whose `memory.current` is 4096.
    pub fn small() -> Self {
        let tree = Self(TempDir::new().unwrap());
        tree.add("");
        tree.add("app");
        tree
    }

    /// Adds a cgroup that uses a second of CPU and 4096 bytes, and returns its directory.
    pub fn add(&self, cgroup: impl AsRef<Path>) -> PathBuf {
        let directory = self.0.path().join(cgroup);
        fs::create_dir_all(&directory).unwrap();
        for (file, contents) in [
            ("cgroup.controllers", "cpu io memory pids\n"),
            ("cpu.stat", "usage_usec 1000000\n"),
            ("memory.current", "4096\n"),
        ] {
            fs::write(directory.join(file), contents).unwrap();
        }
        directory
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// The flag that makes the exporter read this tree.
    pub fn flag(&self) -> String {
        format!("--path.cgroupfs={}", self.path().display())
    }
}
