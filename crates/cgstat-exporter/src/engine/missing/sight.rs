//! Cgroups and processes that namespaces, mounts or `hidepid` keep out of the exporter's sight.

use std::path::Path;

use nix::sys::statfs::{PROC_SUPER_MAGIC, statfs};

use crate::host::files::open_file;
use crate::host::{Fault, Host, Procfs};
use crate::metrics::{Collector, Snapshot, Subject};
use crate::model::{Need, WorkloadKind};
use crate::telemetry::{Missing, Topic};

const OWN_CGROUP: &str = "only this container's own cgroup is visible: \
    mount the host's with -v /sys/fs/cgroup:/rootfs/sys/fs/cgroup:ro -v /proc:/rootfs/proc:ro, \
    run with --cgroupns=host, or pass --path.cgroupfs=/sys/fs/cgroup if this one is all you want";
const FOREIGN: &str = "the only procfs is this container's: \
    mount the host's with -v /proc:/rootfs/proc:ro, run with --pid=host";
const HIDDEN: &str = "procfs hides other users' processes (hidepid, or ProtectProc= in a unit): \
    give the exporter the group in the mount's gid= option or CAP_SYS_PTRACE, set ProtectProc=default";
const GUESTS: &str = "the traffic of LXC and nspawn guests is left out, because their processes are \
    outside the exporter's PID namespace: run with --pid=host, or pass --no-collector.network";

/// Takes the top of the tree if that is not the kernel's root. A guest's tree is like that too, but
/// is all there is to see.
pub fn check_cgroups(host: &Host, subtree: Option<&Path>, missing: &Missing) {
    let Some(Ok(mut entries)) = subtree.map(Path::read_dir) else {
        return;
    };
    // Whoever makes cgroups in a tree, such as an init system or a runtime, has it for their host.
    let has_children =
        entries.any(|it| it.and_then(|it| it.file_type()).is_ok_and(|it| it.is_dir()));
    match has_children || is_guest(host) {
        true => missing.clear(Topic::Cgroups, "namespace"),
        false => missing.report(Topic::Cgroups, "namespace", format_args!("{OWN_CGROUP}")),
    }
}

/// The managers of guests leave their name in the environment of the first process.
fn is_guest(host: &Host) -> bool {
    let environment = host.read("/proc/1/environ").unwrap_or_default();
    let mut variables = environment.split(|&byte| byte == 0);
    variables.any(|it| it.starts_with(b"container=lxc") || it == b"container=systemd-nspawn")
}

pub fn check_processes(host: &Host, is_live: bool, scrape: &Snapshot, missing: &Missing) {
    let wanting = [
        (
            Need::Network,
            Collector::Network,
            Topic::Traffic,
            "network counters",
        ),
        (
            Need::Ulimits,
            Collector::Process,
            Topic::Descriptors,
            "ulimits",
        ),
    ];
    let has = |need| scrape.contents().needs().has(need);
    if !wanting.iter().any(|it| has(it.0)) {
        return;
    }
    let cause = why_out_of_sight(host, is_live);
    for (_, collector, topic, figures) in wanting.into_iter().filter(|it| has(it.0)) {
        let collector = collector.name();
        match &cause {
            Some(cause) => missing.report(
                topic,
                "procfs",
                format_args!(
                    "{figures} are left out, because {cause}, or pass --no-collector.{collector}"
                ),
            ),
            None => missing.clear(topic, "procfs"),
        }
    }
    // No file of a runtime has a guest's PID, so it has to come from the guest's cgroup.
    let has_network = |it: &Subject| {
        matches!(
            it.identity().workload(),
            Some(WorkloadKind::Lxc | WorkloadKind::Nspawn)
        )
    };
    match has(Need::Network)
        && Procfs::has_other_pids(host)
        && scrape.subjects().iter().any(has_network)
    {
        true => missing.report(Topic::Traffic, "guests", format_args!("{GUESTS}")),
        false => missing.clear(Topic::Traffic, "guests"),
    }
}

/// The first process never ends, so it shows what can be seen of other users' processes.
fn why_out_of_sight(host: &Host, is_live: bool) -> Option<String> {
    if host.has_foreign_procfs() {
        return Some(FOREIGN.into());
    }
    let procfs = host.path("/proc");
    let is_mounted = || statfs(&procfs).is_ok_and(|it| it.filesystem_type() == PROC_SUPER_MAGIC);
    match open_file(&procfs.join("1/net/dev")) {
        Err(Fault::Denied) => Some(HIDDEN.into()),
        Err(Fault::Missing) if is_mounted() => (!procfs.join("1").exists()).then(|| HIDDEN.into()),
        Err(Fault::Missing) if is_live => {
            let procfs = procfs.display();
            Some(format!(
                "there is no procfs at {procfs}: mount the host's with -v /proc:{procfs}:ro"
            ))
        }
        _ => None,
    }
}
