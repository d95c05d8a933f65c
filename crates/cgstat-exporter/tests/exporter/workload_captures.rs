//! Captures of real Podman, Slurm, LXC and nspawn, against the kernel's files and the runtime's word.

use std::collections::BTreeMap;
use std::fs;

use crate::support::capture::{assert_golden, scrape};
use crate::support::{Scrape, fixture};

const PODMAN: &str = "podman-systemd";
const SLURMS: [&str; 2] = ["slurm", "slurm-26"];
const GUESTS: &str = "lxc";
const ALL: [&str; 4] = [PODMAN, SLURMS[0], SLURMS[1], GUESTS];

/// A line of `workloads.tsv`, which holds what the runtime said.
struct Workload {
    id: String,
    name: String,
    user: String,
    sluid: String,
    cpus: String,
}

struct Capture {
    name: &'static str,
    scrape: Scrape,
    workloads: Vec<Workload>,
}

type ById = BTreeMap<String, f64>;

impl Capture {
    fn open(name: &'static str) -> Self {
        let table = fs::read_to_string(fixture(&format!("{name}/workloads.tsv"))).unwrap();
        let workloads = table.lines().map(|line| {
            let columns: Vec<_> = line.split('\t').map(str::to_owned).collect();
            let [id, name, user, sluid, cpus] = columns.try_into().unwrap();
            Workload {
                id,
                name,
                user,
                sluid,
                cpus,
            }
        });
        Self {
            name,
            scrape: scrape(name, &["--collector.process"]),
            workloads: workloads.collect(),
        }
    }

    fn path(&self, on_host: &str) -> String {
        fixture(&format!("{}/root{on_host}", self.name))
    }

    /// A cgroup's file. It is empty if the cgroup lacks that controller.
    fn file(&self, id: &str, name: &str) -> String {
        fs::read_to_string(self.path(&format!("/sys/fs/cgroup{id}/{name}"))).unwrap_or_default()
    }

    fn counter(&self, id: &str, file: &str, key: &str) -> f64 {
        let text = self.file(id, file);
        let mut pairs = text.lines().filter_map(|line| line.split_once(' '));
        pairs
            .find(|pair| pair.0 == key)
            .map_or(0.0, |pair| pair.1.parse().unwrap())
    }

    /// The cgroup, and then all below it.
    fn subtree(&self, id: &str) -> Vec<String> {
        let mut ids = vec![id.to_owned()];
        for entry in fs::read_dir(self.path(&format!("/sys/fs/cgroup{id}"))).unwrap() {
            let entry = entry.unwrap();
            if entry.path().is_dir() {
                ids.extend(self.subtree(&format!("{id}/{}", entry.file_name().to_str().unwrap())));
            }
        }
        ids
    }

    /// The values above 0 that `value` gives for the workloads' heads.
    fn expected(&self, value: impl Fn(&str) -> f64) -> ById {
        let values = self
            .workloads
            .iter()
            .map(|it| (it.id.clone(), value(&it.id)));
        values.filter(|(_, value)| *value > 0.0).collect()
    }

    /// The values above 0 of a family, on any cgroup.
    fn actual(&self, family: &str) -> ById {
        let samples = self.scrape.select(family, &[]).into_iter();
        samples
            .filter(|it| it.value > 0.0)
            .map(|it| (it.label("id").to_owned(), it.value))
            .collect()
    }
}

fn is_below(id: &str, top: &str) -> bool {
    id.strip_prefix(top)
        .is_some_and(|rest| rest.starts_with('/'))
}

#[test]
fn the_heads_are_the_workloads_that_the_runtime_listed() {
    for capture in ALL.map(Capture::open) {
        let heads = capture.scrape.select("cgstat_workload_info", &[]);
        let mut actual: Vec<_> = heads
            .iter()
            .filter(|it| !["service", "scope"].contains(&it.label("kind")))
            .map(|it| ["id", "workload", "user", "slurm_sluid"].map(|name| it.label(name)))
            .collect();
        let mut expected: Vec<_> = capture
            .workloads
            .iter()
            .map(|it| [&it.id, &it.name, &it.user, &it.sluid].map(String::as_str))
            .collect();
        actual.sort_unstable();
        expected.sort_unstable();
        assert_eq!(actual, expected, "{}", capture.name);

        for outer in heads.iter().map(|it| it.label("id")) {
            let inner = heads.iter().find(|it| is_below(it.label("id"), outer));
            assert_eq!(inner, None, "{}: inside {outer}", capture.name);
        }
    }
}

#[test]
fn each_oom_kill_is_on_its_head_and_nowhere_else() {
    for capture in ALL.map(Capture::open) {
        let kills = capture.expected(|id| capture.counter(id, "memory.events", "oom_kill"));
        assert!(kills.len() >= 2, "{}: {kills:?}", capture.name);
        assert_eq!(capture.actual("container_oom_events_total"), kills);
    }
}

