//! The handle by which a test changes one fake cgroup.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use super::figures::{Figures, PERIOD, PRESSURE_FILES, Traffic, Transfers, Usage, add, add_time};
use super::render::Group;
use super::tree::{Reach, Tree};
use super::{FakeHost, about, disk, invalid};
use crate::v2::Pressure;
use crate::{Cgroup, Device, File, Hierarchy, Limit, sys};

/// The CPU quotas that the kernel takes, in microseconds.
const QUOTAS: std::ops::RangeInclusive<f64> = 1000.0..=((1_u64 << 44) - 1) as f64;

/// A cgroup of a [`FakeHost`], from [`FakeHost::cgroup`]. Clones are the same cgroup.
///
/// `set_` methods replace a limit or a present use, and `add_` methods raise a counter, by whole
/// microseconds if it is a time. Use is the cgroup's own, and is charged to its ancestors and the
/// host as well. Limits are not enforced: a test may put a cgroup over its limit.
///
/// A value that cannot be is an [`InvalidInput`](io::ErrorKind::InvalidInput) error, and changes
/// nothing. Once the cgroup is removed, every change is a [`NotFound`](io::ErrorKind::NotFound) one.
#[derive(Clone)]
pub struct FakeCgroup {
    host: FakeHost,
    /// With no leading slash.
    path: PathBuf,
    id: u64,
}

/// Reading it.
impl FakeCgroup {
    pub(super) fn new(host: FakeHost, path: PathBuf, id: u64) -> Self {
        Self { host, path, id }
    }

    /// Opens the cgroup at this one's path, for code that would otherwise call [`Cgroup::current`].
    pub fn open(&self) -> crate::Result<Cgroup> {
        self.hierarchy().current()
    }

    /// The host's cgroups, with this as the [`current`](Hierarchy::current) one.
    pub fn hierarchy(&self) -> Hierarchy {
        self.host.hierarchy().with_current(self.absolute())
    }
}

/// Limits. Each takes a number, and all but the cpuset take [`Limit::Max`] to lift the limit.
impl FakeCgroup {
    /// Sets `memory.max`, in bytes.
    pub fn set_memory_max(&self, bytes: impl Into<Limit>) -> io::Result<()> {
        let bytes = bytes.into().value();
        self.set_limit(Group::MemoryMax, |figures| figures.memory_max = bytes)
    }

    /// Sets `memory.high`, in bytes.
    pub fn set_memory_high(&self, bytes: impl Into<Limit>) -> io::Result<()> {
        let bytes = bytes.into().value();
        self.set_limit(Group::MemoryHigh, |figures| figures.memory_high = bytes)
    }

    /// Sets `pids.max`, in tasks.
    pub fn set_pids_max(&self, tasks: impl Into<Limit>) -> io::Result<()> {
        let tasks = tasks.into().value();
        self.set_limit(Group::PidsMax, |figures| figures.pids_max = tasks)
    }

    /// Sets the quota in `cpu.max` to a number of CPUs, such as 1.5, with a period of 100 ms.
    /// The least is 0.01.
    pub fn set_cpu_quota(&self, cpus: impl Into<Limit<f64>>) -> io::Result<()> {
        let cpus = cpus.into();
        let quota = cpus.value().map(|cpus| (cpus * PERIOD as f64).round());
        if quota.is_some_and(|quota| !QUOTAS.contains(&quota)) {
            return Err(self.refusal(format!("a quota cannot be {cpus} CPUs")));
        }
        let quota = quota.map(|quota| quota as u64);
        self.set_limit(Group::CpuQuota, |figures| figures.quota = quota)
    }

    /// Confines it and its descendants to the first `cpus` of the host's CPUs, in `cpuset.cpus`.
    pub fn set_cpuset(&self, cpus: u32) -> io::Result<()> {
        self.change(|tree| {
            self.refuse_root()?;
            let most = tree.cpus();
            if !(1..=most).contains(&cpus) {
                let cause = format!("a cpuset has from 1 to {most} CPUs on this host, not {cpus}");
                return Err(invalid(cause));
            }
            let confine = |figures: &mut Figures, is_itself| {
                if is_itself {
                    figures.cpuset = Some(cpus);
                }
                Some(())
            };
            let files = |_| vec![Group::Cpuset];
            tree.update(&self.path, Reach::Descendants, files, confine)
        })
    }
}

