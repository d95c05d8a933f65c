//! What the exporter says when the kernel or its own confinement keeps something from it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::{Exporter, OBEY_PERMISSIONS, Rootfs};

const CONTROLLERS: &str = "/sys/fs/cgroup/cgroup.controllers";
const CONTAINER: &str =
    "docker-00000000000000000000000000000000000000000000000000000000000000ab.scope";

/// What a single scrape warns of, but for the names of containers, which these hosts do not have.
fn warnings(host: &Rootfs, flags: &[&str]) -> Vec<String> {
    let (_, log) = host.once_with_log(flags);
    let lines = log
        .lines()
        .filter(|it| it.contains("WARN") && !it.contains("name"));
    lines.map(Into::into).collect()
}

#[track_caller]
fn assert_quiet(host: &Rootfs, flags: &[&str]) {
    assert_eq!(warnings(host, flags), [""; 0]);
}

/// There has to be one warning, with these words, and the flag that it ends with has to clear it.
#[track_caller]
fn assert_warns(host: &Rootfs, words: &[&str]) {
    let found = warnings(host, &[]);
    let has_words = |line: &String| words.iter().all(|word| line.contains(word));
    assert!(found.len() == 1 && has_words(&found[0]), "{found:#?}");
    assert_quiet(host, &[found[0].rsplit(' ').next().unwrap()]);
}

/// Makes the tree that of a cgroup namespace.
fn confine(host: &Rootfs) {
    host.write("/sys/fs/cgroup/cgroup.type", "domain\n");
}

#[test]
fn a_raspberry_pi_is_told_how_to_turn_memory_on() {
    let host = Rootfs::new();
    host.write(CONTROLLERS, "cpuset cpu io pids\n");
    let cure = ["cgroup_enable=memory", "/boot/firmware/cmdline.txt"];
    assert_warns(&host, &cure);
    host.write("/proc/cmdline", "quiet cgroup_disable=memory\n");
    assert_warns(&host, &[cure[0], "remove any cgroup_disable=memory"]);
    let exporter = host.start(&[]);
    assert!(exporter.missing("controllers")[0].contains(cure[0]));
    assert_eq!(exporter.log().matches(cure[0]).count(), 1);

    host.write(
        "/proc/cmdline",
        "cgroup_disable=memory cgroup_enable=memory\n",
    );
    host.write(CONTROLLERS, "cpuset cpu io memory pids\n");
    assert_quiet(&host, &[]);
}

#[test]
fn each_controller_is_told_apart_as_disabled_not_built_or_not_delegated() {
    for (name, v1_name, config) in [
        ("cpu", "cpu", "CONFIG_CGROUP_SCHED"),
        ("io", "blkio", "CONFIG_BLK_CGROUP"),
        ("pids", "pids", "CONFIG_CGROUP_PIDS"),
        ("memory", "memory", "CONFIG_MEMCG"),
    ] {
        let host = Rootfs::new();
        host.cgroup("/init.scope");
        host.write(CONTROLLERS, "cpu io memory pids\n".replace(name, ""));
        assert_warns(&host, &[config]);
        confine(&host);
        assert_warns(&host, &["not delegated", &format!("+{name}")]);
        // No delegation helps a guest whose host has it off.
        host.write(
            "/proc/cgroups",
            format!("#subsys_name\n{v1_name}\t0\t9\t0\n"),
        );
        assert_warns(
            &host,
            &[&format!("{name} controller off"), "cgroup_disable="],
        );
    }
}

#[test]
fn a_v1_controller_is_either_off_or_not_mounted() {
    let host = Rootfs::without_cgroups(tempfile::tempdir().unwrap());
    let mount = |names: &str| {
        let row = |name| {
            host.write(&format!("/sys/fs/cgroup/{name}/tasks"), "");
            format!(
                "2 1 0:{} / /sys/fs/cgroup/{name} rw - cgroup none rw,{name}\n",
                str::len(name)
            )
        };
        host.write(
            "/proc/1/mountinfo",
            names.split(' ').map(row).collect::<String>(),
        );
    };
    mount("cpu,cpuacct blkio pids");
    host.write("/proc/cgroups", "memory\t0\t1\t0\n");
    assert_warns(&host, &["cgroup_enable=memory"]);
    host.write("/proc/cgroups", "memory\t0\t1\t1\ncpuacct\t0\t1\t1\n");
    assert_warns(&host, &["mount -t cgroup -o memory"]);
    mount("cpu blkio pids memory");
    assert_warns(&host, &["CPU times", "mount -t cgroup -o cpuacct"]);
    mount("cpu,cpuacct blkio pids memory");
    // Without a v2 tree, this option would bring no pressure.
    host.write("/proc/cmdline", "psi=0\n");
    assert_quiet(&host, &[]);
}

#[test]
fn delegation_to_a_user_matters_only_while_they_run_a_container() {
    let host = Rootfs::new();
    let manager = "/user.slice/user-1000.slice/user@1000.service";
    let delegate = |names| {
        host.write(
            &format!("/sys/fs/cgroup{manager}/cgroup.controllers"),
            names,
        )
    };
    host.cgroup(&format!("{manager}/app.slice/editor.service"));
    delegate("memory pids\n");
    let exporter = host.start(&[]);
    assert_eq!(exporter.missing("controllers"), [""; 0]);
    let container = exporter.paused(|| {
        let container = host.cgroup(&format!("{manager}/user.slice/{CONTAINER}"));
        delegate("memory pids\n");
        container
    });
    assert_eq!(exporter.missing("controllers").len(), 1);
    assert_warns(
        &host,
        &["block I/O", "rootless", "Delegate=cpu io memory pids"],
    );
    delegate("io memory pids\n");
    assert_quiet(&host, &[]);
    host.remove_cgroup(&container);
    assert_eq!(exporter.missing("controllers"), [""; 0]);
}

