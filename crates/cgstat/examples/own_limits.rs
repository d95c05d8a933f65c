//! Prints what this process may use, and what its cgroup uses now.

use cgstat::{Cgroup, Limit};

fn main() -> cgstat::Result<()> {
    let me = Cgroup::current()?;
    println!("cgroup       {}", me.path().display());

    match me.effective_cpu_limit()? {
        Limit::Value(cpus) => println!("CPU limit    {cpus} CPUs"),
        Limit::Max => println!("CPU limit    none"),
    }
    match me.effective_memory_limit()? {
        Limit::Value(bytes) => println!("memory limit {} MiB", bytes >> 20),
        Limit::Max => println!("memory limit none"),
    }
    match me.memory().map(|memory| memory.working_set()) {
        Ok(Some(bytes)) => println!("working set  {} MiB", bytes >> 20),
        Err(error) if !error.is_absent() => return Err(error),
        _ => println!("working set  not reported"),
    }
    Ok(())
}
