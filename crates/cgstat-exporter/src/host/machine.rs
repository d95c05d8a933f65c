//! The host's processors and names.

use std::collections::HashSet;

use super::fault::{Fault, FaultLog, is_exhaustion, optional};
use super::files::{KernelFiles, lines};
use super::procfs::Procfs;
use super::root::Host;
use crate::model::{Machine, Processors, number};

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

/// Counts the host's processors.
pub struct Topology {
    cpu_dir: KernelFiles,
    /// The list of online processors, and what was counted when it last changed.
    processors: Option<(String, Processors)>,
}

impl Topology {
    pub fn new(host: &Host) -> Self {
        Self {
            cpu_dir: KernelFiles::new(host.path("/sys/devices/system/cpu")),
            processors: None,
        }
    }

    pub fn processors(&mut self, procfs: &mut Procfs) -> Result<Processors, Fault> {
        let online = optional(self.cpu_dir.text(format_args!("online")))?.unwrap_or_default();
        if let Some((_, processors)) = self
            .processors
            .as_ref()
            .filter(|(known, _)| known == online)
        {
            return Ok(*processors);
        }
        let online = online.to_owned();
        let cpus = parse_list(&online).ok_or(Fault::Malformed)?;
        let cpuinfo = optional(procfs.cpuinfo())?;
        let has_cpuinfo = cpuinfo.is_some();
        let (listed, mut cores) = parse_cpuinfo(cpuinfo.unwrap_or_default());
        // Only x86 describes its topology in cpuinfo.
        if cores.is_empty() {
            for cpu in &cpus {
                let mut id = |name| {
                    optional(
                        self.cpu_dir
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
        // Without either source, procfs is probably not mounted at the moment.
        self.processors = (has_cpuinfo || !cores.is_empty()).then_some((online, processors));
        Ok(processors)
    }
}

/// Expands `0-3,8`.
pub(super) fn parse_list(list: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for range in list.split_terminator(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (number(first.as_bytes())?, number(last.as_bytes())?);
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
pub(super) fn parse_cpuinfo(cpuinfo: &[u8]) -> (usize, HashSet<Core>) {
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

/// Fails only if trying again may do better.
pub fn read_machine(host: &Host, faults: &FaultLog) -> Result<Machine, Fault> {
    let first_of = |files| first_of(host, files, faults);
    let os_release = first_of(&OS_RELEASE_FILES)?;
    let os_version = lines(&os_release).find_map(|line| line.strip_prefix(b"PRETTY_NAME="));
    Ok(Machine {
        boot_id: first_of(&["/proc/sys/kernel/random/boot_id"])?,
        machine_id: first_of(&MACHINE_ID_FILES)?,
        system_uuid: first_of(&SYSTEM_UUID_FILES)?,
        kernel_version: first_of(&["/proc/sys/kernel/osrelease"])?,
        os_version: match os_version.unwrap_or_default().trim_ascii() {
            [b'"', name @ .., b'"'] | [b'\'', name @ .., b'\''] | name => name.into(),
        },
    })
}

/// The first file that is there and is not empty. No later file stands in for a faulty one.
fn first_of(host: &Host, files: &[&str], faults: &FaultLog) -> Result<Vec<u8>, Fault> {
    for &file in files {
        match host.read(file) {
            Ok(text) => {
                // Strings of the device tree end with a NUL.
                let text = text.strip_suffix(b"\0").unwrap_or(&text).trim_ascii();
                if !text.is_empty() {
                    return Ok(text.into());
                }
            }
            Err(Fault::Missing) => {}
            // The firmware's IDs are for root alone, so for other users this is no fault.
            Err(Fault::Denied) if !file.starts_with("/etc") && files == SYSTEM_UUID_FILES => {}
            Err(fault @ Fault::Os(errno)) if is_exhaustion(errno) => return Err(fault),
            Err(fault) => {
                faults.report(fault, format_args!("{file}"));
                break;
            }
        }
    }
    Ok(Vec::new())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_list_of_processors_has_no_signs() {
        assert_eq!(
            ["0-1,3", "+0", "0-+1"].map(super::parse_list),
            [Some(vec![0, 1, 3]), None, None]
        );
    }
}
