//! Waits until a job's cgroup is empty, and prints what the job used.
//!
//! `cargo run --example account_job -- /jobs/42`

use std::error::Error;
use std::fmt::Display;
use std::time::Duration;

use cgstat::{Cgroup, Controller, ErrorKind, Hierarchy, v1};

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1);
    let job = Hierarchy::discover()?.cgroup(path.ok_or("usage: account_job CGROUP")?)?;
    eprintln!("waiting for {} to empty", job.path().display());
    wait_until_empty(&job)?;

    // Held views tell a removed cgroup from a controller that is off.
    let mut job = job.hold()?;
    let (cpu, memory, io) = (
        reported(job.cpu())?,
        reported(job.memory())?,
        reported(job.io())?,
    );
    let (cpu, memory, io) = (cpu.as_ref(), memory.as_ref(), io.as_ref());
    let cpu_time = cpu.and_then(|cpu| cpu.usage());
    print("CPU seconds", cpu_time.map(|time| time.as_secs_f64()));
    print("peak bytes", memory.and_then(|memory| memory.peak()));
    print("bytes read", io.and_then(|io| io.read_bytes()));
    print("bytes written", io.and_then(|io| io.written_bytes()));
    print("OOM kills", memory.and_then(|memory| memory.oom_kills()));
    Ok(())
}

fn wait_until_empty(job: &Cgroup) -> cgstat::Result<()> {
    #[cfg(target_os = "linux")]
    match job.empty_waiter() {
        Ok(mut waiter) => return waiter.wait(Duration::MAX).map(drop),
        Err(error) if error.kind() == ErrorKind::Unsupported => {} // a v1 host
        Err(error) => return Err(error),
    }
    while is_populated(job)? {
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}

/// Whether a v1 cgroup, or any below it, has a live task.
fn is_populated(job: &Cgroup) -> cgstat::Result<bool> {
    for cgroup in std::iter::once(job.try_clone()).chain(job.descendants()) {
        let cgroup = cgroup?;
        let trees = [Controller::Cpuacct, Controller::Memory, Controller::Io];
        for (dir, _) in trees.into_iter().filter_map(|tree| cgroup.dir(tree)) {
            match dir
                .rows(v1::TASKS)
                .and_then(|mut tasks| tasks.next().transpose())
            {
                Ok(Some(_)) => return Ok(true),
                Err(error) if !error.is_absent() => return Err(error),
                _ => {}
            }
        }
    }
    Ok(false)
}

/// Lets a controller be off, but not the cgroup be removed.
fn reported<T>(view: cgstat::Result<T>) -> cgstat::Result<Option<T>> {
    match view {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        view => view.map(Some),
    }
}

fn print(name: &str, figure: Option<impl Display>) {
    match figure {
        Some(figure) => println!("{name:<14} {figure}"),
        None => println!("{name:<14} not counted"),
    }
}
