//! Figures that v1 and hybrid hosts keep in one of several places.

use std::fs;

use tempfile::TempDir;

use crate::support::{Rootfs, Scrape};

fn host(files: &[(&str, &str)]) -> Rootfs {
    let host = Rootfs::without_cgroups(TempDir::new().unwrap());
    for (path, contents) in files {
        host.write(&format!("/sys/fs/cgroup/{path}"), contents);
    }
    host
}

/// Takes the files of the cgroup `/a` by the middle of their names, as in `bfq.io_serviced`.
fn scrape_blkio(files: &[(&str, &str)]) -> Scrape {
    let host = host(&[("blkio/blkio.throttle.io_serviced", "Total 0\n")]);
    for (name, contents) in files {
        host.write(
            &format!("/sys/fs/cgroup/blkio/a/blkio.{name}_recursive"),
            contents,
        );
    }
    host.once(&[])
}

fn by_device<'a>(scrape: &'a Scrape, family: &str) -> Vec<(&'a str, f64)> {
    let samples = scrape.select(family, &[("id", "/a")]).into_iter();
    let mut values: Vec<_> = samples.map(|it| (it.label("device"), it.value)).collect();
    values.sort_by_key(|(device, _)| *device);
    values
}

#[test]
fn each_device_has_the_first_io_policy_that_lists_it() {
    let scrape = scrape_blkio(&[
        ("bfq.io_serviced", "8:0 Read 1\nTotal 1\n"),
        ("io_serviced", "8:0 Read 20\n8:16 Read 21\nTotal 41\n"),
        (
            "throttle.io_serviced",
            "8:0 Read 30\n8:16 Read 31\n8:32 Read 32\nTotal 93\n",
        ),
        ("bfq.io_service_bytes", "8:0 Read 100\nTotal 100\n"),
        (
            "io_service_bytes",
            "8:0 Read 200\n8:16 Read 201\nTotal 401\n",
        ),
        (
            "throttle.io_service_bytes",
            "8:0 Read 300\n8:16 Read 301\n8:32 Read 302\nTotal 903\n",
        ),
    ]);
    assert_eq!(
        by_device(&scrape, "container_fs_reads_total"),
        [("8:0", 1.0), ("8:16", 21.0), ("8:32", 32.0)]
    );
    for family in [
        "container_fs_reads_bytes_total",
        "container_blkio_device_usage_total",
    ] {
        assert_eq!(
            by_device(&scrape, family),
            [("8:0", 100.0), ("8:16", 201.0), ("8:32", 302.0)]
        );
    }
}

#[test]
fn each_figure_has_the_first_io_policy_that_keeps_it() {
    let scrape = scrape_blkio(&[
        ("bfq.io_serviced", "8:0 Read 1\nTotal 1\n"),
        ("io_merged", "8:0 Read 2\nTotal 2\n"),
        ("io_service_time", "8:0 Read 3000000000\nTotal 3000000000\n"),
        ("throttle.io_serviced", "8:0 Read 30\nTotal 30\n"),
        ("throttle.io_service_bytes", "8:0 Read 4\nTotal 4\n"),
    ]);
    let figures = ["reads", "reads_merged", "read_seconds", "reads_bytes"];
    assert_eq!(
        figures.map(|figure| by_device(&scrape, &format!("container_fs_{figure}_total"))),
        [1.0, 2.0, 3.0, 4.0].map(|value| [("8:0", value)])
    );
}

/// Of its two services, only `/counted.service` has `CPUAccounting`.
fn hybrid_host() -> Rootfs {
    let stat = "usage_usec 7000000\nuser_usec 4000000\nsystem_usec 3000000\n";
    host(&[
        ("memory/memory.usage_in_bytes", "4096\n"),
        ("memory/mail.service/memory.usage_in_bytes", "4096\n"),
        ("cpu,cpuacct/cpuacct.usage", "20000000000\n"),
        ("cpu,cpuacct/counted.service/cpuacct.usage", "9000000000\n"),
        (
            "cpu,cpuacct/counted.service/cpuacct.stat",
            "user 800\nsystem 100\n",
        ),
        ("unified/cgroup.controllers", "\n"),
        ("unified/mail.service/cpu.stat", stat),
        ("unified/counted.service/cpu.stat", stat),
    ])
}

fn cpu_times(scrape: &Scrape, path: &str) -> [Option<f64>; 3] {
    ["usage", "user", "system"].map(|mode| {
        scrape.value(
            &format!("container_cpu_{mode}_seconds_total"),
            &[("id", path)],
        )
    })
}

#[test]
fn a_hybrid_cgroup_without_cpuacct_has_the_cpu_time_of_the_v2_tree() {
    let host = hybrid_host();
    for flags in [
        &[][..],
        &["--collector.disable-defaults", "--collector.cpu"],
        &["--collector.percpu"],
    ] {
        let scrape = host.once(flags);
        assert_eq!(
            cpu_times(&scrape, "/mail.service"),
            [7.0, 4.0, 3.0].map(Some),
            "{flags:?}"
        );
        assert_eq!(
            cpu_times(&scrape, "/counted.service"),
            [9.0, 8.0, 1.0].map(Some),
            "{flags:?}"
        );
    }
}

#[test]
fn the_exit_of_a_hybrid_cgroup_without_cpuacct_has_its_cpu_time() {
    let host = hybrid_host();
    let exporter = host.start(&[]);
    for mount in ["memory", "unified"] {
        fs::remove_dir_all(host.path(&format!("/sys/fs/cgroup/{mount}/mail.service"))).unwrap();
    }
    let used = exporter.scrape().value(
        "cgstat_exited_cpu_usage_seconds",
        &[("id", "/mail.service")],
    );
    assert_eq!(used, Some(7.0));
}

#[test]
fn the_v2_tree_does_not_stand_in_for_a_faulty_cpuacct() {
    let host = hybrid_host();
    host.write(
        "/sys/fs/cgroup/cpu,cpuacct/counted.service/cpuacct.usage",
        "junk\n",
    );
    let scrape = host.once(&[]);
    assert_eq!(
        cpu_times(&scrape, "/counted.service"),
        [None, Some(8.0), Some(1.0)]
    );
    assert_eq!(scrape.errors(), [("parse", 1.0)]);
}
