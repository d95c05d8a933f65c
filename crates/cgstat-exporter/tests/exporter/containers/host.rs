//! The machine, its network, filesystems, devices and processes.

use std::os::unix::fs::symlink;

use nix::sys::statvfs::statvfs;

use super::*;

#[test]
fn cores_are_counted_per_socket_and_again_when_processors_change() {
    let host = Rootfs::new();
    let write_cpuinfo = |cpus: &[(u32, u32)]| {
        let blocks = cpus.iter().map(|(socket, core)| {
            format!("processor\t: 0\nphysical id\t: {socket}\ncore id\t\t: {core}\n\n")
        });
        host.write("/proc/cpuinfo", blocks.collect::<String>());
    };
    write_cpuinfo(&[(0, 0), (0, 0), (0, 1), (1, 0), (1, 1)]);
    host.write("/sys/devices/system/cpu/online", "0-3,8\n");
    let exporter = host.start(&[]);
    let counts = || {
        let scrape = exporter.scrape();
        [
            "machine_cpu_cores",
            "machine_cpu_physical_cores",
            "machine_cpu_sockets",
            "machine_scrape_error",
        ]
        .map(|family| scrape.value(family, &[]))
    };
    assert_eq!(counts(), [5.0, 4.0, 2.0, 0.0].map(Some));

    // As on ARM, where only sysfs has the topology.
    host.write("/proc/cpuinfo", "processor\t: 0\n\nprocessor\t: 1\n");
    for cpu in 0..2 {
        host.write(
            &format!("/sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id"),
            "-1\n",
        );
        host.write(
            &format!("/sys/devices/system/cpu/cpu{cpu}/topology/core_id"),
            format!("{cpu}\n"),
        );
    }
    host.write("/sys/devices/system/cpu/online", "0-1\n");
    assert_eq!(counts(), [2.0, 2.0, 1.0, 0.0].map(Some));
    host.write("/sys/devices/system/cpu/online", "0-4000000000\n");
    assert_eq!(counts(), [None, None, None, Some(1.0)]);
}

#[test]
fn the_machine_is_labelled_with_its_ids_and_versions() {
    let host = Rootfs::new();
    host.write("/proc/meminfo", "MemTotal:  2 kB\n");
    host.write("/etc/machine-id", "\n");
    host.write("/var/lib/dbus/machine-id", "dbus\n");
    host.write("/proc/device-tree/system-id", "tree\0");
    host.write("/usr/lib/os-release", "NAME=x\nPRETTY_NAME=\"Some OS 1\"\n");
    let scrape = host.once(&[]);
    assert_eq!(
        scrape.value(
            "machine_memory_bytes",
            &[("machine_id", "dbus"), ("system_uuid", "tree")]
        ),
        Some(2048.0)
    );
    assert_eq!(scrape.value("machine_swap_bytes", &[]), None);
    assert_eq!(
        values_of(&scrape, "cadvisor_version_info", "osVersion"),
        ["Some OS 1"]
    );
}

#[test]
fn a_bad_interface_line_costs_only_itself() {
    let host = Rootfs::new();
    let row = |name| format!("{name}:18446744073709551615 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16\n");
    let rows = ["eth0", "lo", "Veth1", "docker0", "br-1", "eth0"]
        .map(row)
        .concat();
    host.write(
        "/proc/1/net/dev",
        format!("head\nhead\nbad: 1 x\nno colon\n{rows}cut: 1 2 3 4 5 6 7 8 9 10 11 1"),
    );
    let scrape = host.once(&[]);
    assert_eq!(values_of(&scrape, RECEIVED, "interface"), ["br-1", "eth0"]);
    assert_eq!(errors(&scrape, "parse"), 1.0);
    assert_eq!(
        errors(&host.once(&["--no-collector.network"]), "parse"),
        0.0
    );
}

