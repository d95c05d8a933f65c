//! Whatever happened to the tree and to the exporter, it ends up where a fresh one starts.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::random::names;
use super::*;
use crate::support::capture::TIMES;
use crate::support::{Client, Exporter, OBEY_PERMISSIONS, eventually};

/// These keep what cgroups counted before they were removed, so they may be higher than a fresh
/// exporter's, and outlive their cgroup.
const CUMULATIVE: [&str; 5] = [
    KILLS,
    "cgstat_pids_refused_forks_total",
    "container_cpu_cfs_periods_total",
    "container_cpu_cfs_throttled_periods_total",
    "container_cpu_cfs_throttled_seconds_total",
];
/// These are about the past, or about the exporter itself.
const UNCOMPARED_PREFIXES: [&str; 3] = ["cgstat_exited_", "cgstat_exporter_", "process_"];

#[derive(Clone, Debug)]
enum Change {
    /// Makes a child with this name, and perhaps starts a process in it.
    Create(String, bool),
    End,
    Remove,
    /// Removes it, and makes another with the same path.
    Replace,
    Limit(Option<u64>, Option<u64>),
    Count(u64),
}

/// Each with the cgroup that it is made to.
type Changes = Vec<(Index, Change)>;

#[derive(Clone, Debug)]
enum Fault {
    None,
    /// The inotify queues are full, so the changes cause no events.
    Overflow,
    /// The exporter can open no descriptor with this number or a higher one.
    Descriptors(usize),
    /// The files of a subtree cannot be opened.
    ClosedFiles(Index),
    ClosedDirectory(Index),
}

fn changes() -> impl Strategy<Value = Changes> {
    let limit = || prop::option::of(1..100_u64);
    let change = prop_oneof![
        4 => (select(names()), any::<bool>()).prop_map(|(name, runs)| Change::Create(name, runs)),
        1 => Just(Change::End),
        1 => Just(Change::Remove),
        1 => Just(Change::Replace),
        3 => (limit(), limit()).prop_map(|(memory, cpu)| Change::Limit(memory, cpu)),
        2 => (1..100_u64).prop_map(Change::Count),
    ];
    vec((any::<Index>(), change), 0..6)
}

fn fault() -> impl Strategy<Value = Fault> {
    prop_oneof![
        Just(Fault::None),
        Just(Fault::Overflow),
        (3..60_usize).prop_map(Fault::Descriptors),
        any::<Index>().prop_map(Fault::ClosedFiles),
        any::<Index>().prop_map(Fault::ClosedDirectory),
    ]
}

impl Host {
    fn apply(&mut self, changes: &Changes) {
        for (index, change) in changes {
            let path = index.get(&self.subtree("")).clone();
            match *change {
                Change::Create(ref name, runs) => {
                    let is_plain = self.would_be_remembered(&path, name);
                    let child = format!("{path}/{}", if is_plain { "plain" } else { name });
                    self.create(&child);
                    if runs {
                        self.run(&child);
                    }
                }
                _ if path.is_empty() => {}
                Change::End => self.end(&path),
                Change::Remove => self.remove(&path),
                Change::Replace => {
                    self.remove(&path);
                    self.run(&path);
                }
                Change::Limit(memory, cpu) => self.set(&path, |cgroup| {
                    cgroup.memory_limit = memory.map(|mebibytes| mebibytes << 20);
                    cgroup.quota = cpu.map(|percent| percent * 1000);
                }),
                Change::Count(count) => {
                    self.run(&path);
                    self.kill(&path, count);
                    self.refuse_forks(&path, &path, count);
                    self.set(&path, |cgroup| {
                        cgroup.periods += 2 * count;
                        cgroup.throttled_periods += count;
                        cgroup.throttled_seconds += count;
                    });
                }
            }
        }
    }

    /// Whether such a child would, by design, make names depend on the past: a unit that held a
    /// container is no workload for five minutes, and of two cgroups the first keeps a container's name.
    fn would_be_remembered(&self, parent: &str, name: &str) -> bool {
        let cgroups = self.subtree("").concat();
        let is_taken = |id: String| name.contains(&id) && cgroups.contains(&id);
        parent.contains("/a.service")
            || parent.contains("/b.scope")
            || (1..=6).map(id).any(is_taken)
    }

    /// The cgroup's directory in each hierarchy.
    fn directories(&self, path: &str) -> Vec<PathBuf> {
        let directory = |mount| self.files.path(&format!("/sys/fs/cgroup/{mount}{path}"));
        self.kernel.mounts().into_iter().map(directory).collect()
    }

    /// Causes more events than a queue holds, in the hierarchies that have limits and exits.
    fn flood(&self) {
        let size = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
        let size: usize = size.trim().parse().unwrap();
        for root in self.directories("") {
            if self.kernel.is_v2() || root.ends_with("memory") || root.ends_with("unified") {
                let passing = root.join("passing");
                for _ in 0..=size / 2 {
                    fs::create_dir(&passing).unwrap();
                    fs::remove_dir(&passing).unwrap();
                }
            }
        }
    }

    /// What the fault takes the permissions from.
    fn closed_by(&self, fault: &Fault) -> Vec<PathBuf> {
        let cgroups = self.subtree("");
        match fault {
            Fault::ClosedDirectory(index) => self.directories(index.get::<String>(&cgroups)),
            Fault::ClosedFiles(index) => (self.subtree(index.get::<String>(&cgroups)).iter())
                .flat_map(|path| self.directories(path))
                .flat_map(|directory| fs::read_dir(directory).unwrap())
                .map(|entry| entry.unwrap().path())
                .filter(|path| path.is_file())
                .collect(),
            _ => Vec::new(),
        }
    }
}

