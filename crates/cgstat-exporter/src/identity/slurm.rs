//! Slurm's jobs and steps.
//!
//! On v1 a job is `slurm/uid_N/job_N`. On v2 it is `slurmstepd.scope/job_N`, or from Slurm 26.05
//! `slurmstepd.scope/SLUID`. What such a path does not say comes from the job's processes: each
//! step has its daemon in `step_NAME/slurm`, and the user's tasks in `step_NAME/user/task_N`.

use super::finder::{ProcessFinder, first_pid};
use crate::host::{HostDir, Procfs};
use crate::model::{Component, Job, Name, number};

const SLUID_LENGTH: usize = 14;
/// A task is root only for a moment before it becomes its user, so this many settle it.
const ROOT_STEPS: usize = 8;

/// A job or a step, as far as its path describes it.
pub struct JobPath<'a> {
    pub job: Job,
    pub uid: Option<u32>,
    /// The cgroup of the whole job.
    pub path: &'a [u8],
}

pub fn job_or_step(cgroup: Component<'_>) -> Option<JobPath<'_>> {
    let Some(step) = cgroup.between("step_", "") else {
        return job(cgroup);
    };
    let mut found = job(cgroup.parent()?)?;
    found.job.step = step.into();
    Some(found)
}

pub fn job(cgroup: Component<'_>) -> Option<JobPath<'_>> {
    let parent = cgroup.parent()?;
    let digits = (cgroup.between("job_", "")).filter(|digits| number::<u64>(digits).is_some());
    let (mut job, mut uid) = (Job::default(), None);
    if !holds_jobs(parent) {
        uid = Some(number(parent.between("uid_", "")?)?);
        job.number = digits
            .filter(|_| parent.parent_name().starts_with(b"slurm"))?
            .into();
    } else if is_sluid(cgroup.name) {
        job.sluid = cgroup.name.into();
    } else {
        job.number = digits?.into();
    }
    let path = cgroup.path;
    Some(JobPath { job, uid, path })
}

/// Whether the cgroup is the scope that every job on v2 is in.
pub fn holds_jobs(cgroup: Component<'_>) -> bool {
    cgroup.name.ends_with(b"slurmstepd.scope")
}

fn is_sluid(name: &[u8]) -> bool {
    let is_digit = |digit: &u8| digit.is_ascii_digit() || digit.is_ascii_uppercase();
    name.len() == SLUID_LENGTH && name.starts_with(b"s") && name[1..].iter().all(is_digit)
}

/// The first user other than root among the job's tasks, or else root if it has a task.
pub fn find_user(job: &[u8], finder: &mut ProcessFinder, procfs: &mut Procfs) -> Option<u32> {
    let mut root_steps = 0;
    let user = find_in_steps(job, finder, |name, step| {
        let mut found = None;
        // The tasks of the extern step are Slurm's own placeholders.
        let tasks = step.child("user").ok().filter(|_| name != b"step_extern")?;
        let listed = tasks.for_each_name(|task| {
            if task.starts_with(b"task_") && found.is_none_or(|uid| uid == 0) {
                let pid = tasks.child(task).ok().as_ref().and_then(first_pid);
                found = pid.and_then(|pid| procfs.uid(pid)).or(found);
            }
        });
        let uid = listed.ok().and(found)?;
        root_steps += usize::from(uid == 0);
        (uid != 0 || root_steps == ROOT_STEPS).then_some(uid)
    });
    user.or((root_steps > 0).then_some(0))
}

/// A step's daemon calls itself `slurmstepd: [NUMBER.STEP]`.
pub fn find_number(job: &[u8], finder: &mut ProcessFinder, procfs: &mut Procfs) -> Option<Name> {
    find_in_steps(job, finder, |_, step| {
        let title = procfs.title(first_pid(&step.child("slurm").ok()?)?)?;
        let rest = title.strip_prefix(b"slurmstepd: [")?;
        let digits = &rest[..memchr::memchr(b'.', rest)?];
        number::<u64>(digits).map(|_| digits.into())
    })
}

/// Steps come and go, so one that cannot be read is no reason to ignore the others.
fn find_in_steps<T>(
    job: &[u8],
    finder: &mut ProcessFinder,
    mut visit: impl FnMut(&[u8], HostDir) -> Option<T>,
) -> Option<T> {
    let job = HostDir::open(finder.dir_of(&[job])).ok()?;
    let mut found = None;
    let _ = job.for_each_name(|name| {
        if found.is_none()
            && name.starts_with(b"step_")
            && let Ok(step) = job.child(name)
        {
            found = visit(name, step);
        }
    });
    found
}
