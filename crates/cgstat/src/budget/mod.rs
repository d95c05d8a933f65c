//! How much memory and CPU a cgroup has room for.

mod bound;
mod children;
mod cpus;
mod host;
mod memory;
mod protection;

use std::fmt;

pub use bound::{Bound, Setting, Unseen};
pub(crate) use children::Children;
pub(crate) use cpus::{nearest_cpuset, tightest_quota};

use crate::cgroup::{Reader, Slots};
use crate::{Cgroup, Controller, ErrorKind, HeldCgroup, Hierarchy, Part, Result, sys};

/// The memory and CPUs that a program has room for, at the moment that it was read.
///
/// ```
/// # if cfg!(any(not(target_os = "linux"), cgstat_portable)) { return Ok(()); }
/// let budget = cgstat::Budget::current()?;
/// println!("{} of {} bytes are free", budget.memory_available(), budget.memory_limit());
/// println!("{} sets that", budget.memory_available_bound()); // such as "memory.max of /pod"
/// println!("{} CPUs, so {} threads", budget.cpus(), budget.threads());
/// # Ok::<(), cgstat::Error>(())
/// ```
///
/// Each figure is the tightest of the cgroup, its ancestors and the host, on v1, v2 and hybrid hosts
/// alike. With no limit, no controller or no cgroups at all, it is the host's. A limit that is there
/// but cannot be read is an error, because leaving it out could overstate the answer, and
/// [`unseen`](Self::unseen) tells where there may be limits that cannot be seen.
///
/// [`current`](Self::current) finds the cgroup anew each time. To ask often, use [`hold`](Self::hold).
#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    memory_limit: Tightest<u64>,
    memory_available: Tightest<u64>,
    cpus: Tightest<f64>,
    /// In the order of [`Unseen::ALL`].
    unseen: [bool; Unseen::ALL.len()],
}

impl Budget {
    /// The budget of this process. If its threads are in different cgroups, the first one's counts.
    ///
    /// On other systems than Linux the error is [`Unsupported`](ErrorKind::Unsupported).
    pub fn current() -> Result<Self> {
        own_cgroup()?.budget()
    }

    /// Keeps open the files behind [`current`](Self::current), so that each read takes microseconds.
    pub fn hold() -> Result<HeldBudget> {
        own_cgroup()?.hold_budget()
    }

    /// The most bytes that the cgroup could ever use: the tightest `memory.max`, `memory.high` or
    /// `memory.limit_in_bytes` here or above, or the host's memory if that is less.
    ///
    /// Others may share it, so size what grows by [`memory_available`](Self::memory_available).
    pub fn memory_limit(&self) -> u64 {
        self.memory_limit.value
    }

    /// The bytes that can still be allocated without an OOM kill or a stall at `memory.high`, at
    /// the level with the least room.
    ///
    /// At a cgroup that is its limit less what it and all its descendants use. Clean page cache
    /// counts as room, since the kernel drops it on demand, unless `memory.min` protects it. Dirty
    /// pages, shared memory, tmpfs files, locked pages and kernel memory do not, and nor does swap.
    /// At the host it is `MemAvailable`.
    ///
    /// Memory counts once it is written to, not when it is reserved. The kernel's figures lag a
    /// little and others allocate too, so leave a margin of some MiB.
    ///
    /// Limits of other kinds are not counted: a cpuset or policy that keeps the program to some of the
    /// host's NUMA nodes, `RLIMIT_AS`, strict overcommit, and the address space of a 32-bit program,
    /// in which the figure may not fit a `usize`.
    pub fn memory_available(&self) -> u64 {
        self.memory_available.value
    }

    /// The number of CPUs that can be kept busy, such as 1.5: the least of the quotas here and above,
    /// the cpuset, the affinity and the host's online CPUs. Others may be using them.
    ///
    /// The affinity is that of the calling thread, which new threads inherit. For a cgroup from
    /// [`of_pid`](crate::Hierarchy::of_pid) it is that process's, and one opened by its path has none.
    pub fn cpus(&self) -> f64 {
        self.cpus.value
    }

    /// How many threads can be busy at once without being throttled: [`cpus`](Self::cpus) rounded
    /// down. It is never 0, though under a quota of less than one CPU even one is throttled.
    pub fn threads(&self) -> usize {
        (self.cpus() as usize).max(1)
    }

    /// What sets [`memory_limit`](Self::memory_limit).
    pub fn memory_limit_bound(&self) -> &Bound {
        &self.memory_limit.bound
    }