#[test]
fn a_containers_own_network_is_not_passed_off_as_the_hosts() {
    let in_docker = format!("/docker/{}", id(10));
    for (init, mounted, is_hosts) in [
        ("/", "/", true),
        ("/../../init.scope", "/../..", true),
        ("/", "/../..", false),
        (&in_docker, "/", false),
    ] {
        let host = Rootfs::new();
        host.process(1, init);
        host.write(
            "/proc/self/mountinfo",
            format!("2 1 0:9 {mounted} /sys/fs/cgroup rw - cgroup2 none rw\n"),
        );
        let scrape = host.once(&[&format!(
            "--path.cgroupfs={}",
            host.path("/sys/fs/cgroup").display()
        )]);
        assert_eq!(
            scrape.value(RECEIVED, &[("id", "/")]).is_some(),
            is_hosts,
            "{init} {mounted}"
        );
    }
}

#[test]
fn local_filesystems_are_reported_and_devices_are_named_once() {
    let host = Rootfs::new();
    let mounts = [
        "1 0 253:0 / / rw - ext4 /dev/mapper/root rw",
        "2 1 0:9 / /sys/fs/cgroup rw - cgroup2 none rw",
        "3 1 0:10 / /proc rw - nfs server:/ rw",
        "4 1 7:0 / /absent rw - ext4 /dev/loop0 rw",
        "5 1 9:9 / /also-absent rw - ext4 /dev/dm-0 rw\n",
    ];
    host.write("/proc/self/mountinfo", mounts.join("\n"));
    for (name, number) in [
        ("dm-0", "253:0"),
        ("loop0", "7:0"),
        ("loop1", "7:1"),
        ("nvme0c0n1", "259:0"),
    ] {
        host.write(&format!("/sys/block/{name}/dev"), format!("{number}\n"));
    }
    host.write("/sys/block/nvme0c0n1/hidden", "1\n");
    let rows = ["253:0", "7:0", "7:1", "259:0", "9:9"]
        .map(|device| format!("{device} rbytes=1 wbytes=1 rios=1 wios=1\n"));
    host.write("/sys/fs/cgroup/io.stat", rows.concat());
    let scrape = host.once(&[]);
    assert_eq!(
        values_of(&scrape, "container_fs_reads_total", "device"),
        ["/dev/dm-0", "/dev/loop0", "259:0", "7:1", "9:9"]
    );
    assert_eq!(
        values_of(&scrape, "container_fs_usage_bytes", "device"),
        ["/dev/mapper/root"]
    );
    let stats = statvfs(&host.path("")).unwrap();
    assert_eq!(
        scrape.value("container_fs_limit_bytes", &[("id", "/")]),
        Some(stats.blocks() as f64 * stats.fragment_size() as f64)
    );
}

#[test]
fn descriptors_are_counted_only_where_every_process_is_in_sight() {
    let host = Rootfs::new();
    for (cgroup, procs) in [
        ("/seen", "10\n11\n12\n"),
        ("/hidden", "13\n0\n"),
        ("/empty", ""),
    ] {
        host.write(
            &format!("/sys/fs/cgroup{}/cgroup.procs", host.cgroup(cgroup)),
            procs,
        );
    }
    for pid in [10, 11] {
        let folder = host.path(&format!("/proc/{pid}/fd"));
        fs::create_dir_all(&folder).unwrap();
        for (number, target) in ["/dev/null", "socket:[7]", "sock"].iter().enumerate() {
            symlink(target, folder.join(number.to_string())).unwrap();
        }
    }
    host.write(
        "/proc/1/limits",
        "Max processes  5  5  processes\nMax open files  unlimited  unlimited  files\n",
    );
    let scrape = host.once(&["--collector.process"]);
    let counts = |cgroup| {
        ["container_file_descriptors", "container_sockets"]
            .map(|family| scrape.value(family, &[("id", cgroup)]))
    };
    assert_eq!(
        ["/seen", "/hidden", "/empty"].map(counts),
        [[Some(6.0), Some(2.0)], [None, None], [Some(0.0), Some(0.0)]]
    );
    assert_eq!(
        scrape.value(
            "container_ulimits_soft",
            &[("id", "/"), ("ulimit", "max_open_files")]
        ),
        Some(-1.0)
    );
}