/// Makes some changes, lets a scrape run into the fault, makes more, and lifts the fault.
fn live_through(
    host: &mut Host,
    exporter: &Exporter,
    client: &mut Client,
    (fault, early, late): &(Fault, Changes, Changes),
) {
    let set_mode = |paths: &[PathBuf], mode| {
        for path in paths {
            fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        }
    };
    let usual_limit = match *fault {
        Fault::Descriptors(limit) => Some(exporter.limit_descriptors(limit)),
        _ => None,
    };
    let closed = exporter.paused(|| {
        if matches!(fault, Fault::Overflow) {
            host.flood();
        }
        host.apply(early);
        let closed = host.closed_by(fault);
        set_mode(&closed, 0o000);
        closed
    });
    let status = client.request("GET", "/metrics", &[]).status;
    let may_fail = matches!(fault, Fault::Descriptors(_) | Fault::ClosedDirectory(_));
    assert!(status == 200 || status == 503 && may_fail, "{status}");
    exporter.paused(|| {
        set_mode(&closed, 0o700);
        host.apply(late);
    });
    if let Some(limit) = usual_limit {
        exporter.limit_descriptors(limit);
    }
}

/// The series that differ, each with the old exporter's value and the fresh one's.
fn disagreements(old: &Scrape, fresh: &Scrape) -> Vec<String> {
    let mut values = BTreeMap::<_, [Option<f64>; 2]>::new();
    for (side, scrape) in [old, fresh].into_iter().enumerate() {
        for sample in &scrape.samples {
            let name = sample.name.as_str();
            if !UNCOMPARED_PREFIXES.iter().any(|it| name.starts_with(it)) {
                let value = if TIMES.contains(&name) {
                    0.0
                } else {
                    sample.value
                };
                values.entry((name, &sample.labels)).or_default()[side] = Some(value);
            }
        }
    }
    let ended = ids(old, EXITED);
    let differs = |name, id: Option<&String>, [old, fresh]: [Option<f64>; 2]| {
        let has_ended = id.is_some_and(|id| ended.contains(&id.as_str()));
        match name {
            _ if CUMULATIVE.contains(&name) => old < fresh,
            // It stays for as long as the workload's exit does.
            WORKLOAD if has_ended && fresh.is_none() => false,
            _ => old != fresh,
        }
    };
    (values.into_iter())
        .filter(|&((name, labels), values)| differs(name, labels.get("id"), values))
        .map(|((name, labels), values)| format!("{name}{labels:?}: {values:?}"))
        .collect()
}

/// What an exporter holds, by its own account and by the kernel's, and how it is degraded.
fn holdings(exporter: &Exporter, client: &mut Client) -> BTreeMap<String, f64> {
    let scrape = client.scrape();
    let mut holdings = BTreeMap::new();
    for name in ["held_files", "watches", "degraded"] {
        let samples = scrape.select(&format!("cgstat_exporter_{name}"), &[]);
        assert!(!samples.is_empty(), "{name} is missing");
        let nonzero = samples.into_iter().filter(|sample| sample.value != 0.0);
        holdings.extend(nonzero.map(|it| (format!("{name} {}", it.label("reason")), it.value)));
    }
    let descriptors: Vec<_> = (fs::read_dir(format!("/proc/{}/fdinfo", exporter.pid())).unwrap())
        .filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok())
        .collect();
    let watches = descriptors.concat().matches("inotify wd:").count();
    holdings.insert("descriptors in /proc".into(), descriptors.len() as f64);
    holdings.insert("watches in /proc".into(), watches as f64);
    holdings
}

proptest! {
    #![proptest_config(Config {
        cases: 12,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 1000,
        max_shrink_time: 30_000,
        ..Config::default()
    })]

    #[test]
    fn a_long_running_exporter_agrees_with_a_fresh_one(
        kernel in select(&KERNELS[..]),
        max_watches in prop::option::weighted(0.3, 0..24_usize),
        batches in vec((fault(), changes(), changes()), 1..8),
    ) {
        let mut host = Host::new(kernel);
        host.docker(1, "web");
        host.crun(4, "db");
        let flags = [Some(host.files.flag()), max_watches.map(|it| format!("--max-watches={it}"))];
        let flags: Vec<_> = flags.iter().flatten().map(String::as_str).collect();
        let old = Exporter::start_after(OBEY_PERMISSIONS, &flags);
        // Without a descriptor to spare, the exporter could not accept another.
        let mut client = old.connect();
        client.scrape();

        for (number, batch) in batches.iter().enumerate() {
            live_through(&mut host, &old, &mut client, batch);
            let found = disagreements(&client.scrape(), &host.files.once(&[]));
            prop_assert!(found.is_empty(), "after batch {number}: {found:#?}");
        }

        let fresh = Exporter::start(&flags);
        let mut fresh_client = fresh.connect();
        let mut last = Default::default();
        eventually("it holds what a fresh one does", || {
            let now = [holdings(&old, &mut client), holdings(&fresh, &mut fresh_client)];
            if now != last {
                println!("old and fresh: {now:?}");
            }
            last = now;
            last[0] == last[1]
        });
        let is_degraded = last[0].keys().any(|name| name.starts_with("degraded"));
        prop_assert!(!is_degraded || max_watches.is_some(), "{last:?}");
    }
}