    /// What sets [`memory_available`](Self::memory_available). That can be a looser limit further
    /// up, which others have filled.
    pub fn memory_available_bound(&self) -> &Bound {
        &self.memory_available.bound
    }

    /// What sets [`cpus`](Self::cpus).
    pub fn cpus_bound(&self) -> &Bound {
        &self.cpus.bound
    }

    /// What could not be seen, and so may make the figures wrong. Each displays as a sentence to log.
    pub fn unseen(&self) -> impl Iterator<Item = Unseen> + Clone + use<> {
        let all = Unseen::ALL.into_iter().zip(self.unseen);
        all.filter_map(|(unseen, applies)| applies.then_some(unseen))
    }

    pub(crate) fn hold_files(cgroup: &Cgroup, slots: &mut Slots) -> Result<()> {
        host::hold(cgroup, slots)?;
        memory::hold(cgroup, slots)?;
        cpus::hold(cgroup, slots)
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let host = host::memory(reader)?;
        let mut room = memory::Room {
            limit: Tightest::host(host.total),
            available: Tightest::host(host.available),
        };
        let mut has_hidden_ancestors = false;
        let [memory, cpu] = [Controller::Memory, Controller::Cpu].map(|it| reader.tree(it));
        if let Some(tree) = memory {
            let shows_root = reader.shows_root(tree)?;
            has_hidden_ancestors |= !shows_root;
            room.narrow(reader, tree, shows_root)?;
        }
        let mut quota = None;
        if let Some(tree) = cpu {
            let shows_root = reader.shows_root(tree)?;
            has_hidden_ancestors |= !shows_root;
            let found = tightest_quota(reader, tree, tree.limiting_levels(shows_root))?;
            quota = found.map(|(cpus, up)| (cpus, Bound::at(Setting::CpuQuota, tree, Some(up))));
        }
        Ok(Self {
            memory_limit: room.limit,
            memory_available: room.available,
            cpus: cpus::read(reader, quota)?,
            unseen: Unseen::ALL.map(|unseen| match unseen {
                Unseen::Cgroups => !reader.cgroup.unseen.is_empty(),
                Unseen::Ancestors => has_hidden_ancestors,
                Unseen::HostCache => !host.counts_cache,
            }),
        })
    }
}

/// One line to log at start-up, with the bounds and whatever is unseen.
impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} MiB available ({}) of {} MiB ({}); {} CPUs ({})",
            self.memory_available() >> 20,
            self.memory_available_bound(),
            self.memory_limit() >> 20,
            self.memory_limit_bound(),
            (self.cpus() * 1000.0).round() / 1000.0,
            self.cpus_bound(),
        )?;
        self.unseen().try_for_each(|unseen| write!(f, "; {unseen}"))
    }
}

impl Cgroup {
    /// Reads how much memory and CPU the cgroup has room for.
    pub fn budget(&self) -> Result<Budget> {
        Budget::read(&mut self.reader())
    }

    /// Keeps open the files behind [`budget`](Self::budget), as [`Budget::hold`] does for this process.
    pub fn hold_budget(&self) -> Result<HeldBudget> {
        self.hold_only(&[Part::Budget]).map(HeldBudget)
    }
}

fn own_cgroup() -> Result<Cgroup> {
    sys::require_linux(b"the budget")?;
    let found = Hierarchy::discover().and_then(|hierarchy| hierarchy.current_in_sight());
    found.or_else(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::PermissionDenied => Ok(Cgroup::out_of_sight()),
        _ => Err(error),
    })
}

/// The files behind a [`Budget`], kept open by [`Budget::hold`] or [`Cgroup::hold_budget`].
///
/// It reads as a [`HeldCgroup`] does: with no allocation, with next to no opens, and seeing limits
/// that change. It does not follow the process into another cgroup.
#[derive(Debug)]
pub struct HeldBudget(HeldCgroup);

impl HeldBudget {
    /// Reads the budget as it is now.
    pub fn read(&mut self) -> Result<Budget> {
        self.0.budget()
    }
}

/// The least value so far, and what sets it.
#[derive(Clone, Debug, PartialEq)]
struct Tightest<T> {
    value: T,
    bound: Bound,
}

impl<T: PartialOrd + Copy> Tightest<T> {
    fn host(value: T) -> Self {
        Self {
            value,
            bound: Bound::HOST,
        }
    }

    /// Of equal values, the first stays.
    fn lower(&mut self, value: T, bound: impl FnOnce() -> Bound) {
        if value < self.value {
            (self.value, self.bound) = (value, bound());
        }
    }
}
