//! Adds the user to the description of a unit or a job.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use slab::Slab;

use super::Identity;
use super::processes::Processes;
use super::units::Owner;
use crate::host::Host;
use crate::host::files::{lines, number};
use crate::host::{Fault, Fingerprint, HostDir, optional};
use crate::metrics::push_label;

const ROOT: u32 = 0;

pub struct Owners {
    /// By the unit's key.
    pending: HashMap<usize, Pending>,
    users: Users,
}

struct Pending {
    owner: Owner,
    /// The length of the description without its owner.
    plain_length: usize,
    shown: Option<u32>,
}

impl Owners {
    pub fn new(host: &Host) -> Self {
        let passwd = host.path("/etc/passwd");
        let users = Users {
            etc: passwd.parent().unwrap_or(&passwd).into(),
            seen: Fingerprint::default(),
            text: Vec::new(),
        };
        Self {
            pending: HashMap::new(),
            users,
        }
    }

    pub fn add(&mut self, key: usize, owner: Owner, unit: &Identity) {
        self.pending.insert(
            key,
            Pending {
                owner,
                plain_length: unit.info.len(),
                shown: None,
            },
        );
    }

    pub fn remove(&mut self, key: usize) {
        self.pending.remove(&key);
    }

    pub fn refresh(&mut self, units: &mut Slab<Identity>, processes: &mut Processes) {
        if self.pending.is_empty() || self.users.refresh().is_err_and(Fault::is_transient) {
            return;
        }
        self.pending.retain(|&key, pending| {
            let uid = match &pending.owner {
                Owner::User(uid) => Some(*uid),
                Owner::OfJob(path) => job_user(path, processes),
            };
            if let Some(uid) = uid.filter(|&uid| pending.shown != Some(uid)) {
                let mut info = units[key].info[..pending.plain_length].to_owned();
                push_label(&mut info, "uid", uid.to_string());
                push_label(&mut info, "user", self.users.name(uid).unwrap_or_default());
                units[key].info = info.into();
                pending.shown = Some(uid);
            }
            // A task starts as root and then becomes its user, so root is never the last word.
            matches!(pending.owner, Owner::OfJob(_)) && uid.is_none_or(|uid| uid == ROOT)
        });
        self.pending.shrink_to(self.pending.len() * 2);
    }
}

/// The first user other than root among `<job>/step_*/user/task_*`, or else root if it has a task.
fn job_user(job: &[u8], processes: &mut Processes) -> Option<u32> {
    let job = HostDir::open(processes.cgroup_folder(&[job])).ok()?;
    let mut found = None;
    let mut visit_step = |step: &[u8]| {
        // The tasks of the extern step are Slurm's own placeholders.
        if !step.starts_with(b"step_") || step == b"step_extern" {
            return Ok(());
        }
        let tasks = job.child(step)?.child("user")?;
        tasks.for_each_name(|task| {
            if task.starts_with(b"task_") && found.is_none_or(|uid| uid == ROOT) {
                let task = Path::new(OsStr::from_bytes(task)).display();
                let procs = tasks.file(format_args!("{task}/cgroup.procs")).ok();
                found = procs
                    .and_then(|(procs, _)| processes.first_user(&procs))
                    .or(found);
            }
        })
    };
    // A step that has just ended is no reason to ignore the others.
    job.for_each_name(|step| visit_step(step).unwrap_or_default())
        .ok()?;
    found
}

/// The host's `/etc/passwd`. A static binary cannot ask NSS, which might also go to the network.
struct Users {
    etc: PathBuf,
    seen: Fingerprint,
    text: Vec<u8>,
}

impl Users {
    fn refresh(&mut self) -> Result<(), Fault> {
        if let Some(etc) = optional(HostDir::open(&self.etc))? {
            etc.read_if_changed(format_args!("passwd"), &mut self.seen, &mut self.text)?;
        }
        Ok(())
    }

    fn name(&self, uid: u32) -> Option<&[u8]> {
        lines(&self.text).find_map(|line| {
            let mut fields = line.split(|&byte| byte == b':');
            let name = fields.next()?;
            (number(fields.nth(1)?) == Some(uid)).then_some(name)
        })
    }
}
