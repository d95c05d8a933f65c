//! A family has the same samples whichever others are left out.

use super::*;
use crate::support::{Rootfs, failure};

/// Each must be the same alone as in the full scrape. Returns the families that were compared.
fn compare_each(scrape: impl Fn(&[&str]) -> Scrape) -> BTreeSet<String> {
    let full = scrape(&[]);
    for family in families(&full) {
        let alone = scrape(&[&include(family)]);
        assert_eq!(alone.steady(|_| true), full.steady(|it| it.name == family));
        assert!(alone.errors().len() <= full.errors().len(), "{family}");
    }
    families(&full).into_iter().map(Into::into).collect()
}

/// Has the figures that no capture has.
fn rare_figures(is_v1: bool) -> Rootfs {
    let host = Rootfs::without_cgroups(tempfile::tempdir().unwrap());
    let write = |file: &str, text: &str| host.write(&format!("/sys/fs/cgroup/{file}"), text);
    if is_v1 {
        let mount =
            |name| format!("30 20 0:30 / /sys/fs/cgroup/{name} rw - cgroup cgroup rw,{name}\n");
        host.write("/proc/1/mountinfo", ["blkio", "memory"].map(mount).concat());
        for figure in ["serviced", "merged", "service_time", "queued"] {
            let rows = "8:0 Read 1\n8:0 Write 2\n8:0 Total 3\nTotal 3\n";
            write(&format!("blkio/a/blkio.io_{figure}_recursive"), rows);
        }
        // Without a hierarchy the cgroup's own figures count, and without a line swap is a difference.
        write("memory/a/memory.use_hierarchy", "0\n");
        write(
            "memory/a/memory.stat",
            "rss 1\ntotal_rss 2\nswap 3\ntotal_swap 4\n",
        );
        write("memory/b/memory.usage_in_bytes", "5\n");
        write("memory/b/memory.memsw.usage_in_bytes", "7\n");
    } else {
        host.cgroup("/a");
        let mounts =
            "1 0 8:0 / / rw - ext4 /dev/sda rw\n2 1 0:9 / /sys/fs/cgroup rw - cgroup2 none rw\n";
        host.write("/proc/self/mountinfo", mounts);
        write(
            "a/io.stat",
            "8:0 rbytes=1 cost.usage=2 cost.wait=3 cost.indebt=4 cost.indelay=5\n",
        );
        write("a/memory.high", "4096\n");
        // The root of a cgroup namespace has files that the host's lacks.
        write("memory.swap.current", "8192\n");
        write("memory.stat", "anon 1\nfile 2\n");
    }
    host
}

#[test]
#[cfg_attr(not(feature = "podman-labels"), ignore = "needs the feature")]
fn each_family_alone_has_the_samples_that_it_has_among_all() {
    let mut compared = BTreeSet::new();
    for name in CAPTURES {
        compared.extend(compare_each(|flags| {
            capture::scrape(name, &[&MORE_COLLECTORS, flags].concat())
        }));
    }
    for host in [true, false].map(rare_figures) {
        compared.extend(compare_each(|flags| host.once(flags)));
    }

    // The tests of workloads and of disks do the same for those that need a running exporter.
    let elsewhere = [
        "cgstat_exited_",
        "cgstat_cpu_peak_cores",
        "cgstat_memory_unreclaimable_peak_bytes",
        "cgstat_container_log_bytes",
        "cgstat_container_disk_age_seconds",
        "cgstat_container_volume_info",
        "cgstat_volume_",
        "cgstat_exporter_",
        "#",
    ];
    let released = include_str!("../../released-metrics.txt").lines();
    let mut left: Vec<_> = released.filter_map(|it| it.split(' ').next()).collect();
    left.retain(|it| {
        !compared.contains(*it) && !elsewhere.iter().any(|start| it.starts_with(start))
    });
    assert_eq!(left, [""; 0], "no scrape above has these families");
}

#[test]
fn usage_by_processor_stays_with_its_family() {
    let family = "container_cpu_usage_seconds_total";
    let [full, alone] = ["*", family]
        .map(|it| capture::scrape("hybrid-linux-6.1", &["--collector.percpu", &include(it)]));
    assert!(!alone.select(family, &[("cpu", "cpu00")]).is_empty());
    assert_eq!(alone.steady(|_| true), full.steady(|it| it.name == family));
}

#[test]
fn the_exporters_own_metrics_are_always_there() {
    let host = Rootfs::new();
    let (scrape, log) = host.once_with_log(&["--metrics.exclude=*,process_*"]);
    assert_eq!(families(&scrape), [].into());
    for family in ["cgstat_exporter_build_info", "process_start_time_seconds"] {
        assert!(scrape.value(family, &[]).is_some(), "{family}");
    }
    assert!(
        log.contains("--metrics.exclude=process_* has no effect"),
        "{log}"
    );
}

#[test]
fn a_misspelt_family_stops_the_exporter() {
    let (code, log) = failure(&["--once", "--metrics.include=container_cpu_*,memory_rss"]);
    assert_eq!(code, 2);
    assert!(
        log.contains("*memory_rss* would match container_memory_rss"),
        "{log}"
    );
}
