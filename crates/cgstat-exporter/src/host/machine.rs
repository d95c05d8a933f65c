//! The host's processors, memory and names.

use std::collections::HashSet;

use super::{Faults, HostMemory};
use crate::host::Host;
use crate::host::files::{KernelFiles, lines, number, read_file, word_after};
use crate::host::{Fault, optional};
use crate::metrics::Snapshot;
use crate::metrics::{Family, Labels, push_label};

const MACHINE_ID_FILES: [&str; 2] = ["/etc/machine-id", "/var/lib/dbus/machine-id"];
const SYSTEM_UUID_FILES: [&str; 4] = [
    "/sys/class/dmi/id/product_uuid",
    "/proc/device-tree/system-id",
    "/proc/device-tree/vm,uuid",
    "/etc/machine-id",
];
const OS_RELEASE_FILES: [&str; 2] = ["/etc/os-release", "/usr/lib/os-release"];
/// Above what Linux can be built for.
const MAX_CPUS: u32 = 1 << 16;

pub struct Machine {
    pub boot_time: Option<u64>,
    host: Host,
    cpu_folder: KernelFiles,
    names: Option<Names>,
    /// The list of online processors, and what was counted when it last changed.
    processors: Option<(String, Processors)>,
    unlabelled: Labels,
}

struct Names {
    machine: Labels,
    versions: Labels,
}

#[derive(Clone, Copy, Default)]
struct Processors {
    logical: Option<u64>,
    cores: Option<u64>,
    sockets: Option<u64>,
}

impl Machine {
    pub fn new(host: &Host, procfs: &mut KernelFiles) -> Self {
        let stat = procfs.read(format_args!("stat")).ok();
        Self {
            boot_time: stat.and_then(|stat| number(word_after(stat, "btime ")?)),
            host: host.clone(),
            cpu_folder: KernelFiles::new(host.path("/sys/devices/system/cpu")),
            names: None,
            processors: None,
            unlabelled: Labels::default(),
        }
    }

    pub fn collect(
        &mut self,
        memory: Result<Option<HostMemory>, Fault>,
        procfs: &mut KernelFiles,
        faults: &Faults,
        snapshot: &mut Snapshot,
    ) {
        if self.names.is_none() {
            self.names = faults
                .check(Names::read(&self.host), format_args!("the machine's IDs"))
                .unwrap_or_default();
        }
        let processors = faults.check(
            self.processors(procfs),
            format_args!("the list of processors"),
        );
        snapshot.begin(&self.unlabelled);
        snapshot.put(
            Family::MachineScrapeError,
            u64::from(memory.is_err() || processors.is_err() || self.names.is_none()),
        );
        let Some(names) = &self.names else { return };

        let processors = processors.unwrap_or_default().unwrap_or_default();
        let memory = memory.unwrap_or_default().unwrap_or_default();
        snapshot.begin(&names.machine);
        snapshot.put(Family::MachineCpuCores, processors.logical);
        snapshot.put(Family::MachinePhysicalCores, processors.cores);
        snapshot.put(Family::MachineSockets, processors.sockets);
        snapshot.put(Family::MachineMemory, memory.total);
        snapshot.put(Family::MachineSwap, memory.swap_total);
        if !names.versions.as_str().is_empty() {
            snapshot.begin(&names.versions);
            snapshot.put(Family::VersionInfo, 1);
        }
    }

    fn processors(&mut self, procfs: &mut KernelFiles) -> Result<Processors, Fault> {
        let online = optional(self.cpu_folder.text(format_args!("online")))?.unwrap_or_default();
        if let Some((_, processors)) = self
            .processors
            .as_ref()
            .filter(|(known, _)| known == online)
        {
            return Ok(*processors);
        }
        let online = online.to_owned();
        let cpus = parse_list(&online).ok_or(Fault::Malformed)?;
        let (listed, mut cores) =
            parse_cpuinfo(optional(procfs.read(format_args!("cpuinfo")))?.unwrap_or_default());
        // Only x86 describes its topology in cpuinfo.
        if cores.is_empty() {
            for cpu in &cpus {
                let mut id = |name| {
                    optional(
                        self.cpu_folder
                            .text(format_args!("cpu{cpu}/topology/{name}"))
                            .map(|id| id.as_bytes().to_vec()),
                    )
                };
                cores.extend(id("physical_package_id")?.zip(id("core_id")?));
            }
        }
        let sockets: HashSet<_> = cores.iter().map(|(socket, _)| socket).collect();
        let count = |count: usize| (count > 0).then_some(count as u64);
        let processors = Processors {
            logical: count(cpus.len()).or(count(listed)),
            cores: count(cores.len()),
            sockets: count(sockets.len()),
        };
        self.processors = Some((online, processors));
        Ok(processors)
    }
}

