//! Hosts with very many mounts, devices, interfaces or users.

use std::fs;
use std::ops::Range;
use std::time::Duration;

use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;

use crate::support::{Exporter, Rootfs, Scrape, command, eventually};

const RECEIVED: &str = "container_network_receive_bytes_total";
const READS: &str = "container_fs_reads_total";
const ROOT_MOUNTS: &str =
    "1 0 254:0 / / rw - ext4 /dev/root rw\n2 1 0:9 / /sys/fs/cgroup rw - cgroup2 none rw\n";
/// As `docs/limits.md` states them.
const OWN_ROWS: u32 = 32;
const SHARED_ROWS: u32 = 100_000;

fn text(numbers: Range<u32>, line: impl Fn(u32) -> String) -> String {
    numbers.map(|number| line(number) + "\n").collect()
}

/// The CPU time that it takes to start and read everything once.
fn cost(host: &Rootfs) -> Duration {
    let exporter = Exporter::start_after("ulimit -t 20", &[&host.flag()]);
    let clock = clock_getcpuclockid(Pid::from_raw(exporter.pid().cast_signed()));
    clock_gettime(clock.unwrap()).unwrap().into()
}

/// Twenty times the size may cost fifty times as much. Quadratic work would cost 400 times.
#[track_caller]
fn assert_linear(size: u32, host: impl Fn(u32) -> Rootfs) {
    let [small, large] = [size, size * 20].map(|size| cost(&host(size)));
    assert!(large < small * 50, "{small:?}, and then {large:?}");
}

fn with_mounts(count: u32, line: impl Fn(u32) -> String) -> Rootfs {
    let host = Rootfs::new();
    let table = ROOT_MOUNTS.to_owned() + &text(3..3 + count, line);
    host.write("/proc/self/mountinfo", table);
    host
}

fn io_stat(devices: Range<u32>) -> String {
    text(devices, |minor| format!("8:{minor} rios=1"))
}

fn net_dev(prefix: &str, count: u32, bytes: u32) -> String {
    let row = |name: String| format!("{name}: {bytes} 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16");
    let rows = text(1..count, |number| row(format!("{prefix}{number}")));
    format!("head\nhead\n{}\n{rows}", row("eth0".into()))
}

/// Adds a container whose process has this PID, and returns the path of its table of interfaces.
fn add_container(host: &Rootfs, pid: u32) -> String {
    host.process(pid, &host.cgroup(&format!("/docker/{pid:064x}")));
    host.write(
        &format!("/var/lib/docker/containers/{pid:064x}/config.v2.json"),
        format!(r#"{{"Name": "/c{pid}", "State": {{"Pid": {pid}, "Running": true}}}}"#),
    );
    format!("/proc/{pid}/net/dev")
}

/// The kernel shows one inode to all processes of a network namespace.
fn add_container_on_host_network(host: &Rootfs, pid: u32) {
    let table = host.path(&add_container(host, pid));
    fs::remove_file(&table).unwrap();
    fs::hard_link(host.path("/proc/1/net/dev"), table).unwrap();
}

#[test]
fn filesystems_and_their_devices_cost_linear_time() {
    assert_linear(300, |count| {
        let line = |id| format!("{id} 1 8:{id} / /{id} rw - ext4 /dev/mapper/volume{id} rw");
        let host = with_mounts(count, line);
        host.write("/sys/fs/cgroup/io.stat", io_stat(3..4));
        host
    });
}

/// A volume that propagates to itself doubles its mounts whenever its pod starts.
#[test]
fn mounts_on_top_of_each_other_cost_linear_time() {
    assert_linear(300, |count| {
        let parent = |id| if id == 3 { 1 } else { id - 1 };
        with_mounts(count, |id| {
            format!("{id} {} 8:1 / /data rw - ext4 /dev/sda1 rw", parent(id))
        })
    });
}

#[test]
fn the_options_of_mounts_are_not_held_in_memory() {
    let peak_kib = |layers| {
        let options = "/var/lib/snapshots/1/fs:".repeat(layers);
        let line = |id| format!("{id} 1 0:{id} / /{id} rw - overlay overlay lowerdir={options}");
        let host = with_mounts(3000, line);
        host.process(1, "/");
        let tree = format!("--path.cgroupfs={}", host.path("/sys/fs/cgroup").display());
        let exporter = host.start(&[&tree]);
        let status = fs::read_to_string(format!("/proc/{}/status", exporter.pid())).unwrap();
        let peak = status
            .split("VmHWM:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next();
        peak.unwrap().parse::<u32>().unwrap()
    };
    // The long table is 14 MB.
    let (short, long) = (peak_kib(1), peak_kib(200));
    assert!(long < short + 5000, "{short} KiB, and then {long} KiB");
}

#[test]
fn containers_on_the_hosts_network_share_one_reading_of_it() {
    let (host, table) = (Rootfs::new(), net_dev("veth", 5000, 1));
    host.write("/proc/1/net/dev", &table);
    (2..22).for_each(|pid| add_container_on_host_network(&host, pid));
    let exporter = host.start(&[]);
    let before = exporter.bytes_read();
    assert_eq!(exporter.scrape().select(RECEIVED, &[]).len(), 21);
    assert!(exporter.bytes_read() - before < 3 * table.len());
}

#[test]
fn a_shared_reading_serves_only_its_own_namespace_and_scrape() {
    let host = Rootfs::new();
    let table = host.write("/proc/1/net/dev", net_dev("veth", 5000, 7));
    for pid in [2, 4, 6] {
        add_container_on_host_network(&host, pid);
        add_container(&host, pid + 1);
    }
    let exporter = host.start(&[]);
    for bytes in [8, 9] {
        fs::write(&table, net_dev("veth", 5000, bytes)).unwrap();
        let scrape = exporter.scrape();
        assert_eq!(
            ["", "c2", "c3", "c4", "c5", "c6", "c7"]
                .map(|it| scrape.value(RECEIVED, &[("name", it)])),
            [bytes, bytes, 3, bytes, 5, bytes, 7].map(|it| Some(f64::from(it)))
        );
    }
}

/// The numbers of series, largest first, that the cgroups have in `family`, and the log.
fn rows_of_each_cgroup(host: &Rootfs, family: &str) -> (Vec<u32>, String) {
    let output = command(&["--once", &host.flag()]).output().unwrap();
    let [text, log] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    let ids = text.lines().filter(|line| line.starts_with(family));
    let ids: Vec<_> = ids.map(|line| line.split('"').nth(1)).collect();
    let mut rows: Vec<_> = (ids.chunk_by(|a, b| a == b).map(|it| it.len() as u32)).collect();
    rows.sort_unstable_by(|a, b| b.cmp(a));
    assert!(text.contains("\ncgstat_exporter_errors_total{kind=\"read\"} 1\n"));
    (rows, log)
}

#[test]
fn devices_beyond_the_budget_are_left_out_and_counted() {
    let host = Rootfs::new();
    for (cgroup, devices) in [("/", OWN_ROWS + SHARED_ROWS), ("/few", 32), ("/many", 50)] {
        let path = format!("/sys/fs/cgroup{}/io.stat", host.cgroup(cgroup));
        host.write(&path, io_stat(0..devices));
    }
    let (rows, log) = rows_of_each_cgroup(&host, READS);
    assert_eq!(rows, [OWN_ROWS + SHARED_ROWS, OWN_ROWS, OWN_ROWS]);
    assert!(log.contains("block devices of /many"), "{log}");
}

fn passwd(users: u32) -> String {
    text(0..users, |uid| {
        format!("u{uid}:x:{uid}:1::/home/u{uid}:/bin/sh")
    })
}

fn add_session(host: &Rootfs, uid: u32) -> String {
    host.cgroup(&format!("/user.slice/user-{uid}.slice"))
}

fn user_of<'a>(scrape: &'a Scrape, cgroup: &str) -> &'a str {
    scrape.select("cgstat_cgroup_info", &[("id", cgroup)])[0].label("user")
}

