//! Describes systemd units, Slurm jobs and guests, from the path alone.

use super::Role;
use super::path::Step;
use crate::host::files::{decode_escapes, number};
use crate::metrics::push_label;

const UNIT_TYPES: [&str; 6] = ["service", "scope", "slice", "socket", "mount", "swap"];
const SLUID_LENGTH: usize = 14;

#[derive(Debug)]
pub struct Unit {
    pub role: Role,
    /// Escaped labels, without those of the owner.
    pub info: String,
    pub owner: Option<Owner>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Owner {
    User(u32),
    /// Whoever runs the tasks of the Slurm job at this path.
    OfJob(Box<[u8]>),
}

pub fn describe(step: Step<'_>) -> Option<Unit> {
    slurm(step).or_else(|| {
        let (guest, unit) = (guest(step), systemd_unit(step));
        let kind = guest
            .as_ref()
            .map(|(kind, _)| *kind)
            .or(unit.map(|(kind, _)| kind))?;
        let mut info = String::new();
        push_label(&mut info, "kind", kind);
        if let Some((_, name)) = unit {
            push_label(&mut info, "unit", name);
            let parent = step.parent().and_then(systemd_unit);
            if let Some(("slice", slice)) = parent {
                push_label(&mut info, "slice", slice);
            }
        }
        if let Some((_, name)) = guest {
            push_label(&mut info, "guest", name);
        }
        Some(Unit {
            role: Role::Other,
            info,
            owner: step.user().map(Owner::User),
        })
    })
}

/// The unit's type, and its name as `systemctl` shows it.
fn systemd_unit(step: Step<'_>) -> Option<(&'static str, &[u8])> {
    let dot = memchr::memrchr(b'.', step.name).filter(|&dot| dot > 0)?;
    let kind = UNIT_TYPES
        .into_iter()
        .find(|kind| kind.as_bytes() == &step.name[dot + 1..])?;
    // systemd puts an underscore before a name that could be taken for a kernel file.
    Some((kind, step.name.strip_prefix(b"_").unwrap_or(step.name)))
}

/// The kind and name of a system container or a virtual machine.
pub fn guest(step: Step<'_>) -> Option<(&'static str, Vec<u8>)> {
    let parent = step.parent_name();
    if let Some(name) = step.between("lxc.payload.", "") {
        return Some(("lxc", name.into()));
    }
    if matches!(parent, b"lxc" | b"lxc.payload") {
        return Some(("lxc", step.name.into()));
    }
    if parent == b"qemu.slice" {
        return Some(("proxmox_vm", step.between("", ".scope")?.into()));
    }
    let machine = match step.between("machine-", ".scope") {
        Some(escaped) => decode_escapes(escaped, b"\\x", 2, 16),
        None => step
            .between("", ".libvirt-qemu")
            .or(step.between("", ".libvirt-lxc"))?
            .into(),
    };
    let numbered = machine
        .strip_prefix(b"qemu-")
        .or(machine.strip_prefix(b"lxc-"));
    let name = match numbered {
        Some(rest) => match memchr::memchr(b'-', rest) {
            Some(dash) if number::<u64>(&rest[..dash]).is_some() => &rest[dash + 1..],
            _ => rest,
        },
        None if step.name.ends_with(b".scope") => return None,
        None => &machine,
    };
    Some(("libvirt", name.into()))
}

fn slurm(step: Step<'_>) -> Option<Unit> {
    let step_name = step.between("step_", "");
    let job = if step_name.is_some() {
        step.parent()?
    } else {
        step
    };
    let (id, owner) = slurm_job(job)?;
    let mut info = String::new();
    push_label(
        &mut info,
        "kind",
        if step_name.is_some() {
            "slurm_step"
        } else {
            "slurm_job"
        },
    );
    push_label(&mut info, "slurm_job", id);
    push_label(&mut info, "slurm_step", step_name.unwrap_or_default());
    let role = if step_name.is_some() {
        Role::Other
    } else {
        Role::Job
    };
    Some(Unit {
        role,
        info,
        owner: Some(owner),
    })
}

fn slurm_job(job: Step<'_>) -> Option<(&[u8], Owner)> {
    let parent = job.parent()?;
    let numbered = job
        .between("job_", "")
        .filter(|id| number::<u64>(id).is_some());
    if parent.name.ends_with(b"slurmstepd.scope") {
        let is_sluid = job.name.len() == SLUID_LENGTH
            && job.between("s", "").is_some_and(|id| {
                id.iter()
                    .all(|digit| digit.is_ascii_digit() || digit.is_ascii_uppercase())
            });
        let id = numbered.or(is_sluid.then_some(job.name))?;
        return Some((
            id,
            Owner::OfJob([job.above, b"/", job.name].concat().into()),
        ));
    }
    let uid = number(parent.between("uid_", "")?)?;
    parent
        .parent_name()
        .starts_with(b"slurm")
        .then_some((numbered?, Owner::User(uid)))
}
