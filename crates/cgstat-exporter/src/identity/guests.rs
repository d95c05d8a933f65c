//! System containers and virtual machines, from the path alone.

use super::units;
use crate::host::files::decode_escapes;
use crate::model::{Component, WorkloadKind, number};

/// The child cgroup that systemd-nspawn makes for its guest.
const PAYLOAD: &[u8] = b"payload";

/// The kind and name of the guest that the cgroup stands for.
pub fn guest(cgroup: Component<'_>) -> Option<(WorkloadKind, Vec<u8>)> {
    if let Some(name) = cgroup.between("lxc.payload.", "") {
        return Some((WorkloadKind::Lxc, name.into()));
    }
    match cgroup.parent_name() {
        b"lxc" | b"lxc.payload" => return Some((WorkloadKind::Lxc, cgroup.name.into())),
        b"qemu.slice" => {
            return Some((
                WorkloadKind::ProxmoxVm,
                cgroup.between("", ".scope")?.into(),
            ));
        }
        _ => {}
    }
    if let Some(machine) = cgroup.between("machine-", ".scope").map(unescape) {
        return Some(match libvirt_name(&machine) {
            Some(name) => (WorkloadKind::Libvirt, name.into()),
            None => (WorkloadKind::Nspawn, machine),
        });
    }
    if let Some(machine) =
        (cgroup.between("", ".libvirt-qemu")).or(cgroup.between("", ".libvirt-lxc"))
    {
        return Some((
            WorkloadKind::Libvirt,
            libvirt_name(machine).unwrap_or(machine).into(),
        ));
    }
    nspawn_name(cgroup).map(|name| (WorkloadKind::Nspawn, unescape(name)))
}

/// The part of a cgroup's path that shows a process to be inside the guest at `path`. `None` for a
/// virtual machine, whose network interfaces no process of the host has.
pub fn mark_of_processes(kind: WorkloadKind, path: &[u8]) -> Option<Vec<u8>> {
    let name = Component::last_of(path)?.name;
    match kind {
        // The unit also has systemd-nspawn itself, which is on the host's network.
        WorkloadKind::Nspawn if name != PAYLOAD => Some([name, b"/", PAYLOAD].concat()),
        WorkloadKind::Nspawn | WorkloadKind::Lxc => Some([b"/", name].concat()),
        _ => None,
    }
}

/// libvirt calls its machines `qemu-NUMBER-NAME` or `lxc-NUMBER-NAME`.
fn libvirt_name(machine: &[u8]) -> Option<&[u8]> {
    let rest = (machine.strip_prefix(b"qemu-")).or(machine.strip_prefix(b"lxc-"))?;
    match memchr::memchr(b'-', rest) {
        Some(dash) if number::<u64>(&rest[..dash]).is_some() => Some(&rest[dash + 1..]),
        _ => Some(rest),
    }
}

/// In a unit of any other name, the only sign of systemd-nspawn is the child that it makes for
/// the guest, so that child stands for the guest.
fn nspawn_name(cgroup: Component<'_>) -> Option<&[u8]> {
    if cgroup.name != PAYLOAD {
        return cgroup.between("systemd-nspawn@", ".service");
    }
    let unit = cgroup
        .parent()
        .filter(|&unit| units::runs_a_program(unit))?;
    Some(&unit.name[..memchr::memrchr(b'.', unit.name)?])
}

fn unescape(name: &[u8]) -> Vec<u8> {
    decode_escapes(name, b"\\x", 2, 16)
}
