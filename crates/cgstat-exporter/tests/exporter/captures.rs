//! Scrapes of real kernels' trees: against cAdvisor's of the same moment, and against our own.

use std::collections::BTreeMap;
use std::fs;

use crate::support::{Scrape, fixture, once};

const KERNELS: [&str; 2] = ["v2-linux-6.12", "hybrid-linux-6.1"];
const RUNTIMES: [&str; 3] = ["docker-v2", "podman-v2", "cri-v2"];

/// Families that follow the clock, or file times that a checkout does not keep.
const TIMES: [&str; 3] = [
    "container_last_seen",
    "container_creation_time_seconds",
    "container_start_time_seconds",
];

fn scrape(capture: &str, flags: &[&str]) -> Scrape {
    let rootfs = format!("--path.rootfs={}", fixture(&format!("{capture}/root")));
    once(&[&[rootfs.as_str()], flags].concat())
}

/// By family, `id` and the labels that tell a cgroup's samples apart.
type Series = BTreeMap<(String, String, Vec<String>), f64>;

fn series(scrape: &Scrape, is_wanted: impl Fn(&str, &str) -> bool) -> Series {
    let details = [
        "cpu",
        "device",
        "major",
        "minor",
        "operation",
        "failure_type",
        "scope",
        "pagesize",
        "node",
        "type",
    ];
    let samples = scrape
        .samples
        .iter()
        .filter(|it| it.name.starts_with("container_") && !TIMES.contains(&&*it.name));
    samples
        .filter(|it| is_wanted(&it.name, it.label("id")))
        .map(|it| {
            let details = details
                .iter()
                .map(|name| it.label(name).to_owned())
                .filter(|value| !value.is_empty());
            (
                (
                    it.name.clone(),
                    it.label("id").to_owned(),
                    details.collect(),
                ),
                it.value,
            )
        })
        .collect()
}

/// cAdvisor's samples, given the type lines that the capture leaves out.
fn cadvisor(capture: &str) -> Scrape {
    let (mut text, mut family) = (String::new(), "");
    let samples = fs::read_to_string(fixture(&format!("{capture}/cadvisor.prom"))).unwrap();
    for line in samples.lines() {
        let name = line.split(['{', ' ']).next().unwrap();
        if std::mem::replace(&mut family, name) != name {
            text += &format!("# HELP {name} -\n# TYPE {name} gauge\n");
        }
        text += &format!("{line}\n");
    }
    Scrape::parse(&text)
}

/// Why our sample may differ from cAdvisor's. Each is in docs/migration.md.
fn is_listed_difference(
    is_v2: bool,
    (name, _, details): &(String, String, Vec<String>),
    ours: Option<f64>,
    theirs: f64,
) -> bool {
    match name.strip_prefix("container_").unwrap() {
        // No source on disk, or none in the capture.
        "health_state" | "memory_migrate" | "file_descriptors" | "sockets" => ours.is_none(),
        // cAdvisor gives a constant 0, where we give the kernel's number.
        "memory_failcnt" | "memory_kernel_usage" if is_v2 => theirs == 0.0 && ours.is_some(),
        name if name.starts_with("pressure_") && !is_v2 => theirs == 0.0 && ours.is_some(),
        // cAdvisor gives a constant 0, and the kernel has no such number.
        "hugetlb_max_usage_bytes" if is_v2 => theirs == 0.0 && ours.is_none(),
        "memory_events_high_total"
        | "memory_events_max_total"
        | "memory_file_dirty_bytes"
        | "memory_file_writeback_bytes"
        | "memory_pgscan_total"
        | "memory_pgsteal_total"
            if !is_v2 =>
        {
            theirs == 0.0 && ours.is_none()
        }
        // cAdvisor repeats the cgroup's own faults under this scope.
        "memory_failures_total" if !is_v2 && details[1] == "hierarchy" => ours >= Some(theirs),
        // cAdvisor counts reports in the kernel's log, from its own start.
        "oom_events_total" => ours >= Some(theirs),
        _ => false,
    }
}

#[test]
fn still_cgroups_have_cadvisors_values() {
    for capture in KERNELS {
        let is_still = |_: &str, id: &str| id.starts_with("/demo");
        let ours = series(
            &scrape(capture, &["--collector.process", "--collector.hugetlb"]),
            is_still,
        );
        let theirs = series(&cadvisor(capture), is_still);
        let mut equal = 0;
        for (key, &value) in &theirs {
            let our_value = ours.get(key).copied();
            if our_value.is_some_and(|ours| (ours - value).abs() <= value * 1e-12) {
                equal += 1;
            } else {
                let is_listed =
                    is_listed_difference(capture.starts_with("v2"), key, our_value, value);
                assert!(
                    is_listed,
                    "{capture} {key:?}: {our_value:?}, but cAdvisor has {value}"
                );
            }
        }
        assert!(equal > 400, "{capture}: only {equal} samples were compared");
        let extra: Vec<_> = ours
            .keys()
            .filter(|key| !theirs.contains_key(key))
            .collect();
        assert!(extra.is_empty(), "{capture}: {extra:?}");
    }
}