#[test]
fn each_user_is_found_without_a_pass_over_all_accounts() {
    let [first, last] = [0..200, 19_800..20_000].map(|uids| {
        let host = Rootfs::new();
        host.write("/etc/passwd", passwd(20_000));
        uids.for_each(|uid| drop(add_session(&host, uid)));
        cost(&host)
    });
    assert!(last < first * 4, "{first:?}, and then {last:?}");
}

#[test]
fn a_login_reads_passwd_only_if_it_has_changed() {
    let host = Rootfs::new();
    let accounts = passwd(5000);
    host.write("/etc/passwd", &accounts);
    let exporter = host.start(&[]);
    let mut uids = 0..5000;
    // A file is read again for as long as its times are too fresh to rely on.
    eventually("a login leaves the file unread", || {
        let (before, uid) = (exporter.bytes_read(), uids.next().unwrap());
        let session = add_session(&host, uid);
        assert_eq!(user_of(&exporter.scrape(), &session), format!("u{uid}"));
        exporter.bytes_read() - before < accounts.len()
    });
    host.write("/etc/passwd", accounts + "new:x:7000:1::/:\n");
    let session = add_session(&host, 7000);
    assert_eq!(user_of(&exporter.scrape(), &session), "new");
}

#[test]
fn a_login_while_passwd_is_away_gets_its_name_later() {
    let host = Rootfs::new();
    let file = host.write("/etc/passwd", passwd(2));
    add_session(&host, 0);
    let exporter = host.start(&[]);
    fs::remove_file(file).unwrap();
    let session = add_session(&host, 1);
    assert_eq!(user_of(&exporter.scrape(), &session), "");
    host.write("/etc/passwd", passwd(2));
    assert_eq!(user_of(&exporter.scrape(), &session), "u1");
}

#[test]
fn cores_are_counted_once_cpuinfo_is_back() {
    let host = Rootfs::new();
    host.write("/sys/devices/system/cpu/online", "0\n");
    let exporter = host.start(&[]);
    let cores = || exporter.scrape().value("machine_cpu_physical_cores", &[]);
    assert_eq!(cores(), None);
    host.write(
        "/proc/cpuinfo",
        "processor: 0\nphysical id: 0\ncore id: 0\n",
    );
    assert_eq!(cores(), Some(1.0));
}

#[test]
fn a_faulty_device_costs_only_its_own_name() {
    let host = Rootfs::new();
    host.write("/sys/fs/cgroup/io.stat", io_stat(0..2));
    host.write("/sys/block/sda/dev", "8:0\n");
    host.write("/sys/block/sdb/dev", b"\xff\n");
    let scrape = host.once(&[]);
    let names = scrape
        .select(READS, &[])
        .into_iter()
        .map(|it| it.label("device"));
    assert_eq!(names.collect::<Vec<_>>(), ["/dev/sda", "8:1"]);
    assert_eq!(scrape.errors(), [("parse", 1.0)]);
}