#[test]
fn processes_are_on_the_head() {
    for capture in ALL.map(Capture::open) {
        let expected = capture.expected(|head| {
            let lists = capture.subtree(head).into_iter();
            let counts = lists.map(|id| capture.file(&id, "cgroup.procs").lines().count());
            counts.sum::<usize>() as f64
        });
        assert_eq!(expected.len(), capture.workloads.len());
        let mut actual = capture.actual("container_processes");
        actual.retain(|id, _| expected.keys().any(|head| id == head || is_below(id, head)));
        assert_eq!(actual, expected);
    }
}

#[test]
fn throttling_under_cruns_repeated_quota_is_on_the_name() {
    let capture = Capture::open(PODMAN);
    let spinner = capture.workloads.iter().find(|it| it.name == "spinner");
    let head = spinner.unwrap().id.clone();
    let both =
        |key| [&head, &format!("{head}/container")].map(|id| capture.counter(id, "cpu.stat", key));

    let [scope, child] = both("throttled_usec");
    assert!(scope > 0.0 && child > 0.0);
    let seconds = capture.actual("container_cpu_cfs_throttled_seconds_total");
    assert_eq!(Vec::from_iter(seconds.keys()), [&head]);
    assert!((seconds[&head] - (scope + child) / 1e6).abs() < 1e-9);

    let [scope, child] = both("nr_throttled");
    assert_eq!(
        capture.actual("container_cpu_cfs_throttled_periods_total"),
        ById::from([(head, scope.max(child))])
    );
}

#[test]
fn a_refused_fork_is_on_the_container_alone() {
    let capture = Capture::open(PODMAN);
    let refused = capture.expected(|head| {
        let ids = capture.subtree(head).into_iter();
        ids.map(|id| capture.counter(&id, "pids.events.local", "max"))
            .sum()
    });
    assert_eq!(Vec::from_iter(refused.values()), [&1.0]);
    assert_eq!(capture.actual("cgstat_pids_refused_forks_total"), refused);
}

#[test]
fn jobs_have_squeues_number_and_cpus() {
    for capture in SLURMS.map(Capture::open) {
        let mut cpus = ById::new();
        for job in &capture.workloads {
            let labels = [
                ("id", job.id.as_str()),
                ("kind", "slurm_job"),
                ("slurm_job", &job.name),
                ("slurm_sluid", &job.sluid),
            ];
            for family in ["cgstat_workload_info", "cgstat_cgroup_info"] {
                let value = capture.scrape.value(family, &labels);
                assert_eq!(value, Some(1.0), "{family} {labels:?}");
            }
            cpus.insert(job.id.clone(), job.cpus.parse().unwrap());
        }
        assert_eq!(capture.actual("cgstat_cpuset_cpus"), cpus);
    }
}

#[test]
fn guests_have_the_traffic_of_their_own_network() {
    let capture = Capture::open(GUESTS);
    // nspawn's supervisor is in the guest's unit, but on the host's network.
    let guests = [
        ("lxc", "", "eth0"),
        ("nspawn", "/payload/init.scope", "host0"),
    ];
    for (kind, init, interface) in guests {
        let head = capture
            .scrape
            .select("cgstat_workload_info", &[("kind", kind)])[0]
            .label("id");
        let pid = capture.file(&format!("{head}{init}"), "cgroup.procs");
        let table = capture.path(&format!("/proc/{}/net/dev", pid.trim()));
        let table = fs::read_to_string(table).unwrap();
        let row = table.split_once(&format!("{interface}:")).unwrap().1;
        for (direction, column) in [("receive", 0), ("transmit", 8)] {
            let bytes: f64 = row.split_whitespace().nth(column).unwrap().parse().unwrap();
            assert!(bytes > 0.0);
            let family = format!("container_network_{direction}_bytes_total");
            let samples = capture.scrape.select(&family, &[("id", head)]);
            let actual = samples.iter().map(|it| (it.label("interface"), it.value));
            assert_eq!(Vec::from_iter(actual), [(interface, bytes)], "{head}");
        }
    }
}

#[test]
fn the_units_inside_nspawn_are_not_the_hosts() {
    let capture = Capture::open(GUESTS);
    let guests = capture
        .scrape
        .select("cgstat_workload_info", &[("kind", "nspawn")]);
    let inner = capture.subtree(guests[0].label("id")).split_off(1);
    assert!(inner.iter().any(|id| id.ends_with("/inner.service")));
    for id in &inner {
        assert!(capture.scrape.ids().contains(id.as_str()), "{id}");
        let info = capture.scrape.value("cgstat_cgroup_info", &[("id", id)]);
        assert_eq!(info, None, "{id}");
    }
}

#[test]
fn scrapes_equal_the_golden_ones() {
    for capture in ALL {
        if capture == PODMAN && !cfg!(feature = "podman-labels") {
            eprintln!("skipped: {capture} needs the feature podman-labels");
            continue;
        }
        assert_golden(capture);
    }
}
