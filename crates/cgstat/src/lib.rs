//! Tells a program how much memory and CPU it may use, and reads any statistic of Linux cgroups, v1
//! or v2. Reading never allocates. A missing value is `None` rather than 0, and "unlimited" is
//! [`Limit::Max`] rather than a huge number. By default the only dependency is `nix`.
//!
//! # How much memory and CPU may I use?
//!
//! ```
//! # if cfg!(any(not(target_os = "linux"), cgstat_portable)) { return Ok(()); }
//! let budget = cgstat::Budget::current()?;
//! let limit = budget.memory_limit(); // the tightest of the cgroup, its ancestors and the host
//! let available = budget.memory_available(); // what can still be allocated
//! let cpus = budget.cpus(); // such as 1.5, from quotas, cpusets and affinity
//! # Ok::<(), cgstat::Error>(())
//! ```
//!
//! That works on v1, v2 and hybrid hosts, in a container or outside. With no limit, it gives the
//! host's figures. [`Budget`] also tells which cgroup sets each limit, and whether some limits may
//! be hidden from the process.
//!
//! # The guide
//!
//! | Task | Main items |
//! |---|---|
//! | [Size a cache or a thread pool](guide::sizing) | [`Budget`] |
//! | [Sample a service](guide::sampling) | [`Cgroup::hold`], [`Cpu::since`], [`Cgroup::throttling`] |
//! | [Account for a job](guide::jobs) | [`Hierarchy::of_pid`], [`Memory`], [`Io`] |
//! | [Wait for pressure](guide::waiting) | The module `wait` |
//! | [Test your code](guide::testing) | The feature `fake` |
//! | [Export the figures](guide::exporting) | The module [`samples`]; the features `prometheus` and `serde` |
//!
//! Two terms recur. A *view* is a method of [`Cgroup`], such as [`memory`](Cgroup::memory), that gives
//! the same figures on v1 and v2. To *hold* a file, a cgroup or a budget is to keep its files open,
//! which makes repeated reads cheaper.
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
//! # Malformed files and newer kernels
//!
//! If one line of a file is malformed, its value is `None` and the other lines are still read.
//! `first_error` then names the file and the cause. Keys that this crate does not know are skipped,
//! but [`File::entries`] gives them as text. [`File::named`] reads a file that has no constant yet.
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
//! # Other systems
//!
//! The crate builds on macOS and Windows, so callers need no `cfg`. There [`Budget::current`],
//! [`Budget::hold`], [`Cgroup::current`], [`Hierarchy::discover`], [`read_uint`] and [`read_limit`] fail
//! with [`ErrorKind::Unsupported`]. Fakes and copies of a cgroup tree can be read on any system.
//! Only the items that expose a file descriptor are missing: the module `wait`, and traits such as
//! `AsFd`.
//!
//! ```
//! let threads = match cgstat::Budget::current() {
//!     Ok(budget) => budget.threads(),
//!     Err(error) if error.kind() == cgstat::ErrorKind::Unsupported => {
//!         std::thread::available_parallelism()?.get()
//!     }
//!     Err(error) => return Err(error.into()),
//! };
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! # What allocates, and what writes
//!
//! Reading, parsing, listing a directory, and making or displaying an error never allocate, for a path
//! or a file of any length. Finding mounts, opening or holding a [`Cgroup`], walking its relatives and
//! exporting do, and so does [`Budget::current`]. Every type is `Send` and `Sync`.
//!
//! cgstat never changes a cgroup's settings. Its only writes are those with which the module `wait`
//! asks the kernel for a notification, which ends when the descriptor is closed.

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