#[test]
fn pressure_is_asked_for_only_where_a_boot_option_brings_it() {
    let host = Rootfs::new();
    host.write("/proc/sys/kernel/osrelease", "6.1\n");
    host.write("/boot/config-6.1", "# CONFIG_PSI is not set\n");
    assert_quiet(&host, &[]);
    host.write(
        "/boot/config-6.1",
        "CONFIG_PSI=y\nCONFIG_PSI_DEFAULT_DISABLED=y\n",
    );
    assert_warns(&host, &["psi=1"]);
    host.write("/boot/config-6.1", "CONFIG_PSI=y\n");
    host.write("/proc/cmdline", "ro psi=0\n");
    assert_warns(&host, &["psi=1"]);
    host.write("/proc/pressure/cpu", "some total=1\n");
    host.write("/proc/cmdline", "psi=1 cgroup_disable=rdma,pressure\n");
    assert_warns(&host, &["remove cgroup_disable=pressure"]);
    host.write("/proc/cmdline", "psi=1\n");
    assert_quiet(&host, &[]);
}

#[test]
fn a_container_that_sees_only_its_own_cgroup_is_told_so() {
    let host = Rootfs::new();
    confine(&host);
    host.write("/proc/1/environ", "PATH=/bin\0container=podman\0");
    let causes = host.start(&[]).missing("cgroups");
    assert!(causes[0].contains("/sys/fs/cgroup:/rootfs/sys/fs/cgroup:ro"));
    let tree = host.path("/sys/fs/cgroup");
    assert_quiet(&host, &["--path.cgroupfs", tree.to_str().unwrap()]);
}

#[test]
fn a_guests_own_tree_is_no_cause_for_a_warning() {
    let with_systemd = Rootfs::new();
    with_systemd.cgroup("/init.scope");
    // Nor is a copy of a tree that comes without a copy of procfs.
    fs::remove_dir_all(with_systemd.path("/proc")).unwrap();
    let without_cgroups = Rootfs::new();
    without_cgroups.write("/proc/1/environ", "TERM=linux\0container=lxc\0");
    for guest in [with_systemd, without_cgroups] {
        confine(&guest);
        assert_quiet(&guest, &[]);
    }
}

#[test]
fn traffic_needs_the_hosts_procfs() {
    let host = Rootfs::new();
    host.process(1, "/");
    let table = "2 1 0:9 /../.. /sys/fs/cgroup rw - cgroup2 none rw\n";
    host.write("/proc/self/mountinfo", table);
    assert_warns(&host, &["network counters", "-v /proc:/rootfs/proc:ro"]);
    host.process(1, "/../../init.scope");
    assert_quiet(&host, &[]);
}

#[test]
fn a_root_without_procfs_is_said_once_beside_the_kernels_cgroups() {
    let host = Rootfs::new();
    fs::remove_dir_all(host.path("/proc")).unwrap();
    let exporter = host.start(&["--path.cgroupfs=/sys/fs/cgroup", "--cgroup.max-depth=0"]);
    let mount = format!("-v /proc:{}:ro", host.path("/proc").display());
    assert!(exporter.missing("traffic")[0].contains(&mount));
    assert!(!exporter.log().contains("meminfo"));
}

#[test]
fn hidden_processes_are_blamed_on_hidepid() {
    let host = Rootfs::new();
    host.process(1, "/init.scope");
    let chmod =
        |mode| fs::set_permissions(host.path("/proc/1/net"), fs::Permissions::from_mode(mode));
    chmod(0o000).unwrap();
    let exporter = Exporter::start_after(OBEY_PERMISSIONS, &[&host.flag(), "--collector.process"]);
    let causes = ["traffic", "descriptors"].map(|topic| exporter.missing(topic).concat());
    chmod(0o700).unwrap();
    assert!(causes.iter().all(|it| it.contains("hidepid")), "{causes:?}");
}

#[test]
fn a_guests_traffic_needs_the_hosts_pid_namespace() {
    let host = Rootfs::new();
    // The host's procfs knows the exporter by another PID.
    symlink("1", host.path("/proc/self")).unwrap();
    host.cgroup("/qemu.slice/100.scope");
    let log = || host.once_with_log(&[]).1;
    assert!(!log().contains("--pid=host"));
    host.cgroup("/lxc.payload.web");
    assert!(log().contains("--pid=host"));
    fs::remove_file(host.path("/proc/self")).unwrap();
    assert!(!log().contains("--pid=host"));
}

#[test]
fn descriptors_are_missing_only_while_a_process_is_out_of_sight() {
    let host = Rootfs::new();
    let procs = format!("/sys/fs/cgroup{}/cgroup.procs", host.cgroup("/a"));
    host.write(&procs, "0\n");
    let exporter = Exporter::start_after(OBEY_PERMISSIONS, &[&host.flag(), "--collector.process"]);
    assert!(exporter.missing("descriptors")[0].contains("--pid=host"));

    let folder = host.path("/proc/7/fd");
    fs::create_dir_all(&folder).unwrap();
    symlink("socket:[1]", folder.join("0")).unwrap();
    fs::write(host.path(&procs), "7\n").unwrap();
    for (mode, cure) in [(0o000, "CAP_DAC_READ_SEARCH"), (0o700, "")] {
        fs::set_permissions(&folder, fs::Permissions::from_mode(mode)).unwrap();
        let causes = exporter.missing("descriptors").concat();
        assert!(
            causes.contains(cure) && causes.is_empty() == cure.is_empty(),
            "{causes}"
        );
    }
}
