//! A cgroup's metrics, listed without any metrics library.

use std::collections::HashSet;

use cgstat::samples::{self, Kind};
use cgstat::{Cgroup, Hierarchy};

use crate::support::Tree;

/// A host with a pod of 160 MiB and 0.2 CPUs, in which `app` uses 10 MiB and a sibling 100 MiB.
pub fn pod() -> Tree {
    Tree::new(&[
        (
            "proc/meminfo",
            "MemTotal: 4194304 kB\nMemAvailable: 2097152 kB\n",
        ),
        ("sys/devices/system/cpu/online", "0-3\n"),
        ("sys/fs/cgroup/cgroup.controllers", "cpu memory\n"),
        ("sys/fs/cgroup/pod/memory.max", "167772160\n"),
        ("sys/fs/cgroup/pod/memory.current", "115343360\n"),
        (
            "sys/fs/cgroup/pod/memory.stat",
            "anon 115343360\ninactive_file 0\nactive_file 0\n",
        ),
        ("sys/fs/cgroup/pod/cpu.max", "20000 100000\n"),
        (
            "sys/fs/cgroup/pod/cpu.stat",
            "nr_periods 10\nnr_throttled 9\nthrottled_usec 750000\n",
        ),
        ("sys/fs/cgroup/pod/app/memory.max", "max\n"),
        ("sys/fs/cgroup/pod/app/memory.high", "max\n"),
        ("sys/fs/cgroup/pod/app/memory.current", "10485760\n"),
        (
            "sys/fs/cgroup/pod/app/memory.stat",
            "anon 10485760\ninactive_file 0\nactive_file 0\n",
        ),
        ("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n"),
        (
            "sys/fs/cgroup/pod/app/cpu.stat",
            "usage_usec 200000\nnr_periods 0\nnr_throttled 0\n",
        ),
        (
            "sys/fs/cgroup/pod/app/cpu.stat.local",
            "throttled_usec 500000\n",
        ),
    ])
}

pub fn app(pod: &Tree) -> Cgroup {
    Hierarchy::under(pod.at(""))
        .unwrap()
        .cgroup("/pod/app")
        .unwrap()
}

/// The samples whose names have `part`, as lines.
fn lines(cgroup: &Cgroup, part: &str) -> Vec<String> {
    let all = samples::read(cgroup);
    let chosen = all.iter().filter(|sample| sample.name().contains(part));
    let line = |sample: &samples::Sample| {
        let labels = sample
            .labels()
            .map(|(name, value)| format!(" {name}={value}"));
        format!(
            "{}{} {}",
            sample.name(),
            String::from_iter(labels),
            sample.value()
        )
    };
    chosen.map(line).collect()
}

#[test]
fn a_cgroup_beside_a_sibling_and_under_a_quota() {
    assert_eq!(
        lines(&app(&pod()), ""),
        [
            "cgroup_budget_memory_available_bytes 52428800",
            "cgroup_budget_memory_limit_bytes 167772160",
            "cgroup_budget_cpu_cores 0.2",
            "cgroup_budget_unseen what=cgroups 0",
            "cgroup_budget_unseen what=ancestors 0",
            "cgroup_budget_unseen what=host_cache 0",
            "cgroup_cpu_usage_seconds_total 0.2",
            "cgroup_cpu_periods_total 0",
            "cgroup_cpu_throttled_periods_total 0",
            "cgroup_cpu_quota_periods_total levels_up=1 10",
            "cgroup_cpu_quota_throttled_periods_total levels_up=1 9",
            "cgroup_cpu_quota_throttled_seconds_total levels_up=1 0.75",
            "cgroup_cpu_effective_throttled_seconds_total 0.5",
            "cgroup_cpu_limit_cores 0.2",
            "cgroup_memory_usage_bytes 10485760",
            "cgroup_memory_working_set_bytes 10485760",
            "cgroup_memory_anon_bytes 10485760",
            "cgroup_memory_limit_bytes 167772160",
            "cgroup_read_error 0",
        ]
    );
}

#[test]
fn memory_high_narrows_the_budget() {
    let pod = pod();
    pod.write("sys/fs/cgroup/pod/app/memory.high", "50331648\n");
    assert_eq!(
        lines(&app(&pod), "high"),
        ["cgroup_memory_high_bytes 50331648"]
    );
    assert_eq!(
        lines(&app(&pod), "budget_memory"),
        [
            "cgroup_budget_memory_available_bytes 39845888",
            "cgroup_budget_memory_limit_bytes 50331648"
        ]
    );
}

#[test]
fn a_second_quota_has_its_own_series() {
    let pod = pod();
    pod.write(
        "sys/fs/cgroup/pod/app/cpu.stat",
        "nr_periods 2\nnr_throttled 2\n",
    );
    assert_eq!(
        lines(&app(&pod), "quota_throttled_periods"),
        [
            "cgroup_cpu_quota_throttled_periods_total levels_up=0 2",
            "cgroup_cpu_quota_throttled_periods_total levels_up=1 9",
        ]
    );
}

#[test]
fn hidden_ancestors_are_flagged() {
    let pod = pod();
    pod.write("sys/fs/cgroup/cgroup.events", "populated 1\n");
    assert_eq!(
        lines(&app(&pod), "unseen")[1],
        "cgroup_budget_unseen what=ancestors 1"
    );
}

#[test]
fn an_ancestors_bad_file_is_a_read_error() {
    for (file, text, lost) in [
        ("memory.current", "5x", "budget"),
        ("cpu.stat", "nr_periods x", "quota"),
    ] {
        let pod = pod();
        pod.write(format!("sys/fs/cgroup/pod/{file}"), text);
        assert!(lines(&app(&pod), lost).is_empty(), "{file}");
        assert_eq!(lines(&app(&pod), "error"), ["cgroup_read_error 1"]);
        assert_eq!(lines(&app(&pod), "usage").len(), 2);
    }
}

#[test]
fn families_follow_the_conventions_of_prometheus() {
    let mut names = HashSet::new();
    for family in samples::families() {
        assert!(names.insert(family.name()), "{family:?}");
        let is_counter = family.kind() == Kind::Counter;
        assert_eq!(family.name().ends_with("_total"), is_counter, "{family:?}");
    }
}

#[test]
fn the_guide_and_the_help_texts_name_only_metrics_that_exist() {
    let guide = include_str!("../../src/guide/exporting.md");
    let texts = samples::families()
        .map(samples::Family::help)
        .chain([guide]);
    let words = texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    for word in words.filter(|word| word.starts_with("cgroup_")) {
        let is_meant = |name: &str| name == word || word.ends_with('_') && name.starts_with(word);
        assert!(
            samples::families().any(|family| is_meant(family.name())),
            "{word}"
        );
    }
}
