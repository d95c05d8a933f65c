//! The files of a made-up host.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Exporter, Scrape, command, once};

/// Removed when dropped.
pub struct Rootfs(TempDir);

impl Rootfs {
    /// Has the root of cgroup v2.
    pub fn new() -> Self {
        let rootfs = Self::without_cgroups(TempDir::new().unwrap());
        rootfs.cgroup("/");
        rootfs
    }

    /// Has only the file whose absence would be a counted error: 1 GiB of memory, and 1 MiB of swap.
    pub fn without_cgroups(folder: TempDir) -> Self {
        let rootfs = Self(folder);
        let meminfo = "MemTotal: 1048576 kB\nSwapTotal: 1024 kB\nSwapFree: 1024 kB\n";
        rootfs.write("/proc/meminfo", meminfo);
        rootfs
    }

    pub fn path(&self, on_host: &str) -> PathBuf {
        self.0.path().join(on_host.trim_start_matches('/'))
    }

    /// Replaces the file in one step, as the runtimes do.
    pub fn write(&self, on_host: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let (path, temporary) = (self.path(on_host), self.path("temporary"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&temporary, contents).unwrap();
        fs::rename(temporary, &path).unwrap();
        path
    }

    /// Adds the cgroup and its ancestors, and returns its `id`.
    pub fn cgroup(&self, path: &str) -> String {
        for cgroup in Path::new(path).ancestors() {
            let folder = format!("/sys/fs/cgroup{}", cgroup.display());
            self.write(
                &format!("{folder}/cgroup.controllers"),
                "cpu io memory pids\n",
            );
            self.write(&format!("{folder}/memory.current"), "4096\n");
        }
        path.into()
    }

    pub fn remove_cgroup(&self, path: &str) {
        fs::remove_dir_all(self.path(&format!("/sys/fs/cgroup{path}"))).unwrap();
    }

    /// A process whose `eth0` has received as many bytes as its PID says.
    pub fn process(&self, pid: u32, cgroup: &str) {
        self.write(&format!("/proc/{pid}/cgroup"), format!("0::{cgroup}\n"));
        let counters = format!("{pid} 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16");
        self.write(
            &format!("/proc/{pid}/net/dev"),
            format!("head\nhead\n    lo: {counters}\n  eth0: {counters}\n"),
        );
    }

    pub fn flag(&self) -> String {
        format!("--path.rootfs={}", self.0.path().display())
    }

    pub fn start(&self, flags: &[&str]) -> Exporter {
        Exporter::start(&[&[self.flag().as_str()], flags].concat())
    }

    /// The output of `--once`, and what it logged.
    pub fn once_with_log(&self, flags: &[&str]) -> (Scrape, String) {
        let output = command(flags)
            .args([&self.flag(), "--once"])
            .output()
            .unwrap();
        let [out, log] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(output.status.success(), "{log}");
        (Scrape::parse(&out), log)
    }

    pub fn once(&self, flags: &[&str]) -> Scrape {
        once(&[&[self.flag().as_str()], flags].concat())
    }
}
