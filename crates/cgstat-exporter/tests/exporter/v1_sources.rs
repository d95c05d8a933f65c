//! Figures that v1 and hybrid hosts keep in one of several places.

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
