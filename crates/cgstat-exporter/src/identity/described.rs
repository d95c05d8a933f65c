//! The tracked units, jobs and guests. Their paths describe them, but for a few facts that are
//! looked up here.

use std::collections::HashMap;
use std::sync::Arc;

use slab::Slab;

use super::finder::Processes;
use super::path::Description;
use super::sources::Sources;
use super::{guests, slurm};
use crate::host::ProcessProof;
use crate::model::{Identity, Name, Need, Needs, Pid, Role};
use crate::telemetry::Topic;

const NO_NUMBER: &str = "a Slurm job lacks its number, which is read from slurmstepd's title: \
    run in the host's PID namespace (--pid=host), with a /proc that has no hidepid";

#[derive(Default)]
pub struct Described {
    pub all: Slab<Arc<Identity>>,
    /// By key, those whose user or job number has yet to be found.
    pending: HashMap<usize, Pending>,
    /// By key, the guests that have network interfaces.
    networks: HashMap<usize, GuestNetwork>,
    has_job_without_number: bool,
}

struct Pending {
    /// The user, if the path says who it is.
    uid: Option<u32>,
    /// The path of the job, if its processes have to be asked.
    job: Option<Box<[u8]>>,
    is_first_attempt: bool,
}

/// What the processes of each job have said in this refresh, so that its steps need not ask again.
#[derive(Default)]
struct Answers {
    numbers: HashMap<Box<[u8]>, Option<Name>>,
    users: HashMap<Box<[u8]>, Option<u32>>,
}

struct GuestNetwork {
    path: Box<[u8]>,
    /// What `/proc/PID/cgroup` has for a process that is inside the guest.
    mark: Vec<u8>,
    pid: Option<Pid>,
    proof: ProcessProof,
}

impl Described {
    pub fn add(&mut self, path: &[u8], description: Description<'_>, needs: Needs) -> usize {
        let Description { identity, uid, job } = description;
        let key = self.all.vacant_key();
        if needs.has(Need::Owners) && (uid.is_some() || job.is_some()) {
            let pending = Pending {
                uid,
                job: job.map(Into::into),
                is_first_attempt: true,
            };
            self.pending.insert(key, pending);
        }
        if needs.has(Need::Network)
            && let Some(mark) = identity
                .workload()
                .and_then(|kind| guests::mark_of_processes(kind, path))
        {
            let network = GuestNetwork {
                path: path.into(),
                mark,
                pid: None,
                proof: ProcessProof::default(),
            };
            self.networks.insert(key, network);
        }
        self.all.insert(Arc::new(identity))
    }

    pub fn remove(&mut self, key: usize) {
        self.all.remove(key);
        self.pending.remove(&key);
        self.networks.remove(&key);
    }

    pub fn processes(&self, key: usize) -> Processes {
        Processes {
            first: None,
            network: self.networks.get(&key).and_then(|network| network.pid),
        }
    }

    pub fn complete(&mut self, sources: &mut Sources) {
        let mut answers = Answers::default();
        let had_one = std::mem::take(&mut self.has_job_without_number);
        self.pending.retain(|&key, pending| {
            let identity = &mut self.all[key];
            pending.complete(identity, &mut answers, sources);
            // A job's cgroup is made a moment before its first process, which is not worth a warning.
            let is_late = !std::mem::take(&mut pending.is_first_attempt);
            self.has_job_without_number |= is_late && lacks_number(identity);
            identity.unknowns() > 0 || sources.users.was_faulty()
        });
        self.pending.shrink_to(self.pending.len() * 2);
        let missing = &sources.context.telemetry.missing;
        if self.has_job_without_number {
            missing.report(Topic::Names, "slurm", format_args!("{NO_NUMBER}"));
        } else if had_one {
            missing.clear(Topic::Names, "slurm");
        }
    }

    /// Chooses, for this scrape, the process that each guest's traffic is read through.
    pub fn choose_processes(&mut self, sources: &mut Sources) {
        for GuestNetwork {
            path,
            mark,
            pid,
            proof,
        } in self.networks.values_mut()
        {
            let mut is_in = |&pid: &Pid| sources.procfs.is_in(pid, mark, proof);
            *pid =
                (pid.filter(&mut is_in)).or_else(|| sources.finder.find([path, b"", b""], is_in));
            if sources.context.options.skip_shared_networks {
                pid.take_if(|&mut pid| sources.procfs.is_on_host_network(pid));
            }
        }
    }
}

impl Pending {
    fn complete(&self, identity: &mut Arc<Identity>, answers: &mut Answers, sources: &mut Sources) {
        let (finder, procfs) = (&mut sources.finder, &mut sources.procfs);
        let job = self.job.as_deref();
        if lacks_number(identity)
            && let Some(job) = job
            && let Some(number) = (answers.numbers.entry(job.into()))
                .or_insert_with(|| slurm::find_number(job, finder, procfs))
            && let Role::Job(job) = &mut Arc::make_mut(identity).role
        {
            job.number = number.clone();
        }
        let known = identity.owner.as_ref().map(|user| user.uid);
        let uid = (self.uid.or(known.filter(|&uid| uid != 0))).or_else(|| {
            let job = job?;
            *(answers.users.entry(job.into()))
                .or_insert_with(|| slurm::find_user(job, finder, procfs))
        });
        let owner = uid.map(|uid| sources.users.user(uid));
        if owner.is_some() && owner != identity.owner {
            Arc::make_mut(identity).owner = owner;
        }
    }
}

fn lacks_number(identity: &Identity) -> bool {
    matches!(&identity.role, Role::Job(job) if job.number.is_empty())
}
