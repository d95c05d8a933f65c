//! Scrapes of real kernels' trees: against cAdvisor's of the same moment, and against our own.

use std::collections::BTreeMap;
use std::fs;

use crate::support::capture::{TIMES, assert_golden, scrape};
use crate::support::{Scrape, fixture};

const KERNELS: [&str; 2] = ["v2-linux-6.12", "hybrid-linux-6.1"];
const RUNTIMES: [&str; 3] = ["docker-v2", "podman-v2", "cri-v2"];

/// The family, `id` and the labels that tell a cgroup's samples apart.
type Key = (String, String, Vec<String>);
type Series = BTreeMap<Key, f64>;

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

/// The number that follows `key` in one of a capture's files, on a line that starts with `row`.
fn kernels_number(capture: &str, file: &str, row: &str, key: &str) -> f64 {
    let text =
        fs::read_to_string(fixture(&format!("{capture}/root/sys/fs/cgroup/{file}"))).unwrap();
    let mut words = text
        .lines()
        .filter(|line| line.starts_with(row))
        .flat_map(|line| line.split([' ', '=']));
    words.find(|&word| word == key).unwrap();
    words.next().unwrap().parse().unwrap()
}

/// What our sample must be: cAdvisor's, but for the differences that docs/migration.md lists.
fn expected(capture: &str, (name, id, details): &Key, theirs: f64) -> Option<f64> {
    let is_v2 = !capture.starts_with("hybrid");
    let flat = |file: String, key: &str| Some(kernels_number(capture, &file, "", key));
    let in_place_of_zero = |ours| {
        assert_eq!(theirs, 0.0, "{capture} {name} {id}");
        ours
    };
    match name.strip_prefix("container_").unwrap() {
        // No source on disk.
        "health_state" | "memory_migrate" => None,
        // The captures have no process's descriptors, so only an empty cgroup has a count.
        "file_descriptors" | "sockets" => {
            let mount = if is_v2 { "" } else { "cpu,cpuacct" };
            let procs = format!("{capture}/root/sys/fs/cgroup/{mount}{id}/cgroup.procs");
            fs::read(fixture(&procs))
                .unwrap()
                .is_empty()
                .then_some(theirs)
        }
        // cAdvisor gives a constant 0, where we give the kernel's number.
        "memory_failcnt" if is_v2 => in_place_of_zero(flat(format!("{id}/memory.events"), "max")),
        "memory_kernel_usage" if is_v2 => {
            in_place_of_zero(flat(format!("{id}/memory.stat"), "kernel"))
        }
        name if name.starts_with("pressure_") && !is_v2 => {
            let resource = name.split('_').nth(1).unwrap();
            let row = if name.contains("waiting") {
                "some"
            } else {
                "full"
            };
            let file = format!("unified{id}/{resource}.pressure");
            in_place_of_zero(Some(kernels_number(capture, &file, row, "total") / 1e6))
        }
        // cAdvisor gives a constant 0, and the kernel has no such number.
        "hugetlb_max_usage_bytes" if is_v2 => in_place_of_zero(None),
        "memory_events_high_total"
        | "memory_events_max_total"
        | "memory_file_dirty_bytes"
        | "memory_file_writeback_bytes"
        | "memory_pgscan_total"
        | "memory_pgsteal_total"
            if !is_v2 =>
        {
            in_place_of_zero(None)
        }
        // cAdvisor repeats the cgroup's own faults under this scope.
        "memory_failures_total" if !is_v2 && details[1] == "hierarchy" => flat(
            format!("memory{id}/memory.stat"),
            &format!("total_{}", details[0]),
        ),
        _ => Some(theirs),
    }
}

#[track_caller]
fn assert_expected(capture: &str, ours: &Series, theirs: &Series) {
    for (key, &value) in theirs {
        let (ours, expected) = (ours.get(key).copied(), expected(capture, key, value));
        let is_equal = match ours.zip(expected) {
            Some((ours, expected)) => (ours - expected).abs() <= expected * 1e-12,
            None => ours == expected,
        };
        assert!(
            is_equal,
            "{capture} {key:?}: {ours:?} instead of {expected:?}; cAdvisor has {value}"
        );
    }
    let extra: Vec<_> = ours
        .keys()
        .filter(|key| !theirs.contains_key(key))
        .collect();
    assert!(extra.is_empty(), "{capture}: {extra:?}");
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
        assert!(
            theirs.len() > 400,
            "{capture}: only {} samples",
            theirs.len()
        );
        assert_expected(capture, &ours, &theirs);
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
        // Containers ran on between the two readings, but their memory and CPU time stood still.
        let is_compared = |name: &str, id: &str| {
            let families = [
                "container_spec_",
                "container_memory_",
                "container_cpu_usage",
                "container_cpu_cfs",
                "container_threads",
                "container_oom_events_total",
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
        assert_expected(capture, &ours, &theirs);
    }
}

#[test]
fn each_captured_kill_is_counted_once() {
    // The runtimes' one kill was in a container that had gone, and is not its parent's own.
    let captures = KERNELS.map(|capture| (capture, vec![("/demo/oom", 2.0)]));
    for (capture, expected) in captures.into_iter().chain(RUNTIMES.map(|it| (it, vec![]))) {
        let scrape = scrape(capture, &[]);
        let samples = scrape.select("container_oom_events_total", &[]);
        assert!(samples.len() > 3, "{capture}");
        let kills = samples.iter().filter(|it| it.value != 0.0);
        let kills: Vec<_> = kills.map(|it| (it.label("id"), it.value)).collect();
        assert_eq!(kills, expected, "{capture}");
    }
}

#[test]
fn our_own_families_have_the_kernels_numbers() {
    for capture in KERNELS {
        let scrape = scrape(capture, &[]);
        let value = |name, id| scrape.value(name, &[("id", id)]);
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

#[test]
fn scrapes_equal_the_golden_ones() {
    KERNELS.into_iter().chain(RUNTIMES).for_each(assert_golden);
}
