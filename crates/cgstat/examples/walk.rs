//! Prints the CPU time and working set of every cgroup below one.
//!
//! `cargo run --example walk -- [/system.slice]`

use cgstat::Hierarchy;

fn main() -> cgstat::Result<()> {
    let path = std::env::args_os().nth(1).unwrap_or("/".into());
    let top = Hierarchy::discover()?.cgroup(path)?;
    println!("{:>12} {:>12}  cgroup", "CPU ms", "memory KiB");
    for cgroup in top.descendants() {
        match cgroup {
            Ok(cgroup) => {
                let cpu = cgroup.cpu().ok().and_then(|cpu| cpu.usage());
                let memory = cgroup.memory().ok().and_then(|memory| memory.working_set());
                println!(
                    "{:>12} {:>12}  {}",
                    cpu.map_or("-".into(), |time| time.as_millis().to_string()),
                    memory.map_or("-".into(), |bytes| (bytes >> 10).to_string()),
                    cgroup.path().display(),
                );
            }
            Err(error) => eprintln!("skipped: {error}"),
        }
    }
    Ok(())
}