/// Present use. Peaks follow it.
impl FakeCgroup {
    /// Sets the bytes of anonymous memory: heaps and stacks.
    pub fn set_anon(&self, bytes: u64) -> io::Result<()> {
        self.set_usage(Group::Memory, |usage| usage.anon = bytes)
    }

    /// Sets the bytes of shared memory and tmpfs files, which are not available.
    pub fn set_shared(&self, bytes: u64) -> io::Result<()> {
        self.set_usage(Group::Memory, |usage| usage.shared = bytes)
    }

    /// Sets the bytes of clean, inactive page cache, which are available and are not in the
    /// working set.
    pub fn set_page_cache(&self, bytes: u64) -> io::Result<()> {
        self.set_usage(Group::Memory, |usage| usage.page_cache = bytes)
    }

    /// Sets the number of tasks. `cgroup.events` says `populated` while it or a descendant has any.
    pub fn set_tasks(&self, tasks: u64) -> io::Result<()> {
        self.set_usage(Group::Tasks, |usage| usage.tasks = tasks)
    }
}

/// Counters.
impl FakeCgroup {
    /// Adds CPU time in user mode and in the kernel.
    pub fn add_cpu_time(&self, user: Duration, system: Duration) -> io::Result<()> {
        self.count(Group::CpuTime, |figures, _| {
            add_time(&mut figures.user, user)?;
            add_time(&mut figures.system, system)?;
            figures.user.checked_add(figures.system).map(drop)
        })
    }

    /// Lets `periods` of this cgroup's quota pass, of which `throttled_periods` ran out and held
    /// its tasks back for `time` in all.
    ///
    /// As in the kernel, these count in this cgroup's `cpu.stat` alone. Its descendants feel them
    /// through [`Cgroup::throttling`].
    pub fn add_throttling(
        &self,
        periods: u64,
        throttled_periods: u64,
        time: Duration,
    ) -> io::Result<()> {
        if throttled_periods > periods {
            let cause = format!("{throttled_periods} of {periods} periods cannot be throttled");
            return Err(self.refusal(cause));
        }
        if throttled_periods > 0 && time.as_micros() == 0 {
            return Err(self.refusal("throttled periods must take some time".into()));
        }
        let throttle = |figures: &mut Figures, is_itself| {
            if is_itself {
                add(&mut figures.periods, periods)?;
                add(&mut figures.throttled_periods, throttled_periods)?;
                add_time(&mut figures.throttled, time)?;
            }
            add_time(&mut figures.throttled_by_any, time)
        };
        let files = |is_itself| match is_itself {
            true => vec![Group::CpuTime, Group::ThrottledTime],
            false => vec![Group::ThrottledTime],
        };
        self.change(|tree| {
            self.refuse_root()?;
            tree.update(&self.path, Reach::Descendants, files, throttle)
        })
    }

    /// Adds `bytes` read from `device`, in so many `requests`.
    pub fn add_reads(&self, device: Device, bytes: u64, requests: u64) -> io::Result<()> {
        self.add_io(device, |traffic| &mut traffic.read, bytes, requests)
    }

    /// Adds `bytes` written to `device`, in so many `requests`.
    pub fn add_writes(&self, device: Device, bytes: u64, requests: u64) -> io::Result<()> {
        self.add_io(device, |traffic| &mut traffic.written, bytes, requests)
    }

    /// Adds to a pressure file, such as [`v2::MEMORY_PRESSURE`](crate::v2::MEMORY_PRESSURE), the
    /// time in which `some` task was stalled, and the part of it in which all were (`full`).
    ///
    /// The averages, such as `avg10`, are absent. To fake them, [`write`](Self::write) the file.
    pub fn add_stall(
        &self,
        file: File<Pressure>,
        some: Duration,
        full: Duration,
    ) -> io::Result<()> {
        let name = file.name();
        let Some(index) = PRESSURE_FILES.iter().position(|known| known.name() == name) else {
            return Err(self.refusal(format!("{name} is not one of the pressure files")));
        };
        if full > some {
            let cause = format!("a full stall of {full:?} cannot be part of one of {some:?}");
            return Err(self.refusal(cause));
        }
        self.count(Group::Stalls(index), |figures, _| {
            add_time(&mut figures.stalls[index].some, some)?;
            add_time(&mut figures.stalls[index].full, full)
        })
    }

    /// Adds to the count of processes killed for lack of memory. It frees no memory.
    pub fn add_oom_kills(&self, kills: u64) -> io::Result<()> {
        self.count(Group::OomKills, |figures, is_itself| {
            if is_itself {
                add(&mut figures.own_oom_kills, kills)?;
            }
            add(&mut figures.oom_kills, kills)
        })
    }
}

