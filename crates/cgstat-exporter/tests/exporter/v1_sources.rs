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
