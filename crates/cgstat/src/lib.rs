//! Reads Linux cgroup v1 and v2 statistics into stack buffers. A read never allocates, a missing value
//! is `None` and never 0, and "unlimited" is never a number. By default it depends on `nix` alone.
//!
//! cgstat is **Linux-only**. In a portable program, depend on it like this:
//!
//! ```toml
//! [target.'cfg(target_os = "linux")'.dependencies]
//! cgstat = { git = "URL of the repository" } # it is not published yet
//! ```
//!
//! # How much memory may I use, and how much do I?
//!
//! ```
//! # if !cgstat::Cgroup::current().is_ok_and(|me| me.memory().is_ok()) { return Ok(()); }
//! let me = cgstat::Cgroup::current()?;
//! let limit = me.effective_memory_limit()?; // Limit::Value(bytes) or Limit::Max
//! let used = me.memory()?.working_set(); // Some(bytes)
//! # Ok::<(), cgstat::Error>(())
//! ```
//!
//! That works on v1, v2 and hybrid hosts, in a container or outside, and takes the limits of ancestors
//! into account. [`Cgroup::effective_cpu_limit`] does the same for CPU quotas and cpusets.
//!
//! # How busy is it, and is it throttled?
//!
//! ```
//! # if !cgstat::Cgroup::current().is_ok_and(|me| me.cpu().is_ok()) { return Ok(()); }
//! let me = cgstat::Cgroup::current()?;
//! let before = me.cpu()?;
//! std::thread::sleep(std::time::Duration::from_millis(100));
//! let rate = me.cpu()?.since(&before);
//! println!("{:?} CPUs, throttled share {:?}", rate.cpus(), rate.throttled_share());
//! # Ok::<(), cgstat::Error>(())
//! ```
//!
//! # Other cgroups
//!
//! A [`Hierarchy`] knows where each controller is mounted. It gives the cgroup at a path
//! (`cgroup("/system.slice")`), that of a process (`of_pid`), or the root to walk from:
//!
//! ```
//! # if cgstat::Hierarchy::discover().is_err() { return Ok(()); }
//! let root = cgstat::Hierarchy::discover()?.root()?;
//! for cgroup in root.descendants().flatten().take(10) {
//!     let tasks = cgroup.pids().ok().and_then(|pids| pids.current());
//!     println!("{}: {tasks:?}", cgroup.path().display());
//! }
//! # Ok::<(), cgstat::Error>(())
//! ```
//!
//! # Any file, in the kernel's names and units
//!
//! The modules [`v1`] and [`v2`] have a typed constant for each file. A [`Dir`] reads them, and can be shared
//! between threads. The next examples run on a directory of ordinary files; on a host, `path` is one
//! like `/sys/fs/cgroup/system.slice`.
//!
//! ```
//! use cgstat::{Dir, Limit, v2};
//! # let tree = tempfile::tempdir().unwrap();
//! # let path = tree.path();
//! # for (name, text) in [("memory.current", "8192\n"), ("memory.max", "max\n"),
//! #     ("memory.stat", "anon 4096\n"), ("io.stat", "8:0 rbytes=512 wbytes=0\n")] {
//! #     std::fs::write(path.join(name), text).unwrap();
//! # }
//!
//! let dir = Dir::open(path)?;
//! assert_eq!(dir.read(v2::MEMORY_MAX)?, Limit::Max);
//! assert_eq!(dir.read(v2::MEMORY_STAT)?.anon(), Some(4096));
//! assert_eq!(dir.read_opt(v2::MEMORY_PEAK)?, None); // no such file before Linux 5.19
//!
//! // A list of any length passes through one 4 KiB window.
//! for row in dir.rows(v2::IO_STAT)? {
//!     let row = row?;
//!     println!("{} read {:?} bytes", row.device(), row.rbytes());
//! }
//!
//! // Opening costs more than reading. To poll, hold the file: each read is then one pread.
//! let mut current = dir.hold(v2::MEMORY_CURRENT)?;
//! assert_eq!(current.read()?, 8192);
//!
//! // Or read one number by its path.
//! assert_eq!(cgstat::read_uint(path.join("memory.current"))?, 8192);
//! # Ok::<(), cgstat::Error>(())
//! ```
//!
//! # Bad lines and new kernels
//!
//! A bad line costs only that line, and an error names the file and the cause. Unknown keys are
//! skipped, and [`File::entries`] reaches them without a new release. [`File::named`] does so for a new file.
//!
//! ```
//! use cgstat::v2::MEMORY_STAT;
//!
//! let contents = b"anon 12x\nfile 8\nnovel 3\n";
//! let stat = MEMORY_STAT.parse(contents)?;
//! assert_eq!((stat.anon(), stat.file()), (None, Some(8)));
//! assert_eq!(
//!     stat.first_error().unwrap().to_string(),
//!     r#"memory.stat:1: expected an integer, found "12x""#,
//! );
//!
//! let mut entries = MEMORY_STAT.entries().parse_rows(contents).flatten();
//! assert!(entries.any(|entry| entry.key() == "novel" && entry.value() == "3"));
//! # Ok::<(), cgstat::Error>(())
//! ```
//!
//! # Prometheus
//!
//! With the `prometheus` feature, an application exports its own cgroup by registering
//! `cgstat::prometheus::Collector::current()?` with a registry of the `prometheus` crate.
//!
//! # What allocates
//!
//! Reading, parsing, listing a directory, and making or displaying an error never do, for a path or a
//! file of any length. Finding mounts, opening a [`Cgroup`], walking its descendants and the Prometheus
//! collector do. Every type is `Send` and `Sync`. cgstat only reads: it never changes a cgroup.

#![deny(missing_docs)]

mod budget;
mod cgroup;
mod controller;
mod device;
mod dir;
mod entry;
mod error;
#[cfg(feature = "fake")]
pub mod fake;
mod file;
pub mod guide;
mod held;
mod hierarchy;
#[cfg(fuzzing)]
pub mod invariants;
#[cfg(all(test, not(fuzzing)))]
mod invariants;
mod limit;
mod lists;
mod names;
mod page_size;
mod parse;
#[cfg(feature = "prometheus")]
pub mod prometheus;
pub mod samples;
#[cfg(feature = "serde")]
mod serialize;
mod sys;
mod text;
pub mod v1;
pub mod v2;
#[cfg(all(target_os = "linux", not(cgstat_portable)))]
pub mod wait;

pub use budget::{Bound, Budget, HeldBudget, Setting, Unseen};
pub use cgroup::{
    Ancestors, Cgroup, Cpu, CpuRate, Descendants, HeldCgroup, Io, IoRate, Memory, Part, Pids,
    PressureRates, Pressures, StallRate, ThrottledLevel, Throttling, ThrottlingRate,
};
pub use controller::{Controller, Controllers, ControllersIter};
pub use device::{Device, IoWeight};
pub use dir::{Dir, read_limit, read_uint};
pub use entry::Entry;
pub use error::{Error, ErrorKind, Result};
pub use file::File;
pub use held::Held;
pub use hierarchy::{Hierarchy, Mode, Mount, Version};
pub use limit::Limit;
pub use lists::NumaStat;
pub use names::ParseError;
pub use page_size::PageSize;
pub use parse::{Row, Rows, Value};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct ReadmeExamples;
