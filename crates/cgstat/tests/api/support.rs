use std::fs;
use std::path::{Path, PathBuf};

use cgstat::{Cgroup, Dir, File, Hierarchy, Row};

pub const V2: &str = "v2-linux-6.12";
pub const HYBRID: &str = "hybrid-linux-6.1";

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../tests/fixtures")
        .join(name)
        .join("root")
}

pub fn captured(name: &str, path: &str) -> Cgroup {
    Hierarchy::under(fixture(name))
        .unwrap()
        .cgroup(path)
        .unwrap()
}

/// A temporary tree of ordinary files.
pub struct Tree(tempfile::TempDir);

impl Tree {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        for (path, contents) in files {
            tree.write(path, contents);
        }
        tree
    }

    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.at(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn dir(&self) -> Dir {
        Dir::open(self.0.path()).unwrap()
    }

    pub fn cgroup(&self, path: &str) -> Cgroup {
        Hierarchy::open(self.0.path())
            .unwrap()
            .cgroup(path)
            .unwrap()
    }

    /// Makes `levels` directories of 199-byte names, one in the other, and returns their path.
    #[cfg(all(target_os = "linux", not(cgstat_portable)))]
    pub fn chain(&self, levels: usize) -> String {
        use nix::sys::stat::{Mode, mkdirat};

        let name = "d".repeat(199);
        (0..levels).fold(self.dir(), |dir, _| {
            mkdirat(&dir, &*name, Mode::S_IRWXU).unwrap();
            dir.child(&name).unwrap()
        });
        vec![name; levels].join("/")
    }
}

/// The rows of a list that has no bad ones.
pub fn rows<T: Row>(file: File<T>, contents: &str) -> Vec<T> {
    file.parse_rows(contents.as_bytes())
        .map(Result::unwrap)
        .collect()
}

/// `count` pieces, each made from its index.
pub fn repeat(count: u32, piece: impl Fn(u32) -> String) -> String {
    (0..count).map(piece).collect()
}

/// Formats into nothing.
#[cfg(all(target_os = "linux", not(cgstat_portable)))]
pub struct Sink;

#[cfg(all(target_os = "linux", not(cgstat_portable)))]
impl std::fmt::Write for Sink {
    fn write_str(&mut self, _: &str) -> std::fmt::Result {
        Ok(())
    }
}