#[test]
fn containers_have_cadvisors_limits_and_usage() {
    for capture in RUNTIMES {
        let theirs = cadvisor(capture);
        let named: Vec<_> = theirs
            .samples
            .iter()
            .filter(|it| !it.label("name").is_empty())
            .map(|it| it.label("id"))
            .collect();
        // Containers ran on between the two readings, but memory stood still and CPU time nearly so.
        let is_compared = |name: &str, id: &str| {
            let families = [
                "container_spec_",
                "container_memory_",
                "container_cpu_usage",
                "container_cpu_cfs",
                "container_threads",
            ];
            named.contains(&id) && families.iter().any(|prefix| name.starts_with(prefix))
        };
        let ours = series(&scrape(capture, &[]), is_compared);
        let theirs = series(&theirs, is_compared);
        assert!(
            theirs.len() > 80,
            "{capture}: only {} samples",
            theirs.len()
        );
        for (key, &value) in &theirs {
            let our_value = ours.get(key).copied();
            let is_equal = our_value.is_some_and(|ours| (ours - value).abs() <= value * 1e-12);
            assert!(
                is_equal || is_listed_difference(true, key, our_value, value),
                "{capture} {key:?}: {our_value:?}, but cAdvisor has {value}"
            );
        }
    }
}

#[test]
fn fixed_families_have_the_kernels_numbers() {
    for (capture, failures) in KERNELS.into_iter().zip(["memory.events", "memory.failcnt"]) {
        let scrape = scrape(capture, &[]);
        let value = |name, id| scrape.value(name, &[("id", id)]);
        assert_eq!(value("container_oom_events_total", "/demo/oom"), Some(2.0));
        assert_eq!(value("container_oom_events_total", "/demo"), Some(0.0));
        assert!(
            value("container_memory_failcnt", "/demo/oom") > Some(0.0),
            "{failures}"
        );
        assert!(
            value(
                "container_pressure_cpu_waiting_seconds_total",
                "/demo/throttled"
            ) > Some(1.0)
        );
        assert_eq!(
            value("cgstat_cpu_effective_quota_cores", "/demo/throttled"),
            Some(0.1)
        );
        assert_eq!(
            value("cgstat_pids_refused_forks_total", "/demo/pids"),
            Some(1.0)
        );
    }
}

#[test]
fn the_default_scrape_is_at_most_a_quarter_larger_than_cadvisors() {
    // The captures have groups that cAdvisor leaves off by default.
    let optional = [
        "hugetlb",
        "processes",
        "file_descriptors",
        "sockets",
        "threads",
        "ulimits",
        "memory_migrate",
    ];
    for capture in KERNELS.into_iter().chain(RUNTIMES) {
        let is_default = |name: &str| {
            !optional
                .iter()
                .any(|group| name.starts_with(&format!("container_{group}")))
        };
        let theirs = cadvisor(capture)
            .samples
            .iter()
            .filter(|it| is_default(&it.name))
            .count();
        let ours = scrape(capture, &[]).samples.len();
        assert!(
            ours * 4 <= theirs * 5,
            "{capture}: {ours} series against {theirs}"
        );
    }
}

/// `UPDATE_EXPECTED=1 cargo test` rewrites the files.
#[test]
fn scrapes_equal_the_golden_ones() {
    for capture in KERNELS.into_iter().chain(RUNTIMES) {
        let flags = [
            "--collector.hugetlb",
            "--collector.memory_numa",
            "--collector.process",
            "--no-collector.filesystem",
        ];
        let is_stable = |line: &&str| {
            !["#", "cgstat_exporter_", "process_"]
                .iter()
                .chain(&TIMES)
                .any(|prefix| line.starts_with(prefix))
        };
        let actual: String = scrape(capture, &flags)
            .text
            .split_inclusive('\n')
            .filter(is_stable)
            .collect();
        let path = fixture(&format!("{capture}/golden.prom"));
        if std::env::var_os("UPDATE_EXPECTED").is_some() {
            fs::write(&path, &actual).unwrap();
        }
        let golden = fs::read_to_string(&path).unwrap();
        let difference = actual
            .lines()
            .zip(golden.lines())
            .find(|(actual, golden)| actual != golden);
        assert!(
            actual == golden,
            "{capture} differs from its golden scrape, first at {difference:?}"
        );
    }
}