/// Files, and removal.
impl FakeCgroup {
    /// Writes any file, for a figure that has no method or for contents that are wrong on purpose.
    /// A final newline is added if there is none.
    ///
    /// No other file changes, and the contents last until a method rewrites this one.
    ///
    /// ```
    /// use cgstat::{fake::FakeHost, v2};
    ///
    /// let app = FakeHost::new(1 << 30, 2)?.cgroup("/app")?;
    /// app.write(v2::MEMORY_SWAP_CURRENT, "4096")?;
    /// assert_eq!(app.open()?.memory()?.swap(), Some(4096));
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn write<T>(&self, file: File<T>, contents: impl AsRef<[u8]>) -> io::Result<()> {
        let mut contents = contents.as_ref().to_vec();
        if contents.last().is_some_and(|&last| last != b'\n') {
            contents.push(b'\n');
        }
        self.change_file(file.name(), |path| disk::write(path, &contents))
    }

    /// Takes a file away, as on an older kernel or with its controller off. Only
    /// [`write`](Self::write) brings it back.
    pub fn remove_file<T>(&self, file: File<T>) -> io::Result<()> {
        self.change_file(file.name(), disk::remove_file)
    }

    /// Removes the cgroup and its descendants, as if their tasks had ended. Whatever has them open
    /// or held then fails as it would on a real host.
    ///
    /// As in the kernel, ancestors keep their counters, and are still charged for the page cache
    /// and shared memory. Those become the parent's own, so setting the parent's frees them.
    pub fn remove(&self) -> io::Result<()> {
        self.change(|tree| match self.path.parent() {
            Some(parent) => tree.remove(&self.path, parent),
            None => Err(invalid("the root cannot be removed")),
        })
    }
}

impl FakeCgroup {
    fn change(&self, change: impl FnOnce(&mut Tree) -> io::Result<()>) -> io::Result<()> {
        let mut tree = self.host.tree();
        let changed = if tree.has(&self.path, self.id) {
            change(&mut tree)
        } else {
            Err(io::Error::new(io::ErrorKind::NotFound, "it was removed"))
        };
        changed.map_err(|error| about(&self.absolute(), &error))
    }

    fn change_file(
        &self,
        name: &str,
        change: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<()> {
        self.change(|tree| {
            // On Windows, a name with a backslash or a drive would lead out of the directory.
            if Path::new(name).file_name() != Some(name.as_ref()) {
                return Err(invalid(format!("{name:?} is not the name of a file")));
            }
            change(&tree.directory(&self.path).join(name))
                .map_err(|error| io::Error::new(error.kind(), format!("{name}: {error}")))
        })
    }

    fn set_limit(&self, files: Group, set: impl Fn(&mut Figures)) -> io::Result<()> {
        let set = |figures: &mut Figures, _| {
            set(figures);
            Some(())
        };
        self.change(|tree| {
            self.refuse_root()?;
            tree.update(&self.path, Reach::Alone, |_| vec![files], set)
        })
    }

    fn set_usage(&self, files: Group, set: impl FnOnce(&mut Usage)) -> io::Result<()> {
        self.change(|tree| tree.set_usage(&self.path, files, set))
    }

    fn count(
        &self,
        files: Group,
        add: impl Fn(&mut Figures, bool) -> Option<()>,
    ) -> io::Result<()> {
        self.change(|tree| tree.update(&self.path, Reach::Ancestors, |_| vec![files], add))
    }

    fn add_io(
        &self,
        device: Device,
        direction: fn(&mut Traffic) -> &mut Transfers,
        bytes: u64,
        requests: u64,
    ) -> io::Result<()> {
        self.count(Group::Io, |figures, _| {
            let transfers = direction(figures.io.entry(device).or_default());
            add(&mut transfers.bytes, bytes)?;
            add(&mut transfers.requests, requests)
        })
    }

    fn refuse_root(&self) -> io::Result<()> {
        match self.path.parent() {
            Some(_) => Ok(()),
            None => Err(invalid("the root has no limits; use a cgroup below it")),
        }
    }

    fn refusal(&self, cause: String) -> io::Error {
        about(&self.absolute(), &invalid(cause))
    }

    fn absolute(&self) -> PathBuf {
        sys::join(Path::new("/"), &self.path)
    }
}

impl fmt::Debug for FakeCgroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_tuple("FakeCgroup");
        out.field(&self.absolute()).field(&self.host).finish()
    }
}