pub fn memory(procfs: &mut KernelFiles) -> Result<HostMemory, Fault> {
    let meminfo = procfs.read(format_args!("meminfo"))?;
    let bytes = |key| number::<u64>(word_after(meminfo, key)?)?.checked_mul(1024);
    Ok(HostMemory {
        total: Some(bytes("MemTotal:").ok_or(Fault::Malformed)?),
        swap_total: bytes("SwapTotal:"),
        swap_free: bytes("SwapFree:"),
    })
}

/// Expands `0-3,8`.
fn parse_list(list: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for range in list.split_terminator(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (first.parse().ok()?, last.parse().ok()?);
        if last >= MAX_CPUS
            || first > last
            || cpus.last().is_some_and(|&previous| previous >= first)
        {
            return None;
        }
        cpus.extend(first..=last);
    }
    Some(cpus)
}

/// A socket's ID and a core's, since core IDs start again on each socket.
type Core = (Vec<u8>, Vec<u8>);

/// The number of logical processors, and their cores.
fn parse_cpuinfo(cpuinfo: &[u8]) -> (usize, HashSet<Core>) {
    let (mut processors, mut socket, mut cores) = (0, &b""[..], HashSet::new());
    for line in lines(cpuinfo) {
        let mut parts = line.splitn(2, |&byte| byte == b':').map(<[u8]>::trim_ascii);
        match (parts.next(), parts.next()) {
            (Some(b"processor"), Some(_)) => processors += 1,
            (Some(b"physical id"), Some(id)) => socket = id,
            (Some(b"core id"), Some(id)) => drop(cores.insert((socket.into(), id.into()))),
            _ => {}
        }
    }
    (processors, cores)
}

impl Names {
    fn read(host: &Host) -> Result<Self, Fault> {
        let (mut machine, mut versions) = (String::new(), String::new());
        push_label(
            &mut machine,
            "boot_id",
            first_of(host, &["/proc/sys/kernel/random/boot_id"])?,
        );
        push_label(
            &mut machine,
            "machine_id",
            first_of(host, &MACHINE_ID_FILES)?,
        );
        push_label(
            &mut machine,
            "system_uuid",
            first_of(host, &SYSTEM_UUID_FILES)?,
        );
        push_label(
            &mut versions,
            "kernelVersion",
            first_of(host, &["/proc/sys/kernel/osrelease"])?,
        );
        let os_release = first_of(host, &OS_RELEASE_FILES)?;
        let name = lines(&os_release)
            .find_map(|line| line.strip_prefix(b"PRETTY_NAME="))
            .unwrap_or_default();
        let name = match name.trim_ascii() {
            [b'"', name @ .., b'"'] | [b'\'', name @ .., b'\''] | name => name,
        };
        push_label(&mut versions, "osVersion", name);
        Ok(Self {
            machine: Labels::new(&machine),
            versions: Labels::new(&versions),
        })
    }
}

/// The first file that can be read and is not empty. Fails only if trying again may do better.
fn first_of(host: &Host, files: &[&str]) -> Result<Vec<u8>, Fault> {
    for file in files {
        match read_file(&host.path(file)) {
            Ok(text) => {
                // Strings of the device tree end with a NUL.
                let text = text.strip_suffix(b"\0").unwrap_or(&text).trim_ascii();
                if !text.is_empty() {
                    return Ok(text.into());
                }
            }
            Err(fault) if fault.is_exhaustion() => return Err(fault),
            Err(_) => {}
        }
    }
    Ok(Vec::new())
}
