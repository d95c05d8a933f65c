//! Prints a cgroup's CPU use, throttling, memory, I/O and pressure once a second.
//!
//! `cargo run --example sample_service -- /system.slice/cron.service [SAMPLES]`

use std::error::Error;
use std::time::Duration;

use cgstat::{Cpu, HeldCgroup, Hierarchy, Io, Memory, Pressures, Throttling};

const MIB: f64 = (1 << 20) as f64;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args_os().skip(1);
    let usage = "usage: sample_service CGROUP [SAMPLES]";
    let path = arguments.next().ok_or(usage)?;
    let count = arguments.next().unwrap_or("10".into());
    let count: u32 = count.to_string_lossy().parse().map_err(|_| usage)?;

    let mut service = Hierarchy::discover()?.cgroup(path)?.hold()?;
    let mut before = Sample::take(&mut service)?;
    println!(
        "{:>11} {:>11} {:>11} {:>11} {:>11} {:>11} {:>11}  throttled_by",
        "CPUs",
        "throttled_%",
        "memory_MiB",
        "read_MiB/s",
        "write_MiB/s",
        "cpu_wait_%",
        "mem_wait_%",
    );
    for _ in 0..count {
        // Reading pressure much more often than this loses stalls.
        std::thread::sleep(Duration::from_secs(1));
        let now = Sample::take(&mut service)?;
        now.print_since(&before);
        before = now;
    }
    Ok(())
}

/// A part is `None` where its controller is off. A v1 host has no pressure.
struct Sample {
    cpu: Option<Cpu>,
    throttling: Option<Throttling>,
    memory: Option<Memory>,
    io: Option<Io>,
    pressure: Option<Pressures>,
}

impl Sample {
    fn take(service: &mut HeldCgroup) -> cgstat::Result<Self> {
        Ok(Self {
            cpu: reported(service.cpu())?,
            throttling: reported(service.throttling())?,
            memory: reported(service.memory())?,
            io: reported(service.io())?,
            pressure: reported(service.pressure())?,
        })
    }

    fn print_since(&self, before: &Self) {
        let cpu = rate(&self.cpu, &before.cpu, Cpu::since);
        let throttling = rate(&self.throttling, &before.throttling, Throttling::since);
        let io = rate(&self.io, &before.io, Io::since);
        let stalls = rate(&self.pressure, &before.pressure, Pressures::since);
        let working_set = self.memory.as_ref().and_then(Memory::working_set);

        cell(cpu.and_then(|cpu| cpu.cpus()), 1.0);
        cell(throttling.as_ref().and_then(|rate| rate.share()), 0.01);
        cell(working_set.map(|bytes| bytes as f64), MIB);
        cell(io.and_then(|io| io.read_bytes()), MIB);
        cell(io.and_then(|io| io.written_bytes()), MIB);
        cell(stalls.and_then(|stalls| stalls.cpu()?.some()), 0.01);
        cell(stalls.and_then(|stalls| stalls.memory()?.some()), 0.01);
        match throttling.as_ref().and_then(|rate| rate.bound()) {
            Some(quota) => println!(" {quota}"),
            None => println!(" -"),
        }
    }
}

/// Lets a part be missing, but not the cgroup.
fn reported<T>(part: cgstat::Result<T>) -> cgstat::Result<Option<T>> {
    use cgstat::ErrorKind::{NotFound, Unsupported};

    match part {
        Err(error) if matches!(error.kind(), NotFound | Unsupported) => Ok(None),
        part => part.map(Some),
    }
}

fn rate<T, R>(now: &Option<T>, before: &Option<T>, since: fn(&T, &T) -> R) -> Option<R> {
    Some(since(now.as_ref()?, before.as_ref()?))
}

fn cell(figure: Option<f64>, unit: f64) {
    match figure {
        Some(figure) => print!("{:>11.2} ", figure / unit),
        None => print!("{:>11} ", "-"),
    }
}
