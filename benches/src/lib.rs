//! The cases of the library's benchmarks. The programs in `library/` time them and count their
//! allocations.

#[cfg(feature = "peers")]
pub mod answers;
mod bare;
mod integer;
#[cfg(feature = "peers")]
mod peers;
mod stats;
mod subject;
mod views;
mod whole;

use std::hint::black_box;

use subject::Subject;

/// Does the work of a case a given number of times. Each thread has its own.
pub type Runner = Box<dyn FnMut(u64) + Send>;

/// One way of doing a group's work.
pub struct Case {
    pub name: &'static str,
    pub runner: Box<dyn Fn() -> Runner>,
}

impl Case {
    /// `prepare` opens whatever one thread keeps, and returns the work to time.
    fn new<T, F>(name: &'static str, prepare: impl Fn() -> F + 'static) -> Self
    where
        F: FnMut() -> T + Send + 'static,
    {
        let runner = move || -> Runner {
            let mut work = prepare();
            Box::new(move |count| {
                for _ in 0..count {
                    black_box(&work());
                }
            })
        };
        Self {
            name,
            runner: Box::new(runner),
        }
    }

    /// A case that keeps nothing for each thread.
    fn shared<T>(name: &'static str, work: impl Fn() -> T + Clone + Send + 'static) -> Self {
        Self::new(name, move || work.clone())
    }
}

/// Which way round a ratio is printed.
#[derive(Clone, Copy)]
pub enum Ratio {
    /// The case's time divided by the other's.
    Time,
    /// The other's time divided by the case's.
    Speed,
}

/// A ratio to print: one case against the fastest of some others in its group.
#[derive(Clone, Copy)]
pub struct Comparison {
    pub case: &'static str,
    pub against: &'static [&'static str],
    pub ratio: Ratio,
}

/// Cases that do the same work on the same files.
pub struct Group {
    pub name: &'static str,
    /// What is read.
    pub source: String,
    /// The numbers of threads to run at once.
    pub threads: &'static [usize],
    pub cases: Vec<Case>,
    pub comparisons: Vec<Comparison>,
}

impl Group {
    fn new(name: &'static str, source: &std::path::Path, cases: Vec<Case>) -> Self {
        Self {
            name,
            source: source.display().to_string(),
            threads: &[1],
            cases,
            comparisons: Vec::new(),
        }
    }
}

/// Every group that can run on this host. Those that cannot are reported on stderr.
pub fn groups() -> Vec<Group> {
    let subject = Subject::find();
    let views = views::groups(subject.as_ref());
    let mut groups = vec![integer::loginuid()];
    groups.extend(
        [
            stats::parse_memory_v2(),
            stats::parse_memory_v1(),
            stats::parse_io(),
        ]
        .map(Some),
    );
    match subject {
        Some(subject) => groups.extend([
            integer::cgroupfs(&subject),
            integer::pids(&subject),
            stats::memory(&subject),
            stats::io(&subject),
            whole::cgroup(&subject),
            whole::core_files(&subject),
        ]),
        None => eprintln!(
            "skipped: the live cases; set CGSTAT_BENCH_CGROUP to a cgroup with cpu, memory and pids"
        ),
    }
    if cfg!(not(feature = "peers")) {
        eprintln!("skipped: cgroups-rs, cgroupfs and sysinfo; add --features peers");
    }
    groups.into_iter().flatten().chain(views).collect()
}

/// The groups whose name contains the program's first argument that is not a flag, or else all.
pub fn chosen_groups() -> Vec<Group> {
    let mut arguments = std::env::args().skip(1);
    let filter = arguments.find(|argument| !argument.starts_with('-'));
    let mut groups = groups();
    groups.retain(|group| group.name.contains(filter.as_deref().unwrap_or_default()));
    groups
}

/// Cases live as long as the program, and a reference is cheaper to share than an `Arc`.
fn forever<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// Stands in for the peers when they are not built.
#[cfg(not(feature = "peers"))]
mod peers {
    use crate::Case;

    pub fn cases(_: crate::subject::Work, _: &crate::Subject) -> Vec<Case> {
        Vec::new()
    }

    pub fn own_limits() -> Vec<Case> {
        Vec::new()
    }

    pub fn sysinfo_of_top() -> Option<Case> {
        None
    }

    pub fn sysinfo_of_process() -> Option<Case> {
        None
    }
}
